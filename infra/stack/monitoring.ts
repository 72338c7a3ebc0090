import type { Config } from '../../shared/config/load.ts';
import { METRIC_DIMENSION, METRIC_NAMESPACE, type MetricName } from '../../shared/lambda/contract.ts';
import { LONGEST_DELAY } from '../../shared/model/job.ts';
import { type Duration, MINUTE, SECOND } from '../../shared/model/time.ts';
import { regionOfArn } from '../../shared/transport/aws.ts';
import { functionName } from '../../shared/transport/lambda.ts';
import { attribute, FUNCTIONS, localArn, logicalName, ref, type Resource, type Resources } from './template.ts';

const PERIOD = (5 * MINUTE) / SECOND;

/** An alarm can notify a topic only in its own region. */
function usersTopic({ deploy, alerts }: Config): string | undefined {
  const isNear = (topic: string) => deploy.region === undefined || regionOfArn(topic) === deploy.region;
  return [deploy.alarmTopic, alerts.topic].find((topic) => topic !== undefined && isNear(topic));
}

export function alarmWarnings(config: Config): string[] {
  const { alarmEmail, alarmTopic } = config.deploy;
  const topic = usersTopic(config);
  if (alarmTopic !== undefined && topic !== alarmTopic) {
    return ["deploy.alarmTopic is not in the stack's region, so the alarms cannot notify it. Name one that is."];
  }
  return (topic ?? alarmEmail) === undefined
    ? [
        "Nobody is told when lastcall itself fails. Set deploy.alarmEmail or deploy.alarmTopic, or subscribe to the stack's alarm topic.",
      ]
    : [];
}

/** CloudWatch evaluates and delivers these, so they work when none of our code does. */
export function alarmResources(config: Config, stack: string, visibilityTimeout: Duration): Resources {
  const { alarmEmail } = config.deploy;
  const actions = [ref('AlarmTopic'), ...[usersTopic(config) ?? []].flat()];
  const alarm = (name: string, description: string, properties: Record<string, unknown>) => ({
    Type: 'AWS::CloudWatch::Alarm',
    Properties: {
      AlarmName: `${stack}-${name}`,
      AlarmDescription: description,
      AlarmActions: actions,
      OKActions: actions,
      Period: PERIOD,
      EvaluationPeriods: 1,
      Threshold: 0,
      ComparisonOperator: 'GreaterThanThreshold',
      TreatMissingData: 'notBreaching',
      ...properties,
    },
  });
  const perSweep = (MetricName: MetricName) => ({
    Namespace: METRIC_NAMESPACE,
    MetricName,
    Dimensions: [{ Name: METRIC_DIMENSION, Value: stack }],
    Statistic: 'Sum',
    Period: config.interval / SECOND,
  });
  const ofQueue = (id: string, MetricName: string) => ({
    Namespace: 'AWS/SQS',
    MetricName,
    Dimensions: [{ Name: 'QueueName', Value: attribute(id, 'QueueName') }],
    Statistic: 'Maximum',
  });
  const tail = (kind: (typeof FUNCTIONS)[number]) => `Run: aws logs tail /aws/lambda/${functionName(stack, kind)}`;

  return {
    AlarmTopic: {
      Type: 'AWS::SNS::Topic',
      Properties: {
        TopicName: `${stack}-alarms`,
        ...(alarmEmail !== undefined && { Subscription: [{ Protocol: 'email', Endpoint: alarmEmail }] }),
      },
    },
    NoSweepAlarm: alarm(
      'no-sweep',
      `No sweep has finished in three intervals, so nothing is watched. ${tail('sweep')}`,
      {
        ...perSweep('SweepsFinished'),
        EvaluationPeriods: 3,
        Threshold: 1,
        ComparisonOperator: 'LessThanThreshold',
        // A function that never runs emits nothing.
        TreatMissingData: 'breaching',
      },
    ),
    BlindAlarm: alarm('blind', 'In some scope, the sweep sees nothing that it saw before. Run: lastcall doctor', {
      ...perSweep('BlindScopes'),
      // Two of three, since a sweep that drifts over the edge of a period leaves it empty.
      EvaluationPeriods: 3,
      DatapointsToAlarm: 2,
    }),
    // A sink that is down blocks every action, and cannot carry the alert that says so.
    ScopeErrorsAlarm: alarm('scope-errors', 'Alerts, actions or listings keep failing. Run: lastcall doctor', {
      ...perSweep('ScopeErrors'),
      EvaluationPeriods: 3,
    }),
    QueueAgeAlarm: alarm('queue-age', `Checks wait too long in the queue. ${tail('check')}`, {
      ...ofQueue('Checks', 'ApproximateAgeOfOldestMessage'),
      // A delayed message that is delivered a second time is still healthy.
      Threshold: (LONGEST_DELAY + visibilityTimeout) / SECOND,
    }),
    DeadLettersAlarm: alarm(
      'dead-letters',
      `A check failed every time that it was delivered. ${tail('check')}`,
      ofQueue('DeadLetters', 'ApproximateNumberOfMessagesVisible'),
    ),
    ...Object.fromEntries(
      FUNCTIONS.map((kind) => [
        `${logicalName(kind)}ErrorsAlarm`,
        alarm(`${kind}-errors`, `The ${kind} function failed, crashed or timed out. ${tail(kind)}`, {
          Namespace: 'AWS/Lambda',
          MetricName: 'Errors',
          Dimensions: [{ Name: 'FunctionName', Value: ref(`${logicalName(kind)}LambdaFunction`) }],
          Statistic: 'Sum',
        }),
      ]),
    ),
  };
}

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
