import type { Alert } from '../model/alert.ts';
import type { Json } from '../model/target.ts';
import { toEvent } from './event.ts';
import { clipped, messageLines } from './message.ts';

export interface WebhookFormat {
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

const textOf = (alert: Alert) => messageLines(alert).join('\n');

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
const discordText = (alert: Alert) => textOf(alert).replace(/`(?=`)/g, `\`${ZERO_WIDTH_SPACE}`);

const discord: WebhookFormat = {
  name: 'Discord',
  readBy: 'people',
  body: (alert) => ({
    content: ['```', clipped(discordText(alert), DISCORD_CHARACTERS), '```'].join('\n'),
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
          body: messageLines(alert).map((text, index) => ({
            type: 'RichTextBlock',
            spacing: text.startsWith(' ') ? 'none' : 'default',
            inlines: [{ type: 'TextRun', text, weight: index === 0 ? 'bolder' : 'default' }],
          })),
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
