import { StopInstancesCommand, TerminateInstancesCommand } from '@aws-sdk/client-ec2';
import pLimit from 'p-limit';
import { z } from 'zod';
import type { Deadline } from '../../model/deadline.ts';
import type { ByTarget, Confirmation, Order, OrderedMember, Outcome } from '../../model/provider.ts';
import type { Action, Json } from '../../model/target.ts';
import { type Duration, formatDuration, type Instant, SECOND } from '../../model/time.ts';
import { awsErrorCode } from '../../transport/aws.ts';
import { type Account, explain, whatFailed } from './account.ts';
import { detailOf } from './detail.ts';
import { type Instance, isDown, isUp, lifeOf, stateChangedAt, STUCK_AFTER, unsticking } from './instance.ts';
import { sight, type Sighting } from './sightings.ts';

export const LONGEST_ACT = 15 * SECOND;
const CALLS_AT_ONCE = 4;
// EC2 allows a burst of 50 writes and then 5 a second, which the account's other tools share.
const BURST = 25;
const PAUSE_AFTER_BURST = SECOND / 4;

/** When the last call was made for each instance, so that a stop that was long refused is not forced at once. */
const progressSchema = z.object({ calledAt: z.record(z.string(), z.number()) }).default({ calledAt: {} });

type Member = OrderedMember & { sighting: Sighting };
type Call = OrderedMember & { force: boolean };

const LAGGING = 'EC2 still describes an earlier life of it';
const END_STATES: Partial<Record<Action, string>> = { stop: 'stopped', terminate: 'terminated' };

const overtaken = (action: Action, how: string): Confirmation => ({
  state: 'overtaken',
  message: `the order was to ${action} it, but ${how} by something else`,
});

const hasAnotherLife = ({ target, sighting }: Member) =>
  sighting.state === 'seen' && !isDown(sighting.instance) && lifeOf(sighting.instance) !== target.life;

export function createActions(account: Account, forceStopAfter: Duration) {
  function stoppingFor(order: Order, instance: Instance, now: Instant): Duration {
    const calledAt = progressSchema.parse(order.progress ?? undefined).calledAt[instance.InstanceId];
    return Math.max(0, now - Math.max(order.startedAt, calledAt ?? 0, stateChangedAt(instance) ?? 0));
  }

  function confirmation(order: Order, { target, action, called, sighting }: Member, now: Instant): Confirmation {
    if (sighting.state === 'cannot-tell') return sighting;
    const endedAs = (state: string): Confirmation =>
      state === END_STATES[action] ? { state: 'ended' } : overtaken(action, `it was ${state}`);
    // EC2 lists a stopped instance for ever.
    if (sighting.state === 'forgotten') return endedAs('terminated');
    const { instance } = sighting;
    const sinceDecided = instance.LaunchTime.getTime() - Date.parse(target.life);
    // A read that lags shows an earlier life, whose stop was not this one.
    if (sinceDecided < 0) return isDown(instance) ? { state: 'cannot-tell', message: LAGGING } : { state: 'running' };
    if (isDown(instance)) return endedAs(instance.State.Name);
    if (sinceDecided > 0) {
      // Only a stopped instance can be started, so a stop that EC2 had accepted did reach its end.
      return action === 'stop' && called ? { state: 'ended' } : overtaken(action, 'it was stopped and started again');
    }
    if (isUp(instance)) return { state: 'running' };
    const waited = stoppingFor(order, instance, now);
    const message = `it is still ${instance.State.Name} after ${formatDuration(waited)}`;
    if (action === 'stop' && instance.State.Name === 'stopping' && waited >= forceStopAfter) {
      return { state: 'underway', message, resume: true };
    }
    const fix = waited >= STUCK_AFTER ? unsticking(instance.State.Name, instance.region, target.name) : undefined;
    return { state: 'underway', message: fix ? `${message}. ${fix}` : message };
  }

  function nextStep(order: Order, member: Member, now: Instant): Outcome | Call {
    if (hasAnotherLife(member)) return { state: 'withdrawn', message: 'it was started again after the decision' };
    const standing = confirmation(order, member, now);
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

  /** One id a call: in a batch, one bad id fails the rest, and a protected one fails only some of them. */
  async function send({ target, action, force }: Call, deadline: Deadline): Promise<Outcome> {
    const { region } = detailOf(target);
    const InstanceIds = [target.name];
    try {
      if (action === 'stop') {
        const command = new StopInstancesCommand({ InstanceIds, Force: force || undefined });
        await account.call(region, 'StopInstances', deadline, (ec2, options) => ec2.send(command, options));
      } else if (action === 'terminate') {
        const command = new TerminateInstancesCommand({ InstanceIds });
        await account.call(region, 'TerminateInstances', deadline, (ec2, options) => ec2.send(command, options));
      } else {
        return {
          state: 'failed',
          message: `an instance can be stopped or terminated, and the order is to ${action} it`,
        };
      }
      return force ? { state: 'called', note: 'the stop was stuck, and has been forced' } : { state: 'called' };
    } catch (error) {
      return refusal(error);
    }
  }

  return {
    async act(order: Order, deadline: Deadline, saveProgress: (progress: Json) => Promise<void>) {
      const outcomes: ByTarget<Outcome> = new Map();
      const calls: Call[] = [];
      const members = await sight(account, order.members, deadline, order.startedAt);
      for (const member of members) {
        const step = nextStep(order, member, deadline.clock.now());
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

      const { calledAt } = progressSchema.parse(order.progress ?? undefined);
      const now = Object.fromEntries(calls.map(({ target }) => [target.name, deadline.clock.now()]));
      await saveProgress({ calledAt: { ...calledAt, ...now } });

      const limit = pLimit(CALLS_AT_ONCE);
      let started = 0;
      const paced = async (call: Call) => {
        if (++started > BURST) await deadline.sleep(PAUSE_AFTER_BURST * CALLS_AT_ONCE);
        outcomes.set(call.target.id, await send(call, deadline));
      };
      const heads = calls.filter(({ target }) => detailOf(target).head);
      await limit.map(heads, paced);
      await limit.map(
        calls.filter((call) => !heads.includes(call)),
        paced,
      );
      return outcomes;
    },

    async confirm(order: Order, deadline: Deadline): Promise<ByTarget<Confirmation>> {
      const members = await sight(account, order.members, deadline, order.startedAt);
      return new Map(members.map((member) => [member.target.id, confirmation(order, member, deadline.clock.now())]));
    },
  };
}

function refusal(error: unknown): Outcome {
  switch (awsErrorCode(error)) {
    case 'OperationNotPermitted': {
      const message = `${whatFailed(error)} lastcall never lifts protection: lift it, or end the instance yourself.`;
      return { state: 'blocked', block: { code: 'termination-protection', message } };
    }
    // Not `cannot-stop`: a stop that failed must never turn into terminate.
    case 'UnsupportedOperation':
      return { state: 'blocked', block: { code: 'unsupported', message: `${whatFailed(error)} End it yourself.` } };
    case 'InvalidInstanceID.NotFound':
      return { state: 'called', note: 'EC2 no longer knows it' };
    default:
      return { state: 'failed', message: explain(error) };
  }
}
