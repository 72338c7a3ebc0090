// Stopping and terminating, and telling whether that has happened.
import pLimit from 'p-limit';
import { z } from 'zod';
import type { Deadline } from '../../model/deadline.ts';
import type { ByTarget, Confirmation, Order, OrderedMember, Outcome } from '../../model/provider.ts';
import type { Action, Json } from '../../model/target.ts';
import { formatDuration, type Instant, SECOND } from '../../model/time.ts';
import type { Sent, Vm, VmCloud } from './cloud.ts';
import { sight, type Sighting } from './inventory.ts';
import { detailOf, explain, hasEnded, isEnding, isOn, isUp, lifeOf, refOf, STUCK_AFTER } from './vm.ts';

export const LONGEST_ACT = 15 * SECOND;
export const CALLS_AT_ONCE = 4;

/** Each by the machine's id. */
const progressSchema = z.object({
  /** When the last call was made, so that a stop that was long refused is not forced at once. */
  calledAt: z.record(z.string(), z.number()).default({}),
  operations: z.record(z.string(), z.string()).optional(),
});

type Member = OrderedMember & {
  sighting: Sighting;
  operation?: { done: boolean; failure?: string };
  /** Our slow call is taking it down. Its disks are let go meanwhile, which can move the time that stands for its start. */
  isLeaving?: boolean;
};
type Call = Member & { force: boolean };

const END_STATES: Partial<Record<Action, string>> = { stop: 'stopped', terminate: 'terminated' };

const progressOf = (order: Order) => progressSchema.parse(order.progress ?? {});

const overtaken = (action: Action, how: string): Confirmation => ({
  state: 'overtaken',
  message: `the order was to ${action} it, but ${how} by something else`,
});

function hasAnotherLife({ target, sighting, isLeaving }: Member): boolean {
  if (isLeaving || sighting.state !== 'seen' || hasEnded(sighting.vm)) return false;
  const { state } = detailOf(target);
  // A cloud may record a start only once it is over.
  if (sighting.vm.state === 'pending' && state !== 'pending') return true;
  return lifeOf(sighting.vm, isOn(sighting.vm) ? sighting.vm.state : state) !== target.life;
}

/** A cloud may stop a machine before it deletes it. */
const isStoppedOnItsWay = (action: Action, vm: Vm) => action === 'terminate' && vm.state === 'stopped';

/** Each member's state, and that of the slow call on one that has not reached its end. */
async function readMembers(cloud: VmCloud, order: Order, deadline: Deadline): Promise<Member[]> {
  const { operations } = progressOf(order);
  return pLimit(CALLS_AT_ONCE).map(await sight(cloud, order.members, deadline, order.startedAt), async (member) => {
    const { sighting } = member;
    if (sighting.state === 'seen' && isEnding(sighting.vm) && operations?.[sighting.vm.id])
      return { ...member, isLeaving: true };
    const isOpen = sighting.state === 'seen' && (isUp(sighting.vm) || isStoppedOnItsWay(member.action, sighting.vm));
    const operation = isOpen && operations?.[sighting.vm.id];
    try {
      return operation ? { ...member, operation: await cloud.follow?.(operation, deadline) } : member;
    } catch (error) {
      // The machine is seen to run and the call is idempotent, so one that cannot be followed is made again.
      return { ...member, operation: { done: true, failure: explain(cloud, error) } };
    }
  });
}

function confirmation(cloud: VmCloud, order: Order, member: Member, now: Instant): Confirmation {
  const { target, action, called, sighting, operation } = member;
  if (sighting.state === 'cannot-tell') return sighting;
  const endedAs = (state: string): Confirmation =>
    state === END_STATES[action] ? { state: 'ended' } : overtaken(action, `it was ${state}`);
  // A stopped machine stays listed.
  if (sighting.state === 'forgotten')
    return sighting.doubt ? { state: 'overtaken', message: sighting.doubt } : endedAs('terminated');
  const { vm } = sighting;
  const sinceDecided = member.isLeaving ? 0 : (vm.launchedAt ?? NaN) - (target.startedAt ?? NaN);
  // A read that lags shows an earlier life, whose stop was not this one.
  if (sinceDecided < 0) {
    const message = `${cloud.words.service} still describes an earlier life of it`;
    return hasEnded(vm) ? { state: 'cannot-tell', message } : { state: 'running' };
  }
  const isBeingDeleted = isStoppedOnItsWay(action, vm) && operation && !operation.failure;
  if (hasEnded(vm) && !isBeingDeleted) return endedAs(vm.state);
  // First, since a stop that got half way may have moved the time that stands for its start.
  if (isUp(vm) && operation?.failure) return { state: 'running', failure: operation.failure };
  if (sinceDecided > 0) {
    // Only a stopped machine can be started, so a stop that the cloud had accepted did reach its end.
    return action === 'stop' && called ? { state: 'ended' } : overtaken(action, 'it was stopped and started again');
  }
  if (isUp(vm) && operation?.done !== false) return { state: 'running' };
  const since = Math.max(order.startedAt, progressOf(order).calledAt[vm.id] ?? 0, vm.stateSince ?? 0);
  const waited = Math.max(0, now - since);
  const message = `it is still ${vm.state} after ${formatDuration(waited)}`;
  if (action === 'stop' && vm.state === 'stopping' && waited >= (cloud.forceStopAfter ?? Infinity)) {
    return { state: 'underway', message, resume: true };
  }
  const fix = waited >= STUCK_AFTER && !isUp(vm) && cloud.unsticking?.(vm, vm.state);
  return { state: 'underway', message: fix ? `${message}. ${fix}` : message };
}

export async function confirm(cloud: VmCloud, order: Order, deadline: Deadline): Promise<ByTarget<Confirmation>> {
  const members = await readMembers(cloud, order, deadline);
  return new Map(members.map((one) => [one.target.id, confirmation(cloud, order, one, deadline.clock.now())]));
}

function nextStep(member: Member, standing: Confirmation): Outcome | Call {
  if (hasAnotherLife(member)) return { state: 'withdrawn', message: 'it was started again after the decision' };
  switch (standing.state) {
    case 'cannot-tell':
      return { state: 'failed', message: standing.message };
    case 'overtaken':
      return { state: 'withdrawn', message: standing.message };
    case 'ended':
      return { state: 'called', note: 'it had already ended' };
    case 'underway':
      return standing.resume ? { ...member, force: true } : { state: 'called', note: standing.message };
    case 'running':
      return { ...member, force: false };
  }
}

async function send(cloud: VmCloud, { target, action, force }: Call, deadline: Deadline): Promise<Sent> {
  const vm = refOf(target);
  try {
    const sent = await (action === 'terminate'
      ? cloud.terminate(vm, deadline)
      : action === 'stop' && cloud.stop?.(vm, deadline, force));
    if (!sent) return { state: 'failed', message: `${cloud.words.service} cannot ${action} an instance` };
    if (sent.state !== 'called') return sent;
    return force ? { note: 'the stop was stuck, and has been forced', ...sent } : sent;
  } catch (error) {
    return { state: 'failed', message: explain(cloud, error) };
  }
}

/** Each write of one action waits for its turn. */
export function pacer({ pace }: VmCloud, deadline: Deadline): () => Promise<void> {
  let writes = 0;
  return async () => {
    if (pace && ++writes > pace.burst) await deadline.sleep(pace.pause * CALLS_AT_ONCE);
  };
}

export async function act(
  cloud: VmCloud,
  order: Order,
  deadline: Deadline,
  saveProgress: (progress: Json) => Promise<void>,
): Promise<ByTarget<Outcome>> {
  const outcomes: ByTarget<Outcome> = new Map();
  const calls: Call[] = [];
  const members = await readMembers(cloud, order, deadline);
  for (const member of members) {
    const step = nextStep(member, confirmation(cloud, order, member, deadline.clock.now()));
    if ('state' in step) outcomes.set(member.target.id, step);
    else calls.push(step);
  }
  // A group lives and dies together, so a member's new life spares the others too.
  const withdrawal = members.some(hasAnotherLife);
  if (withdrawal) {
    const message = 'another member of its group was started again';
    for (const { target } of calls) outcomes.set(target.id, { state: 'withdrawn', message });
  }
  if (withdrawal || calls.length === 0) return outcomes;

  const progress = progressOf(order);
  for (const { target } of calls) progress.calledAt[refOf(target).id] = deadline.clock.now();
  await saveProgress(progress);

  const limit = pLimit(CALLS_AT_ONCE);
  const operations: Record<string, string> = {};
  const turn = pacer(cloud, deadline);
  const paced = async (call: Call) => {
    await turn();
    const { operation, ...outcome } = await send(cloud, call, deadline);
    if (operation) operations[refOf(call.target).id] = operation;
    outcomes.set(call.target.id, outcome);
  };
  const heads = calls.filter(({ target }) => detailOf(target).head);
  const others = calls.filter((call) => !heads.includes(call));
  await limit.map(heads, paced);
  await limit.map(others, paced);
  if (Object.keys(operations).length > 0) {
    await saveProgress({ ...progress, operations: { ...progress.operations, ...operations } });
  }
  return outcomes;
}
