import { describe, expect, test } from '@jest/globals';
import { DAY, HOUR } from '../../shared/model/time.ts';
import { addSpend, allPages, entry, START, testTime, times } from './samples.ts';

export function recordContract(newStore) {
  describe('records', () => {
    test('kinds and keys stay apart, and a change that returns nothing writes nothing', async () => {
      const [store, time] = [await newStore(), testTime()];
      const [long, hold] = ['k'.repeat(3000), { since: START, until: START + HOUR }];
      expect(await store.update('hold', long, () => hold, time.deadline())).toEqual(hold);
      expect(await store.update('hold', 'b', () => undefined, time.deadline())).toBeUndefined();
      expect(await store.update('hold', long, (current) => void (current.until = 0), time.deadline())).toEqual(hold);
      expect(await store.records('hold', [long, 'b', long], time.deadline())).toEqual(new Map([[long, hold]]));
      expect(await store.records('pause', [long], time.deadline())).toEqual(new Map());
    });

    test('50 updates at once all count, and one that throws stops no other', async () => {
      const [store, time] = [await newStore(), testTime()];
      const update = (change) => store.update('budget', 'lab', change, time.deadline());
      const failing = expect(update(() => JSON.parse('{'))).rejects.toThrow('JSON');
      await Promise.all([failing, ...times(50, (n) => update(addSpend(`action-${n}`)))]);
      expect((await update(() => undefined)).spent).toHaveLength(50);
    });

    test.each([
      ['pause', { since: START }, 9999, true],
      ['hostKey', { key: 'ssh-ed25519 AAAA' }, 9999, true],
      ['scope', { sweptAt: START, listed: 1, breaker: { countCovers: START }, alerted: {} }, 9999, true],
      ['hold', { since: START, until: START + 200 * DAY }, 289, true],
      ['hold', { since: START, until: START + 200 * DAY }, 291, false],
      ['stamp', { at: START }, 89, true],
      ['stamp', { at: START }, 91, false],
    ])('%s %j after %d days is kept: %s', async (kind, record, days, kept) => {
      const [store, time] = [await newStore(), testTime()];
      await store.update(kind, 'key', () => record, time.deadline());
      time.advance(days * DAY);
      expect((await store.records(kind, ['key'], time.deadline())).get('key')).toEqual(kept ? record : undefined);
      const replaced = await store.update(kind, 'key', (current) => ({ ...record, fresh: !current }), time.deadline());
      expect(replaced.fresh).toBe(!kept);
    });
  });

  describe('history', () => {
    async function withEntries(entries) {
      const [store, time] = [await newStore(), testTime()];
      await store.audit(entries, time.deadline());
      const pages = async (query) =>
        (await allPages((cursor) => store.history({ limit: 100, ...query, cursor }, time.deadline()))).map((page) =>
          page.entries.map(({ id }) => id).join(''),
        );
      return { store, time, pages };
    }

    test('pages newest first, with `since` included and no empty last page', async () => {
      const { pages } = await withEntries([...'cafbed'].map((id) => entry(id, START - 'fedcba'.indexOf(id) * DAY)));
      expect(await pages({ limit: 2 })).toEqual(['fe', 'dc', 'ba']);
      expect(await pages({ limit: 3, since: START - 3 * DAY })).toEqual(['fed', 'c']);
      expect(await pages({ since: START + 1 })).toEqual(['']);
    });

    test('entries of one millisecond keep their order', async () => {
      const { store, time, pages } = await withEntries([...'zmqabcdefghi'].map((id) => entry(id, START)));
      await store.audit([entry('k', START)], time.deadline());
      expect(await pages({ limit: 7 })).toEqual(['kihgfed', 'cbaqmz']);
    });

    test('an id finds the entries of that target or group', async () => {
      const { pages } = await withEntries([
        entry('a', START - 3, { target: 'one', group: 'cluster' }),
        entry('b', START - 2, { target: 'one-more', group: 'job', otherGroups: ['cluster'] }),
        entry('c', START - 1, { target: 'cluster', group: 'cluster' }),
        entry('d', START),
      ]);
      expect(await pages({ id: 'one' })).toEqual(['a']);
      expect(await pages({ id: 'cluster', limit: 2 })).toEqual(['cb', 'a']);
    });

    test('an entry repeated later shows once, as first written', async () => {
      const first = entry('a', START - HOUR, { target: 'one' });
      const { store, time, pages } = await withEntries([first, first, entry('b', START - 1)]);
      await store.audit([entry('a', START, { target: 'one', reasons: ['again'] })], time.deadline());
      expect(await pages({ limit: 1 })).toEqual(['b', 'a']);
      expect(await store.history({ id: 'one', limit: 5 }, time.deadline())).toEqual({ entries: [first] });
    });

    test('until leaves out its own moment, on every page', async () => {
      const { pages } = await withEntries(['a', 'b', 'c', 'd'].map((id, n) => entry(id, START - 9 + n)));
      expect(await pages({ until: START - 6, limit: 2 })).toEqual(['cb', 'a']);
      expect(await pages({ since: START - 8, until: START - 7 })).toEqual(['b']);
    });

    test('an entry is kept for 400 days, and its id is then free again', async () => {
      const { store, time, pages } = await withEntries([entry('a', START)]);
      time.advance(399 * DAY);
      expect(await pages()).toEqual(['a']);
      time.advance(2 * DAY);
      expect(await pages()).toEqual(['']);
      await store.audit([entry('a', time.now())], time.deadline());
      expect(await pages()).toEqual(['a']);
    });
  });
}
