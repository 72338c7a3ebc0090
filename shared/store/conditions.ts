import type { Lease } from '../model/store.ts';
import type { Instant } from '../model/time.ts';
import { IMPLAUSIBLE_LEASE, ttlAt } from './retention.ts';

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
