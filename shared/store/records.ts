import AsyncLock from 'async-lock';
import type { RecordKind, Records } from '../model/records.ts';
import type { Store } from '../model/store.ts';
import type { Instant } from '../model/time.ts';
import { backOff } from './dynamodb-rows.ts';
import { decode, encode, isNewer, recordFormat } from './format.ts';
import { absent, anyOf, newRevision, ownWrite, type Row, type Rows, unchangedSince } from './rows.ts';
import { hasExpired, recordKey, recordTtl } from './table.ts';

export function records(rows: Rows, storeName: string): Pick<Store, 'records' | 'update'> {
  // One update of a record at a time, so that a process never races itself.
  const lock = new AsyncLock({ maxPending: Infinity });

  function read<K extends RecordKind>(
    kind: K,
    key: string,
    row: Row | undefined,
    now: Instant,
  ): Records[K] | undefined {
    if (!row || (!isNewer(recordFormat(kind), row) && hasExpired(row, now))) return undefined;
    const decoded = decode(recordFormat(kind), row);
    if ('value' in decoded) return decoded.value;
    throw new Error(`${storeName}: the ${kind} record for ${key} cannot be read: ${decoded.problem}`);
  }

  return {
    async records(kind, keys, deadline) {
      const rowKeys = new Map(keys.map((key) => [key, recordKey(kind, key)]));
      const found = new Map((await rows.get([...rowKeys.values()], deadline)).map((row) => [row.pk, row]));
      return new Map(
        [...rowKeys].flatMap(([key, { pk }]) => {
          const record = read(kind, key, found.get(pk), deadline.clock.now());
          return record ? [[key, record] as const] : [];
        }),
      );
    },

    update(kind, key, change, deadline) {
      const rowKey = recordKey(kind, key);
      const swap = async () => {
        for (let attempt = 0; ; attempt++) {
          const startedAt = performance.now();
          const [seen] = await rows.get([rowKey], deadline);
          const now = deadline.clock.now();
          const next = change(read(kind, key, seen, now));
          // Read anew, since `change` may have altered its argument.
          if (!next) return read(kind, key, seen, now);
          const rev = newRevision();
          const content = encode(`the ${kind} record for ${key}`, recordFormat(kind), next);
          const row = { ...rowKey, ...content, rev, ttl: recordTtl(kind, next, now) };
          const unchanged = seen?.rev === undefined ? absent : unchangedSince(seen.rev);
          if (await rows.put(row, anyOf(unchanged, ownWrite(rev)), deadline)) return next;
          await backOff(attempt + 1, deadline, performance.now() - startedAt);
        }
      };
      return deadline.run(`${storeName}: the update of the ${kind} record for ${key}`, () =>
        lock.acquire(rowKey.pk, swap),
      );
    },
  };
}
