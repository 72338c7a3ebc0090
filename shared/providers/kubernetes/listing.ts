import pLimit from 'p-limit';
import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import type { ByTarget, ListingPage, Reread } from '../../model/provider.ts';
import type { GroupRef, Target } from '../../model/target.ts';
import { statusOf } from '../../transport/kubernetes/errors.ts';
import { ALL_NAMESPACES, type PodRef, PODS, SERVICES } from '../../transport/kubernetes/resources.ts';
import { detailOf, KEY } from './detail.ts';
import { hasFinished, type Pod, podSchema, serviceSchema } from './objects.ts';
import { type GroupLabel, groupLabels } from './orchestrators.ts';
import { isJumpPod, isJumpService, wantsPod } from './selection.ts';
import { podsInGroup } from './services.ts';
import { freshSurroundings, listedSurroundings, type Surroundings } from './surroundings.ts';
import { type ClusterScope, podTarget, serviceTarget } from './targets.ts';

export const PARALLEL_REQUESTS = 10;

export const watchesNamespace = ({ client }: ClusterScope, namespace: string): boolean =>
  client.namespaces.includes(namespace) || client.namespaces.includes(ALL_NAMESPACES);

/** A finished instance pod holds no resources, and is left for its logs. Its Services are then targets of their own. */
const stillCounts = ({ config }: ClusterScope, pod: Pod) => !hasFinished(pod) || isJumpPod(config, pod.metadata);

export const isListed = (scope: ClusterScope, pod: Pod): boolean =>
  wantsPod(scope, pod.metadata) && stillCounts(scope, pod);

export function matches(scope: ClusterScope, target: Target): boolean {
  if (!target.id.startsWith(`${KEY}:${scope.client.cluster}:`)) return false;
  const { cluster, namespace, type, labels, selector = {}, seen, madeFor } = detailOf(target);
  if (cluster !== scope.client.cluster || !watchesNamespace(scope, namespace)) return false;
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
export async function listPage(
  scope: ClusterScope,
  cursor: string | undefined,
  deadline: Deadline,
): Promise<ListingPage> {
  const { client } = scope;
  const index = Number(cursor ?? 0);
  const namespace = client.namespaces[index];
  if (namespace === undefined)
    throw new Error(`the listing cannot go on at ${String(cursor)}: the namespaces have changed`);
  const next = index + 1 < client.namespaces.length ? String(index + 1) : undefined;
  try {
    const pods = await client.list({ resource: PODS, namespace }, podSchema, deadline);
    if (pods.length === 0) await client.requireNamespace(namespace, deadline);
    const around = listedSurroundings(client, namespace, pods, deadline);
    const listed = pods.filter((pod) => isListed(scope, pod));
    const targets = await Promise.all(listed.map((pod) => podTarget(scope, pod, around)));
    return { targets: [...targets, ...(await orphanedServices(scope, namespace, around))], cursor: next };
  } catch (error) {
    // Any other failure would only be met again, and waited for again, in each namespace.
    if (statusOf(error) !== 403 && statusOf(error) !== 404) throw error;
    return { targets: [], errors: [messageOf(error)], cursor: next };
  }
}

/** A member that is also in a cluster, or also has the `groupBy` label, brings that whole group in: neither is ended in part. */
export async function groupPods(scope: ClusterScope, group: GroupRef, around: Surroundings): Promise<Pod[]> {
  const [, namespace, ownKey, ownValue] = /:([^:]+):group\/([^:=]+)=([^:=]+)$/.exec(group.id) ?? [];
  if (!namespace || !ownKey || !ownValue) throw new Error(`${group.id} is not a group of pods`);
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
  return pLimit(PARALLEL_REQUESTS).map(await groupPods(scope, group, around), (pod) => podTarget(scope, pod, around));
}

/** Refuses a target of another cluster, as after a change of the current context: its absence here proves nothing. */
export function refOf({ client }: ClusterScope, target: Target): PodRef {
  const { cluster, namespace } = detailOf(target);
  if (cluster === client.cluster) return { namespace, name: target.name };
  throw new Error(`${target.name} is in the cluster ${cluster}, which this scope no longer reaches`);
}

export async function readAgain(scope: ClusterScope, target: Target, around: Surroundings, deadline: Deadline) {
  const ref = refOf(scope, target);
  if (detailOf(target).type === 'service') {
    const service = await scope.client.get({ ...ref, resource: SERVICES }, serviceSchema, deadline);
    return service && serviceTarget(scope, service, around);
  }
  const pod = await around.podNamed(ref);
  return pod && stillCounts(scope, pod) ? podTarget(scope, pod, around) : undefined;
}

export async function reread(scope: ClusterScope, targets: Target[], deadline: Deadline): Promise<ByTarget<Reread>> {
  const around = freshSurroundings(scope.client, deadline);
  const entries = await pLimit(PARALLEL_REQUESTS).map(targets, async (target): Promise<[string, Reread]> => {
    try {
      const fresh = await readAgain(scope, target, around, deadline);
      return [target.id, fresh ? { state: 'present', target: fresh } : { state: 'gone' }];
    } catch (error) {
      return [target.id, { state: 'cannot-tell', message: messageOf(error) }];
    }
  });
  return new Map(entries);
}
