import { describe, expect, test } from '@jest/globals';
import { Deadline } from '../../shared/model/deadline.ts';
import { standInWatchdog } from '../rig/stand-in.ts';

const fails = () => ({ state: 'failed', message: 'internal error' });
const hasNoEffect = () => {};

async function afterTheFirstCall(instance, options) {
  const watchdog = standInWatchdog({ a: { state: 'idle', ...instance } }, options);
  const reply = await watchdog.sweepFor('80m');
  expect(reply.targets).toMatchObject([{ step: 'acting' }]);
  return { watchdog, reply, a: watchdog.instances.a };
}

test.each([
  ['fails', fails, 1],
  ['succeeds and has no effect', hasNoEffect, 0],
])(
  'a call that %s is retried and alerted until the end is seen, and never becomes a terminate',
  async (_how, onAct, errors) => {
    const { watchdog, reply, a } = await afterTheFirstCall({ onAct }, { policy: { ifCannotStop: 'terminate' } });
    expect(reply.errors).toHaveLength(errors);
    await watchdog.sweepFor('25h');
    expect(new Set(watchdog.calls())).toEqual(new Set(['stop a']));
    expect(watchdog.calls()).toHaveLength(301);
    expect(watchdog.alerts('blocked').map(({ cause }) => cause)).toEqual(['unconfirmed', 'unconfirmed']);
    delete a.onAct;
    expect((await watchdog.sweepFor('5m')).targets).toMatchObject([{ step: 'confirmed' }]);
    const { history } = await watchdog.run('history', { limit: 1000 });
    expect(history.filter(({ event }) => event === 'acted')).toHaveLength(1);
  },
);

test.each([
  ['new work', (_watchdog, a) => (a.state = 'busy'), 'watching'],
  ['a reboot', (_watchdog, a) => (a.bootId = 'boot-2'), 'watching'],
  ['protect', (_watchdog, a) => (a.settings = { protect: true }), 'watching'],
  ['a hold', (watchdog) => watchdog.run('hold', { target: 'a', for: '1h' }), 'watching'],
  ['a hold that is already over', (watchdog) => watchdog.run('hold', { target: 'a', for: '1m' }), 'watching'],
  ['a pause', (watchdog) => watchdog.run('pause'), 'watching'],
  ['dry-run', ({ scope }) => (scope.mode = 'dry-run'), 'watching'],
  ['a policy that now only alerts', ({ scope }) => (scope.policy.onIdle = 'alert'), 'watching'],
  ['joining a group', (_watchdog, a) => (a.group = 'job'), 'watching'],
  ['a target that cannot be seen', (_watchdog, a) => (a.state = 'refused'), 'acting'],
])('%s prevents the retry', async (_cause, arrange, step) => {
  const { watchdog, a } = await afterTheFirstCall({ onAct: fails });
  await arrange(watchdog, a);
  expect((await watchdog.sweepFor('5m')).targets).toMatchObject([{ step }]);
  expect(watchdog.calls()).toEqual(['stop a']);
});

describe('a slow stop', () => {
  const slow = { onAct: (a) => void (a.power = 'stopping') };

  test('is followed although the target is no longer listed', async () => {
    const { watchdog, a } = await afterTheFirstCall(slow);
    expect((await watchdog.sweepFor('10m')).targets).toMatchObject([{ step: 'acting', trouble: 'a: still stopping' }]);
    a.power = 'off';
    expect((await watchdog.sweepFor('5m')).targets).toMatchObject([{ step: 'confirmed' }]);
    expect(watchdog.calls()).toEqual(['stop a']);
  });

  test.each([
    [false, 2],
    [true, 1],
  ])('that its provider wants to resume passes the gate again (paused: %s)', async (paused, calls) => {
    const { watchdog } = await afterTheFirstCall({ ...slow, resume: true });
    if (paused) await watchdog.run('pause');
    await watchdog.sweepFor('5m');
    expect(watchdog.calls()).toHaveLength(calls);
  });

  test.each([
    ['5m', ['failed', 'retried'], []],
    ['20m', ['failed', 'withdrawn'], ['the stop had failed: the host was unwell']],
  ])('that fails after %s has its cause told, and leads to %j', async (stopping, events, told) => {
    const { watchdog, a } = await afterTheFirstCall(slow);
    await watchdog.sweepFor(stopping);
    Object.assign(a, { power: 'on', standing: { state: 'running', failure: 'the host was unwell' } });
    expect((await watchdog.sweepFor('5m')).errors).toMatchObject([
      { message: 'could not stop a: the host was unwell' },
    ]);
    expect(await watchdog.events('a')).toEqual(['warned', 'acted', ...events]);
    expect(watchdog.alerts('withdrawn').map(({ targets }) => targets[0].reasons.at(-1))).toEqual(told);
  });

  test('is not resumed while its tags cannot be read', async () => {
    const { watchdog } = await afterTheFirstCall({ ...slow, resume: true });
    watchdog.provider.reread = () => Promise.reject(new Error('throttled'));
    await watchdog.sweepFor('5m');
    expect(watchdog.calls()).toHaveLength(1);
  });
});

test('a call that finds the target changed sends it back to watching, in a new window', async () => {
  const watchdog = standInWatchdog({
    a: { state: 'idle', onAct: () => ({ state: 'withdrawn', message: 'it has changed' }) },
  });
  await watchdog.sweepFor('2h');
  expect(await watchdog.events('a')).toEqual(['warned', 'acted', 'withdrawn']);
});

test('an instance that is started again is watched again', async () => {
  const watchdog = standInWatchdog({ a: { state: 'idle' } });
  await watchdog.sweepFor('80m');
  Object.assign(watchdog.instances.a, { power: 'on', life: '2' });
  expect((await watchdog.sweepFor('75m')).targets).toMatchObject([{ step: 'warned' }]);
  await watchdog.sweepFor('5m');
  expect(watchdog.calls()).toEqual(['stop a', 'stop a']);
});

test('a call that succeeds on a retry is announced then, and once', async () => {
  const { watchdog, a } = await afterTheFirstCall({ onAct: fails });
  expect(watchdog.alerts('acted')).toEqual([]);
  a.onAct = hasNoEffect;
  await watchdog.sweepFor('15m');
  expect(watchdog.alerts('acted')).toMatchObject([{ cause: 'idle stop' }]);
});

test('an action that something else overtook is never confirmed, and the history says what happened', async () => {
  const { watchdog, a } = await afterTheFirstCall({ onAct: fails }, { policy: { onIdle: 'terminate' } });
  Object.assign(a, { power: 'off', standing: { state: 'overtaken', message: 'someone else stopped it' } });
  await watchdog.sweepFor('10m');
  const { history } = await watchdog.run('history');
  expect(history[0]).toMatchObject({ event: 'withdrawn', reasons: ['someone else stopped it'] });
  expect([history.filter(({ event }) => event === 'confirmed'), watchdog.alerts('confirmed')]).toEqual([[], []]);
});

test.each([
  ['busy', { state: 'busy' }],
  [undefined, { power: 'off' }],
])('dry-run records once what is due and blocked, and that it ended as %s', async (verdict, change) => {
  const abilities = { stop: { action: 'stop', wipesLocalDisks: true } };
  const watchdog = standInWatchdog({ a: { state: 'idle', abilities } }, { scopes: [{ mode: 'dry-run' }] });
  await watchdog.sweepFor('3h');
  Object.assign(watchdog.instances.a, change);
  await watchdog.sweepFor('10m');
  const { entries } = await watchdog.engine.store.history({ limit: 10 }, Deadline.after(watchdog.clock, 1000));
  expect(entries.reverse()).toMatchObject([
    { event: 'would-be-blocked', cause: 'idle', blockedBy: ['local-disks'] },
    { event: 'no-longer-due', cause: 'idle', name: 'a' },
  ]);
  expect(entries[1].verdict).toBe(verdict);
});

describe('reap', () => {
  test.each([
    ['idle', false, ['stop a']],
    ['stalled', false, ['stop a']],
    ['busy', false, []],
    ['refused', false, []],
    ['busy', true, ['stop a']],
    ['refused', true, ['stop a']],
  ])('of a %s target that no sweep has met, with force %s, makes the calls %j', async (state, force, calls) => {
    const watchdog = standInWatchdog({ a: { state } }, { policy: { maxActionsPerHour: 0, bootGrace: '9d' } });
    const { errors } = await watchdog.run('reap', { target: 'a', force, by: 'ops' });
    expect(watchdog.calls()).toEqual(calls);
    expect(errors).toEqual(calls.length > 0 ? [] : [{ scope: 'fleet', message: expect.stringContaining('--force') }]);
    const { history } = await watchdog.run('history');
    expect(history.filter(({ event, by }) => event === 'acted' && by === 'ops')).toHaveLength(calls.length);
  });

  test.each([
    ['dry-run', ({ scope }) => (scope.mode = 'dry-run')],
    ['pause', (watchdog) => watchdog.run('pause')],
    ['hold', (watchdog) => watchdog.run('hold', { target: 'a', for: '1h' })],
    ['protect', ({ instances }) => (instances.a.settings = { protect: true })],
  ])('with force still yields to %s', async (code, arrange) => {
    const watchdog = standInWatchdog({ a: { state: 'idle' } });
    await arrange(watchdog);
    expect(await watchdog.run('reap', { target: 'a', force: true })).toMatchObject({
      targets: [{ blockedBy: [code] }],
      errors: [{}],
    });
    expect(watchdog.calls()).toEqual([]);
  });

  test.each([
    ['stalled', 'stalled', ['stop a', 'stop a']],
    ['stalled', 'busy', ['stop a']],
    ['refused', 'busy', ['stop a']],
    ['idle', 'busy', ['stop a']],
    ['busy', 'busy', ['stop a', 'stop a']],
  ])('with force, that failed while %s, makes the calls for a target that is now %s', async (seen, now, calls) => {
    const watchdog = standInWatchdog({ a: { state: seen, onAct: fails } });
    await watchdog.run('reap', { target: 'a', force: true });
    Object.assign(watchdog.instances.a, { state: now, onAct: undefined });
    await watchdog.sweepFor('10m');
    expect(watchdog.calls()).toEqual(calls);
  });

  test("that keeps failing lapses after half an hour, and the policy's own stop then happens", async () => {
    const watchdog = standInWatchdog({ a: { state: 'idle', onAct: fails } });
    await watchdog.run('reap', { target: 'a', action: 'terminate' });
    expect((await watchdog.sweepFor('25m')).targets).toMatchObject([{ step: 'acting' }]);
    expect((await watchdog.sweepFor('5m')).targets).toMatchObject([{ step: 'watching' }]);
    const refused = watchdog.calls().length;
    delete watchdog.instances.a.onAct;
    await watchdog.sweepFor('80m');
    expect(watchdog.calls().slice(refused)).toEqual(['stop a']);
  });

  test.each([
    ['head', 'busy', []],
    ['head', 'idle', ['stop head']],
    ['job', 'idle', ['stop head', 'stop worker']],
  ])('of %s, while the worker is %s, makes the calls %j', async (target, state, calls) => {
    const watchdog = standInWatchdog({ head: { state: 'idle', group: 'job' }, worker: { state, group: 'job' } });
    await watchdog.run('reap', { target });
    expect(watchdog.calls()).toEqual(calls);
  });

  test('of a mistyped name suggests the right one and touches nothing', async () => {
    const watchdog = standInWatchdog({ trainer: { state: 'idle' } });
    await expect(watchdog.run('reap', { target: 'traner' })).rejects.toThrow('Did you mean trainer?');
    expect(watchdog.calls()).toEqual([]);
  });
});
