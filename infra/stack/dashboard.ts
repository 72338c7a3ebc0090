import { METRIC_DIMENSION, METRIC_NAMESPACE, type MetricName } from '../../shared/lambda/contract.ts';
import { type Duration, SECOND } from '../../shared/model/time.ts';
import { functionName } from '../../shared/transport/lambda.ts';
import { FUNCTIONS, localArn, type Resource } from './template.ts';

const REGION = '${AWS::Region}';

const alarmArn = (name: string) => localArn('cloudwatch', `alarm:${name}`)['Fn::Sub'];

/** `alarms` are their names. */
export function dashboard(stack: string, interval: Duration, alarms: string[]): Resource {
  const graph = (title: string, stat: string, metrics: string[][]) => ({
    type: 'metric',
    width: 8,
    height: 6,
    properties: { title, stat, metrics, region: REGION, period: interval / SECOND, view: 'timeSeries' },
  });
  const own = (...names: MetricName[]) => names.map((name) => [METRIC_NAMESPACE, name, METRIC_DIMENSION, stack]);
  const perFunction = (name: string) =>
    FUNCTIONS.map((kind) => ['AWS/Lambda', name, 'FunctionName', functionName(stack, kind)]);
  const ofQueue = (name: string, queue: string) => ['AWS/SQS', name, 'QueueName', `${stack}-${queue}`];
  const sources = FUNCTIONS.map((kind) => `SOURCE '/aws/lambda/${functionName(stack, kind)}'`).join(' | ');

  const widgets = [
    {
      type: 'alarm',
      width: 24,
      height: 3,
      properties: { title: 'Alarms', alarms: alarms.map(alarmArn) },
    },
    graph('Sweeps', 'Sum', own('SweepsFinished', 'BlindScopes', 'ScopeErrors')),
    graph('Targets', 'Sum', own('TargetsListed', 'TargetsChecked')),
    graph('Steps', 'Sum', own('TargetsWarned', 'TargetsActedOn', 'TargetsConfirmed')),
    graph('Messages waiting', 'Maximum', [
      ofQueue('ApproximateNumberOfMessagesVisible', 'checks'),
      ofQueue('ApproximateNumberOfMessagesVisible', 'dead-letters'),
    ]),
    graph('Oldest check, in seconds', 'Maximum', [ofQueue('ApproximateAgeOfOldestMessage', 'checks')]),
    graph('Events and redeliveries', 'Sum', own('EventsFollowed', 'EventsIgnored', 'MessagesReturned')),
    graph('Errors', 'Sum', perFunction('Errors')),
    graph('Throttles', 'Sum', perFunction('Throttles')),
    graph('Duration', 'Maximum', perFunction('Duration')),
    {
      type: 'log',
      width: 24,
      height: 8,
      properties: {
        title: 'Warnings and errors',
        region: REGION,
        view: 'table',
        query: `${sources} | filter level in ['WARN', 'ERROR'] | fields @timestamp, scope, message | sort @timestamp desc | limit 50`,
      },
    },
  ];
  return {
    Type: 'AWS::CloudWatch::Dashboard',
    Properties: {
      // Dashboards belong to the account, not to a region.
      DashboardName: { 'Fn::Sub': `${stack}-${REGION}` },
      DashboardBody: { 'Fn::Sub': JSON.stringify({ widgets }) },
    },
  };
}
