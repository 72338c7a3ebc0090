import { DAY, formatDuration, HOUR, type Instant, SECOND } from '../../model/time.ts';
import { awaitsOwner, formatDollars, isRunning, isWasting } from '../money.ts';
import type { TargetView } from '../reply.ts';
import { workText } from '../work.ts';
import { nextCell, savingText } from './actions.ts';
import { ago, type Facts, roughly, utc } from './facts.ts';
import { type Cell, dollarsCell, type Listing, NO_AMOUNT, type Row } from './listing.ts';
import { html } from './markup.ts';
import { ownerOf } from './waste.ts';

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

export function fleet({ targets, now }: Facts): Listing {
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
    rows: targets.toSorted((one, other) => rank(one) - rank(other)).map((view) => rowOf(view, now)),
    sortedBy: 7,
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

function rowOf(view: TargetView, now: Instant): Row {
  const { name, alias, scope, kind, verdict, since, money } = view;
  const lasted = since && `for ${roughly(now - Date.parse(since))}`;
  return {
    cells: [
      { text: name, note: alias ?? kind },
      ownerOf(view),
      scope,
      isRunning(view) ? { text: verdict, mark: verdict, note: lasted } : { text: 'ended', mark: 'ended' },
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
    Action: intent?.action && `${intent.action} (${intent.cause}), which saves ${savingText(view)}`,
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
