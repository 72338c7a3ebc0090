import type { Alert, AlertKind, AlertTarget } from '../model/alert.ts';
import { printable } from '../model/text.ts';
import { formatDuration, formatInstant, type Instant, MINUTE, SECOND } from '../model/time.ts';

const LONGEST_NAME = 255;
const LONGEST_SENTENCE = 400;
const LONGEST_COMMAND = 1000;

const TITLES: Partial<Record<AlertKind, string>> = { warned: 'warning', blind: 'cannot see' };

export function clipped(text: string, longest: number): string {
  return text.length > longest ? `${text.slice(0, longest - 1).replace(/\p{Cs}$/u, '')}…` : text;
}

const line = (text: string, longest = LONGEST_SENTENCE) => clipped(printable(text), longest);

export function headline({ kind, scope, summary }: Alert): string {
  return line(`lastcall ${TITLES[kind] ?? kind}${scope === undefined ? '' : ` (${scope})`}: ${summary}`);
}

/** Plain text: what, whose, why, when and how to hold it. Users' text never starts a line of its own. */
export function messageLines(alert: Alert): string[] {
  const { targets, omitted = 0, details = [] } = alert;
  const facts = targets.map((target) => factsOf(target, alert.at));
  const [firstFacts = []] = facts;
  const shared = targets.length > 1 ? firstFacts.filter((fact) => facts.every((own) => own.includes(fact))) : [];
  // It is the same for all, and the one thing that every owner can do.
  const { keepWith, keepFor = 0 } = targets.find((target) => target.keepWith) ?? {};
  const indented = (lines: string[]) => lines.map((text) => `  ${text}`);
  return [
    headline(alert),
    ...(keepWith ? [`To keep a machine for ${formatDuration(keepFor)}, run on it: ${line(keepWith)}`] : []),
    ...details.map((detail) => line(detail)),
    ...targets.flatMap((target, index) => [
      `• ${titleOf(target, alert.at)}`,
      ...indented(facts[index]?.filter((fact) => !shared.includes(fact)) ?? []),
    ]),
    ...(shared.length > 0 ? ['For all of these:', ...indented(shared)] : []),
    ...(omitted > 0 ? [`… and ${omitted} more. "lastcall status" lists them.`] : []),
  ];
}

export const textOf = (alert: Alert) => messageLines(alert).join('\n');

/** The link that a line of the message ends in, for a format that has to mark it as one. */
export function linkIn(text: string, { targets }: Alert): string | undefined {
  return targets.find(({ link }) => link !== undefined && text.endsWith(link))?.link;
}

function titleOf({ name, label = name, owner, team, group, action, actAt }: AlertTarget, now: Instant): string {
  const about = Object.entries({
    '': label === name ? undefined : name,
    'owner ': owner,
    'team ': team,
    'group ': group,
  })
    .flatMap(([what, text]) => (text ? what + line(text, LONGEST_NAME) : []))
    .join(', ');
  const plan = [action, actAt === undefined ? undefined : when(actAt, now)].filter(Boolean).join(' ');
  return `${line(label, LONGEST_NAME)}${about && ` (${about})`}${plan && `: ${plan}`}`;
}

function when(actAt: Instant, now: Instant): string {
  const wait = Math.round((actAt - now) / SECOND) * SECOND;
  return `at ${formatInstant(actAt)}${wait > 0 ? `, in ${formatDuration(wait)}` : ''}`;
}

function running({ work = [], moreWork = 0 }: AlertTarget, now: Instant): string[] {
  const programs = work.map(({ program, user, since }) => {
    const age = Math.max(MINUTE, Math.round((now - since) / MINUTE) * MINUTE);
    return `${program} (${user}, for ${formatDuration(age)})`;
  });
  return programs.length > 0
    ? [`Running: ${line(programs.join(', '))}${moreWork > 0 ? ` and ${moreWork} more` : ''}`]
    : [];
}

function factsOf(target: AlertTarget, now: Instant): string[] {
  const { workReason, note, hourlyCost, endWith, holdWith = [], link, told } = target;
  // The programs have a line of their own.
  const reasons = target.reasons.filter((reason) => reason !== workReason);
  return [
    ...(reasons.length > 0 ? [`Why: ${line(reasons.join('; '))}`] : []),
    ...running(target, now),
    ...(hourlyCost === undefined
      ? []
      : [`Cost: about $${hourlyCost.toFixed(2)} an hour, $${(24 * hourlyCost).toFixed(2)} a day`]),
    ...(note ? [`Note: ${line(note)}`] : []),
    ...(link ? [`${told?.state ? 'To keep or end it' : 'To wake it'}, open: ${link}`] : []),
    ...(endWith ? [`To end it: ${line(endWith, LONGEST_COMMAND)}`] : []),
    ...holdWith.map(
      (command, index) => `${index === 0 ? 'To hold it' : 'Or hold it by tag'}: ${line(command, LONGEST_COMMAND)}`,
    ),
  ];
}
