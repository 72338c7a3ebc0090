// `beforeStop` and the line on terminals, in the working container of each pod that runs.
import pLimit from 'p-limit';
import { errands } from '../../../machines/probe/errands.ts';
import type { Deadline } from '../../../model/deadline.ts';
import type { HookRun, HookState, Look } from '../../../model/provider.ts';
import type { Target } from '../../../model/target.ts';
import { PARALLEL_REQUESTS } from '../common.ts';
import { overExec } from '../observe.ts';
import { workloadOf } from './detail.ts';
import type { WorkloadScope } from './scope.ts';

const WORST_FIRST: HookState['state'][] = ['failed', 'rebooted', 'cannot-tell', 'running'];

function errandsIn({ client, context }: WorkloadScope, target: Target) {
  const { namespace, pods } = workloadOf(target);
  return pods
    .filter(({ state }) => state === 'running')
    .map(({ name, containers: [container = ''] }) => ({
      name,
      ...errands(() => overExec(client, { namespace, name }, container), context.scope.ssh),
    }));
}

export async function runHook(scope: WorkloadScope, hook: HookRun, deadline: Deadline): Promise<HookState> {
  const states = await pLimit(PARALLEL_REQUESTS).map(errandsIn(scope, hook.member.target), async (pod) => {
    // No one boot id holds for all the pods.
    const state = await pod.runHook({ ...hook, member: { ...hook.member, life: undefined } }, deadline);
    return 'message' in state ? { ...state, message: `in ${pod.name}: ${state.message}` } : state;
  });
  return WORST_FIRST.flatMap((worst) => states.filter(({ state }) => state === worst))[0] ?? { state: 'finished' };
}

export async function tellTerminals(scope: WorkloadScope, look: Look, text: string, deadline: Deadline) {
  await pLimit(PARALLEL_REQUESTS).map(errandsIn(scope, look.target), (pod) => pod.tell(look, text, deadline));
}
