// Who is in a group, and in the groups that it shares members with.
import { type Heartbeat, heartbeatOf, heartbeatsAmong, type Item } from '../model/heartbeat.ts';
import { type Block, groupsOf, type Target } from '../model/target.ts';
import { TRAITS } from '../policy/kinds.ts';
import { isIn, type Unit, veto } from '../policy/units.ts';
import { isEnded, longestGap } from '../policy/window.ts';
import { call, checkDuration, owns, type Run } from './engine.ts';
import { readItems } from './leases.ts';

type Roster = Pick<Unit, 'members' | 'linked' | 'vetoes'>;

type Rooted = Pick<Unit, 'id' | 'group' | 'members'>;

/** Every running target that the unit's groups lead to, whatever the scope's filters. */
export async function listRelatives(run: Run, unit: Rooted): Promise<Target[]> {
  const own = unit.group ? [unit.group] : unit.members.flatMap(({ target }) => groupsOf(target));
  const groups = new Map(own.map((group) => [group.id, group]));
  const targets = new Map<string, Target>();
  // A map's iterator also visits the entries that are added on the way.
  for (const group of groups.values()) {
    for (const target of await call(run, 'listing the group', (by) => run.scope.provider.members(group, by))) {
      targets.set(target.id, target);
      for (const other of groupsOf(target)) groups.set(other.id, other);
    }
  }
  return [...targets.values()];
}

/** The complete listing, with each target's own evidence. */
export async function wholeRoster(run: Run, unit: Rooted, evidence?: Map<string, Item>): Promise<Roster> {
  const listed = (await listRelatives(run, unit)).filter(({ id }) => id !== unit.id);
  const items = evidence ?? (await readItems(run, listed));
  const oldest = run.deadline.clock.now() - longestGap(run.scope) - checkDuration(run.scope.provider);
  const members = unit.group ? [] : unit.members;
  const linked: Heartbeat[] = [];
  const vetoes: Block[] = [];
  for (const target of listed) {
    const heartbeat = heartbeatOf(items.get(target.id));
    const isFresh = heartbeat?.target.life === target.life && heartbeat.observedAt >= oldest;
    if (!owns(run, target)) vetoes.push(veto(target, 'is outside this scope'));
    else if (!isFresh) vetoes.push(veto(target, 'has no fresh evidence'));
    else if (heartbeat.decision.open) vetoes.push(veto(target, 'is being ended on its own'));
    else if (!isEnded(heartbeat)) (isIn(unit, target) ? members : linked).push({ ...heartbeat, target });
    else if (!TRAITS[target.kind].static) vetoes.push(veto(target, 'has no fresh evidence'));
  }
  return { members, linked, vetoes };
}

/** As stored, for members that may no longer be listed. */
export async function storedMembers(run: Run, targets: (string | { id: string })[]): Promise<Heartbeat[]> {
  return heartbeatsAmong([...(await readItems(run, targets)).values()]);
}
