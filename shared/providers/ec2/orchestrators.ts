import type { FleetRef } from '../../model/target.ts';
import { printable, shellWord } from '../../model/text.ts';
import { type Detail, KEY } from './detail.ts';
import type { Instance } from './instance.ts';

export const SKYPILOT_CONTROLLERS = ['sky-jobs-controller-', 'sky-serve-controller-', 'sky-spot-controller-'];

export interface Orchestrated {
  orchestrator: 'SkyPilot' | 'Ray' | 'dstack' | 'ParallelCluster';
  owner?: string | undefined;
  /** The tag that the nodes of its cluster share. */
  clusterTag?: string;
  head?: boolean;
  fleet: FleetRef;
  idleByDesign?: Detail['idleByDesign'];
}

const word = (name: string) => shellWord(printable(name));

// SkyPilot and dstack relaunch in whichever region has capacity, so their fleets are account-wide.
function skyPilot({ Tags, account }: Instance): Orchestrated | undefined {
  const older = 'skypilot-user' in Tags && !Tags['skypilot-cluster-name'];
  const clusterTag = older ? 'ray-cluster-name' : 'skypilot-cluster-name';
  const cluster = Tags[clusterTag];
  if (!cluster) return undefined;
  // The tag ends in a hash of the user, which `sky` does not take.
  const name = cluster.replace(/-([\da-f]{4}|[\da-f]{8})$/, '');
  const controller = SKYPILOT_CONTROLLERS.some((prefix) => cluster.startsWith(prefix));
  return {
    orchestrator: 'SkyPilot',
    owner: Tags['skypilot-user'],
    clusterTag,
    head: Tags['skypilot-head-node'] === '1' || Tags['ray-node-type'] === 'head',
    fleet: { id: `${KEY}:skypilot:${account}:${cluster}`, command: `sky down ${word(name)}` },
    idleByDesign: controller ? 'SkyPilot controller' : undefined,
  };
}

function ray({ Tags, account, region }: Instance): Orchestrated | undefined {
  const cluster = Tags['ray-cluster-name'];
  if (!cluster) return undefined;
  return {
    orchestrator: 'Ray',
    clusterTag: 'ray-cluster-name',
    head: Tags['ray-node-type'] === 'head',
    fleet: {
      id: `${KEY}:ray:${account}:${region}:${cluster}`,
      command: `ray down CLUSTER.yaml --cluster-name ${word(cluster)}`,
    },
  };
}

function dstack({ Tags, account, InstanceId }: Instance): Orchestrated | undefined {
  const { owner, dstack_project: project, dstack_user: user } = Tags;
  // A user's own tags may replace `owner`.
  if (owner !== 'dstack' && project === undefined) return undefined;
  const name = Tags['dstack_name'] ?? Tags['Name'] ?? InstanceId;
  // An instance is named after its fleet and its number in it.
  const [kind, fleet] = user === undefined ? ['gateway', name] : ['fleet', name.replace(/-\d+$/, '')];
  return {
    orchestrator: 'dstack',
    owner: user,
    fleet: {
      id: `${KEY}:dstack:${account}:${project ?? ''}/${fleet}`,
      command: `dstack ${kind} delete ${word(fleet)}${project ? ` --project ${word(project)}` : ''}`,
    },
    idleByDesign: kind === 'gateway' ? 'dstack gateway' : undefined,
  };
}

// Its compute nodes end themselves some minutes after the head has gone.
function parallelCluster({ Tags, account, region }: Instance): Orchestrated | undefined {
  const clusterTag = 'parallelcluster:cluster-name';
  const cluster = Tags[clusterTag];
  if (!cluster) return undefined;
  return {
    orchestrator: 'ParallelCluster',
    clusterTag,
    head: Tags['parallelcluster:node-type'] === 'HeadNode',
    fleet: {
      id: `${KEY}:parallelcluster:${account}:${region}:${cluster}`,
      command: `pcluster update-compute-fleet --region ${region} --cluster-name ${word(cluster)} --status STOP_REQUESTED`,
    },
  };
}

/** SkyPilot comes before Ray, whose tags it also sets. */
export const recognise = (instance: Instance): Orchestrated | undefined =>
  skyPilot(instance) ?? ray(instance) ?? dstack(instance) ?? parallelCluster(instance);
