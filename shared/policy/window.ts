import type { Decision, Heartbeat, Item } from '../model/heartbeat.ts';
import type { Assessment } from '../model/observation.ts';
import type { ScopeRules } from '../model/policy.ts';
import type { Target } from '../model/target.ts';
import { type Duration, type Instant, SECOND } from '../model/time.ts';
import { TRAITS } from './kinds.ts';

/** Over a shorter stretch, the cost of our own login is too large a share of the counters. */
const SHORTEST_STRETCH = 30 * SECOND;
const CLOCK_SKEW = 5 * SECOND;
const TIMELINE_LENGTH = 24;

/** Time that nobody observed for longer than this is not idle time. */
export function longestGap(rules: ScopeRules): Duration {
  return 3 * rules.interval;
}

/** An observation from the future means that a clock went back; it must not silence the checks until then. */
export function observedSince(item: Item | undefined, issuedAt: Instant, now: Instant): boolean {
  return item !== undefined && item.observedAt > issuedAt && item.observedAt <= now + CLOCK_SKEW;
}

export function isEnded(heartbeat: Heartbeat): boolean {
  return heartbeat.goneAt !== undefined || heartbeat.decision.step === 'confirmed';
}

/** The heartbeat, if it is of the life that the provider now lists. */
export function ofSameLife(previous: Heartbeat | undefined, target: Target): Heartbeat | undefined {
  if (previous?.target.life !== target.life) return undefined;
  return isEnded(previous) && !TRAITS[target.kind].static ? undefined : previous;
}

export function pinnedKey(previous: Heartbeat | undefined, target: Target): string | undefined {
  return (TRAITS[target.kind].keepsHostKey ? previous : ofSameLife(previous, target))?.hostKey;
}

export function needsPair(previous: Heartbeat | undefined, target: Target, rules: ScopeRules, now: Instant): boolean {
  const evidence = ofSameLife(previous, target)?.evidence;
  return !evidence || now - evidence.at < SHORTEST_STRETCH || now - evidence.at > longestGap(rules);
}

/** A life that could not be read is not a new one. */
export function livesDiffer(one: string | undefined, other: string | undefined): boolean {
  return one !== undefined && other !== undefined && one !== other;
}

export interface Sighting {
  target: Target;
  assessment: Assessment;
  startedAt: Instant;
  endedAt: Instant;
  hostKey?: string;
}

/** The heartbeat after one more look. */
export function advance(previous: Heartbeat | undefined, sighting: Sighting, rules: ScopeRules): Heartbeat {
  const { target, assessment, endedAt: now } = sighting;
  const { verdict, notice } = assessment;
  const life = continuedLife(previous, sighting);
  const window = life && continuesWindow(life, sighting, rules) ? life : undefined;
  const quiet = verdict === 'busy' ? undefined : life;
  const wastes = verdict === 'idle' || verdict === 'hung';
  const timeline = previous?.timeline ?? [];
  return {
    type: 'target',
    id: target.id,
    scope: rules.name,
    target,
    observedAt: now,
    verdict,
    reasons: assessment.reasons,
    cause: assessment.cause,
    readings: assessment.readings,
    work: assessment.work,
    moreWork: assessment.moreWork,
    closes: assessment.closes,
    objections: assessment.objections ?? life?.objections,
    witnessed: assessment.witnessed,
    contact: assessment.contact,
    extraWait: assessment.extraWait,
    window: assessment.window,
    since: Math.min(now, assessment.since ?? window?.since ?? now),
    quietSince: quiet?.quietSince ?? now,
    restarts: quiet ? quiet.restarts + (window ? 0 : 1) : 0,
    firstSeenAt: life?.firstSeenAt ?? now,
    bootedAt: life?.bootedAt ?? assessment.bootedAt,
    answeredAt: assessment.contact === 'answered' ? now : life?.answeredAt,
    evidence: assessment.evidence
      ? { ...assessment.evidence, life: assessment.evidence.life ?? life?.evidence?.life, at: now }
      : life?.evidence,
    hostKey: pinnedKey(previous, target) ?? sighting.hostKey,
    notice: notice && { ...notice, since: life?.notice?.cause === notice.cause ? life.notice.since : now },
    timeline: life?.verdict === verdict ? timeline : [...timeline.slice(1 - TIMELINE_LENGTH), [now, verdict]],
    wasted: (previous?.wasted ?? 0) + (window && wastes ? Math.max(0, now - window.observedAt) : 0),
    decision: carriedDecision(previous, life),
  };
}

function continuedLife(previous: Heartbeat | undefined, { target, assessment }: Sighting): Heartbeat | undefined {
  const life = ofSameLife(previous, target);
  if (!life || livesDiffer(life.evidence?.life, assessment.evidence?.life)) return undefined;
  return isEnded(life) && isOn(assessment) ? undefined : life;
}

/** A stopped host accepts no connection, so one that stalls or turns us away is running again. */
function isOn({ contact, greeted = false }: Assessment): boolean {
  return greeted || contact === 'answered' || contact === 'stalled';
}

function continuesWindow(life: Heartbeat, { assessment, startedAt }: Sighting, rules: ScopeRules): boolean {
  const gap = startedAt - life.observedAt;
  return life.verdict === assessment.verdict && !assessment.restart && gap >= -CLOCK_SKEW && gap <= longestGap(rules);
}

/** An open action outlives a life: only the provider can say whether the new life is its result. */
function carriedDecision(previous: Heartbeat | undefined, life: Heartbeat | undefined): Decision {
  return previous && (life ?? previous.decision.open) ? previous.decision : { step: 'watching' };
}
