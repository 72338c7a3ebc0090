import { type Moment, periodOf } from '../config/period.ts';
import { didYouMean } from '../config/suggest.ts';
import { UsageError } from '../model/errors.ts';
import { heartbeatsAmong } from '../model/heartbeat.ts';
import { type LedgerDay, startOfDay } from '../model/ledger.ts';
import { pagesOf } from '../model/store.ts';
import { printable } from '../model/text.ts';
import { DAY } from '../model/time.ts';
import { armingOf } from '../report/arming.ts';
import { PeriodSum } from '../report/books.ts';
import { isoTime } from '../report/view.ts';
import { type Answer, chosenScopes, type CommandContext, settingsOf } from './installation.ts';
import { oldestDay, readDays, readHead } from './ledger.ts';

const USUAL_PERIOD = 30 * DAY;
const FIELDS = ['scope', 'team', 'owner'] as const;
const SUGGESTED_FROM = 10_000;

type Whose = Partial<Record<(typeof FIELDS)[number], string>>;

export interface Filters extends Whose {
  since?: Moment;
  until?: Moment;
}

/** Picks by scope, team and owner, and remembers the names that it is shown. */
export class NameFilter {
  readonly #wanted: Whose;
  readonly #fields: (keyof Whose)[];
  readonly #seen = { scope: new Set<string>(), team: new Set<string>(), owner: new Set<string>() };

  constructor(wanted: Whose) {
    this.#wanted = wanted;
    this.#fields = FIELDS.filter((field) => wanted[field] !== undefined);
  }

  readonly passes = (row: Whose): boolean => {
    for (const field of this.#fields) {
      const [name, seen] = [row[field], this.#seen[field]];
      if (name !== undefined && (seen.size < SUGGESTED_FROM || name === this.#wanted[field])) seen.add(name);
    }
    return this.#fields.every((field) => row[field] === this.#wanted[field]);
  };

  /** A name that neither the period nor the fleet has is a slip, and must not be answered with zeros. */
  async refuseUnknown(context: CommandContext): Promise<void> {
    const isUnknown = (field: keyof Whose) =>
      this.#fields.includes(field) && !this.#seen[field].has(this.#wanted[field] ?? '');
    if (isUnknown('scope')) chosenScopes(settingsOf(context), this.#wanted.scope);
    const unknown = () => (['team', 'owner'] as const).find(isUnknown);
    let field = unknown();
    if (!field) return;
    for await (const { items } of pagesOf(await context.installation.store(), context.deadline)) {
      for (const { target } of heartbeatsAmong(items)) this.passes(target);
      field = unknown();
      if (!field) return;
    }
    const [name = '', names] = [this.#wanted[field], [...this.#seen[field]].sort()];
    const none = field === 'team' ? "No target has a team: set the scope's teamBy." : 'No target has an owner.';
    const known =
      names.length > 0 ? `There are: ${names.slice(0, 10).join(', ')}${names.length > 10 ? ', …' : '.'}` : none;
    throw new UsageError(printable(`There is no ${field} called ${name}.${didYouMean(name, names)} ${known}`));
  }
}

/** The totals of whole days. A moment counts as the start of its day, so that periods which meet do not overlap. */
export async function reportCommand(context: CommandContext, args: Filters): Promise<Answer> {
  const { installation, deadline } = context;
  const now = deadline.clock.now();
  const asked = periodOf(args, now);
  const end = asked.until === undefined || asked.until >= now ? startOfDay(now) + DAY : startOfDay(asked.until);
  const from = startOfDay(asked.since ?? end - USUAL_PERIOD);
  const to = Math.max(end, from + DAY);

  const head = await readHead(context);
  const [filter, sum] = [new NameFilter(args), new PeriodSum()];
  const trials: LedgerDay['trials'] = [];
  for await (const [day, record] of head ? readDays(context, head, { from, to }) : []) {
    sum.add(day, record?.rows.filter(filter.passes) ?? []);
    trials.push(...(record?.trials ?? []));
  }
  await filter.refuseUnknown(context);

  const recordedFrom = head ? Math.max(head.startedAt, oldestDay(head, now)) : now;
  const recorded = Math.min(to, head?.sweptAt ?? 0) - Math.max(from, recordedFrom);
  return {
    savings: {
      since: isoTime(from),
      until: isoTime(to),
      recordedSince: recordedFrom > from ? isoTime(recordedFrom) : undefined,
      final: head !== undefined && to <= head.through,
      ...sum.rows,
    },
    // Trials are kept by scope alone.
    arming:
      (args.team ?? args.owner) === undefined
        ? settingsOf(context)
            .filter(({ name }) => name === (args.scope ?? name))
            .flatMap((rules) => armingOf(rules, trials, Math.max(0, recorded)))
        : undefined,
    store: (await installation.store()).name,
  };
}
