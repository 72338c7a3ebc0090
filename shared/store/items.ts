import { z } from 'zod';
import { decodeCursor, encodeCursor } from '../model/cursor.ts';
import type { Item } from '../model/heartbeat.ts';
import type { ItemsRead, Store } from '../model/store.ts';
import type { Instant } from '../model/time.ts';
import { decode, encode, isNewer } from './format.ts';
import { itemFormat } from './formats.ts';
import { ITEM_PARTITIONS, itemKey } from './keys.ts';
import { inParallel } from './parallel.ts';
import { hasExpired, ITEM_RETENTION, ttlAt } from './retention.ts';
import { newRevision, type Row, type Rows } from './rows.ts';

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
