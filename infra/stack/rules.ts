import type { Config } from '../../shared/config/load.ts';
import { counted } from '../../shared/model/text.ts';
import { MINUTE } from '../../shared/model/time.ts';
import { providerDefinitions } from '../../shared/providers/registry.ts';
import type { FunctionKind } from '../../shared/transport/lambda.ts';
import { attribute, logicalName, type Resources } from './template.ts';

/** Lambda makes a function in a VPC inactive after 14 days with no invoke, and fails the next, which may be a hold. */
const KEEP_ACTIVE = { ScheduleExpression: 'rate(1 day)' };
const HARMLESS_COMMAND = JSON.stringify({ command: 'status', limit: 1 });

/** The schedule, the rules that lead to the events function for the config's providers, and the one to the runbook. */
export function eventRules({ scopes, deploy, interval }: Config): Resources {
  const used = providerDefinitions.filter(({ key }) => scopes.some(({ provider }) => provider === key));
  const RetryPolicy = { MaximumEventAgeInSeconds: 300, MaximumRetryAttempts: 3 };
  const schedule = { ScheduleExpression: `rate(${counted(interval / MINUTE, 'minute')})` };
  const ids = ['SweepEventsRuleSchedule1', 'SweepLambdaPermissionEventsRuleSchedule1'] as const;
  const resources = rule('Sweep', schedule, 'sweep', { Id: 'sweepSchedule' }, ids);
  for (const { rule: name, pattern } of used.flatMap(({ events = [] }) => events)) {
    // AWS's own services send only to the default bus.
    const isFromAws = pattern.source?.some((source) => source.startsWith('aws.'));
    const EventBusName = isFromAws ? 'default' : deploy.eventBus;
    Object.assign(resources, rule(name, { EventBusName, EventPattern: pattern }, 'events', { RetryPolicy }));
  }
  return {
    ...resources,
    ...(deploy.vpc && rule('KeepRunbookActive', KEEP_ACTIVE, 'runbook', { Input: HARMLESS_COMMAND })),
  };
}

function rule(
  name: string,
  trigger: object,
  kind: FunctionKind,
  delivery: object,
  [ruleId, permissionId]: readonly [string, string] = [`${name}Rule`, `${name}Permission`],
): Resources {
  const Arn = attribute(`${logicalName(kind)}LambdaFunction`, 'Arn');
  return {
    [ruleId]: {
      Type: 'AWS::Events::Rule',
      Properties: { ...trigger, State: 'ENABLED', Targets: [{ Id: kind, Arn, ...delivery }] },
    },
    [permissionId]: {
      Type: 'AWS::Lambda::Permission',
      Properties: {
        FunctionName: Arn,
        Action: 'lambda:InvokeFunction',
        Principal: 'events.amazonaws.com',
        SourceArn: attribute(ruleId, 'Arn'),
      },
    },
  };
}
