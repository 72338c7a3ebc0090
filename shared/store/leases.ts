// A lease fences writes to its item, and nothing else: no provider can be told to refuse a holder that lost it.
//
//   take ──────── write, keep ──────── write, release ─── ─── expiresAt ─── ─── ─►
//   │ others get `held`                │ others may take      │ others may take, if it was never released
import type { Deadline } from '../model/deadline.ts';
import type { Lease, Store } from '../model/store.ts';
import {
  allOf,
  anyOf,
  type Clause,
  heldBy,
  leaseImplausibleBeside,
  leaseRanOut,
  notNewer,
  ownWrite,
  unleased,
} from './conditions.ts';
import { itemFormat } from './formats.ts';
import { itemRow, readItems } from './items.ts';
import { itemKey } from './keys.ts';
import { ITEM_RETENTION, ttlAt } from './retention.ts';
import type { Rows } from './rows.ts';

export function leases(rows: Rows): Pick<Store, 'take' | 'write' | 'release'> {
  async function release(lease: Lease, deadline: Deadline): Promise<void> {
    await rows.update(itemKey(lease.id), { text: 'REMOVE #lease, #until' }, heldBy(lease), deadline);
  }

  return {
    release,

    async take(lease, deadline) {
      const now = deadline.clock.now();
      const key = itemKey(lease.id);
      const lock: Clause = {
        text: 'SET #lease = :token, #until = :until, #ttl = if_not_exists(#ttl, :ttl)',
        values: { ':token': lease.token, ':until': lease.expiresAt, ':ttl': ttlAt(now + ITEM_RETENTION) },
      };
      const free = anyOf(unleased, leaseRanOut(now), leaseImplausibleBeside(lease), heldBy(lease));
      const taken = await rows.update(key, lock, allOf(free, notNewer(itemFormat)), deadline);

      // A refusal does not say whether the row is held or newer; dynalite cannot return the row with it.
      const {
        items: [item],
        unreadable: [unreadable],
      } = readItems(taken ? [taken] : await rows.get([key], deadline), now);
      if (unreadable) {
        if (taken) await release(lease, deadline);
        return { state: 'unreadable', ...unreadable };
      }
      if (!taken) return { state: 'held' };
      return item ? { state: 'taken', item } : { state: 'taken' };
    },

    async write(lease, item, then, deadline) {
      if (item.id !== lease.id) throw new Error(`the lease on ${lease.id} does not cover ${item.id}`);
      const now = deadline.clock.now();
      if (lease.expiresAt <= now) return false;
      const row = itemRow(item, now);
      const kept = then === 'keep' ? { lease: lease.token, until: lease.expiresAt } : {};
      const mine = then === 'keep' ? heldBy(lease) : anyOf(allOf(unleased, ownWrite(row.rev)), heldBy(lease));
      // The shorter deadline keeps a retry from starting after the lease has ended.
      if (await rows.put({ ...row, ...kept }, mine, deadline.atMost(lease.expiresAt - now))) return true;
      if (then === 'keep') return false;

      // The first try may have landed, and another holder taken the lease before the second.
      const [current] = await rows.get([itemKey(lease.id)], deadline);
      return current?.rev === row.rev;
    },
  };
}
