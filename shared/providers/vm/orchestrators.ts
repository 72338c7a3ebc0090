import { printable, shellWord } from '../../model/text.ts';
import type { Orchestrated, Vm } from './cloud.ts';

export const isSkyPilotController = (cluster: string) => /^sky-(jobs|serve|spot)-controller-/.test(cluster);

/**
 * SkyPilot ends a cluster's tag in a hash of the user, which `sky` neither shows nor takes. The rest is the name in lower
 * case with `-` for `_` and `.`, which cannot be undone.
 */
export const withoutUserHash = (cluster: string) => cluster.replace(/(?<=.)-([\da-f]{4}|[\da-f]{8})$/, '');

const word = (name: string) => shellWord(printable(name));

// SkyPilot and dstack relaunch in whichever region has capacity, so their fleets are account-wide.
function skyPilot({ tags, account }: Vm, key: string): Orchestrated | undefined {
  const older = 'skypilot-user' in tags && !tags['skypilot-cluster-name'];
  const clusterTag = older ? 'ray-cluster-name' : 'skypilot-cluster-name';
  const cluster = tags[clusterTag];
  if (!cluster) return undefined;
  const name = withoutUserHash(cluster);
  return {
    orchestrator: 'SkyPilot',
    owner: tags['skypilot-user'],
    clusterTag,
    clusterLabel: printable(name),
    head: tags['skypilot-head-node'] === '1' || tags['ray-node-type'] === 'head',
    fleet: { id: `${key}:skypilot:${account}:${cluster}`, command: `sky down ${word(name)}` },
    idleByDesign: isSkyPilotController(cluster) ? 'SkyPilot controller' : undefined,
  };
}

function ray({ tags, account, region }: Vm, key: string): Orchestrated | undefined {
  const cluster = tags['ray-cluster-name'];
  if (!cluster) return undefined;
  return {
    orchestrator: 'Ray',
    clusterTag: 'ray-cluster-name',
    head: tags['ray-node-type'] === 'head',
    fleet: {
      id: `${key}:ray:${account}:${region}:${cluster}`,
      command: `ray down CLUSTER.yaml --cluster-name ${word(cluster)}`,
    },
  };
}

function dstack({ tags, account, alias, id }: Vm, key: string): Orchestrated | undefined {
  const { owner, dstack_project: project, dstack_user: user } = tags;
  // A user's own tags may replace `owner`.
  if (owner !== 'dstack' && project === undefined) return undefined;
  const name = tags['dstack_name'] ?? alias ?? id;
  // An instance is named after its fleet and its number in it.
  const [kind, fleet] = user === undefined ? ['gateway', name] : ['fleet', name.replace(/-\d+$/, '')];
  return {
    orchestrator: 'dstack',
    owner: user,
    fleet: {
      id: `${key}:dstack:${account}:${project ?? ''}/${fleet}`,
      command: `dstack ${kind} delete ${word(fleet)}${project ? ` --project ${word(project)}` : ''}`,
    },
    idleByDesign: kind === 'gateway' ? 'dstack gateway' : undefined,
  };
}

/** `key` is the cloud's. SkyPilot comes before Ray, whose tags it also sets. */
export const recognise = (vm: Vm, key: string): Orchestrated | undefined =>
  skyPilot(vm, key) ?? ray(vm, key) ?? dstack(vm, key) ?? vm.orchestrated;
