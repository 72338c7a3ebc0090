import { groupBy } from '../model/collections.ts';
import { freesText, fullName, labelOf } from '../model/target.ts';
import { counted } from '../model/text.ts';
import { formatDuration, SECOND } from '../model/time.ts';
import { signed } from '../policy/rules/objections.ts';
import { REGRET_GAP } from './arming.ts';
import { explanation } from './explain.ts';
import { ESTIMATE_NOTE, formatDollars, formatSum, NOTHING } from './money.ts';
import type {
  CommonWork,
  Coverage,
  DryRunSummary,
  HistoryEntry,
  MoneyTotals,
  Reply,
  ScopedFinding,
  Sum,
  TargetView,
} from './reply.ts';
import { armingLines, savingsLines } from './savings.ts';
import {
  brief,
  heading,
  lengthOf,
  marked,
  moment,
  painted,
  paragraph,
  paragraphs,
  type Screen,
  table,
} from './screen.ts';
import { pausesIn, stateOf } from './view.ts';
import { commonWorkWords } from './work.ts';

type Section = string[];

/**
 * A reply as people read it. Errors and refusals are left to the caller, since they belong on standard error. `rows`
 * narrows the table of targets, but not what is said of them all.
 */
export function renderReply(reply: Reply, screen: Screen, rows = reply.targets): string {
  const sections = [
    paragraphs(screen, [reply.message]),
    paragraphs(screen, reply.details ?? []),
    reply.message ? [] : pauseLines(reply, screen),
    ...bodyOf(reply, screen, rows),
    // Last, where a long table cannot scroll it away.
    overdueLines(reply.scopes ?? [], screen),
    reply.next ? paragraphs(screen, ['There is more. To go on, add:', `--cursor ${reply.next}`]) : [],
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
    ...(reply.savings ? savingsLines(reply.savings, screen) : []),
    ...armingLines(reply.arming ?? [], screen),
  ];
}

function pauseLines(reply: Reply, screen: Screen): Section {
  return pausesIn(reply).flatMap(({ since, until, where, resume, ...signature }) => {
    const end = until ? moment(screen, until) : `"${resume}"`;
    const text = `Paused${signed(signature)} at ${moment(screen, since)}. No action is taken${where} until ${end}.`;
    return paragraph(screen, { text, style: 'yellow' });
  });
}

export function fleetTable(targets: TargetView[], screen: Screen): string[] {
  if (targets.length === 0) return [];
  const hasScopes = new Set(targets.map(({ scope }) => scope)).size > 1;
  const hasPrices = targets.some(({ money }) => money?.hourly !== undefined);
  const rows = targets.map((view) => [
    labelOf(view),
    marked(stateOf(view)),
    view.since && view.step !== 'confirmed' ? lengthOf(Date.parse(view.since), screen.now) : '',
    hasPrices ? formatDollars(view.money?.hourly) : '',
    marked(view.step),
    labelOf(view) === view.name ? '' : view.name,
    view.owner ?? '',
    view.team ?? '',
    hasScopes ? view.scope : '',
    view.blockedBy.join(', '),
    [...comingAction(view, screen), ...view.reasons, ...(view.trouble ? [view.trouble] : [])].join('; '),
  ]);
  return table(
    screen,
    ['TARGET', 'VERDICT', 'FOR', 'EST/H', 'STEP', 'NAME', 'OWNER', 'TEAM', 'SCOPE', 'BLOCKED BY', 'WHY'],
    rows,
  );
}

function comingAction({ step, intent, blockedBy }: TargetView, { now }: Screen): string[] {
  if (step !== 'warned' || blockedBy.length > 0 || !intent?.action || !intent.actAt) return [];
  const at = Date.parse(intent.actAt);
  return [`${intent.action} ${at > now ? `in ${lengthOf(now, at)}` : 'is due'}`];
}

export function tally({ targets, command, scopes }: Reply, screen: Screen): string[] {
  if (targets.length === 0) {
    const isNew = command === 'status' && scopes?.every(({ sweptAt }) => sweptAt === undefined);
    return paragraph(screen, `No targets.${isNew ? ' "lastcall sweep" records them; "lastcall scan" looks now.' : ''}`);
  }
  const parts = [...groupBy(targets, stateOf)]
    .sort(([, one], [, other]) => other.length - one.length)
    .map(([word, same]) => `${same.length} ${word}`);
  return paragraph(screen, `${counted(targets.length, 'target')}: ${parts.join(', ')}.`);
}

function scopeTable(scopes: NonNullable<Reply['scopes']>, screen: Screen): string[] {
  const rows = scopes.map(({ name, mode, sweptAt, overdue, breaker }) => [
    name,
    mode,
    {
      text: sweptAt ? `${lengthOf(Date.parse(sweptAt), screen.now)} ago` : 'never',
      style: overdue ? ('red' as const) : undefined,
    },
    breaker ? { text: `open: ${breaker}`, style: 'red' as const } : 'closed',
  ]);
  return table(screen, ['SCOPE', 'MODE', 'LAST SWEPT', 'BREAKER'], rows);
}

function overdueLines(scopes: NonNullable<Reply['scopes']>, screen: Screen): string[] {
  const late = scopes.flatMap(({ name, sweptAt, overdue }) =>
    overdue && sweptAt ? [`${name} for ${lengthOf(Date.parse(sweptAt), screen.now)}`] : [],
  );
  const text = `A SWEEP IS OVERDUE: nothing has watched ${late.join(', ')}. What is shown is that old, and nothing is warned or ended. Start "lastcall sweep --watch" again, or check the stack's schedule.`;
  return late.length > 0 ? paragraph(screen, { text, style: 'red' }) : [];
}

function commonWorkLines(common: CommonWork, screen: Screen): string[] {
  const { finding, advice } = commonWorkWords(common);
  // Never wrapped, so that it can be pasted.
  return [...paragraph(screen, `${finding}. ${advice}`), `  ${painted(screen, { text: common.line, style: 'bold' })}`];
}

const someOf = (count: number, examples: string[]) =>
  `${examples.join(', ')}${count > examples.length ? ` and ${count - examples.length} more` : ''}`;

function coverageLines({ listed, seen, unseen, failedScopes }: Coverage, screen: Screen): string[] {
  const gap = seen < listed ? ' The rest cannot be judged, and so is never found idle:' : '';
  const causes = unseen.map(({ cause, count, examples }) => `${count} ${cause}: ${someOf(count, examples)}`);
  const failed = `There may be more in ${failedScopes.join(', ')}, which could not be read in full.`;
  return [
    ...paragraph(screen, `Coverage: ${seen} of ${counted(listed, 'target')} seen.${gap}`),
    ...paragraphs(screen, causes, 2),
    ...(failedScopes.length > 0 ? paragraph(screen, failed) : []),
  ];
}

function totalsLines(totals: MoneyTotals, screen: Screen): string[] {
  const { perDay, quietPerDay, stuckPerDay, stoppedPerDay = NOTHING, wasted, savesHourly, wouldSaveHourly } = totals;
  const sums: [string, Sum, string][] = [
    ['Idle and hung targets burn', perDay, 'a day'],
    ['These targets have wasted', wasted, ''],
    ['Quiet targets, whose work is alive, cost', quietPerDay, 'a day'],
    ['Stuck targets cost', stuckPerDay, 'a day'],
    ['Disks and addresses of stopped instances cost', stoppedPerDay, 'a day'],
    ['Coming actions save', savesHourly, 'an hour'],
    ['Under enforce, actions would save', wouldSaveHourly, 'an hour'],
  ];
  if (!sums.some(([, { dollars, targets }]) => targets > 0 && dollars !== undefined)) {
    const unknown = `Idle and hung targets burn ${formatSum(perDay)}. A scope's hourlyCost gives one.`;
    return perDay.targets > 0 ? paragraph(screen, unknown) : [];
  }
  return paragraphs(screen, [
    ...sums.map(([what, sum, per]) => sum.targets > 0 && `${what} ${formatSum(sum, per)}.`),
    totals.freesGpus ? `Pausing the workloads ${freesText(totals.freesGpus)}.` : undefined,
    { text: ESTIMATE_NOTE, style: 'dim' },
  ]);
}

function historyTable(entries: HistoryEntry[], screen: Screen): string[] {
  if (entries.length === 0) return ['No history.'];
  const rows = entries.map(({ at, event, name = '', label, action, by, savesHourly, stillBills, ...entry }) => [
    brief(at),
    marked(event),
    fullName({ name, label }),
    action ?? '',
    by ?? '',
    [
      ...whyOf(entry),
      ...(entry.freesGpus ? [freesText(entry.freesGpus)] : []),
      ...(savesHourly === undefined || entry.freesGpus ? [] : [`worth about ${formatDollars(savesHourly)} an hour`]),
      ...(stillBills ? [`still billing: ${stillBills.join(', ')}`] : []),
    ].join('; '),
  ]);
  return table(screen, ['TIME', 'EVENT', 'TARGET', 'ACTION', 'BY', 'WHY'], rows);
}

export function whyOf({ blockedBy, verdict, gapSeconds, reasons }: Omit<HistoryEntry, 'at' | 'event'>): string[] {
  return [
    ...(blockedBy ? [`blocked by ${blockedBy.join(', ')}`] : []),
    ...(gapSeconds === undefined ? [] : [`at work ${formatDuration(gapSeconds * SECOND)} after the action`]),
    ...(verdict ? [`now ${verdict}`] : []),
    ...reasons,
  ];
}

function dryRunLines(summary: DryRunSummary, screen: Screen): string[] {
  const { from, complete, wouldWarn, wouldAct } = summary;
  const counts = `would have sent ${counted(wouldWarn, 'warning')} and taken ${counted(wouldAct, 'action')}`;
  const rest = complete ? '' : ' Older entries were not counted.';
  return [
    ...paragraph(screen, `Since ${moment(screen, from)}, enforce ${counts}.${rest}`),
    ...paragraph(screen, { text: adviceOn(summary), style: summary.regrets > 0 ? 'red' : undefined }),
    ...returnLines(summary, screen),
    ...blockedLines(summary, screen),
    ...quietLines(summary, screen),
  ];
}

function returnLines({ returns, wouldHaveInterrupted }: DryRunSummary, screen: Screen): string[] {
  const lines = returns.map(({ at, gapSeconds, regret, ...target }) => {
    const gap = gapSeconds === undefined ? 'an unknown time' : formatDuration(gapSeconds * SECOND);
    return `${fullName(target)}: ${gap} later, at ${brief(at)}${regret ? ' (regret)' : ''}`;
  });
  const rest = wouldHaveInterrupted - returns.length;
  return paragraphs(screen, [...lines, rest > 0 && `And ${rest} more, none sooner.`], 2);
}

function blockedLines({ blocked }: DryRunSummary, screen: Screen): string[] {
  if (blocked.length === 0) return [];
  const lead = 'These were due too, and blocked. Lifting a block arms an action that was not rehearsed above:';
  const lines = blocked.map(
    ({ cause, code, count, examples }) => `${count} ${cause}, blocked by ${code}: ${someOf(count, examples)}`,
  );
  return [...paragraph(screen, { text: lead, style: 'yellow' }), ...paragraphs(screen, lines, 2)];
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
  return paragraphs(screen, [
    `"onQuiet: stop" would have made ${counted(stops, 'stop')}${saving}.${left}`,
    stops > 0 && { text: waking, style: wokeUp > 0 ? 'red' : undefined },
  ]);
}

function adviceOn({ wouldAct, wouldHaveInterrupted, regrets, blocked }: DryRunSummary): string {
  if (wouldHaveInterrupted > 0) {
    const times = wouldHaveInterrupted === 1 ? 'Once' : `${wouldHaveInterrupted} times`;
    const back = `${times}, a target that would have been ended went back to work`;
    const soon = `within ${formatDuration(REGRET_GAP)}`;
    const fix = 'Before you arm it, raise idleAfter, or give those a progress file, a hold or protect.';
    return regrets > 0
      ? `${back}, ${regrets} of them ${soon}. ${fix}`
      : `${back}, but never ${soon}, so there is no regret.`;
  }
  if (wouldAct > 0) return 'None of those targets has been seen at work since.';
  return `No ${blocked.length > 0 ? 'unblocked ' : ''}action has come due yet, so this does not show whether arming is safe.`;
}

const FINDING_INDENT = '  warning  '.length;

function findingLines(findings: ScopedFinding[], screen: Screen): string[][] {
  const count = (wanted: ScopedFinding['state']) => findings.filter(({ state }) => state === wanted).length;
  const outcome = `${count('ok')} ok, ${counted(count('warning'), 'warning')}, ${count('failed')} failed`;
  return [
    ...[...groupBy(findings, ({ scope }) => scope)].map(([scope, own]) => [
      ...heading(screen, scope === undefined ? 'lastcall' : `Scope ${scope}`),
      ...own.flatMap((finding) => linesOf(finding, screen)),
    ]),
    paragraph(screen, `${counted(findings.length, 'check')}: ${outcome}.`),
  ];
}

function linesOf({ state, check, message, fix }: ScopedFinding, screen: Screen): string[] {
  const [first = '', ...rest] = paragraph(screen, `${check}: ${message}`, FINDING_INDENT);
  return [
    `  ${painted(screen, marked(state))}${first.slice(2 + state.length)}`,
    ...rest,
    ...(fix ? paragraph(screen, { text: `Fix: ${fix}`, style: 'bold' }, FINDING_INDENT) : []),
  ];
}
