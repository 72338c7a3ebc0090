import { expect, test } from '@jest/globals';
import { DAY, HOUR, MINUTE } from '../../../shared/model/time.ts';
import { assessPod } from '../../../shared/providers/kubernetes/assess.ts';

const now = 100 * DAY;
const assess = (observation, { previous, ...policy } = {}) =>
  assessPod(
    { kind: 'pod', reasons: ['why'], ...observation },
    { now, previous, policy: { pendingAfter: 10 * MINUTE, reviewAfter: 3 * DAY, ...policy } },
  );

test('the wait for a node keeps its start when the events that showed it have expired', () => {
  const { evidence } = assess({ state: 'unscheduled', since: now - HOUR });
  expect(assess({ state: 'unscheduled' }, { previous: evidence }).since).toBe(now - HOUR);
  expect(assess({ state: 'unscheduled' }).since).toBe(now);
});

test('getting a node starts the window anew', () => {
  const { evidence } = assess({ state: 'unscheduled', since: now - HOUR });
  expect(assess({ state: 'starting', since: now - MINUTE }, { previous: evidence }).since).toBe(now - MINUTE);
});

test('a node on its way adds twice pendingAfter, and nothing when that is off', () => {
  expect(assess({ state: 'unscheduled', nodeComing: true }).extraWait).toBe(20 * MINUTE);
  expect(assess({ state: 'unscheduled', nodeComing: true }, { pendingAfter: Infinity }).extraWait).toBeUndefined();
});

test('a crash loop does not inherit the window of the wait before it', () => {
  const waited = assess({ state: 'unscheduled', since: now - HOUR });
  const first = assess({ state: 'crashing', since: now - HOUR }, { previous: waited.evidence });
  expect([first.restart, first.since]).toEqual([true, undefined]);
  expect(assess({ state: 'crashing' }, { previous: first.evidence }).restart).toBe(false);
});

test('a pod behind a gate is worth an alert only past reviewAfter', () => {
  expect(assess({ state: 'gated', since: now - 2 * DAY }).notice).toBeUndefined();
  expect(assess({ state: 'gated', since: now - 4 * DAY }).notice.cause).toBe('behind a scheduling gate');
});

test('an init container at work is never pending', () => {
  expect(assess({ state: 'initializing', since: now - DAY }).verdict).toBe('unknown');
});
