// A workload costs its share of its nodes' GPUs, and a pause saves that only once those nodes have gone.
import pLimit from 'p-limit';
import { z } from 'zod';
import { groupBy, sumBy } from '../../../model/collections.ts';
import type { Deadline } from '../../../model/deadline.ts';
import type { Price, Reread } from '../../../model/provider.ts';
import type { Target } from '../../../model/target.ts';
import { digest } from '../../../model/text.ts';
import { SECOND } from '../../../model/time.ts';
import { NODES, objectMeta, stringMap } from '../../../transport/kubernetes/resources.ts';
import { PARALLEL_REQUESTS, settingsOf } from '../common.ts';
import { KEY } from '../detail.ts';
import { NodeShare, workloadOf } from './detail.ts';
import { cardsIn } from './pods.ts';
import type { WorkloadScope } from './scope.ts';

const NODES_TIME = 15 * SECOND;

const nodeSchema = z.object({
  metadata: objectMeta,
  spec: z.object({ providerID: z.string().default('') }).prefault({}),
  status: z.object({ capacity: stringMap }).prefault({}),
});
export type Node = z.infer<typeof nodeSchema>;

export const typeOf = ({ metadata }: Node) => metadata.labels['node.kubernetes.io/instance-type'];

export const cardsOn = ({ status }: Node) => cardsIn(Object.entries(status.capacity));

/** Under time-slicing, a node offers each card several times. */
export const gpusOn = (node: Node) => cardsOn(node) / (Number(node.metadata.labels['nvidia.com/gpu.replicas']) || 1);

export function shareOf({ config }: WorkloadScope, node: Node, share: number): NodeShare {
  const { name, uid, labels } = node.metadata;
  const type = typeOf(node);
  const capacity = labels['karpenter.sh/capacity-type'] ?? labels['eks.amazonaws.com/capacityType'];
  const isListed = node.spec.providerID.startsWith('aws://') && (capacity === 'on-demand' || capacity === 'ON_DEMAND');
  const region = isListed ? labels['topology.kubernetes.io/region'] : undefined;
  const configured = new Map(Object.entries(config.nodeHourlyCost)).get(type ?? '');
  return {
    name,
    uid,
    share,
    price: settingsOf(node).hourlyCost ?? configured ?? (type && region ? { type, region } : undefined),
  };
}

export const readNodes = ({ client }: WorkloadScope, deadline: Deadline): Promise<Node[]> =>
  client.list({ resource: NODES }, nodeSchema, deadline.atMost(NODES_TIME));

export const nodeNamed = ({ client }: WorkloadScope, name: string, deadline: Deadline) =>
  client.get({ resource: NODES, name }, nodeSchema, deadline);

export function withShares(scope: WorkloadScope, targets: Target[], nodes: Node[]): Target[] {
  const byName = new Map(nodes.filter(cardsOn).map((node) => [node.metadata.name, node]));
  return targets.map((target) => {
    const detail = workloadOf(target);
    const placed = detail.pods.filter(({ node, cards }) => node && cards > 0);
    const parts = [...groupBy(placed, ({ node }) => node ?? '')].map(([name, pods]) => {
      const cards = sumBy(pods, (pod) => pod.cards);
      const node = byName.get(name);
      const share = node && shareOf(scope, node, Math.min(1, cards / cardsOn(node)));
      return { share, gpus: node ? (cards / cardsOn(node)) * gpusOn(node) : cards };
    });
    const shares = parts.flatMap(({ share }) => share ?? []);
    const gpus = Math.round(100 * sumBy(parts, (part) => part.gpus)) / 100;
    return {
      ...target,
      gpus,
      paidAnyway: true,
      detail: { ...detail, nodes: shares.length === parts.length ? shares : [] },
    };
  });
}

export const sharesOf = (target: Target) =>
  z.object({ nodes: z.array(NodeShare).default([]) }).parse(target.detail).nodes;

const total = (some: { share: number }[]) => sumBy(some, ({ share }) => share);

/** Adds the nodes to what was read again: those that it is on, or for a paused one, the share of its last that have gone. */
export async function rereadShares(
  scope: WorkloadScope,
  last: Target,
  answer: Reread,
  deadline: Deadline,
): Promise<Reread> {
  const read = async (names: Iterable<string>) =>
    (await pLimit(PARALLEL_REQUESTS).map(new Set(names), (name) => nodeNamed(scope, name, deadline))).flatMap(
      (node) => node ?? [],
    );
  if (answer.state === 'present') {
    const names = workloadOf(answer.target).pods.flatMap(({ node, cards }) => (node && cards > 0 ? node : []));
    const [target = answer.target] = withShares(scope, [answer.target], await read(names).catch(() => []));
    return { ...answer, target };
  }
  const held = sharesOf(last);
  if (answer.state !== 'gone' || !answer.stopped || held.length === 0) return answer;
  const left = await read(held.map(({ name }) => name)).catch(() => undefined);
  const gone = held.filter(({ uid }) => left?.every(({ metadata }) => metadata.uid !== uid));
  return { ...answer, released: total(gone) / total(held) };
}

/** How much it has of each sort of node. Absent unless all of them have a price. */
function billOf(target: Target) {
  const nodes = sharesOf(target);
  if (nodes.length === 0 || nodes.some(({ price }) => price === undefined)) return undefined;
  return [...groupBy(nodes, ({ price }) => JSON.stringify(price)).values()].map((same) => ({
    price: same[0].price ?? 0,
    share: total(same),
  }));
}

export function priceKey(target: Target): string | undefined {
  const bill = billOf(target);
  return bill && `${KEY}:${target.kind}:${digest(JSON.stringify(bill))}`;
}

export async function price(target: Target, deadline: Deadline): Promise<Price | undefined> {
  let hourly = 0;
  for (const { price: own, share } of billOf(target) ?? []) {
    if (typeof own === 'number') {
      hourly += share * own;
    } else {
      const { onDemandPrice } = await import('../../ec2/price.ts');
      const listed = await onDemandPrice({ ...own, billing: { platform: 'Linux/UNIX', tenancy: 'default' } }, deadline);
      if (!listed) return undefined;
      hourly += share * listed.hourly;
    }
  }
  return { hourly, source: target.kind === 'node' ? "the node's price" : "its share of its nodes' GPUs" };
}
