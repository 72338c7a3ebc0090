import { counted } from '../model/text.ts';
import { formatDuration, SECOND } from '../model/time.ts';
import { formatDollars, formatSum } from './money.ts';
import type { DryRunSummary, HistoryEntry } from './reply.ts';
import { brief, marked, moment, paragraph, type Screen } from './screen.ts';
import { table } from './table.ts';

export function historyTable(entries: HistoryEntry[], screen: Screen): string[] {
  if (entries.length === 0) return ['No history.'];
  const rows = entries.map(({ at, event, name, action, by, savesHourly, stillBills, ...entry }) => [
    brief(at),
    marked(event),
    name ?? '',
    action ?? '',
    by ?? '',
    [
      ...whyOf(entry),
      ...(savesHourly === undefined ? [] : [`worth about ${formatDollars(savesHourly)} an hour`]),
      ...(stillBills ? [`still billing: ${stillBills.join(', ')}`] : []),
    ].join('; '),
  ]);
  return table(screen, ['TIME', 'EVENT', 'TARGET', 'ACTION', 'BY', 'WHY'], rows);
}

export function whyOf({
  blockedBy,
  verdict,
  reasons,
}: Pick<HistoryEntry, 'blockedBy' | 'verdict' | 'reasons'>): string[] {
  return [
    ...(blockedBy ? [`blocked by ${blockedBy.join(', ')}`] : []),
    ...(verdict ? [`now ${verdict}`] : []),
    ...reasons,
  ];
}

export function dryRunLines(summary: DryRunSummary, screen: Screen): string[] {
  const { from, complete, wouldWarn, wouldAct } = summary;
  const counts = `would have sent ${counted(wouldWarn, 'warning')} and taken ${counted(wouldAct, 'action')}`;
  const rest = complete ? '' : ' Older entries were not counted.';
  return [
    ...paragraph(screen, `Since ${moment(screen, from)}, enforce ${counts}.${rest}`),
    ...paragraph(screen, { text: adviceOn(summary), style: summary.wouldHaveInterrupted > 0 ? 'red' : undefined }),
    ...blockedLines(summary, screen),
    ...quietLines(summary, screen),
  ];
}

function blockedLines({ blocked }: DryRunSummary, screen: Screen): string[] {
  if (blocked.length === 0) return [];
  const lead = 'These were due too, and blocked. Lifting a block arms an action that was not rehearsed above:';
  const lines = blocked.map(({ cause, code, count, examples }) => {
    const more = count > examples.length ? ` and ${count - examples.length} more` : '';
    return `${count} ${cause}, blocked by ${code}: ${examples.join(', ')}${more}`;
  });
  return [
    ...paragraph(screen, { text: lead, style: 'yellow' }),
    ...lines.flatMap((line) => paragraph(screen, line, 2)),
  ];
}

function quietLines({ onQuietStop }: DryRunSummary, screen: Screen): string[] {
  if (!onQuietStop) return [];
  const { stops, savedSeconds, saved, wokeUp, woke, unstoppable } = onQuietStop;
  const saving =
    stops > 0 ? `, saving ${formatDuration(savedSeconds * SECOND)} of running time and ${formatSum(saved)}` : '';
  const left = unstoppable > 0 ? ` That leaves out ${counted(unstoppable, 'target')} that it could not stop.` : '';
  const waking =
    wokeUp > 0
      ? `In ${wokeUp} of them the work woke up again, and would have been lost: ${woke.join(', ')}.`
      : 'That work has not been seen to wake up, though each stop would have ended it.';
  return [
    ...paragraph(screen, `"onQuiet: stop" would have made ${counted(stops, 'stop')}${saving}.${left}`),
    ...(stops > 0 ? paragraph(screen, { text: waking, style: wokeUp > 0 ? 'red' : undefined }) : []),
  ];
}

function adviceOn({ wouldAct, wouldHaveInterrupted, interrupted, blocked }: DryRunSummary): string {
  if (wouldHaveInterrupted > 0) {
    const times = wouldHaveInterrupted === 1 ? 'Once' : `${wouldHaveInterrupted} times`;
    const fix = 'Before you arm it, raise idleAfter, or give those a progress file, a hold or protect.';
    return `${times}, a target that would have been ended went back to work: ${interrupted.join(', ')}. ${fix}`;
  }
  if (wouldAct > 0) return 'None of those targets has been seen at work since.';
  return `No ${blocked.length > 0 ? 'unblocked ' : ''}action has come due yet, so this does not show whether arming is safe.`;
}
