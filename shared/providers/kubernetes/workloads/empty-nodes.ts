// A GPU node on which nothing asks for a GPU is a target that is only reported, with what keeps its autoscaler from removing it.
import { z } from 'zod';
import { groupBy } from '../../../model/collections.ts';
import type { Deadline } from '../../../model/deadline.ts';
import { messageOf } from '../../../model/errors.ts';
import type { AssessContext, Assessment } from '../../../model/observation.ts';
import type { ListingPage, Reread } from '../../../model/provider.ts';
import type { Target } from '../../../model/target.ts';
import { counted, printable } from '../../../model/text.ts';
import { formatDuration } from '../../../model/time.ts';
import { statusOf } from '../../../transport/kubernetes/errors.ts';
import { NODES, objectMeta, PODS, type Ref, stringMap } from '../../../transport/kubernetes/resources.ts';
import type { Need } from '../../../transport/kubernetes/roles.ts';
import { blocked, bothActions, settingsOf, teamOf } from '../common.ts';
import { KEY } from '../detail.ts';
import { controllerOf, type Pod, podSchema } from '../objects.ts';
import type { Watch } from '../selection.ts';
import { type Selector, selects } from '../selector.ts';
import { cardsOn, gpusOn, type Node, nodeNamed, shareOf, typeOf } from './nodes.ts';
import { gpusOf } from './pods.ts';
import type { WorkloadScope } from './scope.ts';

const BUDGETS = { group: 'policy', version: 'v1', plural: 'poddisruptionbudgets' };
const NODE_POOLS = { group: 'karpenter.sh', version: 'v1', plural: 'nodepools' };
const AUTOSCALER_STATUS = {
  resource: { group: '', version: 'v1', plural: 'configmaps' },
  namespace: 'kube-system',
  name: 'cluster-autoscaler-status',
};

export function nodeNeeds(watchesEmptyNodes: boolean): Need[] {
  const need = (verb: string, ref: Ref, without: string) => ({ verb, ref, without });
  const unexplained = 'an alert on an empty GPU node may not say what keeps it';
  return [
    ...['get', 'list'].map((verb) => need(verb, { resource: NODES }, 'workloads have no price')),
    ...(watchesEmptyNodes
      ? [
          need('list', { resource: PODS }, 'empty GPU nodes go unnoticed'),
          need('list', { resource: BUDGETS }, unexplained),
          need('list', { resource: NODE_POOLS }, unexplained),
          need('get', AUTOSCALER_STATUS, unexplained),
        ]
      : []),
  ];
}

const budgetSchema = z.object({
  metadata: objectMeta,
  spec: z.object({
    selector: z
      .object({
        matchLabels: stringMap,
        matchExpressions: z
          .array(z.object({ key: z.string(), operator: z.string(), values: z.array(z.string()).optional() }))
          .default([]),
      })
      .transform(({ matchLabels, matchExpressions }): Selector => [
        ...Object.entries(matchLabels).map(([key, value]) => ({ key, values: [value], negated: false })),
        ...matchExpressions.map(({ key, operator, values }) => ({ key, values, negated: operator.includes('Not') })),
      ])
      .optional(),
  }),
  status: z.object({ disruptionsAllowed: z.number().optional() }).prefault({}),
});

const poolSchema = z.object({
  metadata: objectMeta,
  spec: z.object({
    replicas: z.number().optional(),
    disruption: z
      .object({
        consolidateAfter: z.string().optional(),
        budgets: z.array(z.object({ nodes: z.string().optional(), schedule: z.string().optional() })).default([]),
      })
      .prefault({}),
  }),
});

/** Each may be missing or forbidden, and then explains nothing. */
async function readAutoscaling({ client }: WorkloadScope, deadline: Deadline) {
  const [budgets, pools, status] = await Promise.all([
    client.list({ resource: BUDGETS }, budgetSchema, deadline).catch(() => []),
    client.list({ resource: NODE_POOLS }, poolSchema, deadline).catch(() => []),
    client.get(AUTOSCALER_STATUS, z.object({ data: stringMap }), deadline).catch(() => undefined),
  ]);
  // The same words are in its YAML and, before 1.30, in its plain text.
  const groups = (status?.data['status'] ?? '').split(/\bname: +/i).slice(1);
  const atMinimum = groups.flatMap((text) => {
    const [size = NaN, least = NaN] = [/cloudProviderTarget[:= ]+(\d+)/, /minSize[:= ]+(\d+)/].map((form) =>
      Number(form.exec(text)?.[1]),
    );
    return size <= least ? { name: text.split(/\s/, 1)[0]?.split('/').at(-1) ?? '', least } : [];
  });
  return { budgets, pools, atMinimum };
}

type Autoscaling = Awaited<ReturnType<typeof readAutoscaling>>;

const KEEPING_ANNOTATIONS = [
  'cluster-autoscaler.kubernetes.io/scale-down-disabled=true',
  'cluster-autoscaler.kubernetes.io/safe-to-evict=false',
  'karpenter.sh/do-not-disrupt=true',
];

const POOL_LABELS = [
  'eks.amazonaws.com/nodegroup',
  'alpha.eksctl.io/nodegroup-name',
  'cloud.google.com/gke-nodepool',
  'kubernetes.azure.com/agentpool',
];

function annotationsOn(subject: string, { metadata }: Node | Pod): string[] {
  return Object.entries(metadata.annotations)
    .map(([key, value]) => `${key}=${value}`)
    .filter((annotation) => KEEPING_ANNOTATIONS.includes(annotation))
    .map((annotation) => `${subject} has the annotation ${annotation}`);
}

function keptByPod(pod: Pod, { budgets }: Autoscaling): string[] {
  const { namespace, name, labels, annotations } = pod.metadata;
  const owner = controllerOf(pod)?.kind;
  // These go with their node.
  if (owner === 'DaemonSet' || owner === 'Node') return [];
  const subject = `the pod ${namespace}/${name}`;
  const spent = budgets.filter(
    ({ metadata, spec: { selector }, status }) =>
      metadata.namespace === namespace && !status.disruptionsAllowed && selector && selects(selector, labels),
  );
  const mayGo = owner ?? annotations['cluster-autoscaler.kubernetes.io/safe-to-evict'];
  return [
    ...annotationsOn(subject, pod),
    ...spent.map(({ metadata }) => `the PodDisruptionBudget ${metadata.name} allows no disruption of ${subject}`),
    ...(mayGo ? [] : [`${subject} has no controller that would start it elsewhere`]),
  ];
}

function keptByPool({ metadata: { labels } }: Node, { pools, atMinimum }: Autoscaling): string[] {
  // A cloud puts the pool's name into that of its group of machines.
  const own = POOL_LABELS.flatMap((label) => labels[label] ?? []);
  const groups = atMinimum.filter(({ name }) => own.some((pool) => `-${name}-`.includes(`-${pool}-`)));
  const pool = pools.find(({ metadata }) => metadata.name === labels['karpenter.sh/nodepool']);
  const settings = [
    pool?.spec.replicas !== undefined && `replicas: ${pool.spec.replicas}`,
    pool?.spec.disruption.consolidateAfter === 'Never' && 'consolidateAfter: Never',
    pool?.spec.disruption.budgets.some(({ nodes = '', schedule }) => !schedule && /^0%?$/.test(nodes)) &&
      'a disruption budget of 0 nodes',
  ];
  return [
    ...groups.map(({ name, least }) => `its node group ${printable(name)} is at its minimum size of ${least}`),
    ...settings.flatMap((setting) => (setting ? `its NodePool ${pool?.metadata.name ?? ''} has ${setting}` : [])),
  ];
}

const MOST_KEEPERS = 5;
const idPrefix = ({ client }: WorkloadScope) => `${KEY}:node:${client.cluster}:`;

export const wantsNodes = ({ workloads }: Watch['config']): boolean =>
  (workloads?.emptyNodeAfter ?? Infinity) < Infinity;

/** Nodes belong to no namespace, so they fall to the cluster's first scope that wants them. */
export const watchesNodes = ({ watches, context }: WorkloadScope): boolean =>
  watches.find(({ config }) => wantsNodes(config))?.name === context.scope.name;

export const matchesNode = (scope: WorkloadScope, { id }: Target): boolean =>
  id.startsWith(idPrefix(scope)) && watchesNodes(scope);

async function emptyAmong(scope: WorkloadScope, nodes: Node[], deadline: Deadline): Promise<Target[]> {
  const { client, context } = scope;
  const candidates = nodes.filter((node) => {
    const { protect, holdUntil = 0 } = settingsOf(node);
    return cardsOn(node) > 0 && !protect && holdUntil < context.clock.now();
  });
  const [only, another] = candidates;
  if (!only) return [];
  const place = another ? 'spec.nodeName!=' : `spec.nodeName=${only.metadata.name}`;
  const fieldSelector = `${place},status.phase!=Succeeded,status.phase!=Failed`;
  const pods = groupBy(
    await client.list({ resource: PODS, fieldSelector }, podSchema, deadline),
    ({ spec }) => spec.nodeName,
  );
  const empty = candidates.filter(({ metadata }) => !pods.get(metadata.name)?.some(gpusOf));
  if (empty.length === 0) return [];

  const autoscaling = await readAutoscaling(scope, deadline);
  return empty.map((node): Target => {
    const { name, uid } = node.metadata;
    const keepers = [
      ...annotationsOn('it', node),
      ...keptByPool(node, autoscaling),
      ...(pods.get(name) ?? []).flatMap((pod) => keptByPod(pod, autoscaling)),
    ];
    const { owner } = settingsOf(node);
    return {
      id: idPrefix(scope) + name,
      name,
      aliases: [`node/${name}`],
      kind: 'node',
      life: uid,
      owner,
      team: teamOf(context.scope.teamBy, node),
      place: [client.connection.login.context ?? client.cluster, typeOf(node)].filter(Boolean).join('/'),
      settings: {},
      abilities: bothActions(blocked('unsupported', 'a node is only reported; its autoscaler has to remove it')),
      gpus: gpusOn(node),
      detail: { nodes: [shareOf(scope, node, 1)], keepers: keepers.slice(0, MOST_KEEPERS) },
    };
  });
}

export async function listEmptyNodes(
  scope: WorkloadScope,
  nodes: Promise<Node[]>,
  deadline: Deadline,
): Promise<ListingPage> {
  try {
    return { targets: await emptyAmong(scope, await nodes, deadline) };
  } catch (error) {
    // A role for some namespaces is a fair choice, and doctor says what it costs.
    return { targets: [], errors: statusOf(error) === 403 ? [] : [messageOf(error)] };
  }
}

/** One that is in use again is no target any more. */
export async function rereadNode(scope: WorkloadScope, last: Target, deadline: Deadline): Promise<Reread> {
  const node = matchesNode(scope, last) ? await nodeNamed(scope, last.name, deadline) : undefined;
  const [target] = await emptyAmong(scope, node ? [node] : [], deadline);
  return target ? { state: 'present', target } : { state: 'gone' };
}

export function assessNode({ config }: WorkloadScope, { target, previous, afterGap, now }: AssessContext): Assessment {
  const { keepers } = z.object({ keepers: z.array(z.string()) }).parse(target.detail);
  const emptySince = (afterGap ? undefined : previous?.marks?.['emptySince']) ?? now;
  const unused = `no pod asks for its ${counted(target.gpus ?? 0, 'GPU')}`;
  const why = keepers.join('; ') || 'nothing that lastcall can see, so check that an autoscaler manages it';
  const message = `${unused} (seen for ${formatDuration(now - emptySince)}), and it still bills. What keeps it: ${why}.`;
  return {
    verdict: 'idle',
    reasons: [unused, ...keepers],
    evidence: { marks: { emptySince } },
    notice: now - emptySince >= config.emptyNodeAfter ? { cause: 'a GPU node stays empty', message } : undefined,
  };
}
