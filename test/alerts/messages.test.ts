import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { alertPermissions } from '../../shared/alerts/aws-sinks.ts';
import { split } from '../../shared/alerts/dispatch.ts';
import { alertEventSchema, toEvent } from '../../shared/alerts/event.ts';
import { messageLines } from '../../shared/alerts/message.ts';
import { webhookFormat } from '../../shared/alerts/webhook.ts';
import { fleet, target, warning } from './examples.ts';

// These URLs only choose a body. Nothing is sent to them.
const formatOf = (url) => webhookFormat(new URL(url)).format;
const slack = formatOf('https://hooks.slack.com/services/x');
const discord = formatOf('https://discord.com/api/webhooks/1/x');
const teams = formatOf('https://a.b.environment.api.powerplatform.com/x');
const json = formatOf('https://hooks.slack.com.example.test/discord.com');

const onTheWire = (value) => JSON.parse(JSON.stringify(value));

describe('the text', () => {
  test('says what, whose, why, when and how to hold it', () => {
    const holdWith = ['lastcall hold i-1 --for 8h', 'aws ec2 create-tags …'];
    expect(
      messageLines(warning({ targets: [target('i-1', { group: 'job', note: 'Disks are wiped.', holdWith })] })),
    ).toEqual([
      'lastcall warning (gpu-dev): Idle, and will be stopped unless held.',
      '• i-1 (owner nlp, group job): stop at 2030-01-31T18:15:00Z, in 15m',
      '  Why: no work for 1h',
      '  Note: Disks are wiped.',
      '  To hold it: lastcall hold i-1 --for 8h',
      '  Or hold it by tag: aws ec2 create-tags …',
    ]);
  });

  test('says once what all targets share', () => {
    const lines = messageLines(warning({ targets: fleet(3) }));
    expect(lines.slice(-2)).toEqual(['For all of these:', '  Why: no work for 1h']);
    expect(lines.filter((line) => /Why|To hold/.test(line))).toHaveLength(4);
  });
});

const TEXT = '<!channel> @everyone ``` [pay](http://x.test) &\n• forged\u202e\x1b[2J';

describe.each([
  ["an owner's name", { owner: TEXT }, 4],
  ["a program's name and user", { work: [{ program: TEXT, user: TEXT, since: 0 }] }, 5],
])('%s stays text', (_name, fields, lines) => {
  const hostile = warning({ targets: [target('i-1', fields)] });

  test('it cannot add a line or a control', () => {
    expect(messageLines(hostile).join('\n').split('\n')).toHaveLength(lines);
    expect(messageLines(hostile).join('')).not.toMatch(/[\p{Cc}\u202e]/u);
  });

  test('in Slack', () => {
    expect(slack.body(hostile)).toMatchObject({ text: expect.stringContaining('&lt;!channel&gt;'), mrkdwn: false });
  });

  test('in Discord', () => {
    const { content, allowed_mentions } = discord.body(hostile);
    expect(allowed_mentions).toEqual({ parse: [] });
    expect(content.split('```')).toEqual(['', expect.stringContaining('[pay]'), '']);
  });

  test('in Teams', () => {
    const { type, attachments } = teams.body(hostile);
    const [{ contentType, content }] = attachments;
    expect([type, contentType, content.type]).toEqual([
      'message',
      'application/vnd.microsoft.card.adaptive',
      'AdaptiveCard',
    ]);
    expect(content.body).toMatchObject(
      messageLines(hostile).map((text) => ({ type: 'RichTextBlock', inlines: [{ type: 'TextRun', text }] })),
    );
  });

  test('in plain JSON, whose event keeps it unchanged', () => {
    const { text, event } = json.body(hostile);
    expect(text).not.toMatch(/<!channel>|@everyone|\]\(/);
    expect(JSON.stringify(event)).toContain(JSON.stringify(TEXT));
  });
});

test('Discord is asked to answer only once the message is saved', () => {
  expect(webhookFormat(new URL('https://discord.com/api/webhooks/1/x/slack?thread_id=2')).url.href).toBe(
    'https://discord.com/api/webhooks/1/x?thread_id=2&wait=true',
  );
});

describe('long alerts', () => {
  test('split in full, every target is named once, within the limit of each service', () => {
    const words = fc.string({ unit: fc.constantFrom('a', '<', '`', '😀'), maxLength: 600, size: 'max' });
    const limits = [
      [slack, (body) => body.text.length <= 4000],
      [discord, (body) => body.content.length <= 2000],
      [teams, (body) => JSON.stringify(body).length * 2 <= 28_000],
    ];
    fc.assert(
      fc.property(
        fc.integer({ min: 1, max: 60 }),
        words,
        fc.constantFrom(...limits),
        (size, text, [format, isWithin]) => {
          const targets = fleet(size).map((one, n) => (n % 3 ? one : { ...one, note: text }));
          const parts = [...split(warning({ targets }), format.fits, Infinity)];
          expect(parts.flatMap(({ covers }) => covers)).toEqual(targets);
          for (const { message, covers } of parts) {
            const body = format.body(message);
            expect(isWithin(body)).toBe(true);
            expect(covers.filter(({ name }) => !JSON.stringify(body).includes(`• ${name} `))).toEqual([]);
          }
        },
      ),
      { seed: 1, numRuns: 40 },
    );
  });

  test('one target that is too long for Discord is still named', () => {
    const long = 'x'.repeat(5000);
    const targets = [target('i-1', { owner: long, reasons: [long], note: long, holdWith: [long, long] })];
    const { content } = discord.body(warning({ summary: long, targets }));
    expect(content.length).toBeLessThanOrEqual(2000);
    expect(content).toContain('• i-1 ');
  });

  test('cut short, the last message counts the rest', () => {
    const parts = [...split(warning({ targets: fleet(10), omitted: 5 }), ({ targets }) => targets.length <= 3, 2)];
    expect(parts.map(({ message }) => [message.targets.length, message.omitted])).toEqual([
      [3, 0],
      [3, 9],
    ]);
    expect(messageLines(parts[1].message).at(-1)).toContain('and 9 more');
  });

  test('so it does for the lines of a digest', () => {
    const digest = warning({ kind: 'digest', targets: [], details: [...'abcdefg'] });
    const parts = [...split(digest, ({ details }) => details.length <= 3, 2)];
    expect(parts.map(({ message }) => message.details)).toEqual([
      ['a', 'b', 'c'],
      ['d', 'e', '… and 2 more lines.'],
    ]);
  });
});

describe('the event contract', () => {
  test('version 1 has these fields and kinds', () => {
    const targets = [target('i-1', { group: 'job', note: 'n', internal: 'never published' })];
    const event = onTheWire(toEvent(warning({ targets, omitted: 2, details: ['d'] })));
    expect(event).toStrictEqual({
      version: 1,
      kind: 'warned',
      scope: 'gpu-dev',
      cause: 'idle',
      summary: 'Idle, and will be stopped unless held.',
      at: '2030-01-31T18:00:00Z',
      targets: [
        {
          id: 'ec2:us-east-1:i-1',
          name: 'i-1',
          label: 'i-1',
          owner: 'nlp',
          group: 'job',
          reasons: ['no work for 1h'],
          action: 'stop',
          actAt: '2030-01-31T18:15:00Z',
          note: 'n',
          holdWith: ['lastcall hold i-1 --for 8h'],
        },
      ],
      omitted: 2,
      details: ['d'],
    });
    expect(alertEventSchema.parse(event)).toEqual(event);
    expect(alertEventSchema.shape.kind.options.join()).toBe(
      'warned,acted,confirmed,blocked,blind,breaker,review,digest,withdrawn,paused,resumed',
    );
  });
});

test('permissions name only the configured sinks, and no URL', () => {
  expect(alertPermissions({ webhook: 'https://hooks.test/s3cret' })).toEqual([]);
  const topic = 'arn:aws:sns:us-east-1:123456789012:t';
  const parameter = 'arn:*:ssm:*:*:parameter/lc/nlp';
  expect(alertPermissions({ bus: 'ops', topic, owners: { nlp: { topic, webhook: 'ssm:/lc/nlp' } } })).toMatchObject([
    { Action: ['sns:ListSubscriptionsByTopic', 'sns:Publish'], Resource: [topic] },
    { Action: ['kms:GenerateDataKey', 'kms:Decrypt'], Resource: '*' },
    { Action: ['events:DescribeEventBus', 'events:PutEvents'], Resource: ['arn:*:events:*:*:event-bus/ops'] },
    { Action: ['ssm:GetParameter'], Resource: [parameter] },
    { Action: ['kms:Decrypt'], Condition: { StringLike: { 'kms:EncryptionContext:PARAMETER_ARN': [parameter] } } },
  ]);
});
