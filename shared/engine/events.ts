import type { Deadline } from '../model/deadline.ts';
import type { CheckJob, Queue } from '../model/job.ts';
import type { Hint } from '../model/provider.ts';
import { SECOND } from '../model/time.ts';
import { call, type Engine, isolated, owns, type ScopeError, startRun } from './engine.ts';

/** One target gets a check at most this often, however many events speak of it. */
const SPACING = 3 * SECOND;

/** An event decides nothing: it only prompts a fresh look at the target that it names. */
export async function checkHinted(engine: Engine, hint: Hint, queue: Queue, deadline: Deadline): Promise<ScopeError[]> {
  const fields = Object.keys(hint).sort();
  const key = `event ${fields.flatMap((field) => hint[field] ?? []).join('/')}`;
  const now = deadline.clock.now();
  let checkAt: number | undefined;
  await engine.store.update(
    'stamp',
    key,
    (last) => {
      // A check that is still to come will see what this event is about.
      if (last && last.at > now && last.at <= now + SPACING) {
        if (last.at !== checkAt) checkAt = undefined;
        return undefined;
      }
      checkAt = last && now - last.at < SPACING && last.at <= now ? last.at + SPACING : now;
      return { at: checkAt };
    },
    deadline,
  );
  if (checkAt === undefined) return [];
  const issuedAt = checkAt;

  const runs = engine.scopes.map((scope) => startRun(engine, scope, deadline));
  await Promise.all(
    runs.map((run) =>
      isolated(run, 'following an event', async () => {
        const { provider, name } = run.scope;
        const locate = provider.locate?.bind(provider);
        if (!locate) return;
        const targets = (await call(run, 'finding its target', (by) => locate(hint, by))).filter((target) =>
          owns(run, target),
        );
        const job: CheckJob = { type: 'check', scope: name, issuedAt, targets, reread: true, fromEvent: true };
        if (targets.length > 0) await queue.send([job], deadline, issuedAt - now);
      }),
    ),
  );
  return runs.flatMap(({ errors }) => errors);
}
