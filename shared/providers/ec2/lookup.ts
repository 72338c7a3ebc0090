import pLimit from 'p-limit';
import { chunks } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import type { Duration, Instant } from '../../model/time.ts';
import { awsErrorCode } from '../../transport/aws.ts';
import type { Answer } from '../vm/cloud.ts';
import { explain } from './account.ts';

const KEYS_PER_CALL = 100;
const CALLS_AT_ONCE = 4;

export type Fetch<Value> = (keys: string[]) => Promise<(readonly [key: string, value: Value])[]>;

/** Asks in batches. EC2 fails a whole call for one key that it does not know, so such a batch is halved until that key is alone. */
export async function lookUp<Value>(keys: string[], fetch: Fetch<Value>): Promise<Map<string, Answer<Value>>> {
  const answers = new Map<string, Answer<Value>>();
  const limit = pLimit(CALLS_AT_ONCE);

  async function ask(batch: string[]): Promise<void> {
    try {
      const values = new Map(await limit(fetch, batch));
      for (const key of batch) answers.set(key, { value: values.get(key) });
    } catch (error) {
      const unknownKey = /\.NotFound$|^InvalidInstanceType$/.test(awsErrorCode(error) ?? '');
      if (unknownKey && batch.length > 1) await Promise.all(chunks(batch, Math.ceil(batch.length / 2)).map(ask));
      else for (const key of batch) answers.set(key, unknownKey ? { value: undefined } : { failure: explain(error) });
    }
  }

  await Promise.all(chunks([...new Set(keys)], KEYS_PER_CALL).map(ask));
  return answers;
}

/** Keeps what was found, and asks again for what failed or was unknown. */
export function cachedLookup<Value>(keepFor: Duration) {
  const kept = new Map<string, { value: Value; until: Instant }>();
  return async (keys: string[], deadline: Deadline, fetch: Fetch<Value>): Promise<Map<string, Answer<Value>>> => {
    const now = deadline.clock.now();
    for (const [key, { until }] of kept) if (until <= now) kept.delete(key);
    const known = keys.flatMap((key) => (kept.has(key) ? [[key, { value: kept.get(key)?.value }] as const] : []));
    const missing = keys.filter((key) => !kept.has(key));
    const found = await lookUp(missing, fetch);
    for (const [key, answer] of found) {
      if ('value' in answer && answer.value !== undefined) kept.set(key, { value: answer.value, until: now + keepFor });
    }
    return new Map([...known, ...found]);
  };
}
