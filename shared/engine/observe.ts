import { messageOf } from '../model/errors.ts';
import type { Heartbeat } from '../model/heartbeat.ts';
import type { Assessment, NoObservation, Observation } from '../model/observation.ts';
import type { Look, Reread } from '../model/provider.ts';
import { fullName, type Target } from '../model/target.ts';
import { advance, type Sighting } from '../policy/heartbeat.ts';
import { isEnded, longestGap, needsPair, ofSameLife, patienceFor, PATIENT, pinnedKey } from '../policy/window.ts';
import { CALL_TIME, type Run, WRITE_TIME } from './engine.ts';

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
  const looksAt = (some: Subject[], always: boolean) =>
    some.map(({ target, previous }): Look => ({
      target,
      pair: always || needsPair(previous, target, run.scope, startedAt),
      patience: patience ?? patienceFor(previous),
      hostKey: pinnedKey(previous, target),
    }));
  const sightAll = async (some: Subject[], always: boolean) => {
    const observations = await lookAt(run, looksAt(some, always));
    return new Map(some.map((subject) => [subject, sight(run, subject, observations, startedAt)]));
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

/** The heartbeat of a target that could not even be looked at. */
export function unseen(
  run: Run,
  { target, previous }: Subject,
  message: string,
  cause = 'the provider could not be asked',
): Heartbeat {
  const now = run.deadline.clock.now();
  const observations = new Map([[target.id, noObservation(cause, message)]]);
  return advance(previous, sight(run, { target, previous }, observations, now), run.scope);
}

/** Fresh tags and state for each target, by id. */
export async function reread(run: Run, targets: Target[]): Promise<(target: Target) => Reread> {
  let message = 'the provider gave no answer for it';
  let answers = new Map<string, Reread>();
  try {
    if (targets.length > 0)
      answers = await call(run, 'reading it again', (by) => run.scope.provider.reread(targets, by));
  } catch (error) {
    message = messageOf(error);
  }
  return ({ id }) => answers.get(id) ?? { state: 'cannot-tell', message };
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

/** One provider call, which settles in time even if the provider does not keep its word. */
export function call<T>(
  run: Run,
  what: string,
  work: (deadline: Run['deadline']) => Promise<T>,
  allowed = CALL_TIME,
): Promise<T> {
  const outer = run.deadline.leaving(WRITE_TIME).atMost(allowed + WRITE_TIME);
  // The provider's own deadline falls first, so that its more telling error wins.
  return outer.run(what, () => work(outer.leaving(WRITE_TIME / 3)));
}

async function lookAt(run: Run, looks: Look[]): Promise<Map<string, Observation>> {
  if (looks.length === 0) return new Map();
  try {
    return await call(run, 'the look', (by) => run.scope.provider.observe(looks, by), Infinity);
  } catch (error) {
    return new Map(looks.map(({ target }) => [target.id, noObservation('the look failed', messageOf(error))]));
  }
}

function noObservation(cause: string, message: string): Observation {
  return { kind: 'none', cause, message };
}

function sight(run: Run, subject: Subject, observations: Map<string, Observation>, startedAt: number): Sighting {
  const { target } = subject;
  const observation = observations.get(target.id) ?? noObservation('the look failed', 'the provider did not report it');
  const now = run.deadline.clock.now();
  const previous = ofSameLife(subject.previous, target)?.evidence;
  const lastLookFailed = previous?.at !== subject.previous?.observedAt;
  const afterGap = previous && (lastLookFailed || startedAt - previous.at > longestGap(run.scope));
  if (isNone(observation)) {
    const assessment: Assessment = { verdict: 'unknown', cause: observation.cause, reasons: [observation.message] };
    return { target, assessment, startedAt, endedAt: now };
  }
  const assessment = run.scope.provider.assess(observation, {
    target,
    policy: run.scope.policy,
    now,
    previous,
    afterGap,
  });
  return { target, assessment, startedAt, endedAt: now, hostKey: observation.hostKey };
}

const isNone = (observation: Observation): observation is NoObservation => observation.kind === 'none';
