import type { Instant } from '../../model/time.ts';
import type { KubernetesConfig } from './config.ts';
import { controllerOf, isTerminating, type Pod, type Service } from './objects.ts';
import { groupLabels, jumpPodOfService, orchestratorOf, skypilotCluster } from './orchestrators.ts';
import { isJumpPod, isJumpService } from './selection.ts';
import { carriesAll, labelOf } from './selector.ts';
import { settingsOf } from './settings.ts';
import type { Services, Surroundings } from './surroundings.ts';

/** Its own settings or its controller keep it, whatever happens to its pods. */
export function isKept(service: Service, now: Instant): boolean {
  const { protect, holdUntil = 0, unreadable } = settingsOf(service);
  return Boolean(protect) || holdUntil > now || unreadable !== undefined || controllerOf(service) !== undefined;
}

/** The Services that were made for this pod or its cluster, and the others that select it. */
export function servicesOf(
  pod: Pod,
  services: Services,
  { config, groupBy }: { config: KubernetesConfig; groupBy: string | undefined },
): { own: Service[]; others: Service[] } {
  const { name, labels } = pod.metadata;
  const cluster = skypilotCluster(labels);
  const groups = groupLabels(labels, groupBy);
  const podNames = [name, `${name}-service`];
  const clusterNames = cluster ? [`${cluster}-head`, `${cluster}-head-ssh`] : [];
  const selectsIt = ({ spec }: Service) => carriesAll(labels, spec.selector);

  function isOwn(service: Service): boolean {
    const { metadata, spec } = service;
    if (isJumpPod(config, pod.metadata)) {
      const madeFor = jumpPodOfService(metadata, spec.selector);
      if (madeFor !== undefined) return madeFor === name;
      return selectsIt(service) && (podNames.includes(metadata.name) || isJumpService(config, metadata, spec.selector));
    }
    if (cluster) return clusterNames.includes(metadata.name) || skypilotCluster(metadata.labels) === cluster;
    const isDstacks = orchestratorOf(labels) === 'dstack' && podNames.includes(metadata.name);
    return (
      selectsIt(service) && (isDstacks || groups.some(({ key, value }) => labelOf(metadata.labels, key) === value))
    );
  }

  const near = services.near(pod, [...podNames, ...clusterNames]);
  return { own: near.filter(isOwn), others: near.filter((service) => !isOwn(service) && selectsIt(service)) };
}

/** The pods that it selects or was made for, but for those on their way out. */
export async function podsBehind({ metadata, spec }: Service, around: Surroundings): Promise<Pod[]> {
  const { namespace } = metadata;
  const name = jumpPodOfService(metadata, spec.selector);
  const named = name === undefined ? undefined : await around.podNamed({ namespace, name });
  const selected = await around.podsLabelled(namespace, spec.selector);
  return [...(named ? [named] : []), ...selected].filter((pod) => !isTerminating(pod));
}
