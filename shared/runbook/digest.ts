import { ALERT_TIME, CALL_TIME, WRITE_TIME } from '../engine/engine.ts';
import type { Alert } from '../model/alert.ts';
import { messageOf } from '../model/errors.ts';
import { heartbeatsAmong } from '../model/heartbeat.ts';
import { pagesOf, type Store } from '../model/store.ts';
import { gpusFreed } from '../model/target.ts';
import { counted } from '../model/text.ts';
import { DAY, formatInstant, HOUR, type Instant, MINUTE, SECOND } from '../model/time.ts';
import { stoppedAt } from '../policy/stopped.ts';
import { isEnded, longestGap } from '../policy/window.ts';
import { Digest } from '../report/digest.ts';
import { historyEntryOf } from '../report/view.ts';
import { type CommandContext, settingsOf } from './installation.ts';
import { PriceBook } from './prices.ts';
import { pausesOf } from './status.ts';
import { viewsOf, withSavings } from './views.ts';

const SENT = 'digest';
const TRIED = 'digest-attempt';
const DIGEST_TIME = 5 * MINUTE;
/** Longer than an attempt can last, so two never overlap. */
const RETRY_AFTER = 15 * MINUTE;
const LOOKUP_TIME = 20 * SECOND;
const HISTORY_PAGE = 1000;

type DigestOutcome = 'not-due' | 'sent' | 'failed';

/**
 * For the end of a sweep. Costs one read when none is due, and never rejects: a failure is logged, and a later sweep tries
 * again. A digest is repeated only if it was delivered and the store then could not be told.
 */
export async function sendDigestIfDue({ installation, deadline: outer }: CommandContext): Promise<DigestOutcome> {
  const deadline = outer.atMost(DIGEST_TIME);
  const engine = await installation.engine().catch(() => undefined);
  if (!engine) return 'failed';
  const { store, alerts, log } = engine;
  try {
    const dueAt = await claim(store, { installation, deadline: deadline.atMost(CALL_TIME) });
    if (dueAt === undefined) return 'not-due';
    // Counting from when it was due keeps the time of day, which would otherwise slip by up to an interval daily.
    const now = deadline.clock.now();
    const at = now - dueAt < HOUR ? dueAt : now;
    const reading = { installation, deadline: deadline.leaving(ALERT_TIME + WRITE_TIME) };
    const alert = await gather(store, reading, dueAt - DAY, at);
    const { delivered, undelivered, errors } = await alerts.send(alert, deadline.leaving(WRITE_TIME));
    // Once some owner has it, another try would send it to them again.
    if (!delivered && undelivered.length === alert.targets.length) throw new Error(errors.join('; '));
    await store.update('stamp', SENT, () => ({ at }), deadline);
    return 'sent';
  } catch (error) {
    log.warn(`the daily digest is left for a later sweep: ${messageOf(error)}`);
    return 'failed';
  }
}

/** When the digest fell due, if it has and it is this sweep's to send. */
async function claim(store: Store, { deadline }: CommandContext): Promise<Instant | undefined> {
  const now = deadline.clock.now();
  // The first sweep only starts the count, and so does one whose clock went back.
  const sent = await store.update(
    'stamp',
    SENT,
    (last) => (last && last.at < now + HOUR ? undefined : { at: now }),
    deadline,
  );
  if (!sent || now < sent.at + DAY) return undefined;
  let dueAt: Instant | undefined;
  await store.update(
    'stamp',
    TRIED,
    (tried) => {
      const isFree = !tried || Math.abs(now - tried.at) >= RETRY_AFTER;
      dueAt = isFree ? sent.at + DAY : undefined;
      return isFree ? { at: now } : undefined;
    },
    deadline,
  );
  return dueAt;
}

/** Each digest counts the history from where the last one left off, so that no action is in two, or in none. */
async function gather(store: Store, context: CommandContext, since: Instant, until: Instant): Promise<Alert> {
  const { deadline } = context;
  const scopes = settingsOf(context);
  const gapOf = new Map(scopes.map((scope) => [scope.name, longestGap(scope)]));
  const prices = new PriceBook(context, { stores: true, lookupTime: LOOKUP_TIME });
  const digest = new Digest();
  const now = deadline.clock.now();
  let [unreadable, stale] = [0, 0];
  for await (const page of pagesOf(store, deadline)) {
    const heartbeats = heartbeatsAmong(page.items).filter((each) => gapOf.has(each.scope));
    const running = heartbeats.filter((each) => !isEnded(each));
    const paused = heartbeats.filter((each) => gpusFreed(each.target) && stoppedAt(each));
    await prices.load([...running, ...paused]);
    for (const heartbeat of paused) digest.addPaused(heartbeat, prices.quote(heartbeat));
    for (const heartbeat of running) digest.addTarget(heartbeat, prices.quote(heartbeat));
    stale += running.filter(({ scope, observedAt }) => now - observedAt > (gapOf.get(scope) ?? 0)).length;
    unreadable += page.unreadable.length;
  }
  let cursor: string | undefined;
  do {
    const page = await store.history({ since, until, limit: HISTORY_PAGE, cursor }, deadline);
    const entries = page.entries.map(historyEntryOf);
    for (const entry of await withSavings(context, entries, prices)) digest.addEntry(entry);
    cursor = page.cursor;
  } while (cursor !== undefined);

  const records = await store.records('scope', [...gapOf.keys()], deadline);
  const gaps = [
    ...[...records].flatMap(([name, { breaker }]) =>
      breaker.open ? [`The breaker of ${name} has been open since ${formatInstant(breaker.open.since)}.`] : [],
    ),
    ...(stale > 0
      ? [`Not checked for over three intervals, and counted as last seen: ${counted(stale, 'target')}.`]
      : []),
    ...(unreadable > 0 ? [`Left out: ${counted(unreadable, 'stored item')} that this release cannot read.`] : []),
  ];
  const views = await viewsOf(context, digest.costliest, prices);
  return digest.alert({ views, scopes, pauses: await pausesOf(context), gaps, span: until - since }, now);
}
