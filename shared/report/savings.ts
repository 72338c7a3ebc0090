// A period's figures in words, for the terminal, the page and the CSV alike.
import { dateOf, type Measure, MEASURES } from '../model/ledger.ts';
import { counted } from '../model/text.ts';
import { formatDuration } from '../model/time.ts';
import { REGRET_GAP } from './arming.ts';
import { ESTIMATE_NOTE, formatDollars } from './money.ts';
import type { Arming, PeriodAmount, PeriodRow, Savings } from './reply.ts';
import { heading, paragraph, paragraphs, type Screen, table } from './screen.ts';

export const TITLES: Record<Measure, string> = {
  saved: 'Saved',
  stillBilled: 'Still billed',
  wasted: 'Wasted',
  blocked: 'Blocked',
};

export const SAVINGS_NOTE =
  'Saved runs from a confirmed stop until the machine ran again, less what still billed. A terminated machine counts for 24 hours, and a deleted worker for one. Wasted is idle and hung time. Blocked is time for which an action was due and something but dry-run kept it back.';

export const ARMING_NOTE = `The idle time of machines, played again as if nothing blocked a stop, and before what would still bill. A regret is work within ${formatDuration(REGRET_GAP)} of the stop. Protected machines, and those with their own idle-after, are left out.`;

/** The first day and the last. */
export function datesOf({ since, until }: Savings): [string, string] {
  return [dateOf(Date.parse(since)), dateOf(Date.parse(until) - 1)];
}

export const periodText = (savings: Savings) => [...new Set(datesOf(savings))].join(' to ');

export function caveatsOf({ recordedSince, final }: Savings): string {
  const missing = recordedSince ? ` Nothing is recorded before ${dateOf(Date.parse(recordedSince))}.` : '';
  return `Days are in UTC. ${final ? 'These figures are final.' : 'The last hours are not final yet.'}${missing}`;
}

export type Breakdown = [by: 'team' | 'owner' | 'scope' | 'day', rows: (PeriodRow & { name: string })[]];

export function breakdownsOf({ teams, owners, scopes, days }: Savings): Breakdown[] {
  const named = (by: Breakdown[0], rows: PeriodRow[]): Breakdown[] =>
    rows.some(({ name }) => name !== undefined)
      ? [[by, rows.map((row) => ({ ...row, name: row.name ?? `(no ${by})` }))]]
      : [];
  return [...named('team', teams), ...named('owner', owners), ...named('scope', scopes), ...named('day', days)];
}

const tenths = new Intl.NumberFormat('en-US', { maximumFractionDigits: 1 });
export const hoursText = (hours: number) => (hours > 0 && hours < 0.05 ? '<0.1 h' : `${tenths.format(hours)} h`);

/** The machine time behind an amount, and how much of it the amount leaves out. */
export function timeText({ dollars, hours, unpricedHours }: PeriodAmount): string {
  return (
    hoursText(hours) + (dollars !== undefined && unpricedHours > 0 ? `, ${hoursText(unpricedHours)} unpriced` : '')
  );
}

function amountText(amount: PeriodAmount): string {
  const dollars = formatDollars(amount.dollars, { withCents: true });
  return amount.unpricedHours > 0 ? `${dollars} (${timeText(amount)})` : dollars;
}

export function freedLines({ total: { gpuHoursFreed } }: Savings): string[] {
  const hours = tenths.format(gpuHoursFreed ?? 0);
  return gpuHoursFreed
    ? [`Freed: ${hours} GPU-hours, by paused workloads. They count as saved only once their nodes have gone.`]
    : [];
}

export function savingsLines(savings: Savings, screen: Screen): string[][] {
  const { stops, saved, stillBilled, wasted, blocked } = savings.total;
  const figure = (amount: PeriodAmount) =>
    `${formatDollars(amount.dollars, { withCents: true })} (${timeText(amount)})`;
  const totals = [
    `Saved: ${figure(saved)}, after ${amountText(stillBilled)} that still billed. ${counted(stops, 'action')} confirmed.`,
    ...freedLines(savings),
    `Wasted: ${figure(wasted)}.`,
    `Blocked: ${figure(blocked)}.`,
  ];
  const titles = MEASURES.map((measure) => TITLES[measure].toUpperCase());
  return [
    [...heading(screen, periodText(savings)), ...paragraphs(screen, totals)],
    ...breakdownsOf(savings)
      .filter(([by]) => by !== 'day')
      .map(([by, rows]) =>
        table(
          screen,
          [by.toUpperCase(), 'ACTIONS', ...titles],
          rows.map((row) => [row.name, String(row.stops), ...MEASURES.map((measure) => amountText(row[measure]))]),
        ),
      ),
    paragraph(screen, { text: `${caveatsOf(savings)} ${SAVINGS_NOTE} ${ESTIMATE_NOTE}`, style: 'dim' }),
  ];
}

export function markOf({ idleAfter, recommended }: Arming, value: string): string {
  return [value === idleAfter && 'set now', value === recommended && 'recommended'].filter(Boolean).join(', ');
}

export function armingLines(all: Arming[], screen: Screen): string[][] {
  if (all.length === 0) return [];
  const sections = all.map((arming) => {
    const rows = arming.options.map(({ idleAfter, stops, regrets, saved }) => [
      idleAfter,
      String(stops),
      String(regrets),
      amountText(saved),
      markOf(arming, idleAfter),
    ]);
    return [
      ...heading(screen, `What idleAfter would have done in ${arming.scope} (${arming.mode})`),
      ...table(screen, ['IDLEAFTER', 'STOPS', 'REGRETS', 'WOULD SAVE', ''], rows),
      ...paragraph(screen, arming.advice),
    ];
  });
  return [...sections, paragraph(screen, { text: ARMING_NOTE, style: 'dim' })];
}
