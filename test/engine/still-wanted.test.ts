import { describe, expect, test } from '@jest/globals';
import { messageLines } from '../../shared/alerts/message.ts';
import { DAY, MINUTE } from '../../shared/model/time.ts';
import { standInWatchdog } from '../rig/stand-in.ts';

const touch = ({ instances, clock }, name, text = '') => {
  instances[name].keeps = [{ user: 'ada', touched: Math.floor(clock.now() / 1000), text }];
};
const kinds = (watchdog) => watchdog.alerts().flatMap(({ kind }) => (kind === 'digest' ? [] : kind));

async function warned(instances, config) {
  const watchdog = standInWatchdog(instances, config);
  await watchdog.sweep();
  await watchdog.sweepFor('1h');
  expect(kinds(watchdog)).toEqual(['warned']);
  return watchdog;
}

describe('a keep file', () => {
  test('is offered first, withdraws the warning, is named, and is followed by a fresh warning', async () => {
    const watchdog = await warned({ a: { state: 'idle' } }, { policy: { keepFor: '2h' } });
    expect(messageLines(watchdog.alerts('warned')[0])[1]).toBe(
      'To keep a machine for 2h, run on it: touch /tmp/lastcall-keep-$USER',
    );
    touch(watchdog, 'a');
    expect((await watchdog.sweepFor('115m')).targets).toMatchObject([{ blockedBy: ['keep'], keptBy: 'ada' }]);
    const { history } = await watchdog.run('explain', { target: 'a' });
    expect(history.find(({ event }) => event === 'kept').by).toBe('ada');
    await watchdog.sweepFor('15m');
    expect([kinds(watchdog), watchdog.calls()]).toEqual([['warned', 'withdrawn', 'warned'], []]);
    await watchdog.sweepFor('10m');
    expect((await watchdog.events('a')).sort()).toEqual([
      'acted',
      'confirmed',
      'kept',
      'warned',
      'warned',
      'withdrawn',
    ]);
  });

  test('that came and lapsed between two checks still voids the warning', async () => {
    const watchdog = await warned({ a: { state: 'idle' } });
    await watchdog.sweepFor('10m');
    touch(watchdog, 'a', '1m');
    await watchdog.sweepFor('5m');
    expect([kinds(watchdog), watchdog.calls()]).toEqual([['warned', 'warned'], []]);
  });

  test.each([
    [true, []],
    [false, ['stop a', 'stop b']],
  ])('that only the second look sees keeps the group (%s)', async (touches, calls) => {
    const watchdog = await warned({ a: { state: 'idle', group: 'job' }, b: { state: 'idle', group: 'job' } });
    watchdog.instances.b.onLook = ({ pair }) => pair && touches && touch(watchdog, 'b');
    await watchdog.sweepFor('30m');
    expect(watchdog.calls()).toEqual(calls);
  });

  test('keeps what only shares a group, and also once its own machine has hung', async () => {
    const linked = { a: { state: 'idle', otherGroups: ['x'] }, b: { state: 'idle', otherGroups: ['x'] } };
    const watchdog = standInWatchdog({ ...linked, c: { state: 'idle', group: 'y' }, d: { state: 'idle', group: 'y' } });
    for (const name of ['a', 'c']) touch(watchdog, name, '3h');
    await watchdog.sweep();
    watchdog.instances.c.state = 'stalled';
    await watchdog.sweepFor('170m');
    expect(watchdog.calls()).toEqual([]);
    await watchdog.sweepFor('1h');
    expect(watchdog.calls().sort()).toEqual(['stop a', 'stop b', 'stop c', 'stop d']);
  });

  test('outlasts a look that fails, and ends when it is removed', async () => {
    const watchdog = standInWatchdog({ a: { state: 'idle' } });
    touch(watchdog, 'a');
    await watchdog.sweep();
    watchdog.instances.a.state = 'silent';
    expect((await watchdog.sweepFor('5m')).targets).toMatchObject([{ verdict: 'unknown', keptBy: 'ada' }]);
    Object.assign(watchdog.instances.a, { state: 'idle', keeps: [] });
    await watchdog.sweepFor('90m');
    expect(watchdog.calls()).toEqual(['stop a']);
  });

  test('withdraws a stop that has not worked yet', async () => {
    const watchdog = await warned({ a: { state: 'idle', onAct: () => ({ state: 'failed', message: 'throttled' }) } });
    await watchdog.sweepFor('15m');
    touch(watchdog, 'a');
    expect((await watchdog.sweepFor('10m')).targets).toMatchObject([{ step: 'watching' }]);
    expect(watchdog.calls()).toEqual(['stop a']);
  });

  test.each(['quiet', 'stuck'])('puts off both the review and the stop of a %s group', async (state) => {
    for (const [response, kind] of [
      ['alert', 'review'],
      ['stop', 'warned'],
    ]) {
      const policy = { quietAfter: '1h', onQuiet: response, onStuck: response };
      const watchdog = standInWatchdog(
        { a: { state, group: 'job' }, b: { state, group: 'job' } },
        { policy, interval: '20m' },
      );
      touch(watchdog, 'b', '250m');
      await watchdog.sweepFor('4h');
      expect(kinds(watchdog)).toEqual([]);
      await watchdog.sweepFor('20m');
      expect(kinds(watchdog)).toEqual([kind]);
    }
  });

  test('that is renewed for days is alerted like a hold', async () => {
    const watchdog = standInWatchdog({ a: { state: 'idle', onLook: () => touch(watchdog, 'a') } }, { interval: '2h' });
    await watchdog.sweepFor('30h');
    expect(watchdog.alerts('blocked')).toMatchObject([{ cause: 'keep' }]);
  });

  test('stands against no maxAge, deadline or reap, and not at all with keepFor: off', async () => {
    const deadline = Date.now() + 30 * MINUTE;
    const instances = { a: { startedAt: Date.now() - 2 * DAY }, b: { settings: { deadline } }, c: {}, d: {} };
    const watchdog = standInWatchdog(instances, { policy: { maxAge: '1d' } });
    for (const name of Object.keys(instances)) touch(watchdog, name);
    await watchdog.sweepFor('90m');
    await watchdog.run('reap', { target: 'c' });
    expect(watchdog.calls()).toEqual(['stop a', 'stop b', 'stop c']);
    watchdog.scope.policy.keepFor = 0;
    await watchdog.sweepFor('25m');
    expect(watchdog.calls().at(-1)).toBe('stop d');
    expect(watchdog.alerts('warned').flatMap(({ targets }) => targets[0].keepWith ?? [])).toEqual([]);
  });
});

describe('working hours', () => {
  /** The hours are 08:00 to 10:00, and the first sweep is a minute after `time`. */
  async function from(time, instances, { policy, mode = 'enforce' } = {}) {
    const workingHours = { days: 'daily', from: '08:00', to: '10:00', timeZone: 'UTC' };
    const watchdog = standInWatchdog(instances, { policy, scopes: [{ mode, workingHours }] });
    const { clock } = watchdog;
    clock.skip(DAY - (clock.now() % DAY) + Date.parse(`1970-01-01T${time}Z`) + MINUTE);
    await watchdog.sweep();
    return watchdog;
  }
  const timesOf = async (watchdog) =>
    (await watchdog.run('history')).history.map(({ at, event }) => `${event} ${at.slice(11, 16)}`).reverse();

  test.each([
    ['06:35', 'enforce', ['warned 07:36', 'acted 07:51', 'confirmed 07:51']],
    ['06:45', 'enforce', ['warned 10:01', 'acted 10:16', 'confirmed 10:16']],
    ['06:45', 'dry-run', ['would-warn 10:01', 'would-act 10:16']],
  ])('idle from %s, under %s, it is warned only of a stop that can happen', async (time, mode, events) => {
    const watchdog = await from(time, { a: { state: 'idle' } }, { mode });
    await watchdog.sweepFor('4h');
    expect([await timesOf(watchdog), watchdog.alerts('blocked')]).toEqual([events, []]);
  });

  test('inside them, nothing idle or quiet is ended or alerted as blocked, and explain says when it will be', async () => {
    const wiped = { stop: { action: 'stop', wipesLocalDisks: true } };
    const instances = {
      a: { state: 'idle' },
      b: { state: 'quiet' },
      c: { state: 'idle', abilities: wiped },
      d: { state: 'busy' },
    };
    const watchdog = await from('08:00', instances, { policy: { quietAfter: '1h', onQuiet: 'stop' } });
    const [{ blockedBy, intent }] = (await watchdog.sweepFor('115m')).targets;
    expect([blockedBy, intent.actAt.slice(11, 16), kinds(watchdog)]).toEqual([['working-hours'], '10:15', []]);
    await watchdog.sweepFor('20m');
    expect(watchdog.calls().sort()).toEqual(['stop a', 'stop b']);
    expect(watchdog.alerts('blocked')).toMatchObject([{ cause: 'local-disks' }]);
  });

  test('they spare nothing that is stuck or has expired', async () => {
    const instances = { a: { state: 'stuck' }, b: { state: 'idle', startedAt: Date.now() - 9 * DAY } };
    const watchdog = await from('08:00', instances, { policy: { stuckAfter: '20m', onStuck: 'stop', maxAge: '7d' } });
    await watchdog.sweepFor('110m');
    expect(watchdog.calls().sort()).toEqual(['stop a', 'stop b']);
  });

  test('a stop that has not worked when they begin is withdrawn', async () => {
    const watchdog = await from('06:35', { a: { state: 'idle', onAct: () => ({ state: 'failed', message: 'no' }) } });
    await watchdog.sweepFor('3h');
    expect((await timesOf(watchdog)).at(-1)).toBe('withdrawn 08:01');
  });
});
