import type { Deadline } from '../model/deadline.ts';
import type { Target } from '../model/target.ts';
import { binds, type Controls, holdKeys, NO_CONTROLS, type Situation } from '../policy/rules/objections.ts';
import type { Run } from './engine.ts';
import { type Configured, lastToEnd, readPauses } from './pauses.ts';

export async function readControls(
  { store, scopes }: Configured,
  scope: string,
  targets: Target[],
  deadline: Deadline,
): Promise<Controls> {
  const fleetIds = targets.flatMap(({ fleet }) => fleet?.id ?? []);
  const [{ pauses }, holds, records, fleets] = await Promise.all([
    readPauses({ store, scopes }, deadline, scope),
    store.records('hold', targets.flatMap(holdKeys), deadline),
    store.records('scope', [scope], deadline),
    store.records('fleet', fleetIds, deadline),
  ]);
  const pause = lastToEnd(pauses.filter((each) => binds(each, scope)));
  return { pause, holds, breaker: records.get(scope)?.breaker, fleets };
}

export function situationOf(run: Run, controls = NO_CONTROLS): Situation {
  return { rules: run.scope, controls, now: run.deadline.clock.now() };
}

export async function readSituation(run: Run, members: { target: Target }[]): Promise<Situation> {
  const targets = members.map(({ target }) => target);
  return situationOf(run, await readControls(run.engine, run.scope.name, targets, run.deadline));
}
