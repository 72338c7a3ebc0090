// Starting what was stopped, and telling where it can then be dialled.
import pLimit from 'p-limit';
import type { Deadline } from '../../model/deadline.ts';
import type { ByTarget, Started } from '../../model/provider.ts';
import type { Target } from '../../model/target.ts';
import { SECOND } from '../../model/time.ts';
import { CALLS_AT_ONCE, pacer } from './actions.ts';
import type { VmCloud } from './cloud.ts';
import { type Inventory, sight, type Sighting } from './inventory.ts';
import { fitsFilters } from './selection.ts';
import { detailOf, explain, isOn, refOf } from './vm.ts';

const failed = (message: string): Started => ({ state: 'failed', message });

/** A start that finds no capacity fails within seconds. */
const LONGEST_WAIT_FOR_CAPACITY = 10 * SECOND;

/** A cloud may accept a start before it looks for a free machine. One that cannot be followed stands. */
async function lateFailure(cloud: VmCloud, target: Target, operation: string, patience: Deadline) {
  while (!patience.expired) {
    const call = await cloud.follow?.(operation, patience).catch(() => undefined);
    if (!call || call.done) return call?.failure;
    const [{ sighting } = {}] = await sight(cloud, [{ target }], patience);
    if (sighting?.state !== 'seen' || (isOn(sighting.vm) && !sighting.vm.awaitsCapacity)) break;
    await patience.sleep(SECOND);
  }
  return undefined;
}

/** Heads go first, since a worker that boots without its head gives up or is left out of the cluster. */
export async function start({ cloud, selection }: Inventory, targets: Target[], deadline: Deadline) {
  const turn = pacer(cloud, deadline);
  const operations: ByTarget<string> = new Map();
  async function startOne(target: Target, sighting: Sighting): Promise<Started> {
    if (sighting.state === 'cannot-tell') return failed(sighting.message);
    if (sighting.state === 'forgotten') return failed('it no longer exists');
    const { vm } = sighting;
    if (vm.state !== 'stopped' && vm.state !== 'halted') {
      return isOn(vm) ? { state: 'running' } : failed(`it is ${vm.state}`);
    }
    if (!fitsFilters(selection, vm)) return failed('the scope no longer selects it');
    await turn();
    try {
      const { operation } = (await cloud.start?.(refOf(target), deadline)) ?? {};
      if (operation) operations.set(target.id, operation);
      return { state: 'started' };
    } catch (error) {
      return failed(explain(cloud, error));
    }
  }

  const outcomes: ByTarget<Started> = new Map();
  const asked = targets.map((target) => ({ target }));
  const sighted = await sight(cloud, asked, deadline);
  async function startAll(some: typeof sighted) {
    const limit = pLimit(CALLS_AT_ONCE);
    await limit.map(some, async ({ target, sighting }) => outcomes.set(target.id, await startOne(target, sighting)));
    const patience = deadline.atMost(Math.min(LONGEST_WAIT_FOR_CAPACITY, deadline.remaining / 2));
    await limit.map(some, async ({ target }) => {
      const operation = operations.get(target.id);
      const failure = operation && (await lateFailure(cloud, target, operation, patience));
      if (failure) outcomes.set(target.id, failed(failure));
    });
  }
  const heads = sighted.filter(({ target }) => detailOf(target).head);
  const others = sighted.filter((each) => !heads.includes(each));
  await startAll(heads);
  if ([...outcomes.values()].every(({ state }) => state !== 'failed')) await startAll(others);
  else for (const { target } of others) outcomes.set(target.id, failed('its head could not be started'));
  return outcomes;
}
