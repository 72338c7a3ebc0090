import { describe, expect, test } from '@jest/globals';
import { DAY, HOUR, MINUTE } from '../../shared/model/time.ts';
import { dueByExpiry, dueByVerdict } from '../../shared/policy/rules/reasons.ts';
import { chooseAction } from '../../shared/policy/units.ts';
import { ago, cannot, heartbeatOf, NOW, OFF, policyOf, targetOf } from './support.ts';

describe('due by verdict', () => {
  const due = (heartbeat, policy, closedAt) => dueByVerdict(heartbeatOf(heartbeat), policyOf(policy), closedAt);

  test.each([
    ['idle', HOUR, 'idle for 1h'],
    ['quiet', 4 * HOUR, 'quiet for 4h'],
    ['stuck', HOUR, 'stuck for 1h'],
    ['hung', 20 * MINUTE, 'hung for 20m'],
    ['pending', 10 * MINUTE, 'pending for 10m'],
    ['orphaned', 10 * MINUTE, 'orphaned for 10m'],
  ])('%s is ripe after exactly its window', (verdict, window, reason) => {
    expect(due({ verdict, since: ago(window) })).toMatchObject({ cause: verdict, dueAt: NOW, ripe: true, reason });
    expect(due({ verdict, since: ago(window - 1) })).toMatchObject({ dueAt: NOW + 1, ripe: false });
  });

  test.each([
    ['a hang that no patient look has seen', { verdict: 'hung', patientLookAt: undefined }],
    ["a verdict of an earlier release's rules", { outdated: true }],
  ])('%s is not ripe', (_name, heartbeat) => {
    expect(due(heartbeat).ripe).toBe(false);
  });

  test('time since the last look does not count', () => {
    expect(due({ since: ago(DAY), observedAt: ago(DAY - MINUTE) })).toMatchObject({ ripe: false });
  });

  test.each([
    ['a busy target', { verdict: 'busy' }, {}],
    ['an unknown target', { verdict: 'unknown' }, {}],
    ['a scheduler', { target: { kind: 'scheduler' } }, {}],
    ['a target with idle-after off', { target: { settings: { idleAfter: 'off' } } }, {}],
    ['a quiet one with idle-after off', { verdict: 'quiet', target: { settings: { idleAfter: 'off' } } }, {}],
    ['a target in a scope with idleAfter off', {}, { idleAfter: OFF }],
  ])('%s is never due', (_name, heartbeat, policy) => {
    expect(due(heartbeat, policy)).toBeUndefined();
  });

  test.each([
    ['its own idle-after replaces the window', { target: { settings: { idleAfter: 3 * HOUR } } }, 2 * HOUR],
    ["the assessment's window replaces it", { window: 10 * MINUTE }, -50 * MINUTE],
    ['an extra wait is added to it', { extraWait: 20 * MINUTE }, 20 * MINUTE],
  ])('%s', (_name, heartbeat, left) => {
    expect(due(heartbeat).dueAt).toBe(NOW + left);
  });

  test('a breaker that closed restarts hung windows only', () => {
    const closedAt = ago(5 * MINUTE);
    expect(due({ verdict: 'hung' }, {}, closedAt)).toMatchObject({ dueAt: NOW + 15 * MINUTE, reason: 'hung for 5m' });
    expect(due({ verdict: 'hung' }, {}, ago(DAY)).dueAt).toBe(ago(40 * MINUTE));
    expect(due({ verdict: 'idle' }, {}, closedAt).dueAt).toBe(NOW);
  });

  test.each([
    ['idle', 'instance', 'stop'],
    ['idle', 'host', 'stop'],
    ['quiet', 'instance', 'alert'],
    ['stuck', 'instance', 'alert'],
    ['hung', 'instance', 'terminate'],
    ['hung', 'pod', 'terminate'],
    ['hung', 'host', 'alert'],
    ['pending', 'pod', 'alert'],
    ['pending', 'jump', 'terminate'],
    ['orphaned', 'jump', 'terminate'],
    ['orphaned', 'worker', 'terminate'],
  ])('with onHung: terminate, the response to a %s %s is %s', (verdict, kind, response) => {
    expect(due({ verdict, target: { kind } }, { onHung: 'terminate' }).response).toBe(response);
  });
});

describe('due by expiry', () => {
  const due = (heartbeat, policy) => dueByExpiry(heartbeatOf(heartbeat), policyOf(policy), NOW);
  const withDeadline = (left, kind = 'instance') => ({ target: { kind, settings: { deadline: NOW + left } } });

  test.each([
    [3 * HOUR, 2 * HOUR, 'the maxAge of 1d2h of a ends at 2030-01-10T14:00:00Z'],
    [HOUR, HOUR, 'the deadline of a ends at 2030-01-10T13:00:00Z'],
  ])('the earlier of maxAge and a deadline %d ms away counts', (left, dueIn, reason) => {
    expect(due(withDeadline(left), { maxAge: 26 * HOUR, onExpired: 'terminate' })).toMatchObject({
      cause: 'expired',
      response: 'terminate',
      dueAt: NOW + dueIn,
      reason,
    });
  });

  test.each([
    ['warnFor ahead', {}, 15 * MINUTE],
    ['at the expiry if it only alerts', { onExpired: 'alert' }, 0],
    ['at the expiry with warnFor off', { warnFor: OFF }, 0],
  ])('it is ripe %s', (_name, policy, lead) => {
    expect([lead, lead + 1].map((left) => due(withDeadline(left), policy).ripe)).toEqual([true, false]);
  });

  test("age runs from the provider's start, else from the boot, else not at all", () => {
    const [bootedAt, target, policy] = [ago(HOUR), { startedAt: undefined }, { maxAge: DAY }];
    expect(due({ bootedAt }, policy).dueAt).toBe(NOW);
    expect(due({ bootedAt, target }, policy).dueAt).toBe(NOW + 23 * HOUR);
    expect(due({ target }, policy)).toBeUndefined();
    expect(due({ bootedAt })).toBeUndefined();
  });

  test('a deadline ends all but a scheduler, and maxAge only machines', () => {
    const kinds = ['instance', 'host', 'pod', 'jump', 'worker', 'scheduler'];
    expect(kinds.filter((kind) => due(withDeadline(0, kind)))).toEqual(kinds.slice(0, -1));
    expect(kinds.filter((kind) => due({ target: { kind } }, { maxAge: DAY }))).toEqual(['instance', 'host', 'pod']);
  });
});

describe('the action for a response', () => {
  const choose = (response, abilities, policy) => chooseAction(targetOf({ abilities }), response, policyOf(policy));
  const wipes = { stop: { action: 'stop', wipesLocalDisks: true } };
  const fallBack = { ifCannotStop: 'terminate' };

  test.each([
    ['stop', {}, {}, { action: 'stop' }],
    ['stop', {}, { ...fallBack, localDisks: 'discard' }, { action: 'stop' }],
    ['terminate', {}, {}, { action: 'terminate' }],
    ['terminate', wipes, {}, { action: 'terminate' }],
    ['stop', { stop: { action: 'delete', note: 'Files go.' } }, {}, { action: 'delete', note: 'Files go.' }],
    ['stop', wipes, { localDisks: 'discard' }, { action: 'stop', note: 'Its instance storage will be wiped.' }],
    ['stop', { stop: cannot('cannot-stop') }, {}, cannot('cannot-stop')],
    ['stop', { stop: cannot('cannot-stop') }, fallBack, { action: 'terminate' }],
    ['stop', { stop: cannot('cannot-stop'), terminate: cannot('controller') }, fallBack, cannot('controller')],
    ['terminate', { terminate: cannot('termination-protection') }, {}, cannot('termination-protection')],
  ])('%s with %j under %j', (response, abilities, policy, choice) => {
    expect(choose(response, abilities, policy)).toEqual(choice);
  });

  test.each(['controller', 'finalizer', 'unsupported'])('a stop blocked by %s never becomes a terminate', (code) => {
    expect(choose('stop', { stop: cannot(code) }, fallBack)).toEqual(cannot(code));
  });

  test('instance storage blocks a stop, and never falls to ifCannotStop', () => {
    const message = 'stopping would wipe its instance storage; set localDisks: discard to allow that';
    expect(choose('stop', wipes, fallBack)).toEqual({ block: { code: 'local-disks', message } });
  });

  test('alert is no action', () => {
    const message = 'it is only alerted on, so someone has to end it';
    expect(choose('alert')).toEqual({ block: { code: 'alert-only', message } });
  });
});
