// The operator retires all its workers and then deletes them one by one, so one can restart and take a task that the
// deletion kills. We go in waves: ask the scheduler again, retire, delete each pod as it empties, then lower the replicas.
import { uniqueBy } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import type { ByTarget, Confirmation, Order, OrderedMember, Outcome } from '../../model/provider.ts';
import { SECOND } from '../../model/time.ts';
import type { KubernetesClient } from '../../transport/kubernetes/client.ts';
import { PODS, type Resource } from '../../transport/kubernetes/resources.ts';
import { cannotTell, failed, withdrawn } from '../kubernetes/common.ts';
import { type ApiObject, isTerminating } from '../kubernetes/objects.ts';
import { type Cluster, isSchedulerDeleted, Placement, readCluster, type Worker } from './inventory.ts';
import { DEPLOYMENTS, REPLICA_SETS } from './objects.ts';
import type { ListedProcess } from './pages.ts';
import {
  type Candidate,
  type Leftovers,
  leftoversOf,
  nextWrite,
  noteStart,
  noteWrite,
  objections,
  planWave,
  type Progress,
  progressOf,
  type Wave,
  WAVE_SIZE,
} from './plan.ts';
import { Scheduler, SchedulerError } from './scheduler.ts';
import { clusterOf, detailOf, type WorkerDetail } from './targets.ts';

/** Kept back from the retirements, for the last deletions and the replicas. */
const RESERVE = 10 * SECOND;
/** A pod's default grace period. One that takes longer is left to later sweeps. */
const LONGEST_WAIT_FOR_PODS = 30 * SECOND;
const PAUSE = 250;
const LISTING_PAUSE = 100;
/** A write that meets a conflict is made again, but not for ever. */
const MOST_WRITES = 20;
const RESOURCES = { deployment: DEPLOYMENTS, replicaset: REPLICA_SETS, pod: PODS };

type Member = Leftovers & { id: string; detail: WorkerDetail };

/** Each round starts from what the cluster now holds, so it picks up after a crash at any point. */
export async function act(
  client: KubernetesClient,
  order: Order,
  deadline: Deadline,
  saveProgress: (progress: Progress) => Promise<void>,
): Promise<ByTarget<Outcome>> {
  /** Filled as each worker's fate is known, so that a later failure loses none. */
  const outcomes: ByTarget<Outcome> = new Map();
  const [first] = order.members;
  if (!first) return outcomes;
  const ref = clusterOf(first.target);
  const progress = progressOf(order) ?? { expected: {} };
  const waves = deadline.leaving(Math.min(RESERVE, deadline.remaining / 3));
  let opened: Scheduler | undefined;
  const schedulerOf = (cluster: Cluster) => (opened ??= new Scheduler(client, cluster, deadline));
  const record = (found: ByTarget<Outcome>) => found.forEach((outcome, id) => outcomes.set(id, outcome));
  const remove = async ({ id, worker }: Candidate) => outcomes.set(id, await removeWorker(client, worker, deadline));

  try {
    while (!waves.expired && (await removeWave()));
    await setReplicas();
    await waitForPods(waves.atMost(LONGEST_WAIT_FOR_PODS));
  } finally {
    opened?.close();
  }
  return new Map(order.members.map(({ target }) => [target.id, outcomes.get(target.id) ?? { state: 'called' }]));

  async function read(): Promise<{ cluster: Cluster; standing: Candidate[]; removed: Member[] }> {
    const cluster = await readCluster(client, ref, deadline);
    const members = order.members.map(({ target }): Member => {
      const detail = detailOf(target);
      return { id: target.id, detail, ...leftoversOf(cluster, detail) };
    });
    for (const { detail } of members) noteStart(cluster, detail, progress);
    const stands = (member: Member): member is Member & Candidate => !!member.worker && !isTerminating(member.worker);
    return { cluster, standing: members.filter(stands), removed: members.filter((member) => !stands(member)) };
  }

  /** Checks, retires and deletes some of the workers. False when none was left to try. */
  async function removeWave(): Promise<boolean> {
    const { cluster, standing, removed } = await read();
    const open = () => standing.filter(({ id }) => !outcomes.has(id));
    const situation = { removed: removed.map(({ detail }) => detail), progress, now: deadline.clock.now() };
    record(objections(cluster, open(), situation));
    if (open().length === 0) return false;
    // Fails once the lease is lost. It comes before the check, so that nothing lies between that and the retirement.
    await saveProgress(progress);

    if (isSchedulerDeleted(cluster)) {
      await Promise.all(open().slice(0, WAVE_SIZE).map(remove));
      return true;
    }
    try {
      const scheduler = schedulerOf(cluster);
      const snapshot = await lastCheck(scheduler, (listed) => rejoined(cluster, removed, listed));
      const { going, spared } = planWave(cluster, open(), snapshot, order.whateverTheVerdict);
      record(spared);
      const strays = rejoined(cluster, removed, snapshot.processes);
      await retireAndRemove(cluster, going, strays);
      return true;
    } catch (error) {
      if (!(error instanceof SchedulerError)) throw error;
      // Running out of time is no failure: the next sweep goes on from here.
      if (!waves.expired) for (const { id } of open()) outcomes.set(id, failed(error));
      return false;
    }
  }

  /** What the running work needs takes long to read, so who has a task is asked again after it. */
  async function lastCheck(scheduler: Scheduler, straysIn: (listed: ListedProcess[]) => string[]) {
    const before = await scheduler.steadySnapshot(waves);
    if (order.whateverTheVerdict || before.queued || before.processes.every(({ tasks }) => tasks === 0)) return before;
    const needs = await scheduler.needs(before.processes, straysIn(before.processes), waves);
    const last = await scheduler.steadySnapshot(waves);
    return { ...last, processes: last.processes.map((process) => ({ ...process, need: needs.get(process.address) })) };
  }

  /**
   * The scheduler replies only when the slowest worker has moved its results, so it is watched meanwhile, and each
   * Deployment goes as soon as its pod has no worker left. A pod with more workers to retire gets no outcome yet.
   */
  async function retireAndRemove(cluster: Cluster, going: Wave['going'], strays: string[]): Promise<void> {
    const scheduler = schedulerOf(cluster);
    const retirement = scheduler.retire([...going.flatMap(({ addresses }) => addresses), ...strays], waves);
    const call = { ended: false };
    const ending = Promise.allSettled([retirement]).then(() => (call.ended = true));
    const removals: Promise<unknown>[] = [];
    let waiting = going;
    let listed: { address: string }[];
    try {
      let isLastListing: boolean;
      do {
        await Promise.race([ending, waves.sleep(LISTING_PAUSE)]);
        isLastListing = call.ended;
        listed = await scheduler.workers(deadline);
        const placement = new Placement(cluster, listed);
        const gone = waiting.filter(({ worker }) => placement.processesIn(worker.pods)?.length === 0);
        removals.push(...gone.map(remove));
        waiting = waiting.filter((candidate) => !gone.includes(candidate));
      } while (!isLastListing);
    } finally {
      await Promise.all(removals);
    }

    const stayed = waiting.filter(({ addresses }) => listed.some(({ address }) => addresses.includes(address)));
    if (stayed.length === 0) return;
    // Only a call that succeeded shows a refusal.
    await retirement;
    const refused = withdrawn('the scheduler refused to retire it: it holds an actor or the only copy of a result');
    for (const { id } of stayed) outcomes.set(id, refused);
  }

  async function setReplicas(): Promise<void> {
    for (let writes = 0; writes < MOST_WRITES; writes++) {
      const { cluster, removed } = await read();
      const held = new Set(removed.filter(({ worker }) => worker).map(({ detail }) => detail.group));
      const [write] = uniqueBy(removed, ({ detail }) => detail.group)
        .filter(({ detail }) => !held.has(detail.group))
        .flatMap(({ detail }) => nextWrite(cluster, detail, progress) ?? []);
      if (!write) return;
      const { resource, object, replicas } = write;
      const { namespace, name, resourceVersion } = object.metadata;
      // Recorded first, so that after a crash our own write is not taken for someone else's.
      noteWrite(write, progress);
      await saveProgress(progress);
      const patch = { metadata: { resourceVersion }, spec: { worker: { replicas } } };
      try {
        if ((await client.patch({ resource, namespace, name }, patch, deadline)) !== 'accepted')
          await deadline.sleep(PAUSE);
      } catch (error) {
        for (const { id } of removed) outcomes.set(id, failed(error));
        return;
      }
    }
  }

  /** Until their pods are gone, retires any worker that comes back in one of them. */
  async function waitForPods(patience: Deadline): Promise<void> {
    // A pod that outlasted an earlier call, and in which nothing stirs, is not waited for again.
    let isWorthWaiting = [...outcomes.values()].some(({ state }) => state === 'called');
    do {
      const { cluster, removed } = await read();
      if (removed.every(({ pods }) => pods.length === 0)) return;
      if (await retireStrays(cluster, removed)) isWorthWaiting = true;
      if (isWorthWaiting) await patience.sleep(PAUSE);
    } while (isWorthWaiting && !patience.expired);
  }

  async function retireStrays(cluster: Cluster, removed: Member[]): Promise<boolean> {
    try {
      const scheduler = schedulerOf(cluster);
      const strays = rejoined(cluster, removed, await scheduler.workers(deadline));
      if (strays.length === 0) return false;
      await saveProgress(progress);
      await scheduler.retire(strays, deadline);
      return true;
    } catch (error) {
      // The pods are ending whatever the scheduler does.
      if (error instanceof SchedulerError) return false;
      throw error;
    }
  }
}

function rejoined(cluster: Cluster, removed: Member[], listed: { address: string }[]): string[] {
  const placement = new Placement(cluster, listed);
  return removed.flatMap(({ pods }) => placement.processesIn(pods) ?? []).map(({ address }) => address);
}

/**
 * Deletes the Deployment, then its ReplicaSet and pod. The garbage collector would get to those two at its own limited
 * rate, and until then the kubelet restarts the worker.
 */
async function removeWorker(client: KubernetesClient, worker: Worker, deadline: Deadline): Promise<Outcome> {
  const remove = (resource: Resource, { metadata: { namespace, name, uid } }: ApiObject) =>
    client.delete({ resource, namespace, name }, { uid }, deadline);
  try {
    await remove(RESOURCES[worker.kind], worker);
  } catch (error) {
    return failed(error);
  }
  try {
    await Promise.all(worker.replicaSets.map((set) => remove(REPLICA_SETS, set)));
    await Promise.all(worker.kind === 'pod' ? [] : worker.pods.map((pod) => remove(PODS, pod)));
    return { state: 'called' };
  } catch (error) {
    return { state: 'called', note: `Its pod is left to the garbage collector: ${messageOf(error)}` };
  }
}

const underway = (message: string): Confirmation => ({ state: 'underway', message, resume: true });

export async function confirm(
  client: KubernetesClient,
  cluster: Cluster,
  order: Order,
  deadline: Deadline,
): Promise<ByTarget<Confirmation>> {
  const progress = progressOf(order);
  let listing: Promise<string[]> | undefined;

  /** A worker that we retired comes back as a new life, which a fresh look would take for a reason to withdraw. */
  async function confirmStanding({ life }: OrderedMember): Promise<Confirmation> {
    if (!progress || life === undefined || isSchedulerDeleted(cluster)) return { state: 'running' };
    try {
      const listed = await (listing ??= listAddresses(client, cluster, deadline));
      const untouched = life.split(' ').every((address) => listed.includes(address));
      return untouched ? { state: 'running' } : underway('it was retired, and its Deployment is still to be deleted');
    } catch (error) {
      return cannotTell(error);
    }
  }

  async function confirmMember(member: OrderedMember): Promise<Confirmation> {
    const detail = detailOf(member.target);
    const { worker, pods, heir } = leftoversOf(cluster, detail);
    if (heir) {
      return { state: 'overtaken', message: `someone else deleted it, and its pod runs on as ${heir.metadata.name}` };
    }
    if (worker && !isTerminating(worker)) return confirmStanding(member);
    if (worker) return underway(lingering(worker.kind === 'deployment' ? 'Deployment' : worker.kind, worker));
    if (pods[0]) return underway(lingering('pod', pods[0]));
    const owed = nextWrite(cluster, detail, progress ?? { expected: {} });
    return owed ? underway(`the replicas of ${owed.object.metadata.name} are still to be set`) : { state: 'ended' };
  }

  return new Map(
    await Promise.all(order.members.map(async (member) => [member.target.id, await confirmMember(member)] as const)),
  );
}

async function listAddresses(client: KubernetesClient, cluster: Cluster, deadline: Deadline): Promise<string[]> {
  const scheduler = new Scheduler(client, cluster, deadline);
  const workers = await scheduler.workers(deadline).finally(() => scheduler.close());
  return workers.map(({ address }) => address);
}

function lingering(kind: string, { metadata: { name, finalizers } }: ApiObject): string {
  return `its ${kind} ${name} is still there${finalizers.length > 0 ? `, held by the finalizer ${finalizers.join(', ')}` : ''}`;
}
