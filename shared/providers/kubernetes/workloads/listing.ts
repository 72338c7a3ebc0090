import { uniqueBy } from '../../../model/collections.ts';
import type { Deadline } from '../../../model/deadline.ts';
import { messageOf } from '../../../model/errors.ts';
import type { ListingPage, Reread } from '../../../model/provider.ts';
import type { GroupRef, Target } from '../../../model/target.ts';
import { PODS } from '../../../transport/kubernetes/resources.ts';
import { requireCluster, watchesNamespace } from '../common.ts';
import { KEY } from '../detail.ts';
import { isLive, type Pod, podSchema } from '../objects.ts';
import { workloadOf } from './detail.ts';
import { typeOf } from './kinds.ts';
import { ownerOf, ownerSchema, type Workload, workloadsOf } from './owners.ts';
import { podScopesOf, selectsPod, type WorkloadScope } from './scope.ts';
import { type Switches, switchReader } from './switches.ts';
import { groupsOf, workloadTarget } from './targets.ts';

export interface Standing {
  workload: Workload;
  switches: Switches | undefined;
}

/** The last pods of a paused workload are its open action's to wait for. */
const isOn = ({ workload: { pods }, switches }: Standing) =>
  switches?.chosen.isPaused && switches.chosen.undo ? pods.some(isLive) : pods.length > 0;

export const targetOf = (scope: WorkloadScope, standing: Standing): Target | undefined =>
  isOn(standing) ? workloadTarget(scope, standing.workload, standing.switches) : undefined;

export function matches({ client, context }: WorkloadScope, target: Target): boolean {
  if (target.kind !== 'workload' || !target.id.startsWith(`${KEY}:${client.cluster}:`)) return false;
  const { cluster, namespace, selectedBy } = workloadOf(target);
  return cluster === client.cluster && watchesNamespace(client, namespace) && selectedBy.includes(context.scope.name);
}

/** One that cannot be read whole is an error, and no target. Pods are read first, so that each one's owners exist by then. */
async function targetsAmong(
  scope: WorkloadScope,
  namespace: string,
  pods: Pod[],
  isWanted: (workload: Workload) => boolean,
  deadline: Deadline,
) {
  const switchesOf = switchReader(scope, namespace, deadline);
  const workloads = (await workloadsOf(scope, { namespace }, pods, deadline)).filter(isWanted);
  const errors = new Set<string>();
  const targets: Target[] = [];
  // What is left of a deleted owner must not hide a new one of the same name.
  for (const workload of workloads.toSorted((one, other) => Number(!one.object) - Number(!other.object))) {
    try {
      if (workload.unread) throw new Error(workload.unread);
      const target = targetOf(scope, { workload, switches: await switchesOf(workload) });
      if (target) targets.push(target);
    } catch (error) {
      errors.add(messageOf(error));
    }
  }
  return { targets: uniqueBy(targets, ({ id }) => id), errors: [...errors] };
}

/** Every pod is read, since a selector may take in only some of an owner's. */
export async function listNamespace(scope: WorkloadScope, namespace: string, deadline: Deadline): Promise<ListingPage> {
  const { client, config } = scope;
  const pods = await client.list({ resource: PODS, namespace }, podSchema, deadline);
  if (pods.length === 0) await client.requireNamespace(namespace, deadline);
  const selected = new Set(pods.filter((pod) => selectsPod(config, pod)));
  const isWatchedAlone = ({ type, pods: own }: Workload) =>
    type === 'pod' && own.some(({ metadata }) => podScopesOf(scope, metadata).length > 0);
  const isWanted = (workload: Workload) => workload.pods.some((pod) => selected.has(pod)) && !isWatchedAlone(workload);
  return selected.size > 0 ? targetsAmong(scope, namespace, pods, isWanted, deadline) : { targets: [] };
}

export async function members(scope: WorkloadScope, group: GroupRef, deadline: Deadline): Promise<Target[]> {
  const [, namespace] = /:([^:]+):workloads\/[^:]+$/.exec(group.id) ?? [];
  if (!namespace) throw new Error(`${group.id} is not a group of workloads`);
  const pods = await scope.client.list({ resource: PODS, namespace }, podSchema, deadline);
  // The label may be on an owner that could not be read.
  const mayBelong = (each: Workload) =>
    each.unread !== undefined || groupsOf(scope, each).all.some(({ id }) => id === group.id);
  const { targets, errors } = await targetsAmong(scope, namespace, pods, mayBelong, deadline);
  if (errors.length > 0) throw new Error(errors.join(' '));
  return targets;
}

/** Whatever top owner has the target's kind and name now, with or without pods. */
export async function readStanding(
  scope: WorkloadScope,
  target: Target,
  deadline: Deadline,
): Promise<Standing | undefined> {
  const { client } = scope;
  const { cluster, namespace, type, uid, selector } = workloadOf(target);
  const { name } = target;
  requireCluster(client, cluster, name);
  const link = scope.links.get(type);
  const object = link && (await client.get({ resource: link.resource, namespace, name }, ownerSchema, deadline));
  if (link && (!object || ownerOf(object))) return undefined;

  const top = object && { kind: link.kind, type, name, uid: object.metadata.uid, object };
  const query = { namespace, labelSelector: top?.uid === uid ? selector : undefined };
  const pods = await client.list({ ...query, resource: PODS }, podSchema, deadline);
  const all = await workloadsOf(scope, query, pods, deadline, top);
  const found = all.find((each) => (top ? each.uid === top.uid : each.type === type && each.name === name));
  // With no pod found, its own may lie behind an owner that could not be read.
  const through = scope.kinds.get(type)?.through.map(typeOf);
  const unread = (found ?? all.find((each) => each.unread && (through?.includes(each.type) ?? true)))?.unread;
  if (unread) throw new Error(unread);
  const workload = found ?? (top && { ...top, namespace, children: [], pods: [] });
  return workload && { workload, switches: await switchReader(scope, namespace, deadline)(workload) };
}

export async function reread(scope: WorkloadScope, target: Target, deadline: Deadline): Promise<Reread> {
  const standing = await readStanding(scope, target, deadline);
  const fresh = standing && targetOf(scope, standing);
  if (fresh) return { state: 'present', target: fresh };
  const { isPaused, isPausedAnew } = standing?.switches?.chosen ?? {};
  return { state: 'gone', ...(isPaused && { stopped: true }), ...(isPausedAnew && { byOthers: true }) };
}
