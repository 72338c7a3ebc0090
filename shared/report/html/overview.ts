import { counted, printable } from '../../model/text.ts';
import { awaitsOwner, formatDollars, formatSum, isRunning, NOTHING, outlookOf, plus, totalsOf } from '../money.ts';
import type { Sum } from '../reply.ts';
import { upcoming, whenOf } from './actions.ts';
import { ago, type Facts, utc } from './facts.ts';
import { html, type Markup } from './markup.ts';

const MOST_NOTICES = 10;

/** What makes the figures below less than they seem. */
export function notices({ paused, scopes = [], errors, now }: Facts): Markup {
  const until = paused?.until ? `until ${utc(paused.until)}` : 'until "lastcall resume"';
  const all = [
    ...(paused ? [`Every action is paused ${until}${paused.reason ? `: ${paused.reason}` : '.'}`] : []),
    ...scopes.flatMap(({ name, breaker }) => (breaker ? [`The breaker of ${name} is open: ${breaker}`] : [])),
    ...scopes.flatMap(({ name, sweptAt, overdue }) => {
      if (!sweptAt) return [`${name} has not been swept yet.`];
      return overdue
        ? [`A sweep is overdue: ${name} was last swept ${ago(sweptAt, now)}, and is shown as it was then.`]
        : [];
    }),
    ...errors.map(({ message }) => message),
  ];
  const rest = all.length > MOST_NOTICES ? [`And ${all.length - MOST_NOTICES} more.`] : [];
  const items = [...all.slice(0, MOST_NOTICES), ...rest].map((text) => html`<li>${printable(text)}</li>`);
  return html`${
    items.length > 0 &&
    html`<ul class="notices" aria-label="Notices">
      ${items}
    </ul>`
  }`;
}

export function tiles(facts: Facts): Markup {
  const { targets } = facts;
  const { perDay, wasted } = totalsOf(targets);
  const running = targets.filter(isRunning);
  const blocked = running.filter((view) => outlookOf(view) === 'blocked').length;
  const unseen = running.filter(({ verdict }) => verdict === 'unknown').length;
  const burning = `${perDay.targets} of ${counted(running.length, 'target')} idle or hung`;
  return html`<dl class="tiles">
    ${[
      tile('Burning now', figureOf(perDay, 'a day'), [burning, leftOut(perDay)], perDay.targets > 0),
      tile('Wasted so far', figureOf(wasted), [`observed on ${counted(wasted.targets, 'target')}`, leftOut(wasted)]),
      quietTile(facts),
      nextTile(facts),
      tile('Blocked or unseen', counted(blocked + unseen, 'target'), [
        `${blocked} blocked`,
        `${unseen} that cannot be seen`,
      ]),
    ]}
  </dl>`;
}

function quietTile({ targets }: Facts): Markup {
  const views = targets.filter(awaitsOwner);
  const cost = views.reduce((sum, { money }) => plus(sum, money?.quietPerDay ?? money?.stuckPerDay), NOTHING);
  const stuck = views.filter(({ verdict }) => verdict === 'stuck').length;
  const counts = `${views.length - stuck} quiet, ${stuck} stuck: not counted as waste`;
  return tile('Quiet or stuck', figureOf(cost, 'a day'), [counts, leftOut(cost)]);
}

function nextTile({ targets, now }: Facts): Markup {
  const [first] = upcoming(targets);
  const { savesHourly, wouldSaveHourly } = totalsOf(targets);
  if (first && savesHourly.targets > 0) {
    const saving = `${counted(savesHourly.targets, 'action')} coming, saving ${formatSum(savesHourly, 'an hour')}`;
    return tile('Next action', whenOf(first, now), [
      `${first.intent?.action ?? ''} ${first.alias ?? first.name}`,
      saving,
    ]);
  }
  const rehearsed = `Armed, ${counted(wouldSaveHourly.targets, 'action')} would save ${formatSum(wouldSaveHourly, 'an hour')}`;
  return wouldSaveHourly.targets > 0
    ? tile('Next action', 'none: dry-run', [rehearsed])
    : tile('Next action', 'none', ['in the next 24 hours']);
}

function figureOf({ dollars }: Sum, per = ''): Markup {
  return html`${formatDollars(dollars)} <small>${dollars !== undefined && `${per && `${per}, `}estimated`}</small>`;
}

function leftOut({ unpriced }: Sum): string {
  return unpriced > 0 ? `leaves out ${unpriced} with no known price` : '';
}

function tile(title: string, figure: Markup | string, lines: string[], isUrgent = false): Markup {
  return html`<div class="${isUrgent && 'urgent'}">
    <dt>${title}</dt>
    <dd class="figure">${figure}</dd>
    ${lines.filter(Boolean).map((line) => html`<dd>${printable(line)}</dd>`)}
  </div>`;
}
