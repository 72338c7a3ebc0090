import { DeleteCommand, DynamoDBDocumentClient, ScanCommand } from '@aws-sdk/lib-dynamodb';
import { z } from 'zod';
import type { Deadline } from '../../model/deadline.ts';
import { DAY, type Instant } from '../../model/time.ts';
import { type Connection, placeholders, request } from '../dynamodb-rows.ts';
import { decode, encode, formatAt, formatOf, isNewer } from '../format.ts';
import { allOf, anyOf, expired, leaseRanOut, notNewer, type Row, type Rows, rowSchema, unleased } from '../rows.ts';

const ROWS_PER_STEP = 1000;
const PROGRESS_KEY = { pk: 'prune', sk: 'progress' };

const keySchema = z.object({ pk: z.string(), sk: z.string() });
const progressFormat = formatOf(z.object({ at: z.number(), after: keySchema.optional() }));

const removable = (now: Instant) => allOf(expired(now), anyOf(unleased, leaseRanOut(now)));

/** A row of a later release is left to that release. */
const isOurs = (row: Row) => !isNewer(formatAt(row) ?? { version: 0 }, row);

/** Does what DynamoDB's TTL does and dynalite lacks. Each call goes one step through the table; a new pass starts daily. */
export async function pruneStep(connection: Connection, rows: Rows, deadline: Deadline): Promise<void> {
  const now = deadline.clock.now();
  const [row] = await rows.get([PROGRESS_KEY], deadline);
  const decoded = row && decode(progressFormat, row);
  const progress = decoded && 'value' in decoded ? decoded.value : undefined;
  if (progress && !progress.after && Math.abs(now - progress.at) < DAY) return;

  const documents = DynamoDBDocumentClient.from(connection.client, {
    marshallOptions: { removeUndefinedValues: true },
  });
  const condition = removable(now);
  const common = { TableName: connection.table, ...placeholders(condition) };
  const scan = new ScanCommand({
    ...common,
    FilterExpression: condition.text,
    ExclusiveStartKey: progress?.after,
    Limit: ROWS_PER_STEP,
  });
  const page = await request(connection, 'dynamodb:Scan', deadline, (how) => documents.send(scan, how));
  for (const { pk, sk } of z.array(rowSchema).parse(page?.Items).filter(isOurs)) {
    const Key = { pk, sk };
    const remove = new DeleteCommand({ ...common, Key, ConditionExpression: condition.text });
    await request(connection, 'dynamodb:DeleteItem', deadline, (how) => documents.send(remove, how));
  }

  const next = { at: now, after: keySchema.optional().parse(page?.LastEvaluatedKey) };
  await rows.put(
    { ...PROGRESS_KEY, ...encode('the progress of pruning', progressFormat, next) },
    notNewer(progressFormat),
    deadline,
  );
}
