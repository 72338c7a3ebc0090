import { execFileSync, spawn } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals';
import { SECOND } from '../../../shared/model/time.ts';
import { parsePrivateKey } from '../../../shared/transport/ssh/keyring.ts';
import { scratchFolder } from '../../rig/scratch.ts';
import { makeKey, startSshd } from '../../rig/sshd.ts';
import { describeWith } from '../../rig/suite.ts';
import { until } from '../../rig/wait.ts';
import { closeClients, newClient, OK, steppedClock, unseen } from './harness.ts';

const saved = (text) => join(scratchFolder({ file: text }), 'file');

describeWith('sshd')('logging in to OpenSSH', () => {
  let server, stranger;
  const servers = [];
  beforeAll(async () => {
    const listen = [{ host: '127.0.0.1' }, { host: '127.0.0.1' }, { host: '::1' }];
    const hostKeys = [makeKey(), makeKey({ type: 'ecdsa' }), makeKey({ type: 'rsa', options: ['-b', '2048'] })];
    server = await startSshd({ listen, hostKeys, config: ['MaxAuthTries 2'] });
    stranger = makeKey();
  });
  afterEach(() => {
    delete process.env.SSH_AUTH_SOCK;
    return Promise.all([closeClients(), ...servers.splice(0).map((each) => each.stop())]);
  });
  afterAll(() => server.stop());

  const using = (identityFiles, more) => ({ ...server.route, identity: { identityFiles, agent: false, ...more } });
  const authorize = (line) => writeFileSync(join(server.folder, 'authorized_keys'), `${line}\n`, { flag: 'a' });
  const check = (identityFiles, more) => newClient().checkIdentity(using(identityFiles, more).identity);

  test('a command gets its input, and gives both outputs, its status and the host key', async () => {
    const result = await newClient().run(server.route, { command: 'sh -s', stdin: 'echo é; echo b >&2; exit 3' });
    expect(result).toEqual({
      stdout: 'é\n',
      stderr: 'b\n',
      exitStatus: 3,
      greeted: true,
      started: true,
      hostKey: server.hostKeys[0].hostKey,
    });
  });

  test('a status that comes after the end of the output is waited for', async () => {
    const result = await newClient().run(server.route, { command: 'exec >&- 2>&-; sleep 0.1; exit 3' });
    expect(result.exitStatus).toBe(3);
  });

  test('an encrypted key needs no passphrase where an agent may hold it', async () => {
    const { file } = makeKey({ passphrase: 'open sesame' });
    await expect(check([file], { agent: true })).rejects.toThrow('is encrypted');
    process.env.SSH_AUTH_SOCK = join(scratchFolder(), 'agent');
    await expect(check([file], { agent: true })).resolves.toBeUndefined();
  });

  test('a command that is killed is cut off', async () => {
    const result = await newClient().run(server.route, { command: 'echo a; kill -9 $$' });
    expect(result).toMatchObject({ stdout: 'a\n', ...unseen('cut-off output', 'SIGKILL') });
  });

  test('several ports on one address, IPv6 and a name each reach their own listener', async () => {
    const client = newClient();
    for (const address of [...server.addresses, { ...server.addresses[0], host: 'localhost' }]) {
      const { stdout } = await client.run({ ...server.route, ...address }, { command: 'echo $SSH_CONNECTION' });
      expect(stdout).toMatch(new RegExp(` ${address.port}\n$`));
    }
  });

  test('a connection dropped under MaxStartups is tried again', async () => {
    const full = await startSshd({ key: server.key, hostKeys: server.hostKeys, config: ['MaxStartups 1'] });
    servers.push(full);
    const squatter = connect(full.port, full.host).on('error', () => {});
    await once(squatter, 'data');
    const result = newClient().run(full.route);
    await until('a drop', () => full.log().includes('past MaxStartups'));
    squatter.destroy();
    expect(await result).toMatchObject(OK);
  });

  test('a wrong key or user is unseen', async () => {
    expect(await newClient().run(using([stranger.file]))).toMatchObject(unseen('wrong key or user', stranger.file));
    expect(await newClient().run({ ...server.route, user: 'no-such-user' })).toMatchObject(unseen('wrong key or user'));
  });

  test('more keys than MaxAuthTries are all tried, and the one that worked goes first next time', async () => {
    const route = using([stranger.file, makeKey().file, makeKey().file, '/no/such/key', server.key.file]);
    const client = newClient();
    expect(await client.run(route)).toMatchObject(OK);
    const before = server.log().length;
    expect(await client.run(route)).toMatchObject(OK);
    expect(server.log().slice(before)).not.toContain('Failed publickey');
  });

  test.each([
    ['ed25519', []],
    ['ecdsa', ['-b', '521']],
    ['ecdsa', ['-m', 'PEM']],
    ['ecdsa', ['-b', '384', '-m', 'PKCS8']],
    ['rsa', ['-b', '2048']],
    ['rsa', ['-b', '2048', '-m', 'PKCS8']],
  ])('an encrypted %s key %j works as saved on Windows, with its passphrase only', async (type, options) => {
    const key = makeKey({ type, options, passphrase: 'open sesame' });
    authorize(key.publicKey);
    const file = saved(`\uFEFF${key.privateKey.replaceAll('\n', '\r\n')}\r\n`);
    const client = newClient({ parameters: { 'ssm:/pass': 'open sesame' } });
    expect(await client.run(using([file], { passphrase: 'ssm:/pass' }))).toMatchObject(OK);
    await expect(check([file], { passphrase: 'ssm:/pass' })).resolves.toBeUndefined();
    await expect(check([file])).rejects.toThrow(
      `key ${file} is encrypted; set ssh.passphrase, or load it into the agent.`,
    );
    await expect(check([file], { passphrase: 'hunter2' })).rejects.toThrow(
      new Error(`key ${file} cannot be opened with this passphrase; correct ssh.passphrase.`),
    );
  });

  test('a provisioned Ed25519 key in PKCS#8 works, and files stand in when provisioning fails', async () => {
    const text = generateKeyPairSync('ed25519').privateKey.export({ type: 'pkcs8', format: 'pem' });
    const provisionKey = async () => (
      authorize(`ssh-ed25519 ${parsePrivateKey(text).getPublicSSH().toString('base64')}`),
      text
    );
    expect(await newClient().run({ ...using([]), provisionKey })).toMatchObject(OK);
    const denied = () => Promise.reject(new Error('AccessDenied'));
    expect(await newClient().run({ ...using([]), provisionKey: denied })).toMatchObject(
      unseen('no usable key', 'AccessDenied'),
    );
    expect(await newClient().run({ ...server.route, provisionKey: denied })).toMatchObject(OK);
  });

  test('a file that is no private key is named, with the cause and the fix', async () => {
    execFileSync('ssh-keygen', ['-q', '-s', server.key.file, '-I', 'test', `${stranger.file}.pub`]);
    for (const [file, cause] of [
      [`${stranger.file}.pub`, 'is a public key'],
      [`${stranger.file}-cert.pub`, 'is a certificate'],
      [saved(stranger.privateKey.slice(0, 200)), 'is not a whole private key'],
      [saved('PuTTY-User-Key-File-3: ssh-ed25519'), 'is a PuTTY key; convert it'],
      [saved(''), 'is empty'],
      [saved('x'.repeat(70_000)), 'is larger than 64 KiB'],
      [server.folder, 'is not a regular file'],
      ['/no/such/key', 'does not exist'],
    ]) {
      const message = expect.stringContaining(`key ${file} ${cause}`);
      await expect(check([file])).rejects.toMatchObject({ name: 'UsageError', message });
    }
    await expect(check([stranger.privateKey])).rejects.toThrow(/^ssh.identityFile holds a key itself[^-]*$/);
    await expect(check(['ssm:/later', '/keys/{team}', server.key.file])).resolves.toBeUndefined();
  });

  test('a tag chooses the key, and cannot leave its folder', async () => {
    const folder = scratchFolder({ 'keys/ml': server.key.privateKey, outside: server.key.privateKey });
    const client = newClient({ parameters: { 'ssm:/keys/main': server.key.privateKey } });
    const run = (tags) => client.run({ ...using([`${folder}/keys/{team}`, 'ssm:/keys/{project}']), tags });
    expect(await run({ team: 'ml' })).toMatchObject(OK);
    expect(await run({ project: 'main' })).toMatchObject(OK);
    expect(await run({ team: '../outside' })).toMatchObject(unseen('no usable key', 'not a plain name'));
    expect(await run({})).toMatchObject(unseen('no usable key', 'needs the tag team'));
  });

  test('a secret that never comes is unseen', async () => {
    const client = newClient({ parameters: { 'ssm:/key': new Promise(() => {}) } });
    expect(await client.run(using(['ssm:/key']), { timeout: 50 })).toMatchObject(unseen('no usable key', 'ssm:/key'));
  });

  test("the agent's keys are offered after the files", async () => {
    const socket = (process.env.SSH_AUTH_SOCK = join(scratchFolder(), 'agent'));
    const agent = spawn('ssh-agent', ['-D', '-a', socket], { stdio: 'ignore' });
    servers.push({ stop: () => agent.kill() });
    const rsa = makeKey({ type: 'rsa', options: ['-b', '2048'] });
    authorize(rsa.publicKey);
    await until('the agent', () =>
      execFileSync('ssh-add', ['-q', makeKey().file, rsa.file], { env: process.env, stdio: 'pipe' }),
    );
    expect(await newClient().run(using([stranger.file], { agent: true }))).toMatchObject(OK);
    expect(await newClient().run(using([stranger.file]))).toMatchObject(unseen('wrong key or user'));
  });

  test('an agent that hangs is not a stall of the target, and costs a good file nothing', async () => {
    const sockets = [];
    const agent = createServer((socket) => sockets.push(socket.resume()));
    await once(agent.listen((process.env.SSH_AUTH_SOCK = join(scratchFolder(), 'agent'))), 'listening');
    servers.push({ stop: () => agent.close() });
    expect(await newClient().run(using([server.key.file], { agent: true }))).toMatchObject(OK);
    const clock = steppedClock();
    const result = newClient().run(using([stranger.file], { agent: true }), { timeout: 10 * SECOND, clock });
    await until('the agent to be asked', () => sockets.length > 0);
    clock.pass(10 * SECOND);
    expect(await result).toMatchObject(unseen('ssh agent stalled'));
    await until("the agent's socket to close", () => sockets[0].destroyed);
  });

  test('a pinned key of any kind keeps being negotiated, and a changed one is unseen', async () => {
    for (const { hostKey } of server.hostKeys) {
      expect(await newClient().run({ ...server.route, hostKey })).toMatchObject({ ...OK, hostKey });
    }
    const result = await newClient().run({ ...server.route, hostKey: stranger.hostKey });
    const change = `from ${stranger.hostKey} to ${server.hostKeys[0].hostKey}; if that is expected, run: lastcall repin`;
    expect(result).toEqual({
      stdout: '',
      stderr: '',
      greeted: true,
      started: false,
      ...unseen('host key changed', change),
    });
  });

  test('a known_hosts file decides instead of a pin', async () => {
    const client = newClient();
    const run = (knownHostsFile) => client.run({ ...server.route, hostKey: stranger.hostKey, knownHostsFile });
    const [name, { publicKey }] = [`[127.0.0.1]:${server.port}`, server.hostKeys[1]];
    const file = saved(`${name} ${publicKey}\n`);
    execFileSync('ssh-keygen', ['-q', '-H', '-f', file], { stdio: 'ignore' });
    expect(readFileSync(file, 'utf8')).toMatch(/^\|1\|/);
    expect(await run(file)).toEqual({ ...OK, stderr: '' });
    expect(await run(saved(`\uFEFF[127.0.0.?]:* ${publicKey}\r\n# note\r\n`))).toMatchObject(OK);

    for (const [text, cause] of [
      [`${name} ${stranger.publicKey}`, 'host key changed'],
      [`*,!*127.0.0.1* ${publicKey}`, 'host key not listed'],
      [`[127.0.0.1]:1 ${publicKey}`, 'host key not listed'],
      [`@cert-authority * ${publicKey}`, 'host key not listed'],
      [`${name} ${publicKey}\n@revoked * ${publicKey}`, 'host key revoked'],
    ]) {
      writeFileSync(file, text);
      expect(await run(file)).toMatchObject(unseen(cause, file));
    }
    expect(await run('/no/such/file')).toMatchObject(unseen('known_hosts cannot be read'));
  });
});
