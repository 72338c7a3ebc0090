import { uniqueBy } from '../../../model/collections.ts';
import type { GroupRef, Target, TargetSettings } from '../../../model/target.ts';
import { counted, digest, printable } from '../../../model/text.ts';
import { bothActions, holdCommand, kubectlIn, placeOf, settingsOf, teamOf, watchesNamespace } from '../common.ts';
import { placeId } from '../detail.ts';
import { type ApiObject, isLive } from '../objects.ts';
import { ownerOf } from '../orchestrators.ts';
import { labelOf } from '../selector.ts';
import { blockOn } from './blocks.ts';
import type { WorkloadDetail } from './detail.ts';
import { isBuiltIn } from './kinds.ts';
import { type OwnerObject, selectorOf, type Workload } from './owners.ts';
import { workloadPod } from './pods.ts';
import { podScopesOf, takesOwnerOf, type WorkloadScope } from './scope.ts';
import type { Switches } from './switches.ts';

const MOST_NAMED = 10;

function some(names: string[]): string[] {
  const all = [...new Set(names)];
  return all.length > MOST_NAMED ? [...all.slice(0, MOST_NAMED), `${all.length - MOST_NAMED} more`] : all;
}

function lossesOf(scope: WorkloadScope, { kind, type, pods }: Workload): string {
  const scratch = pods.flatMap(({ spec }) =>
    spec.volumes.flatMap(({ name, emptyDir, ephemeral }) => {
      const mounts = spec.containers.flatMap(({ volumeMounts }) => volumeMounts).filter((each) => each.name === name);
      const sort = emptyDir ? 'emptyDir' : ephemeral ? 'ephemeral volume' : undefined;
      return sort ? mounts.map(({ mountPath }) => `${printable(mountPath)} (${sort} ${name})`) : [];
    }),
  );
  const lost = ['memory', "the containers' own files", ...some(scratch)].join(', ');
  const sentences = [
    `The ${kind} will be paused, which ends its ${counted(pods.length, 'pod')}. These will be lost: ${lost}.`,
    scope.kinds.get(type)?.loses,
    'Persistent volumes stay. No request brings it back; lastcall wake does.',
  ];
  return sentences.filter(Boolean).join(' ');
}

/** Those whose settings count, the nearest to the user last. A ReplicaSet keeps copies that its Deployment has dropped. */
function levelsOf({ pods, children, object }: Workload): ApiObject[] {
  const between = children.flatMap((child) => (child.type === 'replicaset.apps' ? [] : (child.object ?? [])));
  return [...pods, ...between, ...(object ? [object] : [])];
}

/** Pods are ended together, so the longest window that any asks for counts, and each one's cost. */
function workloadSettings(workload: Workload): TargetSettings {
  const settings = settingsOf(...levelsOf(workload));
  const each = levelsOf(workload).map((level) => settingsOf(level));
  const windows = each.flatMap(({ idleAfter }) => (typeof idleAfter === 'number' ? idleAfter : []));
  const costs = each.slice(0, workload.pods.length).flatMap(({ hourlyCost }) => hourlyCost ?? []);
  const podsCost = costs.length > 0 ? costs.reduce((sum, cost) => sum + cost) : undefined;
  return {
    ...settings,
    idleAfter: typeof settings.idleAfter === 'number' ? Math.max(...windows) : settings.idleAfter,
    hourlyCost: settingsOf(workload.object).hourlyCost ?? podsCost,
  };
}

/** By the `groupBy` label of each scope that watches its namespace, this scope's first. */
export function groupsOf(scope: WorkloadScope, workload: Workload): { own?: GroupRef; all: GroupRef[] } {
  const place = placeId(scope.client.cluster, workload.namespace);
  const nearestFirst = levelsOf(workload).reverse();
  const by = (key = ''): GroupRef[] =>
    nearestFirst.flatMap(({ metadata }) => {
      const name = labelOf(metadata.labels, key);
      return name ? { id: `${place}:workloads/${key}=${name}`, name } : [];
    });
  const own = by(scope.context.scope.groupBy);
  const others = scope.watches.filter((watch) => watchesNamespace(watch, workload.namespace));
  return { own: own[0], all: uniqueBy([...own, ...others.flatMap(({ groupBy }) => by(groupBy))], ({ id }) => id) };
}

const editableIn = ({ metadata }: Partial<OwnerObject> = {}) => [
  metadata?.generation,
  metadata?.labels,
  metadata?.annotations,
];

/** Whatever the scope's filters. */
export function workloadTarget(scope: WorkloadScope, workload: Workload, switches: Switches | undefined): Target {
  const { client, context, watches } = scope;
  const { namespace, kind, type, name, uid, object, pods } = workload;
  const place = placeId(client.cluster, namespace);
  const id = `${place}:workload/${type}/${name}`;
  const kubectl = kubectlIn(client, namespace);
  const levels = levelsOf(workload);
  const settings = workloadSettings(workload);
  const { annotations, generation = 0, managedFields = [] } = object?.metadata ?? {};
  const chosen = switches?.chosen;

  // A pause that something else has undone begins a new life, even if no pod had gone yet.
  const undoneAt = chosen?.undo && !chosen.isPaused ? Date.parse(chosen.undo.at) : 0;
  // So does an edit, but an autoscaler's would put off a deadline, and every alert, for ever.
  const edits = managedFields.some(({ subresource }) => subresource === 'scale') ? 0 : generation;
  const starts = (pods.some(isLive) ? pods.filter(isLive) : pods).map(
    ({ status, metadata }) => status.startTime ?? metadata.creationTimestamp ?? 0,
  );
  const detail: WorkloadDetail = {
    cluster: client.cluster,
    namespace,
    type,
    uid,
    selector: selectorOf(workload),
    readAt: context.clock.now(),
    selectedBy: watches.filter((watch) => pods.some((pod) => takesOwnerOf(watch, pod))).map((watch) => watch.name),
    edition: digest(JSON.stringify([settings, ...[object, chosen?.object].map(editableIn)])),
    pods: pods.map((pod) => workloadPod(pod, context.scope.policy.background)),
  };
  const block = blockOn(scope, workload, switches);
  const groups = groupsOf(scope, workload);
  const otherGroups = groups.all.filter((group) => group.id !== groups.own?.id);
  const watchedAlone = pods.filter(({ metadata }) => podScopesOf(scope, metadata).length > 0);
  const claims = pods.flatMap(({ spec }) =>
    spec.volumes.flatMap(({ persistentVolumeClaim: claim }) => claim?.claimName ?? []),
  );
  const creator = annotations?.['notebooks.kubeflow.org/creator'];
  return {
    id,
    name,
    aliases: [`${namespace}/${name}`, `${kind.toLowerCase()}/${name}`, `${namespace}/${kind.toLowerCase()}/${name}`],
    kind: 'workload',
    life: [uid, edits, undoneAt].join('/'),
    startedAt: Math.max(undoneAt, Math.min(...starts)),
    owner:
      settings.owner ??
      levels.map(({ metadata }) => ownerOf(metadata.labels)).findLast(Boolean) ??
      (creator && printable(creator)),
    team: teamOf(context.scope.teamBy, ...levels),
    place: placeOf(client, namespace),
    group: groups.own,
    otherGroups: otherGroups.length > 0 ? otherGroups : undefined,
    heldWith: watchedAlone.length > 0 ? watchedAlone.map(({ metadata }) => `${place}:pod/${metadata.name}`) : undefined,
    fleet: { id: `${id}:returns`, command: kubectl('get', type, name, '-o', 'yaml', '--show-managed-fields') },
    settings,
    // Nothing is ever deleted, so `terminate` pauses too.
    abilities: bothActions(block ? { block } : { action: 'stop', note: lossesOf(scope, workload) }),
    stillBills: claims.length > 0 ? some(claims.map((claim) => `volume claim ${claim}`)) : undefined,
    // An operator may copy its object's annotations into the pod template, which would restart the pods.
    holdCommand: holdCommand(kubectl, ...(isBuiltIn(type) ? [type, name] : ['pod', pods[0]?.metadata.name ?? ''])),
    detail,
  };
}
