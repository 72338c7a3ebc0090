// Keeps the books, and reads them. shared/model/ledger.ts says how.
import { chunks } from '../model/collections.ts';
import { messageOf } from '../model/errors.ts';
import { type Heartbeat, heartbeatsAmong } from '../model/heartbeat.ts';
import {
  dateOf,
  LEDGER_HEAD,
  LEDGER_RETENTION,
  type LedgerDay,
  type LedgerHead,
  type Span,
  startOfDay,
} from '../model/ledger.ts';
import { pagesOf } from '../model/store.ts';
import { DAY, HOUR, type Instant, MINUTE } from '../model/time.ts';
import { TRAITS } from '../policy/kinds.ts';
import { spansOf } from '../policy/spans.ts';
import { isEnded, longestGap } from '../policy/window.ts';
import { REGRET_GAP, Replay } from '../report/arming.ts';
import { DayBook, netSaving, type Range, type Rates } from '../report/books.ts';
import { type CommandContext, settingsOf } from './installation.ts';
import { isUnpriced, PriceBook } from './prices.ts';

const BOOKING_TIME = 4 * MINUTE;
/** Beyond this many, a change of price counts from the last booked moment. */
const MOST_PRICES = 5000;
const DAYS_AT_ONCE = 20;

/**
 * For the end of a sweep. Costs one read when nothing is due, and never rejects: a later sweep books what this one could
 * not. A sweep that did not see `everything` may have missed a start, so the books wait up to a day for one that does.
 */
export async function keepBooks({ installation, deadline: outer }: CommandContext, sawEverything: boolean) {
  const deadline = outer.atMost(BOOKING_TIME);
  const context = { installation, deadline };
  const { store, log, scopes } = await installation.engine();
  try {
    const now = deadline.clock.now();
    const first = { startedAt: now, through: startOfDay(now), sweptAt: now, prices: {} };
    const head = await store.update('ledger', LEDGER_HEAD, (stored) => (stored ? undefined : first), deadline);
    if (!head || Math.abs(now - head.sweptAt) < (sawEverything ? HOUR : DAY)) return;

    // This sweep's checks may still be queued. A later check lengthens spans backwards, and shows a stop to be a regret.
    const settled = Math.min(head.sweptAt, now - Math.max(...scopes.map(longestGap)) - REGRET_GAP);
    const prices = new PriceHistory(head, new PriceBook(context, { stores: true }), now);
    const days = await openDays(context, head, settled);
    await enterSpans(context, days, prices, () => head.sweptAt);
    let { through } = head;
    for (const { day, booked, book } of days) {
      const isOurs = (stored: LedgerDay | undefined) => stored?.through === booked?.through;
      const next = (stored?: LedgerDay) =>
        isOurs(stored) && book.range.from < book.range.to ? book.record : undefined;
      through = (await store.update('day', dateOf(day), next, deadline))?.through ?? through;
      if (through < book.range.to) break;
    }
    const next = { ...head, through, sweptAt: now, prices: prices.neededAfter(through) };
    await store.update(
      'ledger',
      LEDGER_HEAD,
      (stored) => (stored?.sweptAt === head.sweptAt ? next : undefined),
      deadline,
    );
  } catch (error) {
    log.warn(`the daily totals are left for a later sweep: ${messageOf(error)}`);
  }
}

export async function readHead({ installation, deadline }: CommandContext): Promise<LedgerHead | undefined> {
  return (await (await installation.store()).records('ledger', [LEDGER_HEAD], deadline)).get(LEDGER_HEAD);
}

/** Each day of the range that is kept, oldest first. What is not booked yet is worked out as booking will, and not stored. */
export async function* readDays(
  context: CommandContext,
  head: LedgerHead,
  { from, to }: Range,
): AsyncGenerator<[Instant, LedgerDay | undefined]> {
  const { installation, deadline } = context;
  const store = await installation.store();
  const now = deadline.clock.now();
  const closed = { from: Math.max(from, oldestDay(head, now)), to: Math.min(to, startOfDay(head.through)) };
  for (const days of chunks(daysOf(closed), DAYS_AT_ONCE)) {
    const records = await store.records('day', days.map(dateOf), deadline);
    for (const day of days) yield [day, records.get(dateOf(day))];
  }
  const open = (await openDays(context, head, Math.min(to, now + 1))).filter(({ day }) => day >= from);
  if (open.length === 0) return;
  const names = settingsOf(context).map(({ name }) => name);
  const sweeps = await store.records('scope', names, deadline);
  const prices = new PriceHistory(head, new PriceBook(context), now);
  await enterSpans(context, open, prices, (scope) => sweeps.get(scope)?.sweptAt ?? head.sweptAt);
  for (const { day, book } of open) yield [day, book.record];
}

export function oldestDay({ startedAt }: LedgerHead, now: Instant): Instant {
  return startOfDay(Math.max(startedAt, now - LEDGER_RETENTION + DAY));
}

function daysOf({ from, to }: Range): Instant[] {
  const first = startOfDay(from);
  return Array.from({ length: Math.max(0, Math.ceil((to - first) / DAY)) }, (_, n) => first + n * DAY);
}

interface OpenDay {
  day: Instant;
  booked: LedgerDay | undefined;
  book: DayBook;
}

/** A day's own record says where to go on, since a sweep may have died between writing it and the head. */
async function openDays({ installation, deadline }: CommandContext, head: LedgerHead, to: Instant): Promise<OpenDay[]> {
  const days = daysOf({ from: Math.max(head.through, oldestDay(head, to)), to });
  const records = await (await installation.store()).records('day', days.map(dateOf), deadline);
  return days.map((day) => {
    const booked = records.get(dateOf(day));
    return { day, booked, book: new DayBook({ from: booked?.through ?? day, to: Math.min(day + DAY, to) }, booked) };
  });
}

/** One pass over all items. */
async function enterSpans(
  { installation, deadline }: CommandContext,
  days: OpenDay[],
  prices: PriceHistory,
  sweptAt: (scope: string) => Instant,
): Promise<void> {
  const store = await installation.store();
  const scopes = new Map(installation.config.scopes.map(({ settings }) => [settings.name, settings]));
  const isUnbooked = ({ to }: Span) => to >= (days[0]?.day ?? 0);
  const enter = (heartbeat: Heartbeat, spans: Span[], rates: Rates) => {
    for (const span of spans) for (const { book } of days) book.addSpan(heartbeat, span, rates);
  };
  const replay = new Replay();
  for await (const page of pagesOf(store, deadline)) {
    const found = heartbeatsAmong(page.items).flatMap((heartbeat) => {
      const rules = scopes.get(heartbeat.scope);
      if (!rules || isUnpriced(heartbeat)) return [];
      const spans = spansOf(heartbeat, sweptAt(rules.name), rules).filter(isUnbooked);
      return spans.length > 0 || !isEnded(heartbeat) ? { heartbeat, rules, spans } : [];
    });
    const ofGroups = page.items.flatMap((item) =>
      item.type === 'group' ? (item.spans?.filter(isUnbooked) ?? []) : [],
    );
    const ids = ofGroups.flatMap(({ members = [] }) => members);
    const members = ids.length > 0 ? heartbeatsAmong((await store.items(ids, deadline)).items) : [];
    await prices.book.load([...found.map(({ heartbeat }) => heartbeat), ...members]);
    const stopped = found.filter(({ spans }) => spans.some(({ kind }) => kind === 'stopped'));
    await prices.book.load(
      stopped.map(({ heartbeat }) => heartbeat),
      'stopped',
    );

    for (const { heartbeat, rules, spans } of found) {
      const rates = prices.ratesOf(heartbeat);
      enter(heartbeat, spans, rates);
      // Nobody knows whether a workload's nodes would have gone.
      const saving = TRAITS[heartbeat.target.kind].pauses
        ? undefined
        : netSaving(heartbeat, 'idle', rates.running.at(-1)?.[1]);
      replay.add(heartbeat, spans, rules, saving);
    }
    const byId = new Map(members.filter((each) => !isUnpriced(each)).map((each) => [each.id, each]));
    for (const span of ofGroups) {
      for (const member of span.members?.flatMap((id) => byId.get(id) ?? []) ?? [])
        enter(member, [span], prices.ratesOf(member));
    }
  }
  for (const { book } of days) replay.enterIn(book);
}

/** Time is booked late, and at the price that held then. A new price counts from the booking that first sees it. */
class PriceHistory {
  readonly book: PriceBook;
  readonly #before: Map<string, LedgerHead['prices'][string]>;
  readonly #after: Map<string, LedgerHead['prices'][string]> = new Map();
  readonly #now: Instant;

  constructor({ prices }: LedgerHead, book: PriceBook, now: Instant) {
    this.book = book;
    this.#before = new Map(Object.entries(prices));
    this.#now = now;
  }

  ratesOf(heartbeat: Heartbeat): Rates {
    const [key, { hourly }] = [this.book.keyOf(heartbeat), this.book.quote(heartbeat)];
    const before = this.#before.get(key);
    const former = [...(before?.former ?? [])];
    if (before?.hourly !== undefined && before.hourly !== hourly) former.push([this.#now, before.hourly]);
    if (this.#after.size < MOST_PRICES) this.#after.set(key, { hourly, former });
    const stopped =
      this.book.quote(heartbeat, 'stopped').hourly ?? (heartbeat.target.stillBills?.length ? undefined : 0);
    return { running: [...former, [Infinity, hourly]], stopped };
  }

  neededAfter(through: Instant): LedgerHead['prices'] {
    return Object.fromEntries(
      [...this.#after].map(([key, { hourly, former }]) => [
        key,
        { hourly, former: former.filter(([until]) => until > through) },
      ]),
    );
  }
}
