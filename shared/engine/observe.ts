import { messageOf } from '../model/errors.ts';
import type { Heartbeat } from '../model/heartbeat.ts';
import type { Assessment, NoObservation, Observation } from '../model/observation.ts';
import type { Look, Reread } from '../model/provider.ts';
import { fullName, type Target } from '../model/target.ts';
import { advance, type Sighting } from '../policy/heartbeat.ts';
import { isEnded, longestGap, needsPair, ofSameLife, patienceFor, PATIENT, pinnedKey } from '../policy/window.ts';
import { answersOf, call, checkDuration, type Run } from './engine.ts';

export interface Subject {
  target: Target;
  previous: Heartbeat | undefined;
}

/** Looks at each target and gives its next heartbeat, in order. A look that fails is an `unknown` verdict. */
export async function observe(
  run: Run,
  subjects: Subject[],
  { pair = false, patience }: { pair?: boolean; patience?: number } = {},
): Promise<Heartbeat[]> {
  const startedAt = run.deadline.clock.now();
  const sightAll = async (some: Subject[], always: boolean) => {
    const looks = some.map(({ target, previous }): Look => ({
      target,
      pair: always || needsPair(previous, target, run.scope, startedAt),
      patience: patience ?? patienceFor(previous),
      hostKey: pinnedKey(previous, target),
    }));
    const observationOf = await answersOf(
      looks.length > 0 && call(run, 'the look', (by) => run.scope.provider.observe(looks, by), Infinity),
      (message): Observation => ({ kind: 'none', cause: 'the look failed', message }),
    );
    return new Map(some.map((subject) => [subject, sight(run, subject, observationOf(subject.target.id), startedAt)]));
  };
  const first = await sightAll(subjects, pair);
  const undecided = subjects.filter((subject) => first.get(subject)?.assessment.wantsPair);
  return [...new Map([...first, ...(await sightAll(undecided, true))])].map(([subject, sighting]) => {
    const isPatient = (patience ?? patienceFor(subject.previous)) === PATIENT;
    const heartbeat = advance(subject.previous, { ...sighting, isPatient }, run.scope);
    const { verdict, reasons } = heartbeat;
    if ((verdict === 'hung' || verdict === 'unknown') && !isEnded(heartbeat)) {
      run.engine.log.warn(`${fullName(subject.target)} is ${verdict}: ${reasons.join('; ')}`, {
        scope: run.scope.name,
      });
    }
    return heartbeat;
  });
}

/** For a command, whose own deadline is long: a fresh pair of samples, in the time that a check would have. */
export function observeAfresh(run: Run, subjects: Subject[]): Promise<Heartbeat[]> {
  return observe({ ...run, deadline: run.deadline.atMost(checkDuration(run.scope.provider)) }, subjects, {
    pair: true,
  });
}

/** The heartbeat of a target that could not even be looked at. */
export function unseen(
  run: Run,
  { target, previous }: Subject,
  message: string,
  cause = 'the provider could not be asked',
): Heartbeat {
  const now = run.deadline.clock.now();
  return advance(previous, { target, assessment: unknown(cause, message), startedAt: now, endedAt: now }, run.scope);
}

/** Fresh tags and state for each target, by id. */
export function reread(run: Run, targets: Target[]): Promise<(id: string) => Reread> {
  return answersOf(
    targets.length > 0 && call(run, 'reading it again', (by) => run.scope.provider.reread(targets, by)),
    (message): Reread => ({ state: 'cannot-tell', message }),
  );
}

/** Completes the target with what is too costly to ask in a listing. */
export async function readProtection<T extends { target: Target; hostKey?: string }>(run: Run, holder: T): Promise<T> {
  const { provider } = run.scope;
  const ask = provider.readProtection?.bind(provider);
  if (!ask) return holder;
  return {
    ...holder,
    target: await call(run, 'reading its protection', (by) => ask(holder.target, by, holder.hostKey)),
  };
}

function sight(run: Run, subject: Subject, observation: Observation, startedAt: number): Sighting {
  const { target } = subject;
  const { provider, policy } = run.scope;
  const now = run.deadline.clock.now();
  const failed = (cause: string, why: string) => ({ target, assessment: unknown(cause, why), startedAt, endedAt: now });
  if (isNone(observation)) return failed(observation.cause, observation.message);
  const previous = ofSameLife(subject.previous, target)?.evidence;
  const lastLookFailed = previous?.at !== subject.previous?.observedAt;
  const afterGap = previous && (lastLookFailed || startedAt - previous.at > longestGap(run.scope));
  try {
    const assessment = provider.assess(observation, { target, policy, now, previous, afterGap });
    return { target, assessment, startedAt, endedAt: now, hostKey: observation.hostKey };
  } catch (error) {
    // Or one odd answer would keep the rest of its batch from ever being checked.
    return failed('its answer could not be judged', messageOf(error));
  }
}

const unknown = (cause: string, why: string): Assessment => ({ verdict: 'unknown', cause, reasons: [why] });

const isNone = (observation: Observation): observation is NoObservation => observation.kind === 'none';
