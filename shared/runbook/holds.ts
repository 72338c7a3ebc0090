import { randomUUID } from 'node:crypto';
import { PAUSE_KEY } from '../engine/controls.ts';
import type { AuditEntry } from '../model/audit.ts';
import type { Reprieve } from '../model/records.ts';
import { type Duration, formatDuration, formatInstant, HOUR, type Instant } from '../model/time.ts';
import { lasts } from '../policy/rules/objections.ts';
import { longestGap } from '../policy/window.ts';
import type { TargetView } from '../report/reply.ts';
import { find, type Found } from './find.ts';
import type { Answer, CommandContext } from './installation.ts';
import { pauseOf } from './status.ts';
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
  const message = `${found.name} is held until ${formatInstant(until)}.${kept}`;
  const answer = await auditAndAnswer(context, 'held', message, args, found);
  if (answer.errors) return answer;
  if (!found.ended) return { ...answer, details: limitsOfHold(context, found, answer.targets ?? []) };
  const late = `${found.name} has already ended or left its scope, and a hold does not bring it back. Should it run again, the hold covers it until ${formatInstant(until)}.`;
  return { ...answer, message: undefined, errors: [{ scope: found.scope, message: late }] };
}

function limitsOfHold({ installation }: CommandContext, { scope }: Found, views: TargetView[]): string[] | undefined {
  const limits = views.flatMap(({ name, step, intent }) =>
    step === 'acting' || step === 'confirmed'
      ? [
          `The ${intent?.action ?? 'action'} of ${name} had already begun. A hold ends its retries, but cannot take a call back.`,
        ]
      : [],
  );
  if (installation.config.scopes.some(({ settings }) => settings.name === scope && settings.mode === 'dry-run')) {
    limits.push(
      `Scope ${scope} is in dry-run here, and warns nobody. If you were warned, another lastcall did it: use the command in the warning.`,
    );
  }
  return limits.length > 0 ? limits : undefined;
}

export async function releaseCommand(context: CommandContext, args: Signature & { target: string }): Promise<Answer> {
  const found = await find(context, args.target);
  const wasHeld = (await Promise.all(keysOf(found).map((key) => end(context, 'hold', key)))).includes(true);
  const message = wasHeld
    ? `${found.name} is released. An action now needs a fresh warning.`
    : `${found.name} had no hold of its own in the store.`;
  const answer = await auditAndAnswer(context, wasHeld ? 'released' : undefined, message, args, found);
  const isStillHeld = answer.targets?.some(({ heldUntil }) => heldUntil !== undefined);
  return isStillHeld
    ? { ...answer, message: `${message} A hold-until tag, or a hold on its group or a member, remains.` }
    : answer;
}

export async function pauseCommand(context: CommandContext, args: Signature & { for?: Duration }): Promise<Answer> {
  const now = context.deadline.clock.now();
  const until = args.for === undefined ? undefined : now + args.for;
  await change(context, 'pause', PAUSE_KEY, (current) => ({
    since: lasts(current, now) ? current.since : now,
    until,
    by: args.by,
    reason: args.reason,
  }));
  const message = `Every action is paused until ${until === undefined ? '"lastcall resume"' : formatInstant(until)}.`;
  const answer = await auditAndAnswer(context, 'paused', message, args);
  return answer.errors ? answer : { ...answer, paused: await pauseOf(context) };
}

export async function resumeCommand(context: CommandContext, args: Signature): Promise<Answer> {
  return (await end(context, 'pause', PAUSE_KEY))
    ? auditAndAnswer(context, 'resumed', 'Resumed. Each action now needs a fresh warning.', args)
    : auditAndAnswer(context, undefined, 'lastcall was not paused.', args);
}

async function change(
  { installation, deadline }: CommandContext,
  kind: 'hold' | 'pause',
  key: string,
  next: (current: Reprieve | undefined) => Reprieve | undefined,
) {
  return (await installation.store()).update(kind, key, next, deadline);
}

async function end(context: CommandContext, kind: 'hold' | 'pause', key: string): Promise<boolean> {
  const now = context.deadline.clock.now();
  const ended = await change(context, kind, key, (current) =>
    lasts(current, now) ? { ...current, until: now } : undefined,
  );
  return ended?.until === now;
}

/** Enters a command in the history and answers it: with an error in place of `message` if no sweep will hear of it. */
export async function auditAndAnswer(
  context: CommandContext,
  event: AuditEntry['event'] | undefined,
  message: string,
  { by, reason }: Signature,
  found?: Found,
): Promise<Answer> {
  const { installation, deadline } = context;
  const store = await installation.store();
  if (event) {
    const about = { scope: found?.scope, target: found?.id, name: found?.name };
    const reasons = reason ? [message, reason] : [message];
    await store.audit([{ id: randomUUID(), at: deadline.clock.now(), event, ...about, reasons, by }], deadline);
  }
  const unheard = await whyNoSweepReads(context, found);
  if (unheard) return { store: store.name, errors: [{ scope: '', message: unheard }] };
  const { items } = await store.items(found?.targets.map(({ id }) => id) ?? [], deadline);
  return { message, store: store.name, targets: await viewsOf(context, items) };
}

/** The write stands all the same, so that one made before the first sweep binds it. */
async function whyNoSweepReads({ installation, deadline }: CommandContext, found?: Found): Promise<string | undefined> {
  const { config } = installation;
  const store = await installation.store();
  if (config.stack !== undefined) {
    // A stack sweeps its table by itself, from the day it is deployed.
    if ('table' in config.store) return undefined;
    return `Stack ${config.stack} does not hear of this, and goes on as before. Only sweeps with --local read ${store.name}. Run it again without --local.`;
  }
  const scopes = config.scopes.map(({ settings }) => settings).filter(({ name }) => !found || name === found.scope);
  const records = await store.records(
    'scope',
    scopes.map(({ name }) => name),
    deadline,
  );
  const age = deadline.clock.now() - Math.max(...[...records.values()].map(({ sweptAt }) => sweptAt));
  if (scopes.some((scope) => age <= Math.max(SWEPT_FOR_AT_LEAST, longestGap(scope)))) return undefined;
  const state = records.size > 0 ? `has used ${store.name} for ${formatDuration(age)}` : `has ever used ${store.name}`;
  return `This has no effect yet: no sweep${found ? ` of scope ${found.scope}` : ''} ${state}. It counts only for sweeps that you start with this config. ${ELSEWHERE}`;
}
