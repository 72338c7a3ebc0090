import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { Deadline } from '../../../shared/model/deadline.ts';
import { MINUTE, systemClock } from '../../../shared/model/time.ts';
import { hosts } from '../../../shared/providers/hosts/definition.ts';
import { createSshClient } from '../../../shared/transport/ssh/client.ts';
import { startMachines } from '../../rig/machines.ts';
import { freePort } from '../../rig/ports.ts';
import { scratchFolder } from '../../rig/scratch.ts';
import { makeKey, startSshd } from '../../rig/sshd.ts';
import { startStalling } from '../../rig/stalling.ts';
import { describeWith } from '../../rig/suite.ts';
import { until } from '../../rig/wait.ts';
import { contract } from './contract.ts';
import { scopeIn } from './inventory-rig.ts';

const soon = () => Deadline.after(systemClock, 2 * MINUTE);
const log = { info() {}, warn() {}, error() {} };

describeWith('sshd', 'namespaces')('a static host behind OpenSSH', () => {
  let machines, machine, doomed, door, ssh;

  beforeAll(async () => {
    [machines, door] = await Promise.all([startMachines(2), startSshd()]);
    [machine, doomed] = machines;
    ssh = createSshClient({ secrets: {}, jumpKeys: { pin: async (_server, key) => key }, log });
  });
  afterAll(() => Promise.all([ssh.close(), machines.stop(), door.stop()]));

  /** The provider of a scope with one host, and each of its calls for that host. */
  async function watch(block, { files, groupBy, ...settings } = {}) {
    const scope = scopeIn(scratchFolder(files), {
      groupBy,
      ssh: { identityFiles: [machines.identityFile], ...settings },
    });
    const provider = await hosts.open(hosts.schema.parse(block), { scope, ssh, log, clock: systemClock });
    const [target] = (await provider.list(undefined, soon())).targets;
    const member = { target, action: 'stop' };
    const order = { id: 'order', members: [member], startedAt: 0, whateverTheVerdict: false };
    const save = async (progress) => void (order.progress = structuredClone(progress));
    return {
      member,
      /** As after an attempt that worked. */
      called() {
        order.progress = [target.id];
        return this;
      },
      async look() {
        const seen = (await provider.observe([{ target, pair: false, patience: 1 }], soon())).get(target.id);
        Object.assign(member, { life: seen.samples[0]?.bootId, hostKey: seen.hostKey });
        return seen;
      },
      act: async () => (await provider.act(order, soon(), save)).get(target.id),
      confirm: async () => (await provider.confirm(order, soon())).get(target.id),
      diagnose: () => provider.diagnose(soon()),
      tell: (text) => provider.tell({ target }, text, soon()),
    };
  }

  /** A host, already looked at, whose stop only leaves a trace. */
  async function traced() {
    const trace = join(scratchFolder(), 'trace');
    const host = await watch({ list: [machine.address], stopCommand: `echo "it's $((1 + 1))" >${trace}` });
    await host.look();
    return { ...host, trace };
  }

  const behind = (jump, host) => ({
    host: host.address,
    jump: { host: `${door.user}@${jump.host}:${jump.port}`, identityFile: door.key.file },
  });

  test('is observed through a jump host with a key of its own, stopped, and confirmed', async () => {
    const host = await watch({ list: [behind(door, doomed)], stopCommand: doomed.stopCommand });
    expect(await host.look()).toMatchObject({ samples: [{ cpuSeconds: 1 }], hostKey: doomed.hostKey() });
    expect(await host.confirm()).toEqual({ state: 'running' });
    expect(await host.act()).toMatchObject({ state: 'called' });
    await until('the host to go off', () => !doomed.isOn());
    expect(await host.confirm()).toEqual({ state: 'ended' });
  });

  test('runs its stopCommand as written, and is still running if that had no effect', async () => {
    const host = await traced();
    expect(await host.act()).toEqual({ state: 'called' });
    expect(readFileSync(host.trace, 'utf8')).toBe("it's 2\n");
    expect(await host.confirm()).toEqual({ state: 'running' });
  });

  test('is left alone if it has rebooted since the look', async () => {
    const host = await traced();
    machine.reboot();
    expect(await host.act()).toMatchObject({ state: 'withdrawn' });
    expect(existsSync(host.trace)).toBe(false);
  });

  test('is neither stopped nor confirmed if its key is not the pinned one', async () => {
    const host = await traced();
    host.member.hostKey = makeKey().hostKey;
    expect(await host.act()).toMatchObject({ state: 'failed', message: expect.stringMatching(/host key/) });
    expect(existsSync(host.trace)).toBe(false);
    expect((await host.confirm()).state).not.toBe('ended');
  });

  test('is confirmed by a new boot id, but not when the old one was never read', async () => {
    const host = await traced();
    await host.act();
    machine.reboot();
    expect(await host.confirm()).toEqual({ state: 'ended' });
    host.member.life = undefined;
    expect(await host.confirm()).toEqual({ state: 'running' });
  });

  test('reports a failing stopCommand with its status and its error', async () => {
    const host = await watch({ list: [machine.address], stopCommand: 'echo still draining >&2; exit 3' });
    expect(await host.act()).toEqual({ state: 'failed', message: 'stopCommand exited with status 3: still draining' });
  });

  test('gives a password prompt neither a terminal nor input, and names the fix', async () => {
    const prompt = 'read -r _ || true </dev/tty';
    machine.program(
      'ask',
      `#!/bin/sh\n(${prompt}) 2>/dev/null && exit 0\necho "sudo: a password is required" >&2\nexit 1`,
    );
    const host = await watch({ list: [machine.address], stopCommand: 'ask' });
    expect(await host.act()).toMatchObject({ state: 'failed', message: expect.stringMatching(/NOPASSWD/) });
  });

  test('does not count a login that ran something else as a call', async () => {
    const keys = join(door.folder, 'authorized_keys');
    const key = makeKey();
    writeFileSync(keys, `command="echo Log in as another user" ${key.publicKey}\n`, { flag: 'a' });
    const list = [`${door.user}@${door.host}:${door.port}`];
    const host = await watch({ list, stopCommand: 'true' }, { identityFiles: [key.file] });
    expect(await host.act()).toMatchObject({ state: 'failed', message: expect.stringMatching(/as another user/) });
  });

  test('counts a connection that drops once the command has started as a call', async () => {
    const server = await startStalling('hang up', { output: 'lastcall-stop-began\n' });
    const host = await watch({ list: [`${server.host}:${server.port}`], stopCommand: 'true' });
    const outcome = await host.act().finally(() => server.stop());
    expect(outcome).toMatchObject({ state: 'called' });
    expect(await host.confirm()).toEqual({ state: 'ended' });
  });

  test('is not confirmed if the connection drops before the command has begun', async () => {
    const server = await startStalling('hang up');
    const host = await watch({ list: [`${server.host}:${server.port}`], stopCommand: 'true' });
    expect(await host.act().finally(() => server.stop())).toMatchObject({ state: 'failed' });
    expect(await host.confirm()).toEqual({ state: 'running' });
  });

  test.each([
    ['lastcall died before the command', [], 'running', 'overtaken'],
    ['the command failed', [1], 'running', 'overtaken'],
    ['the command failed when it was repeated', [0, 1], 'running', 'overtaken'],
    ['the command worked when it was repeated', [1, 0], 'ended', 'ended'],
  ])('that goes off and on again after %s', async (_what, statuses, whileOff, whenBack) => {
    const status = join(scratchFolder(), 'status');
    await doomed.powerOn();
    const host = await watch({ list: [doomed.address], stopCommand: `exit $(cat ${status})` });
    await host.look();
    for (const each of statuses) {
      writeFileSync(status, String(each));
      await host.act();
    }
    await doomed.powerOff();
    expect((await host.confirm()).state).toBe(whileOff);
    // An attempt that cannot connect takes nothing back.
    await host.act();
    await doomed.powerOn();
    expect((await host.confirm()).state).toBe(whenBack);
  });

  test('is not confirmed by a refusal when the command never reached it', async () => {
    const host = await watch({ list: [`127.0.0.1:${await freePort()}`], stopCommand: 'true' });
    expect(await host.act()).toMatchObject({ state: 'failed' });
    expect(await host.confirm()).toEqual({ state: 'running' });
  });

  test('is not confirmed by a failing jump host or a wrong key', async () => {
    const closed = { host: '127.0.0.1', port: await freePort() };
    const unreachable = await watch({ list: [behind(closed, machine)] });
    const locked = await watch({ list: [machine.address] }, { identityFiles: [door.key.file] });
    expect([await unreachable.called().confirm(), await locked.called().confirm()]).toMatchObject(
      Array(2).fill({ state: 'cannot-tell' }),
    );
  });

  test('is not confirmed by a stall', async () => {
    const server = await startStalling('banner');
    const host = await watch({ list: [`${server.host}:${server.port}`] }, { timeout: 1000 });
    const confirmation = await host
      .called()
      .confirm()
      .finally(() => server.stop());
    expect(confirmation.state).toMatch(/^(underway|cannot-tell)$/);
  });

  test("is reached with its file's key, or with the scope's where that key is absent", async () => {
    const pool = (key) => ({ files: { pool: `p:\n  identity_file: ${key}\n  hosts: ["${machine.address}"]` } });
    const own = await watch({ file: 'pool' }, { ...pool(machines.identityFile), identityFiles: [] });
    const borrowed = await watch({ file: 'pool' }, pool('absent'));
    const keyless = await watch({ file: 'pool' }, { ...pool('absent'), identityFiles: [] });
    expect([(await own.look()).samples.length, (await borrowed.look()).samples.length]).toEqual([1, 1]);
    expect((await keyless.look()).failure.message).toContain('absent');
  });

  test('refuses a list item whose key file cannot be used', async () => {
    await expect(watch({ list: [{ host: machine.address, identityFile: 'absent' }] })).rejects.toMatchObject({
      name: 'UsageError',
    });
  });

  // A stand-in for sudo, which allows one command and would leave a trace if it were asked to run it.
  const SUDO = `#!/bin/sh
[ "$1 $2 $3" = '-n -l --' ] || { echo ran >"$HOME/trace"; exit; }
[ "$4" = leave-trace ] || { echo 'sudo: a password is required' >&2; exit 1; }`;

  test.each([
    ['leave-trace now', 'ok', 'on 1 of 1 host'],
    ['X=1 sudo -n leave-trace 2>/dev/null # or else', 'ok', 'was not run'],
    ['echo "$(leave-trace)" `leave-trace` $(leave-trace) x >~/trace && $STOP', 'ok', 'was not run'],
    ['leave-trac now', 'failed', 'leave-trac is not found'],
    ['/etc/passwd', 'failed', 'not executable'],
    ['sudo leave-trac', 'failed', 'sudo would not run leave-trac: sudo: a password is required'],
    ['systemctl susend', 'failed', 'systemctl has no command susend'],
    ['leave-trace; if true; then\n  leave-trac\nfi', 'warning', 'leave-trac is not found'],
    ['leave-trace "now', 'warning', 'cannot parse'],
  ])('has the stopCommand %j checked by doctor, which does not run it: %s', async (stopCommand, state, text) => {
    machine.program('leave-trace', '#!/bin/sh\necho ran >"$HOME/trace"');
    machine.program('sudo', SUDO);
    machine.program('systemctl', '#!/bin/sh\necho "  suspend   Suspend the system"');
    const findings = await (await watch({ list: [machine.address], stopCommand })).diagnose();
    expect(findings).toMatchObject([{ check: 'stopCommand', state, message: expect.stringContaining(text) }]);
    expect(existsSync(join(machine.home, 'trace'))).toBe(false);
  });

  test('gets no ok from doctor for a stopCommand that could not be checked, or a groupBy tag that nothing has', async () => {
    const block = { list: [{ host: `127.0.0.1:${await freePort()}`, tags: { job: 'x' } }], stopCommand: 'true' };
    expect(await (await watch(block, { groupBy: 'jobs' })).diagnose()).toMatchObject([
      { check: 'groupBy', state: 'warning', fix: expect.stringContaining('Did you mean job?') },
      { check: 'stopCommand', state: 'warning' },
    ]);
    expect((await (await watch(block, { groupBy: 'job' })).diagnose())[0].state).toBe('ok');
  });

  test('is logged in to for a warning only if the scope opted in', async () => {
    const server = await startStalling('none', { output: '@lastcall told' });
    const logins = async (warnTerminals) => {
      await (await watch({ list: [`${server.host}:${server.port}`] }, { warnTerminals })).tell('going soon');
      return server.connections;
    };
    const counts = [await logins(false), await logins(true)];
    await server.stop();
    expect(counts).toEqual([0, 1]);
  });
});

describeWith('sshd', 'namespaces')('the provider contract', contract);
