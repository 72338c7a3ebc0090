import { freesText, fullName } from '../model/target.ts';
import { shellWord } from '../model/text.ts';
import { formatDuration, SECOND } from '../model/time.ts';
import { formatDollars } from './money.ts';
import type { TargetView } from './reply.ts';
import { brief, type Cell, heading, lengthOf, marked, moment, paragraphs, type Screen, table } from './screen.ts';
import { stateOf } from './view.ts';

const INDENT = 2;

export function explanation(view: TargetView, screen: Screen): string[][] {
  const inner = { ...screen, width: screen.width - INDENT };
  const say = (texts: string[]) => paragraphs(inner, texts);
  const section = (title: string, lines: string[]) =>
    lines.length > 0 ? [...heading(screen, title), ...lines.map((line) => ' '.repeat(INDENT) + line)] : [];
  const tabled = (titles: string[], rows: Cell[][]) => (rows.length > 0 ? table(inner, titles, rows) : []);
  return [
    section(titleOf(view, screen), say([...view.reasons, ...factsOf(view, screen)])),
    section('Work', tabled(['PROGRAM', 'USER', 'RUNNING FOR'], workOf(view, screen))),
    section('Closes with it', say(view.closes ?? [])),
    section('Readings', tabled(['SIGNAL', 'READING', 'BUSY ABOVE', ''], readingsOf(view))),
    section('Timeline', tabled(['FROM', 'VERDICT', 'FOR'], timelineOf(view, screen))),
    section('Money (estimates)', say(moneyFacts(view))),
    section('Blocked by', say(view.blocks.map(({ code, message }) => `${code}: ${message}`))),
    section('Next', say(nextOf(view, screen))),
  ];
}

function titleOf(view: TargetView, { now }: Screen): string {
  const { verdict, since, step } = view;
  const name = fullName(view);
  if (step === 'confirmed') return `${name} has been ${stateOf(view)}`;
  return since ? `${name} has been ${verdict} for ${lengthOf(Date.parse(since), now)}` : `${name} is ${verdict}`;
}

function factsOf(view: TargetView, screen: Screen): string[] {
  const { label, alias, observedAt, heldUntil, keptUntil, keptBy } = view;
  const facts = {
    Id: view.id,
    Name: alias === label ? undefined : alias,
    Scope: view.scope,
    Owner: view.owner,
    Team: view.team,
    Group: view.group,
    Place: view.place,
    Orchestrator: view.orchestrator,
    Step: view.step,
    'Last look': observedAt && moment(screen, observedAt),
    'Held until': heldUntil && moment(screen, heldUntil),
    'Kept from inside': keptUntil && `by ${keptBy ?? ''}, until ${moment(screen, keptUntil)}`,
  };
  return Object.entries(facts).flatMap(([label, value]) => (value ? [`${label}: ${value}`] : []));
}

function workOf({ work = [], moreWork, observedAt }: TargetView, { now }: Screen): Cell[][] {
  const seenAt = observedAt ? Date.parse(observedAt) : now;
  const rows = work.map(({ program, user, since }) => [program, user, lengthOf(Date.parse(since), seenAt)]);
  return moreWork ? [...rows, [`and ${moreWork} more`]] : rows;
}

function readingsOf({ readings = [] }: TargetView): Cell[][] {
  return readings.map(({ signal, value, busyAbove, unit }) => {
    const inUnit = (amount: number) => `${amount}${unit === '%' ? '' : ' '}${unit}`;
    return [signal, inUnit(value), inUnit(busyAbove), value > busyAbove ? marked('busy') : 'under'];
  });
}

function timelineOf(view: TargetView, { now }: Screen): Cell[][] {
  const { timeline = [], observedAt, step, intent } = view;
  const endedAt = (step === 'confirmed' && Date.parse(intent?.actAt ?? '')) || Infinity;
  return timeline.map(({ at, verdict }, index) => {
    const end = timeline[index + 1]?.at ?? observedAt;
    return [
      brief(at),
      marked(Date.parse(at) > endedAt ? stateOf(view) : verdict),
      lengthOf(Date.parse(at), end ? Date.parse(end) : now),
    ];
  });
}

function nextOf(view: TargetView, screen: Screen): string[] {
  const { id, verdict, step, intent, trouble, lapsesAt, goneAt, blockedBy } = view;
  const action = intent?.action ?? 'action';
  const began = intent?.actAt ? ` began at ${moment(screen, intent.actAt)}, and` : '';
  if (step === 'confirmed') return [`Nothing. The ${action}${began} is confirmed.`];
  if (step === 'acting') {
    return [
      `The ${action}${began} is followed by each sweep until it is confirmed.`,
      ...(trouble ? [trouble] : []),
      ...(lapsesAt ? [`It is a reap, and lapses at ${moment(screen, lapsesAt)}. A hold cancels it sooner.`] : []),
    ];
  }
  if (goneAt) return [`Nothing. It was found to have ended or left its scope at ${moment(screen, goneAt)}.`];
  if (!intent) {
    return verdict === 'unknown'
      ? ['Nothing while it is unknown, which never becomes idle. If that lasts, an alert says so.']
      : [`Nothing while it is ${verdict}.`];
  }

  const when = (time: string | undefined) => {
    if (time === undefined) return 'at no set time';
    return Date.parse(time) > screen.now ? `at ${moment(screen, time)}` : 'at the next sweep';
  };
  const condition = intent.cause === 'expired' ? 'As it expires, whatever it does' : `If it stays ${intent.cause}`;
  if (!intent.action) return [`${condition}, it is due ${when(intent.warnAt)}. lastcall can then only alert.`];
  const reprieves = blockedBy.filter((code) => code === 'hold' || code === 'pause' || code === 'keep');
  if (reprieves.length > 0) {
    return [`Nothing until the ${reprieves.join(' and ')} has ended. The ${action} then needs a fresh warning.`];
  }
  const isBlocked = blockedBy.length > 0;
  const steps = step === 'warned' ? [] : [`a warning ${when(intent.warnAt)}`];
  const plan = [...steps, `${action} ${when(intent.actAt)}`].join(', then ');
  return [
    ...(step === 'warned' && intent.warnAt ? [`It was warned at ${moment(screen, intent.warnAt)}.`] : []),
    ...(isBlocked ? [`Nothing while it is blocked by ${blockedBy.join(', ')}. Otherwise:`] : []),
    `${condition}: ${plan}, after one more look.`,
    ...(isBlocked ? [] : [`To keep it: lastcall hold ${shellWord(id)} --for 8h`]),
  ];
}

const perHour = (amount: number | undefined) => `${formatDollars(amount)}${amount === undefined ? '' : ' an hour'}`;

export function moneyFacts({ money, intent, verdict }: TargetView): string[] {
  if (!money) return [];
  const { hourly, source, whyUnknown, perDay, wasted, wastedSeconds, savesHourly, stillBills, stopped } = money;
  const withWork = money.quietPerDay ?? money.stuckPerDay;
  const about = source ?? whyUnknown;
  const wastedTime = formatDuration(wastedSeconds * SECOND);
  return [
    `Price: ${perHour(hourly)}${about ? ` (${about})` : ''}`,
    perDay !== undefined && `Burns: ${formatDollars(perDay)} a day`,
    withWork !== undefined && `Costs while ${verdict}: ${formatDollars(withWork)} a day, not counted as waste`,
    wastedSeconds > 0 && `Wasted so far: ${formatDollars(wasted)}, in ${wastedTime} idle or hung`,
    intent?.action && !money.freesGpus && `Saved by the ${intent.action}: ${perHour(savesHourly)}`,
    money.freesGpus && `A pause ${freesText(money.freesGpus)}`,
    stopped &&
      `Costs while stopped: ${formatDollars(stopped.perDay)}${stopped.whyUnknown ? ` (${stopped.whyUnknown})` : ' a day'}`,
    stillBills && `Still billing afterwards: ${stillBills.join(', ')}`,
  ].filter((fact) => typeof fact === 'string');
}
