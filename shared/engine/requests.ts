// A reap or a wake: the lease and the members, and then the lifecycle.
import { uniqueBy } from '../model/collections.ts';
import type { WakeJob } from '../model/job.ts';
import type { Block, GroupRef, Target } from '../model/target.ts';
import type { ReapRequest, WakeRequest } from '../policy/effects.ts';
import { openingOf } from '../policy/stopped.ts';
import { readSituation, situationOf } from './controls.ts';
import { drive } from './drive.ts';
import type { Run } from './engine.ts';
import { type Leased, readUnit, takeLease, waitForLease } from './leases.ts';
import { unseen } from './observe.ts';
import { storedMembers } from './roster.ts';

/** Ends one target, or members of one group, on an operator's word. Resolves to what blocked it. */
export async function reap(
  outer: Run,
  { targets, ...options }: Omit<ReapRequest, 'ids'> & { targets: [Target, ...Target[]] },
): Promise<Block[]> {
  const [{ id, group }] = targets;
  const { run, ...leased } = await waitForLease(outer, group?.id ?? id);
  const unit = await readUnit(run, leased, group, async (beingEnded) => {
    const stored = await storedMembers(run, [...targets, ...beingEnded]);
    const neverSeen = targets.map((target) => unseen(run, { target, previous: undefined }, 'not looked at yet'));
    return { members: uniqueBy([...stored, ...neverSeen], (member) => member.id) };
  });
  const request = { ...options, ids: targets.map((target) => target.id) };
  const [state] = unit ? await drive(run, [unit], { type: 'reap', request }) : [];
  return state?.refusedBy ?? [];
}

/** One try at waking a target or the members of one group, under the lease that their stop takes too. */
export async function wake(outer: Run, { id, group }: Pick<Target, 'id' | 'group'>, request: WakeRequest) {
  const { run, ...leased } = await waitForLease(outer, group?.id ?? id);
  return wakeLeased(run, leased, group, request);
}

/** One that a check holds is left for the next sweep. */
export async function wakeForWorkingHours(run: Run, { group, ids }: WakeJob): Promise<void> {
  const opening = openingOf(situationOf(run));
  const leased = opening === undefined ? undefined : await takeLease(run, group?.id ?? ids[0]);
  const request = { ids, episode: String(opening), reason: 'working hours begin', forWorkingHours: true };
  if (leased) await wakeLeased(run, leased, group, request);
}

async function wakeLeased(run: Run, leased: Leased, group: GroupRef | undefined, request: WakeRequest) {
  const unit = await readUnit(run, leased, group, async (beingEnded) => {
    const members = await storedMembers(run, [...request.ids, ...beingEnded]);
    return members.length > 0 ? { members, controls: (await readSituation(run, members)).controls } : undefined;
  });
  const [state] = unit ? await drive(run, [unit], { type: 'wake', request, controls: unit.controls }) : [];
  return state;
}
