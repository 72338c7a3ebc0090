// Every objection to an action, each with its code and wording. The plan, a retry and the gate all ask these lists.
import type { AlertTarget } from '../../model/alert.ts';
import type { Cause, Heartbeat } from '../../model/heartbeat.ts';
import type { Keep } from '../../model/observation.ts';
import type { Policy, ScopeRules } from '../../model/policy.ts';
import type { Breaker, Pause, Records, Reprieve, Spend } from '../../model/records.ts';
import { type Block, type BlockCode, type FleetRef, groupsOf, type Target } from '../../model/target.ts';
import {
  DAY,
  type Duration,
  formatDuration,
  formatInstant,
  HOUR,
  type Instant,
  MINUTE,
  SECOND,
} from '../../model/time.ts';
import { workingSpan } from '../../model/working-hours.ts';
import { isUnexplainedStall } from '../breaker.ts';
import { TRAITS } from '../kinds.ts';
import { reasonFor } from './reasons.ts';

/** What operators and the sweep have recorded that bears on an action. */
export interface Controls {
  /** Of those that bind the scope, the one that ends last. */
  pause?: Pause;
  /** By target or group id. */
  holds: ReadonlyMap<string, Reprieve>;
  breaker?: Breaker;
  /** By fleet id. */
  fleets: ReadonlyMap<string, Records['fleet']>;
}

export const NO_CONTROLS: Controls = { holds: new Map(), fleets: new Map() };

export interface Situation {
  rules: ScopeRules;
  controls: Controls;
  now: Instant;
}

/** `says` gives one sentence for each way in which it applies. */
interface Objection<Subject> {
  code: BlockCode;
  says: (situation: Situation, subject: Subject) => string | string[] | false | undefined;
}

interface Judgement {
  member: Heartbeat;
  cause: Cause;
}

/** Nothing overrides these. */
const OF_THE_SCOPE: Objection<undefined>[] = [
  {
    code: 'dry-run',
    says: ({ rules }) => rules.mode !== 'enforce' && `scope ${rules.name} is in dry-run; set mode: enforce to arm it`,
  },
  { code: 'pause', says: ({ controls, now }) => lasts(controls.pause, now) && pausedBy(controls.pause) },
];

/** Nor these. */
const OF_THE_OWNER: Objection<Target>[] = [
  { code: 'protect', says: (_, { settings }) => settings.protect && 'it is marked protect' },
  {
    code: 'hold',
    says: ({ controls, now }, target) =>
      holdsOn(target, controls)
        .filter((hold) => lasts(hold, now))
        .map(
          (hold) => `it is held${hold.until === undefined ? '' : ` until ${formatInstant(hold.until)}`}${signed(hold)}`,
        ),
  },
  // It might have meant either of those.
  { code: 'unreadable-setting', says: (_, { settings }) => settings.unreadable },
];

/** Someone may want it soon. These stand only against the causes that yield to them, so never against a `reap`. */
const STILL_WANTED: Objection<Judgement & { ahead?: Duration }>[] = [
  {
    code: 'keep',
    says: ({ now }, { member: { keep }, cause }) => keep && now < keptUntil({ keep }, cause) && `it is ${keptBy(keep)}`,
  },
  {
    code: 'working-hours',
    says({ rules, now }, { cause, ahead }) {
      const span = reasonFor(cause)?.yieldsToHours && workingSpan(rules.workingHours, now, ahead);
      const begins = span && span.start > now ? ` begin at ${formatInstant(span.start)} and` : '';
      return span && `working hours${begins} last until ${formatInstant(span.end)}`;
    },
  },
];

/** Doubts about our own judgement. An operator's `reap` overrides them. */
const DOUBTS: Objection<Judgement>[] = [
  {
    code: 'breaker',
    says: ({ controls: { breaker } }, { cause }) =>
      cause === 'hung' && breaker?.open && `the breaker is open: ${breaker.open.reason}`,
  },
  {
    code: 'boot-grace',
    says({ rules, now }, { member: { target, bootedAt, wokenAt }, cause }) {
      const { bootGrace } = rules.policy;
      const age = now - Math.max(target.startedAt ?? -Infinity, bootedAt ?? -Infinity, wokenAt ?? -Infinity);
      const isNew = TRAITS[target.kind].machine && Math.max(0, age) < bootGrace;
      return isNew && reasonFor(cause)?.sparesNewMachines && `it started less than ${formatDuration(bootGrace)} ago`;
    },
  },
  {
    code: 'relaunch',
    says: ({ controls, now }, { member: { target } }) =>
      target.fleet && relaunchBlock(target.fleet, controls.fleets.get(target.fleet.id), now)?.message,
  },
];

/** A hang may be the first sign of our own blindness. The next count settles these, so they hold up no warning. */
const UNCOUNTED_HANGS: Objection<Heartbeat>[] = [
  {
    code: 'breaker',
    says: ({ controls }, { since }) =>
      (controls.breaker?.countCovers ?? 0) <= since && 'no whole sweep has been counted since the hang began',
  },
  {
    code: 'breaker',
    says: ({ controls }, member) =>
      isUnexplainedStall(member) &&
      !controls.breaker?.routes?.includes(member.target.route ?? '') &&
      'the route to it has never been seen to work',
  },
];

function raise<Subject>(objections: Objection<Subject>[], situation: Situation, subject: Subject): Block[] {
  return objections.flatMap(({ code, says }) =>
    [says(situation, subject)].flat().flatMap((message) => (message ? { code, message } : [])),
  );
}

export function scopeBlocks(situation: Situation): Block[] {
  return raise(OF_THE_SCOPE, situation, undefined);
}

export function ownerBlocks(target: Target, situation: Situation): Block[] {
  return raise(OF_THE_OWNER, situation, target);
}

/** With `ahead`, also the working hours that begin within that time. */
export function wantedBlocks(member: Heartbeat, cause: Cause, situation: Situation, ahead?: Duration): Block[] {
  return raise(STILL_WANTED, situation, { member, cause, ahead });
}

/** The end of its last keep, if that stands against the cause. A warning from before it no longer counts. */
export function keptUntil({ keep }: Pick<Heartbeat, 'keep'>, cause: Cause): Instant {
  return keep && reasonFor(cause)?.yieldsToKeep ? keep.until : 0;
}

/** For an alert. Each user gets a file of their own, since nobody may touch another's in /tmp. */
export function keepOffer(seen: Heartbeat, cause: Cause, policy: Policy): Pick<AlertTarget, 'keepWith' | 'keepFor'> {
  const keepFor = Math.min(policy.keepFor, policy.maxKeep);
  const { machine, reachedByApi } = TRAITS[seen.target.kind];
  const isProbed = seen.contact === 'answered' && (!reachedByApi || seen.work !== undefined);
  const wouldWork = machine && isProbed && reasonFor(cause)?.yieldsToKeep;
  return wouldWork && keepFor > 0 ? { keepWith: 'touch /tmp/lastcall-keep-$USER', keepFor } : {};
}

export function keptBy({ by, until, note }: Keep): string {
  return `kept from inside by ${by} until ${formatInstant(until)}${note ? ` (${note})` : ''}`;
}

/** What the look itself found against the action, and our doubts. */
export function cautionBlocks(member: Heartbeat, cause: Cause, situation: Situation): Block[] {
  const doubts = cause === 'reap' ? [] : raise(DOUBTS, situation, { member, cause });
  return [...(member.objections ?? []), ...wantedBlocks(member, cause, situation), ...doubts];
}

export function uncountedHangBlocks(member: Heartbeat, cause: Cause, situation: Situation): Block[] {
  return cause === 'hung' ? raise(UNCOUNTED_HANGS, situation, member) : [];
}

export function lasts(reprieve: Reprieve | undefined, now: Instant): reprieve is Reprieve {
  return reprieve !== undefined && now < (reprieve.until ?? Infinity);
}

/** The end of the last hold or pause. A warning from before it no longer counts. */
export function reprievedUntil(target: Target, controls: Controls): Instant {
  const reprieves = [controls.pause, ...holdsOn(target, controls)];
  return Math.max(...reprieves.map((reprieve) => (reprieve ? (reprieve.until ?? Infinity) : 0)));
}

/** The ids that a hold on this target can be recorded under. */
export function holdKeys(target: Target): string[] {
  const { id, lastingId, heldWith = [] } = target;
  return [id, ...(lastingId ? [lastingId] : []), ...groupsOf(target).map((group) => group.id), ...heldWith];
}

function holdsOn(target: Target, controls: Controls): Reprieve[] {
  const recorded = holdKeys(target).flatMap((key) => controls.holds.get(key) ?? []);
  return [...recorded, { since: 0, until: target.settings.holdUntil ?? 0 }];
}

export const binds = ({ scope, except = [] }: Pause, name: string) =>
  (scope ?? name) === name && !except.includes(name);

export function pausedBy(pause: Pause): string {
  return `${pause.scope ? `scope ${pause.scope}` : 'lastcall'} is paused${signed(pause)}; run: ${resumeWith(pause)}`;
}

export const resumeWith = ({ scope }: Pick<Pause, 'scope'>) => `lastcall resume${scope ? ` --scope ${scope}` : ''}`;

export function signed({ by, reason }: Pick<Reprieve, 'by' | 'reason'>): string {
  return `${by ? ` by ${by}` : ''}${reason ? ` (${reason})` : ''}`;
}

type Fleet = Records['fleet'];

const SOON = 30 * MINUTE;
/** Providers report start times in whole seconds. */
const ROUNDING = SECOND;
const KEPT_ENDS = 100;

export function withEnd(fleet: Fleet | undefined, at: Instant): Fleet | undefined {
  const recent = (fleet?.ends ?? []).filter((end) => at - end.at < DAY);
  return recent.some((end) => end.at === at) ? undefined : { ends: [...recent.slice(1 - KEPT_ENDS), { at }] };
}

/** Marks the last end before a new member started, if it was recent. Many members after one end count once. */
export function withRegain(fleet: Fleet | undefined, startedAt: Instant): Fleet | undefined {
  const last = fleet?.ends.findLast((end) => end.at < startedAt + ROUNDING);
  if (!fleet || !last || last.regained || startedAt - last.at > SOON) return undefined;
  return { ends: fleet.ends.map((end) => (end === last ? { ...end, regained: true } : end)) };
}

/** What comes back after a wake is no orchestrator's doing, so the ends that still wait for a regain are dropped. */
export function withWake(fleet: Fleet | undefined): Fleet | undefined {
  return fleet && { ends: fleet.ends.filter(({ regained }) => regained) };
}

export function relaunchBlock(ref: FleetRef, fleet: Fleet | undefined, now: Instant): Block | undefined {
  const regains = fleet?.ends.filter((end) => end.regained && now - end.at < DAY).length ?? 0;
  if (regains < 2) return undefined;
  const message = `twice in a day a member came back soon after one was ended, so it is being relaunched; run: ${ref.command}`;
  return { code: 'relaunch', message };
}

/**
 * The last hour's actions with this one among them, or `undefined` if it does not fit. A set of ids, so that a retried
 * write or action is paid for once. A group larger than the whole budget passes when nothing else has been spent.
 */
export function spend(spent: Spend[], action: Spend, limit: number): Spend[] | undefined {
  const recent = spent.filter(({ at }) => action.at - at < HOUR);
  const others = recent.filter(({ id }) => id !== action.id);
  const paid = recent.find(({ id }) => id === action.id);
  // The hour runs from the latest attempt, since that may be the one that ends the target.
  if (paid && paid.cost >= action.cost) return [...others, { ...paid, at: Math.max(paid.at, action.at) }];
  const used = others.reduce((sum, { cost }) => sum + cost, 0);
  const fits = used + action.cost <= limit || (used === 0 && limit > 0);
  return fits ? [...others, action] : undefined;
}
