import { z } from 'zod';
import type { AuditEntry } from '../model/audit.ts';
import { uniqueBy } from '../model/collections.ts';
import type { Deadline } from '../model/deadline.ts';
import type { Store, UnreadableItem } from '../model/store.ts';
import { decodeCursor, encodeCursor } from '../model/text.ts';
import type { Instant } from '../model/time.ts';
import { inParallel } from './dynamodb-rows.ts';
import { auditFormat, decode, encode } from './format.ts';
import { absent, anyOf, expired, type Row, type Rows } from './rows.ts';
import { AUDIT_RETENTION, entryKey, historyPartition, sha256, ttlAt } from './table.ts';

const PARALLEL_ENTRIES = 8;
const ROWS_PER_QUERY = 1000;

const placeSchema = z.string().regex(/^\d{15}#/);
const sortable = (instant: Instant) => String(Math.max(0, Math.floor(instant))).padStart(15, '0');

let lastSerial = 0;

/** Sorts by time; entries of one millisecond keep the order in which they were written. */
function placeOf({ id, at }: AuditEntry): string {
  lastSerial = Math.max(lastSerial + 1, Date.now() * 1000);
  return `${sortable(at)}#${lastSerial.toString(36)}#${sha256(id).slice(0, 16)}`;
}

export function audit(rows: Rows): Pick<Store, 'audit' | 'history'> {
  /** The first writer of an id fixes its place, so a repeat lands on the same rows and completes any that a crash left out. */
  async function claim(entry: AuditEntry, deadline: Deadline): Promise<Pick<Row, 'sk' | 'ttl'>> {
    const key = entryKey(entry.id);
    const mine = { ...key, v: auditFormat.version, place: placeOf(entry), ttl: ttlAt(entry.at + AUDIT_RETENTION) };
    const isFirst = await rows.put(mine, anyOf(absent, expired(deadline.clock.now())), deadline);
    const [first = mine] = isFirst ? [] : await rows.get([key], deadline);
    return { sk: first.place ?? mine.place, ttl: first.ttl };
  }

  async function record(entry: AuditEntry, deadline: Deadline): Promise<void> {
    const content = encode(`the audit entry ${entry.id}`, auditFormat, entry);
    const place = await claim(entry, deadline);
    const partitions = new Set(
      [undefined, entry.target, entry.group, ...(entry.otherGroups ?? [])].map(historyPartition),
    );
    await inParallel([...partitions], Infinity, (pk) => rows.put({ pk, ...place, ...content }, absent, deadline));
  }

  return {
    async audit(entries, deadline) {
      const distinct = uniqueBy(entries, ({ id }) => id);
      await inParallel(distinct, PARALLEL_ENTRIES, (entry) => record(entry, deadline));
    },

    async history({ id, since = 0, until, limit, cursor }, deadline) {
      const from = sortable(Math.max(since, deadline.clock.now() - AUDIT_RETENTION));
      const end = until === undefined ? undefined : `${sortable(until)}#`;
      let after = cursor === undefined ? end : decodeCursor(cursor, placeSchema);
      if (limit < 1 || (after !== undefined && after < from)) return { entries: [] };

      // One row more than the page shows whether another page follows.
      const found: Row[] = [];
      do {
        const wanted = Math.min(limit + 1 - found.length, ROWS_PER_QUERY);
        const page = await rows.query(
          { pk: historyPartition(id), from, after, descending: true, limit: wanted },
          deadline,
        );
        found.push(...page.rows);
        after = page.last;
      } while (after !== undefined && found.length <= limit);

      const page = readEntries(found.slice(0, limit));
      return found.length > limit ? { ...page, cursor: encodeCursor(found[limit - 1]?.sk) } : page;
    },
  };
}

function readEntries(rows: Row[]): { entries: AuditEntry[]; unreadable?: UnreadableItem[] } {
  const entries: AuditEntry[] = [];
  const unreadable: UnreadableItem[] = [];
  for (const row of rows) {
    const decoded = decode(auditFormat, row);
    if ('value' in decoded) entries.push(decoded.value);
    else unreadable.push({ id: row.sk, message: `the audit entry ${row.sk} is left out: ${decoded.problem}` });
  }
  return unreadable.length > 0 ? { entries, unreadable } : { entries };
}
