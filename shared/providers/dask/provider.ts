import pLimit from 'p-limit';
import { groupBy } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import type { Observation } from '../../model/observation.ts';
import type { ByTarget, Provider, Reread } from '../../model/provider.ts';
import type { Target } from '../../model/target.ts';
import { SECOND } from '../../model/time.ts';
import type { KubernetesClient } from '../../transport/kubernetes/client.ts';
import type { Opening } from '../definition.ts';
import { cannotTell, unobserved, watchesNamespace } from '../kubernetes/common.ts';
import { groupsNothing } from '../kubernetes/doctor.ts';
import { openAtOneAddress } from '../kubernetes/other-addresses.ts';
import { act, confirm } from './act.ts';
import { assessWorker, type WorkerObservation } from './assess.ts';
import { diagnose } from './doctor.ts';
import { type Cluster, type ClusterRef, readCluster, readClusters } from './inventory.ts';
import { observeCluster, SharedReads } from './observe.ts';
import type { DaskConfig } from './schema.ts';
import { clusterOf, clusterOfGroup, idPrefix, targetsOf } from './targets.ts';

const NAMESPACES_A_PAGE = 4;
const LONGEST_LOOK = 15 * SECOND;
const CLUSTERS_AT_ONCE = 25;

const keyOf = ({ namespace, name }: ClusterRef) => `${namespace}/${name}`;

export const openDask = (...opening: Opening<DaskConfig>) =>
  openAtOneAddress(opening, (client) => openWorkers(client, opening));

function openWorkers(client: KubernetesClient, [config, { scope }]: Opening<DaskConfig>): Provider<WorkerObservation> {
  const looks = new SharedReads<ByTarget<Observation<WorkerObservation>>>();
  const selects = (name: string) => config.clusters?.includes(name) ?? true;
  const targetsIn = (cluster: Cluster) => targetsOf(client, cluster, config.minWorkers, scope.teamBy);

  async function clustersIn(namespace: string, deadline: Deadline): Promise<Cluster[]> {
    const clusters = await readClusters(client, { namespace }, deadline);
    if (clusters.length === 0) await client.requireNamespace(namespace, deadline);
    return clusters.filter(({ name }) => selects(name));
  }

  return {
    key: 'dask',
    // No worker is ever `hung`, so the time for a patient look covers waiting for a shared read.
    timing: { observe: LONGEST_LOOK, act: 50 * SECOND },
    async list(cursor, deadline) {
      const from = Number(cursor ?? 0);
      const to = from + NAMESPACES_A_PAGE;
      const errors: string[] = [];
      const clusters = await Promise.all(
        client.namespaces.slice(from, to).map((namespace) =>
          clustersIn(namespace, deadline).catch((error: unknown) => {
            errors.push(`namespace ${namespace}: ${messageOf(error)}`);
            return [];
          }),
        ),
      );
      const next = to < client.namespaces.length ? String(to) : undefined;
      return { targets: clusters.flat().flatMap(targetsIn), errors, cursor: next };
    },
    matches(target) {
      if (!target.id.startsWith(idPrefix(client))) return false;
      const { namespace, name } = clusterOf(target);
      return selects(name) && watchesNamespace(client, namespace);
    },
    async members(group, deadline) {
      const cluster = await readCluster(client, clusterOfGroup(client, group.id), deadline);
      return targetsIn(cluster).filter(({ kind }) => kind === 'worker');
    },
    reread(targets, deadline) {
      async function read(ref: ClusterRef): Promise<ByTarget<Reread>> {
        const fresh = targetsIn(await readCluster(client, ref, deadline));
        return new Map(fresh.map((target) => [target.id, { state: 'present', target }]));
      }
      return byCluster(targets, read, { state: 'gone' }, cannotTell);
    },
    // One sample decides, so `pair` changes nothing: the scheduler counts tasks, and no rate is needed.
    observe: (asked, deadline) =>
      byCluster(
        asked.map(({ target }) => target),
        (ref) => looks.read(keyOf(ref), deadline, () => observeCluster(client, ref, deadline.atMost(LONGEST_LOOK))),
        { kind: 'none', cause: 'no longer listed', message: 'it has been deleted since it was listed' },
        unobserved,
      ),
    assess: assessWorker,
    act: (order, deadline, saveProgress) => act(client, order, deadline, saveProgress),
    confirm: (order, deadline) =>
      byCluster(
        order.members.map(({ target }) => target),
        async (ref) => confirm(client, await readCluster(client, ref, deadline), order, deadline),
        { state: 'cannot-tell', message: 'it is not of the same cluster as the rest of its action' },
        cannotTell,
      ),
    async diagnose(deadline) {
      const findings = await diagnose(client, scope.mode, (namespace) => clustersIn(namespace, deadline), deadline);
      return scope.groupBy === undefined ? findings : [...findings, groupsNothing(scope.groupBy, 'Dask workers')];
    },
  };
}

/** Asks once for each cluster. One that fails shows only in its own targets. */
async function byCluster<T>(
  targets: Target[],
  ask: (cluster: ClusterRef) => Promise<ByTarget<T>>,
  absent: NoInfer<T>,
  unread: (error: unknown) => NoInfer<T>,
): Promise<ByTarget<T>> {
  const clusters = groupBy(targets, (target) => keyOf(clusterOf(target))).values();
  const answers = await pLimit(CLUSTERS_AT_ONCE).map(clusters, async (own) => {
    try {
      const found = await ask(clusterOf(own[0]));
      return own.map(({ id }) => [id, found.get(id) ?? absent] as const);
    } catch (error) {
      return own.map(({ id }) => [id, unread(error)] as const);
    }
  });
  return new Map(answers.flat());
}
