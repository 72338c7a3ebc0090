import { CALL_TIME } from '../engine/engine.ts';
import type { AuditEntry, AuditEvent } from '../model/audit.ts';
import { groupBy, uniqueBy } from '../model/collections.ts';
import type { Heartbeat } from '../model/heartbeat.ts';
import type { Verdict } from '../model/observation.ts';
import type { ScopeRules } from '../model/policy.ts';
import { type Duration, HOUR, type Instant, SECOND } from '../model/time.ts';
import { chooseAction } from '../policy/units.ts';
import { NOTHING, plus, savingOf } from '../report/money.ts';
import type { DryRunSummary } from '../report/reply.ts';
import { historyEntryOf, isoTime } from '../report/view.ts';
import { find } from './find.ts';
import type { Answer, CommandContext, Page } from './installation.ts';
import { PriceBook } from './prices.ts';
import { errorsOf, heartbeatsAmong, withSavings } from './views.ts';

export const MOST_SUMMED_UP = 20_000;
const HISTORY_LENGTH = 200;
const PAGE = 2000;
const EXAMPLES = 10;

/** A time for which one target was due, and blocked by the same things. */
interface Stretch {
  entry: AuditEntry;
  until: Instant;
  /** The verdict that ended it. */
  then: Verdict | undefined;
  heartbeat: Heartbeat | undefined;
  rules: ScopeRules | undefined;
}

export async function historyCommand(
  context: CommandContext,
  args: Page & { target?: string; since?: Duration },
): Promise<Answer> {
  const { installation, deadline } = context;
  const id = args.target === undefined ? undefined : (await find(context, args.target)).id;
  const store = await installation.store();
  const since = args.since === undefined ? undefined : deadline.clock.now() - args.since;
  const page = await store.history({ id, since, limit: args.limit ?? HISTORY_LENGTH, cursor: args.cursor }, deadline);
  return {
    history: await withSavings(context, page.entries.map(historyEntryOf)),
    // Over the whole period, and so only with the first page.
    dryRun: args.cursor === undefined ? await dryRunSummary(context, { id, since }) : undefined,
    errors: errorsOf(page.unreadable ?? []),
    store: store.name,
    next: page.cursor,
  };
}

/** What dry-run has found since then, for one target or group or for all. */
async function dryRunSummary(
  context: CommandContext,
  { id, since = 0 }: { id?: string; since?: Instant },
): Promise<DryRunSummary | undefined> {
  const { all, readFrom } = await readEntries(context, id, since);
  const entries = all.filter(({ at }) => at >= since);
  const stretches = (await stretchesOf(context, all)).filter(({ until }) => until >= since);
  const named = (event: AuditEvent) => entries.filter((entry) => entry.event === event);
  const [warned, acted, interrupted] = [named('would-warn'), named('would-act'), named('would-have-interrupted')];
  const counted = [...warned, ...acted, ...interrupted, ...stretches.map(({ entry }) => entry)];
  if (counted.length === 0) return undefined;
  const oldest = counted.reduce((at, entry) => Math.min(at, entry.at), Infinity);
  return {
    from: isoTime(Math.max(since, oldest)),
    complete: readFrom <= since,
    wouldWarn: warned.length,
    wouldAct: acted.length,
    wouldHaveInterrupted: interrupted.length,
    interrupted: examplesOf(interrupted),
    blocked: blockedOf(stretches),
    onQuietStop: await onQuietStop(context, stretches, since),
  };
}

/** Newest first. What has been blocked for weeks has no entry in the last days, so under dry-run it reads past `since`. */
async function readEntries({ installation, deadline }: CommandContext, id: string | undefined, since: Instant) {
  const store = await installation.store();
  const from = installation.config.scopes.some(({ settings }) => settings.mode === 'dry-run') ? 0 : since;
  const all: AuditEntry[] = [];
  let cursor: string | undefined;
  do {
    const page = await store.history({ id, since: from, limit: PAGE, cursor }, deadline);
    all.push(...page.entries);
    cursor = page.cursor;
  } while (cursor !== undefined && all.length < MOST_SUMMED_UP);
  return { all, readFrom: cursor === undefined ? 0 : (all.at(-1)?.at ?? 0) + 1 };
}

async function stretchesOf({ installation, deadline }: CommandContext, entries: AuditEntry[]): Promise<Stretch[]> {
  const marks = entries.filter(({ event }) => event === 'would-be-blocked' || event === 'no-longer-due');
  const byTarget = groupBy(marks, ({ target = '' }) => target);
  const { items } = await (await installation.store()).items([...byTarget.keys()], deadline.atMost(CALL_TIME));
  const heartbeats = new Map(heartbeatsAmong(items).map((each) => [each.id, each]));
  return [...byTarget].flatMap(([id, own]) =>
    own.flatMap((entry, index) => {
      if (entry.event !== 'would-be-blocked') return [];
      const [next, heartbeat] = [own[index - 1], heartbeats.get(id)];
      const rules = installation.config.scopes.find(({ settings }) => settings.name === entry.scope)?.settings;
      // One that is still open has lasted until the last look, unless its scope has been armed since.
      const seenAt = rules?.mode === 'dry-run' ? heartbeat?.observedAt : undefined;
      const then = next?.event === 'no-longer-due' ? next.verdict : undefined;
      return { entry, until: next?.at ?? Math.max(entry.at, seenAt ?? 0), then, heartbeat, rules };
    }),
  );
}

function blockedOf(stretches: Stretch[]): DryRunSummary['blocked'] {
  const blocks = stretches.flatMap(({ entry }) => (entry.blockedBy ?? []).map((code) => ({ code, entry })));
  return [...groupBy(blocks, ({ code, entry }) => `${entry.cause ?? ''} ${code}`).values()]
    .map((same) => {
      const [{ code, entry }] = same;
      const entries = uniqueBy(same, (each) => each.entry.target).map((each) => each.entry);
      return { cause: entry.cause ?? '', code, count: entries.length, examples: examplesOf(entries) };
    })
    .sort((one, other) => other.count - one.count);
}

/** A stop would have come `warnFor` into each stretch in which nothing but `onQuiet: alert` stood in its way. */
async function onQuietStop(
  context: CommandContext,
  stretches: Stretch[],
  since: Instant,
): Promise<DryRunSummary['onQuietStop']> {
  const quiet = stretches.filter(({ entry }) => entry.cause === 'quiet' && entry.blockedBy?.join() === 'alert-only');
  if (quiet.length === 0) return undefined;
  const isStoppable = ({ heartbeat, rules }: Stretch) =>
    !heartbeat || !rules || !chooseAction(heartbeat.target, 'stop', rules.policy).block;
  const stopAt = ({ entry, rules }: Stretch) => entry.at + (rules?.policy.warnFor ?? 0);
  const stops = quiet.filter((each) => isStoppable(each) && each.until > stopAt(each));
  const timeOf = (some: Stretch[]) => some.reduce((sum, each) => sum + each.until - Math.max(since, stopAt(each)), 0);

  const book = new PriceBook(context);
  await book.load(stops.flatMap(({ heartbeat }) => heartbeat ?? []));
  const saved = [...groupBy(stops, ({ entry }) => entry.target).values()].reduce((sum, own) => {
    const [{ heartbeat }] = own;
    const hourly = heartbeat && savingOf(heartbeat.target, 'quiet', book.quote(heartbeat));
    return plus(sum, hourly === undefined ? undefined : (hourly * timeOf(own)) / HOUR);
  }, NOTHING);
  const woke = stops.filter(({ then }) => then === 'busy').map(({ entry }) => entry);
  return {
    stops: stops.length,
    savedSeconds: Math.round(timeOf(stops) / SECOND),
    saved,
    wokeUp: woke.length,
    woke: examplesOf(woke),
    unstoppable: new Set(quiet.filter((each) => !isStoppable(each)).map(({ entry }) => entry.target)).size,
  };
}

function examplesOf(entries: AuditEntry[]): string[] {
  return [...new Set(entries.flatMap(({ name, label = name }) => label ?? []))].slice(0, EXAMPLES);
}
