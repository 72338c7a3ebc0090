import { DeadlineExceeded } from '../../shared/model/deadline.ts';
import type { Store } from '../../shared/model/store.ts';
import {
  AUDIT_RETENTION,
  hasExpired,
  IMPLAUSIBLE_LEASE,
  ITEM_RETENTION,
  recordTtl,
  ttlAt,
} from '../../shared/store/table.ts';

/** Throws where the real store would: JSON has no Infinity or NaN. */
function toJson(value) {
  const json = JSON.stringify(value);
  if (json.includes('null')) {
    JSON.stringify(value, (key, field) => {
      if (typeof field === 'number' && !Number.isFinite(field)) throw new Error(`cannot store ${key}: it is ${field}`);
      return field;
    });
  }
  return json;
}

function start(deadline) {
  if (deadline.expired) throw new DeadlineExceeded('no time was left for the store');
  return deadline.clock.now();
}

const valueOf = (row, now) => (row && !hasExpired(row, now) ? JSON.parse(row.json) : undefined);

/** A store for simulations, with no I/O and no timers. It passes the same contract suite as the real one. */
export function createMemoryStore({ pageSize = 1000 } = {}): Store {
  const leases = new Map();
  const items = new Map();
  const records = new Map();
  const audit = new Map();

  const read = (ids, now) => ({ items: ids.flatMap((id) => valueOf(items.get(id), now) ?? []), unreadable: [] });
  const owns = ({ id, token, expiresAt }) => leases.get(id)?.token === token && leases.get(id).expiresAt === expiresAt;

  return {
    name: 'the store in memory',

    async take(lease, deadline) {
      const now = start(deadline);
      const heldUntil = leases.get(lease.id)?.expiresAt ?? -Infinity;
      if (heldUntil > now && heldUntil <= lease.expiresAt + IMPLAUSIBLE_LEASE && !owns(lease)) return { state: 'held' };
      leases.set(lease.id, { ...lease });
      const item = valueOf(items.get(lease.id), now);
      return item ? { state: 'taken', item } : { state: 'taken' };
    },

    async write(lease, item, then, deadline) {
      const now = deadline.clock.now();
      if (item.id !== lease.id) throw new Error(`the lease on ${lease.id} does not cover ${item.id}`);
      if (lease.expiresAt <= now) return false;
      start(deadline);
      if (!owns(lease)) return false;
      items.set(lease.id, { json: toJson(item), ttl: ttlAt(now + ITEM_RETENTION) });
      if (then === 'release') leases.delete(lease.id);
      return true;
    },

    async release(lease, deadline) {
      start(deadline);
      if (owns(lease)) leases.delete(lease.id);
    },

    items: async (ids, deadline) => read([...new Set(ids)], start(deadline)),

    async page(cursor, deadline) {
      const from = Number(cursor ?? 0);
      const to = from + pageSize;
      const page = read([...items.keys()].slice(from, to), start(deadline));
      return to < items.size ? { ...page, cursor: String(to) } : page;
    },

    async records(kind, keys, deadline) {
      const now = start(deadline);
      return new Map(
        keys.map((key) => [key, valueOf(records.get(`${kind}#${key}`), now)]).filter(([, found]) => found),
      );
    },

    async update(kind, key, change, deadline) {
      const now = start(deadline);
      const next = change(valueOf(records.get(`${kind}#${key}`), now));
      if (next) records.set(`${kind}#${key}`, { json: toJson(next), ttl: recordTtl(kind, next, now) });
      return valueOf(records.get(`${kind}#${key}`), now);
    },

    async audit(entries, deadline) {
      const now = start(deadline);
      for (const entry of entries) {
        const { id, at, target, group, otherGroups = [] } = entry;
        if (audit.get(id)?.at > now - AUDIT_RETENTION) continue;
        audit.delete(id);
        audit.set(id, { at, about: [target, group, ...otherGroups], json: toJson(entry) });
      }
    },

    async history({ id, since = -Infinity, until = Infinity, limit, cursor }, deadline) {
      const oldest = Math.max(since, start(deadline) - AUDIT_RETENTION);
      const all = [...audit].reverse().sort(([, a], [, b]) => b.at - a.at);
      const rest = all
        .slice(all.findIndex(([entryId]) => entryId === cursor) + 1)
        .filter(([, row]) => row.at >= oldest && row.at < until && (id === undefined || row.about.includes(id)));
      const entries = rest.slice(0, limit).map(([, row]) => JSON.parse(row.json));
      return rest.length > limit && limit > 0 ? { entries, cursor: entries.at(-1).id } : { entries };
    },

    close: async () => {},
  };
}
