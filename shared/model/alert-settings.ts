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

const ownerSinks = z
  .strictObject({
    webhook: webhook.optional().describe("This owner's webhook."),
    topic: topic.optional().describe("This owner's SNS topic."),
  })
  .refine((sinks) => sinks.webhook ?? sinks.topic, 'has no sink. Give it a webhook or a topic.');

export const alertsSchema = z
  .strictObject({
    webhook: webhook.describe('A Slack, Discord, Teams or plain JSON webhook: its URL, or `ssm:/name`.'),
    topic: topic.describe('The ARN of an SNS topic.'),
    bus: bus.describe('The name or ARN of an EventBridge bus.'),
    owners: z
      .record(text, ownerSinks)
      .describe("Further sinks for an owner's targets, by name or by a pattern with `*` and `?`, in any case."),
  })
  .partial();

export type AlertSettings = z.output<typeof alertsSchema>;
export type OwnerSinks = z.output<typeof ownerSinks>;
