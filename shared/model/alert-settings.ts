import { z } from 'zod';
import { parseSecret } from './secrets.ts';
import { type Parsed, parsedText, text, textLike } from './values.ts';

function parseWebhookUrl(written: string): Parsed<string> {
  const url = written.trim();
  return /^https?:\/\/\S+$/i.test(url) && URL.canParse(url)
    ? { value: url }
    : { problem: 'is not a URL. Write one that starts with https://, or ssm:/name.' };
}

export const webhook = parsedText((written) => parseSecret(written, parseWebhookUrl));
export const topic = textLike(
  /^arn:[\w-]+:sns:[\w-]+:\d{12}:[\w-]{1,256}$/,
  'is not the ARN of a standard SNS topic. Write it as arn:aws:sns:REGION:ACCOUNT:NAME.',
);
const bus = textLike(
  /^(arn:[\w-]+:events:[\w-]+:\d{12}:event-bus\/)?[\w.-]{1,256}$/,
  'is not an EventBridge bus. Write its name, such as default, or its ARN.',
);

const ownSinks = z
  .strictObject({
    webhook: webhook.optional().describe('Their webhook.'),
    topic: topic.optional().describe('Their SNS topic.'),
  })
  .refine((sinks) => sinks.webhook ?? sinks.topic, 'has no sink. Give it a webhook or a topic.');

export const alertsSchema = z
  .strictObject({
    webhook: webhook.describe(
      "A Slack, Discord, Teams or plain JSON webhook: its URL, or `ssm:/name`. The host decides the body: Slack's for `hooks.slack.com`, Discord's for `discord.com`, and an Adaptive Card for Teams at `*.logic.azure.com`, `*.api.powerplatform.com` or `*.webhook.office.com`. A lost connection, 408, 429 or 5xx is tried again, after `Retry-After` if there is one.",
    ),
    topic: topic.describe('The ARN of an SNS topic.'),
    bus: bus.describe('The name or ARN of an EventBridge bus.'),
    owners: z
      .record(text, ownSinks)
      .describe("Further sinks for an owner's targets, by name or by a pattern with `*` and `?`, in any case."),
    teams: z.record(text, ownSinks).describe("The same for a team's targets, in scopes that have `teamBy`."),
  })
  .partial();

export type AlertSettings = z.output<typeof alertsSchema>;

interface SinkBlock extends Pick<AlertSettings, 'webhook' | 'topic' | 'bus'> {
  /** Its place in the config. */
  key: string;
  /** Absent, it gets every alert. */
  only?: { field: 'owner' | 'team'; pattern: string };
}

/** The general sinks first. */
export function sinkBlocksOf({ owners = {}, teams = {}, ...general }: AlertSettings): SinkBlock[] {
  const own = (field: 'owner' | 'team', blocks: typeof owners) =>
    Object.entries(blocks).map(([pattern, sinks]) => ({
      ...sinks,
      key: `alerts.${field}s.${pattern}`,
      only: { field, pattern },
    }));
  return [{ ...general, key: 'alerts' }, ...own('owner', owners), ...own('team', teams)];
}
