import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { labelOf } from '../../model/target.ts';
import { counted, printable } from '../../model/text.ts';
import {
  awaitsOwner,
  ESTIMATE_NOTE,
  formatDollars,
  formatSum,
  isRunning,
  NOTHING,
  outlookOf,
  plus,
  totalsOf,
} from '../money.ts';
import type { MoneyTotals, Sum } from '../reply.ts';
import { ago, pausesIn, utc } from '../view.ts';
import { html, listing, type Markup } from './listing.ts';
import { savingsSections } from './savings.ts';
import {
  auditTrail,
  type Facts,
  fleet,
  stoppedInstances,
  upcoming,
  upcomingActions,
  wasteTables,
  whenOf,
} from './tables.ts';

function inlined(tag: string, attributes: string, file: string) {
  const text = readFileSync(new URL(file, import.meta.url), 'utf8');
  const source = `'sha256-${createHash('sha256').update(text).digest('base64')}'`;
  return { markup: `<${tag}${attributes}>${text}</${tag}>`, source };
}

/** One file. Its policy lets the browser run only its own script and style, and fetch nothing. */
export function renderPage(facts: Facts): string {
  const style = inlined('style', '', './report-page.css');
  const script = inlined('script', ' type="module"', './report-page.js');
  const policy = `default-src 'none'; script-src ${script.source}; style-src ${style.source}; base-uri 'none'; form-action 'none'`;
  const stopped = stoppedInstances(facts);
  return html`<!doctype html>
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta http-equiv="Content-Security-Policy" content="${policy}" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <title>lastcall report, ${utc(facts.now)}</title>
        ${style}
      </head>
      <body>
        <header>
          <h1>lastcall <span>report</span></h1>
          <p>${utc(facts.now)}${facts.store && `, from ${printable(facts.store)}`}</p>
          <nav aria-label="Sections">
            <a href="#savings">Savings</a>
            <a href="#upcoming">Upcoming</a>
            <a href="#by-owner">Waste</a>
            <a href="#fleet">Fleet</a>
            <a href="#audit">Audit trail</a>
          </nav>
        </header>
        <main>
          ${notices(facts)} ${tiles(facts)} ${savingsSections(facts.savings, facts.arming)}
          <noscript
            ><p class="notices">The tables need JavaScript. "lastcall report --csv" gives the fleet.</p></noscript
          >
          ${[upcomingActions(facts), ...wasteTables(facts), fleet(facts), auditTrail(facts)].map(listing)}
          ${stopped.rows.length > 0 && listing(stopped)}
        </main>
        <footer>${ESTIMATE_NOTE} What still bills after an action is never counted as saved.</footer>
        ${script}
      </body>
    </html>`.markup;
}

const MOST_NOTICES = 10;

/** What makes the figures below less than they seem. */
export function notices({ scopes = [], errors, now, ...facts }: Facts): Markup {
  const all = [
    ...pausesIn(facts).map(
      ({ where, until, resume, reason }) =>
        `Every action${where} is paused until ${until ? utc(until) : `"${resume}"`}${reason ? `: ${reason}` : '.'}`,
    ),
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
  const totals = totalsOf(targets);
  const { perDay } = totals;
  const running = targets.filter(isRunning);
  const blocked = running.filter((view) => outlookOf(view) === 'blocked').length;
  const unseen = running.filter(({ verdict }) => verdict === 'unknown').length;
  const burning = `${perDay.targets} of ${counted(running.length, 'target')} idle or hung`;
  return html`<dl class="tiles">
    ${[
      tile('Burning now', dailyFigure(perDay), [burning, leftOut(perDay)], perDay.targets > 0),
      quietTile(facts),
      nextTile(facts, totals),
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
  return tile('Quiet or stuck', dailyFigure(cost), [counts, leftOut(cost)]);
}

function nextTile({ targets, now }: Facts, { savesHourly, wouldSaveHourly }: MoneyTotals): Markup {
  const [first] = upcoming(targets);
  if (first && savesHourly.targets > 0) {
    const saving = `${counted(savesHourly.targets, 'action')} coming, saving ${formatSum(savesHourly, 'an hour')}`;
    return tile('Next action', whenOf(first, now), [`${first.intent?.action ?? ''} ${labelOf(first)}`, saving]);
  }
  const rehearsed = `Armed, ${counted(wouldSaveHourly.targets, 'action')} would save ${formatSum(wouldSaveHourly, 'an hour')}`;
  return wouldSaveHourly.targets > 0
    ? tile('Next action', 'none: dry-run', [rehearsed])
    : tile('Next action', 'none', ['in the next 24 hours']);
}

function dailyFigure({ dollars }: Sum): Markup {
  return html`${formatDollars(dollars)} <small>${dollars !== undefined && 'a day, estimated'}</small>`;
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
