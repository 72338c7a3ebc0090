import type { Instant } from '../../model/time.ts';
import { settingsOf } from './common.ts';
import { controllerOf, hasFinished, isTerminating, type Pod, type Service } from './objects.ts';
import {
  type GroupLabel,
  groupLabels,
  jumpPodOfService,
  orchestratorOf,
  SKYPILOT_CLUSTER_LABEL,
  SKYPILOT_CLUSTER_LABELS,
  skypilotCluster,
  skypilotClusterOfService,
} from './orchestrators.ts';
import type { KubernetesConfig } from './schema.ts';
import { isJumpPod, isJumpService } from './selection.ts';
import { carriesAll, labelOf } from './selector.ts';
import type { Services, Surroundings } from './surroundings.ts';

/** Its own settings or its controller keep it, whatever happens to its pods. */
export function isKept(service: Service, now: Instant): boolean {
  const { protect, holdUntil = 0, unreadable } = settingsOf(service);
  return Boolean(protect) || holdUntil > now || unreadable !== undefined || controllerOf(service) !== undefined;
}

interface Grouping {
  config: KubernetesConfig;
  groupBy: string | undefined;
}

const podNames = ({ metadata: { name } }: Pod) => [name, `${name}-service`];

function clusterNames({ metadata }: Pod): string[] {
  const cluster = skypilotCluster(metadata.labels);
  return cluster ? [`${cluster}-head`, `${cluster}-head-ssh`] : [];
}

/** Whether the Service was made for this pod or its cluster. */
function isMadeFor({ metadata, spec }: Service, pod: Pod, { config, groupBy }: Grouping): boolean {
  const { name, labels } = pod.metadata;
  const selectsIt = carriesAll(labels, spec.selector);
  const isNamesake = podNames(pod).includes(metadata.name);
  if (isJumpPod(config, pod.metadata)) {
    const madeFor = jumpPodOfService(metadata, spec.selector);
    if (madeFor !== undefined) return madeFor === name;
    return selectsIt && (isNamesake || isJumpService(config, metadata, spec.selector));
  }
  const cluster = skypilotCluster(labels);
  if (cluster)
    return (
      clusterNames(pod).includes(metadata.name) || skypilotClusterOfService(metadata.labels, spec.selector) === cluster
    );
  const sharesGroup = groupLabels(labels, groupBy).some(({ key, value }) => labelOf(metadata.labels, key) === value);
  return selectsIt && (sharesGroup || (orchestratorOf(labels) === 'dstack' && isNamesake));
}

/** The Services that were made for this pod or its cluster, and the others that select it. */
export function servicesOf(pod: Pod, services: Services, grouping: Grouping): { own: Service[]; others: Service[] } {
  const near = services.near(pod, [...podNames(pod), ...clusterNames(pod)]);
  const own = near.filter((service) => isMadeFor(service, pod, grouping));
  const selecting = near.filter(({ spec }) => carriesAll(pod.metadata.labels, spec.selector));
  return { own, others: selecting.filter((service) => !own.includes(service)) };
}

/**
 * What a Service that is no jump pod's has to do with pods. `user` is one of them that has not finished. `finished` are
 * those that it was made for, and that no owner will run again.
 */
export async function podsOfService(service: Service, grouping: Grouping, around: Surroundings) {
  const { name, namespace, labels } = service.metadata;
  const cluster = skypilotClusterOfService(labels, service.spec.selector) ?? /^(.*[^-])-head(-ssh)?$/.exec(name)?.[1];
  const groups = groupLabels({ ...labels, ...(cluster && { [SKYPILOT_CLUSTER_LABEL]: cluster }) }, grouping.groupBy);
  const lists = await Promise.all([
    around.podsLabelled(namespace, service.spec.selector),
    ...groups.map((label) => podsInGroup(namespace, label, around)),
  ]);
  const pods = lists.flat();
  const user = pods.find((pod) => !hasFinished(pod));
  const wasItsOwn = (pod: Pod) =>
    pod.metadata.ownerReferences.length === 0 &&
    !isJumpPod(grouping.config, pod.metadata) &&
    isMadeFor(service, pod, grouping);
  return { user, finished: user ? [] : pods.filter(wasItsOwn) };
}

export async function podsInGroup(namespace: string, { key, value }: GroupLabel, around: Surroundings): Promise<Pod[]> {
  const spellings = SKYPILOT_CLUSTER_LABELS.includes(key) ? SKYPILOT_CLUSTER_LABELS : [key];
  return (await Promise.all(spellings.map((spelling) => around.podsLabelled(namespace, { [spelling]: value })))).flat();
}

/** The pods that it selects or was made for, but for those on their way out. */
export async function podsBehind({ metadata, spec }: Service, around: Surroundings): Promise<Pod[]> {
  const { namespace } = metadata;
  const name = jumpPodOfService(metadata, spec.selector);
  const named = name === undefined ? undefined : await around.podNamed({ namespace, name });
  const selected = await around.podsLabelled(namespace, spec.selector);
  return [...(named ? [named] : []), ...selected].filter((pod) => !isTerminating(pod));
}
