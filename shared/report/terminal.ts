import type { Reply } from './reply.ts';
import { moment, paragraph, type Screen } from './screen.ts';
import { findingLines } from './terminal-doctor.ts';
import { explanation } from './terminal-explain.ts';
import { commonWorkLines, coverageLines, fleetTable, overdueLines, scopeTable, tally } from './terminal-fleet.ts';
import { dryRunLines, historyTable } from './terminal-history.ts';
import { totalsLines } from './terminal-money.ts';

type Section = string[];

/**
 * A reply as people read it. Errors and refusals are left to the caller, since they belong on standard error. `rows`
 * narrows the table of targets, but not what is said of them all.
 */
export function renderReply(reply: Reply, screen: Screen, rows = reply.targets): string {
  const say = (text: string | undefined) => (text ? paragraph(screen, text) : []);
  const sections = [
    say(reply.message),
    (reply.details ?? []).flatMap(say),
    reply.message ? [] : pauseLines(reply, screen),
    ...bodyOf(reply, screen, rows),
    // Last, where a long table cannot scroll it away.
    overdueLines(reply.scopes ?? [], screen),
    reply.next ? [...say('There is more. To go on, add:'), ...say(`--cursor ${reply.next}`)] : [],
    reply.store ? paragraph(screen, { text: `Store: ${reply.store}`, style: 'dim' }) : [],
  ];
  return sections
    .filter((lines) => lines.length > 0)
    .map((lines) => lines.join('\n'))
    .join('\n\n');
}

function bodyOf(reply: Reply, screen: Screen, rows: Reply['targets']): Section[] {
  const { command, targets, errors, scopes, commonWork, coverage, history, dryRun, findings, money } = reply;
  if (findings) return findingLines(findings, screen);
  if (command === 'explain') {
    const audit = history?.length ? historyTable(history, screen) : [];
    return [...targets.flatMap((view) => explanation(view, screen)), audit];
  }
  const isFleet = ['scan', 'sweep', 'status'].includes(command) && (targets.length > 0 || errors.length === 0);
  return [
    scopes && isFleet ? scopeTable(scopes, screen) : [],
    fleetTable(rows, screen),
    isFleet ? tally(reply, screen) : [],
    money && (isFleet || targets.length === 0) ? totalsLines(money, screen) : [],
    commonWork ? commonWorkLines(commonWork, screen) : [],
    coverage ? coverageLines(coverage, screen) : [],
    history ? historyTable(history, screen) : [],
    dryRun ? dryRunLines(dryRun, screen) : [],
  ];
}

function pauseLines({ paused }: Reply, screen: Screen): Section {
  if (!paused) return [];
  const { since, until, by, reason } = paused;
  const signed = `${by ? ` by ${by}` : ''}${reason ? ` (${reason})` : ''}`;
  const end = until ? moment(screen, until) : '"lastcall resume"';
  const text = `Paused${signed} at ${moment(screen, since)}. No action is taken until ${end}.`;
  return paragraph(screen, { text, style: 'yellow' });
}
