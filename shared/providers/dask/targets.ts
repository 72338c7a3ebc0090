import { z } from 'zod';
import type { Ability, Target, TargetSettings } from '../../model/target.ts';
import type { KubernetesClient } from '../../transport/kubernetes/client.ts';
import { blocked, bothActions, holdCommand, kubectlIn, placeOf, settingsOf, teamOf } from '../kubernetes/common.ts';
import { type ApiObject, isLive, isTerminating } from '../kubernetes/objects.ts';
import { type Cluster, type ClusterRef, groupNamed, isSchedulerDeleted, surplusOf, type Worker } from './inventory.ts';
import { replicasOf, startedAt } from './objects.ts';

const clusterDetail = z.object({ namespace: z.string(), cluster: z.string() });

/** What an action must know once the Deployment is gone, and the replicas that it started from. */
const workerDetail = clusterDetail.extend({
  group: z.string(),
  uid: z.string(),
  replicaSets: z.array(z.string()),
  pods: z.array(z.string()).default([]),
  groupReplicas: z.int().optional(),
  clusterReplicas: z.int().optional(),
  orphaned: z.boolean().optional(),
});

export type WorkerDetail = z.infer<typeof workerDetail>;

export const detailOf = (target: Target): WorkerDetail => workerDetail.parse(target.detail);

export function clusterOf(target: Target): ClusterRef {
  const { namespace, cluster } = clusterDetail.parse(target.detail);
  return { namespace, name: cluster };
}

export const idPrefix = (client: KubernetesClient): string => `dask:${client.cluster}:`;

const idOf = (client: KubernetesClient, { namespace, name }: ClusterRef, ...rest: string[]) =>
  `${idPrefix(client)}${[namespace, name, ...rest].join('/')}`;

export function clusterOfGroup(client: KubernetesClient, groupId: string): ClusterRef {
  const [namespace = '', name = ''] = groupId.slice(idPrefix(client).length).split('/');
  return { namespace, name };
}

export const schedulerId = (client: KubernetesClient, cluster: ClusterRef): string =>
  idOf(client, cluster, 'scheduler');

export const workerId = (client: KubernetesClient, cluster: ClusterRef, { metadata }: Worker): string =>
  idOf(client, cluster, 'worker', metadata.name);

/** The workers that are not on their way out, then the scheduler that stands for the cluster. */
export function targetsOf(client: KubernetesClient, cluster: Cluster, keep: number, teamBy?: string): Target[] {
  const workers = cluster.workers
    .filter((worker) => !isTerminating(worker))
    .map((worker) => ({
      ...workerTarget(client, cluster, worker, keep),
      team: teamOf(teamBy, cluster.object, groupNamed(cluster, worker.groupName), worker, ...worker.pods),
    }));
  // A scheduler that has outlived its DaskCluster still bills.
  const { deployments, pods } = cluster.scheduler;
  const head = cluster.object ?? [...deployments, ...pods.filter(isLive)].find((each) => !isTerminating(each));
  const team = teamOf(teamBy, cluster.object, ...deployments, ...pods);
  return head ? [...workers, { ...schedulerTarget(client, cluster, head), team }] : workers;
}

export const workerSettings = (cluster: Cluster, worker: Worker): TargetSettings =>
  settingsOf(cluster.object, groupNamed(cluster, worker.groupName), worker, ...worker.pods);

export const autoscalerMessage = ({ metadata }: ApiObject): string =>
  `DaskAutoscaler ${metadata.name} sets the replicas and would bring it back; lower its minimum or delete it`;

function abilityOf(client: KubernetesClient, cluster: Cluster, worker: Worker): Ability {
  if (worker.kind !== 'deployment') {
    if (worker.metadata.ownerReferences.length === 0) return { action: 'delete' };
    return blocked('unsupported', 'its pod has no Deployment; upgrade the Dask operator, or scale the group by hand');
  }
  if (cluster.autoscaler && surplusOf(cluster, worker.groupName) === 0) {
    return blocked('controller', autoscalerMessage(cluster.autoscaler));
  }
  const replicas = replicasOf(groupNamed(cluster, worker.groupName));
  if (replicas === undefined || isSchedulerDeleted(cluster)) return { action: 'delete' };
  const kubectl = kubectlIn(client, cluster.namespace);
  const command = kubectl('scale', 'daskworkergroup', worker.groupName, `--replicas=${replicas}`);
  return { action: 'delete', note: `Nothing scales the cluster up again. To do so: ${command}` };
}

function workerTarget(client: KubernetesClient, cluster: Cluster, worker: Worker, keep: number): Target {
  const { name, uid } = worker.metadata;
  const pods = worker.pods.filter(isLive);
  const lives = pods.flatMap((pod) => [pod.metadata.uid, ...pod.status.containerStatuses.map((s) => s.containerID)]);
  const settings = workerSettings(cluster, worker);
  const held = cluster.object ? ['daskcluster', cluster.name] : [worker.kind, name];
  const detail: WorkerDetail = {
    namespace: cluster.namespace,
    cluster: cluster.name,
    group: worker.groupName,
    uid,
    replicaSets: worker.replicaSets.map(({ metadata }) => metadata.uid),
    pods: worker.pods.map(({ metadata }) => metadata.uid),
    groupReplicas: replicasOf(groupNamed(cluster, worker.groupName)),
    clusterReplicas: replicasOf(cluster.object),
    ...(isSchedulerDeleted(cluster) && { orphaned: true }),
  };
  return {
    id: workerId(client, cluster, worker),
    name,
    aliases: pods.map(({ metadata }) => metadata.name),
    kind: 'worker',
    life: lives.join(' ') || uid,
    startedAt: pods[0] && startedAt(pods[0]),
    owner: settings.owner,
    orchestrator: 'dask',
    place: placeOf(client, cluster.namespace),
    group: { id: idOf(client, cluster), name: cluster.name, pool: { keep } },
    heldWith: [schedulerId(client, cluster)],
    settings,
    abilities: bothActions(abilityOf(client, cluster, worker)),
    holdCommand: holdCommand(kubectlIn(client, cluster.namespace), ...held),
    detail,
  };
}

function schedulerTarget(client: KubernetesClient, cluster: Cluster, { metadata }: ApiObject): Target {
  const settings = settingsOf(cluster.object, ...cluster.scheduler.deployments, ...cluster.scheduler.pods);
  return {
    id: schedulerId(client, cluster),
    name: cluster.scheduler.deployments[0]?.metadata.name ?? `${cluster.name}-scheduler`,
    kind: 'scheduler',
    life: metadata.uid,
    startedAt: metadata.creationTimestamp,
    owner: settings.owner,
    orchestrator: 'dask',
    place: placeOf(client, cluster.namespace),
    settings,
    abilities: bothActions(blocked('unsupported', 'a scheduler is only reported; delete its DaskCluster to end it')),
    detail: { namespace: cluster.namespace, cluster: cluster.name },
  };
}
