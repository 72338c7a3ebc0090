import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startKubernetes } from '../kubernetes/cluster.ts';
import { scratchFolder } from '../scratch.ts';
import { until } from '../wait.ts';
import { spawnPython, startHost } from './host.ts';
import { CLUSTER, DEPLOYMENT, GROUP, startOperator } from './operator.ts';
import { nextAddress, runPods } from './pods.ts';
import { startTap } from './tap.ts';

const ROUTES = ['api', 'info', 'json'].map((route) => `distributed.http.scheduler.${route}`);

/** A worker that shares a process starts at once, so it is made to wait as long as `dask worker` takes to rejoin. */
const RESTART_MS = 1400;

export const hostOf = (address) => new URL(address).hostname;

/** A real API server with real Dask schedulers and workers behind it. With `workerHosts`, schedulers get a process to themselves. */
export async function startDaskSite({ workerHosts = 0, onCluster = () => {} } = {}) {
  const main = startHost();
  const hosts = workerHosts ? Array.from({ length: workerHosts }, startHost) : [main];
  const kubernetes = await startKubernetes();
  const { admin, kubelet } = kubernetes;
  const operator = await startOperator(kubernetes);
  const clusters = new Map();
  const taps = [];
  let serial = 0;

  function startWorkers({ scheduler, processes, namedByAddress, memory, threads, ownProcess }, name, ip) {
    if (ownProcess) return startDaskWorker(scheduler.address, name, ip, processes);
    const container = ++serial;
    const host = hosts[container % hosts.length];
    const names = Array.from({ length: processes }, (_, n) =>
      namedByAddress ? null : processes > 1 ? `${name}-${n}` : name,
    );
    return {
      exited: host.call('run_container', { container, scheduler: scheduler.address, ip, names, memory, threads }),
      stop: () => host.call('stop_container', { container }),
    };
  }

  const pods = runPods(kubernetes, ({ metadata, spec }) => {
    const setup = clusters.get(`${metadata.namespace}/${metadata.labels['dask.org/cluster-name']}`);
    if (metadata.labels['dask.org/component'] === 'scheduler') {
      kubelet.expose(metadata.namespace, metadata.name, 8787, setup.destination);
      return { start: () => ({ exited: new Promise(() => {}), stop: () => setup.stopScheduler() }) };
    }
    return {
      start: (ip) => startWorkers(setup, spec.containers[0].env[0].value, ip),
      restartMs: setup.ownProcess ? 0 : setup.restartMs,
      beforeStop: () => setup.beforeStop?.(),
    };
  });

  /**
   * A DaskCluster in a namespace of its own, once every worker has joined. `routes: null` leaves Dask's defaults,
   * `ownProcess` runs `dask worker` itself, and a pod goes on running after its deletion until `beforeStop` resolves.
   */
  async function addCluster({ name = 'demo', workers = 3, routes = ROUTES, prefix, tapped = true, ...options } = {}) {
    const namespace = options.namespace ?? (await kubernetes.createNamespace());
    const key = `${namespace}/${name}`;
    const call = (what, args) => main.call(what, { cluster: key, ...args });
    const ip = nextAddress();
    const scheduler = await call('start_scheduler', { ip, routes, prefix });
    const url = `http://${ip}:${scheduler.httpPort}`;
    const tap = tapped ? await startTap(url) : undefined;
    if (tap) taps.push(tap);
    const setup = {
      ...{ processes: 1, threads: 1, memory: 2 ** 30, restartMs: RESTART_MS, ...options },
      scheduler,
      destination: tap?.port ?? { host: ip, port: scheduler.httpPort },
      stopScheduler: () => call('stop_scheduler'),
    };
    clusters.set(key, setup);
    const object = await operator.addCluster(namespace, name, workers, prefix ? ['--dashboard-prefix', prefix] : []);
    const folder = scratchFolder();
    const group = `${name}-default`;
    const labelled = (kind, component) =>
      admin.list(kind, namespace, { labelSelector: `dask.org/cluster-name=${name},dask.org/component=${component}` });

    const cluster = {
      ...{ namespace, name, group, object, url, tap, call },
      workers: () => call('workers'),
      addresses: async () => (await cluster.workers()).map(({ address }) => address),
      pods: (component = 'worker') => labelled('Pod', component),
      deployments: async () => (await labelled(DEPLOYMENT, 'worker')).map(({ metadata }) => metadata.name),
      /** The name of the Deployment that runs the worker with this address. */
      async deploymentOf(address) {
        const pod = (await cluster.pods()).find(({ status }) => status.podIP === hostOf(address));
        return pod.spec.containers[0].env[0].value;
      },
      untilJoined: (count) =>
        until(`${count} workers`, async () => (await cluster.workers()).length === count, options.patienceMs),
      untilRestarted: () =>
        until('every worker to restart', async () =>
          (await cluster.pods()).every(({ status }) => status.containerStatuses[0].restartCount > 0),
        ),
      untilIdle: () => until('the cluster to be idle', () => call('idle_since')),
      /** Of the group and of the DaskCluster. */
      replicas: (of = group) =>
        Promise.all([admin.get(GROUP, namespace, of), admin.get(CLUSTER, namespace, name)]).then((both) =>
          both.map(({ spec }) => spec.worker.replicas),
        ),
      async scale(replicas) {
        await admin.patch(GROUP, namespace, `${group}/scale`, { spec: { replicas } });
        await operator.caughtUp(GROUP, namespace, group);
      },
      /** What the operator made of every change of replicas so far: a number of workers to add, or to remove. */
      async operatorReactions() {
        await operator.caughtUp(CLUSTER, namespace, name);
        await operator.caughtUp(GROUP, namespace, group);
        return operator.reactions.filter((reaction) => reaction.namespace === namespace).map(({ needed }) => needed);
      },
      submit: (task, settings) => call('submit', { name: task, folder, ...settings }),
      /** It runs until `finishTasks`. */
      async startTask(task, address) {
        await cluster.submit(task, { on: [address] });
        await until(`${task} to start`, () => cluster.runs('started').includes(task));
      },
      finishTasks: () => writeFileSync(join(folder, 'finish'), ''),
      /** The tasks' own record: a name for each time that one `started`, `finished` or was `interrupted`. */
      runs(what) {
        const file = join(folder, 'runs');
        const lines = existsSync(file) ? readFileSync(file, 'utf8').split('\n') : [];
        return lines.filter((line) => line.startsWith(`${what} `)).map((line) => line.slice(what.length + 1));
      },
      /** Workers that joined from a pod which one had left, and the tasks and results that left with a worker. */
      async harm() {
        const entries = await call('ledger');
        const left = entries.filter(({ event }) => event === 'left');
        const isBack = ({ address, at }) =>
          left.some((gone) => gone.at < at && hostOf(gone.address) === hostOf(address));
        return {
          rejoins: entries.filter((entry) => entry.event === 'joined' && isBack(entry)).length,
          interrupted: new Set([...left.flatMap(({ tasks }) => tasks), ...cluster.runs('interrupted')]).size,
          lost: left.reduce((sum, { lost }) => sum + lost, 0),
        };
      },
      /** The operator's order: retire by count, then delete their Deployments one by one, calling `between` after each. */
      async scaleDownNaively(count, between = () => {}) {
        const names = new Map((await cluster.workers()).map((worker) => [worker.address, worker.name]));
        const body = JSON.stringify({ n: count });
        const retired = await (await fetch(`${url}/api/v1/retire_workers`, { method: 'POST', body })).json();
        for (const address of Object.keys(retired)) {
          await admin.remove(DEPLOYMENT, namespace, names.get(address), { propagationPolicy: 'Background' });
          await between();
        }
      },
    };
    onCluster(cluster);
    await cluster.untilJoined(workers * setup.processes);
    await until('the scheduler pod', async () => (await cluster.pods('scheduler'))[0].status.phase === 'Running');
    await cluster.untilIdle();
    return cluster;
  }

  return {
    kubernetes,
    admin,
    operator,
    addCluster,
    podDeletedAt: (address) => pods.deletedAt.get(hostOf(address)),
    async stop() {
      await operator.stop();
      await pods.stop();
      for (const tap of taps) tap.stop();
      await Promise.all([main, ...hosts].map((host) => host.stop()));
      await kubernetes.stop();
    },
  };
}

/** The real command, nannies and all. Its workers end when it does. */
function startDaskWorker(scheduler, name, ip, processes) {
  const flags = [
    '--name',
    name,
    '--nworkers',
    processes,
    '--nthreads',
    1,
    '--host',
    ip,
    '--dashboard-address',
    `${ip}:0`,
  ];
  const child = spawnPython(['-m', 'distributed.cli.dask_worker', scheduler, '--no-dashboard', ...flags.map(String)]);
  const exited = once(child, 'exit');
  const signal = (name) => () => (child.kill(name), exited);
  return { exited, stop: signal('SIGTERM'), kill: signal('SIGKILL') };
}
