import { z } from 'zod';
import { decodeCursor, encodeCursor } from '../model/text.ts';
import type { Reply } from '../report/reply.ts';
import type { Page } from '../runbook/installation.ts';
import { PAGE_ROWS, REPLY_BYTES } from './contract.ts';

/** The command's own cursor, and how far its page has been answered when that was too large for one reply. */
const positionSchema = z.strictObject({
  page: z.string().optional(),
  rest: z.object({ limit: z.int().min(1), after: z.string() }).optional(),
});

const sizeOf = (value: unknown) => Buffer.byteLength(JSON.stringify(value));

/** The first rows that fit into the room, and at least one. */
function fitting<Row>(rows: Row[], room: number): Row[] {
  let used = 0;
  const tooMany = rows.findIndex((row) => (used += sizeOf(row) + 1) > room);
  return tooMany < 0 ? rows : rows.slice(0, Math.max(1, tooMany));
}

/**
 * For `status` and `scan`, which end their page only where the store or a provider ends its own. What does not fit is
 * asked for again, so the command must write nothing.
 */
export async function pageOfTargets(
  args: Page,
  run: (page: Page) => Promise<Reply>,
  bytes = REPLY_BYTES,
): Promise<Reply> {
  const { page, rest } = args.cursor === undefined ? {} : decodeCursor(args.cursor, positionSchema);
  const limit = rest?.limit ?? Math.min(args.limit ?? PAGE_ROWS, PAGE_ROWS);
  const whole = withinLimit(await run({ limit, cursor: page }), bytes, ['errors', 'refused']);
  const next = whole.next === undefined ? undefined : encodeCursor({ page: whole.next });
  const reply = { ...whole, targets: whole.targets.filter(({ id }) => !rest || id > rest.after), next };
  if (sizeOf(reply) <= bytes) return reply;

  const byId = reply.targets.toSorted((one, other) => (one.id < other.id ? -1 : 1));
  const targets = fitting(byId, bytes - sizeOf({ ...reply, targets: [] }));
  if (targets.length === byId.length) return reply;
  return { ...reply, targets, next: encodeCursor({ page, rest: { limit, after: targets.at(-1)?.id } }) };
}

const LISTS = ['errors', 'refused', 'history', 'targets'] as const;

/** For an answer that cannot be asked for again: each list is cut to its share of the room, and an error says so. */
export function withinLimit(
  reply: Reply,
  bytes = REPLY_BYTES,
  lists: readonly (typeof LISTS)[number][] = LISTS,
): Reply {
  if (sizeOf(reply) <= bytes) return reply;
  const kept = { ...reply };
  const notes: Reply['errors'] = [];
  for (const list of lists) {
    const all: unknown[] = reply[list] ?? [];
    const some = fitting(all, bytes / LISTS.length);
    if (some.length === all.length) continue;
    Object.assign(kept, { [list]: some });
    const message = `The answer is too large for Lambda, and holds ${some.length} of its ${all.length} ${list}. Ask for less with "scope" or "limit".`;
    notes.push({ scope: '', message });
  }
  return { ...kept, errors: [...kept.errors, ...notes] };
}
