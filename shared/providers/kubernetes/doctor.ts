import pLimit from 'p-limit';
import { didYouMean } from '../../config/suggest.ts';
import { uniqueBy } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import type { Mode } from '../../model/policy.ts';
import type { Finding } from '../../model/provider.ts';
import type { KubernetesClient } from '../../transport/kubernetes/client.ts';
import {
  ALL_NAMESPACES,
  describeRequest,
  EVENTS,
  NAMESPACES,
  NODES,
  PODS,
  SERVICES,
} from '../../transport/kubernetes/resources.ts';
import type { Need } from '../../transport/kubernetes/roles.ts';
import { groupByFinding } from '../definition.ts';
import { APPLY_RBAC } from './access.ts';
import { failed, PARALLEL_REQUESTS } from './common.ts';
import { otherContainers } from './containers.ts';
import { isListed } from './listing.ts';
import { type Pod, podSchema } from './objects.ts';
import type { KubernetesConfig } from './schema.ts';
import { isJumpPod } from './selection.ts';
import { labelOf } from './selector.ts';
import type { ClusterScope } from './targets.ts';

/** To tell a namespace that does not exist from an empty one. RBAC counts a namespace as lying within itself. */
export function namespaceNeeds(namespace: string, file?: string): Need[] {
  const without = 'a mistyped namespace would list as empty';
  return namespace === ALL_NAMESPACES ? [] : [{ verb: 'get', ref: { resource: NAMESPACES, namespace }, file, without }];
}

export function needsOf({ instances }: KubernetesConfig, mode: Mode, namespaces: string[]): Need[] {
  const file = 'rbac.yaml';
  const viaExec = instances?.probe === 'exec';
  const inNamespace = (namespace: string): Need[] => [
    ...[PODS, SERVICES].flatMap((resource) => [
      ...['get', 'list'].map((verb) => ({ verb, ref: { resource, namespace }, file })),
      ...(mode === 'enforce' ? [{ verb: 'delete', ref: { resource, namespace }, file: 'enforce-rbac.yaml' }] : []),
    ]),
    { verb: 'watch', ref: { resource: PODS, namespace }, file, without: 'lastcall forward cannot run' },
    { verb: 'list', ref: { resource: EVENTS, namespace }, file, without: 'every pending pod gets the longer wait' },
    ...namespaceNeeds(namespace, file),
    ...(instances ? ['get', 'create'] : []).map((verb) => ({
      verb,
      ref: { resource: PODS, namespace, subresource: viaExec ? 'exec' : 'portforward' },
      file: viaExec ? 'exec-rbac.yaml' : file,
      without: verb === 'create' ? 'newer API servers refuse the probe' : undefined,
    })),
  ];
  const without = 'a pod on a dead node is unknown, never hung';
  const witness = { verb: 'get', ref: { resource: NODES }, file, without };
  return [...namespaces.flatMap(inNamespace), ...(instances ? [witness] : [])];
}

async function checkNeed(client: KubernetesClient, need: Need, deadline: Deadline): Promise<Finding> {
  const { verb, ref, file, without } = need;
  const check = describeRequest(verb, ref);
  if (await client.may(verb, ref, deadline)) return { check, state: 'ok', message: 'allowed' };
  const fix = `Run ${file ? `kubectl apply -f infra/kubernetes/${file}` : APPLY_RBAC}, and bind its roles to the user of ${client.connection.login.label}.`;
  if (without) return { check, state: 'warning', message: `forbidden, so ${without}`, fix };
  return { check, state: 'failed', message: 'forbidden', fix };
}

/** Asks the API server about each permission, and uses none of them. `further` checks follow if none is lacking. */
export async function checkNeeds(
  client: KubernetesClient,
  needs: Need[],
  further: () => Promise<Finding[]>,
  deadline: Deadline,
): Promise<Finding[]> {
  const check = 'Kubernetes credentials';
  const limit = pLimit(PARALLEL_REQUESTS);
  const findings: Finding[] = [{ check, state: 'ok', message: `${client.connection.login.label} accepts them` }];
  try {
    findings.push(...(await limit.map(needs, (need) => checkNeed(client, need, deadline))));
  } catch (error) {
    limit.clearQueue();
    const fix = "Check the scope's context, eks or server block, and that kubectl can reach the cluster the same way.";
    return [{ check, ...failed(error), fix }];
  }
  return findings.some(({ state }) => state === 'failed') ? findings : [...findings, ...(await further())];
}

export function diagnose(scope: ClusterScope, mode: Mode, deadline: Deadline): Promise<Finding[]> {
  const further = () =>
    checkInstances(scope, deadline).catch((error: unknown) => [{ check: 'instance pods', ...failed(error) }]);
  return checkNeeds(scope.client, needsOf(scope.config, mode, scope.client.namespaces), further, deadline);
}

/** What the scope's instance pods show of its config: a `groupBy` that none has, and containers that cannot be read. */
async function checkInstances(scope: ClusterScope, deadline: Deadline): Promise<Finding[]> {
  const { client, config, groupBy } = scope;
  if (!config.instances) return groupBy === undefined ? [] : [groupsNothing(groupBy, 'jump pods')];
  const lists = await pLimit(PARALLEL_REQUESTS).map(client.namespaces, (namespace) =>
    client.list({ resource: PODS, namespace }, podSchema, deadline),
  );
  const pods = lists.flat().filter((pod) => isListed(scope, pod) && !isJumpPod(config, pod.metadata));
  const findings = groupBy === undefined ? [] : [checkGroupBy(groupBy, pods)];

  const withOthers = pods.filter((pod) => otherContainers(pod, config.instances, scope.background).length > 0);
  for (const pod of uniqueBy(withOthers, ({ metadata }) => metadata.namespace)) {
    const ref = { resource: PODS, namespace: pod.metadata.namespace, subresource: 'exec' };
    const without = `a pod with several containers, such as ${pod.metadata.name}, is never idle`;
    findings.push(await checkNeed(client, { verb: 'get', ref, file: 'exec-rbac.yaml', without }, deadline));
  }
  return findings;
}

export const groupsNothing = (key: string, what: string): Finding => ({
  check: 'groupBy',
  state: 'warning',
  message: `It does not apply to ${what}, so the label ${key} keeps none together.`,
  fix: 'Remove it from this scope.',
});

function checkGroupBy(key: string, pods: Pod[]): Finding {
  const count = pods.filter(({ metadata }) => labelOf(metadata.labels, key)).length;
  const known = new Set(pods.flatMap(({ metadata }) => Object.keys(metadata.labels)));
  const fix = `If some should have it, check its spelling.${didYouMean(key, known)}`;
  return groupByFinding(`label ${key}`, count, 'instance pod', fix);
}
