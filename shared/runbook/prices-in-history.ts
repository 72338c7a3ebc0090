import { CALL_TIME } from '../engine/engine.ts';
import { savesMoney, savingOf } from '../report/money.ts';
import type { HistoryEntry } from '../report/reply.ts';
import type { CommandContext } from './installation.ts';
import { PriceBook } from './prices.ts';
import { heartbeatsAmong } from './views.ts';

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
  const byId = new Map<string | undefined, (typeof heartbeats)[number]>(heartbeats.map((each) => [each.id, each]));
  return entries.map((entry) => {
    const heartbeat = savesMoney(entry) ? byId.get(entry.target) : undefined;
    if (!heartbeat) return entry;
    const { target } = heartbeat;
    const stillBills = target.stillBills?.length ? target.stillBills : undefined;
    return { ...entry, savesHourly: savingOf(target, entry.cause, book.quote(heartbeat)), stillBills };
  });
}
