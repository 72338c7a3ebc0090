import { messageOf } from '../../model/errors.ts';
import { counted, printable } from '../../model/text.ts';
import type { Kubectl } from './common.ts';
import type { Diagnosis } from './detail.ts';
import {
  allContainersStarted,
  type ContainerStatus,
  hasFinished,
  isTerminating,
  isUp,
  type Pod,
  type PodEvent,
  schedulingOf,
  type Service,
  statusesOf,
} from './objects.ts';
import { jumpPodMaker, SKYPILOT_JUMP_LABEL } from './orchestrators.ts';
import type { Selection } from './selection.ts';
import type { Surroundings } from './surroundings.ts';

const LONGEST_LABEL = 63;

/** Events only add to a diagnosis, so it stands without them. But they alone would show a node on its way. */
export async function whyNotRunning(pod: Pod, around: Surroundings, kubectl: Kubectl): Promise<Diagnosis> {
  if (isTerminating(pod)) return diagnoseTerminating(pod, 'pod', kubectl);
  if (hasFinished(pod)) return diagnoseFinished(pod, kubectl);
  try {
    return diagnosePending(pod, await around.eventsOf(pod), kubectl);
  } catch (error) {
    const { reasons, ...diagnosis } = diagnosePending(pod, [], kubectl);
    return { ...diagnosis, nodeComing: true, reasons: [...reasons, `Its events were not read: ${messageOf(error)}`] };
  }
}

export async function judgeJumpPod(
  selection: Selection,
  pod: Pod,
  around: Surroundings,
  kubectl: Kubectl,
): Promise<Diagnosis> {
  if (!isUp(pod)) {
    const diagnosis = await whyNotRunning(pod, around, kubectl);
    // A jump pod has no work for an init container to be busy with.
    return diagnosis.state === 'initializing' ? { ...diagnosis, state: 'starting' } : diagnosis;
  }
  const use = await useOf(selection, pod, around, kubectl);
  if (use.state === 'unused' || allContainersStarted(pod)) return use;
  return { state: 'partly-running', reasons: (await whyNotRunning(pod, around, kubectl)).reasons };
}

export async function podsJumpingThrough({ metadata }: Pod, around: Surroundings): Promise<Pod[]> {
  // A pod's name may be too long for a label.
  if (metadata.name.length > LONGEST_LABEL) return [];
  const labelled = await around.podsLabelled(metadata.namespace, { [SKYPILOT_JUMP_LABEL]: metadata.name });
  return labelled.filter((user) => !hasFinished(user) && user.metadata.uid !== metadata.uid);
}

async function useOf(selection: Selection, pod: Pod, around: Surroundings, kubectl: Kubectl): Promise<Diagnosis> {
  if (selection.probesThrough(pod.metadata)) {
    return { state: 'in-use', reasons: ['It runs, and a scope names it in instances.jumpPod.'] };
  }
  const { name } = pod.metadata;
  switch (jumpPodMaker(pod.metadata)) {
    case 'dstack':
      return { state: 'in-use', reasons: ['It runs, and its whole dstack project shares it.'] };
    case undefined:
      return { state: 'in-use', reasons: ['It runs, and nothing records who uses it.'] };
    case 'SkyPilot': {
      const users = await podsJumpingThrough(pod, around);
      if (users[0]) {
        const reason = `It is the jump pod of ${counted(users.length, 'pod')}, such as ${users[0].metadata.name}.`;
        return { state: 'in-use', reasons: [reason] };
      }
      const next = kubectl('get', 'pods', '-l', `${SKYPILOT_JUMP_LABEL}=${name}`);
      return { state: 'unused', reasons: ['No pod uses this jump pod any more.', `Next: ${next}`] };
    }
  }
}

/** `pod` is one that is behind it. `lack` says what has become of its pods if none is. */
export function judgeService(service: Service, pod: Pod | undefined, lack: string, kubectl: Kubectl): Diagnosis {
  if (pod) return { state: 'in-use', reasons: [`It is the Service of the pod ${pod.metadata.name}.`] };
  if (isTerminating(service)) return diagnoseTerminating(service, 'service', kubectl);
  const bills = service.spec.type === 'LoadBalancer' ? ', and its load balancer still bills' : '';
  const next = kubectl('describe', 'service', service.metadata.name);
  return { state: 'unused', reasons: [`${lack}${bills}.`, `Next: ${next}`] };
}

const LONGEST_QUOTE = 600;
const IMAGE_TROUBLES = ['ErrImagePull', 'ImagePullBackOff', 'InvalidImageName', 'ErrImageNeverPull'];
const STARTUP_EVENTS = ['FailedMount', 'FailedAttachVolume', 'FailedCreatePodSandBox', 'Pulling', 'Pulled'];
const NODE_COMING = ['TriggeredScaleUp', 'Nominated'];
const NO_NODE_COMING = ['NotTriggerScaleUp', 'FailedScaleUp'];
const MISSING_OBJECT = /\b(secret|configmap) "([^"]+)" not found/i;
const MISSING_KEY = /couldn't find key (\S+) in (Secret|ConfigMap) [^/\s]+\/(\S+)/;

interface Explanation {
  sentences: string[];
  words?: string;
  next: string[];
}

function reasonsOf({ sentences, words, next }: Explanation, speaker: string, kubectl: Kubectl): string[] {
  const quoted = words ? [`${speaker} says: "${printable(words).slice(0, LONGEST_QUOTE).trim()}"`] : [];
  return [...sentences.map(printable), ...quoted, `Next: ${kubectl(...next)}`];
}

const latest = (events: PodEvent[], reasons: string[]) =>
  events
    .filter(({ reason }) => reasons.includes(reason))
    .sort((one, other) => one.lastAt - other.lastAt)
    .at(-1);

/** Why a pod, or one of its containers, does not run. Its status decides; its own events only add to that. */
function diagnosePending(pod: Pod, events: PodEvent[], kubectl: Kubectl): Diagnosis {
  const { metadata, spec } = pod;
  if (spec.nodeName) return diagnoseStartup(pod, events, kubectl);
  if (spec.schedulingGates.length === 0) return diagnoseUnscheduled(pod, events, kubectl);
  const gates = spec.schedulingGates.map(({ name }) => name).join(', ');
  const explanation = {
    sentences: [`It waits behind a scheduling gate (${gates}), and that time does not count toward pendingAfter.`],
    words: schedulingOf(pod)?.message,
    next: gates.includes('kueue.x-k8s.io') ? ['get', 'workloads'] : ['describe', 'pod', metadata.name],
  };
  return {
    state: 'gated',
    reasons: reasonsOf(explanation, 'The scheduler', kubectl),
    since: metadata.creationTimestamp,
  };
}

function diagnoseUnscheduled(pod: Pod, events: PodEvent[], kubectl: Kubectl): Diagnosis {
  const { metadata, status } = pod;
  const condition = schedulingOf(pod);
  const current = condition?.reason === 'SchedulingGated' ? undefined : condition?.message;
  const words = current ?? latest(events, ['FailedScheduling'])?.message;
  const explanation = { ...explainUnschedulable(metadata.name, words), words };
  const reasons = reasonsOf(explanation, 'The scheduler', kubectl);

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
  const waiting = statusesOf(pod)
    .map((status) => explainWaiting(pod, status))
    .find((explanation) => explanation !== undefined);
  if (crashing) {
    return { state: 'crashing', reasons: reasonsOf(waiting ?? explainCrash(pod, crashing), 'The kubelet', kubectl) };
  }
  const isSidecar = (name: string) => pod.spec.initContainers.some((each) => each.name === name && each.restartPolicy);
  const working = initContainerStatuses.find(({ name, state }) => state.running && !isSidecar(name));
  const explanation = waiting ?? (working ? explainInit(pod, working) : explainCreating(pod, events));
  const scheduled = schedulingOf(pod);
  const since = scheduled?.status === 'True' ? scheduled.lastTransitionTime : undefined;
  return {
    // One that has run before, as after a reboot of its node, has not been waiting since it was scheduled.
    state: working ? 'initializing' : pod.status.phase === 'Pending' ? 'starting' : 'crashing',
    reasons: reasonsOf(explanation, 'The kubelet', kubectl),
    since: since ?? pod.status.startTime ?? pod.metadata.creationTimestamp,
  };
}

function explainCrash({ metadata }: Pod, { name, state, lastState, restartCount }: ContainerStatus): Explanation {
  const last = state.terminated ?? lastState.terminated;
  const exit = last ? `, last with exit code ${last.exitCode}${last.reason ? ` (${last.reason})` : ''}` : '';
  return {
    sentences: [`Container ${name} is in a crash loop: ${counted(restartCount, 'restart')}${exit}.`],
    words: [state.waiting?.reason, state.waiting?.message ?? last?.message].filter(Boolean).join(': '),
    next: ['logs', metadata.name, '-c', name, ...(state.terminated ? [] : ['--previous'])],
  };
}

function explainInit({ metadata }: Pod, { name }: ContainerStatus): Explanation {
  return { sentences: [`Its init container ${name} is still running.`], next: ['logs', metadata.name, '-c', name] };
}

function explainMissing(words: string): Explanation | undefined {
  const [, key, holder, holderName] = MISSING_KEY.exec(words) ?? [];
  const [, kind = holder, name = holderName] = MISSING_OBJECT.exec(words) ?? [];
  if (!kind || !name) return undefined;
  const lack = key ? `has no key ${key}` : 'does not exist';
  const noun = kind.toLowerCase();
  return { sentences: [`It needs the ${noun} ${name}, which ${lack}.`], words, next: ['describe', noun, name] };
}

/** Undefined for the reasons that say only that the kubelet is not done. */
function explainWaiting({ metadata, spec }: Pod, { name, state }: ContainerStatus): Explanation | undefined {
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
function explainCreating({ metadata, spec }: Pod, events: PodEvent[]): Explanation {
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

function diagnoseFinished({ metadata, status }: Pod, kubectl: Kubectl): Diagnosis {
  const outcome = status.reason === 'Evicted' ? 'was evicted' : status.phase === 'Failed' ? 'failed' : 'has exited';
  const explanation = {
    sentences: [`It ${outcome}, and will not run again.`],
    words: status.message,
    next: ['describe', 'pod', metadata.name],
  };
  return { state: 'unused', reasons: reasonsOf(explanation, 'The kubelet', kubectl) };
}

export function diagnoseTerminating({ metadata }: Pod | Service, noun: 'pod' | 'service', kubectl: Kubectl): Diagnosis {
  const sentence =
    metadata.finalizers.length > 0
      ? `The ${noun} ${metadata.name} is Terminating, held by ${metadata.finalizers.join(', ')}. lastcall removes no finalizer.`
      : `The ${noun} ${metadata.name} is Terminating, and its node has not reported it stopped.`;
  const reasons = reasonsOf({ sentences: [sentence], next: ['describe', noun, metadata.name] }, '', kubectl);
  return { state: 'terminating', reasons, since: metadata.deletionTimestamp };
}

interface Cause {
  pattern: RegExp;
  sentence: (detail: string) => string;
  next: string[];
}

const NODE_USE = ['describe', 'nodes'];

function shortage(resource: string): string {
  if (resource === 'cpu') return 'CPU';
  return /gpu|\/mig-|neuron|tpu/.test(resource) ? `GPUs (${resource})` : resource;
}

/** The first that applies gives the next command. A taint comes last, since most clusters have some tainted node. */
const CAUSES: Cause[] = [
  {
    pattern: /unbound immediate PersistentVolumeClaims|persistentvolumeclaim "[^"]+"|persistent volumes to bind/g,
    sentence: () => 'A volume that it claims is not bound.',
    next: ['describe', 'pvc'],
  },
  {
    pattern: /volume node affinity conflict|PersistentVolume's node affinity/g,
    sentence: () => 'One of its volumes lies in a zone with no fitting node.',
    next: ['describe', 'pvc'],
  },
  {
    pattern: /Insufficient ([\w./-]*\w)/g,
    sentence: (resource) => `No node has enough free ${shortage(resource)} for what it requests.`,
    next: NODE_USE,
  },
  { pattern: /Too many pods/g, sentence: () => 'Nodes already run as many pods as they may.', next: NODE_USE },
  {
    pattern: /didn't match Pod's node affinity\/selector/g,
    sentence: () => 'Its node selector or affinity rules out nodes.',
    next: ['get', 'nodes', '--show-labels'],
  },
  {
    pattern: /pod (?:anti-)?affinity|pods anti-affinity|topology spread/g,
    sentence: () => 'Its affinity to other pods, or their spread, rules out nodes.',
    next: ['get', 'pods', '-o', 'wide', '--show-labels'],
  },
  { pattern: /were unschedulable/g, sentence: () => 'Nodes are cordoned.', next: ['get', 'nodes'] },
  { pattern: /no nodes available/g, sentence: () => 'The cluster has no nodes.', next: ['get', 'nodes'] },
  {
    pattern: /untolerated taint|that the pod didn't tolerate/g,
    sentence: () => 'Nodes have a taint that it does not tolerate.',
    next: ['get', 'nodes', '-o', 'custom-columns=NAME:.metadata.name,TAINTS:.spec.taints'],
  },
];

/** The scheduler's message in plain words, one sentence for each cause. */
export function explainUnschedulable(pod: string, message: string | undefined): Explanation {
  // What follows is about evicting other pods, and repeats causes that are not this pod's.
  const [own = ''] = (message ?? '').split(' preemption: ');
  const found = CAUSES.flatMap(({ pattern, sentence, next }) =>
    [...own.matchAll(pattern)].map(([, detail = '']) => ({ sentence: sentence(detail), next })),
  );
  if (found[0]) return { sentences: [...new Set(found.map(({ sentence }) => sentence))], next: found[0].next };
  const sentence = message ? 'The scheduler found no node for it.' : 'No scheduler has looked at it yet.';
  return { sentences: [sentence], next: ['describe', 'pod', pod] };
}
