// Runs the lifecycle: carries out its effects, and feeds it the answers to its questions. It decides nothing.
import { groupBy } from '../model/collections.ts';
import { fullName } from '../model/target.ts';
import type { Answer, Answered, Effect, Event, Question, QuestionType } from '../policy/effects.ts';
import { type State, step } from '../policy/lifecycle.ts';
import { NO_CONTROLS } from '../policy/rules/objections.ts';
import { announce, audit, sendOutbox, tellTerminals, warn } from './effects/announce.ts';
import { act, confirm, runHooks, start } from './effects/gate.ts';
import { inspect, lookAgain } from './effects/look.ts';
import { isolated, reportError, type Run } from './engine.ts';
import { type HeldUnit, save, storeMembers } from './leases.ts';

type Held = State & HeldUnit;

interface Asking<Type extends QuestionType> {
  unit: Held;
  question: Question<Type>;
}

/** Answers in the order of the questions. A missing answer has been reported, and leaves its unit for the next sweep. */
type Answerer<Type extends QuestionType> = (run: Run, asked: Asking<Type>[]) => Promise<(Answer<Type> | undefined)[]>;

const singly =
  <Type extends QuestionType>(
    answer: (run: Run, unit: Held, question: Question<Type>) => Promise<Answer<Type>>,
  ): Answerer<Type> =>
  (run, asked) =>
    Promise.all(asked.map(({ unit, question }) => answer(run, unit, question)));

const ANSWERERS: { [Type in QuestionType]: Answerer<Type> } = {
  inspect,
  warn,
  look: singly<'look'>(lookAgain),
  hook: singly<'hook'>(runHooks),
  call: singly<'call'>(act),
  start: singly<'start'>(start),
  confirm: singly<'confirm'>(confirm),
  close: singly<'close'>((run, unit, { members }) => storeMembers(run, unit, members)),
};

/** One read of the holds, and one message, serve all the units that ask together. */
const SHARED = new Set<QuestionType>(['inspect', 'warn']);

/** Takes each unit as far as it can go, then stores it, which releases its lease. */
export async function drive(run: Run, units: HeldUnit[], event: Event = { type: 'observed' }): Promise<State[]> {
  const first = (unit: HeldUnit) => ({ unit: { ...unit, rules: run.scope, controls: NO_CONTROLS, now: 0 }, event });
  const states = await advance(run, units.map(first));
  await sendOutbox(run);
  return states;
}

async function advance(run: Run, turns: { unit: Held; event?: Event }[]): Promise<State[]> {
  const moves = await Promise.all(
    turns.map(({ unit, event }) =>
      event ? takeStep(run, unit, event) : Promise.resolve({ unit, question: undefined }),
    ),
  );
  const asking = moves.flatMap(({ unit, question }) => (question ? { unit, question } : []));
  const cohorts = groupBy(asking, ({ unit, question: { type } }) => (SHARED.has(type) ? type : unit));
  const finished = await Promise.all([
    ...moves.filter(({ question }) => !question).map(({ unit }) => finish(run, unit)),
    ...[...cohorts.values()].map(async (cohort) => advance(run, await answerAll(run, cohort))),
  ]);
  return finished.flat();
}

async function takeStep(run: Run, before: Held, event: Event): Promise<{ unit: Held; question?: Question }> {
  const { state, effects, question } = step({ ...before, now: run.deadline.clock.now() }, event);
  const unit = { ...before, ...state };
  const isDone = await isolated(run, nameOf(unit), async () => {
    for (const effect of effects) await carryOut(run, unit, effect);
    return true;
  });
  if (isDone) return { unit, question };
  // What was seen stays true, and so does a call that was made. Any other step is taken again by the next check.
  const wasCalled = (event.type === 'call' || event.type === 'hook') && event.answer.state === 'called';
  return {
    unit: wasCalled && unit.decision.open ? unit : { ...unit, decision: wasCalled ? event.acting : before.decision },
  };
}

async function answerAll<Type extends QuestionType>(run: Run, cohort: [Asking<Type>, ...Asking<Type>[]]) {
  const [first] = cohort;
  const answerer: Answerer<Type> = ANSWERERS[first.question.type];
  const answers = await isolated(run, nameOf(first.unit), () => answerer(run, cohort));
  return cohort.map(({ unit, question }, index) => {
    const answer = answers?.[index];
    return { unit, event: answer && ({ ...question, answer } as unknown as Answered) };
  });
}

async function carryOut(run: Run, unit: Held, effect: Effect): Promise<void> {
  switch (effect.type) {
    case 'audit':
      return audit(run, effect.event, effect.episode, effect.about, effect.by);
    case 'tell-terminals':
      return tellTerminals(run, effect.about, effect.actAt);
    case 'store-members':
      await storeMembers(run, unit, effect.members);
      break;
    case 'announce':
      announce(run, effect.step, effect.about);
      break;
    case 'log':
      run.engine.log.warn(`${nameOf(unit)} ${effect.message}`, { scope: run.scope.name });
      break;
    case 'error':
      reportError(run, effect.message);
  }
}

async function finish(run: Run, unit: Held): Promise<State> {
  await isolated(run, nameOf(unit), () => save(run, unit, 'release'));
  return unit;
}

function nameOf(unit: HeldUnit): string {
  return fullName(unit.group ?? unit.members[0]?.target ?? { name: unit.id });
}
