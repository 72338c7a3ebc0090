import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import type { ByTarget, Outcome } from '../../model/provider.ts';
import type { KubernetesClient } from '../../transport/kubernetes/client.ts';
import { PODS, type Resource } from '../../transport/kubernetes/resources.ts';
import type { Cluster, Worker } from './inventory.ts';
import { DEPLOYMENTS, type Owner, REPLICA_SETS } from './objects.ts';
import { Placement } from './placement.ts';
import type { Scheduler } from './scheduler.ts';
import { type Wave, withdrawn } from './wave.ts';

const PAUSE = 100;
const RESOURCES = { deployment: DEPLOYMENTS, replicaset: REPLICA_SETS, pod: PODS };

interface Site {
  client: KubernetesClient;
  scheduler: Scheduler;
  cluster: Cluster;
  /** Filled as each worker's fate is known, so that a later failure loses none. */
  outcomes: ByTarget<Outcome>;
}

/**
 * Deletes the Deployment, then its ReplicaSet and pod. The garbage collector would get to those two at its own limited
 * rate, and until then the kubelet restarts the worker.
 */
export async function removeWorker(client: KubernetesClient, worker: Worker, deadline: Deadline): Promise<Outcome> {
  const remove = (resource: Resource, { metadata: { namespace, name, uid } }: Owner) =>
    client.delete({ resource, namespace, name }, { uid }, deadline);
  try {
    await remove(RESOURCES[worker.kind], worker);
  } catch (error) {
    return { state: 'failed', message: messageOf(error) };
  }
  try {
    await Promise.all(worker.replicaSets.map((set) => remove(REPLICA_SETS, set)));
    await Promise.all(worker.kind === 'pod' ? [] : worker.pods.map((pod) => remove(PODS, pod)));
    return { state: 'called' };
  } catch (error) {
    return { state: 'called', note: `Its pod is left to the garbage collector: ${messageOf(error)}` };
  }
}

/**
 * The scheduler replies only when the slowest worker has moved its results, so it is watched meanwhile, and each
 * Deployment goes as soon as its pod has no worker left. A pod with more workers to retire gets no outcome yet.
 */
export async function retireAndRemove(
  { client, scheduler, cluster, outcomes }: Site,
  going: Wave['going'],
  strays: string[],
  patience: Deadline,
  deadline: Deadline,
): Promise<void> {
  const retirement = scheduler.retire([...going.flatMap(({ addresses }) => addresses), ...strays], patience);
  const call = { ended: false };
  const ending = Promise.allSettled([retirement]).then(() => (call.ended = true));
  const removals: Promise<unknown>[] = [];
  let waiting = going;
  let listed: { address: string }[];
  try {
    let isLastListing: boolean;
    do {
      await Promise.race([ending, patience.sleep(PAUSE)]);
      isLastListing = call.ended;
      listed = await scheduler.workers(deadline);
      const placement = new Placement(cluster, listed);
      const gone = waiting.filter(({ worker }) => placement.processesIn(worker.pods)?.length === 0);
      removals.push(
        ...gone.map(async ({ id, worker }) => outcomes.set(id, await removeWorker(client, worker, deadline))),
      );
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
