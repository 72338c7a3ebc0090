// What is read about a unit before it is warned, and again before it is ended.
import { type Heartbeat, heartbeatOf } from '../../model/heartbeat.ts';
import { fullName } from '../../model/target.ts';
import type { Answer, Question, SecondLook } from '../../policy/effects.ts';
import { everyoneIn, type Unit } from '../../policy/units.ts';
import { isEnded, patienceFor, PATIENT } from '../../policy/window.ts';
import { readSituation } from '../controls.ts';
import { isolated, owns, type Run } from '../engine.ts';
import { readItems } from '../leases.ts';
import { observe, reread, type Subject, readProtection } from '../observe.ts';
import { listRelatives, wholeRoster } from '../roster.ts';

export async function inspect(
  run: Run,
  asked: { unit: Unit; question: Question<'inspect'> }[],
): Promise<(Answer<'inspect'> | undefined)[]> {
  const inspected = await Promise.all(
    asked.map(({ unit, question }) =>
      isolated(run, unit.id, async () => {
        // A group comes with its roster. A lone target may still share a group that it is not ended with.
        const whole = unit.group ? unit : { ...unit, ...(await wholeRoster(run, unit)) };
        return question.protection ? withProtection(run, whole) : whole;
      }),
    ),
  );
  const { controls } = await readSituation(
    run,
    inspected.flatMap((unit) => (unit ? everyoneIn(unit) : [])),
  );
  return inspected.map((unit) => unit && { members: unit.members, linked: unit.linked, vetoes: unit.vetoes, controls });
}

export async function withProtection(run: Run, unit: Unit): Promise<Unit> {
  const all = (members: Heartbeat[] = []) => Promise.all(members.map((member) => readProtection(run, member)));
  const [members, linked] = await Promise.all([all(unit.members), all(unit.linked)]);
  return { ...unit, members, linked };
}

/** Re-reads tags and protection, and takes a fresh pair of samples: ten seconds of work vanish in a long average. */
export async function lookAgain(run: Run, unit: Unit, question: Question<'look'>): Promise<SecondLook> {
  const { members, whateverTheVerdict, resumed = [] } = question;
  const rest = await restOfTheGroups(run, unit, question);
  const answerFor = await reread(
    run,
    members.map(({ target }) => target),
  );
  const missing: SecondLook['missing'] = new Map();
  const listed = members.flatMap((previous) => {
    const answer = answerFor(previous.id);
    const isOurs = answer.state === 'present' && owns(run, answer.target);
    if (isOurs && answer.target.group?.id === unit.group?.id) return { target: answer.target, previous };
    const unsure = answer.state === 'cannot-tell';
    const why = unsure ? `could not be read again: ${answer.message}` : 'has ended, or has left its scope or group';
    missing.set(previous.id, { unsure, reason: `${fullName(previous.target)} ${why}` });
    return [];
  });

  const withProtectionOf = (subjects: Subject[]) =>
    Promise.all(subjects.map((subject) => readProtection(run, { ...subject, hostKey: subject.previous?.hostKey })));
  const [present, others] = await Promise.all([withProtectionOf(listed), withProtectionOf(rest)]);
  // The slow looks go first, so that the others' samples are seconds old when the action comes.
  const isSlow = ({ previous }: Subject) =>
    !whateverTheVerdict && (previous?.verdict === 'hung' || patienceFor(previous) === PATIENT);
  const [slow, relatives] = await Promise.all([
    observe(run, present.filter(isSlow), { pair: true, patience: PATIENT }),
    observe(run, others, { pair: true }),
  ]);
  const quick = present.filter((subject) => !isSlow(subject));
  const fresh = [...slow, ...(await observe(run, quick, { pair: true, patience: 1 }))];

  const underway = resumed.map(({ member }) => member.target);
  const tagsOf = await reread(run, underway);
  return {
    members: fresh,
    missing,
    // A static host is still listed once it has been stopped.
    relatives: relatives.flatMap((heartbeat) =>
      isEnded(heartbeat) ? [] : { heartbeat, owned: owns(run, heartbeat.target) },
    ),
    resumed: new Map(underway.map(({ id }) => [id, tagsOf(id)])),
    controls: (await readSituation(run, [...fresh, ...relatives])).controls,
  };
}

async function restOfTheGroups(run: Run, unit: Unit, { members, relativesExcept }: Question<'look'>) {
  if (unit.group?.pool || !relativesExcept) return [];
  const known = new Set([...relativesExcept, ...members.map(({ id }) => id)]);
  const rest = (await listRelatives(run, unit)).filter(({ id }) => !known.has(id));
  const stored = await readItems(run, rest);
  return rest.map((target) => ({ target, previous: heartbeatOf(stored.get(target.id)) }));
}
