import type { Alert } from '../model/alert.ts';
import type { Deadline } from '../model/deadline.ts';
import { networkCode, type Secrets } from '../model/secrets.ts';
import type { Json } from '../model/target.ts';
import { formatDuration, type Instant } from '../model/time.ts';
import { retryAfter, takeLogin } from '../transport/http.ts';
import { toEvent } from './event.ts';
import { clipped, linkIn, messageLines, textOf } from './message.ts';
import { LONGEST_SINK_CALL, outlastingFailures, PassingFailure, type Sink, SinkError } from './sink.ts';

const NETWORK_FIX = 'Check the URL and the network path; in a VPC, a webhook needs NAT.';

export function webhookSink(reference: string, secrets: Secrets): Sink {
  let notBefore: Instant = -Infinity;

  async function locate(deadline: Deadline) {
    const text = (await secrets.reveal(reference, deadline)).trim();
    const url = /^https?:\/\//i.test(text) && URL.parse(text);
    if (!url) throw new SinkError('its value is not a URL.', 'Store one that starts with https://.');
    return webhookFormat(url);
  }

  async function attempt(url: URL, body: Json, deadline: Deadline): Promise<void> {
    const wait = notBefore - deadline.clock.now();
    if (wait > 0) {
      if (wait >= deadline.remaining) throw new Error(`it is rate limited for another ${formatDuration(wait)}.`);
      await deadline.sleep(wait);
    }
    const { ok, status, headers } = await request(url, { method: 'POST', body }, deadline.atMost(LONGEST_SINK_CALL));
    if (ok) return;
    if (status === 429 || status === 408 || status >= 500) {
      const now = deadline.clock.now();
      notBefore = Math.max(notBefore, now + retryAfter(headers, now));
      throw new PassingFailure(`it answered HTTP ${status}.`);
    }
    throw refusal(status);
  }

  return {
    async open(deadline) {
      const { format, url } = await locate(deadline);
      return {
        ...format,
        post: (alert) => outlastingFailures(deadline, () => attempt(url, format.body(alert), deadline)),
      };
    },
    async check(deadline) {
      const { format, url } = await locate(deadline);
      const { name, trial } = format;
      // Unlike a GET, OPTIONS is answered by most servers for a path that takes only a POST.
      const { status } = await request(url, trial ?? { method: 'OPTIONS' }, deadline);
      if (status === trial?.valid) return { state: 'ok', message: `${name} knows this URL` };
      if (trial) throw refusal(status);
      if (status !== 404 && status !== 410) {
        return { state: 'ok', message: `its server answers, and it will get a ${name} body` };
      }
      const message = `it answered HTTP ${status} to an OPTIONS request, so the URL may be wrong`;
      return { state: 'warning', message, fix: 'Run "lastcall doctor --send-test", which tells for certain.' };
    },
  };
}

function refusal(status: number): Error {
  const isRedirect = status >= 300 && status < 400;
  const fix = isRedirect ? 'Redirects are not followed: use the final URL.' : 'Check that the URL is still valid.';
  return new SinkError(`it answered HTTP ${status}.`, fix);
}

function request(
  withLogin: URL,
  { method, body }: { method: string; body?: Json },
  deadline: Deadline,
): Promise<Response> {
  const url = new URL(withLogin);
  const headers = new Headers({ 'content-type': 'application/json', 'user-agent': 'lastcall' });
  const login = takeLogin(url);
  if (login) headers.set('authorization', login);
  return deadline.run('the request', async () => {
    // A redirect would turn the POST into a GET, whose 200 would pass for delivery.
    const options = { method, headers, body: JSON.stringify(body), redirect: 'manual' } as const;
    const response = await fetch(url, { ...options, signal: deadline.signal }).catch((error: unknown) => {
      throw unreachable(error, deadline);
    });
    await response.body?.cancel().catch(() => undefined);
    return response;
  });
}

function unreachable(error: unknown, deadline: Deadline): Error {
  if (deadline.signal.aborted) return new SinkError('it did not answer in time.', NETWORK_FIX);
  return new PassingFailure(`it could not be reached (${networkCode(error)}).`, NETWORK_FIX);
}

interface WebhookFormat {
  name: string;
  readBy: 'people' | 'programs';
  body(alert: Alert): Json;
  fits: (alert: Alert) => boolean;
  /** A request that shows nobody anything, and the status with which only a valid URL answers it. */
  trial?: { method: 'GET' | 'POST'; body?: Json; valid: number };
}

const SLACK_CHARACTERS = 4000;
/** Of 2,000, leaving room for the code fence. */
const DISCORD_CHARACTERS = 1990;
/** Of 28 KB, which Teams counts in UTF-16. */
const TEAMS_CHARACTERS = 13_000;
const JSON_BYTES = 200_000;

const ZERO_WIDTH_SPACE = '\u200b';

/** Unescaped, a tag that holds `<!channel>` would ping everyone. */
const slackText = (alert: Alert) =>
  textOf(alert).replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');

const slack: WebhookFormat = {
  name: 'Slack',
  readBy: 'people',
  body: (alert) => ({ text: slackText(alert), mrkdwn: false, parse: 'none', unfurl_links: false, unfurl_media: false }),
  fits: (alert) => slackText(alert).length <= SLACK_CHARACTERS,
  // Slack looks the URL up before it refuses a message for having no text.
  trial: { method: 'POST', body: {}, valid: 400 },
};

/** Nothing in a code block is markdown or a link, so it is enough that the text cannot close the block. */
const discordText = (alert: Alert) =>
  messageLines(alert)
    .map((text) => {
      const link = linkIn(text, alert);
      // Ours stands between two blocks, and its angle brackets ask for no preview.
      if (link) return `${text.slice(0, -link.length)}\n\`\`\`<${link}>\`\`\``;
      return text.replace(/`(?=`)/g, `\`${ZERO_WIDTH_SPACE}`);
    })
    .join('\n');

const discord: WebhookFormat = {
  name: 'Discord',
  readBy: 'people',
  body: (alert) => ({
    content: ['```', clipped(discordText(alert), DISCORD_CHARACTERS), '```'].join('\n').replace(/(?<=>)```\n```$/, ''),
    allowed_mentions: { parse: [] },
  }),
  fits: (alert) => discordText(alert).length <= DISCORD_CHARACTERS,
  trial: { method: 'GET', valid: 200 },
};

/** A TextRun, unlike a TextBlock, is not markdown. */
const teams: WebhookFormat = {
  name: 'Teams',
  readBy: 'people',
  body: (alert) => ({
    type: 'message',
    attachments: [
      {
        contentType: 'application/vnd.microsoft.card.adaptive',
        content: {
          type: 'AdaptiveCard',
          version: '1.2',
          body: messageLines(alert).map((text, index) => {
            const url = linkIn(text, alert);
            const opens = url ? { selectAction: { type: 'Action.OpenUrl', url } } : {};
            return {
              type: 'RichTextBlock',
              spacing: text.startsWith(' ') ? 'none' : 'default',
              inlines: [{ type: 'TextRun', text, weight: index === 0 ? 'bolder' : 'default', ...opens }],
            };
          }),
        },
      },
    ],
  }),
  fits: (alert) => JSON.stringify(teams.body(alert)).length <= TEAMS_CHARACTERS,
};

/** Many chat servers show a `text` field as Slack or markdown would. The event holds users' text unchanged. */
const json: WebhookFormat = {
  name: 'JSON',
  readBy: 'programs',
  body: (alert) => ({
    text: slackText(alert).replace(/\B@(?=\w)|\](?=\()/g, `$&${ZERO_WIDTH_SPACE}`),
    event: toEvent(alert),
  }),
  fits: (alert) => Buffer.byteLength(JSON.stringify(json.body(alert))) <= JSON_BYTES,
};

/** The body that a URL takes, and the URL to post it to. */
export function webhookFormat(written: URL): { format: WebhookFormat; url: URL } {
  const url = new URL(written);
  if (/^hooks\.slack(-gov)?\.com$/.test(url.hostname)) return { format: slack, url };
  if (/(^|\.)discord(app)?\.com$/.test(url.hostname)) {
    url.pathname = url.pathname.replace(/\/slack\/?$/, '');
    // Without it, Discord answers before it has saved the message.
    url.searchParams.set('wait', 'true');
    return { format: discord, url };
  }
  const isTeams = /\.(logic\.azure\.(com|us)|api\.powerplatform\.com|webhook\.office\.com)$/.test(url.hostname);
  return { format: isTeams ? teams : json, url };
}
