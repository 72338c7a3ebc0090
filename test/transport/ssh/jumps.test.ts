import { connect } from 'node:net';
import { Duplex, PassThrough } from 'node:stream';
import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals';
import { SECOND } from '../../../shared/model/time.ts';
import { JUMP_ANSWERS_WITHIN, JUMP_KEPT_IDLE } from '../../../shared/transport/ssh/jump-pool.ts';
import { freePort } from '../../rig/ports.ts';
import { makeKey, startFleet, startSshd } from '../../rig/sshd.ts';
import { startStalling } from '../../rig/stalling.ts';
import { describeWith, LONG } from '../../rig/suite.ts';
import { until } from '../../rig/wait.ts';
import { addressOf, closeClients, newClient, OK, steppedClock, unseen } from './harness.ts';

const timeout = 10 * SECOND;
const logins = (server) => server.log().match(/Accepted publickey/g)?.length ?? 0;
const tunnelTo = ({ host, port }) => ({
  name: 'default/pod',
  open: async () => connect({ host, port, noDelay: true }),
});

describeWith('sshd')('jump hosts and tunnels', () => {
  const servers = [];
  const kept = async (starting) => servers[servers.push(await starting) - 1];
  const count = LONG ? 200 : 48;
  let fleet;
  beforeAll(async () => {
    fleet = await startFleet({ count, config: ['MaxStartups 100'] });
  });
  afterEach(() => Promise.all([closeClients(), ...servers.splice(0).map((server) => server.stop())]));
  afterAll(() => fleet.stop());

  const startJump = (options) => kept(startSshd({ key: fleet.key, hostKeys: fleet.hostKeys, ...options }));
  const via = (jump, target = fleet.addresses[0]) => ({
    ...addressOf(target),
    identity: fleet.identity,
    jump: jump && addressOf(jump),
  });

  test(`${count} hosts behind a jump host with the default MaxStartups all answer, over one connection`, async () => {
    const jump = await startJump();
    const client = newClient();
    const command = 'echo $SSH_CONNECTION';
    const results = await Promise.all(fleet.addresses.map((target) => client.run(via(jump, target), { command })));
    expect(results.map(({ stdout, failure }) => failure ?? stdout.split(' ')[2])).toEqual(
      fleet.addresses.map(({ host }) => host),
    );
    expect(logins(jump)).toBe(1);
    expect([...client.pins]).toEqual([[`127.0.0.1:${jump.port}`, jump.hostKeys[0].hostKey]]);
    await client.close();
    await until('the jump connection to close', () => jump.pids().length === 1);
  });

  test.each(['directly', 'behind a jump host'])(
    'stalled hosts cost the rest nothing and all one timeout, %s',
    async (way) => {
      const jump = way === 'directly' ? undefined : await startJump();
      const stalling = await Promise.all([1, 2, 3].map(() => kept(startStalling('auth'))));
      const clock = steppedClock();
      const client = newClient();
      const run = (target) => client.run(via(jump, target), { timeout, clock });
      const stalled = stalling.map(run);
      expect(await Promise.all(fleet.addresses.slice(0, 33).map(run))).toMatchObject(Array(33).fill(OK));
      await until('the stalls', () => stalling.every(({ authMethods }) => authMethods.length > 0));
      clock.pass(timeout);
      expect(await Promise.all(stalled)).toMatchObject(Array(3).fill({ failure: { kind: 'stalled', phase: 'auth' } }));
      await until('their sockets to close', () => stalling.every((server) => server.openSockets() === 0));
    },
  );

  test('the same stall is unseen when the jump host has frozen, and the next run reopens the connection', async () => {
    const [jump, target] = [await startJump(), await kept(startStalling('auth'))];
    const clock = steppedClock();
    const client = newClient();
    const result = client.run(via(jump, target), { timeout, clock });
    await until('the key to be offered', () => target.authMethods.length > 0);
    jump.signal('SIGSTOP');
    clock.pass(timeout);
    await new Promise(setImmediate);
    clock.pass(JUMP_ANSWERS_WITHIN);
    expect(await result).toMatchObject(unseen('jump host lost'));
    jump.signal('SIGCONT');
    expect(await client.run(via(jump), { clock })).toMatchObject(OK);
  });

  test('a stall before the banner, behind a jump host or a tunnel, is unseen', async () => {
    const [jump, target] = [await startJump(), await kept(startStalling('banner'))];
    const clock = steppedClock();
    const routes = [via(jump, target), { ...via(undefined, target), tunnel: tunnelTo(target) }];
    const results = routes.map((route) => newClient().run(route, { timeout, clock }));
    await until('both connections', () => target.connections === 2);
    clock.pass(timeout);
    expect(await Promise.all(results)).toMatchObject([
      unseen('no answer through the jump host'),
      unseen('tunnel stalled'),
    ]);
    await until('the sockets to close', () => target.openSockets() === 0);
  });

  test('a jump host that stalls costs one timeout for all its targets, and is tried again later', async () => {
    const jump = await kept(startStalling('auth'));
    const clock = steppedClock();
    const client = newClient();
    const run = (target) => client.run(via(jump, target), { timeout, clock });
    const results = fleet.addresses.map(run);
    await until('the key to be offered', () => jump.authMethods.length > 0);
    clock.pass(timeout);
    expect(await Promise.all(results)).toMatchObject(Array(count).fill(unseen('jump host stalled', 'in auth')));
    expect(await run()).toMatchObject(unseen('jump host stalled'));
    expect(jump.connections).toBe(1);

    jump.fault = 'password';
    clock.pass(3 * timeout);
    expect(await run()).toMatchObject(unseen('jump host: password required'));
  });

  test('a jump connection is reopened after it broke, or lay idle', async () => {
    const jump = await startJump();
    const client = newClient();
    expect(await client.run(via(jump))).toMatchObject(OK);
    for (const pid of jump.pids().slice(1)) process.kill(pid, 'SIGKILL');
    expect(await client.run(via(jump))).toMatchObject(OK);
    await client.close();

    const clock = steppedClock();
    await client.run(via(jump), { clock });
    clock.leap(JUMP_KEPT_IDLE);
    expect(await client.run(via(jump), { clock })).toMatchObject(OK);
    await until('four logins', () => logins(jump) === 4);
  });

  test('a jump host that dies in mid-command leaves the target unseen', async () => {
    const [jump, target] = [await startJump(), await kept(startStalling('auth'))];
    const result = newClient().run(via(jump, target));
    await until('the key to be offered', () => target.authMethods.length > 0);
    await jump.stop();
    expect(await result).toMatchObject(unseen('jump host lost'));
  });

  test('a closed port is refused on the target, and unseen on the jump host', async () => {
    const jump = await startJump();
    const closed = { host: '127.0.0.1', port: await freePort(), user: 'test' };
    expect((await newClient().run(via(jump, closed))).failure.kind).toBe('refused');
    expect(await newClient().run(via(closed))).toMatchObject(unseen('jump host unreachable', `:${closed.port}`));
  });

  test('a jump host that forbids forwarding is named, with the fix', async () => {
    const jump = await startJump({ config: ['AllowTcpForwarding no'] });
    expect(await newClient().run(via(jump))).toMatchObject(
      unseen('jump host forbids forwarding', 'AllowTcpForwarding'),
    );
  });

  test('a chain logs in to each hop once, with the key of that hop', async () => {
    const [outer, inner] = [await startJump({ listen: [{ host: '::1' }] }), await startJump({ key: makeKey() })];
    const jump = { ...addressOf(inner), identityFiles: [inner.key.file], jump: addressOf(outer) };
    const client = newClient();
    const results = fleet.addresses.slice(0, 3).map((target) => client.run({ ...via(inner, target), jump }));
    expect(await Promise.all(results)).toMatchObject([OK, OK, OK]);
    expect([logins(outer), logins(inner)]).toEqual([1, 1]);
    expect([...client.pins.keys()]).toEqual([`[::1]:${outer.port}`, `127.0.0.1:${inner.port}`]);
  });

  test("a jump host's changed key stops the login until it is repinned", async () => {
    const jump = await startJump();
    const server = `127.0.0.1:${jump.port}`;
    const client = newClient({ pins: new Map([[server, makeKey().hostKey]]) });
    expect(await client.run(via(jump))).toMatchObject(
      unseen('jump host: host key changed', `lastcall repin ${server}`),
    );
    expect(logins(jump)).toBe(0);
    client.pins.clear();
    expect(await client.run(via(jump))).toMatchObject(OK);
  });

  test('a jump host that gained another kind of key is still known by the pinned one', async () => {
    const old = makeKey({ type: 'ecdsa' });
    const jump = await startJump({ hostKeys: [old, ...fleet.hostKeys] });
    const pins = new Map([[`127.0.0.1:${jump.port}`, old.hostKey]]);
    expect(await newClient({ pins }).run(via(jump))).toMatchObject(OK);
  });

  test('a store that fails keeps the jump host from being trusted', async () => {
    const jumpKeys = { pin: () => Promise.reject(new Error('throttled')) };
    expect(await newClient({ jumpKeys }).run(via(await startJump()))).toMatchObject(unseen('jump host: store failed'));
  });

  test('a tunnel carries the first hop, and a jump host at its end is not pinned', async () => {
    const jump = await startJump();
    const client = newClient();
    const tunnel = tunnelTo(jump);
    const pod = { ...addressOf(jump), port: 1 };
    expect(await client.run({ ...via(undefined, pod), tunnel })).toMatchObject(OK);
    expect(await client.run({ ...via(pod), tunnel })).toMatchObject(OK);
    expect(client.pins.size).toBe(0);
  });

  test('a tunnel that fails is unseen, and one that opens too late is closed', async () => {
    const run = (open, options) => newClient().run({ ...via(), tunnel: { name: 'default/pod', open } }, options);
    expect(await run(() => Promise.reject(new Error('403')))).toMatchObject(unseen('tunnel failed', '403'));
    const ended = async () => Duplex.from({ readable: new PassThrough().end(), writable: new PassThrough() });
    expect(await run(ended)).toMatchObject(unseen('connection dropped', 'default/pod'));

    const [clock, late] = [steppedClock(), new PassThrough()];
    let opened;
    const result = run(() => new Promise((resolve) => (opened = resolve)), { timeout, clock });
    await until('the tunnel to be asked for', () => opened);
    clock.pass(timeout);
    expect(await result).toMatchObject(unseen('tunnel stalled', 'timed out in connect'));
    opened(late);
    await until('the late stream to close', () => late.destroyed);
  });
});
