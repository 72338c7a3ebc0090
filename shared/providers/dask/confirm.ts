import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import type { ByTarget, Confirmation, Order, OrderedMember } from '../../model/provider.ts';
import type { KubernetesClient } from '../../transport/kubernetes/client.ts';
import { type Cluster, isSchedulerDeleted } from './inventory.ts';
import { leftoversOf } from './leftovers.ts';
import { isTerminating, type Owner } from './objects.ts';
import { nextWrite, progressOf } from './replicas.ts';
import { Scheduler } from './scheduler.ts';
import { detailOf } from './targets.ts';

const underway = (message: string): Confirmation => ({ state: 'underway', message, resume: true });

export async function confirmOrder(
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
      return { state: 'cannot-tell', message: messageOf(error) };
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

function lingering(kind: string, { metadata: { name, finalizers } }: Owner): string {
  return `its ${kind} ${name} is still there${finalizers.length > 0 ? `, held by the finalizer ${finalizers.join(', ')}` : ''}`;
}
