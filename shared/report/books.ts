// From spans to daily totals, and from those to a period's.
import { entryIn } from '../model/collections.ts';
import type { Heartbeat } from '../model/heartbeat.ts';
import {
  type Amount,
  dateOf,
  type LedgerDay,
  type Measure,
  MEASURES,
  type Span,
  type Totals,
} from '../model/ledger.ts';
import { type Duration, HOUR, type Instant } from '../model/time.ts';
import { TRAITS } from '../policy/kinds.ts';
import { exact, savingOf } from './money.ts';
import type { PeriodAmount, PeriodRow, Savings } from './reply.ts';

/** Teams and owners are users' text, so there may be as many as targets. This much fits a record, and a reply. */
const MOST = { rowsOfDay: 2000, bytesOfNames: 250_000, rowsOfTable: 1000 };
const LONGEST_NAME = 256;
const OTHERS = '(others)';

export interface Range {
  from: Instant;
  to: Instant;
}

export interface Rates {
  /** The running price, each until its moment. */
  running: [until: Instant, hourly: number | undefined][];
  stopped: number | undefined;
}

export function overlap(one: Range, other: Range): Range | undefined {
  const [from, to] = [Math.max(one.from, other.from), Math.min(one.to, other.to)];
  return from < to ? { from, to } : undefined;
}

export const isWithin = (at: Instant, { from, to }: Range) => at >= from && at < to;

export function amountOf(time: Duration, hourly: number | undefined): Amount {
  return hourly === undefined ? [time, time, 0] : [time, 0, (hourly * time) / HOUR];
}

export function addTo(sum: Totals, more: Totals): void {
  if (more.stops) sum.stops = (sum.stops ?? 0) + more.stops;
  if (more.regrets) sum.regrets = (sum.regrets ?? 0) + more.regrets;
  if (more.gpuTime) sum.gpuTime = (sum.gpuTime ?? 0) + more.gpuTime;
  for (const measure of MEASURES) {
    const amount = more[measure];
    if (!amount) continue;
    const total = (sum[measure] ??= [0, 0, 0]);
    total[0] += amount[0];
    total[1] += amount[1];
    total[2] += amount[2];
  }
}

/** What ending a target saves an hour, less what goes on billing. */
export function netSaving(
  { target }: Heartbeat,
  cause: string | undefined,
  hourly: number | undefined,
  stillBills = 0,
): number | undefined {
  const gross = savingOf(target, cause, { hourly });
  return gross === undefined ? undefined : gross - stillBills;
}

/** Its GPUs are free at once, but its share of each node bills until that node goes. */
function pauseTotals({ gpus = 0, released = [] }: Span, part: Range, hourly: number | undefined): Totals {
  const time = part.to - part.from;
  const gone = released.reduce((sum, [from, share], index) => {
    const [to = Infinity] = released[index + 1] ?? [];
    const within = overlap({ from, to }, part);
    return within ? sum + share * (within.to - within.from) : sum;
  }, 0);
  return { gpuTime: gpus * time, saved: amountOf(gone, hourly), stillBilled: amountOf(time - gone, hourly) };
}

type Row = LedgerDay['rows'][number];
type Trial = LedgerDay['trials'][number];

/** One day's record, and the part of that day which is being added to it. */
export class DayBook {
  readonly range: Range;
  readonly #rows = new Map<string, Row>();
  readonly #trials = new Map<string, Trial>();
  #bytes = 0;

  constructor(range: Range, booked: LedgerDay | undefined) {
    this.range = range;
    for (const row of booked?.rows ?? []) this.#addRow(row);
    for (const trial of booked?.trials ?? []) this.addTrial(trial);
  }

  addSpan(heartbeat: Heartbeat, span: Span, { running, stopped }: Rates): void {
    const { scope, target } = heartbeat;
    const add = (totals: Totals) => this.#addRow({ scope, team: target.team, owner: target.owner, ...totals });
    if (span.cause !== undefined && isWithin(span.from, this.range)) add({ stops: 1 });
    let rest = overlap(span, this.range);
    for (const [until, hourly] of running) {
      if (!rest || until <= rest.from) continue;
      const time = Math.min(until, rest.to) - rest.from;
      const part = { from: rest.from, to: rest.from + time };
      rest = overlap(rest, { from: until, to: Infinity });
      if (span.kind === 'idle' || span.kind === 'hung') add({ wasted: amountOf(time, hourly) });
      if (span.kind === 'blocked') add({ blocked: amountOf(time, hourly) });
      if (span.kind === 'deleted') add({ saved: amountOf(time, netSaving(heartbeat, span.cause, hourly)) });
      if (span.kind === 'stopped' && TRAITS[target.kind].pauses) {
        add(pauseTotals(span, part, hourly));
      } else if (span.kind === 'stopped') {
        const saved = amountOf(time, netSaving(heartbeat, span.cause, hourly, stopped));
        add({ saved, stillBilled: amountOf(time, stopped) });
      }
    }
  }

  addTrial(trial: Trial): void {
    const { scope, idleAfter } = trial;
    const totals = entryIn(this.#trials, `${idleAfter} ${scope}`, () => ({ scope, idleAfter }));
    addTo(totals, trial);
  }

  #addRow(row: Row): void {
    const { scope } = row;
    const own = { scope, team: row.team?.slice(0, LONGEST_NAME), owner: row.owner?.slice(0, LONGEST_NAME) };
    const key = JSON.stringify(own);
    if (!this.#rows.has(key)) this.#bytes += Buffer.byteLength(key);
    const fits = this.#rows.has(key) || (this.#rows.size < MOST.rowsOfDay && this.#bytes < MOST.bytesOfNames);
    const payer = fits ? own : { scope, team: own.team && OTHERS, owner: own.owner && OTHERS };
    const totals = entryIn(this.#rows, JSON.stringify(payer), () => payer);
    addTo(totals, row);
  }

  get record(): LedgerDay {
    return { through: this.range.to, rows: [...this.#rows.values()], trials: [...this.#trials.values()] };
  }
}

type Tally = Map<string | undefined, Totals>;

/** A running sum of days. Its size does not depend on how many. */
export class PeriodSum {
  readonly #total: Totals = {};
  readonly #days: Tally = new Map();
  readonly #by: Record<'team' | 'owner' | 'scope', Tally> = { team: new Map(), owner: new Map(), scope: new Map() };

  add(day: Instant, rows: Row[]): void {
    const ofDay = entryIn(this.#days, dateOf(day), () => ({}));
    for (const row of rows) {
      addTo(ofDay, row);
      for (const by of ['team', 'owner', 'scope'] as const) {
        const [tally, name] = [this.#by[by], row[by]];
        const fits = name === undefined || tally.has(name) || tally.size < MOST.rowsOfTable;
        const totals = entryIn(tally, fits ? name : OTHERS, () => ({}));
        addTo(totals, row);
      }
    }
    addTo(this.#total, ofDay);
  }

  get rows(): Pick<Savings, 'total' | 'days' | 'teams' | 'owners' | 'scopes'> {
    const rowsOf = (tally: Tally) => [...tally].map(([name, totals]) => ({ name, ...periodRow(totals) }));
    const worth = (row: PeriodRow, measure: Measure) => row[measure].dollars ?? 0;
    const ranked = (tally: Tally) =>
      rowsOf(tally).sort(
        (one, other) =>
          worth(other, 'saved') - worth(one, 'saved') ||
          worth(other, 'wasted') - worth(one, 'wasted') ||
          (one.name ?? '').localeCompare(other.name ?? ''),
      );
    const { team, owner, scope } = this.#by;
    const total = periodRow(this.#total);
    return { total, days: rowsOf(this.#days), teams: ranked(team), owners: ranked(owner), scopes: ranked(scope) };
  }
}

function periodRow({ stops = 0, gpuTime, saved, stillBilled, wasted, blocked }: Totals): PeriodRow {
  return {
    stops,
    gpuHoursFreed: gpuTime && exact(gpuTime / HOUR),
    saved: periodAmount(saved),
    stillBilled: periodAmount(stillBilled),
    wasted: periodAmount(wasted),
    blocked: periodAmount(blocked),
  };
}

export function periodAmount([time, unpriced, dollars]: Amount = [0, 0, 0]): PeriodAmount {
  return {
    dollars: time > 0 && unpriced === time ? undefined : exact(dollars),
    hours: exact(time / HOUR),
    unpricedHours: exact(unpriced / HOUR),
  };
}
