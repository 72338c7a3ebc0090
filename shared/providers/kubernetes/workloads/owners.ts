// From pods up to their top owners. Each kind is listed once, and only if a pod leads to it.
import { z } from 'zod';
import { groupBy, remembered } from '../../../model/collections.ts';
import type { Deadline } from '../../../model/deadline.ts';
import { messageOf } from '../../../model/errors.ts';
import { statusOf } from '../../../transport/kubernetes/errors.ts';
import { objectMeta, stringMap } from '../../../transport/kubernetes/resources.ts';
import { type ApiObject, controllerOf, hasFinished, type Pod } from '../objects.ts';
import { carriesAll } from '../selector.ts';
import { isBuiltIn, link, typeOf, valueAt } from './kinds.ts';
import type { WorkloadScope } from './scope.ts';

export const ownerSchema = z.object({
  metadata: objectMeta.extend({
    generation: z.number().optional(),
    managedFields: z
      .array(
        z.object({
          manager: z.string().optional(),
          subresource: z.string().optional(),
          fieldsV1: z.unknown().optional(),
        }),
      )
      .default([]),
  }),
  spec: z.unknown().optional(),
  status: z.unknown().optional(),
});
export type OwnerObject = z.infer<typeof ownerSchema>;

export interface Owner {
  kind: string;
  type: string;
  name: string;
  uid: string;
  /** Absent for a kind that is not read, and for an owner that no longer exists. */
  object?: OwnerObject;
}

export interface Workload extends Owner {
  namespace: string;
  /** The owners between it and its pods. */
  children: Owner[];
  /** Those that have not finished. */
  pods: Pod[];
  /** Why it may have more pods than these, or be some other's child. */
  unread?: string;
}

/** Some operators replace an object without marking themselves as its controller. */
export function ownerOf(object: ApiObject): Owner | undefined {
  const reference = controllerOf(object) ?? object.metadata.ownerReferences[0];
  if (!reference) return undefined;
  const { apiVersion, kind, name, uid } = reference;
  return { kind, type: typeOf(link(apiVersion, kind)), name, uid };
}

/** Narrows a later reading to its own pods, where its kind promises labels and all that it owns now has them. */
export function selectorOf({ type, object, children, pods }: Workload): string | undefined {
  if (!isBuiltIn(type)) return undefined;
  const labels = stringMap.parse(valueAt(object, ['spec', 'selector', 'matchLabels']));
  const owned = [...pods, ...children.flatMap((child) => child.object ?? [])];
  if (!owned.every(({ metadata }) => carriesAll(metadata.labels, labels))) return undefined;
  return Object.entries(labels)
    .map(([key, value]) => `${key}=${value}`)
    .join();
}

/** A pod with no owner stands for itself. `known` is an owner that has just been read, and needs no listing. */
export async function workloadsOf(
  scope: WorkloadScope,
  query: { namespace: string; labelSelector?: string },
  pods: Pod[],
  deadline: Deadline,
  known?: Owner,
): Promise<Workload[]> {
  const unread = new Map<string, string>();
  const listed = remembered(async (type) => {
    const { resource } = scope.links.get(type) ?? {};
    try {
      const objects = resource ? await scope.client.list({ ...query, resource }, ownerSchema, deadline) : [];
      return new Map(objects.map((object) => [object.metadata.uid, object]));
    } catch (error) {
      const absent = `Pods name a ${type} as their owner, but the cluster does not serve that kind as ${resource?.version ?? ''}. Install its CRD, or give its apiVersion and plural in customKinds.`;
      unread.set(type, statusOf(error) === 404 ? absent : messageOf(error));
      return undefined;
    }
  });

  // A pod's own pods, such as a Spark driver's executors, end with it.
  const podsByUid = new Map(pods.map((pod) => [pod.metadata.uid, pod]));

  async function climb(pod: Pod) {
    const { name, uid } = pod.metadata;
    const chain: Owner[] = [];
    let next = ownerOf(pod);
    // References can go round in a circle, whose last member is then left with an owner.
    while (next && !chain.some((earlier) => earlier.uid === next?.uid)) {
      const object = next.uid === known?.uid ? known.object : (await listed(next.type))?.get(next.uid);
      chain.push({ ...next, object });
      const parent = object ?? podsByUid.get(next.uid);
      next = parent && ownerOf(parent);
    }
    return { pod, top: chain.pop() ?? { kind: 'Pod', type: 'pod', name, uid }, chain };
  }

  const climbed = await Promise.all(pods.filter((pod) => !hasFinished(pod)).map(climb));
  return [...groupBy(climbed, ({ top }) => top.uid).values()].map((own) => {
    const [{ top, pod }] = own;
    const through = scope.kinds.get(top.type)?.through.map(typeOf) ?? [];
    return {
      ...top,
      namespace: pod.metadata.namespace,
      children: [...new Map(own.flatMap(({ chain }) => chain).map((child) => [child.uid, child])).values()],
      pods: own.map((each) => each.pod),
      unread: [...(top.object ? [] : [top.type]), ...through].map((type) => unread.get(type)).find(Boolean),
    };
  });
}
