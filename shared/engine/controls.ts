import type { Deadline } from '../model/deadline.ts';
import type { Store } from '../model/store.ts';
import type { Target } from '../model/target.ts';
import { type Controls, holdKeys, lasts, NO_CONTROLS, type Situation } from '../policy/rules/objections.ts';
import type { Run } from './engine.ts';

export const PAUSE_KEY = 'all';

export async function readControls(
  store: Store,
  scope: string,
  targets: Target[],
  deadline: Deadline,
): Promise<Controls> {
  const fleetIds = targets.flatMap(({ fleet }) => fleet?.id ?? []);
  const [pauses, holds, scopes, fleets] = await Promise.all([
    store.records('pause', [PAUSE_KEY], deadline),
    store.records('hold', targets.flatMap(holdKeys), deadline),
    store.records('scope', [scope], deadline),
    store.records('fleet', fleetIds, deadline),
  ]);
  return { pause: pauses.get(PAUSE_KEY), holds, breaker: scopes.get(scope)?.breaker, fleets };
}

/** For a move to another store, which starts its windows anew. Whichever of two reprieves lasts longer stands. */
export async function copyReprieves(from: Store, to: Store, deadline: Deadline): Promise<void> {
  const copy = async (kind: 'pause' | 'hold', keys: string[]) => {
    for (const [key, old] of await from.records(kind, keys, deadline)) {
      await to.update(kind, key, (own) => (lasts(own, old.until ?? Number.MAX_VALUE) ? undefined : old), deadline);
    }
  };
  await copy('pause', [PAUSE_KEY]);
  let cursor: string | undefined;
  do {
    const page = await from.page(cursor, deadline);
    const targets = page.items.flatMap((item) => (item.type === 'target' ? item.target : []));
    await copy('hold', targets.flatMap(holdKeys));
    cursor = page.cursor;
  } while (cursor !== undefined);
}

export function situationOf(run: Run, controls = NO_CONTROLS): Situation {
  return { rules: run.scope, controls, now: run.deadline.clock.now() };
}

export async function readSituation(run: Run, members: { target: Target }[]): Promise<Situation> {
  const targets = members.map(({ target }) => target);
  return situationOf(run, await readControls(run.engine.store, run.scope.name, targets, run.deadline));
}
