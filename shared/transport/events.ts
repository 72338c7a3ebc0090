import type { EventBridgeClient, PutEventsRequestEntry } from '@aws-sdk/client-eventbridge';
import { chunks } from '../model/collections.ts';
import type { Deadline } from '../model/deadline.ts';
import type { Hint } from '../model/provider.ts';
import { counted } from '../model/text.ts';
import { awsErrorCode, awsSend, EntriesRefused, regionOfArn, resending, withReplyLimit } from './aws.ts';

export const FORWARDER_SOURCE = 'lastcall.forwarder';
const FORWARDER_DETAIL_TYPE = 'Pods changed';
/** Few enough that one invocation follows them all, and that ten events stay far below the size limit of a call. */
const HINTS_PER_EVENT = 20;
const EVENTS_PER_CALL = 10;
const PUT_ATTEMPTS = 3;

async function putAll(events: EventBridgeClient, entries: PutEventsRequestEntry[], deadline: Deadline): Promise<void> {
  const { PutEventsCommand } = await import('@aws-sdk/client-eventbridge');
  let left = entries;
  await resending(PUT_ATTEMPTS, deadline, async () => {
    const command = new PutEventsCommand({ Entries: left });
    const { Entries = [] } = await awsSend('events:PutEvents', deadline, events, command);
    left = left.filter((_entry, index) => Entries[index]?.EventId === undefined);
    const code = Entries.find(({ ErrorCode }) => ErrorCode)?.ErrorCode ?? 'no reason given';
    if (left.length > 0) throw new EntriesRefused(`EventBridge refused ${counted(left.length, 'event')} (${code})`);
  });
}

/** Rejects unless the bus exists and took every hint. With no hints, it only checks the bus. */
export async function putHints(bus: string, hints: Hint[], deadline: Deadline, inRegion?: string): Promise<void> {
  const { DescribeEventBusCommand, EventBridgeClient } = await import('@aws-sdk/client-eventbridge');
  const events = withReplyLimit(new EventBridgeClient({ region: regionOfArn(bus) ?? inRegion }));
  const entries = chunks(hints, HINTS_PER_EVENT).map((some) => ({
    EventBusName: bus,
    Source: FORWARDER_SOURCE,
    DetailType: FORWARDER_DETAIL_TYPE,
    Detail: JSON.stringify({ hints: some }),
  }));
  try {
    // PutEvents reports success for a bus that does not exist.
    await awsSend('events:DescribeEventBus', deadline, events, new DescribeEventBusCommand({ Name: bus }));
    for (const batch of chunks(entries, EVENTS_PER_CALL)) await putAll(events, batch, deadline);
  } catch (error) {
    if (awsErrorCode(error) !== 'ResourceNotFoundException') throw error;
    throw new Error(`the event bus ${bus} does not exist. Create it, or correct the name.`, { cause: error });
  } finally {
    events.destroy();
  }
}
