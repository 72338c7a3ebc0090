import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { RECORD_KINDS } from '../../shared/model/records.ts';
import { DAY } from '../../shared/model/time.ts';
import { formatAt } from '../../shared/store/format.ts';
import { itemKey, recordKey } from '../../shared/store/table.ts';
import { entry, heartbeat, save, START, testTime, times } from './samples.ts';

const folder = new URL('fixtures/', import.meta.url);
const fixture = (name) => JSON.parse(readFileSync(new URL(name, folder), 'utf8'));
/** A fixture holds what was written. Version 1's idle verdicts no longer count, nor do the warnings of them. */
function migrated(name, item) {
  if (name !== 'format-1.json') return item;
  const { decision } = item;
  if (item.type === 'group')
    return { ...item, decision: { ...decision, warning: { ...decision.warning, covers: [] } } };
  return item.verdict === 'idle' ? { ...item, outdated: true } : item;
}

const byId = (items) => items.toSorted((a, b) => (a.id < b.id ? -1 : 1));

export function upgrades(newTable) {
  describe('format', () => {
    test('every version of every kind of row is in a fixture', () => {
      const rows = readdirSync(folder).flatMap((name) => fixture(name).rows);
      for (const kind of ['item', 'audit', ...Object.keys(RECORD_KINDS)]) {
        const versions = new Set(rows.flatMap(({ pk, v }) => (pk.split('#')[0] === kind && v) || []));
        expect({ kind, versions }).toEqual({
          kind,
          versions: new Set(times(formatAt({ pk: kind }).version, (n) => n + 1)),
        });
      }
    });

    test.each(readdirSync(folder))('%s opens whole', async (name) => {
      const { writtenAt, rows, items: stored, records, entries, lease } = fixture(name);
      const items = stored.map((item) => migrated(name, item));
      const [{ store, raw }, time] = [await newTable(), testTime(writtenAt)];
      await raw.put(rows);

      for (const read of [
        await store.page(undefined, time.deadline()),
        await store.items(
          items.map(({ id }) => id),
          time.deadline(),
        ),
      ]) {
        expect({ ...read, items: byId(read.items) }).toEqual({ items: byId(items), unreadable: [] });
      }
      for (const { kind, key, record } of records) {
        expect((await store.records(kind, [key], time.deadline())).get(key)).toEqual(record);
        expect(await store.update(kind, key, (current) => current, time.deadline())).toEqual(record);
      }
      await store.audit(entries, time.deadline());
      expect(await store.history({ limit: 100 }, time.deadline())).toEqual({ entries: entries.toReversed() });
      expect((await store.history({ id: entries[0].group, limit: 100 }, time.deadline())).entries).toHaveLength(
        entries.length,
      );
      expect(await store.take(time.lease(lease.id, 'another'), time.deadline())).toEqual({ state: 'held' });
    });

    const spoilt = [
      ['newer', { v: 1000 }, /store format 1000.*Upgrade lastcall/],
      ['damaged', { body: 'bm90IGRlZmxhdGU=' }, /damaged.*delete the row with pk/],
    ];

    test.each(spoilt)(
      'a %s item is reported and left as it is, and the others are read',
      async (_, change, message) => {
        const [{ store, raw }, time] = [await newTable(), testTime()];
        await save(store, time, heartbeat('a'));
        await raw.put([{ ...(await raw.rows())[0], ...change }]);
        await save(store, time, heartbeat('b'));
        const before = await raw.rows();
        time.advance(DAY);

        const report = { id: 'a', message: expect.stringMatching(message) };
        const lease = time.lease('a', 'first');
        expect(await store.take(lease, time.deadline())).toEqual({ state: 'unreadable', ...report });
        expect(await store.write(lease, heartbeat('a'), 'release', time.deadline())).toBe(false);
        expect(await store.page(undefined, time.deadline())).toEqual({ items: [heartbeat('b')], unreadable: [report] });
        expect(await raw.rows()).toEqual(before);
      },
    );

    test.each(spoilt)('a %s pause does not pass for none, and is not overwritten', async (_, change, message) => {
      const [{ store, raw }, time] = [await newTable(), testTime()];
      await store.update('pause', 'all', () => ({ since: START }), time.deadline());
      await raw.put([{ ...(await raw.rows())[0], ...change }]);
      await expect(store.records('pause', ['all'], time.deadline())).rejects.toThrow(message);
      await expect(store.update('pause', 'all', () => ({ since: 1 }), time.deadline())).rejects.toThrow(message);
      expect(await raw.rows()).toMatchObject([change]);
    });

    test.each(spoilt)('a %s audit entry is reported beside the others', async (_, change, message) => {
      const [{ store, raw }, time] = [await newTable(), testTime()];
      await store.audit([entry('a', START - 1), entry('b', START)], time.deadline());
      await raw.put([{ ...(await raw.rows())[0], ...change }]);
      expect(await store.history({ limit: 5 }, time.deadline())).toMatchObject({
        entries: [{ id: 'b' }],
        unreadable: [{ message: expect.stringMatching(message) }],
      });
    });

    test('a TTL is in seconds, a bare lease has one, and a pause has none', async () => {
      const [{ store, raw }, time] = [await newTable(), testTime()];
      await store.take(time.lease('a', 'first'), time.deadline());
      await store.update('pause', 'all', () => ({ since: START }), time.deadline());
      const [leased, pause] = await raw.rows();
      expect(leased).toMatchObject({ ...itemKey('a'), ttl: Math.ceil((START + 30 * DAY) / 1000) });
      expect(pause).toMatchObject(recordKey('pause', 'all'));
      expect(pause).not.toHaveProperty('ttl');
    });
  });
}
