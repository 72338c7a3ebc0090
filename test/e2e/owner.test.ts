// The owner's side, against moto, real sshd and the real ssh client. moto keeps LaunchTime over a restart, unlike AWS.
import { execFile } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals';
import { shellWord } from '../../shared/model/text.ts';
import { editInstance } from '../providers/ec2/replies.ts';
import { cliFile } from '../rig/cli.ts';
import { startMachines } from '../rig/machines.ts';
import { awsError, startMoto } from '../rig/moto.ts';
import { scratchFolder } from '../rig/scratch.ts';
import { startSshd } from '../rig/sshd.ts';
import { describeWith } from '../rig/suite.ts';
import { startWatchdog } from '../rig/watchdog.ts';

describeWith(
  'moto',
  'sshd',
  'namespaces',
)("the owner's side", () => {
  let moto, machines, machine, jump, watchdog;

  beforeAll(async () => {
    [moto, machines] = await Promise.all([startMoto(), startMachines([{ host: '127.1.2.4' }])]);
    [machine] = machines;
    Object.assign(process.env, moto.env);
  });
  afterEach(async () => {
    await Promise.all([watchdog.stop(), moto.reset(), jump?.stop()]);
  });
  afterAll(() => Promise.all([moto.stop(), machines.stop()]));

  const configOf = (scope = {}, ssh = {}) => ({
    interval: '1h',
    ssh: { user: machine.user, port: machine.port, identityFile: machine.identityFile, timeout: '1m', ...ssh },
    scopes: [{ name: 'gpus', mode: 'enforce', ec2: { regions: ['us-east-1'] }, ...scope }],
  });

  /** `ssh gpu1 COMMAND`, as the owner's own ssh config has it. */
  function ssh(command) {
    const proxy = [process.execPath, cliFile(), '--config', watchdog.file].map(shellWord).join(' ');
    const folder = scratchFolder();
    const lines = [
      `ProxyCommand ${proxy} connect %n %p`,
      `User ${machine.user}`,
      `Port ${machine.port}`,
      `IdentityFile ${machine.identityFile}`,
      `UserKnownHostsFile ${join(folder, 'known_hosts')}`,
      'StrictHostKeyChecking accept-new',
      'BatchMode yes',
      'LogLevel ERROR',
    ];
    writeFileSync(join(folder, 'config'), lines.join('\n'));
    const running = promisify(execFile)('ssh', ['-F', join(folder, 'config'), 'gpu1', command]);
    running.child.stdin.end('from the laptop');
    return running;
  }

  test('an idle instance is stopped, and ssh wakes it and runs a command', async () => {
    const instance = await moto.launch({ address: machine.host, tags: { Name: 'gpu1' } });
    watchdog = await startWatchdog(configOf());
    await watchdog.sweep();
    await watchdog.sweepAfter('1h');
    await watchdog.sweepAfter('15m');
    expect(await moto.stateOf(instance)).toBe('stopped');
    await machine.powerOff();

    moto.intercept('StartInstances', awsError('InsufficientInstanceCapacity', 'Insufficient capacity.'), { times: 1 });
    await expect(ssh('true')).rejects.toMatchObject({
      stdout: '',
      stderr: expect.stringMatching(/could not start i-\w+: InsufficientInstanceCapacity.*stays stopped, with its disks/),
    });

    moto.intercept('StartInstances', async (_call, pass) => (await machine.powerOn(), pass()));
    expect(await ssh('cat; echo')).toEqual({
      stdout: 'from the laptop\n',
      stderr: `${instance.id} has been started. Waiting for it to answer.\n`,
    });
    expect(await moto.stateOf(instance)).toBe('running');
    expect((await watchdog.events(instance.id)).filter((event) => event === 'woken')).toHaveLength(1);
    expect((await watchdog.sweepAfter('5m')).targets).toMatchObject([{ verdict: 'idle', step: 'watching' }]);
  });

  test('a cluster is started head first, and ssh finds its new address through the jump host', async () => {
    const cluster = (kind) => ({ 'ray-cluster-name': 'c', 'ray-node-type': kind });
    const worker = await moto.launch({ address: '127.1.2.5', tags: cluster('worker') });
    const head = await moto.launch({ address: '127.1.2.6', tags: { ...cluster('head'), Name: 'gpu1' } });
    jump = await startSshd({ key: machine.key });
    const known = join(scratchFolder(), 'known_hosts');
    const { stdout } = await promisify(execFile)('ssh-keyscan', ['-t', 'ed25519', '-p', String(machine.port), machine.host]);
    writeFileSync(known, `${stdout}[${jump.host}]:${jump.port} ${jump.hostKeys[0].publicKey}\n`);
    watchdog = await startWatchdog(configOf());
    expect((await watchdog.run('reap', { target: 'c', force: true })).errors).toEqual([]);

    await watchdog.configure(configOf({}, { jump: `${jump.user}@${jump.host}:${jump.port}`, knownHostsFile: known }));
    moto.intercept('DescribeInstances', editInstance(head, (xml) => xml.replaceAll(head.address, machine.host)));
    expect((await ssh('echo up')).stdout).toBe('up\n');
    expect(moto.callsTo('StartInstances').map(({ params }) => params['InstanceId.1'])).toEqual([head.id, worker.id]);
    expect(jump.log().match(/Accepted publickey/g)).toHaveLength(2);
  });
});
