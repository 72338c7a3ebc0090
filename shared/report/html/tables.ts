import { groupBy } from '../../model/collections.ts';
import { freesText } from '../../model/target.ts';
import { DAY, formatDuration, HOUR, type Instant, SECOND } from '../../model/time.ts';
import {
  awaitsOwner,
  formatDollars,
  formatSum,
  isRunning,
  isWasting,
  NOTHING,
  outlookOf,
  savesMoney,
  plus,
  sumOf,
} from '../money.ts';
import type { Arming, HistoryEntry, Reply, Savings, Sum, TargetView } from '../reply.ts';
import { periodText } from '../savings.ts';
import { whyOf } from '../terminal.ts';
import { ago, roughly, stateOf, utc } from '../view.ts';
import { workText } from '../work.ts';
import { type Cell, dollarsCell, html, type Listing, NO_AMOUNT, type Row } from './listing.ts';

/** All that a page shows. */
export interface Facts extends Pick<Reply, 'targets' | 'scopes' | 'paused' | 'pausedScopes' | 'store' | 'errors'> {
  history: HistoryEntry[];
  /** Whether `history` holds all of the period. */
  isWholeHistory: boolean;
  savings: Savings;
  arming: Arming[];
  now: Instant;
}

const OUTLOOKS = ['coming', 'dry-run', 'blocked'] as const;

const timeOf = ({ intent }: TargetView) => Date.parse(intent?.actAt ?? intent?.warnAt ?? intent?.dueAt ?? '');

/** What will happen comes first, then what dry-run only rehearses, then what is blocked. */
export function upcoming(targets: TargetView[]): TargetView[] {
  const outlooks = groupBy(targets, outlookOf);
  return OUTLOOKS.flatMap((outlook) =>
    (outlooks.get(outlook) ?? [])
      .map((view) => ({ view, at: timeOf(view), saving: view.money?.savesHourly ?? -1 }))
      .sort((one, other) => one.at - other.at || other.saving - one.saving)
      .map(({ view }) => view),
  );
}

export function whenOf(view: TargetView, now: Instant): string {
  if (view.step === 'acting') return 'under way';
  return timeOf(view) > now ? `in ${roughly(timeOf(view) - now)}` : 'at the next sweep';
}

/** The fleet's short form. */
function nextCell(view: TargetView, now: Instant): Cell {
  const { intent, step, blockedBy, heldUntil, keptUntil, keptBy = '' } = view;
  const untimed = (text: string, note?: string) => ({ text, note, order: null });
  if (step === 'confirmed') return untimed('ended', intent?.action);
  if (heldUntil) return untimed('held', `for ${roughly(Date.parse(heldUntil) - now)}`);
  if (keptUntil) return untimed('kept', `by ${keptBy}, for ${roughly(Date.parse(keptUntil) - now)}`);
  const blocks = blockedBy.filter((code) => code !== 'dry-run' && code !== 'working-hours');
  if (blocks.length > 0) return untimed('blocked', blocks.join(', '));
  if (!intent?.actAt) return untimed('');
  const note = blockedBy.includes('dry-run') ? 'only if armed' : step === 'warned' ? 'warned' : undefined;
  return { text: `${intent.action ?? 'end'} ${whenOf(view, now)}`, note, order: timeOf(view) };
}

export function upcomingActions({ targets, now }: Facts): Listing {
  return {
    id: 'upcoming',
    title: 'Upcoming actions',
    about: 'The next 24 hours, if nothing changes. To keep a target: lastcall hold TARGET --for 8h',
    columns: [
      { title: 'Target' },
      { title: 'When' },
      { title: 'Action' },
      { title: 'State', wide: true },
      { title: 'Saves per hour', amount: true },
      { title: 'Still bills', wide: true, unsorted: true },
    ],
    rows: upcoming(targets).map((view, order) => {
      const { intent, money } = view;
      const isBlocked = outlookOf(view) === 'blocked';
      return {
        cells: [
          nameCell(view, ownerOf(view), view.team),
          isBlocked
            ? { text: '', order }
            : { text: whenOf(view, now), note: utc(timeOf(view)).slice('0000-00-00 '.length), order },
          { text: intent?.action ?? 'none', note: intent?.cause },
          stateCell(view),
          isBlocked ? NO_AMOUNT : dollarsCell(money?.savesHourly),
          { text: '', note: isBlocked ? undefined : money?.stillBills?.join(', ') },
        ],
      };
    }),
    pageSize: 5,
    whenEmpty: 'Nothing is due in the next 24 hours.',
  };
}

export function stoppedInstances({ targets, now }: Facts): Listing {
  const stopped = targets.flatMap((view) => (view.money?.stopped ? { view, ...view.money.stopped } : []));
  const stoppedPerDay = stopped.map(({ perDay }) => perDay).reduce(plus, NOTHING);
  return {
    id: 'stopped',
    title: 'Stopped, and still billing',
    about: `Their disks and addresses cost ${formatSum(stoppedPerDay, 'a day')}. lastcall deletes none of them.`,
    columns: [
      { title: 'Target' },
      { title: 'Stopped' },
      { title: 'Per day', amount: true },
      { title: 'Still bills', wide: true, unsorted: true },
    ],
    rows: stopped
      .sort((one, other) => (other.perDay ?? -1) - (one.perDay ?? -1))
      .map(({ view, since, perDay }) => ({
        cells: [
          nameCell(view, ownerOf(view), view.team),
          { text: ago(since, now), order: Date.parse(since) },
          dollarsCell(perDay),
          { text: '', note: view.money?.stillBills?.join(', ') },
        ],
      })),
    pageSize: 5,
    whenEmpty: 'None.',
  };
}

function nameCell({ name, label = name }: Pick<TargetView, 'name' | 'label'>, ...notes: (string | undefined)[]): Cell {
  return { text: label, note: [label !== name && name, ...notes].filter(Boolean).join(' · ') };
}

function stateCell(view: TargetView): Cell {
  const why = view.blocks.filter(({ code }) => code !== 'dry-run').map(({ message }) => message);
  const outlook = outlookOf(view);
  if (outlook === 'blocked') return { text: 'blocked', mark: 'blocked', note: why.join('; ') };
  if (outlook === 'dry-run') return { text: 'dry-run', mark: 'rehearsed', note: 'only if armed' };
  if (view.step === 'watching') return { text: 'to be warned', mark: 'rehearsed' };
  return { text: view.step, mark: 'due', note: view.trouble };
}

export function auditTrail({ history, isWholeHistory, savings }: Facts): Listing {
  const days = periodText(savings);
  return {
    id: 'audit',
    title: 'Audit trail',
    about: isWholeHistory
      ? `Warnings, actions and commands of ${days}.`
      : `Only the newest entries of ${days}. "lastcall history" has the rest.`,
    columns: [
      { title: 'Time' },
      { title: 'Event', menu: true },
      { title: 'Target' },
      { title: 'Why', wide: true, unsorted: true },
      { title: 'Saves per hour', amount: true },
    ],
    rows: history.map(
      ({ at, event, name = '', label, scope, owner, team, action, by, savesHourly, stillBills, ...entry }) => ({
        cells: [
          { text: utc(at), order: Date.parse(at) },
          { text: event, note: [action, by && `by ${by}`].filter(Boolean).join(' ') },
          nameCell({ name, label }, scope, owner, team),
          { text: whyOf(entry).join('; '), note: stillBills && `Still bills: ${stillBills.join(', ')}` },
          savesMoney({ event }) ? dollarsCell(savesHourly) : NO_AMOUNT,
        ],
      }),
    ),
    pageSize: 25,
    searchable: true,
    whenEmpty: 'Nothing has happened yet.',
  };
}

function savingText({ money }: TargetView): string {
  if (money?.freesGpus) return freesText(money.freesGpus);
  return `saves ${money?.savesHourly === undefined ? 'an unknown amount' : `about ${formatDollars(money.savesHourly)} an hour`}`;
}

const ownerOf = ({ owner }: TargetView) => owner ?? '(no owner)';

const teamOf = ({ team }: TargetView) => team ?? '(no team)';

const hasTeams = ({ targets }: Facts) => targets.some(({ team }) => team !== undefined);

export function wasteTables(facts: Facts): Listing[] {
  const { targets, scopes = [] } = facts;
  const modeOf = (scope: string) => scopes.find(({ name }) => name === scope)?.mode;
  const byScope = groupBy(targets, ({ scope }) => scope);
  return [
    ...(hasTeams(facts) ? [waste('Team', groupBy(targets, teamOf))] : []),
    waste('Owner', groupBy(targets, ownerOf)),
    waste('Scope', byScope, modeOf),
  ];
}

function waste(by: string, groups: Map<string, TargetView[]>, noteOf?: (name: string) => string | undefined): Listing {
  const sums = [...groups].map(([name, views]) => ({
    name,
    running: views.filter(isRunning).length,
    perDay: sumOf(views.filter(isWasting), 'perDay'),
  }));
  const most = sums.reduce((largest, { perDay }) => Math.max(largest, perDay.dollars ?? 0), 0);
  return {
    id: `by-${by.toLowerCase()}`,
    title: `Waste by ${by.toLowerCase()}`,
    columns: [{ title: by }, { title: 'Idle or hung', amount: true }, { title: 'Per day', amount: true }],
    rows: sums.map(({ name, running, perDay }) => ({
      cells: [
        { text: name, note: noteOf?.(name), filters: by },
        { text: `${perDay.targets} of ${running}`, order: perDay.targets },
        { ...sumCell(perDay), share: perDay.dollars ? perDay.dollars / most : undefined },
      ],
    })),
    sortedBy: 2,
    pageSize: 5,
    whenEmpty: 'No targets.',
  };
}

function sumCell({ dollars, unpriced }: Sum): Cell {
  // An unknown amount still outranks none at all.
  if (dollars === undefined) return { ...dollarsCell(undefined, `${unpriced} unpriced`), order: Number.MIN_VALUE };
  return dollarsCell(dollars, unpriced > 0 ? `+ ${unpriced} unpriced` : undefined);
}

const SPANS = [HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY];
const LEGEND = {
  busy: 'busy',
  stuck: 'stuck',
  quiet: 'quiet',
  idle: 'idle',
  hung: 'hung',
  pending: 'pending or orphaned',
  unknown: 'unknown',
};

export function fleet(facts: Facts): Listing {
  const { targets, now } = facts;
  const withTeam = hasTeams(facts);
  const oldest = targets.reduce((at, { timeline }) => Math.min(at, Date.parse(timeline?.[0]?.at ?? '') || at), now);
  const shown = Math.min(DAY, SPANS.find((span) => span >= now - oldest) ?? DAY);
  const spans = SPANS.map(
    (span) =>
      html`<option value="${span / SECOND}" ${span === shown && 'selected'}>last ${formatDuration(span)}</option>`,
  );
  const keys = Object.entries(LEGEND).map(([mark, name]) => html`<li><i class="stretch ${mark}"></i>${name}</li>`);
  const rank = (view: TargetView) => (isWasting(view) ? 0 : awaitsOwner(view) ? 1 : isRunning(view) ? 2 : 3);
  return {
    id: 'fleet',
    title: 'Fleet',
    columns: [
      { title: 'Target' },
      ...(withTeam ? [{ title: 'Team', menu: true } as const] : []),
      { title: 'Owner', menu: true },
      { title: 'Scope', menu: true },
      { title: 'Verdict', menu: true },
      { title: 'Work', wide: true },
      { title: 'Timeline', wide: true, unsorted: true },
      { title: 'Per hour', amount: true },
      { title: 'Burns per day', amount: true },
      { title: 'Wasted', amount: true },
      { title: 'Next' },
    ],
    rows: targets.toSorted((one, other) => rank(one) - rank(other)).map((view) => rowOf(view, now, withTeam)),
    sortedBy: withTeam ? 8 : 7,
    pageSize: 50,
    searchable: true,
    controls: html`<div>
      <label for="span">Timeline</label>
      <select id="span">
        ${spans}
      </select>
    </div>`,
    legend: html`<ul class="legend" aria-hidden="true">
      ${keys}
    </ul>`,
    whenEmpty: 'No targets. A report shows what sweeps recorded, so run "lastcall sweep" first.',
  };
}

function rowOf(view: TargetView, now: Instant, withTeam: boolean): Row {
  const { name, label = name, scope, kind, verdict, since, money } = view;
  const lasted = since && `for ${roughly(now - Date.parse(since))}`;
  return {
    cells: [
      { text: label, note: label === name ? kind : name },
      ...(withTeam ? [teamOf(view)] : []),
      ownerOf(view),
      scope,
      isRunning(view)
        ? { text: verdict, mark: verdict, note: lasted }
        : { text: view.step === 'confirmed' ? stateOf(view) : 'ended', mark: 'ended' },
      workCell(view),
      timelineCell(view, now),
      dollarsCell(money?.hourly),
      burnCell(view),
      money?.wastedSeconds ? dollarsCell(money.wasted, roughly(money.wastedSeconds * SECOND)) : NO_AMOUNT,
      nextCell(view, now),
    ],
    details: detailsOf(view, now),
  };
}

/** The details name the rest. */
function workCell(view: TargetView): Cell {
  const [first, ...rest] = isRunning(view) ? (view.work ?? []) : [];
  if (!first) return { text: '', order: null };
  const more = rest.length + (view.moreWork ?? 0);
  return { text: first.program, note: `${first.user}${more > 0 ? ` · ${more} more` : ''}` };
}

/** What a quiet or stuck target costs is only noted, so that it neither sorts nor reads as waste. */
function burnCell(view: TargetView): Cell {
  if (isWasting(view)) return dollarsCell(view.money?.perDay);
  const cost = view.money?.quietPerDay ?? view.money?.stuckPerDay;
  return cost === undefined ? NO_AMOUNT : { ...NO_AMOUNT, note: `${formatDollars(cost)} ${view.verdict}` };
}

/** It ends at the last look, since nobody knows what came after. */
function timelineCell({ timeline = [], observedAt, goneAt }: TargetView, now: Instant): Cell {
  const before = (time: string) => Math.max(0, Math.round((now - Date.parse(time)) / SECOND));
  const end = Math.max(0, ...[observedAt, goneAt].flatMap((time) => (time ? before(time) : [])));
  return { text: '', timeline: { changes: timeline.map(({ at, verdict }) => [before(at), verdict]), end } };
}

function detailsOf(view: TargetView, now: Instant): Row['details'] {
  const { intent, money } = view;
  const source = money?.source && `${money.source}${money.pricedAt ? `, as of ${utc(money.pricedAt)}` : ''}`;
  const lines = {
    Why: view.reasons.join('; '),
    Work: workText(view),
    'Closes with it': view.closes?.join('; '),
    Action: intent?.action && `${intent.action} (${intent.cause}), which ${savingText(view)}`,
    'Blocked by': view.blocks.map(({ message }) => message).join('; '),
    'Not confirmed': view.trouble,
    'Reap lapses': view.lapsesAt && utc(view.lapsesAt),
    'Still bills': money?.stillBills?.join(', '),
    Price: source ?? `unknown: ${money?.whyUnknown ?? 'not checked yet'}`,
    Group: view.group,
    Place: [view.place, view.orchestrator].filter(Boolean).join(', '),
    'Last checked': view.observedAt && ago(view.observedAt, now),
    Id: view.id,
  };
  return Object.entries(lines).flatMap(([label, text]) => (text ? [[label, text]] : []));
}
