// Whether a target is still what an alert described. A link gives up only that.
import type { Heartbeat } from '../model/heartbeat.ts';
import { programsOn, type Told } from '../model/link.ts';
import { digest } from '../model/text.ts';
import { reasonFor } from './rules/reasons.ts';

/** A reboot that only a look reveals shows as a later first sight. */
export function isLifeTold({ target, firstSeenAt }: Heartbeat, { life, seenAt }: Told): boolean {
  return digest(target.life) === life && firstSeenAt <= seenAt;
}

/** Why a link may not end it, in words that follow its name. */
export function changeSince(told: Told, member: Heartbeat): string | undefined {
  const { verdict, since, work = [] } = member;
  if (!isLifeTold(member, told)) return 'has been restarted since the message';
  // Nothing would be interrupted.
  if (verdict === 'idle') return undefined;
  if (!reasonFor(verdict) || verdict !== told.state?.verdict) return `is ${verdict} now`;
  if (since > told.seenAt) return `has not been ${verdict} all the time since the message`;
  const hasNewWork = programsOn(member) > told.state.programs || work.some((each) => each.since > told.seenAt);
  return hasNewWork ? 'runs a program that the message did not name' : undefined;
}
