import { describe, expect, jest, test } from '@jest/globals';
import { checkHinted } from '../../shared/engine/events.ts';
import { runJob } from '../../shared/engine/jobs.ts';
import { sweep } from '../../shared/engine/sweep/sweep.ts';
import { Deadline } from '../../shared/model/deadline.ts';
import { HOUR, MINUTE } from '../../shared/model/time.ts';
import { standInWatchdog } from '../rig/stand-in.ts';

const causes = (watchdog) => watchdog.alerts().flatMap(({ kind, cause }) => (kind === 'digest' ? [] : [cause]));
const within = ({ clock }, duration = HOUR) => Deadline.after(clock, duration);

function recordingQueue() {
  const jobs = [];
  return { jobs, send: async (sent, _deadline, delay) => void jobs.push(...sent.map((job) => ({ ...job, delay }))) };
}

describe('nothing bills in silence', () => {
  test('targets that cannot be seen make one alert for each cause, repeated daily', async () => {
    const watchdog = standInWatchdog({
      a: { state: 'refused' },
      b: { state: 'refused' },
      c: { state: 'silent' },
      d: { state: 'busy' },
    });
    await watchdog.sweepFor('15m');
    expect(causes(watchdog)).toEqual([]);
    await watchdog.sweepFor('23h');
    expect(watchdog.alerts('blind').map(({ targets }) => targets.length)).toEqual([2, 1]);
    await watchdog.sweepFor('2h');
    expect(watchdog.alerts('blind')).toHaveLength(4);
  });

  test('an answer that cannot be judged is alerted, and spares the rest of its batch', async () => {
    const watchdog = standInWatchdog({ a: { state: 'idle' }, odd: { state: 'idle' } });
    const { assess } = watchdog.provider;
    watchdog.provider.assess = (seen, context) => {
      if (context.target.name === 'odd') throw new RangeError('Invalid time value');
      return assess(seen, context);
    };
    await watchdog.sweepFor('80m');
    expect(watchdog.calls()).toEqual(['stop a']);
    expect(watchdog.alerts('blind')).toMatchObject([{ targets: [{ name: 'odd', reasons: ['Invalid time value'] }] }]);
  });

  test('a further target with a known cause does not wait for the next day', async () => {
    const watchdog = standInWatchdog({ a: { state: 'refused' }, b: { state: 'busy' } });
    await watchdog.sweepFor('1h');
    watchdog.instances.b.state = 'refused';
    await watchdog.sweepFor('1h');
    expect(watchdog.alerts('blind').map(({ targets }) => targets.map(({ name }) => name))).toEqual([['a'], ['b', 'a']]);
  });

  test('an alert that was not delivered is sent again by the next sweep', async () => {
    const watchdog = standInWatchdog({ a: { state: 'refused' } });
    watchdog.engine.alerts.failing = true;
    await watchdog.sweepFor('1h');
    watchdog.engine.alerts.failing = false;
    await watchdog.sweepFor('5m');
    expect(causes(watchdog)).toEqual(['connection refused']);
  });

  test('a verdict that never holds is alerted as flapping', async () => {
    const a = { state: 'idle', onLook: () => (a.state = a.state === 'idle' ? 'refused' : 'idle') };
    const watchdog = standInWatchdog({ a });
    await watchdog.sweepFor('3h');
    expect([causes(watchdog), watchdog.calls()]).toEqual([['flapping'], []]);
  });

  test('a target whose checks never run is alerted as starved', async () => {
    const watchdog = standInWatchdog({ a: { state: 'busy' } });
    await watchdog.sweep();
    for (let sweeps = 0; sweeps < 6; sweeps++) {
      watchdog.advance('5m');
      await sweep(watchdog.engine, recordingQueue(), within(watchdog));
    }
    expect(causes(watchdog)).toEqual(['starved']);
  });

  test('a job that looks busy past reviewAfter is alerted and never ended', async () => {
    const watchdog = standInWatchdog({ a: { state: 'busy' } }, { policy: { reviewAfter: '3h' } });
    await watchdog.sweepFor('110m');
    expect(causes(watchdog)).toEqual([]);
    await watchdog.sweepFor('3h');
    expect([causes(watchdog), watchdog.calls()]).toEqual([['long-running'], []]);
  });

  test('a hang is alerted even with hungAfter off', async () => {
    const watchdog = standInWatchdog({ a: { state: 'stalled' } }, { policy: { hungAfter: 'off' } });
    await watchdog.sweepFor('2h');
    expect([causes(watchdog), watchdog.calls()]).toEqual([['hung'], []]);
  });

  test('a forgotten pause is alerted after a day', async () => {
    const watchdog = standInWatchdog({ a: { state: 'idle' } });
    await watchdog.run('pause');
    await watchdog.sweepFor('24h');
    expect(causes(watchdog)).toEqual([]);
    await watchdog.sweepFor('2h');
    expect(causes(watchdog)).toEqual(['pause']);
  });

  test('onIdle: alert says so, in any mode', async () => {
    const watchdog = standInWatchdog(
      { a: { state: 'idle' } },
      { policy: { onIdle: 'alert' }, scopes: [{ mode: 'dry-run' }] },
    );
    await watchdog.sweepFor('2h');
    expect(causes(watchdog)).toEqual(['alert-only']);
  });
});

describe('scopes', () => {
  const twoScopes = () =>
    standInWatchdog(
      { a: { state: 'idle', team: 'ml' }, b: { state: 'idle', team: 'web' } },
      { scopes: [{ name: 'careful', team: 'ml', mode: 'dry-run' }, { name: 'rest' }] },
    );

  test('the first that matches owns a target, even while it cannot list, and the others go on', async () => {
    const watchdog = twoScopes();
    watchdog.provider.list = () => Promise.reject(new Error('the credentials have expired'));
    const reply = await watchdog.sweepFor('2h');
    expect(reply.errors).toEqual([{ scope: 'careful', message: 'the credentials have expired' }]);
    expect(watchdog.calls()).toEqual(['stop b']);
    expect(watchdog.alerts('blind')).toMatchObject([{ scope: 'careful', summary: expect.stringContaining('expired') }]);
  });

  test('a failed listing is not an empty fleet', async () => {
    const watchdog = standInWatchdog({ a: { state: 'idle' } });
    await watchdog.sweep();
    watchdog.provider.list = watchdog.provider.reread = () => Promise.reject(new Error('throttled'));
    await watchdog.sweepFor('5m');
    expect((await watchdog.run('status')).targets).toMatchObject([{ verdict: 'unknown', reasons: ['throttled'] }]);
    expect((await sweep(watchdog.engine, recordingQueue(), within(watchdog))).blindScopes).toEqual(['fleet']);
  });

  test('a target that someone else ended leaves the status, with no alert', async () => {
    const watchdog = standInWatchdog({ a: { state: 'idle' } });
    await watchdog.sweep();
    watchdog.instances.a.power = 'off';
    await watchdog.sweepFor('2h');
    expect([(await watchdog.run('status')).targets, causes(watchdog)]).toEqual([[], []]);
  });

  test('one target whose item cannot be written does not stop the others', async () => {
    const watchdog = standInWatchdog({ a: { state: 'idle' }, b: { state: 'idle' } });
    const { store } = watchdog.engine;
    const { write } = store;
    store.write = (lease, ...rest) =>
      lease.id === 'stand-in:a' ? Promise.reject(new Error('too large')) : write(lease, ...rest);
    expect((await watchdog.sweepFor('80m')).errors).toEqual([{ scope: 'fleet', message: 'a: too large' }]);
    expect(watchdog.calls()).toEqual(['stop b']);
  });
});

describe('jobs', () => {
  const busy = (count) => Object.fromEntries(Array.from({ length: count }, (_, n) => [`n${n}`, { state: 'busy' }]));

  test('the least recently observed go first', async () => {
    const watchdog = standInWatchdog(busy(30));
    await watchdog.sweep();
    watchdog.instances.newcomer = { state: 'busy' };
    const queue = recordingQueue();
    await sweep(watchdog.engine, queue, within(watchdog));
    expect(queue.jobs.map(({ targets }) => targets.length)).toEqual([25, 6]);
    expect(queue.jobs[0].targets[0].name).toBe('newcomer');
  });

  test('a quiet check makes two store requests, and a repeat of its message looks at nothing', async () => {
    const watchdog = standInWatchdog({ a: { state: 'busy' }, b: { state: 'idle' } });
    const queue = recordingQueue();
    await sweep(watchdog.engine, queue, within(watchdog));
    watchdog.advance('1s');
    const { store } = watchdog.engine;
    const spies = Object.keys(store)
      .filter((key) => key !== 'name')
      .map((key) => jest.spyOn(store, key));
    await runJob(watchdog.engine, queue.jobs[0], queue, within(watchdog));
    expect(spies.flatMap(({ mock }) => mock.calls)).toHaveLength(4);
    await runJob(watchdog.engine, queue.jobs[0], queue, within(watchdog));
    expect(watchdog.provider.looks).toHaveLength(2);
  });

  test('a listing that outgrows its invocation goes on in the next', async () => {
    const watchdog = standInWatchdog(busy(10));
    const { list } = watchdog.provider;
    watchdog.provider.list = async (cursor = '0') => {
      watchdog.advance('50s');
      const next = Number(cursor) + 1;
      return { targets: (await list()).targets.slice(next - 1, next), cursor: next < 10 ? String(next) : undefined };
    };
    const queue = recordingQueue();
    const results = [];
    do results.push(await sweep(watchdog.engine, queue, within(watchdog, 5 * MINUTE), results.at(-1)?.next));
    while (results.at(-1).next);
    expect(results.length).toBeGreaterThan(1);
    expect(results.at(-1)).toMatchObject({ listed: { fleet: 10 }, errors: [] });
    expect(queue.jobs.flatMap(({ targets }) => targets.map(({ name }) => name))).toEqual(Object.keys(busy(10)));
  });

  test('a provider that never answers is given up at the deadline', async () => {
    const watchdog = standInWatchdog(busy(1));
    watchdog.provider.list = () => new Promise(() => {});
    const { errors } = await sweep(watchdog.engine, recordingQueue(), within(watchdog, 4500));
    expect(errors[0].message).toContain('the listing');
  });

  test('a storm of events makes one check now and one after it', async () => {
    const watchdog = standInWatchdog(busy(1));
    const startedAt = watchdog.clock.now();
    watchdog.clock.now = () => startedAt;
    watchdog.provider.locate = async () => (await watchdog.provider.list()).targets;
    const queue = recordingQueue();
    const hint = { kind: 'instance', region: 'us-east-1', instanceId: 'n0' };
    for (let events = 0; events < 50; events++) await checkHinted(watchdog.engine, hint, queue, within(watchdog));
    expect(queue.jobs.map(({ delay }) => delay)).toEqual([0, 3000]);
  });

  test('scan takes no lease, writes nothing and warns nobody', async () => {
    const watchdog = standInWatchdog({ a: { state: 'idle' }, b: { state: 'idle', group: 'job' } });
    await watchdog.sweepFor('1h');
    watchdog.advance('5m');
    const writes = ['take', 'write', 'update', 'audit'].map((method) => jest.spyOn(watchdog.engine.store, method));
    expect((await watchdog.run('scan')).targets).toMatchObject([{ verdict: 'idle' }, { verdict: 'idle' }]);
    expect([writes.flatMap(({ mock }) => mock.calls), causes(watchdog)]).toEqual([[], []]);
  });
});

test('a trouble that comes to light after a newer one of its cause is alerted at once, and only once', async () => {
  const watchdog = standInWatchdog({ old: { state: 'silent' }, recent: { state: 'busy' } });
  await watchdog.sweepFor('1h');
  watchdog.instances.recent.state = 'refused';
  await watchdog.sweepFor('30m');
  watchdog.instances.old.state = 'refused';
  await watchdog.sweepFor('30m');
  const alerts = watchdog.alerts('blind').filter(({ cause }) => cause === 'connection refused');
  expect(alerts.map(({ targets }) => targets.map(({ name }) => name))).toEqual([['recent'], ['recent', 'old']]);
});

test('a provider that could not look gives unknown, with its cause', async () => {
  const watchdog = standInWatchdog({ a: { state: 'idle' } });
  watchdog.provider.observe = async () =>
    new Map([['stand-in:a', { kind: 'none', cause: 'throttled', message: 'why' }]]);
  expect((await watchdog.sweep()).targets).toMatchObject([
    { verdict: 'unknown', cause: 'throttled', reasons: ['why'] },
  ]);
});
