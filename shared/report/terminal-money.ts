import { formatDuration, SECOND } from '../model/time.ts';
import { ESTIMATE_NOTE, formatDollars, formatSum } from './money.ts';
import type { MoneyTotals, Sum, TargetView } from './reply.ts';
import { paragraph, type Screen } from './screen.ts';

export function totalsLines(totals: MoneyTotals, screen: Screen): string[] {
  const { perDay, quietPerDay, stuckPerDay, wasted, savesHourly, wouldSaveHourly } = totals;
  const sums: [string, Sum, string][] = [
    ['Idle and hung targets burn', perDay, 'a day'],
    ['Wasted so far:', wasted, ''],
    ['Quiet targets, whose work is alive, cost', quietPerDay, 'a day'],
    ['Stuck targets cost', stuckPerDay, 'a day'],
    ['Coming actions save', savesHourly, 'an hour'],
    ['Under enforce, actions would save', wouldSaveHourly, 'an hour'],
  ];
  const priced = sums.filter(([, { dollars, targets }]) => targets > 0 && dollars !== undefined);
  if (priced.length === 0) {
    const unknown = `Idle and hung targets burn ${formatSum(perDay)}. A scope's hourlyCost gives one.`;
    return perDay.targets > 0 ? paragraph(screen, unknown) : [];
  }
  return [
    ...sums.flatMap(([what, sum, per]) =>
      sum.targets > 0 ? paragraph(screen, `${what} ${formatSum(sum, per)}.`) : [],
    ),
    ...paragraph(screen, { text: ESTIMATE_NOTE, style: 'dim' }),
  ];
}

const perHour = (amount: number | undefined) => `${formatDollars(amount)}${amount === undefined ? '' : ' an hour'}`;

export function moneyFacts({ money, intent, verdict }: TargetView): string[] {
  if (!money) return [];
  const { hourly, source, whyUnknown, perDay, wasted, wastedSeconds, savesHourly, stillBills } = money;
  const withWork = money.quietPerDay ?? money.stuckPerDay;
  const about = source ?? whyUnknown;
  const wastedTime = formatDuration(wastedSeconds * SECOND);
  return [
    `Price: ${perHour(hourly)}${about ? ` (${about})` : ''}`,
    perDay !== undefined && `Burns: ${formatDollars(perDay)} a day`,
    withWork !== undefined && `Costs while ${verdict}: ${formatDollars(withWork)} a day, not counted as waste`,
    wastedSeconds > 0 && `Wasted so far: ${formatDollars(wasted)}, in ${wastedTime} idle or hung`,
    intent?.action && `Saved by the ${intent.action}: ${perHour(savesHourly)}`,
    stillBills && `Still billing afterwards: ${stillBills.join(', ')}`,
  ].filter((fact) => typeof fact === 'string');
}
