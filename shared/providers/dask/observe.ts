import { groupBy } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import type { Observation } from '../../model/observation.ts';
import { type Instant, SECOND } from '../../model/time.ts';
import type { KubernetesClient } from '../../transport/kubernetes/client.ts';
import { kubectlIn } from '../kubernetes/common.ts';
import { isLive, isTerminating } from '../kubernetes/objects.ts';
import {
  type ClusterLoad,
  type SchedulerView,
  sum,
  type Surplus,
  type WorkerObservation,
  type WorkerProcess,
  type WorkerView,
} from './assess.ts';
import {
  type Cluster,
  type ClusterRef,
  groupNamed,
  isSchedulerDeleted,
  Placement,
  readCluster,
  surplusOf,
  type Worker,
} from './inventory.ts';
import { CLUSTER_LABEL, replicasOf, startedAt } from './objects.ts';
import { Scheduler, SchedulerError } from './scheduler.ts';
import { schedulerId, workerId, workerSettings } from './targets.ts';

const LEFT_BY_A_CLUSTER = 'daskworkergroups,deployments,replicasets,pods,services';

interface Seen {
  worker: Worker;
  view: WorkerView;
}

/** One look at a cluster, for every target in it, by id. */
export async function observeCluster(
  client: KubernetesClient,
  ref: ClusterRef,
  deadline: Deadline,
): Promise<Map<string, Observation<WorkerObservation>>> {
  const cluster = await readCluster(client, ref, deadline);
  const { scheduler, processes } = await askScheduler(client, cluster, deadline);
  const placement = new Placement(cluster, processes);
  const seen = cluster.workers
    .filter((worker) => !isTerminating(worker))
    .map((worker): Seen => ({ worker, view: viewOf(cluster, worker, placement.processesIn(worker.pods)) }));
  const deployed = seen.filter(({ worker }) => worker.kind === 'deployment');
  const surpluses = [...groupBy(deployed, ({ worker }) => worker.groupName)].flatMap(
    ([group, members]) => markSurplus(cluster, group, members, deadline.clock.now()) ?? [],
  );

  const what = cluster.object
    ? ['daskcluster', cluster.name]
    : [LEFT_BY_A_CLUSTER, '-l', `${CLUSTER_LABEL}=${cluster.name}`];
  const endCommand = kubectlIn(client, cluster.namespace)('delete', ...what);
  const whole = { role: 'scheduler', workers: seen.length, surpluses, endCommand } as const;
  const subjects = [
    [schedulerId(client, cluster), whole] as const,
    ...seen.map(({ worker, view }) => [workerId(client, cluster, worker), view] as const),
  ];
  return new Map(subjects.map(([id, subject]) => [id, { kind: 'worker', scheduler, subject }]));
}

export async function askScheduler(
  client: KubernetesClient,
  cluster: Cluster,
  deadline: Deadline,
): Promise<{ scheduler: SchedulerView; processes: WorkerProcess[] }> {
  if (isSchedulerDeleted(cluster)) return { scheduler: { state: 'deleted' }, processes: [] };
  let scheduler: Scheduler | undefined;
  try {
    scheduler = new Scheduler(client, cluster, deadline);
    const idleSince = await scheduler.idleSince(deadline);
    const { processes, queued } = await scheduler.snapshot(deadline);
    const mayHoldActor = processes.some(({ tasks, results }) => tasks === 0 && results > 0);
    const refusals = groupBy(mayHoldActor ? await scheduler.refusals(deadline) : [], (address) => address);
    const tasks = sum(processes, 'tasks');
    const load: ClusterLoad = { state: 'answered', tasks, queued, idleSince: tasks > 0 ? undefined : idleSince };
    let needs = new Map<string, string>();
    if (load.idleSince === undefined && !queued && processes.some((process) => process.tasks === 0)) {
      try {
        needs = await scheduler.needs(processes, [], deadline.leaving(SECOND));
      } catch (error) {
        load.needsUnread = messageOf(error);
      }
    }
    return {
      scheduler: load,
      processes: processes.map((process) => ({
        ...process,
        refusals: refusals.get(process.address)?.length ?? 0,
        need: needs.get(process.address),
      })),
    };
  } catch (error) {
    if (!(error instanceof SchedulerError)) throw error;
    return { scheduler: { state: 'unread', cause: error.summary, message: error.message }, processes: [] };
  } finally {
    scheduler?.close();
  }
}

function viewOf(cluster: Cluster, worker: Worker, processes: WorkerProcess[] | undefined): WorkerView {
  const view: WorkerView = {
    role: 'worker',
    processes: processes ?? [],
    autoscaled: cluster.autoscaler !== undefined && worker.kind === 'deployment',
    replicas: replicasOf(groupNamed(cluster, worker.groupName)),
  };
  if (!processes) {
    const message = 'another worker pod has the same address, so their workers cannot be told apart';
    return { ...view, absence: { kind: 'shared-address', message } };
  }
  const pods = worker.pods.filter(isLive);
  const [reason] = pods.flatMap(({ status }) => [
    ...status.containerStatuses.flatMap(({ state }) => state.waiting?.reason ?? []),
    ...status.conditions.flatMap(({ type, reason: own }) => (type === 'PodScheduled' && own ? own : [])),
  ]);
  const because = reason === undefined ? '' : ` (${reason})`;
  if (pods.every(({ status }) => status.phase === 'Pending')) {
    return { ...view, absence: { kind: 'not-started', message: `its pod has not started${because}` } };
  }
  const message = `the scheduler lists no worker at the address of its pod${because}`;
  return processes.length > 0 ? view : { ...view, absence: { kind: 'not-joined', message } };
}

/**
 * Chooses those that never started, then the oldest: a stuck operator keeps retiring the newest, which restart too
 * often for any window to run out.
 */
function markSurplus(cluster: Cluster, group: string, members: Seen[], now: Instant): Surplus | undefined {
  const count = surplusOf(cluster, group);
  if (count === 0) return undefined;
  const started = ({ worker }: Seen) => Math.max(0, ...worker.pods.flatMap((pod) => startedAt(pod) ?? []));
  const chosen = members
    .filter((member) => couldGo(cluster, member, now))
    .sort(
      (one, other) => started(one) - started(other) || one.worker.metadata.uid.localeCompare(other.worker.metadata.uid),
    )
    .slice(0, count);
  const surplus = { group, count, removable: chosen.length };
  for (const member of members) member.view.surplus = { ...surplus, chosen: chosen.includes(member) };
  return surplus;
}

function couldGo(cluster: Cluster, { worker, view }: Seen, now: Instant): boolean {
  const { protect, holdUntil = 0, idleAfter, unreadable } = workerSettings(cluster, worker);
  if (protect === true || holdUntil > now || idleAfter === 'off' || unreadable) return false;
  if (view.absence) return view.absence.kind === 'not-started';
  return view.processes.every(
    ({ tasks, results, refusals, need }) => tasks === 0 && !need && (results === 0 || refusals === 0),
  );
}

/** Lets concurrent callers share a read, but never one that began before they asked. */
export class SharedReads<T> {
  readonly #running = new Map<string, Promise<T>>();
  readonly #next = new Map<string, Promise<T>>();

  read(key: string, deadline: Deadline, read: () => Promise<T>): Promise<T> {
    const shared = this.#next.get(key) ?? this.#queue(key, read);
    return deadline.run(`reading ${key}`, () => shared);
  }

  #queue(key: string, read: () => Promise<T>): Promise<T> {
    const queued = Promise.allSettled([this.#running.get(key)]).then(() => {
      this.#next.delete(key);
      this.#running.set(key, queued);
      return read().finally(() => this.#running.delete(key));
    });
    this.#next.set(key, queued);
    // Every caller may have run out of time by then.
    queued.catch(() => undefined);
    return queued;
  }
}
