import type { Heartbeat } from '../model/heartbeat.ts';
import type { Target } from '../model/target.ts';
import { isEnded } from '../policy/window.ts';
import { owns, type Run } from './engine.ts';
import { heartbeatOf, type HeldUnit, readItems } from './leases.ts';
import { oweRestarts, updateMembers } from './members.ts';
import { call, observe, reread, vet } from './observe.ts';
import { HUNG_PATIENCE } from './timing.ts';

export type SecondLook =
  /** In a pool, without the members that have gone or left the scope, or are `unread`: by id, with the reason. */
  | { state: 'seen'; members: Heartbeat[]; unread: Map<string, string> }
  /** The unit is no longer what the decision was about. */
  | { state: 'changed' | 'unsure'; reason: string };

export interface LookAgainOptions {
  /** Members of the group that may run without being looked at. Absent, the group is not listed. */
  others?: ReadonlySet<string>;
  /** The action does not depend on the verdict, so the look needs no patience. */
  whateverTheVerdict?: boolean;
}

/** Re-reads tags and protection, and takes a fresh pair of samples: ten seconds of work vanish in a long average. */
export async function lookAgain(
  run: Run,
  unit: HeldUnit,
  members: Heartbeat[],
  { others, whateverTheVerdict }: LookAgainOptions,
): Promise<SecondLook> {
  const isPool = unit.group?.pool !== undefined;
  const stranger = isPool || !others ? undefined : await findStranger(run, unit, members, others);
  if (stranger) return { state: 'changed', reason: `${stranger.name} has joined the group` };

  const answerFor = await reread(
    run,
    members.map(({ target }) => target),
  );
  const listed: { target: Target; previous: Heartbeat; hostKey?: string }[] = [];
  const unread = new Map<string, string>();
  for (const previous of members) {
    const answer = answerFor(previous.target);
    const isOurs = answer.state === 'present' && owns(run, answer.target);
    if (isOurs && answer.target.group?.id === unit.group?.id) {
      listed.push({ target: answer.target, previous, hostKey: previous.hostKey });
    } else if (!isPool) {
      return answer.state === 'cannot-tell'
        ? { state: 'unsure', reason: answer.message }
        : { state: 'changed', reason: `${previous.target.name} has ended, or has left its scope or group` };
    } else if (answer.state === 'cannot-tell') {
      unread.set(previous.id, answer.message);
    }
  }

  const present = await Promise.all(listed.map((subject) => vet(run, subject)));

  // The slow looks go first, so that the others' samples are seconds old when the action comes.
  const isSlow = ({ previous }: (typeof present)[number]) => previous.verdict === 'hung' && !whateverTheVerdict;
  const quick = present.filter((subject) => !isSlow(subject));
  const fresh = [
    ...(await observe(run, present.filter(isSlow), { pair: true, patience: HUNG_PATIENCE })),
    ...(await observe(run, quick, { pair: true })),
  ];
  await remember(run, unit, members, fresh);
  return { state: 'seen', members: fresh, unread };
}

/** For a reap: ending one node of a cluster ends the job on all of them. */
export async function lookAtTheRest(run: Run, { group }: HeldUnit, known: ReadonlySet<string>): Promise<Heartbeat[]> {
  if (!group || group.pool) return [];
  const listed = await call(run, 'listing the group', (by) => run.scope.provider.members(group, by));
  const rest = listed.filter(({ id }) => !known.has(id));
  const stored = await readItems(
    run,
    rest.map(({ id }) => id),
  );
  const subjects = rest.map((target) => ({ target, previous: heartbeatOf(stored.get(target.id)) }));
  return (await observe(run, subjects, { pair: true })).filter((heartbeat) => !isEnded(heartbeat));
}

async function findStranger(run: Run, unit: HeldUnit, members: Heartbeat[], others: ReadonlySet<string>) {
  const { group } = unit;
  if (!group) return undefined;
  const listed = await call(run, 'listing the group', (by) => run.scope.provider.members(group, by));
  const known = new Set([...others, ...members.map(({ id }) => id)]);
  const unknown = listed.filter(({ id }) => !known.has(id));
  const { items } = await run.engine.store.items(
    unknown.map(({ id }) => id),
    run.deadline,
  );
  // A static host is still listed once it has been stopped.
  const stopped = new Set(items.flatMap((item) => (item.type === 'target' && isEnded(item) ? item.id : [])));
  return unknown.find(({ id, kind }) => kind !== 'host' || !stopped.has(id));
}

/** What the look found must outlast it, or the next check would take an interrupted window for a whole one. */
async function remember(run: Run, unit: HeldUnit, before: Heartbeat[], fresh: Heartbeat[]): Promise<void> {
  const freshById = new Map(fresh.map((heartbeat) => [heartbeat.id, heartbeat]));
  const changed = before.flatMap(({ id, since, verdict }) => {
    const seen = freshById.get(id);
    return seen && (seen.since !== since || seen.verdict !== verdict) ? [id] : [];
  });
  oweRestarts(run, unit, await updateMembers(run, unit, changed, (stored) => freshById.get(stored.id) ?? stored));
  unit.members = unit.members.map((member) => freshById.get(member.id) ?? member);
}
