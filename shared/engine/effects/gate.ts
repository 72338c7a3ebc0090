// The one way to a destructive call or a start, and the question of whether an action worked.
import { uniqueBy } from '../../model/collections.ts';
import { messageOf } from '../../model/errors.ts';
import type { OpenAction, OpenMember } from '../../model/heartbeat.ts';
import type { Confirmation, HookState, Order, Outcome, Started } from '../../model/provider.ts';
import type { Block, Json, Target } from '../../model/target.ts';
import { counted, digest } from '../../model/text.ts';
import type { Answer, GateRequest, GateResult, Notice, Question, Refusal, Standing } from '../../policy/effects.ts';
import { withProgress } from '../../policy/lifecycle.ts';
import {
  cautionBlocks,
  ownerBlocks,
  scopeBlocks,
  spend,
  uncountedHangBlocks,
  withEnd,
  withWake,
} from '../../policy/rules/objections.ts';
import { readSituation } from '../controls.ts';
import { answersOf, call, CALL_TIME, checkDuration, type Run, WRITE_TIME } from '../engine.ts';
import { type HeldUnit, save } from '../leases.ts';
import { unseen } from '../observe.ts';
import { audit } from './announce.ts';

function orderOf(open: OpenAction, members: OpenMember[]): Order {
  const whateverTheVerdict = open.forced === true || members.every(({ cause }) => cause === 'expired');
  return { id: open.id, members, startedAt: open.startedAt, whateverTheVerdict, progress: open.progress };
}

const hasTime = ({ scope, deadline }: Run) => deadline.leaving(WRITE_TIME).remaining >= scope.provider.timing.act;

/**
 * In order: mode, pause, protect, hold, breaker, budget; the audit entry; `acting`, written on condition of the lease;
 * and the call, only if the lease outlasts it.
 */
async function gate(
  run: Run,
  unit: HeldUnit,
  request: GateRequest,
  record: () => Promise<void>,
): Promise<Refusal | undefined> {
  const { acting, about } = request;
  const blocks = await objections(run, about);
  if (blocks.length > 0) return { state: 'blocked', blocks };
  if (!hasTime(run)) return { state: 'late', recorded: false };
  const isReap = about.every(({ cause }) => cause === 'reap');
  const overBudget = isReap ? undefined : await pay(run, acting.open.id, unit.group?.pool ? 1 : about.length);
  if (overBudget) return { state: 'blocked', blocks: [overBudget] };

  await record();
  await save(run, { ...unit, decision: acting }, 'keep');
  return hasTime(run) ? undefined : { state: 'late', recorded: true };
}

export async function runHooks(run: Run, unit: HeldUnit, request: GateRequest): Promise<Answer<'hook'>> {
  const { acting, members, about, by } = request;
  const { provider, beforeStop } = run.scope;
  const unstarted = new Set(members.flatMap(({ target, hook }) => (hook?.startedAt === undefined ? target.id : [])));
  const starting = about.filter(({ target }) => unstarted.has(target.id));
  const refusal = await gate(run, unit, request, () => audit(run, 'hook-started', acting.open.id, starting, by));
  if (refusal) return refusal;

  const stateOf = async (member: OpenMember): Promise<HookState> => {
    const runHook = provider.runHook?.bind(provider);
    // It has been taken out of the config since the action began.
    if (!beforeStop || !runHook) return { state: 'finished' };
    const id = digest(acting.open.id, member.target.id);
    const hook = { ...beforeStop, id, member, mayStart: unstarted.has(member.target.id) };
    return call(run, 'beforeStop', (deadline) => runHook(hook, deadline), provider.timing.observe).catch(
      (error: unknown) => ({ state: 'cannot-tell', message: messageOf(error) }),
    );
  };
  const states = new Map(
    await Promise.all(members.map(async (each) => [each.target.id, await stateOf(each)] as const)),
  );
  // A look that ran out of time would start the window anew, and the hook with it.
  const mayGoOn = run.deadline.remaining > checkDuration(provider) / 2;
  return { state: 'called', outcomeOf: (id) => states.get(id) ?? { state: 'running' }, mayGoOn };
}

export async function act(run: Run, unit: HeldUnit, request: GateRequest): Promise<GateResult<Outcome>> {
  const { scope, deadline } = run;
  const { acting, members, about, by } = request;
  const { open } = acting;
  const refusal = await gate(run, unit, request, async () => {
    await audit(run, open.attempts === 1 ? 'acted' : 'retried', `${open.id} ${open.attempts}`, about, by);
    // Lets a later check tell that an orchestrator is replacing what we end.
    await updateFleets(run, members, (fleet) => withEnd(fleet, open.startedAt));
  });
  if (refusal) return refusal;

  let progress: Json;
  const saveProgress = (latest: Json) => {
    progress = latest;
    return save(run, { ...unit, decision: withProgress(acting, progress) }, 'keep');
  };
  const callDeadline = deadline.atMost(scope.provider.timing.act);
  const outer = deadline.atMost(scope.provider.timing.act + WRITE_TIME / 3);
  const outcomeOf = await answersOf(
    outer.run('the call', () => scope.provider.act(orderOf(open, members), callDeadline, saveProgress)),
    (message): Outcome => ({ state: 'failed', message }),
  );
  return { state: 'called', progress, outcomeOf };
}

async function objections(run: Run, about: Notice[]): Promise<Block[]> {
  const situation = await readSituation(run, about);
  const blocks = [
    ...scopeBlocks(situation),
    ...about.flatMap(({ target }) => ownerBlocks(target, situation)),
    ...about.flatMap(({ cause, seen }) =>
      seen ? [...cautionBlocks(seen, cause, situation), ...uncountedHangBlocks(seen, cause, situation)] : [],
    ),
  ];
  return uniqueBy(blocks, ({ code }) => code);
}

async function pay({ engine, scope, deadline }: Run, id: string, cost: number): Promise<Block | undefined> {
  const limit = scope.policy.maxActionsPerHour;
  const at = deadline.clock.now();
  const budget = await engine.store.update(
    'budget',
    scope.name,
    (current) => {
      const spent = spend(current?.spent ?? [], { id, at, cost }, limit);
      return spent && { spent };
    },
    deadline,
  );
  if (budget?.spent.some((paid) => paid.id === id && paid.at >= at && paid.cost >= cost)) return undefined;
  return {
    code: 'budget',
    message: `scope ${scope.name} may take only ${counted(limit, 'action')} an hour (maxActionsPerHour)`,
  };
}

async function updateFleets({ engine, deadline }: Run, members: { target: Target }[], change: typeof withWake) {
  const fleetIds = new Set(members.flatMap(({ target }) => target.fleet?.id ?? []));
  await Promise.all([...fleetIds].map((id) => engine.store.update('fleet', id, change, deadline)));
}

export async function confirm(run: Run, _unit: HeldUnit, { open, members }: Question<'confirm'>): Promise<Standing[]> {
  const { provider } = run.scope;
  const allowed = Math.max(CALL_TIME, provider.timing.observe);
  const answerFor = await answersOf(
    call(run, 'confirming', (by) => provider.confirm(orderOf(open, members), by), allowed),
    (message): Confirmation => ({ state: 'cannot-tell', message }),
  );
  return members.map((member) => ({
    ...answerFor(member.target.id),
    member,
    inScope: provider.matches(member.target),
  }));
}

/** It keeps the gate's order: the audit entry, the fenced write, the call. */
export async function start(run: Run, unit: HeldUnit, question: Question<'start'>): Promise<Answer<'start'>> {
  const { members, about, episode, by } = question;
  const { provider } = run.scope;
  const targets = members.map(({ target }) => target);
  await audit(run, 'waking', episode, about, by);
  await updateFleets(run, members, withWake);
  // The stop may have been closed only just now. Should this run die, no later check may find it open.
  await save(run, unit, 'keep');
  if (!hasTime(run)) throw new Error('too little time was left');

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
