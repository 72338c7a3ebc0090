// A scope of workloads, and which scopes take a pod in, as part of a workload or on its own.
import type { KubernetesClient } from '../../../transport/kubernetes/client.ts';
import type { ObjectMeta } from '../../../transport/kubernetes/resources.ts';
import type { ProviderContext } from '../../definition.ts';
import { watchesNamespace } from '../common.ts';
import type { Pod } from '../objects.ts';
import { selectionOf, wantsPod, type Watch } from '../selection.ts';
import { selects } from '../selector.ts';
import type { Catalogue } from './kinds.ts';
import { gpusOf } from './pods.ts';
import type { WorkloadsConfig } from './schema.ts';

/** One scope's view of its cluster's workloads. */
export interface WorkloadScope extends Catalogue {
  client: KubernetesClient;
  config: WorkloadsConfig;
  context: ProviderContext;
  /** Every `kubernetes` scope of the same cluster, this one too, in the config's order. */
  watches: Watch[];
}

export function selectsPod({ selector }: Pick<WorkloadsConfig, 'selector'>, pod: Pod): boolean {
  const { labels } = pod.metadata;
  if (labels['dask.org/cluster-name'] && !selector?.some(({ key }) => key.startsWith('dask.org/'))) return false;
  return selector ? selects(selector, labels) : gpusOf(pod) > 0;
}

export const takesOwnerOf = (watch: Watch, pod: Pod): boolean =>
  watch.config.workloads !== undefined &&
  watchesNamespace(watch, pod.metadata.namespace) &&
  selectsPod(watch.config.workloads, pod);

export const podScopesOf = ({ watches }: WorkloadScope, pod: ObjectMeta): Watch[] =>
  watches.filter(
    (watch) =>
      !watch.config.workloads &&
      watchesNamespace(watch, pod.namespace) &&
      wantsPod(selectionOf(watch.config, watches), pod),
  );
