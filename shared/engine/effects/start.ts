// The one way to start a machine. It keeps the gate's order: the mode, the audit entry, the fenced write, the call.
import type { Started } from '../../model/provider.ts';
import type { Answer, Question } from '../../policy/effects.ts';
import { withWake } from '../../policy/rules/objections.ts';
import { answersOf, call, type Run, WRITE_TIME } from '../engine.ts';
import { type HeldUnit, save } from '../leases.ts';
import { unseen } from '../observe.ts';
import { audit } from './announce.ts';

export async function start(run: Run, unit: HeldUnit, question: Question<'start'>): Promise<Answer<'start'>> {
  const { members, about, episode, by } = question;
  const { engine, scope, deadline } = run;
  const { provider } = scope;
  const targets = members.map(({ target }) => target);
  await audit(run, 'waking', episode, about, by);
  const fleetIds = new Set(targets.flatMap(({ fleet }) => fleet?.id ?? []));
  await Promise.all([...fleetIds].map((id) => engine.store.update('fleet', id, withWake, deadline)));
  // The stop may have been closed only just now. Should this run die, no later check may find it open.
  await save(run, unit, 'keep');
  if (deadline.leaving(WRITE_TIME).remaining < provider.timing.act) throw new Error('too little time was left');

  const outcomeOf = await answersOf(
    call(run, 'starting it', async (within) => provider.start?.(targets, within), provider.timing.act),
    (message): Started => ({ state: 'failed', message }),
  );
  return members.map((previous) => ({
    outcome: outcomeOf(previous.id),
    stopped: previous,
    woken: unseen(run, { target: previous.target, previous }, 'it is starting', 'starting'),
  }));
}
