// Why a workload is not paused, each with the setting that would allow it.
import type { Block } from '../../../model/target.ts';
import { isTerminating } from '../objects.ts';
import { isLeftOut } from '../orchestrators.ts';
import { isJumpPod, selectionOf } from '../selection.ts';
import { KINDS, typeOf, valueAt } from './kinds.ts';
import { type Owner, ownerOf, type Workload } from './owners.ts';
import { podScopesOf, type WorkloadScope } from './scope.ts';
import { hasCondition, type Switch, type Switches } from './switches.ts';

const ARGO_CD_IGNORES = 'pause.lastcall/argocd-ignores';

const FLUX_EXEMPTIONS = {
  'kustomize.toolkit.fluxcd.io/name': 'kustomize.toolkit.fluxcd.io/reconcile',
  'helm.toolkit.fluxcd.io/name': 'helm.toolkit.fluxcd.io/driftDetection',
};

const block = (code: Block['code'], message: string): Block => ({ code, message });

function whyNoSwitch(scope: WorkloadScope, { kind, type, name }: Workload): Block {
  if (type === 'pod')
    return block('unsupported', 'it is a pod with no owner to pause; watch it with kubernetes.instances');
  if (scope.kinds.has(type)) return block('controller', `its pods have outlived the ${kind} ${name}`);
  const fix = KINDS.some((each) => typeOf(each) === type)
    ? `add ${kind} to workloads.kinds`
    : 'end it yourself, or describe the kind in workloads.customKinds';
  return block('controller', `lastcall cannot pause a ${kind}, and pauses nothing under one; ${fix}`);
}

function argoCdBlock({ kind, resource, object: { metadata }, pause }: Switch): Block | undefined {
  // Argo CD's older mark is a label that Helm sets too, so there only the manager of its fields tells.
  const isTracked =
    metadata.annotations['argocd.argoproj.io/tracking-id'] ??
    metadata.labels['argocd.argoproj.io/instance'] ??
    metadata.managedFields.find(({ manager }) => manager?.startsWith('argocd'));
  if (!isTracked || metadata.annotations[ARGO_CD_IGNORES] === 'true') return undefined;
  const pointer = pause.path.map((key) => `/${key.replaceAll('/', '~1')}`).join('');
  return block(
    'controller',
    `Argo CD would undo a pause; in its Application, set ignoreDifferences: [{group: ${resource.group}, kind: ${kind}, jsonPointers: [${pointer}]}] and the sync option RespectIgnoreDifferences=true, then annotate the ${kind} ${metadata.name} with ${ARGO_CD_IGNORES}=true`,
  );
}

function fluxBlock({ kind, object: { metadata } }: Switch): Block | undefined {
  const marks = { ...metadata.labels, ...metadata.annotations };
  const [, exemption] =
    Object.entries(FLUX_EXEMPTIONS).find(([mark, key]) => marks[mark] && marks[key] !== 'disabled') ?? [];
  const message = `Flux would undo a pause; annotate the ${kind} ${metadata.name} with ${exemption ?? ''}=disabled`;
  return exemption ? block('controller', message) : undefined;
}

function volumesBlock({ kind, name, object }: Owner): Block | undefined {
  if (valueAt(object, ['spec', 'persistentVolumeClaimRetentionPolicy', 'whenScaled']) !== 'Delete') return undefined;
  const message = `scaling down would delete its volumes; set persistentVolumeClaimRetentionPolicy.whenScaled: Retain on the ${kind} ${name}`;
  return block('unsupported', message);
}

function stateBlock({ kind, type, object }: Workload, { chosen, others }: Switches): Block | undefined {
  if (!object || isTerminating(object)) return block('finalizer', 'it is already being deleted');
  const parent = ownerOf(object) ?? (chosen.kind === 'ScaledObject' ? ownerOf(chosen.object) : undefined);
  if (parent) return block('controller', `the ${parent.kind} ${parent.name} would undo a pause; scale that down`);
  if (chosen.isPaused) {
    return block('unsupported', `it is marked as paused and its pods still run; check the controller of ${kind}s`);
  }
  if (hasCondition(object, 'Complete', 'Completed', 'Succeeded', 'Failed')) {
    return block('unsupported', 'it has finished, so a pause would not end the pods that it left; delete it yourself');
  }
  const spec = (key: string) => valueAt(object, ['spec', key]);
  if (type === 'rayjob.ray.io' && (spec('shutdownAfterJobFinishes') !== true || spec('clusterSelector'))) {
    return block(
      'unsupported',
      'KubeRay suspends only a RayJob with shutdownAfterJobFinishes: true and no clusterSelector',
    );
  }
  const isQueued = object.metadata.labels['kueue.x-k8s.io/queue-name'] && chosen.pause.path.at(-1) === 'suspend';
  if (isQueued) return block('controller', 'Kueue would undo a pause, and has no Workload for it; check Kueue');
  if (others.length > 1) return block('controller', `it has ${others.length} ${chosen.kind}s, and a pause takes one`);
  return undefined;
}

/** The first scope that matches a pod owns it, and others may be reached through a jump pod or run by a controller. */
function podsBlock(scope: WorkloadScope, { pods }: Workload): Block | undefined {
  const { watches, config, context } = scope;
  const own = watches.findIndex(({ name }) => name === context.scope.name);
  for (const { metadata } of pods) {
    const earlier = podScopesOf(scope, metadata).find((watch) => watches.indexOf(watch) < own);
    if (earlier) {
      const message = `its pod ${metadata.name} belongs to the scope ${earlier.name}; narrow that scope, or put this one first`;
      return block('unsupported', message);
    }
    const isJump = watches.some(
      (each) => isJumpPod(each.config, metadata) || selectionOf(each.config, watches).probesThrough(metadata),
    );
    if (isJump || isLeftOut(metadata, config.selector)) {
      return block('in-use', `other machines depend on its pod ${metadata.name}; leave it out of the selector`);
    }
  }
  return undefined;
}

export function blockOn(scope: WorkloadScope, workload: Workload, switches: Switches | undefined): Block | undefined {
  if (!switches) return whyNoSwitch(scope, workload);
  const { chosen } = switches;
  return (
    stateBlock(workload, switches) ??
    [workload, ...workload.children].map(volumesBlock).find(Boolean) ??
    podsBlock(scope, workload) ??
    argoCdBlock(chosen) ??
    fluxBlock(chosen)
  );
}
