// What only `ssh.client: openssh` does. timeouts.test.ts holds both clients to the same failures.
import { execFileSync } from 'node:child_process';
import { closeSync, constants, existsSync, openSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { once } from 'node:events';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals';
import { createJumpHosts } from '../../../shared/machines/jump-hosts.ts';
import { cliFile } from '../../rig/cli.ts';
import { startMachines } from '../../rig/machines.ts';
import { freePort } from '../../rig/ports.ts';
import { scratchFolder } from '../../rig/scratch.ts';
import { makeKey, startSshd } from '../../rig/sshd.ts';
import { startStalling } from '../../rig/stalling.ts';
import { describeWith, inLongRun } from '../../rig/suite.ts';
import { until } from '../../rig/wait.ts';
import { startWatchdog } from '../../rig/watchdog.ts';
import { ample } from '../../machines/support.ts';
import { addressOf, closeClients, newClient, OK, steppedClock, unseen } from './harness.ts';

const TIMEOUT = 60_000;
const configOf = (text) => join(scratchFolder({ config: `${text}\nHost *\nIdentityAgent none\n` }), 'config');
const knownHosts = (...servers) =>
  join(
    scratchFolder({
      known: servers.map((each) => `[${each.host}]:${each.port} ${each.hostKeys[0].publicKey}\n`).join(''),
    }),
    'known',
  );
const certify = (authority, key, ...options) =>
  execFileSync('ssh-keygen', ['-q', '-s', authority.file, '-I', 'test', ...options, `${key.file}.pub`]);
const isRunning = (pid) => existsSync(`/proc/${pid}`) && !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));

describeWith('sshd', 'namespaces')("the system's ssh", () => {
  const started = [];
  const kept = async (starting) => started[started.push(await starting) - 1];
  let server, door, authority, doorBlock;
  beforeAll(async () => {
    authority = makeKey();
    const hostKeys = [makeKey(), makeKey({ type: 'ecdsa' })];
    certify(authority, hostKeys[0], '-h', '-n', '127.0.0.1');
    server = await kept(startSshd({ hostKeys, config: [`HostCertificate ${hostKeys[0].file}-cert.pub`] }));
    door = await kept(startSshd({ key: server.key }));
    doorBlock = `Host door\nHostName ${door.host}\nPort ${door.port}\nIdentityFile ${door.key.file}\nUserKnownHostsFile ${knownHosts(door)}\n`;
  });
  afterEach(closeClients);
  afterAll(() => Promise.all(started.map((each) => each.stop())));

  const routeTo = (to, config = '', rest = {}) => ({
    ...addressOf(to),
    identity: { ...server.identity, client: 'openssh', configFile: configOf(config) },
    ...rest,
  });

  /** Lets the timeout run out once ssh has got as far as `reached` says. */
  async function timedOut(route, reached) {
    const clock = steppedClock();
    const result = newClient().run(route, { timeout: TIMEOUT, clock });
    await until('ssh to get there', reached);
    clock.pass(TIMEOUT);
    return result;
  }

  test('hosts of an ssh config that need a certificate and a ProxyCommand are judged, and refused without it', async () => {
    const [machine] = await kept(startMachines([{ sshd: { config: [`TrustedUserCAKeys ${authority.file}.pub`] } }]));
    const [signed, unsigned] = [makeKey(), makeKey()];
    certify(authority, signed, '-n', machine.user);
    const block = (name, key) =>
      `Host ${name}\nHostName ${machine.host}\nPort ${machine.port}\nUser ${machine.user}\nIdentityFile ${key.file}\nProxyCommand ssh -F ${configOf(doorBlock)} -W %h:%p door\n`;
    const file = configOf(block('GPU1', signed) + block('gpu2', unsigned) + doorBlock.replace(/Port \d+/, 'Port 1'));
    const config = (client) => ({ ssh: { client, timeout: '60s' }, scopes: [{ name: 'lab', hosts: { file } }] });
    const watchdog = await kept(startWatchdog(config('openssh')));
    expect(
      (await watchdog.sweep()).targets.map(({ label, verdict, reasons }) => [label, verdict, reasons[0]]).sort(),
    ).toEqual([
      ['gpu1', 'idle', expect.any(String)],
      ['gpu2', 'unknown', expect.stringContaining('Permission denied')],
    ]);
    await watchdog.configure(config('builtin'));
    expect(JSON.stringify((await watchdog.sweep()).refused)).toMatch(/gpu1 is refused.*ssh.client: openssh/);
  });

  test('a host that only the ssh config makes a jump host is never ended, and the same host is without that', async () => {
    const blocks = async (way) => {
      // Not read by lastcall itself, as ~/.ssh/config is not.
      const identity = { client: 'openssh', identityFiles: [], configFile: configOf(`Host gpu\n${way}\n${doorBlock}`) };
      const client = newClient({ jumpKeys: { pin: async (_, key) => key, pinned: async () => undefined } });
      const chain = { host: 'gpu', port: 22, user: 'me', identity };
      const jumpHosts = createJumpHosts(async () => [chain], client.hostKeys);
      const checked = [door, server].map((each) => {
        const route = { ...addressOf(each), identity, hostKey: each.hostKeys[0].hostKey };
        return jumpHosts.protect({}, { route, timeout: TIMEOUT }, ample());
      });
      return (await Promise.all(checked)).map(({ abilities }) => abilities?.stop.block.code);
    };
    expect(await blocks('ProxyJump door')).toEqual(['in-use', undefined]);
    expect(await blocks('ProxyCommand nc %h %p')).toEqual([undefined, undefined]);
  });

  test('the jump host that a run went through is known without asking again', async () => {
    const route = routeTo(server, `Host ${server.host}\nProxyJump door\n${doorBlock}`);
    const client = newClient();
    expect(await client.run(route)).toMatchObject(OK);
    writeFileSync(route.identity.configFile, doorBlock);
    const chains = await (await client.hostKeys()).configuredFor([route], TIMEOUT, ample());
    expect(chains).toMatchObject([{ jump: { host: door.host, port: door.port } }]);
  });

  test.each([
    ['ProxyJump me@outer:2,inner', ['me@outer:2', 'root@inner.test:22']],
    ['ProxyJump deep', ['root@inner.test:22', 'root@deep:22']],
    ['ProxyJump door.%h', ['root@door.gpu:22']],
    ['ProxyCommand exec /usr/bin/ssh -qW %h:%p -i "a key" -F ~config -l me inner -p2', ['me@inner.test:2']],
    ['ProxyCommand ssh -F ~config -o Port=2 -J inner me@outer nc %h %p', ['me@outer:2', 'root@inner.test:22']],
    ['ProxyCommand ssh -F ~config -W %h:%p fd00::1:2', ['root@fd00::1:2:22']],
    ['ProxyCommand ssh 2>&1 -F ~config -i $(ls key) -i k* -W %h:%p me@outer', ['me@outer:22']],
    ['ProxyCommand tsh proxy ssh %r@%h:%p', []],
  ])('%s is known to lead through %j, with nothing dialled', async (way, expected) => {
    const others = 'Host inner\nHostName inner.test\nHost deep\nProxyJump inner\nHost *\nUser root';
    const route = routeTo(
      { host: 'gpu', port: 22, user: 'me' },
      `Host gpu\n${way.replace('~config', configOf(others))}\n${others}`,
    );
    const hostKeys = await newClient().hostKeys();
    const jumps = hostKeys.jumpsOn(await hostKeys.configuredFor([route], TIMEOUT, ample()));
    expect(jumps.map(({ user, host, port }) => `${user}@${host}:${port}`).sort()).toEqual(expected.toSorted());
  });

  test('a host key is pinned as the built-in client pins it, and no command runs on another', async () => {
    const client = newClient();
    const [first, second] = server.hostKeys.map(({ hostKey }) => hostKey);
    const route = routeTo(server, 'StrictHostKeyChecking no\nNoHostAuthenticationForLocalhost yes');
    expect(await client.run(route)).toMatchObject({ ...OK, hostKey: first });
    for (const hostKey of [first, second])
      expect(await client.run({ ...route, hostKey })).toMatchObject({ ...OK, hostKey });
    const refused = await client.run({ ...route, hostKey: authority.hostKey }, { command: 'touch ~/ran' });
    expect(refused).toMatchObject(unseen('host key changed', `to ${first}`));
    expect([refused.hostKey, existsSync(join(server.home, 'ran'))]).toEqual([undefined, false]);
  });

  test('with knownHostsFile, a host certificate admits a host, and nothing else does', async () => {
    const knownHostsFile = join(
      scratchFolder({ 'a 100% b': `@cert-authority * ${authority.publicKey}\n` }),
      'a 100% b',
    );
    expect(await newClient().run(routeTo(server, '', { knownHostsFile }))).toEqual({ ...OK, stderr: '' });
    expect(await newClient().run(routeTo(door, '', { knownHostsFile }))).toMatchObject(unseen('host key not listed'));
  });

  test("the config's commands, forwarding and masters have no effect, and the user's own master lives on", async () => {
    const folder = scratchFolder();
    const sharing = `Host *\nControlMaster auto\nControlPath ${folder}/%p\nControlPersist 60\n`;
    const meddling = `PermitLocalCommand yes\nLocalCommand touch ${folder}/local\nRemoteCommand echo theirs\nRequestTTY force\nForwardAgent yes\nRemoteForward 127.0.0.1:${door.port} 127.0.0.1:1\nExitOnForwardFailure yes`;
    const inner = configOf(doorBlock + sharing);
    for (const way of ['ProxyJump door', `ProxyCommand ssh -F ${inner} -W %h:%p door`]) {
      const route = routeTo(server, `Host ${server.host}\n${way}\n${doorBlock}${sharing}${meddling}`);
      expect(await newClient().run(route, { command: 'test -t 0 || echo ok$SSH_AUTH_SOCK' })).toMatchObject(OK);
      expect(readdirSync(folder)).toEqual([]);
    }
    const own = (...args) => execFileSync('ssh', ['-F', inner, ...args], { stdio: 'ignore' });
    own('door', 'true');
    try {
      expect(
        await newClient().run(routeTo(server, `Host ${server.host}\nProxyJump door\n${doorBlock}${sharing}`)),
      ).toMatchObject(OK);
      own('-O', 'check', 'door');
    } finally {
      own('-O', 'exit', 'door');
    }
  });

  inLongRun(test)(
    "two of lastcall's own jump hosts get its key, show their host keys, and pass a refusal on",
    async () => {
      const jump = { ...addressOf(server), jump: addressOf(door) };
      const known = `UserKnownHostsFile ${knownHosts(door, server)}`;
      const client = newClient();
      expect(await client.run(routeTo(door, known, { jump }))).toMatchObject(OK);
      const closed = { ...addressOf(door), port: await freePort() };
      expect((await client.run(routeTo(closed, known, { jump }))).failure).toMatchObject({ kind: 'refused' });
      const behindClosed = routeTo(server, known, { jump: { ...closed, jump: addressOf(door) } });
      expect(await client.run(behindClosed)).toMatchObject(unseen('proxy failed'));

      const hostKeys = await client.hostKeys();
      const [inner] = hostKeys.jumpsOn([routeTo(door, known, { jump })]);
      expect((await hostKeys.ofJump(inner, TIMEOUT, ample())).keys).toContain(server.hostKeys[0].hostKey);
    },
  );

  test('a proxy that stalls is no hung host, cannot prompt, and leaves no process', async () => {
    const folder = scratchFolder();
    const proxy = `(: </dev/tty) 2>/dev/null && touch ${folder}/tty; sleep 600 & echo $! $$ $PPID $SSH_ASKPASS_REQUIRE >${folder}/said; wait`;
    writeFileSync(join(folder, 'proxy'), proxy);
    const said = () => readFileSync(join(folder, 'said'), 'utf8').trim().split(' ');
    const result = await timedOut(routeTo(server, `ProxyCommand sh ${folder}/proxy`), () => said().length === 4);
    expect(result.failure.kind).toBe('unseen');
    expect([said()[3], existsSync(join(folder, 'tty'))]).toEqual(['never', false]);
    await until('all three to end', () => !said().slice(0, 3).some(isRunning));
  });

  test('a stall behind a jump host, or in the agent, is no hung host either', async () => {
    const stalling = await kept(startStalling('auth'));
    const behind = routeTo(stalling, `Host ${stalling.host}\nProxyJump door\n${doorBlock}`);
    expect(await timedOut(behind, () => stalling.authMethods.includes('publickey'))).toMatchObject(
      unseen('no answer through the proxy'),
    );

    let asked = false;
    const agent = createServer((socket) => socket.on('error', () => {}).on('data', () => (asked = true)));
    const socket = join(scratchFolder(), 'agent');
    await once(agent.listen(socket), 'listening');
    const result = await timedOut(routeTo(server, `IdentityAgent ${socket}`), async () => asked && nextTurn(true));
    agent.close();
    expect(result).toMatchObject(unseen('ssh waited on this machine'));
  });

  test('a wait for its own keys, before the banner, is no hung host', async () => {
    const pipe = join(scratchFolder(), 'pipe');
    execFileSync('mkfifo', [pipe]);
    let writer;
    // This fails until ssh has opened the other end.
    const isRead = () => (writer = openSync(pipe, constants.O_WRONLY | constants.O_NONBLOCK));
    const result = await timedOut(routeTo(server, `CertificateFile ${pipe}`), async () => isRead() && nextTurn(true));
    closeSync(writer);
    expect(result).toMatchObject(unseen('ssh waited on this machine', 'in connect'));
  });

  test('a temporary key logs in, and its file is gone afterwards', async () => {
    const identity = { identityFiles: [], agent: false, client: 'openssh', configFile: configOf('') };
    const folder = scratchFolder();
    const before = process.env.TMPDIR ?? tmpdir();
    process.env.TMPDIR = folder;
    const route = { ...addressOf(server), identity, provisionKey: async () => server.key.privateKey };
    expect(
      await newClient()
        .run(route)
        .finally(() => (process.env.TMPDIR = before)),
    ).toMatchObject(OK);
    expect(readdirSync(folder)).toEqual([]);
  });

  test('"lastcall connect" as a ProxyCommand wakes nothing for a probe', async () => {
    const config = `ProxyCommand ${process.execPath} ${cliFile()} --config /nonexistent connect %n %p`;
    expect(await newClient().run(routeTo(server, config))).toMatchObject(unseen('proxy failed', 'must not wake'));
  });

  test('a key with a passphrase is not asked for', async () => {
    const identityFiles = [makeKey({ passphrase: 'secret' }).file];
    const route = routeTo(server);
    expect(await newClient().run({ ...route, identity: { ...route.identity, identityFiles } })).toMatchObject(
      unseen('wrong key or user', 'never prompts'),
    );
  });

  test.each([
    { host: '-oProxyCommand=id' },
    { host: '`id`' },
    { user: 'a$b' },
    { user: '-x' },
    { jump: { host: 'a;id', port: 22, user: 'a' } },
  ])('%j never reaches ssh', async (odd) =>
    expect(await newClient().run(routeTo(server, 'ProxyCommand false', odd))).toMatchObject(unseen('unsafe name')),
  );
});
