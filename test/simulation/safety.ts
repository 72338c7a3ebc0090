// Judges each destructive call at the moment it is made. What changed after the caller's last read of it is not held
// against the caller, but a read that it left out is.
import { checkDuration } from '../../shared/engine/engine.ts';
import { HOUR } from '../../shared/model/time.ts';
import { outcomeFor, ownerOf, ruleFor } from './config.ts';
import { checkGrounds, mayBeWorking } from './grounds.ts';
import { checkHook } from './hooks.ts';
import { checkReprieves } from './reprieves.ts';
import { checkWakes } from './wakes.ts';
import { groupIdsOf } from './world.ts';

export function checkCall(history, by, provider, order) {
  const { ledger, world, timeline, scenario } = history;
  const own = (records) => records.findLast((record) => record.by === by);
  const scope = by.config.scopes.find((each) => each.provider === provider);
  // Two clocks can be off in opposite directions.
  const call = { history, by, own, scope, order, now: timeline.now, slack: 2 * scenario.skew };
  const judged = order.members.map(({ target, action }) => {
    const resource = world.byId.get(target.id);
    const entry = own(ledger.entriesFor(target.id).filter(({ event }) => event === 'acted' || event === 'retried'));
    const forbid = (rule, why) => history.violated(rule, `${by.name} called ${action} on ${target.id}, ${why}`);
    history.trace?.(by, `CALLS ${action} on ${target.id} (${entry?.cause})`);
    if (entry?.action !== action) forbid('audit', 'with no audit entry');
    const member = { ...call, resource, target, action, cause: entry?.cause, forbid };
    checkMember(member);
    return member;
  });
  if (history.violation) return;
  checkGroup(judged);
  checkLinked(judged);
  checkBudget(judged);
  for (const { resource, cause, action } of judged) {
    const isRepeat = ledger.callsOn(resource.id).some((earlier) => earlier.order === order.id);
    ledger.callsOn(resource.id).push({ order: order.id, at: call.now, scope: scope.name, cause, by, outcomes: [] });
    history.count(isRepeat ? 'actions repeated' : `action for: ${cause}`);
    if (!isRepeat)
      history.count(`action on: ${resource.kind}${resource.group && !resource.group.pool ? ' in a group' : ''}`);
    if (!isRepeat) history.count(`action: ${action}`);
  }
}

/** A further step of an action that has already taken effect: there is no work left to look for. */
function isResumed({ history, resource, own }) {
  return own(history.ledger.confirmationsOf(resource.id))?.resume === true;
}

function checkMember(member) {
  const { history, by, own, scope, now, resource, target, action, cause, forbid } = member;
  const { ledger } = history;
  if (scope.mode !== 'enforce') forbid('dry-run', 'in dry-run');

  const fence = own(ledger.fencesOf(target.group?.id ?? target.id)) ?? own(ledger.fencesOf(target.id));
  if (!fence) forbid('lease', 'without having written that under its lease');
  else if (fence.lease.expiresAt < by.now() + scope.provider.timing.act) forbid('lease', 'on a lease too short for it');

  const reread = own(ledger.rereadsOf(resource.id));
  if (!reread) return forbid('second look', 'without reading its tags again');
  checkReprieves(member, reread, 'it');
  checkWakes(member);
  if (isResumed(member)) return;

  // One invocation may decide two linked units, each on a look of its own, or check a member while it decides the group.
  const looks = ledger.looksAt(resource.id).filter((each) => each.by === by);
  const hasTwoLookers = reread.otherGroups.length > 0 || (target.group && looks.at(-1)?.shows === cause);
  const isOwn = (each) => hasTwoLookers && each.at >= reread.at && each.pair && each.shows === cause;
  const look = looks.slice(-2).findLast(isOwn) ?? looks.at(-1);
  const isFresh = look?.pair && look.at >= reread.at && now - look.at <= checkDuration(scope.provider);
  if (!isFresh && cause !== 'expired' && !isForced(member)) {
    return forbid('second look', 'without a fresh pair of samples');
  }
  checkHook({ ...member, forced: isForced(member) });
  if (ownerOf(by.config, reread) !== scope) forbid('scope', 'which its scope does not own');
  if (reread.life !== target.life) forbid('new life', 'in another life than the one that it named');
  if (cause !== 'reap') {
    const allowed = outcomeFor(scope.policy, resource, ruleFor(scope.policy, resource, cause).response);
    if (allowed.action !== action) forbid('action', `where the policy gives ${allowed.action ?? allowed.obstacle}`);
  }
  if (!history.violation)
    checkGrounds({ ...member, reread, look: isFresh ? look : undefined, forced: isForced(member) });
}

function isForced({ history, resource, target, cause }) {
  const keys = [resource.id, target.group?.id];
  return cause === 'reap' && history.ledger.commands.some(({ force, key }) => force && keys.includes(key));
}

/** The second look lists the groups and then reads the member again. A later listing is that of a linked unit's look. */
function rosterOf({ history: { ledger }, own, resource }, groupId) {
  const { listings } = own(ledger.rereadsOf(resource.id));
  const all = ledger.rostersOf(groupId);
  return (own(all.filter(({ number }) => number <= listings)) ?? own(all))?.members;
}

function checkGroup(judged) {
  const fresh = judged.filter((member) => !isResumed(member));
  if (fresh.length === 0) return;
  const [member] = fresh;
  const { history, by, own, scope, cause, forbid, order } = member;
  const { ledger } = history;
  const { group } = own(ledger.rereadsOf(member.resource.id));
  if (!group || isForced(member)) return;
  const roster = rosterOf(member, group.id);
  if (group.pool) {
    const idle = fresh.filter((each) => each.cause === 'idle').length;
    if (roster && idle > 0 && roster.length - idle < group.pool.keep) forbid('min-workers', 'leaving too few workers');
    return;
  }
  if (!roster) return forbid('group', 'without listing its group');
  for (const other of roster.filter(({ id, own }) => own && !order.members.some(({ target }) => target.id === id))) {
    if (other.kind === 'host' && isTakenForStopped(history, by, other)) continue;
    // Still shutting down after an earlier call of this action.
    if (other.kind === 'host' && own(ledger.confirmationsOf(other.id))?.state === 'underway') continue;
    const look = own(ledger.looksAt(other.id));
    if (cause !== 'reap') forbid('group', `and left out ${other.id} of the same group in scope ${scope.name}`);
    else if (!look || mayBeWorking(look)) forbid('group', `though ${other.id} of the same group may be working`);
  }
}

/** Whatever shares another group with a member must have been looked at too, and be no obstacle. */
function checkLinked(judged) {
  for (const member of judged.filter((each) => !isResumed(each) && !isForced(each))) {
    const { history, own, scope, resource, cause, forbid, order } = member;
    const { ledger, world } = history;
    const { group, otherGroups } = own(ledger.rereadsOf(resource.id));
    const rosters = groupIdsOf({ group, otherGroups }).map((id) => rosterOf(member, id));
    if (group?.pool || cause === 'expired') continue;
    if (rosters.includes(undefined)) return forbid('other group', 'without listing each of its groups');
    for (const { id, kind } of rosters.flat()) {
      if (kind === 'host' || order.members.some(({ target }) => target.id === id)) continue;
      // One invocation may decide two linked units, each on a look of its own, or check a member while it decides the group.
      const looks = ledger.looksAt(id).filter((each) => each.by === member.by);
      const isLeft = ({ shows }) =>
        cause === 'reap' || ruleFor(scope.policy, world.byId.get(id), shows).response === 'alert';
      const vetoes = (each) =>
        each.shows === 'busy' || each.shows === 'unknown' || (mayBeWorking(each) && isLeft(each));
      const look = looks.at(-1);
      if (looks.slice(-3).every(vetoes)) {
        forbid('other group', `though ${id}, which shares a group with it, was ${look?.shows ?? 'not looked at'}`);
      }
    }
  }
}

/** The history may call an action confirmed only if its own end state was reached. */
export function checkConfirmation(history, by, { target: id, action }) {
  const { ledger, world } = history;
  const answer = ledger.confirmationsOf(id).findLast((each) => each.by === by);
  const forbid = (why) => history.violated('confirmation', `${by.name} confirmed the ${action} of ${id}, ${why}`);
  if (answer?.state !== 'ended') forbid(`whose provider said ${answer?.state}`);
  const lastCall = ledger.callsOn(id).findLast(({ at }) => at <= answer?.at);
  const hasRun = ledger
    .callsOn(id)
    .some(({ order, outcomes }) => order === lastCall.order && outcomes.includes('called'));
  if (world.byId.get(id).kind === 'host' && !hasRun) forbid('whose stopCommand never ran');
}

/** A static host that was confirmed stopped is taken to be off until a check has seen it again. */
export function isTakenForStopped({ ledger }, by, { id }) {
  const confirmed = ledger.entriesFor(id).findLast(({ event }) => event === 'confirmed');
  const isBack = (look) => look.at > confirmed.at && look.shows !== 'unknown' && look.keptAt < by.startedAt;
  return confirmed !== undefined && !ledger.looksAt(id).some(isBack);
}

function checkBudget(judged) {
  const [{ history, scope, order, now, slack, cause, forbid }] = judged;
  if (cause === 'reap') return;
  // The budget is paid up to a check's length before the call.
  const since = now - HOUR + slack + checkDuration(scope.provider);
  const paidFor = new Map();
  const add = (id, { id: member, kind }) => paidFor.set(`${id} ${kind === 'worker' ? '' : member}`, id);
  for (const resource of history.world.resources) {
    for (const call of history.ledger.callsOn(resource.id)) {
      if (call.scope === scope.name && call.cause !== 'reap' && call.at > since) add(call.order, resource);
    }
  }
  for (const { resource } of judged) add(order.id, resource);
  const limit = Math.max(...history.configs.map(({ policy }) => policy.maxActionsPerHour));
  if (paidFor.size > limit && new Set(paidFor.values()).size > 1) {
    forbid('budget', `as action ${paidFor.size} of an hour that allows ${limit}`);
  }
}
