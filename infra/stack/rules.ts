import { DEPLOY_DEFAULTS } from '../../shared/config/deploy.ts';
import type { Config } from '../../shared/config/load.ts';
import { FORWARDER_SOURCE } from '../../shared/transport/events.ts';
import type { FunctionKind } from '../../shared/transport/lambda.ts';
import { attribute, logicalName, type Resources } from './template.ts';

const namesInstance = { metricStat: { metric: { dimensions: { InstanceId: [{ exists: true }] } } } };

const EC2_PATTERNS = {
  InstanceStates: { source: ['aws.ec2'], 'detail-type': ['EC2 Instance State-change Notification'] },
  InstanceAlarms: {
    source: ['aws.cloudwatch'],
    'detail-type': ['CloudWatch Alarm State Change'],
    detail: { configuration: { metrics: namesInstance } },
  },
};

const KUBERNETES_PATTERNS = {
  ForwardedPods: { source: [FORWARDER_SOURCE] },
  // kubernetes-event-exporter's source is its user's choice.
  ExportedPodEvents: { detail: { involvedObject: { kind: ['Pod'] } } },
};

/** Lambda makes a function in a VPC inactive after 14 days with no invoke, and fails the next, which may be a hold. */
const KEEP_ACTIVE = { ScheduleExpression: 'rate(1 day)' };
const HARMLESS_COMMAND = JSON.stringify({ command: 'status', limit: 1 });

/** The rules that lead to the events function, for the providers that the config uses, and the one to the runbook. */
export function eventRules({ scopes, deploy }: Config): Resources {
  const uses = (key: string) => scopes.some(({ provider }) => provider === key);
  return {
    ...(uses('ec2') && rulesOn('default', EC2_PATTERNS)),
    ...(uses('kubernetes') && rulesOn(deploy.eventBus ?? DEPLOY_DEFAULTS.eventBus, KUBERNETES_PATTERNS)),
    ...(deploy.vpc && rule('KeepRunbookActive', KEEP_ACTIVE, 'runbook', { Input: HARMLESS_COMMAND })),
  };
}

function rulesOn(EventBusName: string, patterns: Record<string, object>): Resources {
  const RetryPolicy = { MaximumEventAgeInSeconds: 300, MaximumRetryAttempts: 3 };
  return Object.fromEntries(
    Object.entries(patterns).flatMap(([name, EventPattern]) =>
      Object.entries(rule(name, { EventBusName, EventPattern }, 'events', { RetryPolicy })),
    ),
  );
}

function rule(name: string, trigger: object, kind: FunctionKind, delivery: object): Resources {
  const Arn = attribute(`${logicalName(kind)}LambdaFunction`, 'Arn');
  return {
    [`${name}Rule`]: {
      Type: 'AWS::Events::Rule',
      Properties: { ...trigger, State: 'ENABLED', Targets: [{ Id: kind, Arn, ...delivery }] },
    },
    [`${name}Permission`]: {
      Type: 'AWS::Lambda::Permission',
      Properties: {
        FunctionName: Arn,
        Action: 'lambda:InvokeFunction',
        Principal: 'events.amazonaws.com',
        SourceArn: attribute(`${name}Rule`, 'Arn'),
      },
    },
  };
}
