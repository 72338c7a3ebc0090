import { groupBy } from '../model/collections.ts';
import { counted } from '../model/text.ts';
import { formatDollars } from './money.ts';
import type { CommonWork, Coverage, Reply, TargetView } from './reply.ts';
import { lengthOf, marked, painted, paragraph, type Screen } from './screen.ts';
import { table } from './table.ts';
import { commonWorkWords } from './work.ts';

export function fleetTable(targets: TargetView[], screen: Screen): string[] {
  if (targets.length === 0) return [];
  const hasScopes = new Set(targets.map(({ scope }) => scope)).size > 1;
  const hasPrices = targets.some(({ money }) => money?.hourly !== undefined);
  const rows = targets.map((view) => [
    view.name,
    marked(view.verdict),
    view.since && view.step !== 'confirmed' ? lengthOf(Date.parse(view.since), screen.now) : '',
    hasPrices ? formatDollars(view.money?.hourly) : '',
    marked(view.step),
    view.alias ?? '',
    view.owner ?? '',
    hasScopes ? view.scope : '',
    view.blockedBy.join(', '),
    [...comingAction(view, screen), ...view.reasons, ...(view.trouble ? [view.trouble] : [])].join('; '),
  ]);
  return table(
    screen,
    ['TARGET', 'VERDICT', 'FOR', 'EST/H', 'STEP', 'NAME', 'OWNER', 'SCOPE', 'BLOCKED BY', 'WHY'],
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
  const parts = [...groupBy(targets, ({ verdict, step }) => (step === 'confirmed' ? 'ended' : verdict))]
    .sort(([, one], [, other]) => other.length - one.length)
    .map(([word, same]) => `${same.length} ${word}`);
  return paragraph(screen, `${counted(targets.length, 'target')}: ${parts.join(', ')}.`);
}

export function scopeTable(scopes: NonNullable<Reply['scopes']>, screen: Screen): string[] {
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

export function overdueLines(scopes: NonNullable<Reply['scopes']>, screen: Screen): string[] {
  const late = scopes.flatMap(({ name, sweptAt, overdue }) =>
    overdue && sweptAt ? [`${name} for ${lengthOf(Date.parse(sweptAt), screen.now)}`] : [],
  );
  const text = `A SWEEP IS OVERDUE: nothing has watched ${late.join(', ')}. What is shown is that old, and nothing is warned or ended. Start "lastcall sweep --watch" again, or check the stack's schedule.`;
  return late.length > 0 ? paragraph(screen, { text, style: 'red' }) : [];
}

export function commonWorkLines(common: CommonWork, screen: Screen): string[] {
  const { finding, advice } = commonWorkWords(common);
  // Never wrapped, so that it can be pasted.
  return [...paragraph(screen, `${finding}. ${advice}`), `  ${painted(screen, { text: common.line, style: 'bold' })}`];
}

export function coverageLines({ listed, seen, unseen, failedScopes }: Coverage, screen: Screen): string[] {
  const gap = seen < listed ? ' The rest cannot be judged, and so is never found idle:' : '';
  const causes = unseen.map(({ cause, count, examples }) => {
    const more = count > examples.length ? ` and ${count - examples.length} more` : '';
    return `${count} ${cause}: ${examples.join(', ')}${more}`;
  });
  const failed = `There may be more in ${failedScopes.join(', ')}, which could not be read in full.`;
  return [
    ...paragraph(screen, `Coverage: ${seen} of ${counted(listed, 'target')} seen.${gap}`),
    ...causes.flatMap((text) => paragraph(screen, text, 2)),
    ...(failedScopes.length > 0 ? paragraph(screen, failed) : []),
  ];
}
