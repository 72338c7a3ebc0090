import { describe, expect, test } from '@jest/globals';
import { readControls } from '../../shared/engine/controls.ts';
import { Deadline } from '../../shared/model/deadline.ts';
import { DAY, HOUR, MINUTE } from '../../shared/model/time.ts';
import { outlookOf } from '../../shared/report/money.ts';
import { pricedWatchdog } from '../report/priced-fleet.ts';
import { standInWatchdog } from '../rig/stand-in.ts';

async function warned() {
  const watchdog = pricedWatchdog({ a: { state: 'idle' } });
  const [before] = (await watchdog.sweepFor('65m')).targets;
  expect(before.step).toBe('warned');
  watchdog.clock.skip(MINUTE);
  const now = watchdog.clock.now();
  const after = async (command, args) => {
    await watchdog.run(command, args);
    return (await watchdog.run('status')).targets[0];
  };
  return { after, at: (delay) => new Date(now + delay).toISOString() };
}

test('a hold voids the warning and moves the action at once, with no sweep', async () => {
  const { after, at } = await warned();
  const view = await after('hold', { target: 'a', for: '3d' });
  expect(view).toMatchObject({ step: 'watching', intent: { warnAt: at(3 * DAY), actAt: at(3 * DAY + 15 * MINUTE) } });
  expect(outlookOf(view)).toBe('blocked');
});

test('a release does not bring the old warning back', async () => {
  const { after, at } = await warned();
  await after('hold', { target: 'a', for: '3d' });
  const view = await after('release', { target: 'a' });
  expect(view).toMatchObject({ step: 'watching', intent: { warnAt: at(0), actAt: at(15 * MINUTE) } });
});

test('a pause moves the action too, and one with no end leaves it no time', async () => {
  const { after, at } = await warned();
  expect((await after('pause', { for: '1h' })).intent.actAt).toBe(at(HOUR + 15 * MINUTE));
  const view = await after('pause', {});
  expect([view.intent.warnAt, view.intent.actAt, outlookOf(view)]).toEqual([undefined, undefined, 'blocked']);
});

describe.each([
  ['hold', { target: 'a', for: '8h' }],
  ['release', { target: 'a' }],
  ['pause', {}],
  ['resume', {}],
  ['repin', { target: 'a' }],
])('%s', (command, args) => {
  test.each([
    ['no sweep has ever used', undefined, /no effect yet.*has ever used/],
    ['sweeps have left', 2 * HOUR, /no effect yet.*for 2h/],
  ])('fails on a store that %s, and succeeds once one has', async (_what, age, message) => {
    const watchdog = pricedWatchdog({ a: { state: 'idle' } });
    if (age) await watchdog.sweep().then(() => watchdog.clock.skip(age));
    const reply = await watchdog.run(command, args);
    expect(reply).toMatchObject({ targets: [], errors: [{ message: expect.stringMatching(message) }] });
    expect([reply.message, reply.paused]).toEqual([undefined, undefined]);
    await watchdog.sweep();
    expect(await watchdog.run(command, args)).toMatchObject({ errors: [], message: expect.any(String) });
  });
});

test('a pause before the first sweep still binds it', async () => {
  const watchdog = pricedWatchdog({ a: { state: 'idle' } });
  await watchdog.run('pause');
  expect((await watchdog.sweepFor('2h')).targets).toMatchObject([{ blockedBy: ['pause'] }]);
  expect(watchdog.calls()).toEqual([]);
});

test('a scope that is paused and renamed before the first sweep stays paused', async () => {
  const watchdog = standInWatchdog({ a: { state: 'idle' } });
  await watchdog.run('pause', { scope: 'fleet' });
  watchdog.scope.name = 'lab';
  expect((await watchdog.sweepFor('2h')).targets).toMatchObject([{ blockedBy: ['pause'] }]);
});

test('a stack can be paused before its first sweep', async () => {
  const watchdog = pricedWatchdog({}, { stack: 'prod', store: { table: 'prod-store' } });
  expect(await watchdog.run('pause')).toMatchObject({ errors: [], message: expect.stringContaining('paused') });
});

test('a hold that comes too late says so', async () => {
  const watchdog = pricedWatchdog({ a: { state: 'idle' } });
  await watchdog.sweepFor('2h');
  const { message, errors } = await watchdog.run('hold', { target: 'a', for: '8h' });
  expect([message, errors[0].message]).toEqual([undefined, expect.stringContaining('has already ended')]);
});

test('a hold in dry-run says that no warning came from here', async () => {
  const watchdog = pricedWatchdog({ a: { state: 'idle' } }, { scopes: [{ mode: 'dry-run' }] });
  await watchdog.sweep();
  expect((await watchdog.run('hold', { target: 'a', for: '8h' })).details).toEqual([expect.stringMatching(/dry-run/)]);
});

test('a hold follows its target to a new address, where a release ends it', async () => {
  const watchdog = standInWatchdog({ old: { state: 'idle', lastingId: 'gpu1' } });
  await watchdog.sweep();
  await watchdog.run('hold', { target: 'old', for: '8h' });
  watchdog.instances.moved = { ...watchdog.instances.old };
  watchdog.instances.old.power = 'off';
  await watchdog.sweepFor('2h');
  expect(watchdog.calls()).toEqual([]);
  expect((await watchdog.run('release', { target: 'moved' })).message).toMatch('is released');
  await watchdog.sweepFor('30m');
  expect(watchdog.calls()).toEqual(['stop moved']);
});

describe('with two scopes', () => {
  async function twoScopes(...commands) {
    const watchdog = standInWatchdog(
      { a: { state: 'idle', team: 'lab' }, b: { state: 'idle', team: 'all' } },
      { scopes: ['lab', 'all'].map((name) => ({ name, team: name })) },
    );
    await watchdog.sweepFor('70m');
    const replies = [];
    for (const [command, scope] of commands) {
      watchdog.advance('1s');
      replies.push(await watchdog.run(command, { scope, by: 'ana' }));
    }
    return Object.assign(watchdog, { replies });
  }

  test.each([
    [[], ['stop a', 'stop b']],
    [[['pause', 'lab']], ['stop b']],
    [[['pause', 'all']], ['stop a']],
    [
      [
        ['pause', 'lab'],
        ['resume', 'lab'],
      ],
      ['stop a', 'stop b'],
    ],
    [[['pause'], ['resume', 'lab']], ['stop a']],
    [[['pause'], ['resume', 'lab'], ['pause']], []],
    [[['pause'], ['resume', 'lab'], ['pause', 'lab']], []],
    [[['pause', 'lab'], ['pause'], ['resume']], ['stop b']],
  ])('%j leads to %j', async (commands, calls) => {
    const watchdog = await twoScopes(...commands);
    await watchdog.sweepFor('30m');
    expect(watchdog.calls()).toEqual(calls);
  });

  test('one that is resumed alone needs a fresh warning', async () => {
    const watchdog = await twoScopes(['pause'], ['resume', 'lab']);
    await watchdog.sweepFor('15m');
    expect(watchdog.calls()).toEqual([]);
    expect((await watchdog.run('status')).paused).toMatchObject({ except: ['lab'] });
  });

  test('the reply, the block and the channel say which is paused, and by whom', async () => {
    const watchdog = await twoScopes(['pause', 'lab'], ['pause'], ['resume'], ['resume']);
    const stays = 'Scope lab stays paused by ana; run: lastcall resume --scope lab';
    expect(watchdog.replies.slice(2).map(({ details }) => details)).toEqual([[stays], [stays]]);
    expect(watchdog.alerts().filter(({ kind }) => kind !== 'warned')).toMatchObject([
      { kind: 'paused', scope: 'lab', summary: expect.stringMatching(/in lab is paused.* by ana\.$/) },
      { kind: 'paused', scope: undefined },
      { kind: 'resumed', details: [stays] },
    ]);
    expect(await watchdog.run('status')).toMatchObject({
      paused: undefined,
      pausedScopes: [{ scope: 'lab', by: 'ana' }],
      targets: [{ blocks: [{ message: expect.stringMatching(/resume --scope lab$/) }] }, { blocks: [] }],
    });
  });

  test('a renamed scope stays paused until it is resumed, and the others run', async () => {
    const watchdog = await twoScopes(['pause', 'lab']);
    watchdog.scope.name = 'research';
    expect((await watchdog.run('status')).pausedScopes).toMatchObject([{ scope: 'research', by: 'ana' }]);
    await watchdog.sweepFor('5m');
    watchdog.scope.name = 'ml';
    await watchdog.sweepFor('30m');
    expect(watchdog.calls()).toEqual(['stop b']);
    await watchdog.run('resume', { scope: 'ml' });
    watchdog.scope.name = 'vision';
    await watchdog.sweepFor('30m');
    expect(watchdog.calls()).toEqual(['stop a', 'stop b']);
  });

  test("a renamed scope is paused for a check that reads its pause before a sweep's writes, and the names after", async () => {
    const watchdog = await twoScopes(['pause', 'lab']);
    watchdog.scope.name = 'research';
    const { store, scopes } = watchdog.engine;
    const records = async (kind, ...rest) => {
      if (kind === 'scopeNames') await watchdog.sweep();
      return store.records(kind, ...rest);
    };
    const deadline = Deadline.after(watchdog.clock, Infinity);
    expect((await readControls({ store: { records }, scopes }, 'research', [], deadline)).pause).toMatchObject({
      by: 'ana',
    });
  });

  test('a renamed scope can be resumed before a sweep has met it', async () => {
    const watchdog = await twoScopes(['pause', 'lab']);
    watchdog.scope.name = 'research';
    watchdog.advance('1s');
    await watchdog.run('resume', { scope: 'research' });
    await watchdog.sweepFor('30m');
    expect(watchdog.calls()).toEqual(['stop a', 'stop b']);
  });

  test('the channel hears once that a pause has run out, even if its sink was down then', async () => {
    const watchdog = await twoScopes(['pause', 'lab']);
    await watchdog.run('pause', { for: '12m', by: 'bo' });
    await watchdog.sweepFor('10m');
    watchdog.engine.alerts.failing = true;
    await watchdog.sweepFor('5m');
    watchdog.engine.alerts.failing = false;
    expect(watchdog.alerts('resumed')).toEqual([]);
    await watchdog.sweepFor('15m');
    expect(watchdog.alerts('resumed')).toMatchObject([
      {
        summary: 'The pause by bo has run out. Each action now needs a fresh warning.',
        details: ['But scope lab is paused by ana; run: lastcall resume --scope lab'],
      },
    ]);
  });

  test.each([undefined, 'lab'])('a timed pause that is resumed does not run out as well: %s', async (scope) => {
    const watchdog = await twoScopes();
    await watchdog.run('pause', { scope, for: '5m' });
    await watchdog.run('resume', { scope });
    await watchdog.sweepFor('10m');
    expect(watchdog.alerts('resumed')).toMatchObject([{ cause: 'operator' }]);
  });

  test('a mistyped scope pauses nothing, and a dead sink does not stop a pause', async () => {
    const watchdog = await twoScopes();
    await expect(watchdog.run('pause', { scope: 'lav' })).rejects.toThrow('Did you mean lab?');
    watchdog.engine.alerts.failing = true;
    expect(await watchdog.run('pause')).toMatchObject({
      errors: [],
      paused: {},
      pausedScopes: undefined,
      details: ['The channel was not told: the sink is down'],
    });
  });
});

test('whoever was warned hears once that it is off, and nobody else does', async () => {
  const watchdog = standInWatchdog({ a: { state: 'idle' }, b: { state: 'busy' }, c: { state: 'idle' } });
  await watchdog.sweepFor('30m');
  watchdog.instances.b.state = 'idle';
  await watchdog.sweepFor('35m');
  watchdog.instances.a.state = watchdog.instances.b.state = 'busy';
  await watchdog.sweepFor('30m');
  expect(watchdog.calls()).toEqual(['stop c']);
  expect(watchdog.alerts('withdrawn')).toMatchObject([
    { targets: [{ name: 'a', action: undefined, reasons: expect.arrayContaining(['it is busy']) }] },
  ]);
});

test.each([undefined, { command: 'save' }])(
  'the channel hears who reaped and why, with hook %j',
  async (beforeStop) => {
    const watchdog = standInWatchdog({ a: { state: 'idle' } }, { scopes: [{ beforeStop }] });
    const states = ['running'];
    watchdog.provider.runHook = async () => ({ state: states.pop() ?? 'finished' });
    await watchdog.sweep();
    await watchdog.run('reap', { target: 'a', by: 'ana', reason: 'wrong branch' });
    await watchdog.sweepFor('10m');
    const reasons = expect.arrayContaining(['asked for by ana (wrong branch)']);
    expect(watchdog.alerts('acted')).toMatchObject([{ targets: [{ name: 'a', reasons }] }]);
    const { history } = await watchdog.run('history');
    expect(history.find(({ event }) => event === 'acted')).toMatchObject({ by: 'ana', reasons });
  },
);
