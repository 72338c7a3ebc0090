import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { HOUR, MINUTE } from '../../shared/model/time.ts';
import { spend } from '../../shared/policy/rules/objections.ts';
import { ago, NOW } from './support.ts';

const always = (...args) => fc.assert(fc.property(...args), { seed: 7, numRuns: 100 });

const paid = (id, age, cost = 1) => ({ id, at: ago(age), cost });

test.each([
  ['the last action of the hour', [paid('x', MINUTE, 2), paid('y', MINUTE)], 1, 4, true],
  ['one more', [paid('x', MINUTE, 2), paid('y', MINUTE, 2)], 1, 4, false],
  ['a group of which only a part would', [paid('x', MINUTE)], 4, 4, false],
  ['an oversized group, when nothing was spent', [], 9, 4, true],
  ['anything, with a budget of nothing', [], 1, 0, false],
  ['an action exactly an hour after the last', [paid('x', HOUR)], 1, 1, true],
  ['an action a moment sooner', [paid('x', HOUR - 1)], 1, 1, false],
  ['an action after one dated in the future', [paid('x', -2 * HOUR)], 1, 1, false],
])('whether %s fits', (_name, spent, cost, limit, fits) => {
  expect(spend(spent, paid('new', 0, cost), limit) !== undefined).toBe(fits);
});

test('only the last hour is kept', () => {
  expect(spend([paid('x', HOUR), paid('y', MINUTE)], paid('new', 0), 4)).toEqual([paid('y', MINUTE), paid('new', 0)]);
});

test('a retry is paid for once, and its hour runs from the latest attempt', () => {
  const full = [paid('x', MINUTE, 3), paid('y', MINUTE)];
  expect(spend(full, paid('x', 0, 2), 4)).toEqual([paid('y', MINUTE), paid('x', 0, 3)]);
  expect(spend(full, paid('x', 2 * MINUTE), 4)).toContainEqual(paid('x', MINUTE, 3));
});

test('a retry for more members pays the difference', () => {
  const spent = [paid('x', MINUTE), paid('y', MINUTE, 2)];
  expect(spend(spent, paid('x', 0, 2), 4)).toEqual([paid('y', MINUTE, 2), paid('x', 0, 2)]);
  expect(spend(spent, paid('x', 0, 3), 4)).toBeUndefined();
  expect(spend(spent, paid('x', 0, 1), 1)).toContainEqual(paid('x', 0, 1));
});

test('no hour holds more than the budget, unless it holds one action alone', () => {
  const attempt = fc.record({ id: fc.nat(9), wait: fc.nat(6).map((tens) => tens * 10 * MINUTE) });
  const costOf = (id) => 1 + (id % 4);
  always(fc.array(attempt, { minLength: 20, maxLength: 40 }), fc.integer({ min: 1, max: 6 }), (attempts, limit) => {
    const passed = [];
    let [spent, at] = [[], NOW];
    for (const { id, wait } of attempts) {
      at += wait;
      const next = spend(spent, { id, at, cost: costOf(id) }, limit);
      if (!next) continue;
      spent = next;
      passed.push({ id, at });
    }
    const hours = passed.map((last) => passed.filter(({ at }) => at <= last.at && at > last.at - HOUR));
    const costs = hours.map((hour) => [...new Set(hour.map(({ id }) => id))].map(costOf));
    expect(costs.filter((hour) => hour.length > 1 && hour.reduce((a, b) => a + b) > limit)).toEqual([]);
    expect(passed).not.toEqual([]);
  });
});
