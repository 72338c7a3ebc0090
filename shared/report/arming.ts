// Is it safe to arm? Each idle stretch is played again under other values of `idleAfter`.
import { entryIn } from '../model/collections.ts';
import type { Heartbeat } from '../model/heartbeat.ts';
import type { LedgerDay, Span, Totals } from '../model/ledger.ts';
import type { ScopeRules } from '../model/policy.ts';
import { counted } from '../model/text.ts';
import { DAY, type Duration, formatDuration, HOUR, MINUTE } from '../model/time.ts';
import { TRAITS } from '../policy/kinds.ts';
import { addTo, amountOf, type DayBook, isWithin, overlap, periodAmount } from './books.ts';
import type { Arming } from './reply.ts';

/** A machine that is wanted again this soon after its stop should have been left running. */
export const REGRET_GAP = HOUR;

export const isRegret = (gap = 0) => gap <= REGRET_GAP;

const ALWAYS_SHOWN = [15 * MINUTE, 30 * MINUTE, HOUR, 2 * HOUR, 4 * HOUR, 8 * HOUR];
/** The further ones are shown to a scope that uses them. */
const TRIED = [...ALWAYS_SHOWN, 20 * MINUTE, 45 * MINUTE, 90 * MINUTE, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY];

const ENOUGH = { time: 3 * DAY, stops: 5 };
const STOPS_PER_REGRET = 20;
/** Patience is worth this much of the savings. */
const NEARLY = 0.9;

type Stretch = Pick<Span, 'from' | 'to' | 'usedAt'>;

interface Unit {
  rules: ScopeRules;
  /** When all its members were idle. */
  stretches: Stretch[];
  /** What stopping each member saves an hour. */
  savings: (number | undefined)[];
}

/** A group is idle only while all its members are, so they are gathered until the last has been seen. */
export class Replay {
  readonly #units = new Map<string, Unit>();

  add({ id, target }: Heartbeat, spans: Span[], rules: ScopeRules, saving: number | undefined): void {
    const { kind, group, settings } = target;
    if (!TRAITS[kind].machine || group?.pool) return;
    const own = settings.protect || settings.idleAfter !== undefined ? [] : stretchesIn(spans);
    if (!group && own.length === 0) return;
    const unit = entryIn(this.#units, group?.id ?? id, () => ({ rules, stretches: own, savings: [] }));
    if (unit.savings.length > 0)
      unit.stretches = unit.stretches.flatMap((one) => own.flatMap((other) => both(one, other)));
    unit.savings.push(saving);
  }

  enterIn(book: DayBook): void {
    for (const { rules, stretches, savings } of this.#units.values()) {
      for (const { from, to, usedAt = Infinity } of stretches) {
        for (const idleAfter of TRIED) {
          const stopAt = from + idleAfter + rules.policy.warnFor;
          const add = (totals: Totals) => book.addTrial({ scope: rules.name, idleAfter, ...totals });
          if (stopAt > to) continue;
          if (isWithin(stopAt, book.range)) add({ stops: 1, regrets: isRegret(usedAt - stopAt) ? 1 : 0 });
          const off = overlap({ from: stopAt, to }, book.range);
          if (off) for (const hourly of savings) add({ saved: amountOf(off.to - off.from, hourly) });
        }
      }
    }
  }
}

/** A machine that was stopped as idle is taken to have stayed idle until it was started. */
function stretchesIn(spans: Span[]): Stretch[] {
  const stopped = spans.flatMap(({ idleSince: from, to, usedAt }) => (from === undefined ? [] : { from, to, usedAt }));
  return [
    ...spans.filter(({ kind, from }) => kind === 'idle' && !stopped.some((each) => each.from === from)),
    ...stopped,
  ];
}

function both(one: Stretch, other: Stretch): Stretch | [] {
  const range = overlap(one, other);
  const uses = [one, other].flatMap(({ usedAt }) => usedAt ?? []);
  return range ? { ...range, usedAt: uses.length > 0 ? Math.min(...uses) : undefined } : [];
}

/** Nothing for a scope in which no machine was idle for long. */
export function armingOf(rules: ScopeRules, trials: LedgerDay['trials'], recorded: Duration): Arming | [] {
  const { name: scope, mode, interval, policy } = rules;
  const own = trials.filter((trial) => trial.scope === scope);
  if (own.length === 0) return [];
  const options = TRIED.filter(
    (value) => value === policy.idleAfter || (ALWAYS_SHOWN.includes(value) && value >= interval),
  )
    .sort((one, other) => one - other)
    .map((value) => {
      const sum: Totals = {};
      for (const trial of own) if (trial.idleAfter === value) addTo(sum, trial);
      const { stops = 0, regrets = 0, saved } = sum;
      return { idleAfter: formatDuration(value), stops, regrets, saved: periodAmount(saved) };
    });
  const advice = adviceOn(options, rules, recorded);
  const assumed = mode === 'enforce' ? ' A stopped machine is taken to have been unwanted until it was started.' : '';
  return {
    scope,
    mode,
    idleAfter: formatDuration(policy.idleAfter),
    options,
    ...advice,
    advice: advice.advice + assumed,
  };
}

function adviceOn(
  options: Arming['options'],
  { interval }: ScopeRules,
  recorded: Duration,
): Pick<Arming, 'recommended' | 'advice'> {
  const cannotTell = (why: string) => ({ advice: `The history cannot tell which value is safe: ${why}.` });
  if (interval > REGRET_GAP / 2)
    return cannotTell(`checks ${formatDuration(interval)} apart miss a quick return to work`);
  if (recorded < ENOUGH.time) {
    return cannotTell(`it covers ${formatDuration(recorded)}, and ${formatDuration(ENOUGH.time)} are needed`);
  }
  const tested = options.filter(({ stops }) => stops >= ENOUGH.stops);
  if (tested.length === 0) return cannotTell(`none would have made ${ENOUGH.stops} stops`);
  const isRare = ({ stops = 0, regrets = 0 } = {}) => regrets * STOPS_PER_REGRET <= stops;
  // A value that escapes regret only by stopping early in a short break is no safer than the next.
  const safe = tested.filter((each) => isRare(each) && isRare(options[options.indexOf(each) + 1]));
  const [first] = safe;
  if (!first) {
    const advice = `No value is recommended: too many of the stops would have been regretted.`;
    return { advice: `${advice} Give the machines that come back soon an idle-after of their own.` };
  }
  const worth = ({ saved }: typeof first) => (first.saved.unpricedHours > 0 ? saved.hours : (saved.dollars ?? 0));
  const best = safe.findLast((each) => worth(each) >= NEARLY * worth(first) && each.regrets <= first.regrets) ?? first;
  const outcome = `${counted(best.regrets, 'regret')} in ${counted(best.stops, 'stop')}`;
  return {
    recommended: best.idleAfter,
    advice: `Recommended: idleAfter: ${best.idleAfter}, with ${outcome}. A shorter value saves little more, or comes too near to regret.`,
  };
}
