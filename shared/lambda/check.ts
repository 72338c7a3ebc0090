import { BatchProcessor, EventType, processPartialResponse } from '@aws-lambda-powertools/batch';
import type { SQSBatchResponse, SQSRecord } from 'aws-lambda';
import pLimit from 'p-limit';
import { z } from 'zod';
import { checkDuration } from '../engine/engine.ts';
import { runJob } from '../engine/jobs.ts';
import { messageOf } from '../model/errors.ts';
import { Job } from '../model/job.ts';
import { MESSAGES_AT_ONCE } from './contract.ts';
import { count, type Invocation, log, requireFinished } from './invocation.ts';

export const sqsEventSchema = z.object({ Records: z.array(z.object({ messageId: z.string(), body: z.string() })) });

function jobOf({ body }: SQSRecord): Job {
  try {
    return Job.parse(JSON.parse(body));
  } catch {
    throw new Error('it is not a check that this release can read');
  }
}

/** Names the messages that SQS must deliver again. One that keeps failing goes to the dead-letter queue. */
export async function checkBatch(
  { installation, queue, deadline }: Invocation,
  { Records }: z.output<typeof sqsEventSchema>,
): Promise<SQSBatchResponse> {
  const engine = await installation.engine();
  const longest = Math.max(...engine.scopes.map(({ provider }) => checkDuration(provider)));
  const inTurn = pLimit(MESSAGES_AT_ONCE);
  let started = 0;

  async function check(record: SQSRecord): Promise<void> {
    const job = jobOf(record);
    // One that waited for its turn does better with a whole invocation than with the end of this one.
    if (started++ >= MESSAGES_AT_ONCE && deadline.remaining < longest) throw new Error('too little time was left');
    requireFinished(await runJob(engine, job, queue, deadline));
    if (job.type === 'check') count('TargetsChecked', job.targets.length);
  }

  const handle = (record: SQSRecord) =>
    inTurn(check, record).catch((error: unknown) => {
      log.error(`a message goes back to the queue: ${messageOf(error)}`, { messageId: record.messageId });
      count('MessagesReturned');
      throw error;
    });
  // The processor reads no more of a record than the schema does.
  const event = { Records: Records as SQSRecord[] };
  return processPartialResponse(event, handle, new BatchProcessor(EventType.SQS), { throwOnFullBatchFailure: false });
}
