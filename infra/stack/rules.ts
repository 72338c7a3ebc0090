import { DEPLOY_DEFAULTS } from '../../shared/config/deploy.ts';
import type { Config } from '../../shared/config/load.ts';
import { providerDefinitions } from '../../shared/providers/registry.ts';
import type { FunctionKind } from '../../shared/transport/lambda.ts';
import { attribute, logicalName, type Resources } from './template.ts';

/** Lambda makes a function in a VPC inactive after 14 days with no invoke, and fails the next, which may be a hold. */
const KEEP_ACTIVE = { ScheduleExpression: 'rate(1 day)' };
const HARMLESS_COMMAND = JSON.stringify({ command: 'status', limit: 1 });

/** The rules that lead to the events function, for the providers that the config uses, and the one to the runbook. */
export function eventRules({ scopes, deploy }: Config): Resources {
  const used = providerDefinitions.filter(({ key }) => scopes.some(({ provider }) => provider === key));
  const RetryPolicy = { MaximumEventAgeInSeconds: 300, MaximumRetryAttempts: 3 };
  const resources: Resources = {};
  for (const { rule: name, pattern } of used.flatMap(({ events = [] }) => events)) {
    // AWS's own services send only to the default bus.
    const isFromAws = pattern.source?.some((source) => source.startsWith('aws.'));
    const EventBusName = isFromAws ? 'default' : (deploy.eventBus ?? DEPLOY_DEFAULTS.eventBus);
    Object.assign(resources, rule(name, { EventBusName, EventPattern: pattern }, 'events', { RetryPolicy }));
  }
  return {
    ...resources,
    ...(deploy.vpc && rule('KeepRunbookActive', KEEP_ACTIVE, 'runbook', { Input: HARMLESS_COMMAND })),
  };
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
