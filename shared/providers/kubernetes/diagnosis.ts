import { counted, printable } from '../../model/text.ts';
import type { PodObservation } from './assess.ts';
import type { Kubectl } from './kubectl.ts';
import type { ContainerStatus, Pod, PodEvent, Service } from './objects.ts';
import { explainUnschedulable } from './unschedulable.ts';

export type Diagnosis = Omit<PodObservation, 'kind'>;

const LONGEST_QUOTE = 600;
const IMAGE_TROUBLES = ['ErrImagePull', 'ImagePullBackOff', 'InvalidImageName', 'ErrImageNeverPull'];
const STARTUP_EVENTS = ['FailedMount', 'FailedAttachVolume', 'FailedCreatePodSandBox', 'Pulling', 'Pulled'];
const NODE_COMING = ['TriggeredScaleUp', 'Nominated'];
const NO_NODE_COMING = ['NotTriggerScaleUp', 'FailedScaleUp'];
const MISSING_OBJECT = /\b(secret|configmap) "([^"]+)" not found/i;
const MISSING_KEY = /couldn't find key (\S+) in (Secret|ConfigMap) [^/\s]+\/(\S+)/;

interface Finding {
  sentences: string[];
  words?: string;
  next: string[];
}

function reasonsOf({ sentences, words, next }: Finding, speaker: string, kubectl: Kubectl): string[] {
  const quoted = words ? [`${speaker} says: "${printable(words).slice(0, LONGEST_QUOTE).trim()}"`] : [];
  return [...sentences.map(printable), ...quoted, `Next: ${kubectl(...next)}`];
}

const latest = (events: PodEvent[], reasons: string[]) =>
  events
    .filter(({ reason }) => reasons.includes(reason))
    .sort((one, other) => one.lastAt - other.lastAt)
    .at(-1);

const scheduling = (pod: Pod) => pod.status.conditions.find(({ type }) => type === 'PodScheduled');

/** Why a pod, or one of its containers, does not run. Its status decides; its own events only add to that. */
export function diagnosePending(pod: Pod, events: PodEvent[], kubectl: Kubectl): Diagnosis {
  const { metadata, spec } = pod;
  if (spec.nodeName) return diagnoseStartup(pod, events, kubectl);
  if (spec.schedulingGates.length === 0) return diagnoseUnscheduled(pod, events, kubectl);
  const gates = spec.schedulingGates.map(({ name }) => name).join(', ');
  const finding = {
    sentences: [`It waits behind a scheduling gate (${gates}), and that time does not count toward pendingAfter.`],
    words: scheduling(pod)?.message,
    next: gates.includes('kueue.x-k8s.io') ? ['get', 'workloads'] : ['describe', 'pod', metadata.name],
  };
  return { state: 'gated', reasons: reasonsOf(finding, 'The scheduler', kubectl), since: metadata.creationTimestamp };
}

function diagnoseUnscheduled(pod: Pod, events: PodEvent[], kubectl: Kubectl): Diagnosis {
  const { metadata, status } = pod;
  const condition = scheduling(pod);
  const current = condition?.reason === 'SchedulingGated' ? undefined : condition?.message;
  const words = current ?? latest(events, ['FailedScheduling'])?.message;
  const finding = { ...explainUnschedulable(metadata.name, words), words };
  const reasons = reasonsOf(finding, 'The scheduler', kubectl);

  const scaling = latest(events, [...NODE_COMING, ...NO_NODE_COMING]);
  const coming = status.nominatedNodeName ?? (scaling && NODE_COMING.includes(scaling.reason) ? scaling.message : '');
  if (coming) reasons.push(`A node is on its way: ${printable(coming).slice(0, LONGEST_QUOTE)}`);

  // Lifting a gate moves no time in the pod's status. So the wait starts at the scheduler's first refusal, unless a
  // spec that was never changed proves that there was no gate.
  const refusals = events.filter(({ reason }) => reason === 'FailedScheduling').map(({ firstAt }) => firstAt);
  const neverGated =
    metadata.generation === 1 ? (condition?.lastTransitionTime ?? metadata.creationTimestamp) : undefined;
  const since = neverGated ?? (refusals.length > 0 ? Math.min(...refusals) : undefined);
  return { state: 'unscheduled', reasons, since, nodeComing: Boolean(coming) };
}

function isCrashing(pod: Pod, { state, lastState }: ContainerStatus, isInit: boolean): boolean {
  if (state.waiting) return state.waiting.reason === 'CrashLoopBackOff' || lastState.terminated !== undefined;
  // Between two back-offs a container shows as terminated.
  const restarts = pod.spec.restartPolicy === 'Always' && !isInit;
  return state.terminated !== undefined && (state.terminated.exitCode !== 0 || restarts);
}

function diagnoseStartup(pod: Pod, events: PodEvent[], kubectl: Kubectl): Diagnosis {
  const { initContainerStatuses, containerStatuses } = pod.status;
  const crashing =
    initContainerStatuses.find((status) => isCrashing(pod, status, true)) ??
    containerStatuses.find((status) => isCrashing(pod, status, false));
  const waiting = [...initContainerStatuses, ...containerStatuses]
    .map((status) => explainWaiting(pod, status))
    .find((finding) => finding !== undefined);
  if (crashing) {
    return { state: 'crashing', reasons: reasonsOf(waiting ?? explainCrash(pod, crashing), 'The kubelet', kubectl) };
  }
  const isSidecar = (name: string) => pod.spec.initContainers.some((each) => each.name === name && each.restartPolicy);
  const working = initContainerStatuses.find(({ name, state }) => state.running && !isSidecar(name));
  const finding = waiting ?? (working ? explainInit(pod, working) : explainCreating(pod, events));
  const scheduled = scheduling(pod);
  const since = scheduled?.status === 'True' ? scheduled.lastTransitionTime : undefined;
  return {
    // One that has run before, as after a reboot of its node, has not been waiting since it was scheduled.
    state: working ? 'initializing' : pod.status.phase === 'Pending' ? 'starting' : 'crashing',
    reasons: reasonsOf(finding, 'The kubelet', kubectl),
    since: since ?? pod.status.startTime ?? pod.metadata.creationTimestamp,
  };
}

function explainCrash({ metadata }: Pod, { name, state, lastState, restartCount }: ContainerStatus): Finding {
  const last = state.terminated ?? lastState.terminated;
  const exit = last ? `, last with exit code ${last.exitCode}${last.reason ? ` (${last.reason})` : ''}` : '';
  return {
    sentences: [`Container ${name} is in a crash loop: ${counted(restartCount, 'restart')}${exit}.`],
    words: [state.waiting?.reason, state.waiting?.message ?? last?.message].filter(Boolean).join(': '),
    next: ['logs', metadata.name, '-c', name, ...(state.terminated ? [] : ['--previous'])],
  };
}

function explainInit({ metadata }: Pod, { name }: ContainerStatus): Finding {
  return { sentences: [`Its init container ${name} is still running.`], next: ['logs', metadata.name, '-c', name] };
}

function explainMissing(words: string): Finding | undefined {
  const [, key, holder, holderName] = MISSING_KEY.exec(words) ?? [];
  const [, kind = holder, name = holderName] = MISSING_OBJECT.exec(words) ?? [];
  if (!kind || !name) return undefined;
  const lack = key ? `has no key ${key}` : 'does not exist';
  const noun = kind.toLowerCase();
  return { sentences: [`It needs the ${noun} ${name}, which ${lack}.`], words, next: ['describe', noun, name] };
}

/** Undefined for the reasons that say only that the kubelet is not done. */
function explainWaiting({ metadata, spec }: Pod, { name, state }: ContainerStatus): Finding | undefined {
  const { reason, message } = state.waiting ?? {};
  if (!reason || ['ContainerCreating', 'PodInitializing', 'CrashLoopBackOff'].includes(reason)) return undefined;
  const words = [reason, message].filter(Boolean).join(': ');
  const next = ['describe', 'pod', metadata.name];
  if (!IMAGE_TROUBLES.includes(reason)) {
    return explainMissing(words) ?? { sentences: [`Container ${name} cannot be started.`], words, next };
  }
  const image = [...spec.initContainers, ...spec.containers].find((container) => container.name === name)?.image ?? '';
  const sentence = `The image ${image} of container ${name} cannot be pulled: check its name and the registry's credentials.`;
  return { sentences: [sentence], words, next };
}

/** `ContainerCreating` covers both a long pull and a failed mount, which only events tell apart. */
function explainCreating({ metadata, spec }: Pod, events: PodEvent[]): Finding {
  const { reason, message: words = '' } = latest(events, STARTUP_EVENTS) ?? {};
  const sentences: Record<string, string> = {
    FailedMount: 'One of its volumes cannot be mounted.',
    FailedAttachVolume: 'One of its volumes cannot be attached.',
    FailedCreatePodSandBox: 'Its node cannot set up its sandbox or network.',
    Pulling: 'Its image is still being pulled.',
  };
  const sentence =
    sentences[reason ?? ''] ?? `It has node ${spec.nodeName ?? ''}, which has not started its containers.`;
  return explainMissing(words) ?? { sentences: [sentence], words, next: ['describe', 'pod', metadata.name] };
}

export function diagnoseFinished({ metadata, status }: Pod, kubectl: Kubectl): Diagnosis {
  const outcome = status.reason === 'Evicted' ? 'was evicted' : status.phase === 'Failed' ? 'failed' : 'has exited';
  const finding = {
    sentences: [`It ${outcome}, and will not run again.`],
    words: status.message,
    next: ['describe', 'pod', metadata.name],
  };
  return { state: 'unused', reasons: reasonsOf(finding, 'The kubelet', kubectl) };
}

export function diagnoseTerminating({ metadata }: Pod | Service, noun: 'pod' | 'service', kubectl: Kubectl): Diagnosis {
  const sentence =
    metadata.finalizers.length > 0
      ? `The ${noun} ${metadata.name} is Terminating, held by ${metadata.finalizers.join(', ')}. lastcall removes no finalizer.`
      : `The ${noun} ${metadata.name} is Terminating, and its node has not reported it stopped.`;
  const reasons = reasonsOf({ sentences: [sentence], next: ['describe', noun, metadata.name] }, '', kubectl);
  return { state: 'terminating', reasons, since: metadata.deletionTimestamp };
}
