import { describe, expect, test } from '@jest/globals';
import { DAY, HOUR, MINUTE } from '../../shared/model/time.ts';
import { adviseOnRelative, adviseRetry, tooSoonToRetry } from '../../shared/policy/retry.ts';
import { mayBeWorking } from '../../shared/policy/rules/reasons.ts';
import { ago, cannot, heartbeatOf, NOW, situationOf, targetOf } from './support.ts';

const BEGAN = ago(10 * MINUTE);
const GO = { state: 'go' };
const withdraw = (reason) => ({ state: 'withdraw', reason });

/** A stop that began ten minutes ago, of an instance that has been idle for two hours. */
function advise({ seen, ordered, others = [], stored, forced, warnedAt, ...situation }) {
  const member = { target: targetOf(), action: 'stop', cause: 'idle', life: 'boot-1', ...ordered };
  const open = { startedAt: BEGAN, warnedAt, forced, members: [member, ...others] };
  const own = heartbeatOf({ since: ago(2 * HOUR), evidence: { life: 'boot-1' }, ...seen });
  const running = others.filter(({ endedAt }) => !endedAt).map(({ fresh }) => heartbeatOf({ target: fresh }));
  return adviseRetry(open, member, { own, all: [own, ...running], stored }, situationOf(situation));
}

describe('whatever the cause', () => {
  const held = (until) => ({ holds: { 'id:a': { until } } });

  test.each([
    ['nothing has changed', {}, GO],
    ['the boot id cannot be read', { seen: { evidence: undefined } }, GO],
    ['it was launched anew', { seen: { target: { life: 'second' } } }, withdraw('a has a new life')],
    ['it was rebooted', { seen: { evidence: { life: 'boot-2' } } }, withdraw('a has a new life')],
    ['it joined a group', { seen: { target: { group: { id: 'g' } } } }, withdraw('a has joined or left a group')],
    ['lastcall is paused', { pause: {} }, withdraw('lastcall is paused; run: lastcall resume')],
    ['it is protected', { seen: { target: { settings: { protect: true } } } }, withdraw('it is marked protect')],
    ['a hold came and went', held(BEGAN + 1), withdraw('a hold or pause came in between')],
    ['a hold ended as it began', held(BEGAN), GO],
    [
      'a hold ended after its warning, and before it began by a clock that was ahead',
      { ...held(BEGAN - MINUTE), warnedAt: BEGAN - 15 * MINUTE },
      withdraw('a hold or pause came in between'),
    ],
    ['a hold ended as it was warned', { ...held(BEGAN - 15 * MINUTE), warnedAt: BEGAN - 15 * MINUTE }, GO],
    [
      'it can no longer be stopped',
      { seen: { target: { abilities: { stop: cannot('cannot-stop') } } }, policy: { ifCannotStop: 'terminate' } },
      withdraw('because of cannot-stop'),
    ],
    [
      'it can no longer be terminated',
      { ordered: { action: 'terminate' }, seen: { target: { abilities: { terminate: cannot('controller') } } } },
      withdraw('because of controller'),
    ],
  ])('%s', (_name, changes, advice) => {
    expect(advise(changes)).toEqual(advice);
    expect(advise({ ...changes, forced: true })).toEqual(advice);
  });
});

describe('for a verdict', () => {
  const anew = withdraw('a is idle, in a new window');
  const hung = { ordered: { cause: 'hung' }, seen: { verdict: 'hung' } };

  test.each([
    [
      'it cannot be seen',
      { seen: { verdict: 'unknown', reasons: ['one', 'two'] } },
      { state: 'wait', reason: 'it cannot be seen: one; two' },
    ],
    ['it is busy', { seen: { verdict: 'busy' } }, withdraw('a has been busy since')],
    ['it was busy in between', { seen: { quietSince: BEGAN + 1 } }, withdraw('a has been busy since')],
    ['its window ran out as the action began', { seen: { since: BEGAN - HOUR } }, GO],
    ['its window ran out later', { seen: { since: BEGAN - HOUR + 1 } }, anew],
    ['a job has started', { seen: { verdict: 'quiet' } }, withdraw('a is quiet, in a new window')],
    ['its verdict is another', { ordered: { cause: 'hung' } }, anew],
    ['idleAfter was turned off', { policy: { idleAfter: Infinity } }, anew],
    ['onIdle was changed', { policy: { onIdle: 'terminate' } }, withdraw('the policy was changed')],
    ['it still hangs', hung, GO],
    ['the breaker closed since', { ...hung, breaker: { closedAt: NOW } }, withdraw('a is hung, in a new window')],
  ])('%s', (_name, changes, advice) => {
    expect(advise(changes)).toEqual(advice);
  });
});

describe('for a reap', () => {
  test.each([
    ['idle', { verdict: 'idle' }, 'go'],
    ['idle', { verdict: 'busy' }, 'withdraw'],
    ['idle', { verdict: 'quiet' }, 'withdraw'],
    ['idle', { verdict: 'unknown' }, 'wait'],
    ['idle', { verdict: 'idle', since: BEGAN + 1 }, 'withdraw'],
    ['hung', { verdict: 'busy' }, 'withdraw'],
    ['unknown', { verdict: 'unknown' }, 'go'],
    ['unknown', { verdict: 'busy' }, 'withdraw'],
    ['busy', { verdict: 'busy', since: BEGAN, work: [{ since: BEGAN }] }, 'go'],
    ['busy', { verdict: 'busy', work: [{ since: BEGAN }, { since: BEGAN + 1 }] }, 'withdraw'],
    ['busy', { verdict: 'unknown' }, 'wait'],
  ])('of a target that was %s and now has %j: %s', (reapedWhile, seen, state) => {
    expect(advise({ ordered: { cause: 'reap', reapedWhile }, seen, forced: true }).state).toBe(state);
  });
});

test.each([
  ['idle', {}, 'go'],
  ['idle', { since: NOW }, 'withdraw'],
  ['idle', { verdict: 'quiet', since: ago(DAY) }, 'withdraw'],
  ['idle', { verdict: 'unknown' }, 'wait'],
  ['idle', { target: { settings: { protect: true } } }, 'withdraw'],
  ['expired', { verdict: 'busy' }, 'go'],
  ['expired', { target: { settings: { protect: true } } }, 'withdraw'],
  ['reap', { since: NOW }, 'go'],
  ['reap', { verdict: 'quiet' }, 'withdraw'],
])('a retry for %s, beside a relative with %j: %s', (cause, relative, state) => {
  expect(adviseOnRelative({ cause }, heartbeatOf(relative), situationOf()).state).toBe(state);
});

describe('for an expiry', () => {
  const changed = withdraw('the expiry of a was changed');
  const expiring = (deadline) => targetOf({ name: 'b', settings: { deadline } });

  test.each([
    ['it is exactly maxAge old', { policy: { maxAge: DAY } }, GO],
    ['maxAge was raised', { policy: { maxAge: DAY + 1 } }, changed],
    ['maxAge was turned off', {}, changed],
    ['onExpired was changed', { policy: { maxAge: DAY, onExpired: 'terminate' } }, changed],
    ['another member has expired', { others: [{ target: expiring(BEGAN), fresh: expiring(BEGAN) }] }, GO],
    ['that member has ended', { others: [{ target: expiring(BEGAN), endedAt: NOW }] }, GO],
    ['its deadline was moved', { others: [{ target: expiring(BEGAN), fresh: expiring(NOW + 1) }] }, changed],
  ])('of a busy target, when %s', (_name, changes, advice) => {
    expect(advise({ ordered: { cause: 'expired' }, seen: { verdict: 'busy' }, ...changes })).toEqual(advice);
  });

  test.each([
    ['b', GO],
    ['c', changed],
  ])('of a group whose host b has stopped, when the heartbeat that shows maxAge is that of %s', (name, advice) => {
    const host = (name) => ({ name, kind: 'host', startedAt: undefined });
    const others = [{ target: targetOf(host('b')), endedAt: NOW }];
    const stored = [heartbeatOf({ target: host(name), bootedAt: ago(2 * DAY) })];
    expect(advise({ ordered: { cause: 'expired' }, others, stored, policy: { maxAge: 2 * DAY } })).toEqual(advice);
  });
});

test.each([
  [['host'], 5 * MINUTE - 1, true],
  [['host'], 5 * MINUTE, false],
  [['instance', 'host'], 0, true],
  [['instance', 'pod', 'jump', 'worker'], 0, false],
])('whether a retry for %j is too soon after %d ms', (kinds, age, tooSoon) => {
  const open = { attempts: 1, attemptedAt: ago(age), members: kinds.map((kind) => ({ target: targetOf({ kind }) })) };
  expect(tooSoonToRetry(open, situationOf())).toBe(tooSoon);
});

test('a member may be working unless it is idle, hung or cannot start', () => {
  const verdicts = ['busy', 'stuck', 'quiet', 'idle', 'hung', 'pending', 'orphaned', 'unknown'];
  expect(verdicts.filter((verdict) => mayBeWorking({ verdict }))).toEqual(['busy', 'stuck', 'quiet', 'unknown']);
});
