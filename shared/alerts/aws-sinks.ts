import type { EventBridgeClient } from '@aws-sdk/client-eventbridge';
import type { SNSClient } from '@aws-sdk/client-sns';
import { type AlertSettings, sinkBlocksOf } from '../model/alert-settings.ts';
import type { Alert } from '../model/alert.ts';
import type { Deadline } from '../model/deadline.ts';
import { allow, awsCall, awsSend, regionOfArn, unless, withReplyLimit } from '../transport/aws.ts';
import { secretPermissions } from '../transport/secrets.ts';
import { EVENT_SOURCE, toEvent } from './event.ts';
import { headline, textOf } from './message.ts';
import { LONGEST_SINK_CALL, outlastingFailures, PassingFailure, type Sink, SinkError } from './sink.ts';

/** Of 256 KiB, leaving room for the subject and the attributes. */
const MESSAGE_BYTES = 250_000;
const SUBJECT_CHARACTERS = 99;

const attribute = (value: string) => ({ DataType: 'String', StringValue: value });

/** The SDK retries what may pass. */
export function snsSink(topic: string): Sink {
  let client: SNSClient | undefined;

  /** SNS reports success for a topic that nobody hears. */
  async function subscribedTopic(deadline: Deadline) {
    const sdk = await import('@aws-sdk/client-sns');
    const sns = (client ??= withReplyLimit(new sdk.SNSClient({ region: regionOfArn(topic) })));
    const isHeard = await awsCall('sns:ListSubscriptionsByTopic', deadline.atMost(LONGEST_SINK_CALL), async (how) => {
      for await (const page of sdk.paginateListSubscriptionsByTopic({ client: sns }, { TopicArn: topic }, how)) {
        // In place of an ARN, the others have "PendingConfirmation" or "Deleted".
        if (page.Subscriptions?.some(({ SubscriptionArn }) => SubscriptionArn?.startsWith('arn:'))) return true;
      }
      return false;
    }).catch(unless('NotFoundException'));
    if (isHeard) return { sdk, sns };
    if (isHeard === undefined) throw new SinkError('it does not exist.', 'Create it, or correct the ARN.');
    throw new SinkError('it has no confirmed subscriber.', 'Subscribe to it, and confirm the subscription.');
  }

  return {
    async open(deadline) {
      const { sdk, sns } = await subscribedTopic(deadline);
      return {
        readBy: 'people',
        fits: (alert) => Buffer.byteLength(textOf(alert)) <= MESSAGE_BYTES,
        async post(alert) {
          const command = new sdk.PublishCommand({
            TopicArn: topic,
            Subject: headline(alert)
              .replace(/[^ -~]/gu, '?')
              .slice(0, SUBJECT_CHARACTERS),
            Message: textOf(alert),
            MessageAttributes: { kind: attribute(alert.kind), ...(alert.scope && { scope: attribute(alert.scope) }) },
          });
          await awsSend('sns:Publish', deadline.atMost(LONGEST_SINK_CALL), sns, command);
        },
      };
    },
    check: (deadline) =>
      subscribedTopic(deadline).then(() => ({ state: 'ok', message: 'it has a confirmed subscriber' })),
    close: () => client?.destroy(),
  };
}

/** Small enough, with its envelope, for a rule to pass it on to SNS. */
const DETAIL_BYTES = 200_000;

const detailOf = (alert: Alert) => JSON.stringify(toEvent(alert));

export function eventBridgeSink(bus: string): Sink {
  let client: EventBridgeClient | undefined;

  /** EventBridge reports success for a bus that does not exist. */
  async function existingBus(deadline: Deadline) {
    const sdk = await import('@aws-sdk/client-eventbridge');
    const events = (client ??= withReplyLimit(new sdk.EventBridgeClient({ region: regionOfArn(bus) })));
    const command = new sdk.DescribeEventBusCommand({ Name: bus });
    const describing = awsSend('events:DescribeEventBus', deadline.atMost(LONGEST_SINK_CALL), events, command);
    const found = await describing.catch(unless('ResourceNotFoundException'));
    if (!found) throw new SinkError('it does not exist.', 'Create it, or correct the name.');
    return { sdk, events };
  }

  return {
    async open(deadline) {
      const { sdk, events } = await existingBus(deadline);
      const put = async (alert: Alert) => {
        const command = new sdk.PutEventsCommand({
          Entries: [{ EventBusName: bus, Source: EVENT_SOURCE, DetailType: alert.kind, Detail: detailOf(alert) }],
        });
        const reply = await awsSend('events:PutEvents', deadline.atMost(LONGEST_SINK_CALL), events, command);
        // It comes with a 200, so the SDK does not retry it.
        if (reply.FailedEntryCount) {
          throw new PassingFailure(`it refused the event (${reply.Entries?.[0]?.ErrorCode ?? 'no reason given'}).`);
        }
      };
      return {
        readBy: 'programs',
        fits: (alert) => Buffer.byteLength(detailOf(alert)) <= DETAIL_BYTES,
        post: (alert) => outlastingFailures(deadline, () => put(alert)),
      };
    },
    check: (deadline) => existingBus(deadline).then(() => ({ state: 'ok', message: 'it exists' })),
    close: () => client?.destroy(),
  };
}

/** The IAM statements that sending and `doctor` need, and no others. */
export function alertPermissions(settings: AlertSettings) {
  const sinks = sinkBlocksOf(settings);
  const topics = [...new Set(sinks.flatMap(({ topic }) => topic ?? []))];
  const buses = [settings.bus ?? []]
    .flat()
    .map((bus) => (bus.startsWith('arn:') ? bus : `arn:*:events:*:*:event-bus/${bus}`));
  return [
    allow(['sns:ListSubscriptionsByTopic', 'sns:Publish'], topics),
    // For a topic under a customer's own key, whose id the config does not give.
    allow(['kms:GenerateDataKey', 'kms:Decrypt'], topics.length > 0 ? '*' : [], {
      StringEquals: { 'kms:EncryptionContext:aws:sns:topicArn': topics },
    }),
    allow(['events:DescribeEventBus', 'events:PutEvents'], buses),
    ...secretPermissions(sinks.flatMap(({ webhook }) => webhook ?? [])),
  ].filter(({ Resource }) => Resource.length > 0);
}
