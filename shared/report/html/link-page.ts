// The page behind a link: for a phone, with no script and nothing loaded from elsewhere.
import { createHash } from 'node:crypto';
import { printable } from '../../model/text.ts';
import type { Instant } from '../../model/time.ts';
import type { TargetView } from '../reply.ts';
import { ago, roughly, utc } from '../view.ts';
import { html, type Markup } from './listing.ts';

/** In the form that a Lambda function URL takes. */
export interface PageResponse {
  statusCode: number;
  headers: Record<string, string>;
  body: string;
}

export interface Button {
  choice: string;
  label: string;
  hint: string;
  ends?: boolean;
}

export interface Outcome {
  text: string;
  failed?: boolean;
}

const STYLE = `
:root { color-scheme: light dark; font: 1rem/1.45 system-ui, sans-serif; overflow-wrap: anywhere }
body { max-width: 30rem; margin: 0 auto; padding: 1rem }
h1 { font-size: 1.6rem; margin: 0 }
h2 { font-size: 1rem; margin: 1.5rem 0 0 }
ul { margin: .25rem 0; padding-left: 1.25rem }
time { white-space: nowrap }
small { display: block; font-size: .875rem; font-weight: 400 }
[role] { padding: .75rem; border-left: .3rem solid #1a7f37; background: #1a7f3722 }
[role=alert] { border-color: #cf222e; background: #cf222e22 }
button { width: 100%; margin-top: .75rem; padding: .7rem; border: 2px solid #0b5cc4; border-radius: .5rem;
  font: inherit; font-weight: 600; color: #fff; background: #0b5cc4; cursor: pointer }
.ends { margin-top: 2rem; border-color: #cf222e; color: inherit; background: none }
`;

const HEADERS = {
  'content-type': 'text/html; charset=utf-8',
  'content-security-policy': `default-src 'none'; style-src 'sha256-${createHash('sha256').update(STYLE).digest('base64')}'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'`,
  'referrer-policy': 'no-referrer',
  'cache-control': 'no-store',
  'x-content-type-options': 'nosniff',
  'x-robots-tag': 'noindex',
};

/** The title names no target, since a chat app's preview would show it. */
const HEAD = `<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1"><title>lastcall</title><style>${STYLE}</style>`;

const respond = (statusCode: number, content: Markup): PageResponse => ({
  statusCode,
  headers: HEADERS,
  body: `${HEAD}<main>${printable(content.markup)}</main></html>`,
});

export const plainPage = (status: number, text: string) =>
  respond(
    status,
    html`<h1>lastcall</h1>
      <p>${text}</p>`,
  );

const section = (title: string, lines: string[] = []) =>
  lines.length > 0
    ? [
        html`<h2>${title}</h2>
          <ul>
            ${lines.map((line) => html`<li>${line}</li>`)}
          </ul>`,
      ]
    : [];

function standingOf(view: TargetView, now: Instant): Markup {
  const { step, intent, heldUntil, keptUntil, goneAt, blocks, verdict, since } = view;
  const action = intent?.action ?? 'action';
  if (step === 'confirmed') return html`It is off: lastcall's ${action} is confirmed.`;
  if (step === 'acting') return html`Its ${action} has begun.`;
  if (goneAt) return html`It has ended, or is no longer watched.`;
  const state = since ? `It became ${verdict} ${ago(since, now)}` : `It is ${verdict}`;
  const until = [heldUntil, keptUntil].filter(Boolean).sort().at(-1);
  if (until) return html`${state}, and is kept until <time>${utc(until)}</time>.`;
  const actAt = intent?.action && blocks.length === 0 ? intent.actAt : undefined;
  if (!actAt) return html`${state}.`;
  const wait = Date.parse(actAt) - now;
  return html`${state}, and is due for a ${action} <b>${wait > 0 ? `in ${roughly(wait)}` : 'now'}</b>, at
    <time>${utc(actAt)}</time>.`;
}

export function linkPage(view: TargetView, buttons: Button[], now: Instant, outcome?: Outcome): PageResponse {
  const { name, label = name, owner, group, place, work = [], moreWork = 0, money, observedAt } = view;
  const about = [label !== name && name, owner && `owner ${owner}`, group && `group ${group}`, place].filter(Boolean);
  const programs = work.map(({ program, user, since }) => `${program} (${user}, started ${ago(since, now)})`);
  const evidence = [
    ...section(`Last seen ${observedAt ? ago(observedAt, now) : ''}`, view.reasons),
    ...section('Running', moreWork > 0 ? [...programs, `and ${moreWork} more`] : programs),
    ...section('Closes with it', view.closes),
    ...section('Cost', money?.hourly === undefined ? [] : [`about $${money.hourly.toFixed(2)} an hour`]),
  ];
  const form = buttons.map(
    ({ choice, label: words, hint, ends }) =>
      html`<button name="do" value="${choice}" class="${ends ? 'ends' : ''}">${words}<small>${hint}</small></button>`,
  );
  const news = outcome ? [html`<p role="${outcome.failed ? 'alert' : 'status'}">${outcome.text}</p>`] : [];
  return respond(
    outcome?.failed ? 409 : 200,
    html`<small>lastcall</small>
      <h1>${label}</h1>
      <small>${about.join(' · ')}</small>${news}
      <p>${standingOf(view, now)}</p>
      ${view.step === 'confirmed' || view.goneAt ? [] : evidence}
      <form method="post">${form}</form>`,
  );
}
