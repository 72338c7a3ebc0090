import type { EventBridgeClient } from '@aws-sdk/client-eventbridge';
import type { Alert } from '../model/alert.ts';
import type { Deadline } from '../model/deadline.ts';
import { awsCall, awsErrorCode, regionOfArn, withReplyLimit } from '../transport/aws.ts';
import { EVENT_SOURCE, toEvent } from './event.ts';
import { PassingFailure, retrying } from './retry.ts';
import { LONGEST_SINK_CALL, type Sink } from './sink.ts';

/** Small enough, with its envelope, for a rule to pass it on to SNS. */
const DETAIL_BYTES = 200_000;

const detailOf = (alert: Alert) => JSON.stringify(toEvent(alert));

export function eventBridgeSink(bus: string): Sink {
  let client: EventBridgeClient | undefined;

  /** EventBridge reports success for a bus that does not exist. */
  async function existingBus(deadline: Deadline) {
    const sdk = await import('@aws-sdk/client-eventbridge');
    const events = (client ??= withReplyLimit(new sdk.EventBridgeClient({ region: regionOfArn(bus) })));
    await awsCall('events:DescribeEventBus', deadline.atMost(LONGEST_SINK_CALL), (options) =>
      events.send(new sdk.DescribeEventBusCommand({ Name: bus }), options),
    ).catch((error: unknown) => {
      const isMissing = awsErrorCode(error) === 'ResourceNotFoundException';
      throw isMissing ? new Error('it does not exist. Create it, or correct the name.') : error;
    });
    return { sdk, events };
  }

  return {
    async open(deadline) {
      const { sdk, events } = await existingBus(deadline);
      const put = async (alert: Alert) => {
        const command = new sdk.PutEventsCommand({
          Entries: [{ EventBusName: bus, Source: EVENT_SOURCE, DetailType: alert.kind, Detail: detailOf(alert) }],
        });
        const reply = await awsCall('events:PutEvents', deadline.atMost(LONGEST_SINK_CALL), (options) =>
          events.send(command, options),
        );
        // It comes with a 200, so the SDK does not retry it.
        if (reply.FailedEntryCount) {
          throw new PassingFailure(`it refused the event (${reply.Entries?.[0]?.ErrorCode ?? 'no reason given'}).`);
        }
      };
      return {
        readBy: 'programs',
        fits: (alert) => Buffer.byteLength(detailOf(alert)) <= DETAIL_BYTES,
        post: (alert) => retrying(deadline, () => put(alert)),
      };
    },
    check: (deadline) => existingBus(deadline).then(() => ({ state: 'ok', message: 'it exists' })),
    close: () => client?.destroy(),
  };
}
