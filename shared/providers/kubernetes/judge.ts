import { messageOf } from '../../model/errors.ts';
import { counted } from '../../model/text.ts';
import { type Diagnosis, diagnoseFinished, diagnosePending, diagnoseTerminating } from './diagnosis.ts';
import type { Kubectl } from './kubectl.ts';
import { allContainersStarted, hasFinished, isRunning, isTerminating, type Pod, type Service } from './objects.ts';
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
  if (isTerminating(pod) || hasFinished(pod) || !isRunning(pod)) {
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
