// Which targets are decided together, and which of them are due. A lone target is a group of one.
import { uniqueBy } from '../model/collections.ts';
import type { Decision, GroupItem, Heartbeat, Item } from '../model/heartbeat.ts';
import type { Policy, Response } from '../model/policy.ts';
import { type Ability, type Action, type Block, fullName, type GroupRef, type Target } from '../model/target.ts';
import { DAY, type Instant } from '../model/time.ts';
import { cautionBlocks, ownerBlocks, type Situation, wantedBlocks } from './rules/objections.ts';
import { type Due, dueByExpiry, dueByVerdict, reasonFor } from './rules/reasons.ts';

export interface Unit extends Pick<GroupItem, 'restarts'> {
  id: string;
  group?: GroupRef;
  members: Heartbeat[];
  /** Targets that share another group with a member, however indirectly. They veto as members do, and are ended apart. */
  linked?: Heartbeat[];
  /** Members and linked targets that were listed but cannot be judged: outside the scope, or with no fresh evidence. */
  vetoes: Block[];
  decision: Decision;
}

export function unitOf(heartbeat: Heartbeat): Unit {
  return { id: heartbeat.id, members: [heartbeat], vetoes: [], decision: heartbeat.decision };
}

export function itemOf({ id, group, members, restarts, decision }: Unit, scope: string, now: Instant): Item {
  if (group) return { type: 'group', id, scope, observedAt: now, group, restarts, decision };
  const [member] = members;
  if (!member) throw new Error(`${id} has no heartbeat to write`);
  return { ...member, decision };
}

export function everyoneIn({ members, linked = [] }: Unit): Heartbeat[] {
  return [...members, ...linked];
}

export function isIn({ group }: Pick<Unit, 'group'>, target: Target): boolean {
  return group !== undefined && target.group?.id === group.id;
}

export function veto(member: Pick<Target, 'name' | 'label'>, why: string): Block {
  const name = fullName(member);
  return { code: 'group', message: `${name}, of the same group, ${why}` };
}

/** Starts windows anew where the group's own record says so, and forgets the entries that heartbeats have caught up with. */
export function withRestarts<U extends Unit>(unit: U, now: Instant): U {
  const { restarts = {} } = unit;
  const since = new Map(everyoneIn(unit).map((member) => [member.id, member.since]));
  const owed = Object.entries(restarts).filter(([id, at]) => (since.get(id) ?? now - DAY) < at);
  const restart = (member: Heartbeat) => restarted(member, restarts[member.id] ?? 0);
  return {
    ...unit,
    members: unit.members.map(restart),
    linked: unit.linked?.map(restart),
    restarts: owed.length > 0 ? Object.fromEntries(owed) : undefined,
  };
}

export function restarted(heartbeat: Heartbeat, at: Instant): Heartbeat {
  return { ...heartbeat, since: Math.max(heartbeat.since, Math.min(at, heartbeat.observedAt)) };
}

export interface Intent extends Due {
  action?: Action;
  note?: string;
  blocks: Block[];
}

export interface Selection {
  /** One for each member that will be due if nothing changes. */
  intents: Intent[];
  /** Those that it is time to warn of, unless `blocks` forbid. */
  chosen: Intent[];
  blocks: Block[];
  /** It is due, so a block leaves something billing for nothing. */
  overdue: boolean;
}

export function select(unit: Unit, situation: Situation): Selection {
  const pool = unit.group?.pool;
  if (pool) return selectFromPool(unit, pool.keep, situation);
  const byVerdict = togetherByVerdict(unit, situation);
  const byExpiry = togetherByExpiry(unit, situation);
  // Expiry leads, because new work does not reset its warning, but a blocked one must not hide an action that can happen.
  const ranked = byExpiry ? [byExpiry, byVerdict] : [byVerdict];
  return (
    ranked.find(({ chosen, blocks }) => chosen.length > 0 && blocks.length === 0) ??
    ranked.find(({ overdue }) => overdue) ??
    (byExpiry && byVerdict.intents.length === 0 ? byExpiry : byVerdict)
  );
}

function intentOf(due: Due, situation: Situation): Intent {
  const { target } = due.member;
  const { block, ...choice } = chooseAction(target, due.response, situation.rules.policy);
  const blocks = [...ownerBlocks(target, situation), ...cautionBlocks(due.member, due.cause, situation)];
  return { ...due, ...choice, blocks: block ? [...blocks, block] : blocks };
}

export function verdictDue(member: Heartbeat, { rules, controls }: Situation): Due | undefined {
  return dueByVerdict(member, rules.policy, controls.breaker?.closedAt);
}

function togetherByVerdict(unit: Unit, situation: Situation): Selection {
  const everyone = everyoneIn(unit);
  const all = everyone.flatMap((member) => verdictDue(member, situation) ?? []).map((due) => intentOf(due, situation));
  const linked = new Set(unit.linked);
  const intents = all.filter(({ member }) => !linked.has(member));
  if (intents.length === 0) return { intents, chosen: [], blocks: [], overdue: false };

  const intended = new Set(all.map(({ member }) => member));
  const spared = everyone.filter((member) => !intended.has(member));
  const keptWork = all.filter(({ cause, response }) => response === 'alert' && reasonFor(cause)?.endsWork);
  const vetoes = [
    ...spared.map(({ target, verdict }) => veto(target, `is ${reasonFor(verdict) ? 'never due' : verdict}`)),
    ...(keptWork.length < all.length ? keptWork : []).map(({ member }) => veto(member.target, `is ${member.verdict}`)),
  ];
  // A keep stands for the whole group, also when it lies on a member that has hung since.
  const keepable = all.find(({ cause }) => reasonFor(cause)?.yieldsToKeep);
  const keeps = all.flatMap(({ member, cause }) =>
    keepable && cause === 'hung' && member.keep
      ? { member, blocks: wantedBlocks(member, keepable.cause, situation) }
      : [],
  );
  const allRipe = all.every(({ ripe }) => ripe);
  // An idle head beside working nodes is how clusters run; a hung node beside them is not.
  const working = spared.some(({ verdict }) => verdict === 'busy');
  const sick = intents.some(({ ripe, cause }) => ripe && !reasonFor(cause)?.usualBesideWork);
  return {
    intents,
    chosen: allRipe && spared.length === 0 ? intents : [],
    blocks: sharedBlocks(unit, [...all, ...keeps], vetoes),
    overdue: working ? sick : allRipe,
  };
}

function togetherByExpiry(unit: Unit, situation: Situation): Selection | undefined {
  const [first] = unit.members
    .flatMap((member) => dueByExpiry(member, situation.rules.policy, situation.now) ?? [])
    .sort((one, other) => one.dueAt - other.dueAt);
  if (!first) return undefined;
  const intents = unit.members.map((member) => intentOf({ ...first, member }, situation));
  const linked = (unit.linked ?? []).map((member) => ({ member, blocks: ownerBlocks(member.target, situation) }));
  const blocks = sharedBlocks(unit, [...intents, ...linked], []);
  return { intents, chosen: first.ripe ? intents : [], blocks, overdue: first.ripe };
}

/** What blocks one member blocks them all. One block of each kind is enough to say why. */
function sharedBlocks(unit: Unit, intents: Pick<Intent, 'member' | 'blocks'>[], vetoes: Block[]): Block[] {
  const own = intents.flatMap(({ member, blocks }) =>
    unit.group
      ? blocks.map((block) => ({ ...block, message: `${fullName(member.target)}: ${block.message}` }))
      : blocks,
  );
  const all = [...own, ...vetoes, ...unit.vetoes];
  return unit.group ? uniqueBy(all, ({ code }) => code) : all;
}

function selectFromPool(unit: Unit, keep: number, situation: Situation): Selection {
  const all = unit.members.flatMap((member) => {
    const expiry = dueByExpiry(member, situation.rules.policy, situation.now);
    const byVerdict = verdictDue(member, situation);
    const due = expiry?.ripe ? expiry : (byVerdict ?? expiry);
    return due ? intentOf(due, situation) : [];
  });
  const expiring = new Set(all.filter(({ cause, ripe }) => cause === 'expired' && ripe).map(({ member }) => member));
  const isAlive = (member: Heartbeat) =>
    (member.verdict === 'busy' || member.verdict === 'idle') && !expiring.has(member);
  let spare = unit.members.filter(isAlive).length - keep;
  const kept: Block = { code: 'min-workers', message: `minWorkers keeps ${keep} running` };
  const intents = all
    .sort((one, other) => one.dueAt - other.dueAt || one.member.id.localeCompare(other.member.id))
    .map((intent) => {
      if (intent.cause !== 'idle' || intent.blocks.length > 0) return intent;
      return spare-- > 0 ? intent : { ...intent, blocks: [kept] };
    });
  const wasteful = intents.filter(({ ripe, blocks }) => ripe && !blocks.includes(kept));
  const free = wasteful.filter(({ blocks }) => blocks.length === 0);
  // Expiry leads here too, or each worker that fell idle would start its wait anew.
  const expired = free.filter(({ cause }) => cause === 'expired');
  const chosen = expired.length > 0 ? expired : free;
  return { intents, chosen, blocks: [], overdue: wasteful.length > 0 };
}

type Choice = { action: Action; note?: string; block?: undefined } | { action?: undefined; block: Block };

/** What a response comes to for one target. Nothing but `ifCannotStop` turns a stop into a terminate. */
export function chooseAction(target: Target, response: Response, policy: Policy): Choice {
  if (response === 'alert') {
    return { block: { code: 'alert-only', message: 'it is only alerted on, so someone has to end it' } };
  }
  const { stop, terminate } = target.abilities;
  if (response === 'terminate') return choiceOf(terminate);
  if ('block' in stop) {
    return choiceOf(stop.block.code === 'cannot-stop' && policy.ifCannotStop === 'terminate' ? terminate : stop);
  }
  if (!stop.wipesLocalDisks) return choiceOf(stop);
  if (policy.localDisks === 'discard') return { action: stop.action, note: 'Its instance storage will be wiped.' };
  const message = 'stopping would wipe its instance storage; set localDisks: discard to allow that';
  return { block: { code: 'local-disks', message } };
}

function choiceOf(ability: Ability): Choice {
  return 'block' in ability ? { block: ability.block } : { action: ability.action, note: ability.note };
}
