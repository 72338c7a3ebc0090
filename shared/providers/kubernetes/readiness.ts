import type { Deadline } from '../../model/deadline.ts';
import { UsageError } from '../../model/errors.ts';
import type { Readiness } from '../../model/provider.ts';
import { printable } from '../../model/text.ts';
import { OBJECT_NAME, PODS } from '../../transport/kubernetes/resources.ts';
import { kubectlIn, watchesNamespace } from './common.ts';
import { allContainersStarted, isLive, isUp, type Pod, podSchema, statusesOf } from './objects.ts';
import { jumpPodOfInstance } from './orchestrators.ts';
import { isJumpPod } from './selection.ts';
import { whyNotRunning } from './states.ts';
import { freshSurroundings, type Surroundings } from './surroundings.ts';
import type { ClusterScope } from './targets.ts';

/** Any pod in the scope's namespaces, as `NAME`, `pod/NAME` or `NAMESPACE/NAME`. */
async function findPod(scope: ClusterScope, typed: string, deadline: Deadline): Promise<Pod | undefined> {
  const [, namespace, name = ''] = /^(?:pods?\/|([^/]+)\/)?([^/]+)$/.exec(typed.trim().toLowerCase()) ?? [];
  if (!OBJECT_NAME.test(name) || !OBJECT_NAME.test(namespace ?? name)) {
    throw new UsageError(`"${printable(typed).slice(0, 80)}" is not a pod's name. Write NAME or NAMESPACE/NAME.`);
  }
  if (namespace !== undefined && !watchesNamespace(scope.client, namespace)) return undefined;
  const found: Pod[] = [];
  for (const each of namespace === undefined ? scope.client.namespaces : [namespace]) {
    const query = { resource: PODS, namespace: each, fieldSelector: `metadata.name=${name}` };
    found.push(...(await scope.client.list(query, podSchema, deadline)));
  }
  if (found.length <= 1) return found[0];
  const choices = found.map(({ metadata }) => `${metadata.namespace}/${name}`).join(' or ');
  throw new UsageError(`Several namespaces have a pod named ${name}. Write ${choices}.`);
}

async function readinessOf(scope: ClusterScope, pod: Pod, noun: string, around: Surroundings): Promise<Readiness> {
  const { name, namespace } = pod.metadata;
  if (isUp(pod) && allContainersStarted(pod)) return { ready: true, reasons: [`The ${noun} ${name} is Running.`] };
  const { reasons } = await whyNotRunning(pod, around, kubectlIn(scope.client, namespace));
  const final = !isLive(pod) || statusesOf(pod).some(({ state }) => state.waiting?.reason === 'InvalidImageName');
  return { ready: false, final, reasons: [`The ${noun} ${name} is not Running.`, ...reasons] };
}

/** Each pod is diagnosed from its own fresh status and events, so one that runs is never blamed for the other. */
export async function readiness(
  scope: ClusterScope,
  typed: string,
  deadline: Deadline,
): Promise<Readiness | undefined> {
  const pod = await findPod(scope, typed, deadline);
  if (!pod) return undefined;
  const around = freshSurroundings(scope.client, deadline);
  const { namespace } = pod.metadata;
  const parts = [await readinessOf(scope, pod, 'pod', around)];
  const name = jumpPodOfInstance(pod.metadata) ?? scope.config.instances?.jumpPod;
  if (name !== undefined && !isJumpPod(scope.config, pod.metadata)) {
    const jump = await around.podNamed({ namespace, name });
    const missing = [
      `The jump pod ${name} does not exist.`,
      `Next: ${kubectlIn(scope.client, namespace)('get', 'pods')}`,
    ];
    parts.push(jump ? await readinessOf(scope, jump, 'jump pod', around) : { ready: false, reasons: missing });
  }
  const waiting = parts.filter(({ ready }) => !ready);
  return {
    ready: waiting.length === 0,
    final: waiting.some(({ final }) => final),
    reasons: (waiting.length > 0 ? waiting : parts).flatMap(({ reasons }) => reasons),
  };
}
