// Asking again, and not asking again. Libraries for either keep time by themselves, and ours comes with the deadline.
import type { Deadline } from '../model/deadline.ts';
import type { Duration, Instant } from '../model/time.ts';

/** Throws the last error once `pauseAfter` gives no pause, or one that the deadline has no room for. */
export async function retrying<T>(
  deadline: Deadline,
  attempt: () => Promise<T>,
  pauseAfter: (error: unknown, tries: number) => Duration | undefined,
): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await attempt();
    } catch (error) {
      const pause = pauseAfter(error, tries);
      if (pause === undefined || pause >= deadline.remaining) throw error;
      if (pause > 0) await deadline.sleep(pause);
    }
  }
}

/** Callers share one question, and then its answer for as long as `keptFor` says. */
export function keepingAnswer<T>(
  ask: (deadline: Deadline) => Promise<T>,
  keptFor: (answer: T, now: Instant) => Duration,
  failureKeptFor: Duration = 0,
): (deadline: Deadline) => Promise<T> {
  let kept: { answer: Promise<T>; until: Instant } | undefined;
  return (deadline) => {
    const { clock } = deadline;
    if (kept && clock.now() < kept.until) return kept.answer;
    const entry = (kept = { answer: ask(deadline), until: deadline.at });
    entry.answer.then(
      (answer) => (entry.until = clock.now() + keptFor(answer, clock.now())),
      () => (entry.until = clock.now() + (deadline.expired ? 0 : failureKeptFor)),
    );
    return entry.answer;
  };
}
