import { describe, expect, test } from '@jest/globals';
import { HOUR, MINUTE } from '../../shared/model/time.ts';
import { digest } from '../../shared/model/text.ts';
import { plan, warningOf } from '../../shared/policy/lifecycle.ts';
import { ago, blockOf, cannot, codesOf, heartbeatOf, NOW, OFF, situationOf } from './support.ts';

const unitOf = (heartbeat, decision) => ({
  id: 'id:a',
  members: [heartbeatOf(heartbeat)],
  vetoes: [],
  decision: { step: 'watching', ...decision },
});
const planFor = (heartbeat, situation, decision) => plan(unitOf(heartbeat, decision), situationOf(situation));

/** The warning that the plan calls for now, as if it had been delivered `age` ago. */
const warningFor = (heartbeat, age, situation) => ({
  ...warningOf(planFor(heartbeat, situation).chosen, situationOf(situation)),
  at: ago(age),
});
const idleStop = [{ id: 'id:a', cause: 'idle', action: 'stop', dueAt: NOW }];

describe('before the warning', () => {
  test('a busy target has no intent, and no block even in dry-run', () => {
    expect(planFor({ verdict: 'busy' }, { mode: 'dry-run' })).toEqual({
      next: 'watch',
      intents: [],
      chosen: [],
      overdue: false,
      decision: { step: 'watching', intents: [], blocks: [] },
    });
  });

  test('within its window a target is watched, and what would block it shows', () => {
    const young = { since: ago(HOUR - 1) };
    expect(planFor(young)).toMatchObject({ next: 'watch', overdue: false, decision: { blockedSince: undefined } });
    expect(planFor(young, { mode: 'dry-run' })).toMatchObject({
      next: 'watch',
      decision: { intents: [{ dueAt: NOW + 1 }], blocks: [{ code: 'dry-run' }], blockedSince: undefined },
    });
  });

  test('at the end of its window it is warned', () => {
    const { next, overdue, decision } = planFor();
    expect([next, overdue, decision]).toEqual(['warn', true, { step: 'watching', intents: idleStop, blocks: [] }]);
  });

  test.each([
    ['pause', {}, { pause: { since: 0 } }],
    ['protect', { target: { settings: { protect: true } } }, {}],
    ['hold', {}, { holds: { 'id:a': { until: NOW + 1 } } }],
    ['unreadable-setting', { target: { settings: { unreadable: ['bad tag'] } } }, {}],
    ['breaker', { verdict: 'hung' }, { breaker: { open: { reason: 'many' } } }],
    ['boot-grace', { bootedAt: ago(MINUTE) }, {}],
    ['alert-only', {}, { policy: { onIdle: 'alert' } }],
    ['local-disks', { target: { abilities: { stop: { action: 'stop', wipesLocalDisks: true } } } }, {}],
    ...['cannot-stop', 'termination-protection', 'controller', 'finalizer', 'unsupported'].map((code) => [
      code,
      { target: { abilities: { stop: cannot(code) } } },
      {},
    ]),
  ])('%s blocks the warning, and its rehearsal', (code, heartbeat, situation) => {
    const { next, decision } = planFor(heartbeat, situation);
    expect([next, codesOf(decision.blocks), decision.blockedSince]).toEqual(['watch', [code], NOW]);
    expect(decision.intents[0].blocks).toBeUndefined();
    expect(planFor(heartbeat, { ...situation, mode: 'dry-run' }).next).toBe('watch');
  });

  test('only a target that has an action is chosen', () => {
    expect(planFor({}, { policy: { onIdle: 'alert' } }).chosen).toEqual([]);
  });

  test('a closed breaker starts a hung window anew', () => {
    expect(planFor({ verdict: 'hung' }).next).toBe('warn');
    expect(planFor({ verdict: 'hung' }, { breaker: { closedAt: ago(MINUTE) } }).next).toBe('watch');
  });
});

describe('after the warning', () => {
  const afterWarning = (heartbeat, age, situation) =>
    planFor(heartbeat, situation, { warning: warningFor(heartbeat, age, situation) });

  test('the action comes exactly warnFor later', () => {
    const warning = warningFor({}, 15 * MINUTE);
    const { next, decision } = planFor({}, {}, { warning });
    expect([next, decision]).toEqual(['act', { step: 'warned', intents: idleStop, blocks: [], warning, actAt: NOW }]);
    expect(afterWarning({}, 15 * MINUTE - 1)).toMatchObject({ next: 'wait', decision: { actAt: NOW + 1 } });
  });

  test('with warnFor off it never comes', () => {
    const { next, decision } = afterWarning({}, HOUR, { policy: { warnFor: OFF } });
    expect([next, decision.actAt]).toEqual(['wait', undefined]);
  });

  test.each([
    ['instance', 'wait'],
    ['host', 'wait'],
    ['pod', 'wait'],
    ['jump', 'act'],
    ['worker', 'act'],
  ])('for a %s that was just warned, the next step is %s', (kind, next) => {
    expect(afterWarning({ target: { kind } }, 0).next).toBe(next);
  });

  test.each([
    ['nothing', {}, {}, 'act'],
    ['a new launch', { target: { life: 'second' } }, {}, 'warn'],
    ['a reboot', { firstSeenAt: ago(2 * HOUR) }, {}, 'warn'],
    ['another window', { since: ago(HOUR + 1) }, {}, 'warn'],
    ['another verdict', { verdict: 'hung', since: ago(20 * MINUTE) }, {}, 'warn'],
    ['another action', {}, { policy: { onIdle: 'terminate' } }, 'warn'],
    ['another scope', {}, { name: 'other' }, 'warn'],
    ['a hold that ended after it', {}, { holds: { 'id:a': { until: ago(15 * MINUTE - 1) } } }, 'warn'],
    ['a pause that ended after it', {}, { pause: { until: ago(MINUTE) } }, 'warn'],
    ['a hold that ended as it went out', {}, { holds: { 'id:a': { until: ago(15 * MINUTE) } } }, 'act'],
  ])('whether it still counts after %s', (_name, heartbeat, situation, next) => {
    expect(planFor(heartbeat, situation, { warning: warningFor({}, 15 * MINUTE) }).next).toBe(next);
  });

  test("new work does not reset an expiry's, and the action waits for the expiry", () => {
    const target = { settings: { deadline: NOW + MINUTE } };
    const warning = warningFor({ target }, HOUR);
    const busy = { target, verdict: 'busy', since: NOW };
    expect(planFor(busy, {}, { warning })).toMatchObject({ next: 'wait', decision: { actAt: NOW + MINUTE } });
    expect(planFor(busy, { now: NOW + MINUTE }, { warning }).next).toBe('act');
  });
});

test.each([
  ['it is still blocked', { pause: {} }, undefined, ago(HOUR)],
  ['the warning is tried again', {}, undefined, ago(HOUR)],
  ['the gate is tried again', {}, 15 * MINUTE, ago(HOUR)],
  ['it waits', {}, 0, undefined],
  ['it is no longer due', { pause: {}, policy: { idleAfter: 2 * HOUR } }, undefined, undefined],
])('since when it counts as blocked, once %s', (_name, situation, warnedAgo, since) => {
  const warning = warnedAgo === undefined ? undefined : warningFor({}, warnedAgo);
  expect(planFor({}, situation, { blockedSince: ago(HOUR), warning }).decision.blockedSince).toBe(since);
});

test('dry-run rehearses, and neither a rehearsal nor a warning survives a change of mode', () => {
  const [dryRun, covering] = [{ mode: 'dry-run' }, warningFor({}, HOUR)];
  const rehearsed = planFor({}, dryRun, { rehearsal: covering, warning: covering });
  expect(rehearsed).toMatchObject({ next: 'rehearse', decision: { step: 'watching', rehearsal: covering } });
  expect(rehearsed.decision.warning).toBeUndefined();
  expect(planFor({ since: ago(2 * HOUR) }, dryRun, { rehearsal: covering }).decision.rehearsal).toBeUndefined();
  expect(planFor({}, {}, rehearsed.decision).next).toBe('warn');
});

describe('several members', () => {
  const names = ({ chosen }) => chosen.map(({ member }) => member.target.name);
  const groupOf = (targets, pool, decision) => ({
    ...unitOf({}, decision),
    group: { id: 'group:g', name: 'g', pool },
    members: targets.map((target) => heartbeatOf({ target })),
  });
  const [a, b] = [{ name: 'a' }, { name: 'b', kind: 'worker' }];

  test('a member that joined after the warning is owed its own', () => {
    const warning = warningFor({}, HOUR);
    expect(plan(groupOf([a], undefined, { warning }), situationOf()).next).toBe('act');
    expect(plan(groupOf([a, b], undefined, { warning }), situationOf()).next).toBe('warn');
  });

  test('one machine among them makes all wait', () => {
    const warning = warningOf(plan(groupOf([a, b]), situationOf()).chosen, situationOf());
    expect(plan(groupOf([a, b], undefined, { warning }), situationOf()).next).toBe('wait');
  });

  test('the second look narrows a pool to those it saw, and never splits a group', () => {
    const seen = new Set(['id:b']);
    expect(names(plan(groupOf([a, b], { keep: 0 }), situationOf()))).toEqual(['a', 'b']);
    expect(names(plan(groupOf([a, b], { keep: 0 }), situationOf(), seen))).toEqual(['b']);
    expect(names(plan(groupOf([a, b]), situationOf(), seen))).toEqual(['a', 'b']);
  });

  test("a pool's members have blocks of their own, and it is blocked only when none can go", () => {
    const owned = { name: 'a', abilities: { stop: cannot('controller') } };
    const { next, decision } = plan(groupOf([owned, b], { keep: 0 }), situationOf());
    expect([next, decision.intents.map(({ blocks }) => blocks)]).toEqual([
      'warn',
      [[blockOf('controller')], undefined],
    ]);
    expect(plan(groupOf([owned], { keep: 0 }), situationOf())).toMatchObject({
      next: 'watch',
      decision: { blocks: [], blockedSince: NOW },
    });
  });
});

test('a digest is twelve URL-safe characters, and keeps its parts apart', () => {
  expect(digest('a', 1)).toMatch(/^[\w-]{12}$/);
  expect(digest('ab', 'c')).not.toBe(digest('a', 'bc'));
});
