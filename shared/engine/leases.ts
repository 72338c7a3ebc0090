import { randomUUID } from 'node:crypto';
import type { Heartbeat, Item } from '../model/heartbeat.ts';
import type { Lease } from '../model/store.ts';
import type { GroupRef, Target } from '../model/target.ts';
import { SECOND } from '../model/time.ts';
import { WATCHING } from '../policy/lifecycle.ts';
import { groupSpansAfter } from '../policy/spans.ts';
import { itemOf, type Unit } from '../policy/units.ts';
import { checkDuration, LEASE_MARGIN, reportError, type Run } from './engine.ts';

export interface Leased {
  lease: Lease;
  item: Item | undefined;
}

/** A unit whose lease this run holds. */
export interface HeldUnit extends Unit {
  lease: Lease;
  /** A group's item as the lease found it. */
  found?: Item;
}

class LeaseLost extends Error {
  constructor() {
    super('its lease ran out, so nothing more was written or started');
  }
}

/** Nothing while another holds it, or if the item cannot be read, which is reported. */
export async function takeLease(run: Run, id: string): Promise<Leased | undefined> {
  const lease = { id, token: randomUUID(), expiresAt: run.deadline.at + LEASE_MARGIN };
  const taken = await run.engine.store.take(lease, run.deadline);
  if (taken.state === 'unreadable') reportError(run, taken.message);
  return taken.state === 'taken' ? { lease, item: taken.item } : undefined;
}

/** A check holds its lease for about a minute at most, and an operator would rather wait than retype. */
export async function waitForLease(outer: Run, id: string): Promise<Leased & { run: Run }> {
  const duration = checkDuration(outer.scope.provider);
  const patience = outer.deadline.leaving(duration).atMost(duration + 5 * SECOND);
  const known = outer.errors.length;
  for (;;) {
    const run = { ...outer, deadline: outer.deadline.atMost(duration) };
    const leased = await takeLease(run, id);
    if (leased) return { ...leased, run };
    if (patience.expired || outer.errors.length > known)
      throw new Error(`the lease on ${id} could not be taken; try again`);
    await patience.sleep(SECOND / 2);
  }
}

export function releaseLease(run: Run, lease: Lease): Promise<void> {
  return run.engine.store.release(lease, run.deadline);
}

/** The unit that a lease is on, with the members that `read` gives. If that throws or gives nothing, the lease is released. */
export async function readUnit<Read extends Pick<Unit, 'members'>>(
  run: Run,
  { lease, item }: Leased,
  group: GroupRef | undefined,
  read: (beingEnded: Target[]) => Promise<Read | undefined>,
): Promise<(HeldUnit & Read) | undefined> {
  const decision = item?.decision ?? WATCHING;
  let parts: Read | undefined;
  try {
    parts = await read(decision.open?.members.map(({ target }) => target) ?? []);
  } finally {
    if (!parts) await releaseLease(run, lease);
  }
  return (
    parts && { id: lease.id, group, vetoes: [], restarts: restartsIn(item), decision, lease, found: item, ...parts }
  );
}

export async function readItems(run: Run, wanted: (string | { id: string })[]): Promise<Map<string, Item>> {
  if (wanted.length === 0) return new Map();
  const ids = [...new Set(wanted.map((each) => (typeof each === 'string' ? each : each.id)))];
  const { items } = await run.engine.store.items(ids, run.deadline);
  return new Map(items.map((item) => [item.id, item]));
}

export function restartsIn(item: Item | undefined): Unit['restarts'] {
  return item?.type === 'group' ? item.restarts : undefined;
}

export async function save(run: Run, unit: HeldUnit, then: 'keep' | 'release'): Promise<void> {
  const item = itemOf(unit, run.scope.name, run.deadline.clock.now());
  if (item.type === 'group') Object.assign(item, groupSpansAfter(unit.found, item, run.scope));
  if (!(await run.engine.store.write(unit.lease, item, then, run.deadline))) throw new LeaseLost();
}

/** Each under a lease of its own. Resolves to the ids of those that a check holds. A lone target is stored as its unit. */
export async function storeMembers(run: Run, { group }: Unit, members: Heartbeat[]): Promise<string[]> {
  const missed = await Promise.all(
    (group ? members : []).map(async (member) => {
      const leased = await takeLease(run, member.id);
      return leased && (await run.engine.store.write(leased.lease, member, 'release', run.deadline)) ? [] : member.id;
    }),
  );
  return missed.flat();
}
