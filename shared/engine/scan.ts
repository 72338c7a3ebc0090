import pLimit from 'p-limit';
import { chunks, groupBy } from '../model/collections.ts';
import { heartbeatOf, type Item } from '../model/heartbeat.ts';
import type { Target } from '../model/target.ts';
import { plan, WATCHING } from '../policy/lifecycle.ts';
import { itemOf, type Unit, unitOf, withRestarts } from '../policy/units.ts';
import { isEnded } from '../policy/window.ts';
import { readSituation, situationOf } from './controls.ts';
import { withProtection } from './effects/look.ts';
import { BATCH_SIZE, isolated, type Run } from './engine.ts';
import { BATCHES_AT_ONCE } from './jobs.ts';
import { readItems, restartsIn } from './leases.ts';
import { observeAfresh } from './observe.ts';
import { wholeRoster } from './roster.ts';

/** What a sweep would store for these targets. It takes no lease, writes nothing, warns nobody and ends nothing. */
export async function scan(run: Run, targets: Target[], onProgress?: (looked: number) => void): Promise<Item[]> {
  const groupIds = targets.flatMap(({ group }) => group?.id ?? []);
  const stored = await readItems(run, [...targets, ...groupIds]);
  const limit = pLimit(BATCHES_AT_ONCE);
  const batches = await limit.map(chunks(targets, BATCH_SIZE), async (batch) => {
    const subjects = batch.map((target) => ({ target, previous: heartbeatOf(stored.get(target.id)) }));
    const looked = await observeAfresh(run, subjects);
    onProgress?.(looked.length);
    return looked;
  });
  const heartbeats = new Map<string, Item>(batches.flat().map((heartbeat) => [heartbeat.id, heartbeat]));

  const live = batches.flat().filter((heartbeat) => !isEnded(heartbeat));
  const units = [...groupBy(live, ({ id, target }) => target.group?.id ?? id)].map(([id, members]): Unit => {
    const { group } = members[0].target;
    const item = stored.get(id);
    const restarts = restartsIn(item);
    return group
      ? { id, group, members, vetoes: [], restarts, decision: item?.decision ?? WATCHING }
      : unitOf(members[0]);
  });
  const { controls } = await readSituation(run, live);
  const planned = await limit.map(units, async (listed) => {
    const whole = await isolated(run, listed.id, () => complete(run, listed, heartbeats));
    const situation = situationOf(run, controls);
    const unit = withRestarts(whole ?? listed, situation.now);
    const { decision } = unit.decision.open ? unit : plan(unit, situation);
    return itemOf({ ...unit, decision }, run.scope.name, situation.now);
  });
  return [...new Map([...heartbeats, ...planned.map((item) => [item.id, item] as const)]).values()];
}

/** Finds the blocks that a listing does not show. */
async function complete(run: Run, unit: Unit, heartbeats: Map<string, Item>): Promise<Unit> {
  const { intents, chosen } = plan(unit, situationOf(run));
  if (intents.length === 0) return unit;
  const isLinked = unit.members.some(({ target }) => target.otherGroups?.length);
  const roster = (unit.group && chosen.length > 0) || isLinked ? await wholeRoster(run, unit, heartbeats) : {};
  return withProtection(run, { ...unit, ...roster });
}
