import { describe, expect, test } from '@jest/globals';
import { MINUTE } from '../../shared/model/time.ts';
import { renderReply } from '../../shared/report/terminal.ts';
import { pricedWatchdog } from '../report/priced-fleet.ts';

const textOf = (watchdog, reply) => renderReply(reply, { width: Infinity, colour: false, now: watchdog.clock.now() });

describe('a reap that failed', () => {
  async function failed() {
    const watchdog = pricedWatchdog({ a: { state: 'stalled', onAct: () => ({ state: 'failed', message: 'no' }) } });
    await watchdog.sweep();
    const reply = await watchdog.run('reap', { target: 'a', force: true });
    const lapsesAt = new Date(watchdog.clock.now() + 30 * MINUTE).toISOString();
    delete watchdog.instances.a.onAct;
    return { watchdog, reply, lapsesAt };
  }

  test('says that it stays open and until when, and so does explain', async () => {
    const { watchdog, reply, lapsesAt } = await failed();
    expect(reply).toMatchObject({ errors: [{}], targets: [{ step: 'acting', lapsesAt }] });
    for (const each of [reply, await watchdog.run('explain', { target: 'a' })]) {
      expect(textOf(watchdog, each)).toContain(`lapses at ${lapsesAt.slice(0, 19)}Z`);
    }
    await watchdog.sweepFor('5m');
    expect(watchdog.calls()).toEqual(['stop a', 'stop a']);
  });

  test.each(['hold', 'pause'])('is cancelled by a %s, also one that is over by the next sweep', async (command) => {
    const { watchdog, reply } = await failed();
    const [, target, length] = /stays open.*cancels it: lastcall hold (\S+) --for (\S+)$/.exec(reply.details[0]);
    await watchdog.run(command, { for: length, ...(command === 'hold' && { target }) });
    expect((await watchdog.sweepFor('5m')).targets).toMatchObject([{ step: 'watching' }]);
    expect(watchdog.calls()).toEqual(['stop a']);
  });
});

test.each(['idle', 'busy'])(
  'a reap that is over, for a target that was %s, says nothing of staying open',
  async (state) => {
    expect((await pricedWatchdog({ a: { state } }).run('reap', { target: 'a' })).details).toBeUndefined();
  },
);

describe('a cluster whose first node is ended with its job', () => {
  const cluster = (state = 'idle') =>
    pricedWatchdog({
      tagged: { state: 'idle', group: 'job', otherGroups: ['cluster'] },
      head: { state: 'idle', group: 'cluster' },
      outsider: { state, group: 'job' },
    });

  test('is reaped without the job, and the reply says what is left', async () => {
    const watchdog = cluster();
    const reply = await watchdog.run('reap', { target: 'cluster' });
    expect(watchdog.calls()).toEqual(['stop head']);
    expect(textOf(watchdog, reply)).toMatch(/^Part of cluster has been ended\.[^]*leaves out 1 member .*: job\./);
    await watchdog.run('reap', { target: 'job' });
    expect(watchdog.calls()).toEqual(['stop head', 'stop tagged', 'stop outsider']);
  });

  test.each([
    [false, []],
    [true, ['stop head']],
  ])('while that job works, and with force %s, gets the calls %j', async (force, calls) => {
    const watchdog = cluster('busy');
    const { errors } = await watchdog.run('reap', { target: 'cluster', force });
    expect(watchdog.calls()).toEqual(calls);
    expect(errors).toMatchObject(force ? [] : [{ message: expect.stringContaining('outsider, of the same group') }]);
  });
});

describe('a group that no target is ended with', () => {
  const node = (group) => ({ state: 'idle', group, otherGroups: ['cluster'] });
  const cluster = () => pricedWatchdog({ a: node('one'), b: node('other'), c: { state: 'idle' } });

  test('is not reaped, and the error names the groups that can be', async () => {
    const watchdog = cluster();
    await expect(watchdog.run('reap', { target: 'cluster' })).rejects.toThrow('Reap by name: one, other.');
    expect(watchdog.calls()).toEqual([]);
  });

  test('can be held and explained, and has the history of its members', async () => {
    const watchdog = cluster();
    await watchdog.sweep();
    await watchdog.run('hold', { target: 'cluster', for: '2h' });
    expect((await watchdog.run('explain', { target: 'cluster' })).targets).toMatchObject([
      { name: 'a' },
      { name: 'b' },
    ]);
    await watchdog.sweepFor('115m');
    expect(watchdog.calls()).toEqual(['stop c']);
    await watchdog.sweepFor('30m');
    const { history } = await watchdog.run('history', { target: 'cluster' });
    expect(history.flatMap(({ event, name }) => (event === 'confirmed' ? name : [])).sort()).toEqual(['a', 'b']);
  });
});
