import { DEPLOY_DEFAULTS } from '../../shared/config/deploy.ts';
import { MESSAGES_AT_ONCE } from '../../shared/lambda/contract.ts';
import { counted } from '../../shared/model/text.ts';
import { MINUTE, SECOND } from '../../shared/model/time.ts';
import { tableDefinition, timeToLive } from '../../shared/store/table.ts';
import { functionName } from '../../shared/transport/lambda.ts';
import { functionRoles } from './iam.ts';
import { LINK_URL, linkResources } from './link.ts';
import { alarmResources, dashboard } from './monitoring.ts';
import type { StackPlan } from './plan.ts';
import { eventRules } from './rules.ts';
import { FUNCTIONS, ref } from './template.ts';

/** A scan holds a whole page of targets at once. */
const LEAST_RUNBOOK_MEMORY_MB = 1024;
/** AWS's advice, which leaves Lambda room to retry a throttled batch. */
const VISIBLE_AFTER_TIMEOUTS = 6;
/** osls wants one even offline. Nothing in the template depends on it. */
const ANY_REGION = 'us-east-1';

/** All that serverless.yml takes from the config. */
export function derive(plan: StackPlan, { createTable = true } = {}) {
  const { name, config } = plan;
  const { region = ANY_REGION, vpc, ...deploy } = { ...DEPLOY_DEFAULTS, ...config.deploy };
  const timeout = Math.ceil(plan.checkTimeout / SECOND);
  const visibilityTimeout = VISIBLE_AFTER_TIMEOUTS * timeout;
  const alarms = alarmResources(config, name, visibilityTimeout * SECOND);
  const alarmNames = Object.values(alarms).flatMap(({ Properties: { AlarmName } }) =>
    typeof AlarmName === 'string' ? [AlarmName] : [],
  );
  return {
    values: {
      stack: name,
      region,
      names: Object.fromEntries(FUNCTIONS.map((kind) => [kind, functionName(name, kind)])),
      schedule: `rate(${counted(config.interval / MINUTE, 'minute')})`,
      linkUrl: config.links ? LINK_URL : '',
      memoryMB: deploy.memoryMB,
      runbookMemoryMB: Math.max(LEAST_RUNBOOK_MEMORY_MB, deploy.memoryMB),
      logRetentionDays: deploy.logRetentionDays,
      vpc: vpc && {
        subnetIds: vpc.subnetIds,
        securityGroupIds: vpc.securityGroupIds,
        ipv6AllowedForDualStack: vpc.ipv6,
      },
      check: { timeout, visibilityTimeout, batchSize: MESSAGES_AT_ONCE, concurrency: deploy.checkConcurrency },
      table: { name: plan.table, create: String(createTable), ...tableDefinition, timeToLive },
    },
    resources: {
      Resources: {
        ...functionRoles(config, plan),
        ...eventRules(config),
        ...linkResources(config, name),
        ...alarms,
        Dashboard: dashboard(name, config.interval, alarmNames),
      },
      Outputs: { AlarmTopicArn: { Value: ref('AlarmTopic') }, ...(config.links && { LinkUrl: { Value: LINK_URL } }) },
    },
  };
}

/** osls would take `${…}` for a variable of its own, even in a tag's value. It also reads the backslashes before one. */
export function forOsls(derived: object): string {
  return JSON.stringify(
    derived,
    (_key, value: unknown) => (typeof value === 'string' ? value.replace(/(\\*)\$\{/g, '$1$1\\$${') : value),
    2,
  );
}
