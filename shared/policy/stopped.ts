// What lastcall has stopped, which is all that it may start.
import type { Heartbeat } from '../model/heartbeat.ts';
import type { Reread } from '../model/provider.ts';
import { DAY, type Instant, MINUTE } from '../model/time.ts';
import { workingSpan } from '../model/working-hours.ts';
import { TRAITS } from './kinds.ts';
import type { Situation } from './rules/objections.ts';

/** A cloud can accept a start and then fall back to stopped, within about this time. */
const LONGEST_FALSE_START = 15 * MINUTE;
/** A listing can show a stopped machine as running for some minutes. */
const LONGEST_LAG = 15 * MINUTE;
const BOOT_TIME = 5 * MINUTE;
const BETWEEN_TRIES = 15 * MINUTE;

/** When lastcall stopped it, if it is still stopped for all that is known. */
export function stoppedAt(heartbeat: Heartbeat): Instant | undefined {
  const { decision, stopEndedAt, wokenAt = -Infinity, observedAt, goneAt, leftScope } = heartbeat;
  if (stopEndedAt !== undefined) return undefined;
  if (decision.step === 'confirmed') return decision.intents?.[0]?.action === 'stop' ? decision.confirmedAt : undefined;
  return isBooting(heartbeat) && !leftScope && observedAt - wokenAt < LONGEST_FALSE_START ? goneAt : undefined;
}

/** The same for all but a static host, which no API can start or read. */
const startableSince = (heartbeat: Heartbeat) =>
  TRAITS[heartbeat.target.kind].static ? undefined : stoppedAt(heartbeat);

/** The same for a cloud's machine, whose disks and addresses go on billing. */
export function stillBillsSince(heartbeat: Heartbeat): Instant | undefined {
  return TRAITS[heartbeat.target.kind].billsWhileStopped ? stoppedAt(heartbeat) : undefined;
}

/** Whether a look at a machine that lastcall has just stopped shows only that the listing lags: no new start, and no answer. */
export function listingLags(previous: Heartbeat, { target, verdict, contact, observedAt }: Heartbeat): boolean {
  const at = startableSince(previous);
  const { life, startedAt = 0 } = previous.target;
  const isOldLife = target.life === life || (target.startedAt ?? Infinity) < startedAt;
  const isSilent = contact !== 'answered' && (verdict === 'unknown' || verdict === 'hung');
  return at !== undefined && observedAt - at < LONGEST_LAG && isOldLife && isSilent;
}

/** It was woken, and no check has had an answer from it since. */
export const isBooting = ({ wokenAt, answeredAt }: Heartbeat) => wokenAt !== undefined && answeredAt === undefined;

export const releasedShare = ({ released }: Pick<Heartbeat, 'released'>) => released?.at(-1)?.[1] ?? 0;

/**
 * No listing shows a stopped machine, so it is read again daily. That also keeps its heartbeat from expiring. A paused
 * workload's nodes usually go soon, and its saving starts when that is seen.
 */
export function isOwedReread(heartbeat: Heartbeat, now: Instant): boolean {
  const at = startableSince(heartbeat);
  if (at === undefined) return false;
  const awaitsNodes = (heartbeat.target.gpus ?? 0) > 0 && releasedShare(heartbeat) < 1;
  const wait = awaitsNodes ? Math.min(DAY, Math.max(10 * MINUTE, (now - at) / 10)) : DAY;
  return now - (heartbeat.stillStoppedAt ?? at) >= wait;
}

/** After it has been read again, and is not running in its scope. */
export function afterReread(heartbeat: Heartbeat, answer: Reread, now: Instant): Heartbeat {
  if (answer.state !== 'gone' || !answer.stopped || answer.byOthers) return { ...heartbeat, stopEndedAt: now };
  const { released: share = 0 } = answer;
  const { released = [] } = heartbeat;
  return {
    ...heartbeat,
    stillStoppedAt: now,
    ...(share > releasedShare(heartbeat) && { released: [...released, [now, share]] }),
  };
}

type Moment = Pick<Situation, 'rules' | 'now'>;

const leadOf = ({ rules }: Moment) => rules.interval + BOOT_TIME;

/** The start of the working hours to wake for, from the last sweep that leaves time to boot before them. */
export function openingOf(moment: Moment): Instant | undefined {
  const { workingHours, mode } = moment.rules;
  if (!workingHours?.wake || mode !== 'enforce') return undefined;
  return workingSpan(workingHours, moment.now, leadOf(moment))?.start;
}

/** Once for each opening. A reap, an expiry or a deadline that has passed is somebody's decision that it should be off. */
export function isDueToWake(heartbeat: Heartbeat, moment: Moment): boolean {
  const { target, decision, wokenAt = -Infinity, wakeFailedAt = -Infinity } = heartbeat;
  const at = startableSince(heartbeat);
  const opening = at === undefined ? undefined : openingOf(moment);
  if (at === undefined || opening === undefined) return false;
  if ((target.settings.deadline ?? Infinity) <= Math.max(opening, moment.now)) return false;
  const { cause, dueAt: beganAt = at } = (decision.step === 'confirmed' && decision.intents?.[0]) || {};
  const isNew = beganAt < opening && wokenAt < opening - leadOf(moment);
  return isNew && cause !== 'reap' && cause !== 'expired' && moment.now - wakeFailedAt >= BETWEEN_TRIES;
}

/** Why it is still stopped, if it was to be started for the present working hours. */
export function whyNotWoken(heartbeat: Heartbeat, moment: Moment): { since: Instant; reason: string } | undefined {
  const { goneAt, wokenAt = -Infinity, wakeFailedAt = -Infinity, wakeFailure = 'the start failed' } = heartbeat;
  const opening = stoppedAt(heartbeat) === undefined ? undefined : openingOf(moment);
  if (opening === undefined) return undefined;
  const since = opening - leadOf(moment);
  if (wakeFailedAt >= since) return { since, reason: wakeFailure };
  const fellBack = wokenAt >= since && goneAt !== undefined && isBooting(heartbeat);
  return fellBack ? { since, reason: 'it was started, and fell back to stopped' } : undefined;
}
