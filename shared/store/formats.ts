import { z } from 'zod';
import type { RecordKind, Records } from '../model/records.ts';
import { type Format, formatOf, type Migration } from './format.ts';
import type { Key } from './keys.ts';
import { auditSchema } from './schemas/audit.ts';
import { itemSchema } from './schemas/item.ts';
import { recordSchemas } from './schemas/records.ts';

/** Version 1 judged a machine by thresholds alone, and took any stalled login for a hang. */
const REJUDGED = new Set<unknown>(['idle', 'hung']);

const itemOfVersion1 = z.looseObject({
  verdict: z.string().optional(),
  decision: z.looseObject({
    intents: z.array(z.looseObject({ cause: z.string() })).optional(),
    warning: z.looseObject({}).optional(),
    rehearsal: z.looseObject({}).optional(),
  }),
});

/** All that people are shown stays. The window ends at the next look, and the warning covers nothing from now on. */
function distrustOldVerdicts(stored: unknown): unknown {
  const item = itemOfVersion1.safeParse(stored).data;
  if (!item) return stored;
  if (REJUDGED.has(item.verdict)) item['outdated'] = true;
  const { intents = [], warning, rehearsal } = item.decision;
  if (intents.some(({ cause }) => REJUDGED.has(cause))) {
    for (const each of [warning, rehearsal]) if (each) each['covers'] = [];
  }
  return item;
}

/** Heartbeats and groups share one, since a lease is taken before it is known which of the two a row holds. */
export const itemFormat = formatOf(itemSchema, [distrustOldVerdicts]);

/** Version 2 may hold any event, which a reader of version 1 would call damaged. */
export const auditFormat = formatOf(auditSchema, [(entry) => entry]);

/** Every kind of record is still at version 1, so a hold or pause binds any release that shares the table. */
const recordMigrations: Partial<Record<RecordKind, Migration[]>> = {};

export function recordFormat<K extends RecordKind>(kind: K): Format<Records[K]> {
  return formatOf<Records[K]>(recordSchemas[kind], recordMigrations[kind]);
}

/** The format that this release has for a row with this key, if it has one. */
export function formatAt({ pk }: Key): { version: number } | undefined {
  const [kind = ''] = pk.split('#');
  if (kind === 'item') return itemFormat;
  if (kind === 'audit' || kind === 'entry') return auditFormat;
  return Object.hasOwn(recordSchemas, kind) ? recordFormat(kind as RecordKind) : undefined;
}
