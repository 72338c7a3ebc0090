import { SendMessageBatchCommand, SQSClient } from '@aws-sdk/client-sqs';
import pLimit from 'p-limit';
import type { Deadline } from '../model/deadline.ts';
import { messageOf } from '../model/errors.ts';
import { type Job, LONGEST_DELAY, type Queue } from '../model/job.ts';
import { counted } from '../model/text.ts';
import { type Duration, SECOND } from '../model/time.ts';
import { awsSend, EntriesRefused, resending, withReplyLimit } from './aws.ts';

/** A quarter of what SQS takes, so that a batch of messages also fits into Lambda's payload. */
export const BYTES_PER_CALL = 256 * 1024;
const MESSAGES_PER_CALL = 10;
const CALLS_AT_ONCE = 8;
const ATTEMPTS = 4;

/** JSON leaves these two as they are, and SQS refuses them. */
const bodyOf = (job: Job) =>
  JSON.stringify(job).replace(/[\ufffe\uffff]/g, (character) => `\\u${character.charCodeAt(0).toString(16)}`);

function halves(job: Job): Job[] {
  const split = <T>(all: T[]) => (all.length > 1 ? [all.slice(0, all.length >> 1), all.slice(all.length >> 1)] : []);
  if (job.type === 'wake') return [];
  return job.type === 'check'
    ? split(job.targets).map((targets) => ({ ...job, targets }))
    : split(job.groups).map((groups) => ({ ...job, groups }));
}

function bodiesOf(job: Job): string[] {
  const body = bodyOf(job);
  const parts = Buffer.byteLength(body) > BYTES_PER_CALL ? halves(job) : [];
  return parts.length > 0 ? parts.flatMap(bodiesOf) : [body];
}

/** The messages of each call, in order. One that cannot be split goes alone, so that a refusal costs no other. */
export function packJobs(jobs: Job[]): string[][] {
  const calls: string[][] = [];
  let room = 0;
  for (const body of jobs.flatMap(bodiesOf)) {
    const size = Buffer.byteLength(body);
    const call = calls.at(-1);
    if (call && call.length < MESSAGES_PER_CALL && size <= room) {
      call.push(body);
    } else {
      calls.push([body]);
      room = BYTES_PER_CALL;
    }
    room -= size;
  }
  return calls;
}

export class SqsQueue implements Queue {
  readonly #url: string;
  readonly #client = withReplyLimit(new SQSClient({ useQueueUrlAsEndpoint: false }));
  readonly #limit = pLimit(CALLS_AT_ONCE);

  constructor(url: string) {
    this.#url = url;
  }

  /** Tries every message before it rejects. */
  async send(jobs: Job[], deadline: Deadline, delay: Duration = 0): Promise<void> {
    const seconds = Math.ceil(Math.min(Math.max(delay, 0), LONGEST_DELAY) / SECOND);
    const results = await Promise.allSettled(
      packJobs(jobs).map((bodies) => this.#limit(() => this.#sendAll(bodies, seconds, deadline))),
    );
    const failure = results.find((result) => result.status === 'rejected');
    if (failure) throw new Error(`not every check was queued: ${messageOf(failure.reason)}`, { cause: failure.reason });
  }

  async #sendAll(bodies: string[], DelaySeconds: number, deadline: Deadline): Promise<void> {
    let left = bodies.map((MessageBody, index) => ({ Id: String(index), MessageBody, DelaySeconds }));
    await resending(ATTEMPTS, deadline, async () => {
      const command = new SendMessageBatchCommand({ QueueUrl: this.#url, Entries: left });
      const { Successful = [], Failed = [] } = await awsSend('sqs:SendMessageBatch', deadline, this.#client, command);
      left = left.filter(({ Id }) => !Successful.some((sent) => sent.Id === Id));
      const code = Failed[0]?.Code ?? 'no reason given';
      if (left.length > 0) throw new EntriesRefused(`SQS refused ${counted(left.length, 'message')} (${code})`);
    });
  }

  close(): void {
    this.#client.destroy();
  }
}
