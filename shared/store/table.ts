// row                pk                                          sk
// heartbeat, group   item# and a hex digit of the id's SHA-256   the id
// any other record   its kind, # and its key                     record
// audit entry        audit; copies under audit# and an id        time, serial and digest
// its place in time  entry# and the entry's id                   entry
//
// Bodies are deflated, because DynamoDB bills a write by the started kilobyte.
import { createHash } from 'node:crypto';
import { z } from 'zod';
import { RECORD_KINDS, type RecordKind, type Records } from '../model/records.ts';
import { DAY, type Instant, SECOND } from '../model/time.ts';

export const PARTITION_KEY = 'pk';
export const SORT_KEY = 'sk';
const TTL_ATTRIBUTE = 'ttl';

/** As both `CreateTable` and CloudFormation's `AWS::DynamoDB::Table` take it. */
export const tableDefinition = {
  BillingMode: 'PAY_PER_REQUEST' as const,
  AttributeDefinitions: [
    { AttributeName: PARTITION_KEY, AttributeType: 'S' as const },
    { AttributeName: SORT_KEY, AttributeType: 'S' as const },
  ],
  KeySchema: [
    { AttributeName: PARTITION_KEY, KeyType: 'HASH' as const },
    { AttributeName: SORT_KEY, KeyType: 'RANGE' as const },
  ],
};

/** CloudFormation's `TimeToLiveSpecification`. */
export const timeToLive = { AttributeName: TTL_ATTRIBUTE, Enabled: true };

/** All that the store needs on the table. It deletes nothing there: DynamoDB's TTL does. */
export const storeActions = [
  'dynamodb:BatchGetItem',
  'dynamodb:Query',
  'dynamodb:PutItem',
  'dynamodb:UpdateItem',
] as const;

// Every key here is part of the format.

export const Key = z.object({ pk: z.string(), sk: z.string() });
export type Key = z.infer<typeof Key>;

/** A partition takes 1,000 writes a second; 100,000 targets every five minutes make about 670 in all. */
export const ITEM_PARTITIONS = Array.from({ length: 16 }, (_, shard) => `item#${shard.toString(16)}`);

/** Half of what DynamoDB allows in a sort key. */
const LONGEST_PLAIN_ID = 512;

export function sha256(text: string): string {
  return createHash('sha256').update(text).digest('hex');
}

/** The id itself, unless it is too long for a key or could be taken for the digest of another. */
function keyPart(id: string): string {
  return Buffer.byteLength(id) > LONGEST_PLAIN_ID || id === '' || id.startsWith('#') ? `#${sha256(id)}` : id;
}

export function itemKey(id: string): Key {
  return { pk: `item#${sha256(id).charAt(0)}`, sk: keyPart(id) };
}

export function recordKey(kind: RecordKind, key: string): Key {
  return { pk: `${kind}#${keyPart(key)}`, sk: 'record' };
}

/** The row that fixes an audit entry's place in the history. */
export function entryKey(entryId: string): Key {
  return { pk: `entry#${keyPart(entryId)}`, sk: 'entry' };
}

/** The whole history, or one target's or group's. */
export function historyPartition(id?: string): string {
  return id === undefined ? 'audit' : `audit#${keyPart(id)}`;
}

/** After the last write. */
export const ITEM_RETENTION = 30 * DAY;
export const AUDIT_RETENTION = 400 * DAY;

/** A lease that outlasts the taker's own by this much was taken under a wrong clock, and does not lock the item. */
export const IMPLAUSIBLE_LEASE = DAY;

/** Absent for a record that is kept for good. */
export function recordTtl<K extends RecordKind>(kind: K, record: Records[K], now: Instant): number | undefined {
  const expiry = RECORD_KINDS[kind].expiry(record, now);
  return expiry === Infinity ? undefined : ttlAt(expiry);
}

/** DynamoDB counts in seconds. */
export function ttlAt(instant: Instant): number {
  return Math.ceil(instant / SECOND);
}

/** DynamoDB goes on returning an expired row for days. */
export function hasExpired({ ttl }: { ttl?: number }, now: Instant): boolean {
  return ttl !== undefined && ttl * SECOND <= now;
}
