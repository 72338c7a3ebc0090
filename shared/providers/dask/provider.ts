import pLimit from 'p-limit';
import { groupBy } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import type { Observation } from '../../model/observation.ts';
import type {
  ByTarget,
  Confirmation,
  Finding,
  ListingPage,
  Look,
  Order,
  Outcome,
  Provider,
  Reread,
} from '../../model/provider.ts';
import type { GroupRef, Json, Target } from '../../model/target.ts';
import { SECOND } from '../../model/time.ts';
import type { KubernetesClient } from '../../transport/kubernetes/client.ts';
import { summaryOf } from '../../transport/kubernetes/errors.ts';
import { ALL_NAMESPACES } from '../../transport/kubernetes/resources.ts';
import type { ScopeSettings } from '../definition.ts';
import { groupsNothing } from '../kubernetes/doctor.ts';
import { confirmOrder, ScaleDown } from './act.ts';
import { assessWorker, type WorkerObservation } from './assess.ts';
import type { DaskConfig } from './definition.ts';
import { diagnose } from './doctor.ts';
import { type Cluster, type ClusterRef, readCluster, readClusters } from './inventory.ts';
import { observeCluster, SharedReads } from './observe.ts';
import { clusterOf, clusterOfGroup, idPrefix, targetsOf } from './targets.ts';

const NAMESPACES_A_PAGE = 4;
const LONGEST_LOOK = 15 * SECOND;
const CLUSTERS_AT_ONCE = 25;

const keyOf = ({ namespace, name }: ClusterRef) => `${namespace}/${name}`;

export class DaskProvider implements Provider<WorkerObservation> {
  readonly assess = assessWorker;
  readonly key = 'dask';
  /** No worker is ever `hung`, so the time for a patient look covers waiting for a shared read. */
  readonly timing = { observe: LONGEST_LOOK, act: 50 * SECOND };
  readonly #client: KubernetesClient;
  readonly #config: DaskConfig;
  readonly #scope: ScopeSettings;
  readonly #looks = new SharedReads<ByTarget<Observation<WorkerObservation>>>();

  constructor(client: KubernetesClient, config: DaskConfig, scope: ScopeSettings) {
    this.#client = client;
    this.#config = config;
    this.#scope = scope;
  }

  async list(cursor: string | undefined, deadline: Deadline): Promise<ListingPage> {
    const { namespaces } = this.#client;
    const from = Number(cursor ?? 0);
    const to = from + NAMESPACES_A_PAGE;
    const errors: string[] = [];
    const clusters = await Promise.all(
      namespaces.slice(from, to).map((namespace) =>
        this.#clustersIn(namespace, deadline).catch((error: unknown) => {
          errors.push(`namespace ${namespace}: ${messageOf(error)}`);
          return [];
        }),
      ),
    );
    const targets = clusters.flat().flatMap((cluster) => this.#targetsOf(cluster));
    return { targets, errors, cursor: to < namespaces.length ? String(to) : undefined };
  }

  matches(target: Target): boolean {
    if (!target.id.startsWith(idPrefix(this.#client))) return false;
    const { namespace, name } = clusterOf(target);
    return this.#selects(name) && this.#client.namespaces.some((own) => own === namespace || own === ALL_NAMESPACES);
  }

  async members(group: GroupRef, deadline: Deadline): Promise<Target[]> {
    const cluster = await readCluster(this.#client, clusterOfGroup(this.#client, group.id), deadline);
    return this.#targetsOf(cluster).filter(({ kind }) => kind === 'worker');
  }

  reread(targets: Target[], deadline: Deadline): Promise<ByTarget<Reread>> {
    return byCluster<Reread>(
      targets,
      async (ref) => {
        const fresh = this.#targetsOf(await readCluster(this.#client, ref, deadline));
        return new Map(fresh.map((target) => [target.id, { state: 'present', target }]));
      },
      { state: 'gone' },
      (error) => ({ state: 'cannot-tell', message: messageOf(error) }),
    );
  }

  /** One sample decides, so `pair` changes nothing: the scheduler counts tasks, and no rate is needed. */
  observe(looks: Look[], deadline: Deadline): Promise<ByTarget<Observation<WorkerObservation>>> {
    return byCluster<Observation<WorkerObservation>>(
      looks.map(({ target }) => target),
      (ref) =>
        this.#looks.read(keyOf(ref), deadline, () => observeCluster(this.#client, ref, deadline.atMost(LONGEST_LOOK))),
      { kind: 'none', cause: 'no longer listed', message: 'it has been deleted since it was listed' },
      (error) => ({ kind: 'none', cause: summaryOf(error), message: messageOf(error) }),
    );
  }

  async act(
    order: Order,
    deadline: Deadline,
    saveProgress: (progress: Json) => Promise<void>,
  ): Promise<ByTarget<Outcome>> {
    const [first] = order.members;
    if (!first) return new Map();
    return new ScaleDown(this.#client, clusterOf(first.target), order, saveProgress).run(deadline);
  }

  confirm(order: Order, deadline: Deadline): Promise<ByTarget<Confirmation>> {
    return byCluster<Confirmation>(
      order.members.map(({ target }) => target),
      async (ref) => confirmOrder(this.#client, await readCluster(this.#client, ref, deadline), order, deadline),
      { state: 'cannot-tell', message: 'it is not of the same cluster as the rest of its action' },
      (error) => ({ state: 'cannot-tell', message: messageOf(error) }),
    );
  }

  async diagnose(deadline: Deadline): Promise<Finding[]> {
    const { mode, groupBy: label } = this.#scope;
    const findings = await diagnose(this.#client, mode, (namespace) => this.#clustersIn(namespace, deadline), deadline);
    return label === undefined ? findings : [...findings, groupsNothing(label, 'Dask workers')];
  }

  close(): Promise<void> {
    this.#client.close();
    return Promise.resolve();
  }

  #selects(name: string): boolean {
    return this.#config.clusters?.includes(name) ?? true;
  }

  async #clustersIn(namespace: string, deadline: Deadline): Promise<Cluster[]> {
    const clusters = await readClusters(this.#client, { namespace }, deadline);
    if (clusters.length === 0) await this.#client.requireNamespace(namespace, deadline);
    return clusters.filter(({ name }) => this.#selects(name));
  }

  #targetsOf(cluster: Cluster): Target[] {
    return targetsOf(this.#client, cluster, this.#config.minWorkers);
  }
}

/** Asks once for each cluster. One that fails shows only in its own targets. */
async function byCluster<T>(
  targets: Target[],
  ask: (cluster: ClusterRef) => Promise<ByTarget<T>>,
  absent: T,
  failed: (error: unknown) => T,
): Promise<ByTarget<T>> {
  const clusters = groupBy(targets, (target) => keyOf(clusterOf(target))).values();
  const answers = await pLimit(CLUSTERS_AT_ONCE).map(clusters, async (own) => {
    try {
      const found = await ask(clusterOf(own[0]));
      return own.map(({ id }) => [id, found.get(id) ?? absent] as const);
    } catch (error) {
      return own.map(({ id }) => [id, failed(error)] as const);
    }
  });
  return new Map(answers.flat());
}
