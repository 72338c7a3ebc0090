import { type AlertKind, type AlertTarget, handleOf, holdCommands } from '../model/alert.ts';
import { groupBy, uniqueBy } from '../model/collections.ts';
import type { Cause, Heartbeat, Item } from '../model/heartbeat.ts';
import { toldOf } from '../model/link.ts';
import type { Policy, ScopeRules } from '../model/policy.ts';
import type { Power } from '../model/provider.ts';
import type { SinkFailure } from '../model/records.ts';
import { audienceOf, type BlockCode, identityOf, labelOf } from '../model/target.ts';
import { DAY, type Duration, formatDuration, formatInstant, HOUR, type Instant, MINUTE } from '../model/time.ts';
import { TRAITS } from './kinds.ts';
import { keepOffer } from './rules/objections.ts';
import { reasonFor } from './rules/reasons.ts';
import { stillBillsSince, whyNotWoken } from './stopped.ts';
import { chooseAction } from './units.ts';
import { isEnded, longestGap } from './window.ts';

/** Something that bills while it is neither seen busy nor ended. */
export interface Trouble {
  kind: AlertKind;
  cause: string;
  summary: string;
  /** When it became worth an alert. */
  since: Instant;
  target?: AlertTarget;
  /** For an alert that says what the target costs. */
  priced?: Pick<Heartbeat, 'scope' | 'target'>;
  power?: Power;
}

type Found = Omit<Trouble, 'target'> & { reasons: string[] };

const DEFAULT_PATIENCE = 20 * MINUTE;
const FLAPPING_RESTARTS = 3;
/** A review that is this old joins another's message, so that an owner's daily repeats grow together. */
const REPEAT_EARLY = 20 * HOUR;
/** Longer than a day, or the hold would put off no repeat. */
const SUGGESTED_HOLD = 3 * DAY;

const STANDSTILL = {
  quiet: 'Quiet: programs are still running but doing next to nothing. It bills until someone ends it.',
  stuck: 'Stuck: the GPUs read busy but nothing makes progress. It bills until someone ends it.',
};

/** How long each block may last before it is alerted. Someone chose those that last a day; the others are no fault. */
const QUIET_FOR: Partial<Record<BlockCode, Duration>> = {
  pause: DAY,
  protect: DAY,
  hold: DAY,
  keep: DAY,
  'working-hours': DAY,
  'dry-run': Infinity,
  'boot-grace': Infinity,
  'min-workers': Infinity,
  // These two have alerts of their own.
  breaker: Infinity,
  'unreadable-setting': Infinity,
};

export function troublesOf(item: Item, rules: ScopeRules, lastSweptAt: Instant, now: Instant): Trouble[] {
  if (item.type === 'target' && isEnded(item)) return [];
  const found = [
    ...decisionTroubles(item, rules),
    ...(item.type === 'target' && !item.decision.open ? sightTroubles(item, rules, lastSweptAt) : []),
  ];
  return found
    .filter(({ since }) => since <= now)
    .map(({ reasons, ...trouble }) => ({ ...trouble, target: mentionOf(item, reasons) }));
}

function mentionOf(item: Item, reasons: string[]): AlertTarget {
  if (item.type === 'group') return { ...identityOf(item.group), id: item.id, reasons };
  return { ...identityOf(item.target), group: item.target.group?.name, reasons };
}

function isLeftToOwner(cause: string, { onQuiet, onStuck }: Policy): cause is Extract<Cause, 'quiet' | 'stuck'> {
  return (cause === 'quiet' && onQuiet === 'alert') || (cause === 'stuck' && onStuck === 'alert');
}

/** Live work that has stood still for its window, and that only a person may end. A hold, a keep or `protect` is their answer. */
export function standstillOf(
  heartbeat: Heartbeat,
  rules: ScopeRules,
  command: string,
  now: Instant,
): Trouble | undefined {
  const { verdict, target, scope, observedAt, work, moreWork, workReason } = heartbeat;
  const { policy } = rules;
  if (!isLeftToOwner(verdict, policy) || isEnded(heartbeat) || heartbeat.decision.open) return undefined;
  const since = heartbeat.since + (verdict === 'quiet' ? policy.quietAfter : policy.stuckAfter);
  if (since > observedAt || now - observedAt > longestGap(rules)) return undefined;
  const notes = [
    target.group && `Ending it ends all of ${labelOf(target.group)}.`,
    rules.mode !== 'enforce' && 'Its scope is in dry-run, where reap is refused, so stop it as you usually would.',
  ].filter(Boolean);
  const reasons = [`${verdict} for ${formatDuration(observedAt - heartbeat.since)}`, ...heartbeat.reasons];
  return {
    kind: 'review',
    cause: verdict,
    summary: STANDSTILL[verdict],
    since,
    priced: { scope, target },
    target: {
      ...mentionOf(heartbeat, reasons),
      work,
      moreWork,
      workReason,
      note: notes.join(' ') || undefined,
      ...keepOffer(heartbeat, verdict, policy),
      told: toldOf(heartbeat, rules.mode === 'enforce' ? chooseAction(target, 'stop', policy).action : undefined),
      endWith: `${command} reap ${handleOf(target)} --force`,
      holdWith: holdCommands(command, target, now, SUGGESTED_HOLD),
    },
  };
}

/**
 * Whether it left the listing without being seen to end. No API can say that of a host that was taken out of its file,
 * so only its silence at the last look does.
 */
export function hasVanished({ goneAt, leftScope = false, target, contact }: Heartbeat): boolean {
  return goneAt !== undefined && (TRAITS[target.kind].static ? contact !== 'silent' : leftScope);
}

export function vanishedTrouble(heartbeat: Heartbeat): Trouble {
  const { verdict, observedAt, goneAt = observedAt } = heartbeat;
  const summary =
    'No longer selected by any scope, and may still bill. If that is not meant, check the tags, filters or hosts file.';
  const target = mentionOf(heartbeat, [`last seen ${verdict}, at ${formatInstant(observedAt)}`]);
  return { kind: 'blind', cause: 'left the scope', summary, since: goneAt, target };
}

/** Whether it has been stopped for `stoppedReviewAfter`. */
export function isLongStopped(heartbeat: Heartbeat, { policy }: ScopeRules, now: Instant): boolean {
  return (stillBillsSince(heartbeat) ?? Infinity) + policy.stoppedReviewAfter <= now;
}

/** Many keep a stopped machine on purpose, so a reminder is owed only once in each `stoppedReviewAfter`. */
export function nextReminder(last: Instant | undefined, { policy }: ScopeRules, now: Instant): Instant {
  return last !== undefined && now - last < policy.stoppedReviewAfter ? last : now;
}

/** A reminder stands for long enough to be tried again if a sink fails, and not long enough to be repeated. */
export function stoppedTrouble(heartbeat: Heartbeat, remindAt: Instant, now: Instant): Trouble | undefined {
  const { scope, target } = heartbeat;
  const at = stillBillsSince(heartbeat);
  if (at === undefined || now - remindAt >= REPEAT_EARLY) return undefined;
  const summary =
    'Stopped long ago, but disks and addresses still bill. Delete what you no longer need: lastcall will not.';
  const note = target.stillBills?.length ? `Still billing: ${target.stillBills.join(', ')}.` : undefined;
  const mention = { ...mentionOf(heartbeat, [`lastcall stopped it ${formatDuration(now - at)} ago`]), note };
  const priced = { scope, target };
  return { kind: 'review', cause: 'stopped', summary, since: remindAt, target: mention, priced, power: 'stopped' };
}

export function failedWakeTrouble(heartbeat: Heartbeat, rules: ScopeRules, now: Instant): Trouble | undefined {
  const failure = whyNotWoken(heartbeat, { rules, now });
  if (!failure) return undefined;
  const summary = 'Could not be started for working hours, and is still stopped.';
  const target = mentionOf(heartbeat, [failure.reason]);
  return { kind: 'review', cause: 'wake-failed', summary, since: failure.since, target };
}

/** It has no owner, so only the general sinks hear of it. */
export function sinkTrouble({ name, since, at, message }: SinkFailure): Trouble {
  const summary =
    'An alert sink has failed, so someone may be missing warnings. "lastcall doctor --send-test" tries it.';
  const target = { id: name, name, reasons: [`at ${formatInstant(at)}, ${message}`] };
  return { kind: 'review', cause: 'failing sink', summary, since, target };
}

/** What has been alerted under one cause. */
export interface Past {
  newest: Instant;
  toldAt(trouble: Trouble): Instant | undefined;
}

/**
 * Which troubles of one cause to tell of now: each when it is new, and then daily. Owners and teams are judged apart, so that
 * neither one's news nor one's dead sink repeats the alert to another. `isWhole` is false if the list was cut short.
 */
export function owedAmong(troubles: Trouble[], isWhole: boolean, past: Past, now: Instant): Trouble[] {
  const age = (trouble: Trouble) => now - (past.toldAt(trouble) ?? -Infinity);
  return [...groupBy(troubles, ({ target }) => audienceOf(target)).values()].flatMap((own) => {
    // In a list that is cut short, old troubles come into view as others are mended.
    const isUntoldNew = isWhole || own.every((trouble) => past.toldAt(trouble) === undefined);
    const isOwed = (trouble: Trouble) => {
      const hasJustBegun = trouble.since > past.newest;
      if (past.toldAt(trouble) === undefined) return isUntoldNew || hasJustBegun;
      return age(trouble) >= DAY || (hasJustBegun && trouble.kind !== 'review');
    };
    // A fault is shown in its whole extent, but nobody is asked twice in a day to review one target.
    return own.some(isOwed) ? own.filter((trouble) => trouble.kind !== 'review' || age(trouble) >= REPEAT_EARLY) : [];
  });
}

function decisionTroubles(item: Item, rules: ScopeRules): Found[] {
  const { open, blockedSince, blocks = [], intents = [], step, actAt } = item.decision;
  if (open) {
    const hookTime = open.members.some(({ hook }) => hook) ? (rules.beforeStop?.timeout ?? 0) : 0;
    const since = open.startedAt + (open.trouble === undefined ? hookTime + longestGap(rules) : 0);
    const reasons = [`the action began at ${formatInstant(open.startedAt)}`, open.trouble ?? 'it is not confirmed'];
    return [{ kind: 'blocked', cause: 'unconfirmed', summary: 'Not ended yet, and still billing.', since, reasons }];
  }
  // Such a unit is not due to be ended at all, and `standstillOf` tells of it.
  const standing = intents.filter(({ cause }) => isLeftToOwner(cause, rules.policy));
  if (standing.length > 0 && intents.every((intent) => intent.cause === 'idle' || standing.includes(intent))) return [];
  const all = uniqueBy([...blocks, ...intents.flatMap((intent) => intent.blocks ?? [])], ({ code }) => code);
  const isNotDueYet = intents.every(({ cause }) => reasonFor(cause)?.yieldsToHours);
  if (isNotDueYet && all.some(({ code }) => code === 'working-hours')) return [];
  const seen = item.type === 'target' ? item.reasons : [];
  const causes = [...groupBy(intents, ({ cause }) => cause)]
    .map(([cause, [{ id }, ...others]]) => {
      const more = others.length > 0 ? ` and ${others.length} more` : '';
      return item.type === 'group' ? `${cause}: ${id}${more}` : cause;
    })
    .join('; ');
  const blocked = all
    .filter(({ code }) => rules.mode === 'enforce' || code === 'alert-only')
    .map(({ code, message }): Found => {
      const since = (blockedSince ?? Infinity) + (QUIET_FOR[code] ?? 0);
      const summary = `Due to be ended, but blocked (${code}) and still billing.`;
      return { kind: 'blocked', cause: code, summary, since, reasons: [causes, ...seen, message] };
    });
  if (step !== 'warned' || actAt === undefined || blocked.some(({ since }) => since < Infinity)) return blocked;
  const reasons = [`the action was due at ${formatInstant(actAt)}`, ...all.map(({ message }) => message)];
  const summary = 'Warned, but the action has not happened. Still billing.';
  return [{ kind: 'blocked', cause: 'overdue', summary, since: actAt + longestGap(rules), reasons }];
}

function sightTroubles(heartbeat: Heartbeat, rules: ScopeRules, lastSweptAt: Instant): Found[] {
  const { target, verdict, reasons, notice, observedAt, firstSeenAt } = heartbeat;
  const { hungAfter, reviewAfter, bootGrace } = rules.policy;
  const patience = hungAfter === Infinity ? DEFAULT_PATIENCE : hungAfter;
  const found: Found[] = [];
  if (lastSweptAt - observedAt > longestGap(rules)) {
    const summary = 'Swept, but no check has finished for a while.';
    const since = observedAt + longestGap(rules);
    found.push({
      kind: 'blind',
      cause: 'starved',
      summary,
      since,
      reasons: [`last seen ${formatInstant(observedAt)}`],
    });
  }
  if (notice) {
    const kind = verdict === 'unknown' ? 'blind' : 'review';
    const summary = `Needs a look: ${notice.cause}.`;
    const { onlyReported, pricedBy } = TRAITS[target.kind];
    const priced = onlyReported && pricedBy === 'provider' ? { scope: heartbeat.scope, target } : undefined;
    found.push({ kind, cause: notice.cause, summary, since: notice.since, reasons: [notice.message], priced });
  } else if (verdict === 'unknown') {
    const cause = heartbeat.cause ?? 'unknown';
    const graceEnds = TRAITS[target.kind].machine && bootGrace < Infinity ? (target.startedAt ?? 0) + bootGrace : 0;
    const since = Math.max(heartbeat.since + patience, graceEnds);
    found.push({ kind: 'blind', cause, summary: `Cannot be seen (${cause}), and still billing.`, since, reasons });
  }
  if (verdict === 'hung' && hungAfter === Infinity) {
    const summary = 'Hung and still billing. With hungAfter: off, someone has to end it.';
    found.push({ kind: 'review', cause: 'hung', summary, since: heartbeat.since + patience, reasons });
  }
  const settled = heartbeat.decision.step === 'warned' || observedAt - heartbeat.since >= patience;
  if (heartbeat.restarts >= FLAPPING_RESTARTS && !settled) {
    const since = lastChance(heartbeat, rules.policy) + patience;
    const summary = 'Not seen busy for a long time, but the verdict never holds long enough to act on.';
    const quiet = `not seen busy since ${formatInstant(heartbeat.quietSince)}`;
    found.push({ kind: 'blind', cause: 'flapping', summary, since, reasons: [quiet, ...reasons] });
  }
  if (verdict === 'busy' && TRAITS[target.kind].machine && !target.settings.protect) {
    const since = Math.max((target.startedAt ?? firstSeenAt) + reviewAfter, firstSeenAt);
    const summary = `Running for over ${formatDuration(reviewAfter)}. Check the progress: a deadlocked job looks busy too.`;
    found.push({ kind: 'review', cause: 'long-running', summary, since, reasons });
  }
  const { unreadable = [] } = target.settings;
  if (unreadable.length > 0) {
    const summary = 'A lastcall setting cannot be read, so no action will be taken.';
    found.push({ kind: 'blocked', cause: 'unreadable-setting', summary, since: firstSeenAt, reasons: unreadable });
  }
  return found;
}

/** By when a verdict should have held for its window. A quiet stretch that did has been told of for the next day. */
function lastChance({ quietSince, timeline }: Heartbeat, { idleAfter, quietAfter }: Policy): Instant {
  const finite = (window: Duration) => (window === Infinity ? 0 : window);
  const chances = timeline.flatMap(([from, verdict], index) => {
    if (verdict !== 'quiet' || from < quietSince) return [];
    const [until = from] = timeline[index + 1] ?? [];
    return until - from >= quietAfter ? until + DAY : quietSince + finite(quietAfter);
  });
  return Math.max(quietSince + finite(idleAfter), ...chances);
}
