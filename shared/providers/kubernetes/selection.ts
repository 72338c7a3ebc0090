import { watchesNamespace } from './common.ts';
import { isLeftOut, jumpPodMaker, jumpPodOfService, type Named, orchestratorOf } from './orchestrators.ts';
import type { KubernetesConfig } from './schema.ts';
import { type Labels, selects } from './selector.ts';

function isNamedJump({ jumpPods }: KubernetesConfig, labels: Labels): boolean {
  return jumpPods?.selector !== undefined && selects(jumpPods.selector, labels);
}

export function isJumpPod(config: KubernetesConfig, pod: Named): boolean {
  return jumpPodMaker(pod) !== undefined || isNamedJump(config, pod.labels);
}

type Placed = Named & { namespace: string };

/** A scope's block, with the namespaces that it watches. */
export interface Watch {
  name: string;
  config: KubernetesConfig;
  namespaces: string[];
  groupBy: string | undefined;
}

export interface Selection {
  config: KubernetesConfig;
  /** Whether any scope of this cluster names the pod in `instances.jumpPod`. */
  probesThrough(pod: Placed): boolean;
  /** That, or any of them takes it for a jump pod. */
  servesAsJump(pod: Placed): boolean;
  /** The `groupBy` labels of all those scopes that watch its namespace. */
  groupKeys(pod: Placed): string[];
}

/** `watches` are those of every scope of the same cluster. */
export function selectionOf(config: KubernetesConfig, watches: Watch[]): Selection {
  const over = ({ namespace }: Placed) => watches.filter((watch) => watchesNamespace(watch, namespace));
  const probesThrough = (pod: Placed) => over(pod).some((watch) => watch.config.instances?.jumpPod === pod.name);
  return {
    config,
    probesThrough,
    servesAsJump: (pod) => probesThrough(pod) || over(pod).some((watch) => isNamedJump(watch.config, pod.labels)),
    groupKeys: (pod) => over(pod).flatMap(({ groupBy }) => groupBy ?? []),
  };
}

/** The instances' selector may match a jump pod too, and must not claim it. */
export function wantsPod(selection: Selection, pod: Placed): boolean {
  const { jumpPods, instances } = selection.config;
  if (isJumpPod(selection.config, pod)) return jumpPods !== undefined;
  if (!instances || isLeftOut(pod, instances.selector) || selection.servesAsJump(pod)) return false;
  if (instances.selector) return selects(instances.selector, pod.labels);
  return orchestratorOf(pod.labels) === 'SkyPilot' || orchestratorOf(pod.labels) === 'dstack';
}

/** By its name, or because the scope's selector names either it or the pods that it is for. */
export function isJumpService(config: KubernetesConfig, service: Named, selector: Labels): boolean {
  if (!config.jumpPods) return false;
  if (jumpPodOfService(service, selector) !== undefined) return true;
  return Object.keys(selector).length > 0 && (isNamedJump(config, service.labels) || isNamedJump(config, selector));
}
