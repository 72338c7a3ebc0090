import type { AuditEntry } from '../model/audit.ts';
import { groupBy, uniqueBy } from '../model/collections.ts';
import type { Decision, Heartbeat, Step } from '../model/heartbeat.ts';
import { type Block, type BlockCode, DONE, identityOf, labelOf, type Target } from '../model/target.ts';
import { formatDuration, formatInstant, type Instant, MINUTE, SECOND } from '../model/time.ts';
import { nextFreeTime } from '../model/working-hours.ts';
import { TRAITS } from '../policy/kinds.ts';
import {
  holdKeys,
  keptUntil,
  ownerBlocks,
  reprievedUntil,
  resumeWith,
  scopeBlocks,
  type Situation,
} from '../policy/rules/objections.ts';
import { reasonFor } from '../policy/rules/reasons.ts';
import { isEnded } from '../policy/window.ts';
import type { Coverage, HistoryEntry, Pauses, Reply, TargetView } from './reply.ts';

type StoredIntent = NonNullable<Decision['intents']>[number];

export function isoTime(instant: Instant): string {
  return new Date(instant).toISOString();
}

export function optionalTime(instant: Instant | undefined): string | undefined {
  return instant === undefined || !Number.isFinite(instant) ? undefined : isoTime(instant);
}

export function utc(time: string | Instant): string {
  return `${formatInstant(new Date(time).getTime()).slice(0, 16).replace('T', ' ')} UTC`;
}

/** To the minute, once it is longer than one. */
export function roughly(duration: number): string {
  const unit = duration < MINUTE ? SECOND : MINUTE;
  return formatDuration(Math.round(duration / unit) * unit);
}

export const ago = (time: string, now: Instant) => `${roughly(now - Date.parse(time))} ago`;

/** A target that no check has written a heartbeat for. */
export function unobservedView(target: Target, scope: string, reason: string): TargetView {
  const { kind, group, place, orchestrator } = target;
  const alias = kind === 'instance' ? target.aliases?.[0] : undefined;
  const label = target.label ?? alias ?? target.name;
  const named = { ...identityOf(target), label, alias, scope, kind, group: group?.name, place, orchestrator };
  return {
    ...named,
    verdict: 'unknown',
    reasons: [reason],
    cause: 'not checked',
    step: 'watching',
    blockedBy: [],
    blocks: [],
  };
}

/** Mode, pause and holds are as they are now; the other blocks are as the last check left them. */
export function viewOf(heartbeat: Heartbeat, groupDecision: Decision | undefined, situation: Situation): TargetView {
  const { target, verdict, reasons, cause, readings } = heartbeat;
  const isGroups = heartbeat.decision.step === 'watching' && groupDecision !== undefined;
  const decision = isGroups ? groupDecision : heartbeat.decision;
  const intent = intentOf(heartbeat, decision);
  const step = stepOf(heartbeat, decision, intent, situation);
  const blocks = blocksOf(target, step === 'confirmed' ? undefined : intent, decision, situation);
  const holds = holdKeys(target).map((key) => situation.controls.holds.get(key)?.until ?? 0);
  const heldUntil = Math.max(target.settings.holdUntil ?? 0, ...holds);
  const keep = !isEnded(heartbeat) && situation.now < (heartbeat.keep?.until ?? 0) ? heartbeat.keep : undefined;
  return {
    ...unobservedView(target, heartbeat.scope, ''),
    verdict,
    ...(step === 'confirmed' && intent?.action
      ? { reasons: [`${DONE[intent.action]} by lastcall (${intent.cause})`], cause: undefined }
      : { reasons, cause }),
    step,
    blockedBy: [...new Set(blocks.map(({ code }) => code))],
    blocks,
    since: isoTime(heartbeat.since),
    observedAt: isoTime(heartbeat.observedAt),
    heldUntil: heldUntil > situation.now ? isoTime(heldUntil) : undefined,
    keptUntil: optionalTime(keep?.until),
    keptBy: keep?.by,
    intent: intent && {
      cause: intent.cause,
      action: intent.action,
      dueAt: optionalTime(intent.dueAt),
      ...timesOf(heartbeat, step, intent, decision, situation),
    },
    trouble: step === 'acting' ? decision.open?.trouble : undefined,
    lapsesAt: step === 'acting' ? optionalTime(decision.open?.lapsesAt) : undefined,
    goneAt: optionalTime(heartbeat.goneAt),
    readings,
    work: heartbeat.work?.map((each) => ({ ...each, since: isoTime(each.since) })),
    moreWork: heartbeat.moreWork,
    closes: heartbeat.closes,
  };
}

function intentOf({ id, firstSeenAt }: Heartbeat, { open, intents, confirmedAt }: Decision): StoredIntent | undefined {
  const member = open?.members.find(({ target }) => target.id === id);
  if (open) return member && { id, cause: member.cause, action: member.action, dueAt: open.startedAt };
  const isOfEarlierLife = confirmedAt !== undefined && confirmedAt < firstSeenAt;
  return isOfEarlierLife ? undefined : intents?.find((intent) => intent.id === id);
}

function stepOf(
  heartbeat: Heartbeat,
  decision: Decision,
  intent: StoredIntent | undefined,
  { controls }: Situation,
): Step {
  if (!intent) return heartbeat.decision.step;
  if (decision.open?.members.some(({ target, endedAt }) => target.id === heartbeat.id && endedAt !== undefined)) {
    return 'confirmed';
  }
  const isSpared = heartbeat.target.group?.pool && (intent.blocks !== undefined || intent.dueAt > heartbeat.observedAt);
  const isVoid = (decision.warning?.at ?? 0) < reprievedUntil(heartbeat.target, controls);
  return decision.step === 'warned' && (isSpared || isVoid) ? 'watching' : decision.step;
}

function blocksOf(target: Target, intent: StoredIntent | undefined, decision: Decision, situation: Situation): Block[] {
  const own = ownerBlocks(target, situation);
  if (!intent) return own.filter(({ code }) => code === 'unreadable-setting');
  const sharesBlocks = target.group !== undefined && !target.group.pool;
  const live: BlockCode[] = ['dry-run', 'pause', ...(sharesBlocks ? own.map(({ code }) => code) : (['hold'] as const))];
  const stored = [...(decision.blocks ?? []), ...(intent.blocks ?? [])].filter(({ code }) => !live.includes(code));
  return uniqueBy([...scopeBlocks(situation), ...own, ...stored], ({ message }) => message);
}

function timesOf(heartbeat: Heartbeat, step: Step, intent: StoredIntent, decision: Decision, situation: Situation) {
  const { target } = heartbeat;
  const { rules, controls, now } = situation;
  if (step === 'acting' || step === 'confirmed') return { actAt: isoTime(intent.dueAt) };
  if (step === 'warned') return { warnAt: optionalTime(decision.warning?.at), actAt: optionalTime(decision.actAt) };
  const wait = TRAITS[target.kind].machine ? rules.policy.warnFor : 0;
  const ripeAt = intent.cause === 'expired' ? intent.dueAt - wait : intent.dueAt;
  const earliest = Math.max(now, ripeAt, reprievedUntil(target, controls), keptUntil(heartbeat, intent.cause));
  const hours = reasonFor(intent.cause)?.yieldsToHours && rules.workingHours;
  const warnAt = nextFreeTime(hours, earliest, wait && wait + rules.interval);
  return { warnAt: optionalTime(warnAt), actAt: intent.action && optionalTime(warnAt + wait) };
}

/** The verdict, or what we did to it. A stopped host is still looked at, and its silence is no fault. */
export function stateOf({ step, verdict, intent }: Pick<TargetView, 'step' | 'verdict' | 'intent'>): string {
  if (step !== 'confirmed') return verdict;
  return Object.entries(DONE).find(([action]) => action === intent?.action)?.[1] ?? 'ended';
}

/** Each pause that lasts, with what it covers in words and the command that ends it. */
export function pausesIn({ paused, pausedScopes = [] }: Pauses) {
  const but = paused?.except?.length ? ` outside ${paused.except.join(', ')}` : '';
  return [
    ...(paused ? [{ ...paused, where: but, resume: resumeWith({}) }] : []),
    ...pausedScopes.map((pause) => ({ ...pause, where: ` in ${pause.scope ?? ''}`, resume: resumeWith(pause) })),
  ];
}

export function historyEntryOf({ id: _id, otherGroups: _others, at, gap, ...entry }: AuditEntry): HistoryEntry {
  return { at: isoTime(at), ...entry, label: entry.label ?? entry.name, gapSeconds: gap && Math.round(gap / SECOND) };
}

const EXAMPLES = 5;

/** How much of the fleet a scan saw. An `unknown` target is never ended, so it can bill forever. */
export function coverageOf({ targets = [], errors = [] }: Partial<Pick<Reply, 'targets' | 'errors'>>): Coverage {
  const unknown = targets.filter(({ verdict, step }) => verdict === 'unknown' && step !== 'confirmed');
  return {
    listed: targets.length,
    seen: targets.length - unknown.length,
    unseen: [...groupBy(unknown, ({ cause }) => cause ?? 'other')]
      .map(([cause, same]) => ({ cause, count: same.length, examples: same.slice(0, EXAMPLES).map(labelOf) }))
      .sort((one, other) => other.count - one.count),
    failedScopes: [...new Set(errors.map(({ scope }) => scope))].filter(Boolean),
  };
}
