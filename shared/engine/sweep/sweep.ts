import { z } from 'zod';
import { groupBy, uniqueBy } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import type { Queue } from '../../model/job.ts';
import type { Target } from '../../model/target.ts';
import { type Instant, MINUTE } from '../../model/time.ts';
import {
  BATCH_SIZE,
  call,
  checkDuration,
  type Engine,
  isClaimedEarlier,
  isolated,
  reportError,
  type Run,
  type ScopeError,
  startRun,
} from '../engine.ts';
import { checkJobs, groupJobs } from '../jobs.ts';
import { readItems } from '../leases.ts';
import { review } from './review.ts';
import type { Prices } from './trouble-tally.ts';

/** Targets are sorted and handed out this many at a time, which keeps memory flat. */
const SLICE_SIZE = 2000;
/** Past this many, the review tells what was not listed by its age alone. */
const REMEMBERED_IDS = 20_000;
const REVIEW_TIME = 2 * MINUTE;
const PAGE_TIME = MINUTE;

/** Where a sweep that outgrew one invocation goes on. */
export const SweepCursor = z.object({
  startedAt: z.number(),
  scopes: z.record(
    z.string(),
    z.object({ cursor: z.string().optional(), listed: z.number(), errors: z.array(z.string()) }),
  ),
});
export type SweepCursor = z.infer<typeof SweepCursor>;

export interface SweepResult {
  errors: ScopeError[];
  refused: { scope: string; message: string }[];
  /** By scope, over all invocations of this sweep so far. */
  listed: Record<string, number>;
  /** Scopes that see none of the targets they once saw, or list nothing: by a failure, from the start, or as all have left. */
  blindScopes: string[];
  next?: SweepCursor;
}

/** Lists every scope and hands out checks, then reviews the heartbeats. Never rejects. */
export async function sweep(
  engine: Engine,
  queue: Queue,
  deadline: Deadline,
  from?: SweepCursor,
  prices?: Prices,
): Promise<SweepResult> {
  const startedAt = from?.startedAt ?? deadline.clock.now();
  const listingDeadline = deadline.leaving(Math.min(REVIEW_TIME, deadline.remaining / 4));
  const sweeps = await Promise.all(
    engine.scopes.map((scope) => sweepScope(startRun(engine, scope, listingDeadline), queue, from?.scopes[scope.name])),
  );
  const isListed = sweeps.every(({ cursor }) => cursor === undefined);
  const reviews = sweeps.map((each) => ({ ...each, run: { ...each.run, deadline } }));
  const blindScopes = isListed ? await review(engine, reviews, queue, startedAt, deadline, prices) : [];
  const byScope = <T>(pick: (each: (typeof sweeps)[number]) => T) =>
    Object.fromEntries(sweeps.map((each) => [each.run.scope.name, pick(each)]));
  return {
    errors: sweeps.flatMap(({ run }) => run.errors),
    refused: sweeps.flatMap(({ run, refused }) => refused.map((message) => ({ scope: run.scope.name, message }))),
    listed: byScope(({ listed }) => listed),
    blindScopes,
    next: isListed
      ? undefined
      : {
          startedAt,
          scopes: byScope(({ cursor, listed, listingErrors }) => ({ cursor, listed, errors: listingErrors })),
        },
  };
}

async function sweepScope(run: Run, queue: Queue, from: SweepCursor['scopes'][string] | undefined) {
  let { cursor, listed = 0 } = from ?? {};
  let handedOut = from ? undefined : new Set<string>();
  const refused: string[] = [];
  let isDone = from !== undefined && cursor === undefined;
  while (!isDone) {
    const issuedAt = run.deadline.clock.now();
    const slice = await listSlice(run, cursor, SLICE_SIZE);
    await isolated(run, 'handing out checks', () => handOut(run, queue, slice.targets, issuedAt));
    refused.push(...slice.refused);
    cursor = slice.cursor;
    listed += slice.targets.length;
    if (listed > REMEMBERED_IDS) handedOut = undefined;
    for (const { id, group } of slice.targets) handedOut?.add(id).add(group?.id ?? id);
    isDone = cursor === undefined || run.deadline.remaining <= PAGE_TIME;
  }
  const listingErrors = [...(from?.errors ?? []), ...run.errors.map(({ message }) => message)].slice(0, BATCH_SIZE);
  return { run, cursor, listed, handedOut, listingErrors, refused };
}

async function handOut(run: Run, queue: Queue, targets: Target[], issuedAt: Instant) {
  if (targets.length === 0) return;
  const { scope, deadline } = run;
  const stored = await readItems(run, targets);
  const lastLook = ({ id }: Target) => stored.get(id)?.observedAt ?? 0;
  const oldestFirst = targets.toSorted((one, other) => lastLook(one) - lastLook(other));
  await queue.send(checkJobs(oldestFirst, { scope: scope.name, issuedAt }), deadline);

  const groups = [...groupBy(targets, ({ group }) => group?.id).values()].flatMap((members) => {
    const [{ group }] = members;
    return group ? [{ group, members: members.map(({ id }) => id) }] : [];
  });
  await queue.send(groupJobs(groups, { scope: scope.name, issuedAt }), deadline, checkDuration(scope.provider));
}

interface Slice {
  targets: Target[];
  refused: string[];
  /** Where the listing goes on. Absent once it has ended or failed. */
  cursor?: string;
}

/** Lists pages until there are enough targets or time runs short. A failure is reported and keeps what came before it. */
export async function listSlice(run: Run, from: string | undefined, enough: number): Promise<Slice> {
  const { engine, scope } = run;
  const targets: Target[] = [];
  const refused: string[] = [];
  let cursor = from;
  try {
    do {
      const at = cursor;
      const page = await call(run, 'the listing', (by) => scope.provider.list(at, by), PAGE_TIME);
      for (const target of page.targets) if (!isClaimedEarlier(engine, scope, target)) targets.push(target);
      refused.push(...(page.refused ?? []));
      for (const message of page.errors ?? []) reportError(run, message);
      cursor = page.cursor;
    } while (cursor !== undefined && targets.length < enough && run.deadline.remaining > PAGE_TIME);
  } catch (error) {
    reportError(run, messageOf(error));
    cursor = undefined;
  }
  for (const message of refused) engine.log.warn(message, { scope: scope.name });
  return { targets: uniqueBy(targets, ({ id }) => id), refused, cursor };
}
