import { appendFileSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { startMachines } from '../../../rig/machines.ts';
import { awsError } from '../../../rig/moto.ts';
import { scratchFolder } from '../../../rig/scratch.ts';
import { statusChecks, withFields } from '../replies.ts';
import { openScope, realSsh } from '../scope.ts';

/** Stands in for hosts that fail, and records where it was sent. */
function failingSsh(failureOf = () => ({ kind: 'silent', message: 'no answer' })) {
  const routes = [];
  const run = async (route) => (
    routes.push(route),
    { stdout: '', stderr: '', started: false, failure: failureOf(route) }
  );
  return { routes, run };
}

async function observeAll({ provider, list, within }) {
  const { targets } = await list();
  const seen = await provider.observe(
    targets.map((target) => ({ target, pair: false, patience: 1 })),
    within(),
  );
  return targets.map(({ id }) => seen.get(id));
}

export function observing(moto) {
  let machine;
  let ssh;
  const pushedKeys = join(scratchFolder(), 'pushed');
  beforeAll(async () => {
    writeFileSync(pushedKeys, '');
    // As with the Instance Connect agent, sshd asks a program for the keys that were pushed.
    const config = [`AuthorizedKeysCommand /usr/bin/cat ${pushedKeys}`, 'AuthorizedKeysCommandUser root'];
    [machine] = await startMachines([{ host: '127.1.0.20', sshd: { config } }]);
    ssh = { user: machine.user, port: machine.port, identityFile: machine.identityFile, timeout: '40s' };
  });
  afterAll(() => machine.stop());

  test('an instance is probed with the user, port and key that its tags give', async () => {
    const tags = { 'lastcall:ssh-user': machine.user, 'lastcall:ssh-port': machine.port, project: 'main' };
    await moto.launch({ address: machine.host, tags });
    const keys = scratchFolder({ main: readFileSync(machine.identityFile) });
    const scope = await openScope({ ssh: { ...ssh, user: 'nobody', port: 1, identityFile: `${keys}/{project}` } });
    const [seen] = await observeAll(scope);
    expect(seen.failure).toBeUndefined();
    expect(seen).toMatchObject({ samples: [{ cpuSeconds: 1 }], hostKey: machine.hostKey() });
    expect(moto.callsTo('DescribeInstanceStatus')).toEqual([]);
  });

  test.each([
    ['private', '127.1.0.30'],
    ['public', '127.0.0.30'],
    ['ipv6', '::1'],
  ])('address: %s is dialled as ubuntu on port 22', async (address, host) => {
    const instance = await moto.launch({ address: '127.1.0.30' });
    moto.intercept(
      'DescribeInstances',
      withFields(instance, '<ipAddress>127.0.0.30</ipAddress><ipv6Address>::1</ipv6Address>'),
    );
    const client = failingSsh();
    await observeAll(await openScope({ ec2: { address } }, { ssh: client }));
    expect(client.routes).toMatchObject([{ host, user: 'ubuntu', port: 22 }]);
  });

  test.each([
    ['another instance', '192.0.2.1', () => 'i-0af01c0123456789a', 'another instance answered'],
    ['the instance itself', '192.0.2.1', ({ id }) => id, undefined],
    ['a machine with no such name', '192.0.2.1', () => 'To be filled by O.E.M.', undefined],
    ["an emulator's host", '127.0.0.30', () => 'i-0af01c0123456789a', undefined],
    ['another instance on Xen', '192.0.2.1', () => '', 'another instance answered'],
  ])('when %s answers at %s', async (_, address, assetTagOf, cause) => {
    const instance = await moto.launch();
    moto.intercept('DescribeInstances', withFields(instance, `<ipAddress>${address}</ipAddress>`));
    const firmware = join(machine.folder, 'sys/class/dmi/id');
    mkdirSync(firmware, { recursive: true });
    writeFileSync(join(firmware, 'board_asset_tag'), `${assetTagOf(instance)}\n`);
    mkdirSync(join(machine.folder, 'run/cloud-init'), { recursive: true });
    writeFileSync(join(machine.folder, 'run/cloud-init/.instance-id'), 'i-0c10d0123456789ab\n');
    // Whatever the address, only the test machine is dialled.
    const real = realSsh();
    const client = { run: (route, ...rest) => real.run({ ...route, host: machine.host }, ...rest) };

    const [seen] = await observeAll(await openScope({ ssh, ec2: { address: 'public' } }, { ssh: client }));
    expect([seen.cause, seen.samples?.length, seen.hostKey]).toEqual(
      cause ? [cause, undefined, undefined] : [undefined, 1, machine.hostKey()],
    );
  });

  test('an instance without that address is unseen, with the fix', async () => {
    await moto.launch();
    const client = failingSsh();
    expect(await observeAll(await openScope({ ec2: { address: 'public' } }, { ssh: client }))).toMatchObject([
      { failure: { kind: 'unseen', cause: 'no address', message: expect.stringContaining('ec2.address') } },
    ]);
    expect(client.routes).toEqual([]);
  });

  test('status checks are read in one call for the silent and stalled alone, and only impaired is a witness', async () => {
    const results = [
      { instance: 'impaired' },
      { system: 'impaired' },
      { ebs: 'impaired' },
      { instance: 'initializing', system: 'insufficient-data', ebs: 'not-applicable' },
      { instance: 'impaired' },
    ];
    const instances = [];
    for (const checks of results) instances.push({ ...(await moto.launch()), checks });
    moto.intercept(
      'DescribeInstanceStatus',
      statusChecks(Object.fromEntries(instances.map(({ id, checks }) => [id, checks]))),
    );
    const client = failingSsh(({ host }) => ({
      kind: { [instances[4].address]: 'refused', [instances[2].address]: 'stalled' }[host] ?? 'silent',
      message: 'no',
    }));

    const seen = await observeAll(await openScope({}, { ssh: client }));
    expect(seen.map(({ witness }) => witness)).toEqual([
      ...['instance', 'system', 'attached EBS'].map((check) => `EC2's ${check} status check is impaired`),
      undefined,
      undefined,
    ]);
    const asked = moto
      .callsTo('DescribeInstanceStatus')
      .map(({ params }) => Object.values(params).filter((value) => value.startsWith('i-')));
    expect(asked).toEqual([instances.slice(0, 4).map(({ id }) => id)]);
  });

  test('status checks that cannot be read are no witness, and the message says so', async () => {
    await moto.launch();
    moto.intercept('DescribeInstanceStatus', awsError('UnauthorizedOperation'));
    const [seen] = await observeAll(await openScope({}, { ssh: failingSsh() }));
    expect(seen.witness).toBeUndefined();
    expect(seen.failure).toEqual({ kind: 'silent', message: expect.stringContaining('UnauthorizedOperation') });
  });

  test('Instance Connect needs no stored key: one is pushed before each connect', async () => {
    const instance = await moto.launch({ address: machine.host });
    const scope = await openScope({
      ec2: { instanceConnect: true },
      ssh: { ...ssh, identityFile: undefined, agent: false },
    });
    expect(await observeAll(scope)).toMatchObject([{ failure: { cause: 'wrong key or user' } }]);

    moto.intercept(
      'SendSSHPublicKey',
      ({ params }, pass) => (appendFileSync(pushedKeys, `${params.SSHPublicKey}\n`), pass()),
    );
    expect(await observeAll(scope)).toMatchObject([{ samples: [{ cpuSeconds: 1 }] }]);
    expect(moto.callsTo('SendSSHPublicKey')).toMatchObject(
      Array(2).fill({ params: { InstanceId: instance.id, InstanceOSUser: machine.user } }),
    );

    moto.intercept('SendSSHPublicKey', awsError('AccessDeniedException'));
    expect(await observeAll(scope)).toMatchObject([
      { failure: { kind: 'unseen', message: expect.stringContaining('IAM policy') } },
    ]);
  });

  test.each([true, false])('with warnTerminals %s, telling logs in or does not', async (warnTerminals) => {
    const instance = await moto.launch({ address: machine.host });
    const client = failingSsh();
    const { provider, targetOf, within } = await openScope({ ssh: { ...ssh, warnTerminals } }, { ssh: client });
    const look = { target: await targetOf(instance), pair: false, patience: 1, hostKey: 'pinned' };
    const told = await provider.tell(look, 'soon', within()).then(
      () => 'nothing to do',
      ({ message }) => message,
    );
    expect(told).toMatch(warnTerminals ? /could not write to the terminals/ : /nothing to do/);
    expect(client.routes).toMatchObject(warnTerminals ? [{ host: machine.host, hostKey: 'pinned' }] : []);
  });
}
