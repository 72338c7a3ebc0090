// A check: lease, look, and hand what was seen to the lifecycle.
import { groupBy } from '../model/collections.ts';
import { type Heartbeat, heartbeatOf, type Item } from '../model/heartbeat.ts';
import type { CheckJob, GroupJob } from '../model/job.ts';
import type { Lease } from '../model/store.ts';
import { fullName, type Target } from '../model/target.ts';
import { plan, WATCHING } from '../policy/lifecycle.ts';
import { withRegain } from '../policy/rules/objections.ts';
import { afterReread, listingLags, stoppedAt } from '../policy/stopped.ts';
import { type Unit, unitOf } from '../policy/units.ts';
import { isEnded, longestGap, observedSince, patienceFor } from '../policy/window.ts';
import { situationOf } from './controls.ts';
import { drive } from './drive.ts';
import { inherits, isClaimedEarlier, isolated, owns, type Run } from './engine.ts';
import { type HeldUnit, readItems, readUnit, releaseLease, takeLease } from './leases.ts';
import { observe, reread, type Subject, unseen } from './observe.ts';
import { storedMembers, wholeRoster } from './roster.ts';

interface LeasedSubject extends Subject {
  lease: Lease;
}

/** Checks one batch, each target under its own lease. Resolves to the heartbeats that it wrote. */
export async function checkTargets(run: Run, job: CheckJob): Promise<Heartbeat[]> {
  const targets = job.targets.filter((target) => job.reread ?? !isClaimedEarlier(run.engine, run.scope, target));
  const taken = await Promise.all(
    targets.map((target) => isolated(run, fullName(target), () => leaseIfStale(run, target, job.issuedAt))),
  );
  const leased = taken.filter((subject) => subject !== undefined);
  const { present, absent } = job.reread ? await sortByPresence(run, leased) : { present: leased, absent: [] };

  // A patient look must not use up the time that the others need for acting.
  const cohorts = [...groupBy(present, ({ previous }) => patienceFor(previous)).values()];
  const states = await Promise.all([
    drive(run, absent.map(held)),
    ...cohorts.map(async (subjects) => drive(run, await lookAt(run, subjects))),
  ]);
  return states.flat().flatMap(({ members, decision }) => members.map((member) => ({ ...member, decision })));
}

function held({ lease, heartbeat }: { lease: Lease; heartbeat: Heartbeat }): HeldUnit {
  return { ...unitOf(heartbeat), lease };
}

async function lookAt(run: Run, subjects: LeasedSubject[]): Promise<HeldUnit[]> {
  const heartbeats = await observe(run, subjects);
  const units = subjects.map(async ({ lease, previous }, index) => {
    const heartbeat = heartbeats[index];
    if (!heartbeat) return [];
    if (previous && listingLags(previous, heartbeat)) return held({ lease, heartbeat: previous });
    await noteRegain(run, previous, heartbeat);
    return held({ lease, heartbeat });
  });
  return (await Promise.all(units)).flat();
}

async function leaseIfStale(run: Run, target: Target, issuedAt: number): Promise<LeasedSubject | undefined> {
  const leased = await takeLease(run, target.id);
  if (!leased) return undefined;
  if (!observedSince(leased.item, issuedAt, run.deadline.clock.now())) {
    return { target, previous: heartbeatOf(leased.item), lease: leased.lease };
  }
  await releaseLease(run, leased.lease);
  return undefined;
}

/** Being missing from a listing proves nothing, so the provider is asked about each one. */
async function sortByPresence(run: Run, leased: LeasedSubject[]) {
  const answerFor = await reread(
    run,
    leased.map(({ target }) => target),
  );
  const present: LeasedSubject[] = [];
  const absent: { lease: Lease; heartbeat: Heartbeat }[] = [];
  for (const subject of leased) {
    const { lease, previous: stored, target } = subject;
    const previous = stored && inherits(run, stored) ? { ...stored, scope: run.scope.name } : stored;
    const answer = answerFor(target.id);
    if (answer.state === 'present' && owns(run, answer.target)) {
      present.push({ ...subject, target: answer.target });
    } else if (previous?.scope === run.scope.name && stoppedAt(previous) && answer.state !== 'cannot-tell') {
      absent.push({ lease, heartbeat: afterReread(previous, answer, run.deadline.clock.now()) });
    } else if (previous?.scope !== run.scope.name || isEnded(previous)) {
      await isolated(run, fullName(target), () => releaseLease(run, lease));
    } else if (previous.decision.open) {
      absent.push({ lease, heartbeat: previous });
    } else if (answer.state === 'cannot-tell') {
      absent.push({ lease, heartbeat: unseen(run, { target: previous.target, previous }, answer.message) });
    } else {
      const isUnwatched =
        answer.state === 'present' && !run.engine.scopes.some(({ provider }) => provider.matches(answer.target));
      const heartbeat = { ...previous, goneAt: run.deadline.clock.now(), leftScope: isUnwatched || undefined };
      absent.push({ lease, heartbeat });
    }
  }
  return { present, absent };
}

/** A member that starts soon after we ended one may be its replacement. */
async function noteRegain(run: Run, previous: Heartbeat | undefined, { target, contact, observedAt }: Heartbeat) {
  const { fleet } = target;
  const isNew = previous?.target.life !== target.life;
  const isBack = previous !== undefined && isEnded(previous) && contact === 'answered';
  if (!fleet || !(isNew || isBack)) return;
  const startedAt = isNew ? (target.startedAt ?? observedAt) : observedAt;
  await isolated(run, fullName(target), () =>
    run.engine.store.update('fleet', fleet.id, (record) => withRegain(record, startedAt), run.deadline),
  );
}

/** Checks groups, from the heartbeats that the checks of their members have left. */
export async function checkGroups(run: Run, job: GroupJob): Promise<void> {
  const stored = await readItems(
    run,
    job.groups.flatMap(({ group, members }) => [group.id, ...members]),
  );
  const units = await Promise.all(
    job.groups.map((entry) => isolated(run, entry.group.name, () => takeGroup(run, entry, stored, job.issuedAt))),
  );
  await drive(
    run,
    units.filter((unit) => unit !== undefined),
  );
}

async function takeGroup(
  run: Run,
  { group, members }: GroupJob['groups'][number],
  stored: Map<string, Item>,
  issuedAt: number,
): Promise<HeldUnit | undefined> {
  const seen = members.flatMap((id) => heartbeatOf(stored.get(id)) ?? []).filter((member) => !isEnded(member));
  const partial: Unit = { id: group.id, group, members: seen, vetoes: [], decision: WATCHING };
  const glance = plan(partial, situationOf(run));
  const before = stored.get(group.id)?.decision;
  const hasNothingToDecide = !before?.open && !before?.intents?.length && glance.intents.length === 0;
  if (hasNothingToDecide || isKeptByAnother(run, stored.get(group.id))) return undefined;

  const leased = await takeLease(run, group.id);
  if (!leased) return undefined;
  const { item } = leased;
  return readUnit(run, leased, group, async (beingEnded) => {
    if (item?.scope === run.scope.name && observedSince(item, issuedAt, run.deadline.clock.now())) return undefined;
    if (beingEnded.length > 0) return { members: await storedMembers(run, beingEnded) };
    // Only the whole group can become due, or end what was decided on the whole group.
    const { warning, rehearsal, blockedInDryRun } = item?.decision ?? WATCHING;
    return glance.overdue || (warning ?? rehearsal ?? blockedInDryRun) ? wholeRoster(run, partial) : { members: seen };
  });
}

/** A group whose members fall in two scopes is vetoed in both. It stays with an armed one, which will alert on that. */
function isKeptByAnother({ engine, scope, deadline }: Run, item: Item | undefined): boolean {
  const keeper = engine.scopes.find(({ name }) => name === item?.scope);
  if (!item || keeper === scope || keeper?.mode !== 'enforce') return false;
  const { open, blockedSince } = item.decision;
  return (open ?? blockedSince) !== undefined && deadline.clock.now() - item.observedAt <= longestGap(keeper);
}
