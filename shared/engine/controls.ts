import type { Deadline } from '../model/deadline.ts';
import type { Store } from '../model/store.ts';
import type { Target } from '../model/target.ts';
import { type Controls, holdKeys, NO_CONTROLS, type Situation } from '../policy/rules/objections.ts';
import type { Run } from './engine.ts';

export const pauseKey = (scope?: string) => (scope === undefined ? 'all' : `scope:${scope}`);

export async function readControls(
  store: Store,
  scope: string,
  targets: Target[],
  deadline: Deadline,
): Promise<Controls> {
  const fleetIds = targets.flatMap(({ fleet }) => fleet?.id ?? []);
  const [pauses, holds, scopes, fleets] = await Promise.all([
    store.records('pause', [pauseKey(), pauseKey(scope)], deadline),
    store.records('hold', targets.flatMap(holdKeys), deadline),
    store.records('scope', [scope], deadline),
    store.records('fleet', fleetIds, deadline),
  ]);
  const [pause] = [...pauses.values()]
    .filter(({ except }) => !except?.includes(scope))
    .sort((one, other) => (other.until ?? Number.MAX_VALUE) - (one.until ?? Number.MAX_VALUE));
  return { pause, holds, breaker: scopes.get(scope)?.breaker, fleets };
}

export function situationOf(run: Run, controls = NO_CONTROLS): Situation {
  return { rules: run.scope, controls, now: run.deadline.clock.now() };
}

export async function readSituation(run: Run, members: { target: Target }[]): Promise<Situation> {
  const targets = members.map(({ target }) => target);
  return situationOf(run, await readControls(run.engine.store, run.scope.name, targets, run.deadline));
}
