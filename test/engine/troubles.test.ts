import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { createAlerts } from '../../shared/alerts/alerts.ts';
import { messageLines } from '../../shared/alerts/message.ts';
import { sweep } from '../../shared/engine/sweep/sweep.ts';
import { Deadline } from '../../shared/model/deadline.ts';
import { HOUR } from '../../shared/model/time.ts';
import { createSecrets } from '../../shared/transport/secrets.ts';
import { pricedWatchdog } from '../report/priced-fleet.ts';
import { processOf } from '../rig/processes.ts';

const fleet = (instances, config) =>
  pricedWatchdog(instances, { priceList: { large: 12 }, interval: '20m', ...config });
const of = (owner, state, more) => ({ state, owner, ...more });

/** Every alert but the digest, as `cause: names`. */
const told = (watchdog) =>
  watchdog
    .alerts()
    .filter(({ kind }) => kind !== 'digest')
    .map(({ cause, targets }) => `${cause}: ${targets.map(({ name }) => name).join(' ')}`.trim());

describe('a quiet or stuck machine', () => {
  test.each(['enforce', 'dry-run'])('under %s is told of once a day, with all that its owner needs', async (mode) => {
    const watchdog = fleet({ a: of('nlp', 'quiet', { type: 'large' }) }, { scopes: [{ mode }] });
    await watchdog.sweepFor('4h');
    expect(told(watchdog)).toEqual([]);
    await watchdog.sweepFor('24h');
    expect(told(watchdog)).toEqual(['quiet: a']);
    const [alert] = watchdog.alerts('review');
    const [{ program, user }] = alert.targets[0].work;
    expect(messageLines(alert).slice(1)).toEqual([
      'To keep a machine for 12h, run on it: touch /tmp/lastcall-keep-$USER',
      '• a (owner nlp)',
      expect.stringMatching(/Why: quiet for 4h; (?!.*running)/),
      expect.stringContaining(`Running: ${program} (${user}, for `),
      '  Cost: about $12.00 an hour, $288.00 a day',
      ...(mode === 'dry-run' ? [expect.stringContaining('reap is refused')] : []),
      '  To end it: lastcall reap a --force',
      '  To hold it: lastcall hold a --for 3d',
    ]);
    await watchdog.sweepFor('20m');
    expect([told(watchdog), watchdog.calls()]).toEqual([['quiet: a', 'quiet: a'], []]);
    expect(watchdog.alerts('digest')).toMatchObject([
      {
        details: expect.arrayContaining([expect.stringMatching(/^Quiet and stuck .* \$288 a day/)]),
        targets: [{ name: 'a', work: [{ program }] }],
      },
    ]);
  });

  test('that is stuck is told of with the evidence', async () => {
    const watchdog = fleet({ a: { state: 'stuck' } });
    await watchdog.sweepFor('3h');
    expect(told(watchdog)).toEqual(['stuck: a']);
    expect(messageLines(watchdog.alerts('review')[0])[3]).toMatch(
      /Why: stuck for 1h; 1 GPU at 100%.* 120 of 700 W.* train\.py read and wrote nothing.*[^…]$/,
    );
  });

  test('under onQuiet: stop gets a warning instead', async () => {
    const watchdog = fleet({ a: { state: 'quiet' } }, { policy: { onQuiet: 'stop' } });
    await watchdog.sweepFor('6h');
    expect(told(watchdog)).toEqual(Array(3).fill('quiet stop: a'));
  });

  test('is not told of while it is held or protected, and is once the hold ends', async () => {
    const watchdog = fleet({ a: { state: 'quiet' }, b: { state: 'quiet', settings: { protect: true } } });
    await watchdog.sweep();
    await watchdog.run('hold', { target: 'a', for: '30h' });
    await watchdog.sweepFor('29h');
    expect(told(watchdog)).toEqual([]);
    await watchdog.sweepFor('2h');
    expect(told(watchdog)).toEqual(['quiet: a']);
  });

  test('is not told of again, nor as flapping, for a few lost probes or for another machine', async () => {
    const watchdog = fleet({ a: { state: 'quiet' }, b: { state: 'busy' } });
    await watchdog.sweepFor('5h');
    watchdog.instances.b.state = 'quiet';
    for (const state of ['refused', 'quiet', 'refused', 'quiet', 'refused', 'quiet']) {
      watchdog.instances.a.state = state;
      await watchdog.sweepFor('20m');
    }
    await watchdog.sweepFor('6h');
    expect(told(watchdog)).toEqual(['quiet: a', 'quiet: b']);
  });

  test('whose window never runs out is told of as flapping', async () => {
    const a = { state: 'quiet', onLook: () => (a.state = a.state === 'quiet' ? 'refused' : 'quiet') };
    const watchdog = fleet({ a });
    await watchdog.sweepFor('4h');
    expect(told(watchdog)).toEqual([]);
    await watchdog.sweepFor('2h');
    expect(told(watchdog)).toEqual(['flapping: a']);
  });

  test.each([
    ['idle', 'quiet', ['quiet: worker']],
    ['idle', 'stuck', ['stuck: worker']],
    ['quiet', 'quiet', ['quiet: head worker']],
    ['quiet', 'busy', []],
    ['quiet', 'stuck', ['stuck: worker']],
    ['busy', 'stuck', ['stuck: worker']],
  ])('in a group with a %s head and a %s worker', async (head, worker, expected) => {
    const watchdog = fleet({ head: of('nlp', head, { group: 'job' }), worker: of('nlp', worker, { group: 'job' }) });
    await watchdog.sweepFor('6h');
    expect([told(watchdog), watchdog.calls()]).toEqual([expected, []]);
  });
});

test('an idle warning names what will close', async () => {
  const watchdog = fleet({ a: { state: 'idle' } });
  const { observe } = watchdog.provider;
  const running = { processes: [processOf(['tmux'], { name: 'tmux: server' })], ports: [] };
  watchdog.provider.observe = async (looks) =>
    new Map([...(await observe(looks))].map(([id, seen]) => [id, { ...seen, running }]));
  await watchdog.sweepFor('2h');
  expect(messageLines(watchdog.alerts('warned')[0])).toContain("  Note: This will close: tmux's sessions.");
});

test.each([
  [['agent', 'agent', 'agent'], [expect.stringMatching(/background: \[agent\]$/)]],
  [['agent', 'agent', 'train.py'], []],
])('for quiet machines that run %j, doctor advises %j', async (programs, expected) => {
  const watchdog = fleet(Object.fromEntries(programs.map((program, n) => [`m${n}`, { state: 'quiet', program }])));
  const advice = async () =>
    (await watchdog.run('doctor')).findings.filter(({ check }) => check === 'background').map(({ fix }) => fix);
  expect(await advice()).toEqual(expected);
  await watchdog.sweep();
  expect(await advice()).toEqual(expected);
});

describe('owners', () => {
  test("one's dead sink repeats nothing to another, and is tried until it works", async () => {
    const watchdog = fleet({ a: of('nlp', 'refused'), b: of('vision', 'refused') });
    watchdog.engine.alerts.failingFor = ['vision'];
    const { errors } = await watchdog.sweepFor('3h');
    expect([told(watchdog), errors.length]).toEqual([['connection refused: a'], 1]);
    watchdog.engine.alerts.failingFor = [];
    await watchdog.sweepFor('3h');
    expect(told(watchdog)).toEqual(['connection refused: a', 'connection refused: b']);
  });

  test("one's many troubles do not crowd out another's", async () => {
    const many = Array.from({ length: 120 }, (_, n) => [`a${n}`, of('nlp', 'refused')]);
    const watchdog = fleet({ ...Object.fromEntries(many), b: of('vision', 'refused') });
    await watchdog.sweepFor('1h');
    expect(watchdog.alerts('blind')).toMatchObject([
      { omitted: 20, targets: expect.arrayContaining([expect.objectContaining({ name: 'b' })]) },
    ]);
  });

  test("a blocked group's alert has its members' owner", async () => {
    const abilities = { stop: { block: { code: 'cannot-stop', message: 'it is a spot instance' } } };
    const watchdog = fleet({
      a: of('nlp', 'idle', { group: 'job', abilities }),
      b: of('nlp', 'idle', { group: 'job' }),
    });
    await watchdog.sweepFor('3h');
    expect(watchdog.alerts('blocked')).toMatchObject([{ targets: [{ name: 'job', owner: 'nlp' }] }]);
  });

  test("it reaches each member's owner once, and waits for one whose sink is down", async () => {
    const abilities = { stop: { block: { code: 'cannot-stop', message: 'it is a spot instance' } } };
    const watchdog = fleet({
      a: of('nlp', 'idle', { group: 'job', abilities }),
      b: of('vision', 'idle', { group: 'job' }),
      c: of('vision', 'idle', { group: 'job' }),
    });
    const told = () => watchdog.alerts('blocked').flatMap(({ targets }) => targets);
    watchdog.engine.alerts.failingFor = ['vision'];
    await watchdog.sweepFor('2h');
    expect(told()).toMatchObject([{ name: 'job', owner: 'nlp' }]);
    watchdog.engine.alerts.failingFor = [];
    await watchdog.sweepFor('20m');
    expect(told()).toMatchObject([{ owner: 'nlp' }, { name: 'b', group: 'job', owner: 'vision' }]);
  });
});

describe('with real webhooks', () => {
  let server, posts, dead;
  beforeAll(async () => {
    server = createServer(async (request, response) => {
      const status = dead.includes(request.url) ? 404 : 200;
      if (request.method === 'POST') posts.push({ path: request.url, status, ...(await json(request)) });
      response.writeHead(status).end();
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
  });
  afterAll(() => server.close().closeAllConnections());

  const sink = (path) => ({ webhook: `http://127.0.0.1:${server.address().port}/${path}` });
  const taken = (path) => posts.filter((post) => post.path === path && post.status === 200);
  const kindsAt = (path) => taken(path).map(({ event }) => event.kind);
  /** The webhook of the owner `vision` answers 404. */
  function wired(instances, general, config) {
    [posts, dead] = [[], ['/vision']];
    const watchdog = fleet(instances, config);
    const { engine, clock } = watchdog;
    // Each alert would wait half a second of real time for others to join it.
    const { after } = clock;
    clock.after = (delay, callback) => after(delay <= 500 ? 0 : delay, callback);
    engine.alerts = createAlerts(
      { ...general, owners: { nlp: sink('nlp'), vision: sink('vision') } },
      { log: engine.log, secrets: createSecrets(), store: async () => engine.store },
    );
    return watchdog;
  }

  test('the operator hears once of one that answers 404, and no owner does', async () => {
    const watchdog = wired({ a: of('nlp', 'refused'), b: of('vision', 'refused') }, sink('all'));
    await watchdog.sweepFor('3h');
    const causesAt = (path) => taken(path).map(({ event }) => event.cause);
    expect(['/all', '/nlp'].map(causesAt)).toEqual([['connection refused', 'failing sink'], ['connection refused']]);
    expect(posts.at(-1).text).toMatch(/alerts\.owners\.vision\.webhook\n.*HTTP 404/);
  });

  test("one owner's 404 keeps only that owner's machine on, until it is mended", async () => {
    const watchdog = wired({ a: of('nlp', 'idle'), b: of('vision', 'idle'), c: of(undefined, 'idle') });
    await watchdog.sweepFor('3h');
    expect(watchdog.calls().sort()).toEqual(['stop a', 'stop c']);
    expect(kindsAt('/nlp')).toEqual(['warned', 'acted', 'confirmed']);
    expect(JSON.stringify(taken('/nlp'))).not.toMatch(/vision|404/);
    const { targets } = await watchdog.run('status');
    expect(targets.find(({ name }) => name === 'b').blocks).toMatchObject([{ code: 'undelivered-warning' }]);
    const { findings } = await watchdog.run('doctor');
    expect(findings).toContainEqual(
      expect.objectContaining({ check: 'alerts.owners.vision.webhook', state: 'failed' }),
    );
    dead = [];
    await watchdog.sweepFor('1h');
    expect([watchdog.calls().at(-1), kindsAt('/vision')]).toEqual(['stop b', ['warned', 'acted', 'confirmed']]);
  });

  test("in a group of two owners, one's 404 neither warns the other again nor is named to them", async () => {
    const watchdog = wired({ a: of('nlp', 'idle', { group: 'job' }), b: of('vision', 'idle', { group: 'job' }) });
    await watchdog.sweepFor('3h');
    expect([watchdog.calls(), kindsAt('/nlp')]).toEqual([[], ['warned', 'blocked']]);
    expect(JSON.stringify(taken('/nlp'))).not.toMatch(/vision|404/);
    dead = [];
    await watchdog.sweepFor('1h');
    expect(watchdog.calls().sort()).toEqual(['stop a', 'stop b']);
    expect(kindsAt('/nlp')).toEqual(['warned', 'blocked', 'acted', 'confirmed']);
  });

  test('an action that works on a retry is told of once, when it has', async () => {
    const a = of('nlp', 'idle', { onAct: () => ({ state: 'failed', message: 'access denied' }) });
    const watchdog = wired({ a });
    await watchdog.sweepFor('2h');
    expect(kindsAt('/nlp')).toEqual(['warned', 'blocked']);
    delete a.onAct;
    await watchdog.sweepFor('2h');
    expect(kindsAt('/nlp')).toEqual(['warned', 'blocked', 'acted', 'confirmed']);
  });
});

describe('a scope', () => {
  const scoped = (instances) => fleet(instances, { scopes: [{ team: 'ml' }] });
  const ml = (more) => ({ state: 'busy', team: 'ml', ...more });
  async function raisesAlarm({ engine, clock }) {
    const { blindScopes } = await sweep(engine, { send: async () => {} }, Deadline.after(clock, HOUR));
    return blindScopes.length > 0;
  }

  test('that has never matched is told of daily, until it does', async () => {
    const watchdog = scoped({ a: ml({ team: 'nl' }) });
    await watchdog.sweepFor('1h');
    expect([told(watchdog), await raisesAlarm(watchdog)]).toEqual([[], false]);
    await watchdog.sweepFor('25h');
    expect([told(watchdog), await raisesAlarm(watchdog)]).toEqual([['no targets:', 'no targets:'], true]);
    watchdog.instances.a.team = 'ml';
    await watchdog.sweepFor('25h');
    expect([told(watchdog).length, await raisesAlarm(watchdog)]).toEqual([2, false]);
  });

  test('whose targets have ended is not, unless it is then changed', async () => {
    const watchdog = scoped({ a: ml() });
    await watchdog.sweep();
    watchdog.instances.a.power = 'off';
    await watchdog.sweepFor('3h');
    expect([told(watchdog), await raisesAlarm(watchdog)]).toEqual([[], false]);
    watchdog.scope.selection = 'with a typo';
    await watchdog.sweepFor('2h');
    expect(told(watchdog)).toEqual(['no targets:']);
  });

  test('that a renamed tag has emptied is told of daily, until its targets end', async () => {
    const watchdog = scoped({ a: ml() });
    await watchdog.sweep();
    watchdog.instances.a.team = 'ai';
    await watchdog.sweepFor('25h');
    expect([told(watchdog), await raisesAlarm(watchdog)]).toEqual([Array(2).fill('left the scope: a'), true]);
    watchdog.instances.a.power = 'off';
    await watchdog.sweepFor('25h');
    expect([told(watchdog).length, await raisesAlarm(watchdog)]).toEqual([2, false]);
  });

  test('that one target of several has left is told of once', async () => {
    const watchdog = scoped({ a: ml(), b: ml() });
    await watchdog.sweep();
    watchdog.instances.a.team = 'ai';
    await watchdog.sweepFor('50h');
    expect([told(watchdog), await raisesAlarm(watchdog)]).toEqual([['left the scope: a'], false]);
  });

  test('that loses a target to another scope is not', async () => {
    const watchdog = fleet({ a: ml(), b: ml({ team: 'ai' }) }, { scopes: [{ team: 'ml' }, { name: 'rest' }] });
    await watchdog.sweep();
    watchdog.instances.a.team = 'ai';
    await watchdog.sweepFor('2h');
    expect(told(watchdog)).toEqual([]);
  });

  test('whose hosts file is emptied is told of, but for hosts that had fallen silent', async () => {
    const watchdog = scoped({ on: ml({ kind: 'host' }), off: ml({ kind: 'host', state: 'silent' }) });
    await watchdog.sweep();
    for (const host of Object.values(watchdog.instances)) host.power = 'not in the file';
    await watchdog.sweepFor('2h');
    expect([told(watchdog), await raisesAlarm(watchdog)]).toEqual([['left the scope: on'], true]);
  });
});
