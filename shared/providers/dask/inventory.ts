import type { z } from 'zod';
import { groupBy } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import type { KubernetesClient } from '../../transport/kubernetes/client.ts';
import { KubernetesError, statusOf } from '../../transport/kubernetes/errors.ts';
import { PODS, type Resource, SERVICES } from '../../transport/kubernetes/resources.ts';
import { type ApiObject, controllerOf, hasFinished, isTerminating, objectSchema } from '../kubernetes/objects.ts';
import * as objects from './objects.ts';
import { CLUSTER_LABEL, COMPONENT_LABEL, type Custom, GROUP_LABEL, type Pod } from './objects.ts';

export interface ClusterRef {
  namespace: string;
  name: string;
}

/**
 * A worker's Deployment with what it owns. Or else a ReplicaSet or pod that `--cascade=orphan` has left, or the pod of an
 * operator older than 2023.
 */
export interface Worker {
  /** What stands for it, as kubectl names it. */
  kind: 'deployment' | 'replicaset' | 'pod';
  metadata: ApiObject['metadata'];
  groupName: string;
  replicaSets: ApiObject[];
  pods: Pod[];
}

/** Everything that bears one cluster's name. Any part may have been deleted. */
export interface Cluster extends ClusterRef {
  object?: Custom;
  groups: Custom[];
  autoscaler?: Custom;
  scheduler: { deployments: ApiObject[]; pods: Pod[]; services: objects.Service[] };
  workers: Worker[];
  /** These two include what a deleted Deployment has left behind. */
  replicaSets: ApiObject[];
  workerPods: Pod[];
}

/** Every cluster of a namespace, or only the named one. Throws rather than leave anything out. */
export async function readClusters(
  client: KubernetesClient,
  { namespace, name }: { namespace: string; name?: string },
  deadline: Deadline,
): Promise<Cluster[]> {
  const labelSelector = name === undefined ? CLUSTER_LABEL : `${CLUSTER_LABEL}=${name}`;
  const labelled = async <T extends ApiObject>(resource: Resource, schema: z.ZodType<T>) =>
    byCluster(await client.list({ resource, namespace, labelSelector }, schema, deadline), labelOf(CLUSTER_LABEL));
  const operators = async (resource: Resource, clusterOf: (object: Custom) => string | undefined) =>
    byCluster(await client.list({ resource, namespace }, objects.custom, deadline).catch(explainMissing), clusterOf);

  const [clusters, groups, autoscalers, deployments, replicaSets, pods, services] = await Promise.all([
    operators(objects.DASK_CLUSTERS, ({ metadata }) => metadata.name),
    operators(objects.WORKER_GROUPS, ({ spec }) => spec.cluster),
    operators(objects.AUTOSCALERS, ({ spec }) => spec.cluster),
    labelled(objects.DEPLOYMENTS, objectSchema),
    labelled(objects.REPLICA_SETS, objectSchema),
    labelled(PODS, objects.pod),
    labelled(SERVICES, objects.service),
  ]);

  const keys =
    name === undefined ? [...clusters.keys(), ...deployments.keys(), ...pods.keys()] : [`${namespace}/${name}`];
  return [...new Set(keys)].map((key) => {
    const [ownNamespace = '', ownName = ''] = key.split('/');
    const of = <T>(all: Map<string, T[]>): T[] => all.get(key) ?? [];
    const workerPods = of(pods).filter(isWorker);
    return {
      namespace: ownNamespace,
      name: ownName,
      object: of(clusters)[0],
      groups: of(groups),
      autoscaler: of(autoscalers)[0],
      scheduler: {
        deployments: of(deployments).filter(isScheduler),
        pods: of(pods).filter(isScheduler),
        services: of(services),
      },
      workers: joinWorkers(of(deployments).filter(isWorker), of(replicaSets), workerPods),
      replicaSets: of(replicaSets),
      workerPods,
    };
  });
}

export async function readCluster(client: KubernetesClient, ref: ClusterRef, deadline: Deadline): Promise<Cluster> {
  const [cluster] = (await readClusters(client, ref, deadline)) as [Cluster];
  return cluster;
}

/** The operator makes a scheduler once, before any worker, and never replaces one that was deleted. */
export const isSchedulerDeleted = ({ scheduler }: Cluster): boolean =>
  scheduler.deployments.length === 0 && scheduler.pods.length === 0;

export const groupNamed = (cluster: Cluster, name: string): Custom | undefined =>
  cluster.groups.find(({ metadata }) => metadata.name === name);

/** As the operator counts them: terminating ones too. */
export const deploymentsOf = (cluster: Cluster, groupName: string): Worker[] =>
  cluster.workers.filter((worker) => worker.kind === 'deployment' && worker.groupName === groupName);

export function surplusOf(cluster: Cluster, groupName: string): number {
  const staying = deploymentsOf(cluster, groupName).filter((worker) => !isTerminating(worker));
  return Math.max(0, staying.length - (objects.replicasOf(groupNamed(cluster, groupName)) ?? Infinity));
}

const labelOf = (key: string) => (object: ApiObject) => object.metadata.labels[key];
const isScheduler = (object: ApiObject) => labelOf(COMPONENT_LABEL)(object) === 'scheduler';
const isWorker = (object: ApiObject) => labelOf(COMPONENT_LABEL)(object) === 'worker' && !!labelOf(GROUP_LABEL)(object);

function byCluster<T extends ApiObject>(all: T[], clusterOf: (object: T) => string | undefined): Map<string, T[]> {
  return groupBy(all.filter(clusterOf), (object) => `${object.metadata.namespace}/${clusterOf(object) ?? ''}`);
}

/** A group's Deployments all have the same selector, so only the owners' uids tell their pods apart. */
function joinWorkers(deployments: ApiObject[], replicaSets: ApiObject[], pods: Pod[]): Worker[] {
  const setsOf = groupBy(replicaSets, (set) => controllerOf(set)?.uid);
  const podsOf = groupBy(pods, (pod) => controllerOf(pod)?.uid);
  const podsIn = ({ metadata }: ApiObject): Pod[] => podsOf.get(metadata.uid) ?? [];
  const worker = (kind: Worker['kind'], object: ApiObject, own: Pod[], sets: ApiObject[] = []): Worker => {
    const groupName = labelOf(GROUP_LABEL)(object) ?? '';
    return { kind, metadata: object.metadata, groupName, replicaSets: sets, pods: own };
  };
  return [
    ...deployments.map((deployment) => {
      const sets = setsOf.get(deployment.metadata.uid) ?? [];
      return worker('deployment', deployment, sets.flatMap(podsIn), sets);
    }),
    ...replicaSets
      .filter((set) => isWorker(set) && !controllerOf(set) && podsIn(set).length > 0)
      .map((set) => worker('replicaset', set, podsIn(set))),
    ...pods
      .filter((pod) => controllerOf(pod)?.kind !== 'ReplicaSet' && !hasFinished(pod))
      .map((pod) => worker('pod', pod, [pod])),
  ];
}

function explainMissing(error: unknown): never {
  if (statusOf(error) !== 404) throw error;
  throw new KubernetesError(
    'the Dask operator is not installed',
    "the cluster lacks the Dask operator's resources (kubernetes.dask.org/v1). Check the scope's context, or install the operator.",
  );
}

/** The host of `tcp://10.0.0.7:40123` or `tls://[fd00::7]:40123`, spelt one way. */
const hostOf = (address: string) => URL.parse(address)?.hostname;

/** A finished pod keeps an address in its status that another pod may have by now. */
function hostsOf(pod: Pod): string[] {
  const { podIP, podIPs } = pod.status;
  const ips = hasFinished(pod) ? [] : new Set([podIP, ...podIPs.map(({ ip }) => ip)].filter((ip) => ip !== undefined));
  return [...ips].flatMap((ip) => hostOf(`tcp://${ip.includes(':') ? `[${ip}]` : ip}`) ?? []);
}

/** Which of a scheduler's workers run in which pods. Their names play no part: a name may be anything, even an address. */
export class Placement<Process extends { address: string }> {
  readonly #processes: Map<string | undefined, Process[]>;
  readonly #pods: Map<string, unknown[]>;

  constructor(cluster: Pick<Cluster, 'workerPods'>, processes: Process[]) {
    this.#processes = groupBy(processes, ({ address }) => hostOf(address));
    this.#pods = groupBy(cluster.workerPods.flatMap(hostsOf), (host) => host);
  }

  /** Undefined when another worker pod has the same address, as on the host's network. */
  processesIn(pods: Pod[]): Process[] | undefined {
    const hosts = pods.flatMap(hostsOf);
    if (hosts.some((host) => (this.#pods.get(host)?.length ?? 0) > 1)) return undefined;
    return hosts.flatMap((host) => this.#processes.get(host) ?? []);
  }
}
