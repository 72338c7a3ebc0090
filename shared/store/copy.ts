import type { Deadline } from '../model/deadline.ts';
import type { Item, Warning } from '../model/heartbeat.ts';
import { LEDGER_HEAD } from '../model/ledger.ts';
import type { Reprieve } from '../model/records.ts';
import type { Instant } from '../model/time.ts';
import { inParallel, type OpenStore } from './dynamodb-rows.ts';
import { formatAt } from './format.ts';
import { itemRow, readItems } from './items.ts';
import { absent, anyOf, type Clause, expired, type Row } from './rows.ts';
import { hasExpired, type Key } from './table.ts';

const ROWS_PER_PAGE = 1000;
const PARALLEL_WRITES = 16;

const REPRIEVES: Clause = {
  text: 'begins_with(#pk, :hold) OR begins_with(#pk, :pause)',
  values: { ':hold': 'hold#', ':pause': 'pause#' },
};
const ANY_ROW: Clause = { text: 'attribute_exists(#pk)' };

/** They tell of the old place's own sweeps, network and sinks. */
const LEFT_BEHIND = /^(scope|sinks)#/;

/** For a move to another store. Holds and pauses go first. What `to` has already stays, so a copy can be repeated. */
export async function copyStore(from: OpenStore, to: OpenStore, deadline: Deadline): Promise<void> {
  async function each(condition: Clause, copy: (row: Row) => Promise<unknown>): Promise<void> {
    let after: Key | undefined;
    do {
      const page = await from.rows?.scan(condition, after, ROWS_PER_PAGE, deadline);
      const live = page?.rows.filter((row) => !hasExpired(row, deadline.clock.now())) ?? [];
      await inParallel(live, PARALLEL_WRITES, copy);
      after = page?.last;
    } while (after);
  }

  await each(REPRIEVES, async ({ pk }) => {
    const kind = pk.startsWith('hold#') ? 'hold' : 'pause';
    // One whose key is a digest is not found by it, and goes with the other rows.
    for (const [key, old] of await from.records(kind, [pk.slice(kind.length + 1)], deadline)) {
      await to.update(
        kind,
        key,
        (own) => (!own || outlasts(old, own, deadline.clock.now()) ? old : undefined),
        deadline,
      );
    }
  });

  await each(ANY_ROW, async (row) => {
    if (!formatAt(row) || LEFT_BEHIND.test(row.pk)) return;
    const now = deadline.clock.now();
    const rows = row.pk.startsWith('item#')
      ? readItems([row], now).items.map((item) => itemRow(moved(item), now))
      : [row];
    for (const copy of rows) await to.rows?.put(copy, anyOf(absent, expired(now)), deadline);
  });

  // A sweep may have opened new books there already, whose start would hide every earlier day.
  for (const [key, old] of await from.records('ledger', [LEDGER_HEAD], deadline)) {
    await to.update('ledger', key, (own) => (own && own.startedAt <= old.startedAt ? undefined : old), deadline);
  }
}

/** The longer one stands, unless the other was ended after it began: a release is not undone. */
function outlasts(old: Reprieve, { until = Infinity }: Reprieve, now: Instant): boolean {
  return (old.until ?? Infinity) > until && !(old.since <= until && until <= now);
}

/**
 * A warning told its owner to hold in the old store, so it covers nothing here. Nor does an answer to the old place
 * show that a route works from the new one, where silence would else pass for a hang.
 */
function moved(item: Item): Item {
  const voided = (warning?: Warning) => warning && { ...warning, covers: [] };
  const { warning, partWarning } = item.decision;
  const decision = { ...item.decision, warning: voided(warning), partWarning: voided(partWarning) };
  if (item.type === 'group') return { ...item, decision };
  return { ...item, decision, outdated: true, answeredAt: undefined, routeWorked: undefined };
}
