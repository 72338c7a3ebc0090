import pLimit from 'p-limit';
import { chunks } from '../model/collections.ts';
import type { Deadline } from '../model/deadline.ts';
import type { Heartbeat } from '../model/heartbeat.ts';
import { type CheckJob, type GroupJob, type Job, LONGEST_DELAY, type Queue } from '../model/job.ts';
import type { Target } from '../model/target.ts';
import { SECOND } from '../model/time.ts';
import { checkGroups, checkTargets } from './check.ts';
import { BATCH_SIZE, checkDuration, type Engine, isolated, type Run, type ScopeError, startRun } from './engine.ts';
import { wakeForWorkingHours } from './requests.ts';

export function checkJobs(targets: Target[], about: Omit<CheckJob, 'type' | 'targets'>): Job[] {
  return chunks(targets, BATCH_SIZE).map((batch) => ({ type: 'check', ...about, targets: batch }));
}

export function groupJobs(groups: GroupJob['groups'], about: Omit<GroupJob, 'type' | 'groups'>): Job[] {
  return chunks(groups, BATCH_SIZE).map((batch) => ({ type: 'groups', ...about, groups: batch }));
}

/** Runs one job within its own check's deadline. Never rejects. */
export async function runJob(engine: Engine, job: Job, queue: Queue, deadline: Deadline): Promise<ScopeError[]> {
  const scope = engine.scopes.find(({ name }) => name === job.scope);
  if (!scope) {
    engine.log.warn('a check for a scope that is no longer configured was dropped', { scope: job.scope });
    return [];
  }
  const run = startRun(engine, scope, deadline.atMost(checkDuration(scope.provider)));
  await isolated(run, 'the check', async () => {
    if (job.type === 'groups') return checkGroups(run, job);
    if (job.type === 'wake') return wakeForWorkingHours(run, job);
    const heartbeats = await checkTargets(run, job);
    if (job.fromEvent) await Promise.all(heartbeats.map((heartbeat) => followUp(run, heartbeat, queue)));
  });
  return run.errors;
}

async function followUp(run: Run, { target, decision, observedAt }: Heartbeat, queue: Queue): Promise<void> {
  const now = run.deadline.clock.now();
  // By the time of the look: a window that has run out since then still needs its check.
  const waiting = decision.intents?.find(
    ({ cause, dueAt }) => (cause === 'pending' || cause === 'orphaned') && dueAt > observedAt,
  );
  if (!waiting) return;
  const delay = Math.min(Math.max(0, waiting.dueAt - now) + SECOND, LONGEST_DELAY);
  // Follow-ups for the same moment carry the same time, so the first to run makes the others stale.
  const about = { scope: run.scope.name, issuedAt: now + delay - SECOND, reread: true, fromEvent: true };
  await queue.send(checkJobs([target], about), run.deadline, delay);
}

/** A batch waits for its slowest target, so many must be under way for stalls to overlap. */
export const BATCHES_AT_ONCE = 20;

/** Runs jobs in this process, and has run them when `send` resolves. */
export class LocalQueue implements Queue {
  readonly errors: ScopeError[] = [];
  readonly #engine: Engine;
  readonly #onJob: ((job: Job, state: 'queued' | 'done') => void) | undefined;
  // One for each scope, so that a slow scope does not starve the others.
  readonly #limits = new Map<string, ReturnType<typeof pLimit>>();

  constructor(engine: Engine, onJob?: (job: Job, state: 'queued' | 'done') => void) {
    this.#engine = engine;
    this.#onJob = onJob;
  }

  async send(jobs: Job[], deadline: Deadline): Promise<void> {
    await Promise.all(
      jobs.map(async (job) => {
        this.#onJob?.(job, 'queued');
        const limit = this.#limits.get(job.scope) ?? pLimit(BATCHES_AT_ONCE);
        this.#limits.set(job.scope, limit);
        this.errors.push(...(await limit(() => runJob(this.#engine, job, this, deadline))));
        this.#onJob?.(job, 'done');
      }),
    );
  }
}
