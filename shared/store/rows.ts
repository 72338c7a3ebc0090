import { randomBytes } from 'node:crypto';
import { z } from 'zod';
import type { Deadline } from '../model/deadline.ts';
import type { Lease } from '../model/store.ts';
import type { Instant } from '../model/time.ts';
import { IMPLAUSIBLE_LEASE, Key, ttlAt } from './table.ts';

/** An attribute of another type, which a newer format may hold, must not fail the page that its row is on. */
const lenient = <Schema extends z.ZodType>(schema: Schema) => schema.optional().catch(undefined);

export const rowSchema = Key.extend({
  /** The format version. */
  v: lenient(z.number()),
  body: lenient(z.custom<Uint8Array>((value) => ArrayBuffer.isView(value))),
  /** Only when the sort key is a digest of it. */
  id: lenient(z.string()),
  /** New with every write of the body. */
  rev: lenient(z.string()),
  lease: lenient(z.string()),
  until: lenient(z.number()),
  /** An audit entry's sort key in the history. */
  place: lenient(z.string()),
  ttl: lenient(z.number()),
});

export type Row = z.output<typeof rowSchema>;

export interface Range {
  pk: string;
  /** The sort key to go on after. */
  after?: string;
  /** The lowest sort key. */
  from?: string;
  descending?: boolean;
  limit: number;
}

/** The requests that the store makes of its table. Reads are consistent; each write is to one row, on a condition. */
export interface Rows {
  /** The rows that exist, in any order. */
  get(keys: Key[], deadline: Deadline): Promise<Row[]>;
  /** One page, which DynamoDB cuts short at 1 MB. Only a missing `last` ends the range. */
  query(range: Range, deadline: Deadline): Promise<{ rows: Row[]; last?: string }>;
  /** False if the condition failed. */
  put(row: Row, condition: Clause, deadline: Deadline): Promise<boolean>;
  /** The row afterwards, or nothing if the condition failed. */
  update(key: Key, change: Clause, condition: Clause, deadline: Deadline): Promise<Row | undefined>;
}

export function newRevision(): string {
  return randomBytes(9).toString('base64url');
}

/** Part of a DynamoDB expression, in which `#name` is an attribute and `:name` a value. */
export interface Clause {
  text: string;
  values?: Record<`:${string}`, string | number>;
}

export function anyOf(...clauses: Clause[]): Clause {
  return { text: clauses.map(({ text }) => text).join(' OR '), values: valuesOf(clauses) };
}

/**
 * AND binds tighter than OR. Only the parentheses that this needs are written, since each level multiplies dynalite's
 * parsing. It also parses the last operand twice, so the shortest belongs there.
 */
export function allOf(...clauses: Clause[]): Clause {
  const operands = clauses.map(({ text }) => (text.includes(' OR ') ? `(${text})` : text));
  return { text: operands.join(' AND '), values: valuesOf(clauses) };
}

function valuesOf(clauses: Clause[]): Clause['values'] {
  return Object.fromEntries(clauses.flatMap(({ values }) => Object.entries(values ?? {})));
}

export const absent: Clause = { text: 'attribute_not_exists(#pk)' };

export const unleased: Clause = { text: 'attribute_not_exists(#until)' };

export function notNewer({ version }: { version: number }): Clause {
  return { text: 'attribute_not_exists(#v) OR #v <= :format', values: { ':format': version } };
}

export function expired(now: Instant): Clause {
  return { text: '#ttl < :nextSecond', values: { ':nextSecond': ttlAt(Math.floor(now) + 1) } };
}

export function leaseRanOut(now: Instant): Clause {
  return { text: '#until <= :now', values: { ':now': now } };
}

export function leaseImplausibleBeside({ expiresAt }: Lease): Clause {
  return { text: '#until > :implausible', values: { ':implausible': expiresAt + IMPLAUSIBLE_LEASE } };
}

/** The expiry must match too, or taking it again would renew it. */
export function heldBy({ token, expiresAt }: Lease): Clause {
  return { text: '#lease = :token AND #until = :until', values: { ':token': token, ':until': expiresAt } };
}

export function unchangedSince(revision: string): Clause {
  return { text: '#rev = :seen', values: { ':seen': revision } };
}

/** This very write has landed before, and only its reply was lost. */
export function ownWrite(revision: string): Clause {
  return { text: '#rev = :own', values: { ':own': revision } };
}
