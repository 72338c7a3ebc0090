import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals';
import * as make from '../../rig/kubernetes/objects.ts';
import { startMachines } from '../../rig/machines.ts';
import { inLongRun } from '../../rig/suite.ts';
import { until } from '../../rig/wait.ts';
import { targetIn } from '../../rig/watchdog.ts';
import { ample, beforeNextAct, rig, watchdogWith, world } from './world.ts';

export function instanceScenarios() {
  let machines;
  beforeAll(async () => (machines = await startMachines(2)));
  afterEach(() => machines.forEach((machine) => machine.work(false)));
  afterAll(() => machines.stop());

  const ssh = () => ({ user: machines[0].user, identityFile: machines.identityFile, timeout: '40s' });

  async function pods(instances = true, scope = {}) {
    const here = await world({ instances }, { ssh: ssh(), ...scope });
    async function run(object, machine = machines[0], port = 22) {
      rig.kubelet.expose(here.namespace, object.metadata.name, port, machine.port);
      await here.run(object);
    }
    return { ...here, run };
  }

  /** A head and a worker with their Services, idle and warned. */
  async function warnedCluster() {
    const here = await pods();
    const { namespace, watchdog } = here;
    await here.run(make.skyPod(namespace, 'train', 'head'));
    await here.run(make.skyPod(namespace, 'train', 'worker1'), machines[1]);
    for (const name of ['train-head', 'train-head-ssh', 'dashboard']) {
      await here.create(make.service(namespace, name, { component: 'train-head' }));
    }
    await watchdog.sweep();
    expect((await watchdog.sweepAfter('1h')).targets).toMatchObject([{ step: 'warned' }, { step: 'warned' }]);
    return here;
  }

  test('an idle cluster is warned that its files will be lost, and goes whole with its own Services', async () => {
    const { watchdog, namespace, pods, services, finishDeletions } = await warnedCluster();
    expect(watchdog.alerts('warned')[0].targets[0]).toMatchObject({
      owner: 'nlp',
      note: expect.stringMatching(/files will be lost.*train-head-ssh goes with it/),
      holdWith: expect.arrayContaining([expect.stringContaining(`-n ${namespace} annotate --overwrite pod train-`)]),
    });
    await watchdog.sweepAfter('15m');
    expect([await pods(), await services()]).toEqual([[], ['dashboard']]);

    await rig.admin.remove('Pod', namespace, 'train-head', { gracePeriodSeconds: 0 });
    expect(targetIn(await watchdog.sweep(), 'train-worker1').step).toBe('acting');
    await finishDeletions();
    await watchdog.sweep();
    expect((await watchdog.events('train-worker1')).at(-1)).toBe('confirmed');
  });

  test('work on one node, seconds before the action, saves the whole cluster', async () => {
    const { watchdog, pods, services } = await warnedCluster();
    machines[1].work();
    expect(targetIn(await watchdog.sweepAfter('15m'), 'train-worker1').verdict).toBe('busy');
    expect(await pods()).toEqual(['train-head', 'train-worker1']);
    expect(await services()).toHaveLength(3);
  });

  inLongRun(test)('a container that restarts begins a new life, and may bring a new host key', async () => {
    const { watchdog, namespace, run, pods: left } = await pods({ selector: 'role=gpu' });
    await run(make.pod(namespace, 'notebook', { labels: { role: 'gpu' } }));
    await watchdog.sweep();
    expect((await watchdog.sweepAfter('1h')).targets).toMatchObject([{ step: 'warned' }]);

    rig.kubelet.expose(namespace, 'notebook', 22, machines[1].port);
    expect((await watchdog.sweepAfter('1m')).targets[0].reasons.join()).toMatch(/host key/);
    await rig.kubelet.markRunning(namespace, 'notebook', { restartCount: 1 });
    expect((await watchdog.sweepAfter('15m')).targets).toMatchObject([{ verdict: 'idle', step: 'watching' }]);
    expect(await left()).toEqual(['notebook']);
  });

  inLongRun(test).each([
    ['job', ['head', 'worker1']],
    [undefined, []],
  ])("with another scope's groupBy %s, a busy pod of the same job leaves the cluster's %j", async (groupBy, left) => {
    const { namespace, run, pods: remaining } = await pods();
    await run(make.skyPod(namespace, 'train', 'head'));
    await run(make.skyPod(namespace, 'train', 'worker1', { labels: { job: 'llm' } }));
    await run(make.pod(namespace, 'loader', { labels: { job: 'llm' } }), machines[1]);
    machines[1].work();
    const scope = (name, instances) => ({ name, mode: 'enforce', kubernetes: { namespaces: [namespace], instances } });
    const scopes = [scope('sky', true), { ...scope('jobs', { selector: 'job' }), groupBy }];
    const watchdog = await watchdogWith({ ssh: ssh(), scopes });
    for (const wait of ['0.1s', '1h', '15m']) await watchdog.sweepAfter(wait);
    expect(await remaining()).toEqual(['loader', ...left.map((node) => `train-${node}`)]);
  });

  inLongRun(test)("a pod that another scope's ssh.jump leads to is kept, and its neighbour is not", async () => {
    const { namespace, run, pods: left } = await pods();
    await run(make.skyPod(namespace, 'bastion'));
    await run(make.skyPod(namespace, 'plain'), machines[1]);
    const scopes = [
      { name: 'sky', mode: 'enforce', kubernetes: { namespaces: [namespace], instances: true } },
      { name: 'lab', ssh: { jump: machines[0].address }, hosts: { list: [machines[1].address] } },
    ];
    const watchdog = await watchdogWith({ ssh: ssh(), scopes });
    for (const wait of ['0.1s', '1h']) await watchdog.sweepAfter(wait);
    expect(targetIn(await watchdog.sweepAfter('15m'), 'bastion-head').blockedBy).toEqual(['in-use']);
    expect(await left()).toEqual(['bastion-head']);
  });

  inLongRun(test)('a pod that finishes while its delete is refused is not confirmed', async () => {
    const { watchdog, namespace, run } = await pods(true, { account: await rig.account(['rbac.yaml']) });
    await run(make.skyPod(namespace, 'train'));
    for (const wait of ['0.1s', '1h']) await watchdog.sweepAfter(wait);
    expect((await watchdog.sweepAfter('15m')).targets).toMatchObject([{ step: 'acting' }]);
    await rig.kubelet.setStatus(namespace, 'train-head', { phase: 'Succeeded' });
    await watchdog.sweepAfter('15m');
    expect(await watchdog.events()).not.toContain('confirmed');
    expect(JSON.stringify((await watchdog.run('history')).history)).toContain('it finished by itself');
  });

  test("a cluster's Services go once all its pods have finished or gone, and no other Service does", async () => {
    const { watchdog, namespace, run, create, services, pods: left } = await pods();
    const finish = (name) => rig.kubelet.setStatus(namespace, name, { phase: 'Failed' });
    const add = (name, selector, labels) => create(make.service(namespace, name, selector, { labels }));
    const ports = (cluster) =>
      add(`${cluster}--skypilot-lb`, { 'skypilot-cluster-name': cluster }, { parent: 'skypilot' });
    await run(make.skyPod(namespace, 'train'));
    await run(make.skyPod(namespace, 'kept', 'head', { labels: { 'lastcall/protect': 'true' } }));
    await create(make.skyPod(namespace, 'train', 'worker1', { cpu: 20 }));
    await add('train-head-ssh', { component: 'train-head' });
    await add('kept-head-ssh', { component: 'kept-head' });
    await add('dashboard', { component: 'train-head' });
    await add('ray-head', { app: 'ray' });
    await Promise.all(['train', 'deleted', 'sky-jobs-controller-2ea4'].map(ports));
    await Promise.all(['train-head', 'kept-head'].map(finish));
    const others = ['dashboard', 'kept-head-ssh', 'ray-head', 'sky-jobs-controller-2ea4--skypilot-lb'];

    await watchdog.sweep();
    await watchdog.sweepAfter('10m');
    expect(await services()).toEqual([...others, 'train--skypilot-lb', 'train-head-ssh']);

    await rig.admin.remove('Pod', namespace, 'train-worker1');
    expect(targetIn(await watchdog.sweep(), 'train-head-ssh')).toMatchObject({
      verdict: 'orphaned',
      owner: 'nlp',
      reasons: expect.arrayContaining([expect.stringContaining('its load balancer still bills')]),
    });
    await watchdog.sweepAfter('10m');
    expect([await left(), await services()]).toEqual([['kept-head', 'train-head'], others]);
  });

  test('a Service that a relaunch takes over just before its delete stays', async () => {
    const { watchdog, provider, namespace, create, services } = await pods();
    const labels = { 'skypilot-cluster-name': 'train' };
    await create(make.service(namespace, 'train-head', { component: 'train-head' }, { labels }));
    await watchdog.sweep();
    beforeNextAct(provider, () => create(make.skyPod(namespace, 'train')));
    await watchdog.sweepAfter('10m');
    expect(await watchdog.events()).toContain('withdrawn');
    expect(await services()).toEqual(['train-head']);
  });

  test.each([
    ['job-nme', { state: 'warning', fix: expect.stringContaining('job-name') }],
    ['job-name', { state: 'ok', message: 'the label job-name is on 1 instance pod' }],
  ])('doctor looks for the groupBy label %s', async (groupBy, finding) => {
    const { provider, namespace, create } = await pods(true, { groupBy });
    await create(make.skyPod(namespace, 'train', 'head', { labels: { 'job-name': 'llm' } }));
    expect((await provider.diagnose(ample())).find(({ check }) => check === 'groupBy')).toMatchObject(finding);
  });

  test('a jump pod that only the config names is no instance, not even of an earlier scope', async () => {
    const [namespace, elsewhere] = [await rig.createNamespace(), await rig.createNamespace()];
    const labels = { team: 'ml', role: 'bastion' };
    await rig.admin.create(make.pod(namespace, 'bastion', { labels, spec: { schedulerName: 'absent' } }));
    const owners = async (instances, jumpsIn) => {
      const scopes = [
        { name: 'work', kubernetes: { namespaces: [namespace], instances: { selector: 'team=ml', ...instances } } },
        { name: 'jumps', kubernetes: { namespaces: [jumpsIn], jumpPods: { selector: 'role=bastion' } } },
      ];
      return (await (await watchdogWith({ scopes })).run('scan')).targets.map(({ scope }) => scope);
    };
    expect(await owners({}, namespace)).toEqual(['jumps']);
    expect(await owners({ probe: 'jump-pod', jumpPod: 'bastion' }, elsewhere)).toEqual([]);
    expect(await owners({}, elsewhere)).toEqual(['work']);
  });

  test("a Deployment's pod is reported; its bare twin and a dstack job are deleted", async () => {
    const here = await pods({ selector: 'app.kubernetes.io/name' });
    const { watchdog, namespace, run, create } = here;
    const labels = { 'app.kubernetes.io/name': 'notebook' };
    const { spec } = make.pod(namespace, 'template');
    const deployment = { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } };
    await create({
      apiVersion: 'apps/v1',
      kind: 'Deployment',
      metadata: { namespace, name: 'owned' },
      spec: deployment,
    });
    const owned = await until("the Deployment's pod", async () => (await here.pods())[0]);
    rig.kubelet.expose(namespace, owned, 22, machines[0].port);
    await rig.kubelet.markRunning(namespace, owned);
    await run(make.pod(namespace, 'bare', { labels }));
    await run(make.dstackPod(namespace, 'job-0'), machines[0], 10022);
    await create(make.service(namespace, 'job-0-service', { 'k8s.dstack.ai/name': 'job-0' }));

    await watchdog.sweep();
    await watchdog.sweepAfter('1h');
    expect(targetIn(await watchdog.sweepAfter('15m'), owned)).toMatchObject({
      verdict: 'idle',
      blockedBy: ['controller'],
    });
    expect([await here.pods(), await here.services()]).toEqual([[owned], []]);
  });

  test('jump pods, controllers, gateways and finished pods are no instances, unless a selector names them', async () => {
    const listed = async (instances) => {
      const { namespace, create, watchdog } = await pods(instances);
      await create(make.skyJumpPod(namespace));
      await create(make.dstackJumpPod(namespace));
      await create(make.skyPod(namespace, 'sky-jobs-controller-2ea4'));
      await create(make.skyPod(namespace, 'sky-ssh-jump-lab'));
      await create(make.dstackPod(namespace, 'gateway', 'dstack-gateway'));
      await create(make.skyPod(namespace, 'done'));
      await rig.kubelet.setStatus(namespace, 'done-head', { phase: 'Succeeded' });
      return (await watchdog.run('scan')).targets.map(({ name }) => name);
    };
    expect(await listed(true)).toEqual(['sky-ssh-jump-lab-head']);
    expect(await listed({ selector: 'parent=skypilot' })).toEqual(['sky-ssh-jump-lab-head']);
    const named = await listed({ selector: 'skypilot-cluster-name=sky-jobs-controller-2ea4' });
    expect(named).toEqual(['sky-jobs-controller-2ea4-head']);
  });

  /** Pending members need no probe, and `onPending` makes them due. */
  async function pendingGroup(scope) {
    const here = await pods({ selector: 'parent=skypilot,!outside' }, { policy: { onPending: 'terminate' }, ...scope });
    const spec = { schedulerName: 'absent' };
    const add = (cluster, node, labels, namespace = here.namespace) =>
      rig.admin.create(make.skyPod(namespace, cluster, node, { labels, spec }));
    async function sweepUntilDue() {
      for (const wait of ['0.1s', '20m', '15m']) await here.watchdog.sweepAfter(wait);
      return here.pods();
    }
    return { ...here, add, sweepUntilDue };
  }

  test.each([
    ['in the same namespace vetoes', false, ['train-head', 'train-worker1']],
    ['of a namesake in another namespace does not', true, []],
  ])('a member outside the scope %s', async (_, elsewhere, left) => {
    const { add, sweepUntilDue } = await pendingGroup();
    await add('train', 'head');
    await add('train', 'worker1', { outside: 'yes' }, elsewhere ? await rig.createNamespace() : undefined);
    expect(await sweepUntilDue()).toEqual(left);
  });

  test.each([
    ['job', ['eval-head', 'train-head']],
    [undefined, ['eval-head']],
  ])('with groupBy %s, a protected cluster of the same job leaves %j', async (groupBy, left) => {
    const { add, sweepUntilDue } = await pendingGroup({ groupBy });
    await add('train', 'head', { job: 'llm' });
    await add('eval', 'head', { job: 'llm', 'lastcall/protect': 'true' });
    expect(await sweepUntilDue()).toEqual(left);
  });

  test('the first member that changes under the delete saves the rest', async () => {
    const { namespace, provider, add, sweepUntilDue } = await pendingGroup();
    await add('train', 'head');
    await add('train', 'worker1');
    const change = (name) =>
      rig.admin.patch('Pod', namespace, `${name}/status`, { status: { nominatedNodeName: 'new' } });
    beforeNextAct(provider, (order) => change(order.members[0].target.name));
    expect(await sweepUntilDue()).toEqual(['train-head', 'train-worker1']);
  });
}
