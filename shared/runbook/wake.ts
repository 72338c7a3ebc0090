import { call, CALL_TIME, checkDuration, isolated, reportError, type Run } from '../engine/engine.ts';
import { readItems } from '../engine/leases.ts';
import { reread } from '../engine/observe.ts';
import { wake } from '../engine/requests.ts';
import { storedMembers } from '../engine/roster.ts';
import { groupBy, uniqueBy } from '../model/collections.ts';
import type { Deadline } from '../model/deadline.ts';
import { messageOf } from '../model/errors.ts';
import type { Heartbeat } from '../model/heartbeat.ts';
import { fullName, type Target } from '../model/target.ts';
import { digest } from '../model/text.ts';
import { type Duration, formatDuration, SECOND } from '../model/time.ts';
import { TRAITS } from '../policy/kinds.ts';
import { dueByExpiry } from '../policy/rules/reasons.ts';
import { isBooting, stoppedAt } from '../policy/stopped.ts';
import { isEnded, pinnedKey } from '../policy/window.ts';
import { eachStored, find, type Found, runFor } from './find.ts';
import type { Answer, CommandContext } from './installation.ts';
import { viewsOf } from './views.ts';

const POLL = 3 * SECOND;

interface WakeArguments {
  target: string;
  wait?: boolean;
  timeout: Duration;
  by?: string;
  reason?: string;
}

export async function wakeCommand(context: CommandContext, args: WakeArguments): Promise<Answer> {
  const found = await find(context, args.target, 'stopped');
  const run = await runFor(context, found);
  const { provider } = run.scope;
  const [named] = found.targets;
  if (!provider.start) {
    const why = TRAITS[named.kind].static
      ? 'it is a static host, and no API stands behind it. Switch it on yourself'
      : `lastcall cannot start a ${provider.key} ${named.kind}`;
    return { errors: [{ scope: found.scope, message: `${fullName(found)} cannot be woken: ${why}.` }] };
  }

  const patience = context.deadline.leaving(checkDuration(provider) + CALL_TIME).atMost(args.timeout);
  const targets = await withTheirGroups(context, found);
  const units = [...groupBy(targets, ({ id, group }) => group?.id ?? id).values()];
  const woken = (await Promise.all(units.map((unit) => wakeUnit(run, unit, args, patience)))).flat();
  const heartbeats = await storedMembers(run, targets);
  const expected = found.group ? heartbeats.filter((each) => !isEnded(each)).map(({ target }) => target) : [named];
  const awaited = uniqueBy([...woken, ...expected], ({ id }) => id);
  const isBootingNow = woken.length > 0 || heartbeats.some((each) => !isEnded(each) && isBooting(each));
  if (run.errors.length === 0 && !isBootingNow) await refuseWhatIsOff(run, found);
  if (run.errors.length === 0 && args.wait) await untilAllAnswer(run, awaited, heartbeats, patience);

  const endpoint = found.group
    ? undefined
    : await isolated(run, named.name, () => call(run, 'its address', async (by) => provider.endpoint?.(named, by)));
  const subject = fullName(woken.length > 1 ? (found.group ?? named.group ?? found) : found);
  const state = woken.length > 0 ? 'has been started' : 'is running already';
  const details = heartbeats.flatMap((each) => expiryNote(run, each));
  return {
    targets: await viewsOf(context, heartbeats),
    errors: run.errors,
    message: run.errors.length > 0 ? undefined : `${subject} ${state}.${args.wait ? ' It answers.' : ''}`,
    details,
    booting: (isBootingNow && !args.wait) || undefined,
    endpoint,
    store: run.engine.store.name,
  };
}

/** A group is woken whole, as it was stopped. Only the store knows its stopped members. */
async function withTheirGroups(context: CommandContext, found: Found): Promise<Target[]> {
  const { id, targets } = found;
  const groupIds = new Set([found, ...targets].flatMap(({ group }) => (group && !group.pool ? group.id : [])));
  const members = [...targets];
  if (groupIds.size === 0) return members;
  await eachStored(context, undefined, ({ target }) => {
    const isMember = groupIds.has(target.group?.id ?? '') || target.otherGroups?.some((other) => other.id === id);
    if (isMember) members.push(target);
  });
  return uniqueBy(members, (member) => member.id);
}

/** Resolves to those that it started. A stop that is under way is waited out. */
async function wakeUnit(run: Run, targets: [Target, ...Target[]], args: WakeArguments, patience: Deadline) {
  const [first] = targets;
  const { id } = first.group ?? first;
  const name = fullName(first.group ?? first);
  const ids = targets.map((target) => target.id);
  const items = [...(await readItems(run, [id, ...ids])).values()];
  // Most knocks find it running, and need not wait for a check's lease.
  const isUnwarned = items.every(
    (item) => item.decision.step === 'watching' && (item.type === 'group' || stoppedAt(item) === undefined),
  );
  // With no wait after a warning, one check goes from watching to the call.
  if (isUnwarned && run.scope.policy.warnFor > 0) return [];
  const episode = digest(id, run.deadline.clock.now());
  for (;;) {
    const state = await isolated(run, name, () => wake(run, first, { ids, episode, by: args.by, reason: args.reason }));
    if (state?.waitsFor === undefined) return state?.woken ?? [];
    if (patience.expired) {
      reportError(run, `${name} was not started, since its stop is not over: ${state.waitsFor}. Wake it again later.`);
      return [];
    }
    run.engine.log.info(`${name} is being stopped, and will be started once that is over`);
    await patience.sleep(POLL);
  }
}

async function refuseWhatIsOff(run: Run, { targets, ...found }: Found): Promise<void> {
  const name = fullName(found);
  const answerFor = await reread(run, targets);
  const answers = targets.map(({ id }) => answerFor(id));
  if (answers.some(({ state }) => state === 'present')) return;
  const [answer] = answers;
  const why = answer?.state === 'gone' && answer.stopped ? 'lastcall did not stop it. Start it yourself' : 'it is gone';
  reportError(run, answer?.state === 'cannot-tell' ? `${name}: ${answer.message}` : `${name} cannot be woken: ${why}.`);
}

/** It logs in as a check does, since sshd greets some time before it lets anyone in. */
async function untilAllAnswer(run: Run, targets: Target[], heartbeats: Heartbeat[], patience: Deadline): Promise<void> {
  const { provider, policy } = run.scope;
  const { clock } = run.deadline;
  const startedAt = clock.now();
  const stored = new Map(heartbeats.map((each) => [each.id, each]));

  async function whySilent(target: Target): Promise<string | undefined> {
    const hostKey = pinnedKey(stored.get(target.id), target);
    const look = { target, pair: false, patience: 1, hostKey };
    const seen = (await call(run, 'the look', (by) => provider.observe([look], by), Infinity)).get(target.id);
    if (!seen || 'cause' in seen) return seen?.message ?? 'the provider did not report it';
    const { contact, verdict, reasons } = provider.assess(seen, { target, policy, now: clock.now() });
    const answers = contact ? contact === 'answered' : verdict !== 'unknown' && verdict !== 'pending';
    return answers ? undefined : reasons.join('; ');
  }

  for (let waiting = targets; waiting.length > 0;) {
    const isLastTry = patience.expired;
    const answerFor = await reread(run, waiting);
    const silent = waiting.map(async (target) => {
      const answer = answerFor(target.id);
      const off = answer.state === 'cannot-tell' ? answer.message : 'it is not running';
      const why = answer.state === 'present' ? await whySilent(answer.target).catch(messageOf) : off;
      if (why === undefined) return [];
      const waited = formatDuration(Math.round((clock.now() - startedAt) / SECOND) * SECOND);
      if (isLastTry) reportError(run, `${fullName(target)} does not answer after ${waited}: ${why}`);
      else run.engine.log.info(`waiting for ${fullName(target)}: ${why}`);
      return isLastTry ? [] : [target];
    });
    waiting = (await Promise.all(silent)).flat();
    if (waiting.length > 0) await patience.sleep(POLL);
  }
}

function expiryNote({ scope, deadline }: Run, heartbeat: Heartbeat): string[] {
  const { deadline: due = Infinity } = heartbeat.target.settings;
  const now = deadline.clock.now();
  const isPast = !isEnded(heartbeat) && due <= now && dueByExpiry(heartbeat, scope.policy, now);
  return isPast
    ? [`${fullName(heartbeat.target)} is past its deadline, and will be ended again unless that is moved.`]
    : [];
}
