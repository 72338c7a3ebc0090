import { z } from 'zod';
import type { Order, Outcome } from '../../model/provider.ts';
import { type Instant, MINUTE } from '../../model/time.ts';
import type { Resource } from '../../transport/kubernetes/resources.ts';
import { withdrawn } from '../kubernetes/common.ts';
import { type ApiObject, isTerminating } from '../kubernetes/objects.ts';
import { sum } from './assess.ts';
import {
  type Cluster,
  deploymentsOf,
  groupNamed,
  isSchedulerDeleted,
  Placement,
  surplusOf,
  type Worker,
} from './inventory.ts';
import { type Custom, DASK_CLUSTERS, ownerUids, type Pod, replicasOf, WORKER_GROUPS } from './objects.ts';
import type { ListedProcess, Snapshot } from './pages.ts';
import { autoscalerMessage, type WorkerDetail } from './targets.ts';

/** Few enough that the last of them is deleted before the first could restart. */
export const WAVE_SIZE = 25;
/** Above this share of their memory, workers spill and the scheduler asks for more of them. */
const FULLEST = 0.6;
/** The operator can be set to add workers in batches, with a pause between them. */
const STILL_GROWING_FOR = 2 * MINUTE;

/** An ordered worker whose Deployment still stands. */
export interface Candidate {
  id: string;
  detail: WorkerDetail;
  worker: Worker;
}

export interface Wave {
  /** Each with the processes to retire now; none if it has left the scheduler already. */
  going: (Candidate & { addresses: string[] })[];
  /** Those that are in neither wait for a later wave. */
  spared: Map<string, Outcome>;
}

/** What Kubernetes alone says against removing these. `removed` holds those of the order that are gone already. */
export function objections(
  cluster: Cluster,
  candidates: Candidate[],
  { removed, progress, now }: { removed: WorkerDetail[]; progress: Progress; now: Instant },
): Map<string, Outcome> {
  const taken = new Map<string, number>();
  function objection({ detail, worker }: Candidate): Outcome | undefined {
    const { group } = detail;
    if (detail.orphaned && !isSchedulerDeleted(cluster)) return withdrawn('it has a scheduler again');
    if (worker.kind !== 'deployment') return undefined;
    if (scaledByOthers(cluster, detail, progress)) return withdrawn(`someone has scaled ${group} meanwhile`);
    const ages = deploymentsOf(cluster, group).map(({ metadata }) => now - (metadata.creationTimestamp ?? 0));
    const made = ages.length + removed.filter((gone) => gone.group === group).length;
    if (made < (replicasOf(groupNamed(cluster, group)) ?? 0) && ages.some((age) => age < STILL_GROWING_FOR)) {
      return withdrawn(`the operator is still scaling ${group} up`);
    }
    const earlier = taken.get(group) ?? 0;
    taken.set(group, earlier + 1);
    if (!cluster.autoscaler || earlier < surplusOf(cluster, group)) return undefined;
    return { state: 'blocked', block: { code: 'controller', message: autoscalerMessage(cluster.autoscaler) } };
  }
  const outcomes = new Map<string, Outcome>();
  for (const candidate of candidates) {
    const outcome = objection(candidate);
    if (outcome) outcomes.set(candidate.id, outcome);
  }
  return outcomes;
}

/** The last check before a retirement, which itself ignores running tasks. */
export function planWave(cluster: Cluster, candidates: Candidate[], snapshot: Snapshot, forced: boolean): Wave {
  const placement = new Placement(cluster, snapshot.processes);
  const wave: Wave = { going: [], spared: new Map() };
  const placed = candidates
    .flatMap((candidate) => {
      const processes = placement.processesIn(candidate.worker.pods);
      const work = processes && !forced && workOf(processes, snapshot);
      if (processes && !work) return { ...candidate, processes };
      wave.spared.set(candidate.id, withdrawn(work || 'another worker pod now has the same address'));
      return [];
    })
    // Empty ones go first, so that no result is moved onto them.
    .sort((one, other) => sum(one.processes, 'results') - sum(other.processes, 'results'));

  let staying = snapshot.processes;
  for (const { processes, ...candidate } of placed) {
    const others = staying.filter((process) => !processes.includes(process));
    // Workers that retire together cannot take each other's results.
    if (wave.going.length === WAVE_SIZE || (others.length === 0 && wave.going.length > 0 && snapshot.bytes > 0)) break;
    if (!forced && processes.length > 0 && lacksRoom(others, snapshot.bytes)) {
      wave.spared.set(candidate.id, withdrawn("the other workers lack the memory to hold the cluster's results"));
      continue;
    }
    // Only a holder can be refused, and the rest of its pod must then stay too.
    const holders = processes.filter(({ results }) => results > 0);
    wave.going.push({
      ...candidate,
      addresses: (holders.length > 0 ? holders : processes).map(({ address }) => address),
    });
    staying = others;
  }
  return wave;
}

function workOf(processes: ListedProcess[], { queued }: Snapshot): string | undefined {
  if (sum(processes, 'tasks') > 0) return 'it has taken a task';
  return queued ? 'the scheduler has queued work' : processes.find(({ need }) => need)?.need;
}

function lacksRoom(others: ListedProcess[], bytes: number): boolean {
  const limited = others.length > 0 && others.every(({ memoryLimit }) => memoryLimit > 0);
  return limited && bytes > FULLEST * sum(others, 'memoryLimit');
}

/** What remains of one ordered worker. */
export interface Leftovers {
  /** Absent once the Deployment is gone. Another of the same name is not it. */
  worker?: Worker;
  replicaSets: ApiObject[];
  pods: Pod[];
  /** The worker that its pod is part of now, since someone deleted the Deployment and orphaned the rest. */
  heir?: Worker;
}

export function leftoversOf(cluster: Cluster, { uid, replicaSets: recorded, pods: known }: WorkerDetail): Leftovers {
  const worker = cluster.workers.find(({ metadata }) => metadata.uid === uid);
  const replicaSets = cluster.replicaSets.filter((set) => ownerUids(set).includes(uid));
  const own = new Set([uid, ...recorded, ...known, ...replicaSets.map(({ metadata }) => metadata.uid)]);
  const pods = cluster.workerPods.filter((pod) => [pod.metadata.uid, ...ownerUids(pod)].some((each) => own.has(each)));
  const heir = worker
    ? undefined
    : cluster.workers.find((other) => other.pods.some((pod) => pods.includes(pod) && !isTerminating(pod)));
  return { worker, replicaSets, pods: heir ? [] : pods, heir };
}

/**
 * By uid, the replicas that the action began with, and those that it has set or was about to. Any other number is
 * someone else's. Its presence shows that the action got under way.
 */
const progress = z.object({ expected: z.record(z.string(), z.array(z.int())) });

export type Progress = z.infer<typeof progress>;

export const progressOf = (order: Order): Progress | undefined => progress.safeParse(order.progress).data;

interface ReplicaWrite {
  resource: Resource;
  object: Custom;
  replicas: number;
}

/** The group, and for the default group its DaskCluster, each with the replicas that the decision was taken on. */
function scalesOf(cluster: Cluster, detail: WorkerDetail) {
  const group = groupNamed(cluster, detail.group);
  if (!group) return [];
  const own = { resource: WORKER_GROUPS, object: group, before: detail.groupReplicas };
  if (!cluster.object || detail.group !== `${cluster.name}-default`) return [own];
  return [own, { resource: DASK_CLUSTERS, object: cluster.object, before: detail.clusterReplicas }];
}

/** A retry brings freshly read targets, so the first ones are what counts. */
export function noteStart(cluster: Cluster, detail: WorkerDetail, { expected }: Progress): void {
  for (const { object, before } of scalesOf(cluster, detail)) {
    if (before !== undefined) expected[object.metadata.uid] ??= [before];
  }
}

export function noteWrite({ object, replicas }: ReplicaWrite, { expected }: Progress): void {
  const { uid } = object.metadata;
  expected[uid] = [...new Set([...(expected[uid] ?? []), replicas])];
}

function scaledByOthers(cluster: Cluster, detail: WorkerDetail, { expected }: Progress): boolean {
  return scalesOf(cluster, detail).some(
    ({ object, before }) => !(expected[object.metadata.uid] ?? [before]).some((own) => own === replicasOf(object)),
  );
}

/**
 * The next write that brings the replicas down to the Deployments left. The group goes first, since the operator copies
 * a DaskCluster's replicas to it with no precondition. A surplus that remains is never turned into replicas.
 */
export function nextWrite(cluster: Cluster, detail: WorkerDetail, own: Progress): ReplicaWrite | undefined {
  const replicas = deploymentsOf(cluster, detail.group).length;
  const wanted = replicasOf(groupNamed(cluster, detail.group)) ?? -1;
  if (replicas > wanted || cluster.autoscaler || scaledByOthers(cluster, detail, own)) return undefined;
  const scale = scalesOf(cluster, detail).find(
    ({ object }) => !isTerminating(object) && replicasOf(object) !== replicas,
  );
  return scale && { resource: scale.resource, object: scale.object, replicas };
}
