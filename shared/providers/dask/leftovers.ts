import type { Cluster, Worker } from './inventory.ts';
import { isTerminating, type Owner, ownerUids, type Pod } from './objects.ts';
import type { WorkerDetail } from './targets.ts';

/** What remains of one ordered worker. */
export interface Leftovers {
  /** Absent once the Deployment is gone. Another of the same name is not it. */
  worker?: Worker;
  replicaSets: Owner[];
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
