import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { z } from 'zod';
import { AuditEntry } from '../model/audit.ts';
import { messageOf } from '../model/errors.ts';
import { Item } from '../model/heartbeat.ts';
import { RECORD_KINDS, type RecordKind, type Records } from '../model/records.ts';
import { printable } from '../model/text.ts';
import { DICTIONARY } from './dictionary.ts';
import type { Row } from './rows.ts';
import type { Key } from './table.ts';

/** From one version's JSON to the next one's. What it cannot make sense of, it passes on for the schema to report. */
type Migration = (stored: unknown) => unknown;

/** How one kind of row is stored. CONTRIBUTING.md says which changes need a migration. */
interface Format<T> {
  version: number;
  schema: z.ZodType<T>;
  /** From version 1 on. */
  migrations: Migration[];
}

export function formatOf<T>(schema: z.ZodType<T>, migrations: Migration[] = []): Format<T> {
  return { version: migrations.length + 1, schema, migrations };
}

/** DynamoDB's 400 KB for a row, less room for the other attributes. */
export const MAX_BODY_BYTES = 390 * 1024;
export const MAX_JSON_BYTES = 32 * 1024 * 1024;

type Decoded<T> = { value: T } | { problem: string };

/** Refuses what could not be read back. */
export function encode<T>(what: string, { schema, version }: Format<T>, value: T): Required<Pick<Row, 'v' | 'body'>> {
  const [issue] = issuesWith(schema, value);
  if (issue) throw new Error(`cannot store ${what}: ${describe(issue)}`);
  const json = Buffer.from(JSON.stringify(value));
  if (json.length > MAX_JSON_BYTES) throw tooLarge(what, `${kilobytes(json.length)} as JSON`, MAX_JSON_BYTES);
  const body = deflateRawSync(json, { dictionary: DICTIONARY });
  if (body.length > MAX_BODY_BYTES) throw tooLarge(what, `${kilobytes(body.length)} compressed`, MAX_BODY_BYTES);
  return { v: version, body };
}

export function decode<T>(format: Format<T>, row: Row): Decoded<T> {
  if (isNewer(format, row)) {
    return {
      problem: `it has store format ${row.v ?? ''}, and this release reads format ${format.version}. Upgrade lastcall.`,
    };
  }
  let stored: unknown;
  try {
    const json = inflateRawSync(row.body ?? '', { dictionary: DICTIONARY, maxOutputLength: MAX_JSON_BYTES });
    stored = JSON.parse(json.toString());
  } catch (error) {
    return damaged(row, messageOf(error));
  }
  const value = format.migrations.slice((row.v ?? 1) - 1).reduce((older, migrate) => migrate(older), stored);
  const issues = issuesWith(format.schema, value);
  const fault = issues.find((issue) => unknownWord(issue) === undefined);
  if (fault) return damaged(row, describe(fault));
  const [word] = issues.map(unknownWord);
  if (word !== undefined) {
    return {
      problem: `a later release wrote "${printable(word)}" in it, a word unknown to this one. Upgrade lastcall.`,
    };
  }
  // Not zod's copy, which lacks the optional fields that a later release added.
  return { value: value as T };
}

export function isNewer({ version }: Pick<Format<unknown>, 'version'>, { v }: Row): boolean {
  return v !== undefined && v > version;
}

function issuesWith(schema: z.ZodType, value: unknown): z.core.$ZodIssue[] {
  return schema.safeParse(value, { reportInput: true }).error?.issues ?? [];
}

function describe({ path, message }: z.core.$ZodIssue): string {
  return `${path.join('.') || 'the value'}: ${message}`;
}

/** The word, if all that is wrong is text where one of a list of words belongs. */
function unknownWord(issue: z.core.$ZodIssue): string | undefined {
  if (issue.code === 'invalid_value') return typeof issue.input === 'string' ? issue.input : undefined;
  if (issue.code !== 'invalid_union') return undefined;
  return issue.errors.map((branch) => branch.map(unknownWord)).find((words) => !words.includes(undefined))?.[0];
}

function damaged({ pk, sk }: Row, cause: string): { problem: string } {
  return { problem: `it is damaged (${cause}). Restore or delete the row with pk "${pk}" and sk "${sk}".` };
}

function tooLarge(what: string, size: string, limit: number): Error {
  return new Error(
    `cannot store ${what}: it is ${size}, over the limit of ${kilobytes(limit)}. If it is a group, split it into smaller ones.`,
  );
}

function kilobytes(bytes: number): string {
  return `${Math.ceil(bytes / 1024)} KB`;
}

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
export const itemFormat = formatOf(Item, [distrustOldVerdicts]);

/** Version 2 may hold any event, which a reader of version 1 would call damaged. */
export const auditFormat = formatOf(AuditEntry, [(entry) => entry]);

export function recordFormat<K extends RecordKind>(kind: K): Format<Records[K]> {
  const { schema, migrations } = RECORD_KINDS[kind];
  return formatOf(schema, migrations);
}

/** The format that this release has for a row with this key, if it has one. */
export function formatAt({ pk }: Key): { version: number } | undefined {
  const [kind = ''] = pk.split('#');
  if (kind === 'item') return itemFormat;
  if (kind === 'audit' || kind === 'entry') return auditFormat;
  return Object.hasOwn(RECORD_KINDS, kind) ? recordFormat(kind as RecordKind) : undefined;
}
