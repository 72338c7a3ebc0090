import { expect, test } from '@jest/globals';
import { DAY, HOUR, MINUTE, SECOND } from '../../shared/model/time.ts';
import { relaunchBlock, withEnd, withRegain } from '../../shared/policy/rules/objections.ts';
import { ago, NOW } from './support.ts';

const end = (age) => ({ at: ago(age) });
const regained = (age) => ({ at: ago(age), regained: true });

test('an end is recorded once, and kept for a day', () => {
  expect(withEnd(undefined, NOW)).toEqual({ ends: [end(0)] });
  expect(withEnd({ ends: [end(DAY), regained(DAY - 1)] }, NOW)).toEqual({ ends: [regained(DAY - 1), end(0)] });
  expect(withEnd({ ends: [end(HOUR), end(0)] }, NOW)).toBeUndefined();
});

test('the newest hundred ends are kept', () => {
  const { ends } = withEnd({ ends: Array.from({ length: 100 }, (_, n) => end(100 - n)) }, NOW);
  expect([ends.length, ends[0], ends.at(-1)]).toEqual([100, end(99), end(0)]);
});

test.each([
  ['exactly 30 minutes after an end', [end(30 * MINUTE)], [regained(30 * MINUTE)]],
  ['later than that', [end(30 * MINUTE + 1)], undefined],
  ['within the same second', [end(1 - SECOND)], [regained(1 - SECOND)]],
  ['a second before it', [end(-SECOND)], undefined],
  ['between ends', [end(9 * MINUTE), end(MINUTE), end(-MINUTE)], [end(9 * MINUTE), regained(MINUTE), end(-MINUTE)]],
  ['beside another that was counted', [end(9 * MINUTE), regained(MINUTE)], undefined],
  ['in a fleet that lost none', undefined, undefined],
])('a member that starts %s', (_name, ends, marked) => {
  expect(withRegain(ends && { ends }, NOW)?.ends).toEqual(marked);
});

const block = (ends) => relaunchBlock({ id: 'f', command: 'sky down f' }, ends && { ends }, NOW);

test("two regains in a day block, with the orchestrator's command", () => {
  expect(block([regained(DAY - 1), regained(HOUR)])).toEqual({
    code: 'relaunch',
    message: 'twice in a day a member came back soon after one was ended, so it is being relaunched; run: sky down f',
  });
});

test.each([
  ['no record', undefined],
  ['one regain', [end(2 * HOUR), regained(HOUR)]],
  ['two, one of them a day ago', [regained(DAY), regained(HOUR)]],
])('%s does not block', (_name, ends) => {
  expect(block(ends)).toBeUndefined();
});
