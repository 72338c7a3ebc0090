import type { Cause, Heartbeat } from '../model/heartbeat.ts';
import type { Policy, Response } from '../model/policy.ts';
import { type Duration, formatDuration, formatInstant, type Instant } from '../model/time.ts';
import { TRAITS } from './kinds.ts';

/** Why and when a member is to be ended, if nothing changes. */
export interface Due {
  member: Heartbeat;
  cause: Cause;
  response: Response;
  /** When its window runs out, or it expires. */
  dueAt: Instant;
  /** Whether it is time to warn. */
  ripe: boolean;
  reason: string;
}

export function dueByVerdict(member: Heartbeat, policy: Policy, breakerClosedAt = 0): Due | undefined {
  const { verdict, target } = member;
  if (verdict === 'busy' || verdict === 'unknown' || target.kind === 'scheduler') return undefined;
  const { window, response } = ruleFor(member, verdict, policy);
  const since = verdict === 'hung' ? Math.max(member.since, breakerClosedAt) : member.since;
  const dueAt = since + (member.window ?? window) + (member.extraWait ?? 0);
  if (dueAt === Infinity) return undefined;
  // Only observed time counts, so the window is measured to the last look, not to now.
  const ripe = dueAt <= member.observedAt;
  const reason = `${verdict} for ${formatDuration(member.observedAt - since)}`;
  return { member, cause: verdict, response, dueAt, ripe, reason };
}

function ruleFor(
  { target }: Heartbeat,
  verdict: 'idle' | 'quiet' | 'stuck' | 'hung' | 'pending' | 'orphaned',
  policy: Policy,
): { window: Duration; response: Response } {
  switch (verdict) {
    case 'idle': {
      const own = target.settings.idleAfter;
      return { window: own === 'off' ? Infinity : (own ?? policy.idleAfter), response: policy.onIdle };
    }
    case 'quiet':
      return { window: policy.quietAfter, response: policy.onQuiet };
    case 'stuck':
      return { window: policy.stuckAfter, response: policy.onStuck };
    case 'hung':
      return { window: policy.hungAfter, response: TRAITS[target.kind].static ? 'alert' : policy.onHung };
    case 'pending':
    case 'orphaned':
      return {
        window: policy.pendingAfter,
        response: TRAITS[target.kind].machine ? policy.onPendingInstance : policy.onPending,
      };
  }
}

/** The warning goes out `warnFor` ahead, so that the action falls at the expiry and not after it. */
export function dueByExpiry(member: Heartbeat, policy: Policy, now: Instant): Due | undefined {
  const { target } = member;
  if (!TRAITS[target.kind].machine) return undefined;
  const tooOldAt = (target.startedAt ?? member.bootedAt ?? Infinity) + policy.maxAge;
  const dueAt = Math.min(tooOldAt, target.settings.deadline ?? Infinity);
  if (dueAt === Infinity) return undefined;
  const lead = policy.onExpired === 'alert' || policy.warnFor === Infinity ? 0 : policy.warnFor;
  const limit = dueAt === tooOldAt ? `maxAge of ${formatDuration(policy.maxAge)}` : 'deadline';
  const reason = `the ${limit} of ${target.name} ends at ${formatInstant(dueAt)}`;
  return { member, cause: 'expired', response: policy.onExpired, dueAt, ripe: dueAt - lead <= now, reason };
}
