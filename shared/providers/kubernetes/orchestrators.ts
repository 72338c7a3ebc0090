import { uniqueBy } from '../../model/collections.ts';
import { isSkyPilotController, withoutUserHash } from '../vm/orchestrators.ts';
import { labelOf, type Labels, type Selector } from './selector.ts';

export interface Named {
  name: string;
  labels: Labels;
}

export const SKYPILOT_CLUSTER_LABEL = 'skypilot-cluster-name';
export const SKYPILOT_CLUSTER_LABELS = [SKYPILOT_CLUSTER_LABEL, 'skypilot-cluster'];
/** On the pods that depend on a SkyPilot jump pod, with its name. */
export const SKYPILOT_JUMP_LABEL = 'skypilot-ssh-jump';
const RAY_CLUSTER_LABEL = 'ray.io/cluster';
export const DSTACK_PROJECT_LABEL = 'k8s.dstack.ai/project';
const DSTACK_NAME_LABEL = 'k8s.dstack.ai/name';
const APP_LABEL = 'app.kubernetes.io/name';

const SKYPILOT_JUMP = /^sky-ssh-jump-/;
const DSTACK_JUMP = /^dstack-.+-ssh-jump-pod$/;

export const skypilotCluster = (labels: Labels): string | undefined =>
  SKYPILOT_CLUSTER_LABELS.map((key) => labels[key]).find(Boolean);

/** The load balancer that SkyPilot makes for a cluster's `ports` names that cluster only in its selector. */
export const skypilotClusterOfService = (labels: Labels, selector: Labels): string | undefined =>
  skypilotCluster(labels) ?? (labels['parent'] === 'skypilot' ? skypilotCluster(selector) : undefined);

export function orchestratorOf(labels: Labels): 'SkyPilot' | 'dstack' | 'Ray' | undefined {
  if (labels['parent'] === 'skypilot' || skypilotCluster(labels)) return 'SkyPilot';
  if (labels['app.kubernetes.io/managed-by'] === 'dstack') return 'dstack';
  return labels[RAY_CLUSTER_LABEL] ? 'Ray' : undefined;
}

/** Both run a pod's work, and its sshd, in its first container. */
export const runsWorkBesideSshd = (labels: Labels): boolean =>
  ['SkyPilot', 'dstack'].includes(orchestratorOf(labels) ?? '');

/** A user may call a SkyPilot cluster `sky-ssh-jump-test`, but a jump pod belongs to no cluster. */
export function jumpPodMaker({ name, labels }: Named): 'SkyPilot' | 'dstack' | undefined {
  const isSkypilots = labels['component'] === name || labels['parent'] === 'skypilot';
  if (SKYPILOT_JUMP.test(name) && isSkypilots && !skypilotCluster(labels)) return 'SkyPilot';
  return DSTACK_JUMP.test(name) || labels[APP_LABEL] === 'dstack-ssh-proxy' ? 'dstack' : undefined;
}

/** The jump pod that a Service of SkyPilot's or dstack's was made for. */
export function jumpPodOfService({ name, labels }: Named, selector: Labels): string | undefined {
  const inCluster = skypilotCluster({ ...labels, ...selector }) ?? /-head(-ssh)?$/.exec(name);
  if (SKYPILOT_JUMP.test(name) && !inCluster) return name;
  const pod = name.replace(/-service$/, '');
  return pod !== name && DSTACK_JUMP.test(pod) ? pod : undefined;
}

/** The jump pod that an instance pod is reached through. */
export function jumpPodOfInstance(pod: Named): string | undefined {
  if (jumpPodMaker(pod)) return undefined;
  const project = pod.labels[DSTACK_PROJECT_LABEL];
  const dstacks = project && pod.labels[APP_LABEL] === 'dstack-job' ? `dstack-${project}-ssh-jump-pod` : undefined;
  return pod.labels[SKYPILOT_JUMP_LABEL] || dstacks;
}

/** SkyPilot's controllers and dstack's gateways are idle by design: only a selector that spells one out takes it in. */
export function isLeftOut({ name, labels }: Named, selector: Selector = []): boolean {
  const names = (keys: string[]) =>
    selector.some(({ key, values, negated }) => keys.includes(key) && values !== undefined && !negated);
  if (isSkyPilotController(skypilotCluster(labels) ?? name)) return !names(SKYPILOT_CLUSTER_LABELS);
  const isGateway = orchestratorOf(labels) === 'dstack' && labels[APP_LABEL] !== 'dstack-job';
  return isGateway && !names([APP_LABEL, DSTACK_NAME_LABEL]);
}

export const ownerOf = (labels: Labels): string | undefined => labels['skypilot-user'] ?? labels['k8s.dstack.ai/user'];

export function usualLogin(labels: Labels): { user: string; port: number } {
  const orchestrator = orchestratorOf(labels);
  if (orchestrator === 'dstack') return { user: 'root', port: 10022 };
  return { user: orchestrator === 'SkyPilot' ? 'sky' : 'root', port: 22 };
}

export interface GroupLabel {
  key: string;
  value: string;
}

/** The `groupBy` label, then those of its clusters. The first names the group that it is ended with. */
export function groupLabels(labels: Labels, groupBy: string | undefined): GroupLabel[] {
  const all = [
    { key: groupBy, value: groupBy && labelOf(labels, groupBy) },
    { key: SKYPILOT_CLUSTER_LABEL, value: skypilotCluster(labels) },
    { key: RAY_CLUSTER_LABEL, value: labels[RAY_CLUSTER_LABEL] },
  ].flatMap(({ key, value }) => (key && value ? [{ key, value }] : []));
  return uniqueBy(all, ({ key }) => key);
}

/** What an orchestrator launches replacements into, and its own command that ends that for good. */
export function fleetOf(labels: Labels): { name: string; command: string } | undefined {
  const cluster = skypilotCluster(labels);
  if (cluster) return { name: `skypilot/${cluster}`, command: `sky down ${withoutUserHash(cluster)}` };
  const [project, name] = [labels[DSTACK_PROJECT_LABEL], labels[DSTACK_NAME_LABEL]];
  if (!project || !name) return undefined;
  const fleet = name.replace(/-\d+$/, '');
  return { name: `dstack/${project}/${fleet}`, command: `dstack fleet delete ${fleet} --project ${project}` };
}
