import { setTimeout as sleep } from 'node:timers/promises';
import type { DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { DynamoDBDocument } from '@aws-sdk/lib-dynamodb';
import pLimit from 'p-limit';
import { z } from 'zod';
import { chunks, uniqueBy } from '../model/collections.ts';
import { type Deadline, DeadlineExceeded } from '../model/deadline.ts';
import { messageOf } from '../model/errors.ts';
import type { Store } from '../model/store.ts';
import type { Duration } from '../model/time.ts';
import { awsCall, awsErrorCode } from '../transport/aws.ts';
import { allOf, type Clause, type Row, type Rows, rowSchema } from './rows.ts';
import { Key, PARTITION_KEY, SORT_KEY, storeActions } from './table.ts';

const KEYS_PER_BATCH = 100;
const PARALLEL_BATCHES = 8;

const rowList = z.array(rowSchema).default([]);
const keyList = z.array(Key).default([]);

export interface Connection {
  client: DynamoDBClient;
  table: string;
  /** `Store.name`. */
  name: string;
  /** What it means that a request got no answer. */
  whenSilent?: () => string;
  /** Resolves when a request that failed with this error can be repeated, and throws if it cannot. */
  recover?: (error: unknown, deadline: Deadline) => Promise<void>;
}

/** What no sweep needs of a table, where DynamoDB's TTL prunes. */
export interface Pruning {
  /** Those that meet the condition among the next `limit` rows of the table. */
  scan(
    condition: Clause,
    after: Key | undefined,
    limit: number,
    deadline: Deadline,
  ): Promise<{ rows: Row[]; last?: Key }>;
  delete(key: Key, condition: Clause, deadline: Deadline): Promise<void>;
}

/** With its rows, for a copy. A store that has not been created has none. */
export type OpenStore = Store & { rows?: Rows & Pruning };

/** DynamoDB refuses a name or value that no expression uses, and an empty map of them. */
function placeholders(...clauses: Clause[]) {
  const { text, values = {} } = allOf(...clauses);
  return {
    ExpressionAttributeNames: Object.fromEntries((text.match(/#\w+/g) ?? []).map((name) => [name, name.slice(1)])),
    ExpressionAttributeValues: Object.keys(values).length > 0 ? values : undefined,
  };
}

export function dynamoDbRows({ client, table: TableName, name, whenSilent, recover }: Connection): Rows & Pruning {
  const documents = DynamoDBDocument.from(client, { marshallOptions: { removeUndefinedValues: true } });
  const onlyIf = (condition: Clause, ...others: Clause[]) => ({
    TableName,
    ConditionExpression: condition.text,
    ...placeholders(...others, condition),
  });

  /** Nothing if the request's condition failed. */
  async function request<T>(
    action: `dynamodb:${string}`,
    deadline: Deadline,
    send: (options: { abortSignal: AbortSignal }) => Promise<T>,
  ): Promise<T | undefined> {
    const started = !deadline.expired;
    try {
      // Each try has the time of a whole call, so the wait between two costs only the caller's deadline.
      for (let attempt = 0; ; attempt++) {
        try {
          return await awsCall(action, deadline, send);
        } catch (error) {
          if (!recover) throw error;
          await recover(error, deadline);
          if (attempt > 0) await backOff(attempt, deadline);
        }
      }
    } catch (error) {
      if (awsErrorCode(error) === 'ConditionalCheckFailedException') return undefined;
      throw storeFailure(name, action, error, started ? whenSilent : undefined);
    }
  }

  async function getBatch(keys: Key[], deadline: Deadline): Promise<Row[]> {
    const rows: Row[] = [];
    for (let attempt = 0, Keys = keys; Keys.length > 0; attempt++) {
      if (attempt > 0) await backOff(attempt, deadline);
      const input = { RequestItems: { [TableName]: { Keys, ConsistentRead: true } } };
      const reply = await request('dynamodb:BatchGetItem', deadline, (how) => documents.batchGet(input, how));
      rows.push(...rowList.parse(reply?.Responses?.[TableName]));
      Keys = keyList.parse(reply?.UnprocessedKeys?.[TableName]?.Keys);
    }
    return rows;
  }

  return {
    async get(keys, deadline) {
      const distinct = uniqueBy(keys, ({ pk, sk }) => `${pk}\0${sk}`);
      const batches = chunks(distinct, KEYS_PER_BATCH);
      return (await inParallel(batches, PARALLEL_BATCHES, (batch) => getBatch(batch, deadline))).flat();
    },

    async query({ pk, after, from, descending, limit }, deadline) {
      const range: Clause =
        from === undefined
          ? { text: '#pk = :pk', values: { ':pk': pk } }
          : { text: '#pk = :pk AND #sk >= :from', values: { ':pk': pk, ':from': from } };
      const input = {
        TableName,
        KeyConditionExpression: range.text,
        ...placeholders(range),
        ExclusiveStartKey: after === undefined ? undefined : { pk, sk: after },
        ScanIndexForward: !descending,
        Limit: limit,
        ConsistentRead: true,
      };
      const reply = await request('dynamodb:Query', deadline, (how) => documents.query(input, how));
      return { rows: rowList.parse(reply?.Items), last: Key.optional().parse(reply?.LastEvaluatedKey)?.sk };
    },

    async put(Item, condition, deadline) {
      const input = { Item, ...onlyIf(condition) };
      return (await request('dynamodb:PutItem', deadline, (how) => documents.put(input, how))) !== undefined;
    },

    async update(Key, change, condition, deadline) {
      const input = {
        Key,
        UpdateExpression: change.text,
        ReturnValues: 'ALL_NEW' as const,
        ...onlyIf(condition, change),
      };
      const reply = await request('dynamodb:UpdateItem', deadline, (how) => documents.update(input, how));
      return reply && rowSchema.parse(reply.Attributes);
    },

    async scan(condition, ExclusiveStartKey, Limit, deadline) {
      const input = {
        TableName,
        FilterExpression: condition.text,
        ...placeholders(condition),
        ExclusiveStartKey,
        Limit,
        ConsistentRead: true,
      };
      const reply = await request('dynamodb:Scan', deadline, (how) => documents.scan(input, how));
      return { rows: rowList.parse(reply?.Items), last: Key.optional().parse(reply?.LastEvaluatedKey) };
    },

    async delete({ pk, sk }, condition, deadline) {
      const input = { Key: { pk, sk }, ...onlyIf(condition) };
      await request('dynamodb:DeleteItem', deadline, (how) => documents.delete(input, how));
    },
  };
}

/** Names the store, the cause and the fix. `whenSilent` says what a request with no answer means for this store. */
export function storeFailure(store: string, action: string, error: unknown, whenSilent?: () => string): Error {
  if (error instanceof DeadlineExceeded) {
    return new DeadlineExceeded(`${store}: ${error.message}${whenSilent ? `. ${whenSilent()}` : ''}`);
  }
  return new Error(`${store}: ${explain(action, error)}`, { cause: error });
}

function explain(action: string, error: unknown): string {
  const code = awsErrorCode(error) ?? '';
  const message = messageOf(error) || code;
  if (code === 'ResourceNotFoundException') {
    return 'it does not exist in this account and region, or is still being created. Check store.table, AWS_REGION and AWS_PROFILE, or deploy the stack first.';
  }
  if (code === 'AccessDeniedException') {
    return `${action} was denied (${message}). Allow ${storeActions.join(', ')} on the table.`;
  }
  if (
    code === 'ValidationException' &&
    /schema|missing the key|required keys|conditions on the keys|type mismatch for key/i.test(message)
  ) {
    return `it has the wrong keys (${message}). lastcall needs the partition key ${PARTITION_KEY} and the sort key ${SORT_KEY}, both strings.`;
  }
  return `${action} failed: ${message}`;
}

const FIRST_PAUSE = 20;
const LONGEST_PAUSE = 500;
const MOST_RIVALS = 16;

/**
 * A random pause that grows with the attempt, and with how long a failed attempt took, since a slower store gives rivals
 * longer to collide. It is in real time, as it waits for another process and not for a policy.
 */
export function backOff(attempt: number, deadline: Deadline, attemptTook: Duration = 0): Promise<void> {
  const longest = Math.max(LONGEST_PAUSE, Math.min(attemptTook * MOST_RIVALS, deadline.remaining / 4));
  const spread = Math.min(Math.max(FIRST_PAUSE, attemptTook) * 2 ** attempt, longest);
  return sleep(Math.min(Math.random() * spread, deadline.remaining));
}

/** `Promise.all` with a limit, which fails only once all have settled: a retry left running would outlive the store. */
export async function inParallel<T, R>(
  inputs: readonly T[],
  limit: number,
  work: (input: T) => Promise<R>,
): Promise<R[]> {
  const inTurn = pLimit(limit);
  const results = inputs.map((input) => inTurn(work, input));
  await Promise.allSettled(results);
  return Promise.all(results);
}
