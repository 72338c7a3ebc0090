import { z } from 'zod';
import { alertsSchema, webhook } from '../model/alert-settings.ts';
import { duration } from '../model/duration.ts';
import { Hook, Mode, policySchema } from '../model/policy.ts';
import { text, textLike } from '../model/values.ts';
import { WorkingHours } from '../model/working-hours.ts';
import { deploySchema } from './deploy.ts';
import { linksSchema } from './links.ts';
import { inputJsonSchema, type JsonSchema } from './shape.ts';
import { sshSchema } from './ssh.ts';

export const MOST_SCOPES = 500;
export const DEFAULT_STORE_PATH = '.lastcall';

/** What the config needs to know of a provider. */
export interface ProviderBlock {
  key: string;
  schema: z.ZodType;
}

const storeSchema = z
  .strictObject({
    path: text.meta({ default: DEFAULT_STORE_PATH, description: 'The folder of the embedded store.' }),
    table: textLike(
      /^[\w.-]{3,255}$/,
      'is not a DynamoDB table name. Use 3 to 255 letters, digits, dots, dashes and underscores.',
    ).describe(
      "A DynamoDB table, in place of the embedded store. It is reached with the SDK's usual region and credentials. Keep it in one region, since replication does not order conditional writes.",
    ),
  })
  .partial()
  .refine(({ path, table }) => !(path && table), 'has both path and table. Keep one of the two.');

const scopeSchema = z.strictObject({
  name: textLike(
    /^[a-z0-9][\w.-]{0,62}$/i,
    'is not a scope name. Use up to 63 ASCII letters, digits, dots, dashes and underscores, as in gpu-dev.',
  ).describe('Unique among the scopes. It appears in output, alerts and the store.'),
  mode: Mode.default('dry-run').describe('Only `enforce` warns and acts. Dry-run spends no budget.'),
  groupBy: text
    .optional()
    .describe(
      'Targets that share the value of this tag live and die together. SkyPilot and Ray clusters need none. On a cloud, a group lies within one account and region.',
    ),
  teamBy: text
    .optional()
    .describe(
      "The tag, label or annotation that names a target's team. In Kubernetes, `namespace` also serves. In an Ansible inventory, so do `group`, for a host's innermost group, and the name of a group whose children are the teams.",
    ),
  hourlyCost: z
    .number()
    .min(0)
    .optional()
    .describe(
      'US dollars an hour for each target that has no listed price. EC2 lists none on a Dedicated Host, in a Capacity Block, or for platforms other than Linux, RHEL, SUSE, Ubuntu Pro and Windows.',
    ),
  beforeStop: Hook.optional().describe(
    'A command that runs once on each machine, after the second look and before the action.',
  ),
  workingHours: WorkingHours.optional().describe('Inside them, nothing is ended for being idle or quiet.'),
  policy: policySchema.optional().describe('Overrides the top-level `policy`, key by key.'),
  ssh: sshSchema.optional().describe('Overrides the top-level `ssh`, key by key.'),
});

export function configSchema(providers: readonly ProviderBlock[]) {
  const blocks = Object.fromEntries(providers.map(({ key, schema }) => [key, schema.optional()]));
  // The providers' keys are known only at run time, so the type leaves them out.
  const scope: z.ZodType<z.output<typeof scopeSchema>> = z.strictObject({ ...blocks, ...scopeSchema.shape });
  return z.strictObject({
    scopes: z
      .array(scope)
      .min(1)
      .max(MOST_SCOPES)
      .describe('What to watch. Each has one provider, and the first that matches a target owns it.'),
    interval: duration
      .prefault('5m')
      .describe(
        'The time between sweeps. A stack rounds it up to whole minutes. Each sweep costs a table one read and two writes for each target, and a write is billed by the started kilobyte.',
      ),
    store: storeSchema.optional().describe('Where leases, heartbeats and the audit trail are kept.'),
    stack: textLike(
      /^[a-z][a-z0-9-]{0,39}$/i,
      'is not a stack name. Use a letter, then up to 39 letters, digits and dashes.',
    )
      .optional()
      .describe('The name of the deployed stack. Runbook commands go to it, unless given `--local`.'),
    policy: policySchema.optional().describe('When a target is due, and what then happens to it.'),
    ssh: sshSchema.optional().describe('How targets are reached.'),
    alerts: alertsSchema.optional().describe('Where alerts go, besides the log.'),
    links: linksSchema
      .optional()
      .describe('Gives alerts a signed link to a page on which the owner can keep, stop or wake the target.'),
    deadManUrl: webhook
      .optional()
      .describe(
        'Gets a GET after each sweep that had no error, so that a monitor can tell when sweeps stop: a URL, or `ssm:/name`.',
      ),
    deploy: deploySchema.optional().describe('Where the stack runs.'),
  });
}

/** For editors, which complete and check `lastcall.yml` with it. */
export function configJsonSchema(providers: readonly ProviderBlock[]): JsonSchema {
  return { title: 'lastcall.yml', ...inputJsonSchema(configSchema(providers)) };
}
