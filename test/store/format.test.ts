import { deflateRawSync } from 'node:zlib';
import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { z } from 'zod';
import { decodeCursor, encodeCursor } from '../../shared/model/text.ts';
import { DICTIONARY } from '../../shared/store/dictionary.ts';
import { auditFormat, decode, encode, formatOf, itemFormat, MAX_JSON_BYTES } from '../../shared/store/format.ts';
import { itemRow } from '../../shared/store/items.ts';
import { ITEM_PARTITIONS, itemKey } from '../../shared/store/table.ts';
import { actingGroup, entry, heartbeat, instance, START, times } from './samples.ts';

const seeded = { seed: 20261201, numRuns: 200 };
const anyText = fc.string({ unit: 'binary' });

/** By DynamoDB's rule, with every number at its largest. */
const storedBytes = (row) =>
  Object.entries(row)
    .filter(([, value]) => value !== undefined)
    .reduce((sum, [name, value]) => sum + name.length + (typeof value === 'number' ? 9 : Buffer.byteLength(value)), 0);

test('a leased EC2 heartbeat is billed as one write unit', () => {
  const row = { ...itemRow(heartbeat(), START), lease: crypto.randomUUID(), until: START };
  expect(storedBytes(row)).toBeLessThanOrEqual(1024);
});

test('a group of 1,000 fits a row; one of 5,000 is refused with its size and the fix', () => {
  expect(storedBytes(itemRow(actingGroup(1000), START))).toBeLessThan(400 * 1024);
  expect(() => itemRow(actingGroup(5000), START)).toThrow(
    /cluster:train: it is \d+ KB compressed, over the limit of 390 KB.*split/,
  );
});

test('a body that would unpack beyond the limit is neither written nor read', () => {
  const huge = heartbeat('a', { reasons: [' '.repeat(MAX_JSON_BYTES)] });
  expect(() => itemRow(huge, START)).toThrow('as JSON, over the limit');
  const body = deflateRawSync(JSON.stringify(huge), { level: 1 });
  expect(decode(itemFormat, { ...itemKey('a'), v: 1, body }).problem).toMatch('damaged');
});

test('instances spread evenly over the partitions', () => {
  const keys = times(8000, (n) => itemKey(instance(n).id));
  for (const partition of ITEM_PARTITIONS)
    expect(keys.filter(({ pk }) => pk === partition).length).toBeGreaterThan(400);
});

test('any text and any detail come back as they were', () => {
  fc.assert(
    fc.property(anyText, fc.jsonValue(), (text, detail) => {
      const item = heartbeat(text, { reasons: [text], target: { ...instance(1), detail } });
      expect(JSON.stringify(decode(itemFormat, itemRow(item, START)).value)).toBe(JSON.stringify(item));
    }),
    seeded,
  );
});

test('a cut-off or random body is reported, never thrown or read', () => {
  const row = itemRow(heartbeat(), START);
  const cutOff = fc.nat(row.body.length - 1).map((length) => row.body.subarray(0, length));
  fc.assert(
    fc.property(fc.oneof(cutOff, fc.uint8Array()), (body) => {
      expect(decode(itemFormat, { ...row, body })).toEqual({ problem: expect.stringContaining('damaged') });
    }),
    seeded,
  );
});

test('a cursor carries any key, and other text is refused as one', () => {
  const schema = z.object({ after: z.string() });
  fc.assert(
    fc.property(anyText, (after) => {
      expect(decodeCursor(encodeCursor({ after }), schema)).toEqual({ after });
      expect(() => decodeCursor(after, schema)).toThrow('is not the "next" of an earlier answer');
    }),
    seeded,
  );
});

const rowOf = (v, value) => ({
  ...itemKey('a'),
  v,
  body: deflateRawSync(JSON.stringify(value), { dictionary: DICTIONARY }),
});

test('a row passes through each migration from its version on, in order', () => {
  const format = formatOf(z.string(), [(text) => `${text} to 2`, (text) => `${text} to 3`]);
  expect([1, 2, 3].map((v) => decode(format, rowOf(v, `${v}`)).value)).toEqual(['1 to 2 to 3', '2 to 3', '3']);
  expect(decode(format, rowOf(4, '4')).problem).toMatch('store format 4, and this release reads format 3');
  expect(encode('a word', format, 'a').v).toBe(3);
});

describe('an item of version 1', () => {
  const warned = (verdict, cause) => {
    const warning = { at: START, covers: ['9f2c'] };
    const intents = [{ id: 'a', cause, action: 'stop', dueAt: START }];
    const decision = { step: 'warned', intents, warning, actAt: START, rehearsal: { ...warning, recorded: true } };
    return heartbeat('a', { verdict, decision });
  };

  test.each(['idle', 'hung'])('that is %s keeps all but its window and what its warnings cover', (verdict) => {
    const stored = warned(verdict, verdict);
    const { warning, rehearsal } = stored.decision;
    expect(decode(itemFormat, rowOf(1, stored)).value).toEqual({
      ...stored,
      outdated: true,
      decision: { ...stored.decision, warning: { ...warning, covers: [] }, rehearsal: { ...rehearsal, covers: [] } },
    });
    expect(decode(itemFormat, rowOf(2, stored)).value).toEqual(stored);
  });

  test('that was warned of its expiry is as it was', () => {
    expect(decode(itemFormat, rowOf(1, warned('busy', 'expired'))).value).toEqual(warned('busy', 'expired'));
  });

  test.each([null, 'text', { decision: { intents: 7 } }])('that holds %j is damaged', (stored) => {
    expect(decode(itemFormat, rowOf(1, stored)).problem).toMatch('damaged');
  });
});

describe('a word from a later release', () => {
  const { version } = itemFormat;
  const group = actingGroup(1);
  const [member] = group.decision.open.members;
  const opened = (fields) => ({
    ...group,
    decision: { ...group.decision, open: { ...group.decision.open, members: [{ ...member, ...fields }] } },
  });
  const able = (stop) => heartbeat('a', { target: { ...instance(1), abilities: { stop, terminate: stop } } });
  const block = { code: 'novel', message: 'something new forbids it' };

  test.each([
    ['verdict', heartbeat('a', { verdict: 'novel' })],
    ['step', heartbeat('a', { decision: { step: 'novel' } })],
    ['kind', heartbeat('a', { target: { ...instance(1), kind: 'novel' } })],
    ['cause', opened({ cause: 'novel' })],
    ['action', opened({ action: 'novel' })],
    ['ability', able({ action: 'novel' })],
  ])('as a %s has the row left alone, and not called damaged', (_what, item) => {
    expect(decode(itemFormat, rowOf(version, item))).toEqual({
      problem: 'a later release wrote "novel" in it, a word unknown to this one. Upgrade lastcall.',
    });
    expect(decode(itemFormat, rowOf(version, { ...item, observedAt: 'noon' })).problem).toMatch('damaged');
  });

  test.each([
    ['a block code', itemFormat, heartbeat('a', { decision: { step: 'watching', blocks: [block] } })],
    ["an ability's block code", itemFormat, able({ block })],
    ['a field, at any depth', itemFormat, heartbeat('a', { novel: 1, target: { ...instance(1), novel: [2] } })],
    ['a past verdict', itemFormat, heartbeat('a', { timeline: [[START, 'novel']] })],
    ['anything in the history', auditFormat, entry('a', START, { event: 'novel', cause: 'novel', blockedBy: ['new'] })],
  ])('as %s is read and written back', (_what, format, value) => {
    const read = decode(format, rowOf(format.version, value)).value;
    expect(decode(format, encode('it', format, read))).toEqual({ value });
  });
});
