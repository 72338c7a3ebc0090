import { randomUUID } from 'node:crypto';
import { ALERT_TIME } from '../engine/engine.ts';
import { pauseKey, readPauses, SCOPE_NAMES } from '../engine/pauses.ts';
import type { AuditEntry } from '../model/audit.ts';
import type { Pause, Records, Reprieve } from '../model/records.ts';
import { fullName, identityOf } from '../model/target.ts';
import { type Duration, formatDuration, formatInstant, HOUR, type Instant } from '../model/time.ts';
import { binds, lasts, resumeWith, signed } from '../policy/rules/objections.ts';
import { longestGap } from '../policy/window.ts';
import type { TargetView } from '../report/reply.ts';
import { find, type Found } from './find.ts';
import { type Answer, chosenScopes, type CommandContext, settingsOf } from './installation.ts';
import { pausesOf, timeSinceSweep } from './status.ts';
import { viewsOf } from './views.ts';

/** However short the interval, a store counts as swept for this long, which leaves time for a restart. */
const SWEPT_FOR_AT_LEAST = HOUR;

export const ELSEWHERE =
  'To reach a lastcall that is running, use the whole command from its warning, on the machine that the warning names; or give its config with --config, or its stack with --stack NAME@REGION.';

interface Signature {
  by?: string;
  reason?: string;
}

const keysOf = ({ id, group, targets: [{ lastingId }] }: Found) => (lastingId && !group ? [id, lastingId] : [id]);

export function holdCommand(
  context: CommandContext,
  args: Signature & { target: string; for: Duration },
): Promise<Answer> {
  return holdUntil(context, args, (now) => now + args.for);
}

export async function holdUntil(
  context: CommandContext,
  args: Signature & { target: string },
  endOf: (now: Instant) => Instant,
): Promise<Answer> {
  const found = await find(context, args.target);
  const now = context.deadline.clock.now();
  const asked = endOf(now);
  // A shorter hold does not cut short someone else's longer one.
  const extend = (current: Reprieve | undefined) =>
    (current?.until ?? 0) > asked ? undefined : { since: now, until: asked, by: args.by, reason: args.reason };
  const holds = await Promise.all(keysOf(found).map((key) => change(context, 'hold', key, extend)));
  const until = Math.max(...holds.map((hold) => hold?.until ?? asked));
  const kept = until > asked ? ' An earlier, longer hold stands; release it first to shorten it.' : '';
  const message = `${fullName(found)} is held until ${formatInstant(until)}.${kept}`;
  const answer = await auditAndAnswer(context, 'held', message, args, found);
  if (answer.errors) return answer;
  if (!found.ended) return { ...answer, details: limitsOfHold(context, found, answer.targets ?? []) };
  const late = `${fullName(found)} has already ended or left its scope, and a hold does not bring it back. Should it run again, the hold covers it until ${formatInstant(until)}.`;
  return { ...answer, message: undefined, errors: [{ scope: found.scope, message: late }] };
}

function limitsOfHold(context: CommandContext, { scope }: Found, views: TargetView[]): string[] {
  const begun = views.filter(({ step }) => step === 'acting' || step === 'confirmed');
  const limits = begun.map(
    (view) =>
      `The ${view.intent?.action ?? 'action'} of ${fullName(view)} had already begun. A hold ends its retries, but cannot take a call back.`,
  );
  if (settingsOf(context).some(({ name, mode }) => name === scope && mode === 'dry-run')) {
    limits.push(
      `Scope ${scope} is in dry-run here, and warns nobody. If you were warned, another lastcall did it: use the command in the warning.`,
    );
  }
  return limits;
}

export async function releaseCommand(context: CommandContext, args: Signature & { target: string }): Promise<Answer> {
  const found = await find(context, args.target);
  const wasHeld = (await Promise.all(keysOf(found).map((key) => end(context, 'hold', key)))).includes(true);
  const message = wasHeld
    ? `${fullName(found)} is released. An action now needs a fresh warning.`
    : `${fullName(found)} had no hold of its own in the store.`;
  const answer = await auditAndAnswer(context, wasHeld ? 'released' : undefined, message, args, found);
  const isStillHeld = answer.targets?.some(({ heldUntil }) => heldUntil !== undefined);
  return isStillHeld
    ? { ...answer, message: `${message} A hold-until tag, or a hold on its group or a member, remains.` }
    : answer;
}

type Scoped = Signature & { scope?: string };

export async function pauseCommand(context: CommandContext, args: Scoped & { for?: Duration }): Promise<Answer> {
  const { scope, by, reason } = args;
  chosenScopes(settingsOf(context), scope);
  const now = context.deadline.clock.now();
  const until = args.for === undefined ? undefined : now + args.for;
  // A new general pause spares none of the scopes that were resumed during the last.
  await change(context, 'pause', pauseKey(scope), (current) => ({
    since: lasts(current, now) ? current.since : now,
    until,
    by,
    reason,
    scope,
    alertAtEnd: until !== undefined || undefined,
  }));
  if (scope !== undefined) await noteName(context, scope);
  const end = until === undefined ? `"${resumeWith(args)}"` : formatInstant(until);
  return announce(context, 'paused', `Every action${scope ? ` in ${scope}` : ''} is paused until ${end}.`, args);
}

/** It may be renamed before any sweep has met it. */
async function noteName({ installation, deadline }: CommandContext, scope: string): Promise<void> {
  const add = ({ names }: Records['scopeNames'] = { names: [] }) =>
    names.includes(scope) ? undefined : { names: [...names, scope] };
  await (await installation.store()).update('scopeNames', SCOPE_NAMES, add, deadline);
}

/** Without a scope it ends the general pause alone, since whoever paused one scope had a reason of their own. */
export async function resumeCommand(context: CommandContext, args: Scoped): Promise<Answer> {
  const { scope } = args;
  chosenScopes(settingsOf(context), scope);
  const wasPaused = scope === undefined ? await end(context, 'pause', pauseKey()) : await resumeScope(context, scope);
  const { paused, pausedScopes = [] } = await pausesOf(context);
  const others = [
    ...(paused ? ['The other scopes stay paused.'] : []),
    ...pausedScopes.map((own) => `Scope ${own.scope ?? ''} stays paused${signed(own)}; run: ${resumeWith(own)}`),
  ];
  if (wasPaused) {
    const resumed = `Resumed${scope ? ` ${scope}` : ''}. Each action now needs a fresh warning.`;
    return announce(context, 'resumed', resumed, args, others);
  }
  const message = `${scope ? `Scope ${scope}` : 'lastcall'} was not paused${!scope && others.length > 0 ? ' as a whole' : ''}.`;
  return { ...(await auditAndAnswer(context, undefined, message, args)), details: others };
}

async function resumeScope(context: CommandContext, scope: string): Promise<boolean> {
  const { installation, deadline } = context;
  const now = deadline.clock.now();
  const stands = (pause: Pause | undefined): pause is Pause => lasts(pause, now) && binds(pause, scope);
  const configured = { store: await installation.store(), scopes: settingsOf(context) };
  const pause = (await readPauses(configured, deadline, scope)).pauses.find(stands);
  if (!pause) return false;
  // First, since this is what voids the warnings from before the pause.
  await change(context, 'pause', pauseKey(scope), () => ({ since: pause.since, until: now, scope }));
  await change(context, 'pause', pauseKey(), (general) =>
    stands(general) ? { ...general, except: [...(general.except ?? []), scope] } : undefined,
  );
  return true;
}

/** Answers, and tells the channel unless no sweep will hear of it. A sink that fails changes nothing. */
async function announce(
  context: CommandContext,
  kind: 'paused' | 'resumed',
  message: string,
  args: Scoped,
  others: string[] = [],
): Promise<Answer> {
  const { installation, deadline } = context;
  const answer = await auditAndAnswer(context, kind, message, args);
  if (answer.errors) return answer;
  const summary = `${message}${signed(args) && ` Asked for${signed(args)}.`}`;
  const at = deadline.clock.now();
  const alert = { kind, scope: args.scope, cause: 'operator', summary, at, targets: [], details: others };
  const [pauses, { errors }] = await Promise.all([
    pausesOf(context),
    installation.alerts.send(alert, deadline.atMost(ALERT_TIME)),
  ]);
  const details = [...others, ...errors.map((error) => `The channel was not told: ${error}`)];
  return { ...answer, ...pauses, details };
}

async function change(
  { installation, deadline }: CommandContext,
  kind: 'hold' | 'pause',
  key: string,
  next: (current: Pause | undefined) => Pause | undefined,
) {
  return (await installation.store()).update(kind, key, next, deadline);
}

async function end(context: CommandContext, kind: 'hold' | 'pause', key: string): Promise<boolean> {
  const now = context.deadline.clock.now();
  const ended = await change(context, kind, key, (current) =>
    lasts(current, now) ? { ...current, until: now, alertAtEnd: undefined } : undefined,
  );
  return ended?.until === now;
}

/** Enters a command in the history and answers it: with an error in place of `message` if no sweep will hear of it. */
export async function auditAndAnswer(
  context: CommandContext,
  event: AuditEntry['event'] | undefined,
  message: string,
  { by, reason, scope: chosen }: Scoped,
  found?: Found,
): Promise<Answer> {
  const { installation, deadline } = context;
  const store = await installation.store();
  const scope = found?.scope ?? chosen;
  if (event) {
    const about = { ...(found && identityOf(found)), scope, target: found?.id };
    const reasons = reason ? [message, reason] : [message];
    await store.audit([{ ...about, id: randomUUID(), at: deadline.clock.now(), event, reasons, by }], deadline);
  }
  const unheard = await whyNoSweepReads(context, scope);
  if (unheard) return { store: store.name, errors: [{ scope: '', message: unheard }] };
  const { items } = await store.items(found?.targets.map(({ id }) => id) ?? [], deadline);
  return { message, store: store.name, targets: await viewsOf(context, items) };
}

/** The write stands all the same, so that one made before the first sweep binds it. */
async function whyNoSweepReads(context: CommandContext, only?: string): Promise<string | undefined> {
  const { config } = context.installation;
  const store = await context.installation.store();
  if (config.stack !== undefined) {
    // A stack sweeps its table by itself, from the day it is deployed.
    if ('table' in config.store) return undefined;
    return `Stack ${config.stack} does not hear of this, and goes on as before. Only sweeps with --local read ${store.name}. Run it again without --local.`;
  }
  const scopes = settingsOf(context).filter(({ name }) => !only || name === only);
  const age = await timeSinceSweep(context, scopes);
  if (scopes.some((scope) => age <= Math.max(SWEPT_FOR_AT_LEAST, longestGap(scope)))) return undefined;
  const state = age < Infinity ? `has used ${store.name} for ${formatDuration(age)}` : `has ever used ${store.name}`;
  return `This has no effect yet: no sweep${only ? ` of scope ${only}` : ''} ${state}. It counts only for sweeps that you start with this config. ${ELSEWHERE}`;
}
