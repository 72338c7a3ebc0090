import { groupBy, sumBy } from '../model/collections.ts';
import type { Heartbeat } from '../model/heartbeat.ts';
import { gpusFreed, type Target } from '../model/target.ts';
import { counted } from '../model/text.ts';
import { DAY, HOUR, type Instant, SECOND } from '../model/time.ts';
import type { MoneyTotals, Sum, TargetMoney, TargetView } from './reply.ts';

/** A target's price and where it comes from, or why there is none. */
export type Quote = Pick<TargetMoney, 'hourly' | 'source' | 'pricedAt' | 'whyUnknown'>;

export const ESTIMATE_NOTE = 'Amounts are estimates in US dollars, at list or configured prices, before discounts.';

type Standing = Pick<TargetView, 'verdict' | 'step' | 'goneAt'>;

export function isRunning({ step, goneAt }: Standing): boolean {
  return step !== 'confirmed' && goneAt === undefined;
}

export function isWasting(view: Standing): boolean {
  return isRunning(view) && (view.verdict === 'idle' || view.verdict === 'hung');
}

const runsAs = (verdict: Standing['verdict']) => (view: Standing) => isRunning(view) && view.verdict === verdict;
const [isQuiet, isStuck] = [runsAs('quiet'), runsAs('stuck')];

/** It costs money and gets nothing done, but work is alive on it, which only its owner can judge. */
export const awaitsOwner = (view: Standing) => isQuiet(view) || isStuck(view);

export function moneyOf(
  { target, wasted }: Pick<Heartbeat, 'target' | 'wasted'>,
  view: Standing & Pick<TargetView, 'intent'>,
  quote: Quote,
): TargetMoney {
  const cost = (duration: number) => (quote.hourly === undefined ? undefined : exact((quote.hourly * duration) / HOUR));
  return {
    ...quote,
    perDay: isWasting(view) ? cost(DAY) : undefined,
    quietPerDay: isQuiet(view) ? cost(DAY) : undefined,
    stuckPerDay: isStuck(view) ? cost(DAY) : undefined,
    wastedSeconds: Math.round(wasted / SECOND),
    wasted: cost(wasted),
    savesHourly: view.intent?.action ? savingOf(target, view.intent.cause, quote) : undefined,
    freesGpus: view.intent?.action ? gpusFreed(target) : undefined,
    stillBills: target.stillBills?.length ? target.stillBills : undefined,
  };
}

export function stoppedMoney(since: Instant, { hourly, whyUnknown }: Quote): TargetMoney['stopped'] {
  const cost = (hours: number) => (hourly === undefined ? undefined : exact(hourly * hours));
  return { since: new Date(since).toISOString(), hourly: cost(1), perDay: cost(24), whyUnknown };
}

/** Nobody can tell what a pod that never started holds of a node. */
export function savingOf({ paidAnyway }: Target, cause: string | undefined, { hourly }: Quote): number | undefined {
  if (paidAnyway) return 0;
  return cause === 'pending' ? undefined : hourly;
}

/** Whether an action comes within a day if nothing changes, or why it does not. Absent when none is that near. */
export function outlookOf(view: TargetView): 'coming' | 'dry-run' | 'blocked' | undefined {
  const { intent, observedAt } = view;
  // Working hours only put it off, which the intent's times allow for.
  const blockedBy = view.blockedBy.filter((code) => code !== 'working-hours');
  // However long a hold, pause or keep lasts, it blocks what is due.
  const isReprieved = ['hold', 'pause', 'keep'].some((code) => blockedBy.includes(code));
  const when = (isReprieved ? intent?.dueAt : undefined) ?? intent?.actAt ?? intent?.warnAt;
  if (!isRunning(view) || !when || !observedAt || Date.parse(when) > Date.parse(observedAt) + DAY) return undefined;
  if (!intent?.action || blockedBy.some((code) => code !== 'dry-run')) return 'blocked';
  return blockedBy.length > 0 ? 'dry-run' : 'coming';
}

export const NOTHING: Sum = { dollars: 0, targets: 0, unpriced: 0 };

/** One more target. Until one has a price, the sum is unknown. */
export function plus({ dollars, targets, unpriced }: Sum, amount: number | undefined): Sum {
  const known = targets > unpriced ? dollars : undefined;
  return {
    dollars: amount === undefined ? known : exact((known ?? 0) + amount),
    targets: targets + 1,
    unpriced: unpriced + (amount === undefined ? 1 : 0),
  };
}

export function sumOf(views: TargetView[], field: keyof MoneyTotals & keyof TargetMoney): Sum {
  return views.reduce((total, { money }) => plus(total, money?.[field]), NOTHING);
}

export function totalsOf(views: TargetView[]): MoneyTotals {
  const stopped = views.flatMap(({ money }) => money?.stopped ?? []);
  const wasteful = views.filter(({ money }) => money?.wastedSeconds);
  const outlooks = groupBy(views, outlookOf);
  const due = [...(outlooks.get('coming') ?? []), ...(outlooks.get('dry-run') ?? [])];
  return {
    perDay: sumOf(views.filter(isWasting), 'perDay'),
    quietPerDay: sumOf(views.filter(isQuiet), 'quietPerDay'),
    stuckPerDay: sumOf(views.filter(isStuck), 'stuckPerDay'),
    stoppedPerDay: stopped.length > 0 ? stopped.map(({ perDay }) => perDay).reduce(plus, NOTHING) : undefined,
    wasted: sumOf(wasteful, 'wasted'),
    savesHourly: sumOf(outlooks.get('coming') ?? [], 'savesHourly'),
    wouldSaveHourly: sumOf(outlooks.get('dry-run') ?? [], 'savesHourly'),
    freesGpus: exact(sumBy(due, ({ money }) => money?.freesGpus ?? 0)) || undefined,
  };
}

/** Drops the noise of binary fractions. */
export const exact = (amount: number) => Math.round(amount * 1e6) / 1e6;

const cents = new Intl.NumberFormat('en-US', { style: 'currency', currency: 'USD' });
const whole = new Intl.NumberFormat('en-US', { style: 'currency', currency: 'USD', maximumFractionDigits: 0 });

/** `$3.06`, `$1,204`, `<$0.01` or `unknown`. Only a true zero reads as zero. */
export function formatDollars(amount: number | undefined, { withCents = false } = {}): string {
  if (amount === undefined) return 'unknown';
  if (amount > 0 && amount < 0.005) return '<$0.01';
  return (amount >= 99.995 && !withCents ? whole : cents).format(amount);
}

/** `about $73.44 a day, leaving out 2 targets with no known price` */
export function formatSum({ dollars, unpriced }: Sum, per = ''): string {
  const unknown = `${counted(unpriced, 'target')} with no known price`;
  if (dollars === undefined) return `an unknown amount (${unknown})`;
  return `about ${formatDollars(dollars)}${per && ` ${per}`}${unpriced > 0 ? `, leaving out ${unknown}` : ''}`;
}

/** One entry for each action, so that savings add up. An action that was only ordered may have failed, and been ordered again. */
export const savesMoney = ({ event }: { event: string }) => event === 'confirmed' || event === 'would-act';
