// How one more look changes a target's heartbeat.
import type { Heartbeat } from '../model/heartbeat.ts';
import type { Assessment } from '../model/observation.ts';
import type { ScopeRules } from '../model/policy.ts';
import type { Target } from '../model/target.ts';
import type { Instant } from '../model/time.ts';
import { inNewLife } from './lifecycle.ts';
import { spansAfter } from './spans.ts';
import { isBooting } from './stopped.ts';
import { CLOCK_SKEW, isEnded, livesDiffer, longestGap, ofSameLife, pinnedKey } from './window.ts';

const TIMELINE_LENGTH = 24;

export interface Sighting {
  target: Target;
  assessment: Assessment;
  startedAt: Instant;
  endedAt: Instant;
  hostKey?: string;
  isPatient?: boolean;
}

/** Nobody knows what it did while no sweep looked. */
function timelineUntil(now: Instant, previous: Heartbeat | undefined, rules: ScopeRules): Heartbeat['timeline'] {
  if (!previous) return [];
  const { timeline, observedAt, verdict } = previous;
  if (verdict === 'unknown' || now - observedAt <= longestGap(rules)) return timeline;
  return [...timeline.slice(1 - TIMELINE_LENGTH), [observedAt + rules.interval, 'unknown']];
}

/** The heartbeat after one more look. */
export function advance(previous: Heartbeat | undefined, sighting: Sighting, rules: ScopeRules): Heartbeat {
  const { target, assessment, endedAt: now } = sighting;
  const { verdict, notice } = assessment;
  const life = continuedLife(previous, sighting);
  const window = life && continuesWindow(life, sighting, rules) ? life : undefined;
  const quiet = verdict === 'busy' ? undefined : life;
  const wastes = verdict === 'idle' || verdict === 'hung';
  const timeline = timelineUntil(now, previous, rules);
  const next: Heartbeat = {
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
    workReason: assessment.workReason,
    closes: assessment.closes,
    objections: assessment.objections ?? life?.objections,
    keep: keepAfter(life?.keep, sighting),
    witnessed: assessment.witnessed,
    contact: assessment.contact,
    extraWait: assessment.extraWait,
    window: assessment.window,
    since: Math.min(now, assessment.since ?? window?.since ?? now),
    quietSince: quiet?.quietSince ?? now,
    restarts: quiet ? quiet.restarts + (window ? 0 : 1) : 0,
    firstSeenAt: life?.firstSeenAt ?? now,
    bootedAt: life?.bootedAt ?? assessment.bootedAt,
    // The provider may list a woken machine under its old life at first.
    wokenAt: life || (previous && isBooting(previous)) ? previous?.wokenAt : undefined,
    answeredAt: assessment.contact === 'answered' ? now : life?.answeredAt,
    routeWorked: routeHasWorked(previous, sighting),
    patientLookAt: sighting.isPatient ? now : window?.patientLookAt,
    evidence: assessment.evidence
      ? { ...assessment.evidence, life: assessment.evidence.life ?? life?.evidence?.life, at: now }
      : life?.evidence,
    hostKey: pinnedKey(previous, target) ?? sighting.hostKey,
    notice: notice && { ...notice, since: life?.notice?.cause === notice.cause ? life.notice.since : now },
    timeline:
      life && timeline.at(-1)?.[1] === verdict ? timeline : [...timeline.slice(1 - TIMELINE_LENGTH), [now, verdict]],
    wasted: (previous?.wasted ?? 0) + (window && wastes ? Math.max(0, now - window.observedAt) : 0),
    decision: life?.decision ?? inNewLife(previous?.decision),
  };
  return { ...next, ...spansAfter(previous, next, { life: life !== undefined, window: window !== undefined }, rules) };
}

/** An untouched file keeps the end that it was first given, so that neither clock can stretch it. */
function keepAfter(last: Heartbeat['keep'], { assessment: { keep }, endedAt }: Sighting): Heartbeat['keep'] {
  if (keep === null) return undefined;
  if (keep === undefined || keep.stamp === last?.stamp) return last;
  return { ...keep, noted: last?.by === keep.by && last.until > endedAt ? last.noted : undefined };
}

function continuedLife(previous: Heartbeat | undefined, { target, assessment }: Sighting): Heartbeat | undefined {
  const life = ofSameLife(previous, target);
  if (!life || livesDiffer(life.evidence?.life, assessment.evidence?.life)) return undefined;
  return isEnded(life) && isOn(assessment, life) ? undefined : life;
}

/** A stopped host accepts no connection. A refusal may come from a forwarder, but not one that follows silence. */
function isOn({ contact, greeted = false }: Assessment, before: Heartbeat): boolean {
  return (
    greeted || contact === 'answered' || contact === 'stalled' || (contact === 'refused' && before.contact === 'silent')
  );
}

function continuesWindow(life: Heartbeat, { assessment, startedAt }: Sighting, rules: ScopeRules): boolean {
  const gap = startedAt - life.observedAt;
  const isSame = life.verdict === assessment.verdict && !life.outdated;
  return isSame && !assessment.restart && gap >= -CLOCK_SKEW && gap <= longestGap(rules);
}

/** It outlives a life, since the way to a machine does not change when it boots. */
function routeHasWorked(previous: Heartbeat | undefined, { target, assessment }: Sighting): true | undefined {
  const workedBefore = previous?.target.route === target.route && previous?.routeWorked === true;
  return assessment.contact === 'answered' || workedBefore || undefined;
}
