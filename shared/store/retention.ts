import type { RecordKind, Records } from '../model/records.ts';
import { DAY, type Instant, SECOND } from '../model/time.ts';

/** After the last write. */
export const ITEM_RETENTION = 30 * DAY;
export const AUDIT_RETENTION = 400 * DAY;
/** After the last write, or a hold's end if that is later. */
const RECORD_RETENTION = 90 * DAY;

/** A lease that outlasts the taker's own by this much was taken under a wrong clock, and does not lock the item. */
export const IMPLAUSIBLE_LEASE = DAY;

type Expiry<K extends RecordKind> = (record: Records[K], now: Instant) => Instant | undefined;

const never = () => undefined;
const afterLastWrite = (_record: unknown, now: Instant) => now + RECORD_RETENTION;

const recordExpiries: { [K in RecordKind]: Expiry<K> } = {
  pause: never,
  scope: never,
  hostKey: never,
  hold: ({ until }, now) => (until === undefined ? undefined : Math.max(until, now) + RECORD_RETENTION),
  budget: afterLastWrite,
  fleet: afterLastWrite,
  price: afterLastWrite,
  sinks: afterLastWrite,
  stamp: afterLastWrite,
};

/** Absent for a record that is kept for good. */
export function recordTtl<K extends RecordKind>(kind: K, record: Records[K], now: Instant): number | undefined {
  const expiry = recordExpiries[kind](record, now);
  return expiry === undefined ? undefined : ttlAt(expiry);
}

/** DynamoDB counts in seconds. */
export function ttlAt(instant: Instant): number {
  return Math.ceil(instant / SECOND);
}

/** DynamoDB goes on returning an expired row for days. */
export function hasExpired({ ttl }: { ttl?: number }, now: Instant): boolean {
  return ttl !== undefined && ttl * SECOND <= now;
}
