import type { Heartbeat, OpenAction, OpenMember } from '../model/heartbeat.ts';
import { DAY, type Instant } from '../model/time.ts';
import { chooseAction } from './action.ts';
import { dueByExpiry, dueByVerdict } from './due.ts';
import { ownerBlocks, reprievedUntil, scopeBlocks, type Situation } from './gate-rules.ts';
import { TRAITS } from './kinds.ts';
import { livesDiffer } from './window.ts';

export type RetryAdvice = { state: 'go' } | { state: 'wait' | 'withdraw'; reason: string };

const withdraw = (reason: string): RetryAdvice => ({ state: 'withdraw', reason });

/** A stop command may take minutes to work, and nothing tells us that it is under way. */
export function tooSoonToRetry(open: OpenAction, { rules, now }: Pick<Situation, 'rules' | 'now'>): boolean {
  return open.members.some(({ target }) => TRAITS[target.kind].static) && now - open.attemptedAt < rules.interval;
}

/** `--force` gives up the work that an operator saw, not whatever runs there when the call at last succeeds. */
export function lapseForce(open: OpenAction, now: Instant): OpenAction {
  return open.forced && now - open.startedAt >= DAY ? { ...open, forced: false } : open;
}

export function mayBeWorking({ verdict }: Heartbeat): boolean {
  return verdict === 'busy' || verdict === 'stuck' || verdict === 'quiet' || verdict === 'unknown';
}

/** Whether a fresh look at the members that still run bears out the decision that was taken on one of them. */
export function adviseRetry(
  open: OpenAction,
  member: OpenMember,
  fresh: { own: Heartbeat; all: Heartbeat[]; stored?: Heartbeat[] },
  situation: Situation,
): RetryAdvice {
  const { own } = fresh;
  const { target } = own;
  const { policy } = situation.rules;
  if (target.life !== member.target.life || livesDiffer(member.life, own.evidence?.life)) {
    return withdraw(`${target.name} has a new life`);
  }
  if (target.group?.id !== member.target.group?.id) return withdraw(`${target.name} has joined or left a group`);
  const [block] = [...scopeBlocks(situation), ...ownerBlocks(target, situation)];
  if (block) return withdraw(block.message);
  // By a clock that was ahead, an action can seem to have begun after a short hold that really followed it.
  const decidedAt = open.warnedAt ?? open.startedAt;
  if (reprievedUntil(target, situation.controls) > decidedAt) return withdraw('a hold or pause came in between');
  const ability = target.abilities[member.action === 'stop' ? 'stop' : 'terminate'];
  if ('block' in ability) return withdraw(ability.block.message);

  if (member.cause === 'expired') {
    // A group's expiry may have come from a member that has ended since. Only its heartbeat knows a static host's age.
    const ended = open.members.filter(({ endedAt }) => endedAt !== undefined);
    const lastSeen = ({ target: gone }: OpenMember) => ({
      ...(fresh.stored?.find(({ id }) => id === gone.id) ?? own),
      target: gone,
    });
    const witnesses = [...fresh.all, ...ended.map(lastSeen)];
    const expired = witnesses.some(
      (each) => (dueByExpiry(each, policy, situation.now)?.dueAt ?? Infinity) <= situation.now,
    );
    const isSameAction = chooseAction(target, policy.onExpired, policy).action === member.action;
    return expired && isSameAction ? { state: 'go' } : withdraw(`the expiry of ${target.name} was changed`);
  }
  if (open.forced) return { state: 'go' };
  if (own.verdict === 'unknown') return { state: 'wait', reason: `it cannot be seen: ${own.reasons.join('; ')}` };
  if (own.verdict === 'busy' || own.quietSince > open.startedAt) return withdraw(`${target.name} has been busy since`);
  if (member.cause === 'reap') return { state: 'go' };
  const due = dueByVerdict(own, policy, situation.controls.breaker?.closedAt);
  const stands = due?.ripe && due.cause === member.cause && due.dueAt <= open.startedAt;
  if (!stands) return withdraw(`${target.name} is ${own.verdict}, in a new window`);
  const isSameAction = chooseAction(target, due.response, policy).action === member.action;
  return isSameAction ? { state: 'go' } : withdraw('the policy was changed');
}
