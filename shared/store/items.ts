import { z } from 'zod';
import type { Deadline } from '../model/deadline.ts';
import type { Item } from '../model/heartbeat.ts';
import type { ItemsRead, Lease, Store } from '../model/store.ts';
import { decodeCursor, encodeCursor } from '../model/text.ts';
import type { Instant } from '../model/time.ts';
import { inParallel } from './dynamodb-rows.ts';
import { decode, encode, isNewer, itemFormat } from './format.ts';
import {
  allOf,
  anyOf,
  type Clause,
  heldBy,
  leaseImplausibleBeside,
  leaseRanOut,
  newRevision,
  notNewer,
  ownWrite,
  type Row,
  type Rows,
  unleased,
} from './rows.ts';
import { hasExpired, ITEM_PARTITIONS, ITEM_RETENTION, itemKey, ttlAt } from './table.ts';

const ROWS_PER_PARTITION = 100;

/** The partitions that are not finished, each with the last sort key read. */
const positions = z.array(z.object({ pk: z.enum(ITEM_PARTITIONS), after: z.string().min(1).optional() })).min(1);

export function itemRow(item: Item, now: Instant): Row & { rev: string } {
  const key = itemKey(item.id);
  return {
    ...key,
    id: key.sk === item.id ? undefined : item.id,
    ...encode(item.id, itemFormat, item),
    rev: newRevision(),
    ttl: ttlAt(now + ITEM_RETENTION),
  };
}

/** A row that was only ever leased, or has expired, holds no item. */
export function readItems(rows: Row[], now: Instant): ItemsRead {
  const read: ItemsRead = { items: [], unreadable: [] };
  for (const row of rows) {
    if (!isNewer(itemFormat, row) && (row.v === undefined || hasExpired(row, now))) continue;
    const id = row.id ?? row.sk;
    const decoded = decode(itemFormat, row);
    if ('value' in decoded) read.items.push(decoded.value);
    else read.unreadable.push({ id, message: `the stored item ${id} is left alone: ${decoded.problem}` });
  }
  return read;
}

export function itemReads(rows: Rows): Pick<Store, 'items' | 'page'> {
  return {
    items: async (ids, deadline) => readItems(await rows.get(ids.map(itemKey), deadline), deadline.clock.now()),

    async page(cursor, deadline) {
      const starts = cursor === undefined ? ITEM_PARTITIONS.map((pk) => ({ pk })) : decodeCursor(cursor, positions);
      const pages = await inParallel(starts, Infinity, async (start) => ({
        pk: start.pk,
        ...(await rows.query({ ...start, limit: ROWS_PER_PARTITION }, deadline)),
      }));
      const read = readItems(
        pages.flatMap((page) => page.rows),
        deadline.clock.now(),
      );
      const rest = pages.flatMap(({ pk, last }) => (last === undefined ? [] : { pk, after: last }));
      return rest.length > 0 ? { ...read, cursor: encodeCursor(rest) } : read;
    },
  };
}

// A lease fences writes to its item, and nothing else: no provider can be told to refuse a holder that lost it.
//
//   take ──────── write, keep ──────── write, release ─── ─── expiresAt ─── ─── ─►
//   │ others get `held`                │ others may take      │ others may take, if it was never released

export function leases(rows: Rows): Pick<Store, 'take' | 'write' | 'release'> {
  async function release(lease: Lease, deadline: Deadline): Promise<void> {
    await rows.update(itemKey(lease.id), { text: 'REMOVE #lease, #until' }, heldBy(lease), deadline);
  }

  return {
    release,

    async take(lease, deadline) {
      const now = deadline.clock.now();
      const key = itemKey(lease.id);
      const lock: Clause = {
        text: 'SET #lease = :token, #until = :until, #ttl = if_not_exists(#ttl, :ttl)',
        values: { ':token': lease.token, ':until': lease.expiresAt, ':ttl': ttlAt(now + ITEM_RETENTION) },
      };
      const free = anyOf(unleased, leaseRanOut(now), leaseImplausibleBeside(lease), heldBy(lease));
      const taken = await rows.update(key, lock, allOf(free, notNewer(itemFormat)), deadline);

      // A refusal does not say whether the row is held or newer; dynalite cannot return the row with it.
      const {
        items: [item],
        unreadable: [unreadable],
      } = readItems(taken ? [taken] : await rows.get([key], deadline), now);
      if (unreadable) {
        if (taken) await release(lease, deadline);
        return { state: 'unreadable', ...unreadable };
      }
      if (!taken) return { state: 'held' };
      return item ? { state: 'taken', item } : { state: 'taken' };
    },

    async write(lease, item, then, deadline) {
      if (item.id !== lease.id) throw new Error(`the lease on ${lease.id} does not cover ${item.id}`);
      const now = deadline.clock.now();
      if (lease.expiresAt <= now) return false;
      const row = itemRow(item, now);
      const kept = then === 'keep' ? { lease: lease.token, until: lease.expiresAt } : {};
      const mine = then === 'keep' ? heldBy(lease) : anyOf(allOf(unleased, ownWrite(row.rev)), heldBy(lease));
      // The shorter deadline keeps a retry from starting after the lease has ended.
      if (await rows.put({ ...row, ...kept }, mine, deadline.atMost(lease.expiresAt - now))) return true;
      if (then === 'keep') return false;

      // The first try may have landed, and another holder taken the lease before the second.
      const [current] = await rows.get([itemKey(lease.id)], deadline);
      return current?.rev === row.rev;
    },
  };
}
