import { readControls } from '../engine/controls.ts';
import { CALL_TIME } from '../engine/engine.ts';
import { groupBy } from '../model/collections.ts';
import { type Heartbeat, heartbeatsAmong, type Item } from '../model/heartbeat.ts';
import type { UnreadableItem } from '../model/store.ts';
import { gpusFreed, labelOf } from '../model/target.ts';
import { stillBillsSince } from '../policy/stopped.ts';
import { moneyOf, savesMoney, savingOf, stoppedMoney } from '../report/money.ts';
import type { HistoryEntry, TargetView } from '../report/reply.ts';
import { viewOf } from '../report/view.ts';
import { type CommandContext, settingsOf } from './installation.ts';
import { PriceBook } from './prices.ts';

/** The heartbeats among these items as operators see them, in the order of the config's scopes and then by name. */
export async function viewsOf(
  context: CommandContext,
  items: Item[],
  prices = new PriceBook(context),
): Promise<TargetView[]> {
  const { installation, deadline } = context;
  const store = await installation.store();
  const heartbeats = heartbeatsAmong(items);
  const decisions = new Map(items.map(({ id, decision }) => [id, decision]));
  const missingGroups = heartbeats.flatMap(({ target }) => target.group?.id ?? []).filter((id) => !decisions.has(id));
  for (const { id, decision } of (await store.items(missingGroups, deadline)).items) decisions.set(id, decision);
  await prices.load(heartbeats);
  await prices.load(heartbeats.filter(stillBillsSince), 'stopped');

  const byScope = groupBy(heartbeats, ({ scope }) => scope);
  const scopes = settingsOf(context);
  const views = scopes.map(async (rules) => {
    const own = byScope.get(rules.name);
    if (!own) return [];
    const targets = own.map(({ target }) => target);
    const situation = {
      rules,
      controls: await readControls({ store, scopes }, rules.name, targets, deadline),
      now: deadline.clock.now(),
    };
    return own
      .map((heartbeat) => {
        const view = viewOf(heartbeat, heartbeat.target.group && decisions.get(heartbeat.target.group.id), situation);
        const since = stillBillsSince(heartbeat);
        const stopped = since === undefined ? undefined : stoppedMoney(since, prices.quote(heartbeat, 'stopped'));
        return { ...view, money: { ...moneyOf(heartbeat, view, prices.quote(heartbeat)), stopped } };
      })
      .sort(byName);
  });
  return (await Promise.all(views)).flat();
}

const collator = new Intl.Collator('en', { numeric: true });

function byName(one: TargetView, other: TargetView): number {
  return collator.compare(labelOf(one), labelOf(other)) || collator.compare(one.name, other.name);
}

/** At today's price. It stays unknown once the target's heartbeat has expired, or if that cannot be read. */
export async function withSavings(
  context: CommandContext,
  entries: HistoryEntry[],
  book = new PriceBook(context),
): Promise<HistoryEntry[]> {
  const ids = [...new Set(entries.filter(savesMoney).flatMap(({ target }) => target ?? []))];
  if (ids.length === 0) return entries;
  const store = await context.installation.store();
  const read = await store.items(ids, context.deadline.atMost(CALL_TIME)).catch(() => undefined);
  const heartbeats = heartbeatsAmong(read?.items ?? []);
  await book.load(heartbeats);
  const byId = new Map<string | undefined, Heartbeat>(heartbeats.map((each) => [each.id, each]));
  return entries.map((entry) => {
    const heartbeat = savesMoney(entry) ? byId.get(entry.target) : undefined;
    if (!heartbeat) return entry;
    const { target } = heartbeat;
    const stillBills = target.stillBills?.length ? target.stillBills : undefined;
    return {
      ...entry,
      savesHourly: savingOf(target, entry.cause, book.quote(heartbeat)),
      freesGpus: gpusFreed(target),
      stillBills,
    };
  });
}

export function errorsOf(unreadable: UnreadableItem[]) {
  return unreadable.map(({ message }) => ({ scope: '', message }));
}
