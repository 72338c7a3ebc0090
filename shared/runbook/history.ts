import { periodOf } from '../config/period.ts';
import { CALL_TIME } from '../engine/engine.ts';
import type { AuditEntry, AuditEvent } from '../model/audit.ts';
import { groupBy, sumBy, uniqueBy } from '../model/collections.ts';
import { type Heartbeat, heartbeatsAmong } from '../model/heartbeat.ts';
import type { Verdict } from '../model/observation.ts';
import type { ScopeRules } from '../model/policy.ts';
import type { UnreadableItem } from '../model/store.ts';
import { HOUR, type Instant, SECOND } from '../model/time.ts';
import { chooseAction } from '../policy/units.ts';
import { isRegret } from '../report/arming.ts';
import { NOTHING, plus, savingOf } from '../report/money.ts';
import type { DryRunSummary } from '../report/reply.ts';
import { historyEntryOf, isoTime } from '../report/view.ts';
import { find } from './find.ts';
import { type Answer, type CommandContext, type Page, settingsOf } from './installation.ts';
import { PriceBook } from './prices.ts';
import { type Filters, reportCommand, NameFilter } from './report.ts';
import { errorsOf, withSavings } from './views.ts';

export const MOST_SUMMED_UP = 20_000;
const HISTORY_LENGTH = 200;
const PAGE = 2000;
const EXAMPLES = 10;
const MOST_RETURNS = 50;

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
  args: Page & Filters & { target?: string; summary: boolean },
): Promise<Answer> {
  const { installation, deadline } = context;
  const period = periodOf(args, deadline.clock.now());
  const id = args.target === undefined ? undefined : (await find(context, args.target)).id;
  const store = await installation.store();
  const filter = new NameFilter(args);
  // A pause of everything is part of each scope's history.
  const isGeneral = ({ scope }: AuditEntry) => scope === undefined && (args.team ?? args.owner) === undefined;
  const query = { id, ...period, wanted: (entry: AuditEntry) => filter.passes(entry) || isGeneral(entry) };
  const page = await readPage(context, query, args.limit ?? HISTORY_LENGTH, args.cursor);
  // Over the whole period, and so only with the first page.
  const sumsUp = args.summary && args.cursor === undefined;
  if (sumsUp) await filter.refuseUnknown(context);
  return {
    history: await withSavings(context, page.entries.map(historyEntryOf)),
    dryRun: sumsUp ? await dryRunSummary(context, query) : undefined,
    arming: sumsUp && id === undefined ? await armingOfDryRuns(context, args) : undefined,
    errors: errorsOf(page.unreadable),
    store: store.name,
    next: page.cursor,
  };
}

interface Query {
  id?: string;
  since?: Instant;
  until?: Instant;
  wanted: (entry: AuditEntry) => boolean;
}

/** A long search ends early, with a cursor. */
async function readPage({ installation, deadline }: CommandContext, query: Query, limit: number, from?: string) {
  const store = await installation.store();
  const entries: AuditEntry[] = [];
  const unreadable: UnreadableItem[] = [];
  let [cursor, size, read] = [from, limit, 0];
  do {
    const ask = (most: number) => store.history({ ...query, limit: most, cursor }, deadline);
    let page = await ask(size);
    // Asked again, so that the cursor lies just before the first entry that does not fit.
    const surplus = page.entries.filter(query.wanted)[limit - entries.length];
    if (surplus) page = await ask(page.entries.indexOf(surplus));
    entries.push(...page.entries.filter(query.wanted));
    unreadable.push(...(page.unreadable ?? []));
    [cursor, read, size] = [page.cursor, read + size, PAGE];
  } while (cursor !== undefined && entries.length < limit && read < MOST_SUMMED_UP);
  return { entries, unreadable, cursor };
}

async function armingOfDryRuns(context: CommandContext, args: Filters): Promise<Answer['arming']> {
  const isRehearsing = ({ name, mode }: ScopeRules) => mode === 'dry-run' && name === (args.scope ?? name);
  if ((args.team ?? args.owner) !== undefined || !settingsOf(context).some(isRehearsing)) return undefined;
  return (await reportCommand(context, args)).arming?.filter(({ mode }) => mode === 'dry-run');
}

/** What dry-run has found in the period. */
async function dryRunSummary(context: CommandContext, query: Query): Promise<DryRunSummary | undefined> {
  const { since = 0 } = query;
  const { all, readFrom } = await readEntries(context, query);
  const entries = all.filter(({ at }) => at >= since);
  const stretches = (await stretchesOf(context, all, query.until)).filter(({ until }) => until >= since);
  const named = (event: AuditEvent) => entries.filter((entry) => entry.event === event);
  const [warned, acted, interrupted] = [named('would-warn'), named('would-act'), named('would-have-interrupted')];
  const counted = [...warned, ...acted, ...interrupted, ...stretches.map(({ entry }) => entry)];
  if (counted.length === 0) return undefined;
  const returns = returnsOf(interrupted, all);
  const oldest = counted.reduce((at, entry) => Math.min(at, entry.at), Infinity);
  return {
    from: isoTime(Math.max(since, oldest)),
    complete: readFrom <= since,
    wouldWarn: warned.length,
    wouldAct: acted.length,
    wouldHaveInterrupted: interrupted.length,
    interrupted: examplesOf(interrupted),
    regrets: returns.filter(({ regret }) => regret).length,
    returns: returns.slice(0, MOST_RETURNS),
    blocked: blockedOf(stretches),
    onQuietStop: await onQuietStop(context, stretches, since),
  };
}

/** Newest first. What has been blocked for weeks has no entry in the last days, so under dry-run it reads past `since`. */
async function readEntries({ installation, deadline }: CommandContext, { id, since = 0, until, wanted }: Query) {
  const store = await installation.store();
  const from = installation.config.scopes.some(({ settings }) => settings.mode === 'dry-run') ? 0 : since;
  const all: AuditEntry[] = [];
  let [read, lastAt] = [0, 0];
  let cursor: string | undefined;
  do {
    const page = await store.history({ id, since: from, until, limit: PAGE, cursor }, deadline);
    all.push(...page.entries.filter(wanted));
    [cursor, read, lastAt] = [page.cursor, read + page.entries.length, page.entries.at(-1)?.at ?? lastAt];
  } while (cursor !== undefined && read < MOST_SUMMED_UP);
  return { all, readFrom: cursor === undefined ? 0 : lastAt + 1 };
}

/** The quickest first. An entry with no gap of its own goes by the action before it. */
function returnsOf(interrupted: AuditEntry[], all: AuditEntry[]): DryRunSummary['returns'] {
  const actions = groupBy(
    all.filter(({ event }) => event === 'would-act'),
    ({ target }) => target,
  );
  return interrupted
    .map(({ target, name = '', label, at, gap: own }) => {
      const action = actions.get(target)?.find((each) => each.at <= at);
      const gap = own ?? (action && at - action.at);
      return { name, label, at: isoTime(at), gapSeconds: gap && Math.round(gap / SECOND), regret: isRegret(gap) };
    })
    .sort((one, other) => (one.gapSeconds ?? 0) - (other.gapSeconds ?? 0));
}

async function stretchesOf(context: CommandContext, entries: AuditEntry[], end = Infinity): Promise<Stretch[]> {
  const { installation, deadline } = context;
  const marks = entries.filter(({ event }) => event === 'would-be-blocked' || event === 'no-longer-due');
  const byTarget = groupBy(marks, ({ target = '' }) => target);
  const { items } = await (await installation.store()).items([...byTarget.keys()], deadline.atMost(CALL_TIME));
  const heartbeats = new Map(heartbeatsAmong(items).map((each) => [each.id, each]));
  return [...byTarget].flatMap(([id, own]) =>
    own.flatMap((entry, index) => {
      if (entry.event !== 'would-be-blocked') return [];
      const [next, heartbeat] = [own[index - 1], heartbeats.get(id)];
      const rules = settingsOf(context).find(({ name }) => name === entry.scope);
      // One that is still open has lasted until the last look, unless its scope has been armed since.
      const seenAt = rules?.mode === 'dry-run' ? heartbeat?.observedAt : undefined;
      const then = next?.event === 'no-longer-due' ? next.verdict : undefined;
      return { entry, until: next?.at ?? Math.max(entry.at, Math.min(end, seenAt ?? 0)), then, heartbeat, rules };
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
  const timeOf = (some: Stretch[]) => sumBy(some, (each) => each.until - Math.max(since, stopAt(each)));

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
