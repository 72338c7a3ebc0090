import { execFile, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { beforeAll, expect, test } from '@jest/globals';
import { init } from '../../../shared/compose/init.ts';
import { parseConfig } from '../../../shared/config/load.ts';
import { HOUR, MINUTE } from '../../../shared/model/time.ts';
import { providerDefinitions } from '../../../shared/providers/registry.ts';
import { KubernetesClient } from '../../../shared/transport/kubernetes/client.ts';
import { service } from '../../rig/kubernetes/objects.ts';
import { accountFor, custom, gpuPod, installWorkloadKinds, ownedBy, workload } from '../../rig/kubernetes/workloads.ts';
import { startMachines } from '../../rig/machines.ts';
import { podSeries } from '../../rig/prometheus.ts';
import { scratchFolder } from '../../rig/scratch.ts';
import { describeWith, inLongRun, LONG } from '../../rig/suite.ts';
import { toolHome } from '../../rig/tools.js';
import { until } from '../../rig/wait.ts';
import { targetIn } from '../../rig/watchdog.ts';
import { ample, rig, watchdogWith, world } from './world.ts';

const STUDIO = { apiVersion: 'example.com/v1', kind: 'Studio', field: 'spec.power', value: 'down' };
const ARGO_CD = { 'argocd.argoproj.io/tracking-id': 'models:apps/Deployment:ml/tracked' };
const WIPES = { persistentVolumeClaimRetentionPolicy: { whenScaled: 'Delete' } };
const RAY = { headGroupSpec: { template: {} } };

const inTheLongRun = LONG ? test : () => {};
const load = (text) => parseConfig(text, 'lastcall.yml', providerDefinitions);
const typeOf = ({ apiVersion, kind }) => (apiVersion === 'v1' ? kind : `${apiVersion}/${kind}`);
const read = (object) => rig.admin.get(typeOf(object), object.metadata.namespace, object.metadata.name);
const edit = (object, patch, part = '') =>
  rig.admin.patch(typeOf(object), object.metadata.namespace, object.metadata.name + part, patch);
const annotate = (object, annotations) => edit(object, { metadata: { annotations } });
const lastcallsMarks = ({ metadata }) =>
  Object.keys(metadata.annotations ?? {}).filter((key) => key.includes('lastcall'));

/** Runs a command line that starts with `kubectl`, as the admin. */
async function kubectl(line) {
  const env = {
    PATH: `${join(toolHome('kubernetes'), 'bin')}:/usr/bin:/bin`,
    KUBECONFIG: rig.kubeconfig,
    HOME: dirname(rig.kubeconfig),
  };
  return (await promisify(execFile)('sh', ['-c', line], { env })).stdout;
}

export function workloadScenarios() {
  let everywhere;
  const usual = () => ({ selector: 'team=ml', prometheus: rig.prometheus.url, emptyNodeAfter: 'off' });
  beforeAll(async () => {
    await installWorkloadKinds(rig.admin);
    everywhere = await accountFor(rig, 'enforce', {
      namespaces: '*',
      workloads: { ...usual(), customKinds: [STUDIO] },
    });
  });

  async function site(workloads = {}, scope = {}) {
    const here = await world({ workloads: { ...usual(), ...workloads } }, { account: everywhere, ...scope });
    const { namespace, watchdog, provider } = here;
    const written = new Set();
    const list = () => provider.list(undefined, ample());
    const podsAre = (count) => until(`${count} pods`, async () => (await here.pods()).length === count);
    return {
      ...here,
      list,
      podsAre,
      add: (kind, name, options) => rig.admin.create(workload(kind, namespace, name, options)),
      target: async (name) => (await list()).targets.find((target) => target.name === name),
      /** Waits for this many pods, and starts the new ones. `use(name)` gives a pod's series, by default those of an unused one. */
      async start(count, use = () => ({})) {
        await podsAre(count);
        const now = watchdog.clock.now();
        for (const { metadata } of await rig.admin.list('Pod', namespace)) {
          if (written.has(metadata.uid) || metadata.deletionTimestamp) continue;
          await rig.kubelet.markRunning(namespace, metadata.name, { at: now });
          const span = { from: now - 10 * MINUTE, to: now + 3.5 * HOUR, every: MINUTE };
          if (!written.has(metadata.name))
            await rig.prometheus.write(podSeries(namespace, metadata.name, { ...span, ...use(metadata.name) }));
          written.add(metadata.uid).add(metadata.name);
        }
      },
      /** Until only this many pods are left, terminating ones too. */
      drain: (count = 0) =>
        until(`all but ${count} pods to go`, async () => {
          await here.finishDeletions();
          return (await rig.admin.list('Pod', namespace)).length === count;
        }),
      reap: (target) => watchdog.run('reap', { target, force: true }),
    };
  }

  test('what is unused is warned, paused, confirmed and woken, beside what must stay', async () => {
    const { namespace, watchdog, add, start, podsAre, drain } = await site({}, { teamBy: 'team' });
    const scratch = {
      volumes: [{ name: 'cache', emptyDir: {} }],
      containers: [{ ...gpuPod().spec.containers[0], volumeMounts: [{ name: 'cache', mountPath: '/cache' }] }],
    };
    const unused = [
      await add('Deployment', 'web', {
        size: 3,
        pods: { spec: scratch },
        metadata: { labels: { 'lastcall/owner': 'nlp' } },
      }),
      await add('StatefulSet', 'index', { size: 2 }),
      await add('Job', 'train', { size: 2 }),
    ];
    const spared = [
      await add('Deployment', 'served'),
      await add('Deployment', 'uneven', { size: 4 }),
      await add('Deployment', 'tracked', { metadata: { annotations: ARGO_CD } }),
      await add('StatefulSet', 'wiping', { spec: WIPES }),
    ];
    const requestAt = Date.now() + 40 * MINUTE;
    let busy;
    await start(14, (name) => {
      if (name.startsWith('served')) return { requests: (at) => (at < requestAt ? 7 : 8) };
      if (name.startsWith('uneven')) busy ??= name;
      return name === busy ? { gpu: 90 } : {};
    });
    const steps = ({ targets }) => Object.fromEntries(targets.map(({ name, step }) => [name, step]));
    const stand = (step) => ({
      web: step,
      index: step,
      train: step,
      served: 'watching',
      uneven: 'watching',
      tracked: 'watching',
      wiping: 'watching',
    });

    expect((await watchdog.sweep()).errors).toEqual([]);
    const warned = await watchdog.sweepAfter('1h');
    expect(steps(warned)).toEqual(stand('warned'));
    expect(['served', 'uneven', 'tracked', 'wiping'].map((name) => targetIn(warned, name))).toMatchObject([
      { verdict: 'busy' },
      { verdict: 'busy' },
      { verdict: 'idle', blocks: [{ message: expect.stringContaining('jsonPointers: [/spec/replicas]') }] },
      { verdict: 'idle', blocks: [{ message: expect.stringContaining('whenScaled: Retain') }] },
    ]);
    expect(targetIn(warned, 'web')).toMatchObject({ kind: 'workload', owner: 'nlp', team: 'ml' });
    expect(JSON.stringify(watchdog.alerts('warned'))).toContain("the containers' own files, /cache (emptyDir cache)");

    expect(steps(await watchdog.sweepAfter('15m'))).toEqual(stand('acting'));
    expect(await watchdog.sweep().then(() => watchdog.alerts('confirmed'))).toEqual([]);
    await drain(7);
    await watchdog.sweepAfter('1m');
    expect(await watchdog.events('web')).toEqual(['warned', 'acted', 'confirmed']);
    for (const object of spared) expect((await read(object)).metadata.generation).toBe(1);
    const { annotations } = (await read(unused[0])).metadata;
    const described = LONG
      ? await kubectl(`kubectl -n ${namespace} describe deployment web`)
      : Object.values(annotations).join();
    expect(described).toMatch(/Paused by lastcall \(scope sky\) at \S+: idle/);
    expect(described).toContain(`lastcall wake ${namespace}/deployment/web`);
    expect(described).toContain(`-p '{"spec":{"replicas":3}}'`);

    const autoscaler = await rig.admin.create({
      apiVersion: 'autoscaling/v2',
      kind: 'HorizontalPodAutoscaler',
      metadata: { namespace, name: 'web' },
      spec: {
        scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'web' },
        minReplicas: 2,
        maxReplicas: 4,
      },
    });
    await until('the HPA to stand down', async () =>
      JSON.stringify((await read(autoscaler)).status).includes('ScalingDisabled'),
    );
    await rig.admin.remove(typeOf(autoscaler), namespace, 'web');

    for (const object of unused) {
      const { name, uid } = object.metadata;
      expect(await watchdog.run('wake', { target: name })).toMatchObject({
        errors: [],
        message: `${name} has been started.`,
      });
      const woken = await read(object);
      expect([woken.spec, lastcallsMarks(woken)]).toEqual([object.spec, []]);
      const events = await rig.admin.list('Event', namespace, {
        fieldSelector: `involvedObject.uid=${uid},source=lastcall`,
      });
      expect(events.map(({ reason }) => reason).sort()).toEqual(['LastCall', 'Paused', 'Woken']);
    }
    await podsAre(14);

    // The twins: with each cause gone, these three are paused too.
    await annotate(spared[2], { 'pause.lastcall/argocd-ignores': 'true' });
    await edit(spared[3], { spec: { persistentVolumeClaimRetentionPolicy: { whenScaled: 'Retain' } } });
    for (const wait of ['1m', '1h', '15m']) await watchdog.sweepAfter(wait);
    expect(await Promise.all(spared.map(async (object) => (await read(object)).spec.replicas))).toEqual([0, 4, 0, 0]);
  });

  test('whoever scales, edits or replaces it between the look and the write wins, and a change of status does not', async () => {
    const { namespace, watchdog, provider, add, start, pods } = await site();
    const scale = (object) => edit(object, { spec: { replicas: 2 } });
    const podOf = async ({ metadata }) => (await pods()).find((name) => name.startsWith(metadata.name));
    const afterTheLook = {
      scaled: scale,
      restarted: async (object) => rig.kubelet.markRunning(namespace, await podOf(object), { restartCount: 1 }),
      async replaced(object) {
        await rig.admin.remove(typeOf(object), namespace, 'replaced');
        await add('Deployment', 'replaced');
      },
    };
    // After the pause has read it once more, when only the patch's condition can notice.
    const atTheLastMoment = {
      grown: scale,
      protected: (object) => edit(object, { metadata: { labels: { 'lastcall/protect': 'true' } } }),
      touched: (object) => edit(object, { status: { collisionCount: 1 } }, '/status'),
    };
    const objects = {};
    for (const name of Object.keys({ ...afterTheLook, ...atTheLastMoment }))
      objects[name] = await add('Deployment', name);
    await start(6);

    async function changeOnce(changes, name) {
      await changes[name]?.(objects[name]);
      delete changes[name];
    }
    const [{ act }, { patch }] = [provider, KubernetesClient.prototype];
    provider.act = (order, ...rest) =>
      changeOnce(afterTheLook, order.members[0].target.name).then(() => act(order, ...rest));
    KubernetesClient.prototype.patch = function (ref, ...rest) {
      return changeOnce(atTheLastMoment, ref.name).then(() => patch.call(this, ref, ...rest));
    };
    try {
      for (const wait of [0, '1h', '15m']) await watchdog.sweepAfter(wait);
    } finally {
      KubernetesClient.prototype.patch = patch;
    }
    expect([afterTheLook, atTheLastMoment]).toEqual([{}, {}]);
    const sizes = (await rig.admin.list('apps/v1/Deployment', namespace)).map(({ metadata, spec }) => [
      metadata.name,
      spec.replicas,
    ]);
    expect(Object.fromEntries(sizes)).toEqual({
      scaled: 2,
      restarted: 1,
      replaced: 1,
      grown: 2,
      protected: 1,
      touched: 0,
    });
    const { history } = await watchdog.run('history');
    expect(history.filter(({ event }) => event === 'withdrawn')).toHaveLength(5);
  });

  test('it is judged by pods that are not selected, by pods that its pods own, and not during a rollout', async () => {
    const { namespace, watchdog, add, start, pods } = await site({ selector: 'role=head' });
    const cluster = await rig.admin.create(custom('RayCluster', namespace, 'ray', RAY));
    await rig.admin.create(gpuPod(namespace, 'head', { labels: { role: 'head' }, metadata: ownedBy(cluster) }));
    await rig.admin.create(gpuPod(namespace, 'busy-worker', { metadata: ownedBy(cluster) }));
    const heads = { pods: { labels: { role: 'head' } } };
    const [spark, rolling] = [await add('StatefulSet', 'spark', heads), await add('Deployment', 'rolling', heads)];
    const driver = await until('the driver', () => rig.admin.get('Pod', namespace, 'spark-0'));
    await rig.admin.create(gpuPod(namespace, 'busy-executor', { metadata: ownedBy(driver) }));
    await start(5, (name) => (name.startsWith('busy') ? { gpu: 90 } : {}));
    await edit(rolling, { spec: { template: { metadata: { labels: { version: '2' } } } } });
    await until('the new pod', async () => (await pods()).length === 6);
    const sweeps = async () => {
      for (const wait of ['1m', '1h', '15m']) await watchdog.sweepAfter(wait);
      return (await Promise.all([cluster, spark, rolling].map(read))).map(({ spec }) => spec.suspend ?? spec.replicas);
    };
    expect(await sweeps()).toEqual([undefined, 1, 1]);

    for (const name of ['busy-worker', 'busy-executor'])
      await rig.admin.remove('Pod', namespace, name, { gracePeriodSeconds: 0 });
    const before = await pods();
    await start(4);
    await until('the old pod to go', async () => (await pods()).length < before.length);
    await rig.kubelet.finishDeletions(namespace);
    expect(await sweeps()).toEqual([true, 0, 0]);
  });

  const serverless = ['Service', 'Configuration', 'Revision', 'Deployment'];
  const annotated = (key, value) => ({ metadata: { annotations: { [key]: value } } });
  const suspended = { spec: { suspend: true } };
  /** Its spec, what lies between it and its pod, and what a pause makes of it. */
  const CUSTOM = {
    JobSet: [{ replicatedJobs: [{ name: 'node', template: {} }] }, ['Job'], suspended],
    Notebook: [
      { template: { spec: {} } },
      ['StatefulSet'],
      annotated('kubeflow-resource-stopped', expect.stringMatching(/^\d{4}-.*Z$/)),
    ],
    PyTorchJob: [
      { pytorchReplicaSpecs: {}, runPolicy: { cleanPodPolicy: 'None' } },
      ['Pod'],
      { spec: { runPolicy: { suspend: true } } },
    ],
    TrainJob: [{ runtimeRef: { name: 'torch' } }, ['JobSet', 'Job'], suspended],
    RayCluster: [RAY, ['Pod'], suspended],
    RayJob: [
      { entrypoint: 'python a.py', shutdownAfterJobFinishes: true, rayClusterSpec: RAY },
      ['RayCluster', 'Pod'],
      suspended,
    ],
    InferenceService: [{ predictor: {} }, serverless, annotated('serving.kserve.io/stop', 'true')],
    Studio: [{ power: 'up' }, ['Deployment'], { spec: { power: 'down' } }],
  };

  test('a custom kind is paused by its own field, confirmed by its pods and woken as it was', async () => {
    const { namespace, watchdog, podsAre, drain, reap } = await site({ customKinds: [STUDIO] });
    function childOf(owner, kind) {
      const [name, metadata] = [`${owner.metadata.name}-child`, ownedBy(owner)];
      if (kind === 'Pod') return gpuPod(namespace, name, { metadata });
      if (['Job', 'StatefulSet', 'Deployment'].includes(kind)) return workload(kind, namespace, name, { metadata });
      return custom(kind, namespace, name, kind === 'RayCluster' ? RAY : {}, metadata);
    }
    const all = [];
    for (const [kind, [spec, between, paused]] of Object.entries(CUSTOM)) {
      if (!LONG && !['PyTorchJob', 'InferenceService'].includes(kind)) continue;
      const name = kind.toLowerCase();
      const chain = [await rig.admin.create(custom(kind, namespace, name, spec))];
      for (const childKind of between) chain.push(await rig.admin.create(childOf(chain.at(-1), childKind)));
      all.push({ name, top: chain[0], children: chain.slice(1), paused });
    }
    await podsAre(all.length);
    const { targets, errors } = await watchdog.sweep();
    expect([targets.map(({ name }) => name).sort(), errors]).toEqual([all.map(({ name }) => name).sort(), []]);

    for (const { name, top, children, paused } of all) {
      expect(await reap(name)).toMatchObject({ errors: [], targets: [{ name, step: 'acting' }] });
      expect(await read(top)).toMatchObject(paused);
      for (const child of children) expect((await read(child)).spec).toEqual(child.spec);
    }
    // As their operators would, but for one that is too old to know the annotation.
    for (const { children } of all.filter(({ name }) => name !== 'inferenceservice')) {
      const last = children.at(-1);
      await rig.admin.remove(typeOf(last), namespace, last.metadata.name, { propagationPolicy: 'Background' });
    }
    await drain(1);
    const open = (await watchdog.sweepAfter('1m')).targets.filter(({ step }) => step === 'acting');
    expect(open).toMatchObject([{ trouble: expect.stringContaining('check the controller of InferenceServices') }]);
    await edit(all.find(({ name }) => name === open[0].name).children.at(-1), { spec: { replicas: 0 } });
    await drain();

    for (const { name, top } of all) {
      expect(await watchdog.run('wake', { target: name })).toMatchObject({
        errors: [],
        message: `${name} has been started.`,
      });
      const woken = await read(top);
      expect([woken.spec, woken.metadata.annotations]).toEqual([top.spec, undefined]);
    }
  });

  inTheLongRun('KEDA and Kueue are asked to do the pausing', async () => {
    const { namespace, watchdog, add, podsAre, drain, reap, target } = await site();
    const web = await add('Deployment', 'web');
    const job = await add('Job', 'queued', { metadata: { labels: { 'kueue.x-k8s.io/queue-name': 'gpu' } } });
    await podsAre(2);
    expect((await target('queued')).abilities.stop.block.message).toContain('Kueue would undo');
    const pinned = annotated('autoscaling.keda.sh/paused-replicas', '1').metadata;
    const switches = [
      await rig.admin.create(
        custom('ScaledObject', namespace, 'scaler', { scaleTargetRef: { name: 'web' }, triggers: [] }, pinned),
      ),
      await rig.admin.create(custom('Workload', namespace, 'job-queued-1', { queueName: 'gpu' }, ownedBy(job))),
    ];
    for (const name of ['web', 'queued']) expect((await reap(name)).errors).toEqual([]);
    expect(await Promise.all([...switches, web, job].map(read))).toMatchObject([
      annotated('autoscaling.keda.sh/paused-replicas', '0'),
      { spec: { active: false } },
      { spec: web.spec },
      { spec: job.spec },
    ]);

    // As those two would.
    await Promise.all([edit(web, { spec: { replicas: 0 } }), edit(job, suspended)]);
    await drain();
    await watchdog.sweepAfter('1m');
    for (const name of ['web', 'queued']) expect((await watchdog.run('wake', { target: name })).errors).toEqual([]);
    const [scaler, queued] = await Promise.all(switches.map(read));
    expect([scaler.metadata.annotations, queued.spec]).toEqual([pinned.annotations, switches[1].spec]);
  });

  test('what cannot be paused is blocked with its cause, and no longer once that is gone', async () => {
    const { namespace, add, podsAre, list } = await site();
    const withPod = async (object) => {
      const created = await rig.admin.create(object);
      await rig.admin.create(gpuPod(namespace, `${object.metadata.name}-pod`, { metadata: ownedBy(created) }));
      return created;
    };
    const labelled = (name, labels) => add('Deployment', name, { metadata: { labels } });
    const exempt = (key) => (object) => annotate(object, { [key]: 'disabled' });
    const cron = { schedule: '0 0 * * *', jobTemplate: { spec: workload('Job', namespace, 'run').spec } };
    const nightly = await rig.admin.create({
      apiVersion: 'batch/v1',
      kind: 'CronJob',
      metadata: { namespace, name: 'nightly' },
      spec: cron,
    });
    const done = await withPod(custom('PyTorchJob', namespace, 'done', { pytorchReplicaSpecs: {} }));
    await edit(done, { status: { conditions: [{ type: 'Succeeded', status: 'True' }] } }, '/status');
    const notebook = await rig.admin.create(custom('Notebook', namespace, 'notebook'));
    const byArgoCd = `/apis/apps/v1/namespaces/${namespace}/deployments?fieldManager=argocd-controller`;
    const cases = {
      kustomized: [
        /Flux.*kustomize.toolkit.fluxcd.io\/reconcile=disabled/,
        await labelled('kustomized', { 'kustomize.toolkit.fluxcd.io/name': 'apps' }),
        exempt('kustomize.toolkit.fluxcd.io/reconcile'),
      ],
      released: [
        /Flux.*driftDetection=disabled/,
        await labelled('released', { 'helm.toolkit.fluxcd.io/name': 'vllm' }),
        exempt('helm.toolkit.fluxcd.io/driftDetection'),
      ],
      synced: [
        /Argo CD/,
        await rig.admin.call('POST', byArgoCd, workload('Deployment', namespace, 'synced')),
        (object) => annotate(object, { 'pause.lastcall/argocd-ignores': 'true' }),
      ],
      nightly: [
        /cannot pause a CronJob/,
        await add('Job', 'run', { metadata: ownedBy(nightly) }),
        (object) => edit(object, { metadata: { ownerReferences: null } }),
      ],
      done: [/it has finished/, done, (object) => edit(object, { status: { conditions: [] } }, '/status')],
      lasting: [
        /shutdownAfterJobFinishes/,
        await withPod(custom('RayJob', namespace, 'lasting')),
        (object) => edit(object, { spec: { shutdownAfterJobFinishes: true } }),
      ],
      notebook: [
        /delete its volumes.*StatefulSet inner/,
        await add('StatefulSet', 'inner', { metadata: ownedBy(notebook), spec: WIPES }),
        (object) => edit(object, { spec: { persistentVolumeClaimRetentionPolicy: null } }),
      ],
      bare: [
        /no owner/,
        await rig.admin.create(gpuPod(namespace, 'bare')),
        (object) => edit(object, { metadata: ownedBy(done) }),
      ],
    };
    await labelled('helm', { 'app.kubernetes.io/instance': 'vllm' });
    await rig.admin.create(gpuPod(namespace, 'dask-worker', { labels: { 'dask.org/cluster-name': 'etl' } }));
    await podsAre(10);
    const blocks = async () =>
      Object.fromEntries((await list()).targets.map(({ name, abilities }) => [name, abilities.stop.block?.message]));

    const expected = Object.entries(cases).map(([name, [cause]]) => [name, expect.stringMatching(cause)]);
    expect(await blocks()).toStrictEqual({ helm: undefined, ...Object.fromEntries(expected) });
    for (const [, object, lift] of Object.values(cases)) await lift(object);
    expect(Object.values(await blocks())).toEqual(Array(8).fill(undefined));
  });

  test('protect, a hold, a longer window and a busy member of its group keep it, and terminate only pauses', async () => {
    const { watchdog, add, start } = await site({}, { groupBy: 'run', policy: { onIdle: 'terminate' } });
    const inRun = { metadata: { labels: { run: 'a' } } };
    const all = [
      await add('Deployment', 'protected', { metadata: { annotations: { 'lastcall/protect': 'true' } } }),
      await add('Deployment', 'held'),
      await add('Deployment', 'patient', { pods: { annotations: { 'lastcall/idle-after': '2h' } } }),
      await add('Deployment', 'store', inRun),
      await add('Deployment', 'trainer', inRun),
    ];
    const restsAt = Date.now() + 70 * MINUTE;
    await start(5, (name) => (name.startsWith('trainer') ? { gpu: (at) => (at < restsAt ? 90 : 0) } : {}));
    await watchdog.run('hold', { target: 'held', for: '80m' });
    const sweeps = async (...waits) => {
      for (const wait of waits) await watchdog.sweepAfter(wait);
      return Promise.all(all.map(async (object) => (await read(object)).spec.replicas));
    };
    expect(await sweeps(0, '1h', '15m')).toEqual([1, 1, 1, 1, 1]);
    await annotate(all[0], { 'lastcall/protect': null });
    expect(await sweeps('15m', '1h', '15m')).toEqual([0, 0, 0, 0, 0]);
  });

  inTheLongRun(
    'wake leaves alone what someone has changed since, and one that comes back twice is blocked',
    async () => {
      const { watchdog, add, start, drain, reap } = await site();
      const web = await add('Deployment', 'web');
      await start(1);
      const idleAway = async () => {
        for (const wait of ['1m', '1h']) await watchdog.sweepAfter(wait);
        return targetIn(await watchdog.sweepAfter('15m'), 'web');
      };
      const confirmed = () => drain().then(() => watchdog.sweepAfter('1m'));

      await reap('web').then(confirmed);
      await edit(web, { spec: { replicas: 2 } });
      expect((await watchdog.run('wake', { target: 'web' })).errors).toEqual([]);
      expect([(await read(web)).spec.replicas, lastcallsMarks(await read(web))]).toEqual([2, []]);
      await start(2);

      // That was a wake, and does not count. This time it follows the annotation's own command.
      await reap('web').then(confirmed);
      await kubectl((await read(web)).metadata.annotations['pause.lastcall/resume'].split('or: ')[1]);
      await start(2);

      // And this time it is back before its pods have gone.
      expect(await idleAway()).toMatchObject({ step: 'acting' });
      await edit(web, { spec: { replicas: 1 } });
      await drain(1);
      await start(1);
      await watchdog.sweepAfter('1m');
      expect(await idleAway()).toMatchObject({ blockedBy: ['relaunch'] });
      expect([(await read(web)).spec.replicas, watchdog.alerts('blocked').length > 0]).toEqual([1, true]);
    },
  );

  inLongRun(test)('a deadline holds while an autoscaler keeps scaling it', async () => {
    const { watchdog, add, podsAre } = await site({}, { policy: { onExpired: 'stop' } });
    const deadline = new Date(Date.now() + 30 * MINUTE).toISOString();
    const web = await add('Deployment', 'web', { metadata: { annotations: { 'lastcall/deadline': deadline } } });
    for (const replicas of [2, 3, 4]) {
      await edit(web, { spec: { replicas } }, '/scale');
      await podsAre(replicas);
      await watchdog.sweepAfter('14m');
    }
    await edit(web, { spec: { replicas: 5 } }, '/scale');
    await watchdog.sweepAfter('14m');
    expect([(await read(web)).spec.replicas, await watchdog.events('web')]).toEqual([0, ['warned', 'acted']]);
  });

  test('wake leaves alone what its owner has resumed, or has resumed and paused again', async () => {
    const { namespace, watchdog, add, podsAre, drain, reap } = await site();
    const web = await add('Deployment', 'web');
    const notebook = await rig.admin.create(custom('Notebook', namespace, 'lab'));
    const inner = await add('StatefulSet', 'inner', { metadata: ownedBy(notebook) });
    const [quick, edited] = [await add('Deployment', 'quick'), await add('Deployment', 'edited', { size: 2 })];
    await podsAre(5);
    for (const name of ['web', 'lab', 'quick', 'edited']) await reap(name);
    await edit(inner, { spec: { replicas: 0 } });
    await drain();
    await watchdog.sweepAfter('1m');

    // Any change of a Notebook's annotations restarts its pod.
    const resumed = await annotate(notebook, { 'kubeflow-resource-stopped': null });
    expect((await watchdog.run('wake', { target: 'lab' })).errors).toEqual([]);
    expect(await read(notebook)).toEqual(resumed);

    await edit(web, { spec: { replicas: 2 } });
    await podsAre(2);
    await watchdog.sweepAfter('1m');
    await edit(web, { spec: { replicas: 0 } });
    await drain();
    await watchdog.sweepAfter('1m');
    const { errors } = await watchdog.run('wake', { target: 'web' });
    expect(errors[0].message).toContain('lastcall did not stop it');
    expect((await read(web)).spec.replicas).toBe(0);

    // No sweep sees this one run. An edit of anything else leaves the pause lastcall's own.
    await edit(quick, { spec: { replicas: 3 } }, '/scale');
    await podsAre(3);
    await edit(quick, { spec: { replicas: 0 } }, '/scale');
    await drain();
    await edit(edited, { spec: { minReadySeconds: 5 } });
    const wake = async (object) => {
      const reply = await watchdog.run('wake', { target: object.metadata.name });
      return [(await read(object)).spec.replicas, reply.errors[0]?.message];
    };
    expect(await wake(quick)).toEqual([0, expect.stringContaining('resumed it and paused it again')]);
    expect(await wake(edited)).toEqual([2, undefined]);
    await watchdog.sweepAfter('25h');
    expect(await wake(quick)).toEqual([0, expect.stringContaining('lastcall did not stop it')]);
  });

  test('a pod belongs to the first scope that takes it', async () => {
    const { namespace, add, podsAre } = await site();
    await add('StatefulSet', 'both');
    await podsAre(1);
    const scope = (name, block) => ({ name, kubernetes: { context: 'test', namespaces: [namespace], ...block } });
    const scopes = [
      scope('pods', { instances: { selector: 'team=ml', probe: 'exec' } }),
      scope('owners', { workloads: usual() }),
    ];
    async function listings(order) {
      const opened = (await (await watchdogWith({ scopes: order }, rig.kubeconfig)).engine()).scopes;
      const pages = await Promise.all(opened.map(({ provider }) => provider.list(undefined, ample())));
      return pages.flatMap(({ targets }) => targets.map(({ name, abilities }) => [name, abilities.stop.block?.code]));
    }
    expect(await listings(scopes)).toEqual([
      ['both-0', 'controller'],
      ['both', 'unsupported'],
    ]);
    expect(await listings(scopes.toReversed())).toEqual([['both', undefined]]);
  });

  test('a kind that is forbidden or missing stops no other', async () => {
    const lost = { ...STUDIO, apiVersion: 'lost.example.com/v1' };
    const workloads = { customKinds: [lost] };
    const account = await accountFor(
      rig,
      'enforce',
      { namespaces: '*', workloads: { ...usual(), ...workloads } },
      'rayclusters',
    );
    const { namespace, provider, add, podsAre, list } = await site(workloads, { account });
    const rayJob = await rig.admin.create(custom('RayJob', namespace, 'half-read', { shutdownAfterJobFinishes: true }));
    const cluster = await rig.admin.create(custom('RayCluster', namespace, 'ray', RAY, ownedBy(rayJob)));
    const gone = { ...lost, metadata: { name: 'lost', uid: randomUUID() } };
    for (const owner of [cluster, gone])
      await rig.admin.create(gpuPod(namespace, owner.metadata.name, { metadata: ownedBy(owner) }));
    await add('Job', 'submitter', { metadata: ownedBy(rayJob) });
    await add('Deployment', 'web');
    await podsAre(4);

    const { targets, errors } = await list();
    expect(targets.map(({ name }) => name)).toEqual(['web']);
    expect(errors.sort()).toEqual([
      expect.stringMatching(/studio.lost.example.com.*Install its CRD/),
      expect.stringContaining('forbidden to list rayclusters.ray.io'),
    ]);
    const findings = (await provider.diagnose(ample())).filter(
      ({ check, state }) => state !== 'ok' && !check.startsWith('get namespaces'),
    );
    expect(findings.map(({ check }) => check.split(' in ')[0])).toEqual([
      ...['list', 'get', 'patch'].map((verb) => `${verb} rayclusters.ray.io`),
      'workload kind Studio',
    ]);
    expect(findings[0].fix).toContain('lastcall rbac');
  });

  test('a field that the kind lacks is named, and nothing is written', async () => {
    const { namespace, reap } = await site({ customKinds: [{ ...STUDIO, field: 'spec.powr' }] });
    const studio = await rig.admin.create(custom('Studio', namespace, 'studio'));
    await rig.admin.create(gpuPod(namespace, 'pod', { metadata: ownedBy(studio) }));
    expect((await reap('studio')).errors).toMatchObject([
      { message: expect.stringMatching(/unknown field.*spec.powr/) },
    ]);
    expect(await read(studio)).toEqual(studio);
  });

  describeWith('sshd', 'namespaces')('beforeStop', () => {
    inTheLongRun('runs in every pod, and one failure keeps them all', async () => {
      const machines = await startMachines(2);
      try {
        const { namespace, watchdog, add, start, reap } = await site(
          {},
          { account: rig, beforeStop: { command: 'save' } },
        );
        const index = await add('StatefulSet', 'index', { size: 2 });
        await start(2);
        for (const [n, machine] of machines.entries()) {
          machine.program('save', `#!/bin/sh\nexit ${n}`);
          rig.kubelet.onExec(namespace, `index-${n}`, (command) => {
            const [program, ...args] = machine.inside(`exec ${machine.folder}/login -c '${command.join(' ')}'`);
            return spawn(program, args);
          });
        }
        async function replicasAfter(event) {
          await reap('index');
          await until(
            event,
            async () => (await watchdog.events('index')).includes(event) || void (await watchdog.sweep()),
          );
          return (await read(index)).spec.replicas;
        }
        expect(await replicasAfter('hook-failed')).toBe(2);
        expect(JSON.stringify(await watchdog.run('history'))).toContain('in index-1: beforeStop exited with status 1');
        machines[1].program('save', '#!/bin/sh');
        expect(await replicasAfter('acted')).toBe(0);
      } finally {
        await machines.stop();
      }
    });
  });

  test('the generated role is the least: in dry-run it cannot patch, and it ends at its kinds and namespaces', async () => {
    const namespace = await rig.createNamespace();
    const kubernetes = { context: 'test', namespaces: [namespace], workloads: { ...usual(), kinds: ['Notebook'] } };
    const asked = [
      ['list', 'apps', 'statefulsets', namespace],
      ['patch', 'kubeflow.org', 'notebooks', namespace],
      ['create', '', 'events', namespace],
      ['patch', 'apps', 'statefulsets', namespace],
      ['delete', 'kubeflow.org', 'notebooks', namespace],
      ['list', 'apps', 'deployments', namespace],
      ['list', '', 'pods', 'default'],
    ];
    for (const [mode, allowed] of [
      ['dry-run', 1],
      ['enforce', 3],
    ]) {
      const account = await accountFor(rig, mode, kubernetes);
      expect(await Promise.all(asked.map((each) => account.may(...each)))).toEqual(
        asked.map((_each, n) => n < allowed),
      );
      const { provider } = await watchdogWith({ scopes: [{ name: 'a', mode, kubernetes }] }, account.kubeconfig);
      expect((await provider.diagnose(ample())).filter(({ message }) => message.includes('forbidden'))).toEqual([]);
    }
  });

  test('init finds GPU workloads and Prometheus', async () => {
    const { namespace, add, podsAre } = await site();
    await add('Deployment', 'web');
    await podsAre(1);
    for (const name of ['a-prometheus-node-exporter', 'prometheus-server']) {
      await rig.admin.create({ ...service(namespace, name), spec: { ports: [{ port: 80, targetPort: 9090 }] } });
    }
    process.env.KUBECONFIG = rig.kubeconfig;
    const file = join(scratchFolder(), 'lastcall.yml');
    const { details } = await init(file, [], pathToFileURL(file));
    expect(details).toContainEqual(
      expect.stringContaining(`Prometheus: http://prometheus-server.${namespace}.svc:80.`),
    );
    expect(load(readFileSync(file, 'utf8')).scopes.find(({ settings }) => settings.name === 'workloads')).toMatchObject(
      {
        settings: { mode: 'dry-run' },
        block: { namespaces: expect.arrayContaining([namespace]), workloads: {} },
      },
    );
  });
}
