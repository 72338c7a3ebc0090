import { z } from 'zod';
import type { Alert, AlertTarget } from '../model/alert.ts';
import { formatInstant } from '../model/time.ts';

export const EVENT_SOURCE = 'lastcall';

/** A new field or kind keeps the version. Removing a field, or changing its meaning, raises it. */
const EVENT_VERSION = 1;

const targetSchema = z.object({
  id: z.string(),
  name: z.string(),
  owner: z.string().optional(),
  group: z.string().optional(),
  reasons: z.array(z.string()),
  action: z.enum(['stop', 'terminate', 'delete']).optional(),
  actAt: z.iso.datetime().optional(),
  note: z.string().optional(),
  holdWith: z.array(z.string()),
  endWith: z.string().optional(),
  work: z.array(z.object({ program: z.string(), user: z.string(), since: z.iso.datetime() })).optional(),
  moreWork: z.int().min(0).optional(),
  hourlyCost: z.number().optional(),
});

/** An EventBridge event's `detail`, and the `event` of a JSON webhook or a log line. */
export const alertEventSchema = z.object({
  version: z.literal(EVENT_VERSION),
  kind: z.enum(['warned', 'acted', 'confirmed', 'blocked', 'blind', 'breaker', 'review', 'digest']),
  scope: z.string().optional(),
  cause: z.string(),
  summary: z.string(),
  at: z.iso.datetime(),
  targets: z.array(targetSchema),
  omitted: z.int().min(0),
  details: z.array(z.string()),
});

export type AlertEvent = z.output<typeof alertEventSchema>;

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
  const { id, name, owner, group, reasons, action, actAt, note, holdWith = [], endWith, moreWork, hourlyCost } = target;
  return {
    id,
    name,
    owner,
    group,
    reasons,
    action,
    actAt: actAt === undefined ? undefined : formatInstant(actAt),
    note,
    holdWith,
    endWith,
    work: target.work?.map(({ program, user, since }) => ({ program, user, since: formatInstant(since) })),
    moreWork,
    hourlyCost,
  };
}
