import type { Cause, Heartbeat } from '../model/heartbeat.ts';
import type { ScopeRules } from '../model/policy.ts';
import type { Breaker, Records, Reprieve } from '../model/records.ts';
import type { Block, GroupRef, Target } from '../model/target.ts';
import { formatDuration, formatInstant, type Instant } from '../model/time.ts';
import { TRAITS } from './kinds.ts';
import { relaunchBlock } from './relaunch.ts';

/** What operators and the sweep have recorded that bears on an action. */
export interface Controls {
  pause?: Reprieve;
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

export function lasts(reprieve: Reprieve | undefined, now: Instant): reprieve is Reprieve {
  return reprieve !== undefined && now < (reprieve.until ?? Infinity);
}

/** Mode and pause. Nothing overrides them. */
export function scopeBlocks({ rules, controls, now }: Situation): Block[] {
  const blocks: Block[] = [];
  if (rules.mode !== 'enforce') {
    blocks.push({ code: 'dry-run', message: `scope ${rules.name} is in dry-run; set mode: enforce to arm it` });
  }
  if (lasts(controls.pause, now)) {
    blocks.push({ code: 'pause', message: `lastcall is paused${signed(controls.pause)}; run: lastcall resume` });
  }
  return blocks;
}

/** Protect, hold and settings that might have meant either. Nothing overrides them. */
export function ownerBlocks(target: Target, { controls, now }: Situation): Block[] {
  const { protect, holdUntil, unreadable = [] } = target.settings;
  const blocks: Block[] = [];
  if (protect) blocks.push({ code: 'protect', message: 'it is marked protect' });
  for (const hold of [...recordedHolds(target, controls), { since: 0, until: holdUntil ?? 0 }]) {
    if (!lasts(hold, now)) continue;
    const until = hold.until === undefined ? '' : ` until ${formatInstant(hold.until)}`;
    blocks.push({ code: 'hold', message: `it is held${until}${signed(hold)}` });
  }
  return [...blocks, ...unreadable.map((message): Block => ({ code: 'unreadable-setting', message }))];
}

/** Doubts about our own judgement. An operator's `reap` overrides them. */
export function cautionBlocks(member: Heartbeat, cause: Cause, { rules, controls, now }: Situation): Block[] {
  const blocks = [...(member.objections ?? [])];
  if (cause === 'reap') return blocks;
  const { target } = member;
  if (cause === 'hung' && controls.breaker?.open) {
    blocks.push({ code: 'breaker', message: `the breaker is open: ${controls.breaker.open.reason}` });
  }
  const { bootGrace } = rules.policy;
  const age = now - Math.max(target.startedAt ?? -Infinity, member.bootedAt ?? -Infinity);
  if ((cause === 'idle' || cause === 'hung') && TRAITS[target.kind].machine && Math.max(0, age) < bootGrace) {
    blocks.push({ code: 'boot-grace', message: `it started less than ${formatDuration(bootGrace)} ago` });
  }
  const relaunch = target.fleet && relaunchBlock(target.fleet, controls.fleets.get(target.fleet.id), now);
  return relaunch ? [...blocks, relaunch] : blocks;
}

/** A hang may be the first sign of our own blindness, so the rest of the scope must have been looked at since. */
export function uncountedHangBlocks(member: Heartbeat, cause: Cause, { controls }: Situation): Block[] {
  if (cause !== 'hung' || (controls.breaker?.countCovers ?? 0) > member.since) return [];
  return [{ code: 'breaker', message: 'no whole sweep has been counted since the hang began' }];
}

/** The end of the last hold or pause. A warning from before it no longer counts. */
export function reprievedUntil(target: Target, controls: Controls): Instant {
  const recorded = [controls.pause, ...recordedHolds(target, controls)];
  const ends = recorded.map((reprieve) => (reprieve ? (reprieve.until ?? Infinity) : 0));
  return Math.max(target.settings.holdUntil ?? 0, ...ends);
}

/** The ids that a hold on this target can be recorded under. */
export function holdKeys(target: { id: string; group?: GroupRef }): string[] {
  return target.group ? [target.id, target.group.id] : [target.id];
}

function recordedHolds(target: Target, controls: Controls): Reprieve[] {
  return holdKeys(target).flatMap((key) => controls.holds.get(key) ?? []);
}

function signed({ by, reason }: Reprieve): string {
  return `${by ? ` by ${by}` : ''}${reason ? ` (${reason})` : ''}`;
}
