import { describe, expect, test } from '@jest/globals';
import { DAY, HOUR, MINUTE } from '../../shared/model/time.ts';
import { owedAmong, troublesOf } from '../../shared/policy/troubles.ts';
import { ago, blockOf, heartbeatOf, NOW, OFF, rulesOf } from './support.ts';

const troubles = (heartbeat, rules) => troublesOf(heartbeatOf(heartbeat), rulesOf(rules), NOW, NOW);
const causes = (...args) => troubles(...args).map(({ cause }) => cause);

/** When each trouble becomes worth an alert, counted from now, if nothing changes. */
const waits = (heartbeat, rules) =>
  troublesOf(heartbeatOf(heartbeat), rulesOf(rules), NOW, NOW + 365 * DAY).map(({ since }) => since - NOW);

const trouble = (kind, cause, since, summary, reasons) => ({
  kind,
  cause,
  since,
  summary,
  target: { id: 'id:a', name: 'a', reasons },
});

test('an idle target that nothing blocks is no trouble, nor is one that has ended', () => {
  expect(waits({})).toEqual([]);
  expect(waits({ verdict: 'unknown', goneAt: NOW })).toEqual([]);
  expect(waits({ verdict: 'unknown', decision: { step: 'confirmed' } })).toEqual([]);
});

test('a trouble names the owner and the group', () => {
  const [{ target }] = troubles({ verdict: 'unknown', target: { owner: 'ops', group: { name: 'g' } } });
  expect(target).toMatchObject({ owner: 'ops', group: 'g' });
});

describe('due, but blocked', () => {
  const intents = [{ id: 'id:a', cause: 'idle' }];
  const blocked = (...codes) => ({
    decision: { step: 'watching', intents, blocks: codes.map(blockOf), blockedSince: NOW },
  });
  const AT_ONCE = `budget alert-only undelivered-warning group relaunch cannot-stop local-disks termination-protection
    controller finalizer unsupported`.split(/\s+/);

  test.each([
    ['at once', AT_ONCE, [0]],
    ['after a day', ['pause', 'protect', 'hold'], [DAY]],
    ['never as such', ['dry-run', 'boot-grace', 'min-workers', 'breaker', 'unreadable-setting'], []],
  ])('is alerted %s for %j', (_name, codes, expected) => {
    expect(codes.map((code) => waits(blocked(code)))).toEqual(codes.map(() => expected));
  });

  test('says why it is due, and why it is blocked', () => {
    const summary = 'Due to be ended, but blocked (budget) and still billing.';
    const reasons = ['idle', 'as seen', 'because of budget'];
    expect(troubles(blocked('budget'))).toEqual([trouble('blocked', 'budget', NOW, summary, reasons)]);
  });

  test('is no trouble before it is due', () => {
    expect(waits({ decision: { ...blocked('controller').decision, blockedSince: undefined } })).toEqual([]);
  });

  test('is alerted in dry-run only if the response is alert', () => {
    expect(causes(blocked('dry-run', 'controller', 'alert-only'), { mode: 'dry-run' })).toEqual(['alert-only']);
  });

  test("a group's alert names the members that are due, and each of their blocks once", () => {
    const due = (id, cause, code) => ({ id, cause, blocks: code && [blockOf(code)] });
    const members = [due('x', 'idle', 'finalizer'), due('y', 'hung'), due('z', 'idle', 'finalizer')];
    const decision = { step: 'watching', intents: members, blockedSince: NOW };
    const item = { type: 'group', id: 'group:g', group: { name: 'g' }, observedAt: ago(DAY), decision };
    expect(troublesOf(item, rulesOf(), NOW, NOW).map(({ target }) => target)).toEqual([
      { id: 'group:g', name: 'g', reasons: ['idle: x and 1 more; hung: y', 'because of finalizer'] },
    ]);
  });
});

describe('warned, or acted on', () => {
  const warned = (rest) => ({ decision: { step: 'warned', actAt: ago(15 * MINUTE), ...rest } });
  const acting = (open) => ({
    verdict: 'unknown',
    decision: { open: { startedAt: ago(15 * MINUTE), members: [], ...open } },
  });

  test('an action that is three intervals late is alerted, with any block that has no alert', () => {
    const summary = 'Warned, but the action has not happened. Still billing.';
    const reasons = ['the action was due at 2030-01-10T11:45:00Z', 'because of breaker'];
    expect(troubles(warned({ blocks: [blockOf('breaker')], blockedSince: NOW }))).toEqual([
      trouble('blocked', 'overdue', NOW, summary, reasons),
    ]);
    expect(causes(warned())).toEqual(['overdue']);
    expect(causes(warned({ actAt: ago(15 * MINUTE - 1) }))).toEqual([]);
    expect(causes(warned({ actAt: undefined }))).toEqual([]);
    expect(causes(warned({ step: 'watching' }))).toEqual([]);
    expect(causes(warned({ blocks: ['breaker', 'budget'].map(blockOf), blockedSince: NOW }))).toEqual(['budget']);
  });

  test.each([
    ['after three intervals', undefined, NOW, 'it is not confirmed'],
    ['at once if it failed', 'access denied', ago(15 * MINUTE), 'access denied'],
  ])('an open action is alerted %s', (_name, failure, since, reason) => {
    const reasons = ['the action began at 2030-01-10T11:45:00Z', reason];
    expect(troubles(acting({ trouble: failure }))).toEqual([
      trouble('blocked', 'unconfirmed', since, 'Not ended yet, and still billing.', reasons),
    ]);
  });
});

describe('not seen', () => {
  test('with no check for over three intervals', () => {
    const summary = 'Swept, but no check has finished for a while.';
    expect(troubles({ observedAt: ago(HOUR) })).toEqual([
      trouble('blind', 'starved', ago(45 * MINUTE), summary, ['last seen 2030-01-10T11:00:00Z']),
    ]);
    expect([15 * MINUTE, 15 * MINUTE + 1].map((age) => causes({ observedAt: ago(age) }))).toEqual([[], ['starved']]);
  });

  test('unknown, by cause', () => {
    const summary = 'Cannot be seen (wrong key), and still billing.';
    expect(troubles({ verdict: 'unknown', cause: 'wrong key', since: ago(20 * MINUTE) })).toEqual([
      trouble('blind', 'wrong key', NOW, summary, ['as seen']),
    ]);
    expect(causes({ verdict: 'unknown' })).toEqual(['unknown']);
  });

  test.each([
    ['hungAfter', {}, { hungAfter: HOUR }, HOUR],
    ['20 minutes with hungAfter off', {}, { hungAfter: OFF }, 20 * MINUTE],
    ['a longer bootGrace', { startedAt: NOW }, { bootGrace: HOUR }, HOUR],
    ['no bootGrace that never ends', { startedAt: NOW }, { bootGrace: OFF }, 20 * MINUTE],
    ['no bootGrace for a worker', { startedAt: NOW, kind: 'worker' }, { bootGrace: HOUR }, 20 * MINUTE],
    ['no bootGrace with no known start', { startedAt: undefined }, { bootGrace: HOUR }, 20 * MINUTE],
  ])('unknown waits for %s', (_name, target, policy, wait) => {
    expect(waits({ verdict: 'unknown', since: NOW, target }, { policy })).toEqual([wait]);
  });

  const flapping = { restarts: 3, since: ago(20 * MINUTE - 1), quietSince: ago(80 * MINUTE) };

  test('flapping, after idleAfter plus hungAfter', () => {
    const summary = 'Not seen busy for a long time, but the verdict never holds long enough to act on.';
    const reasons = ['not seen busy since 2030-01-10T10:40:00Z', 'as seen'];
    expect(troubles(flapping)).toEqual([trouble('blind', 'flapping', NOW, summary, reasons)]);
    expect(waits(flapping, { policy: { idleAfter: OFF } })).toEqual([-HOUR]);
  });

  test.each([
    ['only two restarts', { restarts: 2 }],
    ['a verdict that has held for hungAfter', { since: ago(20 * MINUTE) }],
    ['a warning', { decision: { step: 'warned' } }],
  ])('not flapping, with %s', (_name, differences) => {
    expect(waits({ ...flapping, ...differences })).toEqual([]);
  });
});

describe('worth a look', () => {
  test.each([
    ['unknown', 'blind'],
    ['idle', 'review'],
  ])('a notice on a target that is %s is one %s alert', (verdict, kind) => {
    const notice = { cause: 'stuck', message: 'why', since: NOW };
    expect(troubles({ verdict, notice })).toEqual([trouble(kind, 'stuck', NOW, 'Needs a look: stuck.', ['why'])]);
  });

  test('busy at reviewAfter', () => {
    const summary = 'Running for over 3d. Check the progress: a deadlocked job looks busy too.';
    expect(troubles({ verdict: 'busy', target: { startedAt: ago(3 * DAY) } })).toEqual([
      trouble('review', 'long-running', NOW, summary, ['as seen']),
    ]);
  });

  test.each([
    ['was old at first sight', { startedAt: ago(30 * DAY) }, [-10 * HOUR]],
    ['has no known start', { startedAt: undefined }, [3 * DAY - 10 * HOUR]],
    ['is protected', { settings: { protect: true } }, []],
    ['is a worker', { kind: 'worker' }, []],
  ])('the review of a busy target that %s', (_name, target, expected) => {
    expect(waits({ verdict: 'busy', target })).toEqual(expected);
  });

  test('a setting that cannot be read', () => {
    const summary = 'A lastcall setting cannot be read, so no action will be taken.';
    expect(troubles({ target: { settings: { unreadable: ['bad tag'] } } })).toEqual([
      trouble('blocked', 'unreadable-setting', ago(10 * HOUR), summary, ['bad tag']),
    ]);
  });
});

describe('what is owed', () => {
  const NEWEST = ago(2 * DAY);
  const owed = (list, isWhole = true) => {
    const all = list.map(({ id = 'a', owner, ...rest }) => ({
      kind: 'blind',
      since: NEWEST,
      target: { id, owner },
      ...rest,
    }));
    return owedAmong(all, isWhole, { newest: NEWEST, toldAt: ({ told }) => told }, NOW).map(({ target }) => target.id);
  };

  test.each([
    ['was never told of', {}, ['a']],
    ['has begun anew', { told: NOW, since: NEWEST + 1 }, ['a']],
    ['is a review that has begun anew', { told: NOW, since: NEWEST + 1, kind: 'review' }, []],
    ['was told of within the day', { told: ago(DAY - 1) }, []],
    ['was told of a day ago', { told: ago(DAY) }, ['a']],
  ])('for a trouble that %s', (_name, one, expected) => {
    expect(owed([one])).toEqual(expected);
  });

  test("news brings along its owner's other troubles, but only the reviews that are nearly due", () => {
    const list = [{}, { id: 'b', told: NOW }, { id: 'c', told: ago(20 * HOUR) }, { id: 'd', told: NOW, owner: 'x' }];
    expect(owed(list)).toEqual(['a', 'b', 'c']);
    expect(owed(list.map((one) => ({ ...one, kind: 'review' })))).toEqual(['a', 'c']);
  });

  test('an old trouble that comes into view of a list cut short is news only to an owner who has heard nothing', () => {
    expect(owed([{}, { id: 'b', told: NOW }, { id: 'c', owner: 'x' }], false)).toEqual(['c']);
  });
});
