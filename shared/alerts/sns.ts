import type { SNSClient } from '@aws-sdk/client-sns';
import type { Alert } from '../model/alert.ts';
import type { Deadline } from '../model/deadline.ts';
import { awsCall, awsErrorCode, regionOfArn, withReplyLimit } from '../transport/aws.ts';
import { headline, messageLines } from './message.ts';
import { LONGEST_SINK_CALL, type Sink } from './sink.ts';

/** Of 256 KiB, leaving room for the subject and the attributes. */
const MESSAGE_BYTES = 250_000;
const SUBJECT_CHARACTERS = 99;

const textOf = (alert: Alert) => messageLines(alert).join('\n');
const attribute = (value: string) => ({ DataType: 'String', StringValue: value });

/** The SDK retries what may pass. */
export function snsSink(topic: string): Sink {
  let client: SNSClient | undefined;

  /** SNS reports success for a topic that nobody hears. */
  async function subscribedTopic(deadline: Deadline) {
    const sdk = await import('@aws-sdk/client-sns');
    const sns = (client ??= withReplyLimit(new sdk.SNSClient({ region: regionOfArn(topic) })));
    let token: string | undefined;
    do {
      const command = new sdk.ListSubscriptionsByTopicCommand({ TopicArn: topic, NextToken: token });
      const page = await awsCall('sns:ListSubscriptionsByTopic', deadline.atMost(LONGEST_SINK_CALL), (options) =>
        sns.send(command, options),
      ).catch((error: unknown) => {
        throw awsErrorCode(error) === 'NotFoundException'
          ? new Error('it does not exist. Create it, or correct the ARN.')
          : error;
      });
      // In place of an ARN, the others have "PendingConfirmation" or "Deleted".
      if (page.Subscriptions?.some(({ SubscriptionArn }) => SubscriptionArn?.startsWith('arn:'))) return { sdk, sns };
      token = page.NextToken;
    } while (token);
    throw new Error('it has no confirmed subscriber. Subscribe to it, and confirm the subscription.');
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
          await awsCall('sns:Publish', deadline.atMost(LONGEST_SINK_CALL), (options) => sns.send(command, options));
        },
      };
    },
    check: (deadline) =>
      subscribedTopic(deadline).then(() => ({ state: 'ok', message: 'it has a confirmed subscriber' })),
    close: () => client?.destroy(),
  };
}
