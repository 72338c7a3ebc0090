import { once } from 'node:events';
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import type { ScopeError } from '../engine/engine.ts';
import { LocalQueue } from '../engine/jobs.ts';
import { sweep, type SweepCursor, type SweepResult } from '../engine/sweep/sweep.ts';
import { messageOf } from '../model/errors.ts';
import { networkCode } from '../model/secrets.ts';
import type { Target } from '../model/target.ts';
import { SECOND } from '../model/time.ts';
import { unobservedView } from '../report/view.ts';
import { sendDigestIfDue } from './digest.ts';
import type { Answer, CommandContext } from './installation.ts';
import { keepBooks } from './ledger.ts';
import { hourlyPrices, PriceBook } from './prices.ts';
import { viewsOf } from './views.ts';

/** One sweep with its checks, in this process. */
export async function sweepCommand(context: CommandContext): Promise<Answer> {
  const { installation, deadline, onProgress } = context;
  const engine = await installation.engine();
  const startedAt = deadline.clock.now();
  const checked = new Map<string, { target: Target; scope: string }>();
  const groupIds = new Set<string>();
  const woken: string[] = [];
  let done = 0;
  const queue = new LocalQueue(engine, (job, state) => {
    if (job.type === 'groups') for (const { group } of job.groups) groupIds.add(group.id);
    else if (job.type === 'wake') woken.push(...job.ids);
    else if (state === 'queued') for (const target of job.targets) checked.set(target.id, { target, scope: job.scope });
    else onProgress?.((done += job.targets.length), checked.size);
  });

  const results: SweepResult[] = [];
  let cursor: SweepCursor | undefined;
  do {
    const result = await sweep(engine, queue, deadline, cursor, hourlyPrices(context));
    results.push(result);
    cursor = result.next;
  } while (cursor);

  // Members that ended between two sweeps are no longer listed, but their confirmation belongs in this answer.
  const groups = (await engine.store.items([...groupIds], deadline)).items;
  const actedOn = groups.flatMap(({ decision }) =>
    decision.open || (decision.confirmedAt ?? 0) >= startedAt ? (decision.intents ?? []).map(({ id }) => id) : [],
  );
  const { items, unreadable } = await engine.store.items([...checked.keys(), ...actedOn, ...woken], deadline);
  const current = items.filter(
    (item) => item.type === 'target' && (item.goneAt === undefined || actedOn.includes(item.id)),
  );
  const stored = new Set(items.map(({ id }) => id));
  const unchecked = [...checked.values()]
    .filter(({ target }) => !stored.has(target.id))
    .map(({ target, scope }) => {
      const why = unreadable.find(({ id }) => id === target.id)?.message;
      return unobservedView(target, scope, why ?? 'no check of it has finished yet; another may hold its lease');
    });
  const views = await viewsOf(context, [...current, ...groups], new PriceBook(context, { stores: true }));
  const errors = results.flatMap((result) => result.errors);
  await afterSweep(context, errors, queue.errors);
  return {
    targets: [...views, ...unchecked],
    errors: [...errors, ...queue.errors],
    refused: results.flatMap(({ refused }) => refused),
    store: engine.store.name,
  };
}

/** `ofChecks` are known only where the checks have run in the sweep's own process. */
export async function afterSweep(context: CommandContext, errors: ScopeError[], ofChecks: ScopeError[] = []) {
  if (errors.length + ofChecks.length === 0) await pingDeadMan(context);
  await sendDigestIfDue(context);
  await keepBooks(context, errors.length === 0);
}

const PING_TIME = 10 * SECOND;

/** Tells the config's `deadManUrl` that a sweep went well. A failure is only logged: the silence raises its alarm. */
async function pingDeadMan({ installation, deadline }: CommandContext): Promise<void> {
  const { deadManUrl } = installation.config;
  if (deadManUrl === undefined) return;
  const limit = deadline.atMost(PING_TIME);
  try {
    const status = await get((await installation.secrets.reveal(deadManUrl, limit)).trim(), limit.signal);
    if (status >= 300) throw new Error(`it answered HTTP ${status}`);
  } catch (error) {
    (await installation.engine()).log.warn(`deadManUrl was not pinged: ${messageOf(error)}`);
  }
}

/** `fetch` would refuse some ports, and a login in the URL. */
async function get(url: string, signal: AbortSignal): Promise<number> {
  try {
    const request = (/^https:/i.test(url) ? https : http).get(url, { signal, agent: false });
    const [response] = (await once(request, 'response')) as [IncomingMessage];
    response.destroy();
    return response.statusCode ?? 0;
  } catch (error) {
    const why = signal.aborted ? 'it did not answer in time' : `it could not be reached (${networkCode(error)})`;
    throw new Error(why, { cause: error });
  }
}
