import { z } from 'zod';
import { type Alert, AlertKind, type AlertTarget } from '../model/alert.ts';
import { Action, identityOf, labelOf } from '../model/target.ts';
import { formatInstant } from '../model/time.ts';

export const EVENT_SOURCE = 'lastcall';

const EVENT_VERSION = 1;

const targetSchema = z.object({
  id: z.string().describe('Unique across providers.'),
  name: z.string(),
  label: z.string().describe('The name that people know it by, or else `name`. Two targets may share one.'),
  owner: z.string().optional(),
  team: z.string().optional(),
  group: z.string().optional(),
  reasons: z.array(z.string()).describe('Why, in plain words.'),
  action: Action.optional(),
  actAt: z.iso.datetime().optional().describe('The earliest time of the action.'),
  note: z.string().optional().describe('What the action destroys, or how to undo it.'),
  keepWith: z.string().optional().describe('The command that keeps it for `keepFor`, when run on the machine.'),
  holdWith: z.array(z.string()).describe("Commands that hold it: lastcall's own, then one that sets the tag."),
  endWith: z.string().optional().describe('The command that ends a quiet or stuck machine.'),
  link: z
    .string()
    .optional()
    .describe('With `links`, the page on which to keep, stop or wake it. Treat it as a secret; the log leaves it out.'),
  work: z
    .array(z.object({ program: z.string(), user: z.string(), since: z.iso.datetime() }))
    .optional()
    .describe('The programs that are alive.'),
  moreWork: z.int().min(0).optional().describe('How many more programs `work` leaves out.'),
  hourlyCost: z
    .number()
    .optional()
    .describe('An estimate in US dollars, for a quiet, stuck or stopped machine with a known price.'),
});

/** An EventBridge event's `detail`, and the `event` of a JSON webhook or a log line. */
export const alertEventSchema = z.object({
  version: z.literal(EVENT_VERSION).describe('A new field or kind keeps it. Removing or changing one raises it.'),
  kind: AlertKind,
  scope: z.string().optional(),
  cause: z
    .string()
    .describe(
      'A few words that the targets share. For `warned`, `withdrawn`, `acted` and `confirmed`: why, and which action.',
    ),
  summary: z.string().describe('One sentence for people. Its wording may change.'),
  at: z.iso.datetime().describe('When the alert was raised.'),
  targets: z.array(targetSchema).describe('Empty for an alert about a whole scope.'),
  omitted: z.int().min(0).describe('How many more targets share the cause and are not listed.'),
  details: z.array(z.string()).describe('Further lines of text, as in the digest.'),
});

type AlertEvent = z.output<typeof alertEventSchema>;

/** Field by field, so that a change to the model cannot slip into the published form. */
export function toEvent({ kind, scope, cause, summary, at, targets, omitted = 0, details = [] }: Alert): AlertEvent {
  return {
    version: EVENT_VERSION,
    kind,
    scope,
    cause,
    summary,
    at: formatInstant(at),
    targets: targets.map(toEventTarget),
    omitted,
    details,
  };
}

function toEventTarget(target: AlertTarget): AlertEvent['targets'][number] {
  const { group, reasons, action, actAt, note, holdWith = [], endWith, moreWork, hourlyCost } = target;
  return {
    ...identityOf(target),
    label: labelOf(target),
    group,
    reasons,
    action,
    actAt: actAt === undefined ? undefined : formatInstant(actAt),
    note,
    keepWith: target.keepWith,
    holdWith,
    endWith,
    link: target.link,
    work: target.work?.map(({ program, user, since }) => ({ program, user, since: formatInstant(since) })),
    moreWork,
    hourlyCost,
  };
}
