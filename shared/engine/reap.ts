import { uniqueBy } from '../model/collections.ts';
import type { Block, Target } from '../model/target.ts';
import type { ReapRequest } from '../policy/effects.ts';
import { WATCHING } from '../policy/lifecycle.ts';
import { drive } from './drive.ts';
import type { Run } from './engine.ts';
import { releaseLease, restartsIn, waitForLease } from './leases.ts';
import { unseen } from './observe.ts';
import { storedMembers } from './roster.ts';

/** Ends one target, or members of one group, on an operator's word. Resolves to what blocked it. */
export async function reap(
  outer: Run,
  { targets, ...options }: Omit<ReapRequest, 'ids'> & { targets: [Target, ...Target[]] },
): Promise<Block[]> {
  const [{ id, group }] = targets;
  const { run, lease, item } = await waitForLease(outer, group?.id ?? id);
  const decision = item?.decision ?? WATCHING;
  const beingEnded = decision.open?.members.map(({ target }) => target) ?? [];
  const stored = await storedMembers(run, [...targets, ...beingEnded]).catch(async (error: unknown) => {
    await releaseLease(run, lease);
    throw error;
  });
  const neverSeen = targets.map((target) => unseen(run, { target, previous: undefined }, 'not looked at yet'));
  const members = uniqueBy([...stored, ...neverSeen], (member) => member.id);
  const unit = { id: lease.id, group, members, vetoes: [], restarts: restartsIn(item), decision, lease, found: item };
  const request = { ...options, ids: targets.map((target) => target.id) };
  const [state] = await drive(run, [unit], { type: 'reap', request });
  return state?.refusedBy ?? [];
}
