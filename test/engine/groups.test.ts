import { describe, expect, test } from '@jest/globals';
import { standInWatchdog } from '../rig/stand-in.ts';

function cluster(worker = {}, options = {}) {
  const member = { state: 'idle', group: 'job', team: 'ml' };
  return standInWatchdog(
    { head: { ...member }, worker: { ...member, ...worker } },
    { scopes: [{ team: 'ml' }], ...options },
  );
}

test('an idle cluster gets one warning and ends together', async () => {
  const watchdog = cluster();
  expect((await watchdog.sweepFor('65m')).targets).toMatchObject([{ step: 'warned' }, { step: 'warned' }]);
  expect((await watchdog.sweepFor('15m')).targets).toMatchObject([{ step: 'confirmed' }, { step: 'confirmed' }]);
  expect(watchdog.calls()).toEqual(['stop head', 'stop worker']);
  expect(watchdog.alerts('warned')).toHaveLength(1);
});

test.each([
  ['busy', { state: 'busy' }, 'group'],
  ['unknown', { state: 'refused' }, 'group'],
  ['protected', { settings: { protect: true } }, 'protect'],
  ['held by tag', { settings: { holdUntil: Date.now() + 1e9 } }, 'hold'],
  ['outside the scope', { team: 'other' }, 'group'],
  [
    'unable to stop',
    { abilities: { stop: { block: { code: 'cannot-stop', message: 'one-time spot' } } } },
    'cannot-stop',
  ],
])('a member that is %s vetoes', async (_why, worker, code) => {
  const watchdog = cluster(worker);
  expect((await watchdog.sweepFor('3h')).targets[0]).toMatchObject({
    name: 'head',
    step: 'watching',
    blockedBy: [code],
  });
  expect(watchdog.calls()).toEqual([]);
});

test.each(['job', 'worker'])('a hold on %s keeps the whole group', async (target) => {
  const watchdog = cluster();
  await watchdog.run('hold', { target, for: '8h' });
  expect((await watchdog.sweepFor('3h')).targets).toMatchObject([{ blockedBy: ['hold'] }, { blockedBy: ['hold'] }]);
  expect(watchdog.calls()).toEqual([]);
});

test('a group that cannot be listed in full is left alone', async () => {
  const watchdog = cluster();
  watchdog.provider.members = () => Promise.reject(new Error('throttled'));
  expect((await watchdog.sweepFor('3h')).errors).toEqual([{ scope: 'fleet', message: 'job: throttled' }]);
  expect(watchdog.calls()).toEqual([]);
});

test('a member that joins just before the action vetoes it', async () => {
  const watchdog = cluster();
  await watchdog.sweepFor('75m');
  const { members } = watchdog.provider;
  watchdog.provider.members = async (group) => {
    const listed = await members(group);
    watchdog.instances.late = { state: 'busy', group: 'job', team: 'ml' };
    return listed;
  };
  await watchdog.sweepFor('5m');
  expect(watchdog.calls()).toEqual([]);
});

test('work that only the second look saw restarts the window', async () => {
  const watchdog = cluster();
  await watchdog.sweepFor('75m');
  watchdog.instances.worker.onLook = ({ pair }) => (watchdog.instances.worker.state = pair ? 'busy' : 'idle');
  expect((await watchdog.sweepFor('5m')).targets[1]).toMatchObject({ verdict: 'busy', step: 'watching' });
  watchdog.instances.worker = { ...watchdog.instances.worker, state: 'idle', onLook: undefined };
  await watchdog.sweepFor('1h');
  expect(watchdog.calls()).toEqual([]);
});

describe('while a check holds the lease of the member at work', () => {
  /** From the worker's next pair of samples on, the engine is refused its lease this many times. */
  function workUnderLease({ engine: { store }, instances: { worker } }, refusals) {
    const { take } = store;
    worker.onLook = ({ pair }) => {
      if (!pair) return;
      worker.state = 'burst';
      worker.onLook = () => (worker.state = 'idle');
      store.take = async (lease, deadline) =>
        lease.id === 'stand-in:worker' && refusals-- > 0 ? { state: 'held' } : take(lease, deadline);
    };
  }

  async function expectWholeNewWindow(watchdog) {
    const before = watchdog.calls().length;
    await watchdog.sweepFor('1h');
    expect(watchdog.calls().slice(before)).toEqual([]);
    await watchdog.sweepFor('25m');
    expect(watchdog.calls().slice(before)).toContain('stop worker');
  }

  test.each([1, 2])('the second look still restarts its window, after %i refusals', async (refusals) => {
    const watchdog = cluster();
    await watchdog.sweepFor('75m');
    workUnderLease(watchdog, refusals);
    await watchdog.sweepFor('5m');
    await expectWholeNewWindow(watchdog);
  });

  test('so does the look of a retry', async () => {
    const watchdog = cluster({ onAct: () => ({ state: 'failed', message: 'internal error' }) });
    await watchdog.sweepFor('80m');
    workUnderLease(watchdog, 2);
    await watchdog.sweepFor('5m');
    await expectWholeNewWindow(watchdog);
  });

  test('so does the look of a refused reap', async () => {
    const watchdog = cluster();
    await watchdog.sweepFor('55m');
    workUnderLease(watchdog, 1);
    expect((await watchdog.run('reap', { target: 'worker' })).errors).toHaveLength(1);
    await expectWholeNewWindow(watchdog);
  });

  test('so does a look whose own heartbeat can never be written', async () => {
    const watchdog = cluster();
    const { store } = watchdog.engine;
    const { write } = store;
    await watchdog.sweepFor('75m');
    workUnderLease(watchdog, 0);
    store.write = async (lease, item, ...rest) =>
      item.verdict === 'busy' ? store.release(lease, rest[1]).then(() => false) : write(lease, item, ...rest);
    expect((await watchdog.sweepFor('5m')).errors).toEqual([]);
    await expectWholeNewWindow(watchdog);
  });
});

describe('a target in two groups', () => {
  const tagged = (group) => ({ group, otherGroups: ['cluster'] });
  const untagged = { group: 'cluster' };

  describe.each([
    ['the head', tagged('job'), untagged],
    ['the worker', untagged, tagged('job')],
    ['each', tagged('one'), tagged('other')],
    ['neither, and no group to be ended with', tagged(), tagged()],
  ])('with a job tag on %s', (_name, head, worker) => {
    const fleet = (differences) =>
      standInWatchdog({ head: { state: 'idle', ...head, ...differences }, worker: { state: 'idle', ...worker } });

    test.each([
      ['idle', {}, ['stop head', 'stop worker']],
      ['busy', { state: 'busy' }, []],
      ['unknown', { state: 'refused' }, []],
      ['protected', { settings: { protect: true } }, []],
    ])('and a head that is %s', async (_state, differences, calls) => {
      const watchdog = fleet(differences);
      await watchdog.sweepFor('2h');
      expect(watchdog.calls().sort()).toEqual(calls);
    });

    test('the second look covers the head too', async () => {
      const watchdog = fleet();
      await watchdog.sweepFor('75m');
      watchdog.instances.head.state = 'burst';
      await watchdog.sweepFor('5m');
      expect(watchdog.calls()).toEqual([]);
    });

    test.each([
      ['busy', []],
      ['idle', ['stop worker']],
    ])('a reap of the worker, while the head is %s, makes the calls %j', async (state, calls) => {
      const watchdog = fleet({ state });
      await watchdog.run('reap', { target: 'worker' });
      expect(watchdog.calls()).toEqual(calls);
    });
  });

  test.each([
    ['busy', 0],
    ['idle', 3],
  ])('is vetoed through a chain of groups that ends in a %s member', async (state, calls) => {
    const watchdog = standInWatchdog({
      a: { state: 'idle', group: 'first' },
      b: { state: 'idle', group: 'second', otherGroups: ['first'] },
      c: { state, group: 'second' },
    });
    await watchdog.sweepFor('2h');
    expect(watchdog.calls()).toHaveLength(calls);
  });
});

describe("when one owner's sink is down", () => {
  const warned = (watchdog) => watchdog.alerts('warned').flatMap(({ targets }) => targets.map(({ name }) => name));

  async function fleet(group) {
    const watchdog = standInWatchdog({
      a: { state: 'idle', owner: 'ann', group },
      b: { state: 'idle', owner: 'bo', group },
    });
    watchdog.engine.alerts.failingFor = ['ann'];
    await watchdog.sweepFor('2h');
    return watchdog;
  }

  test("another owner's machine is warned once and ended", async () => {
    const watchdog = await fleet();
    expect([warned(watchdog), watchdog.calls()]).toEqual([['b'], ['stop b']]);
  });

  test('their group waits for a whole warnFor after the last delivery, and nobody is warned twice', async () => {
    const watchdog = await fleet('job');
    expect((await watchdog.run('status')).targets[1].blockedBy).toEqual(['undelivered-warning']);
    watchdog.engine.alerts.failingFor = [];
    await watchdog.sweepFor('15m');
    expect([warned(watchdog), watchdog.calls()]).toEqual([['b', 'a'], []]);
    await watchdog.sweepFor('5m');
    expect(watchdog.calls()).toEqual(['stop a', 'stop b']);
  });
});

test('a hung node of a working cluster is alerted, and an idle head beside it is not', async () => {
  const working = cluster({ state: 'busy' });
  await working.sweepFor('3h');
  expect(working.alerts('blocked')).toEqual([]);
  working.instances.head.state = 'stalled';
  await working.sweepFor('30m');
  expect(working.alerts('blocked')).toMatchObject([{ cause: 'group', targets: [{ name: 'job' }] }]);
  expect(working.alerts('blocked')[0].targets[0].reasons[0]).toBe('hung: stand-in:head');
  expect(working.calls()).toEqual([]);
});

test('the action stays open while the head is gone and a worker remains', async () => {
  const watchdog = cluster({ onAct: () => ({ state: 'failed', message: 'internal error' }) });
  await watchdog.sweepFor('90m');
  expect((await watchdog.run('status')).targets).toMatchObject([{ step: 'confirmed' }, { step: 'acting' }]);
  delete watchdog.instances.worker.onAct;
  await watchdog.sweepFor('5m');
  expect((await watchdog.run('status')).targets).toMatchObject([{ step: 'confirmed' }, { step: 'confirmed' }]);
  expect(watchdog.calls().filter((call) => call === 'stop head')).toHaveLength(1);
});

test("one member's deadline ends the group, busy or not", async () => {
  const watchdog = cluster({ state: 'busy', settings: { deadline: 0 } });
  await watchdog.sweepFor('20m');
  expect(watchdog.calls()).toEqual(['stop head', 'stop worker']);
});

describe('a pool', () => {
  const worker = (state, extra) => ({ state, kind: 'worker', group: 'dask', pool: { keep: 2 }, ...extra });

  test('loses its idle members in one action, with no wait, and keeps its minimum', async () => {
    const instances = {
      a: worker('busy'),
      b: worker('idle'),
      c: worker('idle'),
      d: worker('idle'),
      e: worker('refused'),
    };
    const watchdog = standInWatchdog(instances, { policy: { maxActionsPerHour: 1 } });
    await watchdog.sweepFor('65m');
    expect(watchdog.calls()).toEqual(['stop b', 'stop c']);
    const { targets } = await watchdog.sweepFor('3h');
    expect(targets[1]).toMatchObject({ name: 'd', step: 'watching', blockedBy: ['min-workers'] });
    expect([watchdog.calls().length, watchdog.alerts('blocked')]).toEqual([2, []]);
  });

  test('spares only the member that is protected, or busy at the second look', async () => {
    const late = worker('idle');
    const watchdog = standInWatchdog({
      a: worker('idle', { settings: { protect: true } }),
      b: late,
      c: worker('idle'),
      d: worker('busy'),
      e: worker('busy'),
    });
    await watchdog.sweepFor('1h');
    late.onLook = ({ pair }) => pair && (late.state = 'busy');
    await watchdog.sweepFor('5m');
    expect(watchdog.calls()).toEqual(['stop c']);
  });
});
