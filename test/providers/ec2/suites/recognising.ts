import { expect, test } from '@jest/globals';
import { awsError } from '../../../rig/moto.ts';
import { editInstance, withFields } from '../replies.ts';
import { idsOf, openScope, openScopes } from '../scope.ts';

const sky = (cluster) => ({ 'skypilot-cluster-name': cluster, 'ray-cluster-name': cluster, 'skypilot-user': 'adm' });
const gateway = { owner: 'dstack', dstack_project: 'main', dstack_name: 'edge' };

export function recognising(moto) {
  const membersOf = async (scope, instance) => {
    const members = await scope.provider.members((await scope.targetOf(instance)).group, scope.within());
    return members.map(({ name }) => name).sort();
  };

  test.each([
    ['SkyPilot', sky('train-9eac01f2'), 'adm', 'train-9eac01f2', 'sky down train'],
    ['SkyPilot', { 'ray-cluster-name': 'old-9eac', 'skypilot-user': 'adm' }, 'adm', 'old-9eac', 'sky down old'],
    ['Ray', { 'ray-cluster-name': 'a; b' }, undefined, 'a; b', "ray down CLUSTER.yaml --cluster-name 'a; b'"],
    [
      'ParallelCluster',
      { 'parallelcluster:cluster-name': 'hpc', 'parallelcluster:node-type': 'HeadNode' },
      undefined,
      'hpc',
      'pcluster update-compute-fleet --region us-east-1 --cluster-name hpc --status STOP_REQUESTED',
    ],
    [
      'dstack',
      { ...gateway, dstack_name: 'gpus-3', dstack_user: 'qa' },
      'qa',
      undefined,
      'dstack fleet delete gpus --project main',
    ],
  ])('%s is recognised by %j', async (orchestrator, tags, owner, group, command) => {
    const instance = await moto.launch({ tags });
    const target = await (await openScope()).targetOf(instance);
    expect([target.orchestrator, target.owner, target.group?.name, target.fleet.command]).toEqual([
      orchestrator,
      owner,
      group,
      command,
    ]);
  });

  test('the owner tag of lastcall wins over the orchestrator', async () => {
    const instance = await moto.launch({ tags: { ...sky('a'), 'lastcall:owner': 'cy' } });
    expect(await (await openScope()).targetOf(instance)).toMatchObject({ owner: 'cy' });
  });

  test('members are listed whatever the filters, within one region, and only while they run', async () => {
    const inside = await moto.launch({ tags: { ...sky('a'), team: 'ml' } });
    const outside = await moto.launch({ tags: sky('a') });
    const stopped = await moto.launch({ tags: sky('a') });
    await moto.ec2('StopInstances', { InstanceIds: [stopped.id] });
    const namesake = await moto.launch({ tags: { ...sky('a'), team: 'ml' }, region: 'eu-west-1' });
    const scope = await openScope({ ec2: { regions: ['us-east-1', 'eu-west-1'], tags: { team: 'ml' } } });

    expect(await membersOf(scope, inside)).toEqual(idsOf(inside, outside));
    expect(await membersOf(scope, namesake)).toEqual([namesake.id]);
    expect((await scope.targetOf(inside)).group.id).not.toBe((await scope.targetOf(namesake)).group.id);
  });

  test("wildcards in a group's name are only text, and an empty name groups nothing", async () => {
    const starred = await moto.launch({ tags: { 'ci:job': 'run:*' } });
    await moto.launch({ tags: { 'ci:job': 'run:1' } });
    const unnamed = await moto.launch({ tags: { 'ci:job': '' } });
    const scope = await openScope({ groupBy: 'ci:job' });
    expect(await membersOf(scope, starred)).toEqual([starred.id]);
    expect(moto.callsTo('DescribeInstances').at(-1).params['Filter.1.Value.1']).toBe('run:\\*');
    expect((await scope.targetOf(unnamed)).group).toBeUndefined();
  });

  const groupNames = ({ group, otherGroups = [] }) => [group?.name, ...otherGroups.map(({ name }) => name)];

  test('an instance is in its groupBy group and in its cluster, and each lists it', async () => {
    const both = await moto.launch({ tags: { ...sky('a'), job: 'x' } });
    const [worker, helper] = [await moto.launch({ tags: sky('a') }), await moto.launch({ tags: { job: 'x' } })];
    const scope = await openScope({ groupBy: 'job' });
    const target = await scope.targetOf(both);
    expect(groupNames(target)).toEqual(['x', 'a']);
    expect(target.otherGroups).toEqual([(await scope.targetOf(worker)).group]);
    expect(await membersOf(scope, worker)).toEqual(idsOf(both, worker));
    expect(await membersOf(scope, helper)).toEqual(idsOf(both, helper));
  });

  test('an instance is in the groups that other scopes make in its account and region', async () => {
    const instance = await moto.launch({ tags: { job: 'x', run: 'y', study: 'z' } });
    const [plain, byJob] = await openScopes([
      {},
      { groupBy: 'job' },
      { groupBy: 'run', ec2: { regions: ['eu-west-1'] } },
      { groupBy: 'study', ec2: { roleArn: 'arn:aws:iam::210987654321:role/lastcall' } },
    ]);
    const [seen, grouped] = [await plain.targetOf(instance), await byJob.targetOf(instance)];
    expect([groupNames(seen), groupNames(grouped)]).toEqual([[undefined, 'x'], ['x']]);
    expect(seen.otherGroups).toEqual([grouped.group]);
  });

  test('the nodes of a Kubernetes cluster veto each other, whatever the value of its tag', async () => {
    const control = await moto.launch({ tags: { 'kubernetes.io/cluster/lab': 'owned' } });
    const node = await moto.launch({ tags: { 'kubernetes.io/cluster/lab': 'shared' } });
    await moto.launch({ tags: { 'kubernetes.io/cluster/lab2': 'owned' } });
    const { provider, targetOf, within } = await openScope();
    const target = await targetOf(control);
    expect(groupNames(target)).toEqual([undefined, 'lab']);
    const members = await provider.members(target.otherGroups[0], within());
    expect(members.map(({ name }) => name).sort()).toEqual(idsOf(control, node));
  });

  test('an instance that may route for others, or that AWS PCS manages, cannot be ended', async () => {
    const [router, plain] = [await moto.launch(), await moto.launch()];
    const managed = await moto.launch({ tags: { 'aws:pcs:cluster-id': 'pcs_1' } });
    await moto.ec2('ModifyInstanceAttribute', { InstanceId: router.id, SourceDestCheck: { Value: false } });
    const { targetOf } = await openScope();
    const codes = async (instance) => Object.values((await targetOf(instance)).abilities).map((one) => one.block?.code);
    expect([await codes(router), await codes(managed), await codes(plain)]).toEqual([
      ['in-use', 'in-use'],
      ['controller', 'controller'],
      [undefined, undefined],
    ]);
  });

  test('instances share a route only with the same VPC, port, kind of address and jump hosts', async () => {
    const [one, twin] = [await moto.launch(), await moto.launch()];
    const otherPort = await moto.launch({ tags: { 'lastcall:ssh-port': 2222 } });
    const otherVpc = await moto.launch({ input: { SubnetId: undefined } });
    const [plain, ...scopes] = await openScopes([
      {},
      { ec2: { address: 'public' } },
      { ssh: { jump: 'ops@127.0.0.9' } },
    ]);
    const targets = [
      ...(await Promise.all([one, otherPort, otherVpc].map(plain.targetOf))),
      ...(await Promise.all(scopes.map(({ targetOf }) => targetOf(one)))),
    ];
    expect(new Set(targets.map(({ route }) => route)).size).toBe(5);
    expect((await plain.targetOf(twin)).route).toBe(targets[0].route);
  });

  test('a group is never listed in part', async () => {
    const [head, worker] = [await moto.launch({ tags: sky('a') }), await moto.launch({ tags: sky('a') })];
    const { provider, targetOf, within } = await openScope();
    const { group } = await targetOf(head);
    moto.intercept(
      'DescribeInstances',
      editInstance(worker, (text) => text.replace('running', 'dozing')),
    );
    await expect(provider.members(group, within())).rejects.toThrow(worker.id);
    moto.intercept('DescribeInstances', awsError('AuthFailure'));
    await expect(provider.members(group, within())).rejects.toThrow('AuthFailure');
  });

  test.each([
    [
      'a SkyPilot controller',
      sky('sky-jobs-controller-9eac'),
      { 'skypilot-cluster-name': 'sky-*' },
      { 'skypilot-cluster-name': 'sky-jobs-controller-*' },
    ],
    ['a dstack gateway', gateway, { owner: 'dstack', dstack_name: 'e*' }, { dstack_name: ['other', 'edge'] }],
  ])('%s is left out unless the scope names it', async (_what, tags, vague, naming) => {
    const instance = await moto.launch({ tags });
    const [all, matching, named] = await openScopes([{}, { ec2: { tags: vague } }, { ec2: { tags: naming } }]);
    expect([await all.names(), await matching.names(), await named.names()]).toEqual([[], [], [instance.id]]);
    expect(all.provider.matches(await named.targetOf(instance))).toBe(false);
  });

  test.each([
    ['address', '127.1.0.50', ''],
    ['IPv6 address, however it is spelt', '[0:0::0001]', '<ipv6Address>::1</ipv6Address>'],
    ['name, which resolves to its address', 'localhost', '<ipAddress>127.0.0.1</ipAddress>'],
  ])("another scope's jump host is known by its %s, and left out unless named", async (_how, jump, fields) => {
    const bastion = await moto.launch({ address: '127.1.0.50', tags: { Name: 'door' } });
    const other = await moto.launch();
    moto.intercept('DescribeInstances', withFields(bastion, fields));
    const [all, named] = await openScopes([{}, { ec2: { tags: { Name: 'door' } }, ssh: { jump: `ops@${jump}:2222` } }]);
    expect(await all.names()).toEqual([other.id]);
    expect(await named.names()).toEqual([bastion.id]);
    expect(await (await openScope()).names()).toEqual(idsOf(bastion, other));
  });
}
