import type { Heartbeat } from '../model/heartbeat.ts';
import type { ScopeRules } from '../model/policy.ts';
import type { Breaker } from '../model/records.ts';
import { formatDuration, type Instant } from '../model/time.ts';
import { TRAITS } from './kinds.ts';
import { isEnded, longestGap } from './window.ts';

const MANY_SHARE = 0.2;
const MANY_NEW = 5;
const KEPT_ROUTES = 200;

export interface BreakerCount {
  targets: number;
  /** They stall with no witness, or once answered and are now silent. */
  lost: number;
  newlyLost: number;
  /** Routes on which a target has answered, and those with a stall that only the route could vouch for. */
  worked: string[];
  doubted: string[];
  /** The oldest last look among them, leaving out targets that nothing checks any more. */
  oldestLook?: Instant;
}

export const EMPTY_COUNT: BreakerCount = { targets: 0, lost: 0, newlyLost: 0, worked: [], doubted: [] };

/** A proxy that accepts and then stalls looks just like this. A static host is never ended for it. */
export function isUnexplainedStall({ target, verdict, witnessed, routeWorked }: Heartbeat): boolean {
  return verdict === 'hung' && !witnessed && !routeWorked && !TRAITS[target.kind].static;
}

const including = (routes: string[], route = '') =>
  routes.includes(route) || routes.length >= KEPT_ROUTES ? routes : [...routes, route];

export function countIn(count: BreakerCount, heartbeat: Heartbeat, rules: ScopeRules, now: Instant): BreakerCount {
  if (isEnded(heartbeat) || heartbeat.decision.open) return count;
  const { answeredAt, contact, observedAt, since, target, routeWorked } = heartbeat;
  const { hungAfter, onHung } = rules.policy;
  const isDoubted = isUnexplainedStall(heartbeat) && hungAfter < Infinity && onHung !== 'alert';
  const lost =
    isDoubted || ((answeredAt ?? routeWorked) !== undefined && (contact === 'stalled' || contact === 'silent'));
  const checked = now - observedAt <= longestGap(rules);
  return {
    targets: count.targets + 1,
    lost: count.lost + Number(lost),
    newlyLost: count.newlyLost + Number(lost && now - since <= hungAfter),
    worked: routeWorked ? including(count.worked, target.route) : count.worked,
    doubted: isDoubted ? including(count.doubted, target.route) : count.doubted,
    oldestLook: checked ? Math.min(count.oldestLook ?? observedAt, observedAt) : count.oldestLook,
  };
}

export function nextBreaker(last: Breaker | undefined, count: BreakerCount, rules: ScopeRules, now: Instant): Breaker {
  const countCovers = count.oldestLook ?? last?.countCovers ?? 0;
  const routes = [...new Set([...count.worked, ...(last?.routes ?? [])])].slice(0, KEPT_ROUTES);
  const isUnproven = count.doubted.some((route) => !routes.includes(route));
  const reason = isUnproven ? 'targets stall on a route that has never been seen to work' : suspicion(count, rules);
  if (reason)
    return { countCovers, routes, closedAt: last?.closedAt, open: { since: last?.open?.since ?? now, reason } };
  return { countCovers, routes, closedAt: last?.open ? now : last?.closedAt };
}

function suspicion({ targets, lost, newlyLost }: BreakerCount, rules: ScopeRules): string | undefined {
  if (lost > 1 && lost > targets * MANY_SHARE) return `${lost} of ${targets} targets do not answer`;
  if (newlyLost < MANY_NEW) return undefined;
  return `${newlyLost} targets stopped answering within ${formatDuration(rules.policy.hungAfter)}`;
}
