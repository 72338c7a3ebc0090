import type { Store } from '../model/store.ts';
import { audit } from './audit.ts';
import { itemReads, leases } from './items.ts';
import { records } from './records.ts';
import type { Rows } from './rows.ts';

interface StoreParts extends Pick<Store, 'name' | 'close'> {
  rows: Rows;
  readOnly: boolean;
}

export function createStore({ name, close, readOnly, rows: table }: StoreParts): Store {
  const rows = readOnly ? { ...table, ...refusingWrites(name) } : table;
  return { name, close, ...leases(rows), ...itemReads(rows), ...records(rows, name), ...audit(rows) };
}

/** For reading a store that has not been created. */
export function emptyStore(name: string): Store {
  const rows = { get: () => Promise.resolve([]), query: () => Promise.resolve({ rows: [] }), ...refusingWrites(name) };
  return createStore({ name, rows, readOnly: true, close: () => Promise.resolve() });
}

function refusingWrites(name: string): Pick<Rows, 'put' | 'update'> {
  const refuse = () => Promise.reject(new Error(`${name} was opened read-only`));
  return { put: refuse, update: refuse };
}
