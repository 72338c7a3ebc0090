import pLimit from 'p-limit';
import type { Deadline } from '../../model/deadline.ts';
import type { ByTarget, ListingPage, Reread } from '../../model/provider.ts';
import type { GroupRef, Target } from '../../model/target.ts';
import { type PodRef, PODS } from '../../transport/kubernetes/resources.ts';
import { listByNamespace, PARALLEL_REQUESTS, readEach, requireCluster, watchesNamespace } from './common.ts';
import { detailOf, KEY } from './detail.ts';
import { hasFinished, isPod, type Pod, podSchema } from './objects.ts';
import { type GroupLabel, groupLabels } from './orchestrators.ts';
import { isJumpPod, isJumpService, wantsPod } from './selection.ts';
import { podsInGroup } from './services.ts';
import { freshSurroundings, listedSurroundings, type Surroundings } from './surroundings.ts';
import { type ClusterScope, podTarget, serviceTarget } from './targets.ts';

/** A finished instance pod holds no resources, and is left for its logs. Its Services are then targets of their own. */
const stillCounts = (scope: ClusterScope, pod: Pod) =>
  isJumpPod(scope.config, pod.metadata) || !(hasFinished(pod) || scope.isInWorkload(pod));

export const isListed = (scope: ClusterScope, pod: Pod): boolean =>
  wantsPod(scope, pod.metadata) && stillCounts(scope, pod);

export function matches(scope: ClusterScope, target: Target): boolean {
  if (target.kind === 'workload' || !target.id.startsWith(`${KEY}:${scope.client.cluster}:`)) return false;
  const { cluster, namespace, type, labels, selector = {}, seen, madeFor } = detailOf(target);
  if (cluster !== scope.client.cluster || !watchesNamespace(scope.client, namespace)) return false;
  const named = { name: target.name, namespace, labels };
  if (type === 'pod') return wantsPod(scope, named);
  // While it has a pod, a Service is part of that pod's target.
  if (seen?.state === 'in-use') return false;
  if (!madeFor) return isJumpService(scope.config, named, selector);
  return !isJumpPod(scope.config, madeFor) && wantsPod(scope, { ...madeFor, namespace });
}

export async function orphanedServices(scope: ClusterScope, namespace: string, around: Surroundings, only?: string[]) {
  const candidates = (await around.services(namespace)).all.filter(
    ({ metadata, spec }) =>
      (only?.includes(metadata.name) ?? true) &&
      (scope.config.instances !== undefined || isJumpService(scope.config, metadata, spec.selector)),
  );
  const targets = await Promise.all(candidates.map((service) => serviceTarget(scope, service, around)));
  return targets.filter((target) => matches(scope, target));
}

/**
 * One namespace at a time, since a jump pod or Service can be judged only beside all of its pods. Pods are read before
 * Services, so a pod made in between can make its Service look orphaned, but only until it is read again.
 */
export function listPage(scope: ClusterScope, cursor: string | undefined, deadline: Deadline): Promise<ListingPage> {
  const { client } = scope;
  return listByNamespace(client, cursor, async (namespace) => {
    const pods = await client.list({ resource: PODS, namespace }, podSchema, deadline);
    if (pods.length === 0) await client.requireNamespace(namespace, deadline);
    const around = listedSurroundings(client, namespace, pods, deadline);
    const listed = pods.filter((pod) => isListed(scope, pod));
    const targets = await Promise.all(listed.map((pod) => podTarget(scope, pod, around)));
    return { targets: [...targets, ...(await orphanedServices(scope, namespace, around))] };
  });
}

/** A member that is also in a cluster, or also has the `groupBy` label, brings that whole group in: neither is ended in part. */
export async function groupPods(scope: ClusterScope, groupId: string, around: Surroundings): Promise<Pod[]> {
  const [, namespace, ownKey, ownValue] = /:([^:]+):group\/([^:=]+)=([^:=]+)$/.exec(groupId) ?? [];
  if (!namespace || !ownKey || !ownValue) throw new Error(`${groupId} is not a group of pods`);
  const shared = new Map<string, GroupLabel>([[`${ownKey}=${ownValue}`, { key: ownKey, value: ownValue }]]);
  const found = new Map<string, Pod>();
  // A map's iterator also visits the entries that the loop adds.
  for (const own of shared.values()) {
    const pods = await podsInGroup(namespace, own, around);
    for (const pod of pods.filter((each) => !hasFinished(each) && !isJumpPod(scope.config, each.metadata))) {
      found.set(pod.metadata.uid, pod);
      for (const label of groupLabels(pod.metadata.labels, scope.groupBy))
        shared.set(`${label.key}=${label.value}`, label);
    }
  }
  return [...found.values()];
}

export async function members(scope: ClusterScope, group: GroupRef, deadline: Deadline): Promise<Target[]> {
  const around = freshSurroundings(scope.client, deadline);
  return pLimit(PARALLEL_REQUESTS).map(await groupPods(scope, group.id, around), (pod) =>
    podTarget(scope, pod, around),
  );
}

export function refOf({ client }: ClusterScope, target: Target): PodRef {
  const { cluster, namespace } = detailOf(target);
  requireCluster(client, cluster, target.name);
  return { namespace, name: target.name };
}

/** Whatever has the target's name now. */
export async function readObject(scope: ClusterScope, target: Target, around: Surroundings) {
  const ref = refOf(scope, target);
  return detailOf(target).type === 'pod' ? around.podNamed(ref) : around.serviceNamed(ref);
}

export async function readAgain(scope: ClusterScope, target: Target, around: Surroundings) {
  const object = await readObject(scope, target, around);
  if (!object || !isPod(object)) return object && serviceTarget(scope, object, around);
  return stillCounts(scope, object) ? podTarget(scope, object, around) : undefined;
}

export function reread(scope: ClusterScope, targets: Target[], deadline: Deadline): Promise<ByTarget<Reread>> {
  const around = freshSurroundings(scope.client, deadline);
  return readEach(targets, async (target): Promise<Reread> => {
    const fresh = await readAgain(scope, target, around);
    return fresh ? { state: 'present', target: fresh } : { state: 'gone' };
  });
}
