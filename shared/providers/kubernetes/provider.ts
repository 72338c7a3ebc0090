import { assessWithContainers } from '../../machines/containers.ts';
import type { MachineObservation } from '../../machines/observation.ts';
import { errands } from '../../machines/probe/errands.ts';
import type { Provider } from '../../model/provider.ts';
import { SECOND } from '../../model/time.ts';
import type { KubernetesClient } from '../../transport/kubernetes/client.ts';
import type { Opening, ProviderContext } from '../definition.ts';
import { act, confirm } from './act.ts';
import { assessPod, type PodObservation } from './assess.ts';
import { KEY } from './detail.ts';
import { diagnose } from './doctor.ts';
import { locate, watch } from './hints.ts';
import { listPage, matches, members, reread } from './listing.ts';
import { observe, protectIfJumpHost, wayInto, WITNESS_TIME } from './observe.ts';
import { type Neighbour, openAtOneAddress } from './other-addresses.ts';
import { readiness } from './readiness.ts';
import type { KubernetesConfig } from './schema.ts';
import { selectionOf, type Watch } from './selection.ts';
import type { ClusterScope } from './targets.ts';
import { wantsNodes } from './workloads/empty-nodes.ts';
import { openWorkloads } from './workloads/provider.ts';
import { takesOwnerOf } from './workloads/scope.ts';

const ACT_TIME = 15 * SECOND;

export function openKubernetes(...opening: Opening<KubernetesConfig>): Promise<Provider> {
  const [config, context] = opening;
  function open(client: KubernetesClient, alongside: Neighbour<KubernetesConfig>[]): Provider {
    const watches = alongside.map(({ block, settings: { name, groupBy }, client: { namespaces } }) => ({
      name,
      config: block,
      namespaces,
      groupBy,
    }));
    return config.workloads
      ? openWorkloads({ client, config: config.workloads, context, watches })
      : openPods(client, config, context, watches);
  }
  return openAtOneAddress(opening, open, wantsNodes);
}

function openPods(
  client: KubernetesClient,
  config: KubernetesConfig,
  context: ProviderContext,
  watches: Watch[],
): Provider<MachineObservation | PodObservation> {
  const { ssh, groupBy, teamBy, mode, policy } = context.scope;
  const selection = selectionOf(config, watches);
  const own = watches.findIndex(({ name }) => name === context.scope.name);
  const earlier = watches.slice(0, own);
  const scope: ClusterScope = {
    ...selection,
    client,
    groupBy,
    teamBy,
    background: policy.background,
    clock: context.clock,
    isInWorkload: (pod) => pod.metadata.ownerReferences.length > 0 && earlier.some((watch) => takesOwnerOf(watch, pod)),
  };

  return {
    key: KEY,
    timing: { observe: WITNESS_TIME + (config.instances ? ssh.timeout : 0), act: ACT_TIME },
    list: (cursor, deadline) => listPage(scope, cursor, deadline),
    matches: (target) => matches(scope, target),
    members: (group, deadline) => members(scope, group, deadline),
    reread: (targets, deadline) => reread(scope, targets, deadline),
    readProtection: (target, deadline, hostKey) => protectIfJumpHost(scope, context, target, hostKey, deadline),
    observe: (looks, deadline) => observe(scope, context, looks, deadline),
    assess: (seen, given) => (seen.kind === 'pod' ? assessPod(seen, given) : assessWithContainers(seen, given)),
    act: (order, deadline, saveProgress) => act(scope, order, deadline, saveProgress),
    confirm: (order, deadline) => confirm(scope, order, deadline),
    locate: (hint, deadline) => locate(scope, hint, deadline),
    watch: (onHint, signal) => watch(scope, context.log, onHint, signal),
    readiness: (name, deadline) => readiness(scope, name, deadline),
    diagnose: (deadline) => diagnose(scope, mode, deadline),
    ...errands((machine) => wayInto(scope, context, machine), ssh),
  };
}
