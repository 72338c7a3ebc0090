import { z } from 'zod';
import type { Deadline } from '../../model/deadline.ts';
import { DAY, type Instant } from '../../model/time.ts';
import type { Pruning } from '../dynamodb-rows.ts';
import { decode, encode, formatAt, formatOf, isNewer } from '../format.ts';
import { allOf, anyOf, expired, leaseRanOut, notNewer, type Row, type Rows, unleased } from '../rows.ts';
import { Key } from '../table.ts';

const ROWS_PER_STEP = 1000;
const PROGRESS_KEY = { pk: 'prune', sk: 'progress' };

const progressFormat = formatOf(z.object({ at: z.number(), after: Key.optional() }));

const removable = (now: Instant) => allOf(expired(now), anyOf(unleased, leaseRanOut(now)));

/** A row of a later release is left to that release. */
const isOurs = (row: Row) => !isNewer(formatAt(row) ?? { version: 0 }, row);

/** Does what DynamoDB's TTL does and dynalite lacks. Each call goes one step through the table; a new pass starts daily. */
export async function pruneStep(rows: Rows & Pruning, deadline: Deadline): Promise<void> {
  const now = deadline.clock.now();
  const [row] = await rows.get([PROGRESS_KEY], deadline);
  const decoded = row && decode(progressFormat, row);
  const progress = decoded && 'value' in decoded ? decoded.value : undefined;
  if (progress && !progress.after && Math.abs(now - progress.at) < DAY) return;

  const condition = removable(now);
  const page = await rows.scan(condition, progress?.after, ROWS_PER_STEP, deadline);
  for (const found of page.rows.filter(isOurs)) await rows.delete(found, condition, deadline);

  const content = encode('the progress of pruning', progressFormat, { at: now, after: page.last });
  await rows.put({ ...PROGRESS_KEY, ...content }, notNewer(progressFormat), deadline);
}
