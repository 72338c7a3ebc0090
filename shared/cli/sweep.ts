import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { UsageError } from '../model/errors.ts';
import { formatDuration, formatInstant, HOUR, MINUTE } from '../model/time.ts';
import type { Reply, TargetView } from '../report/reply.ts';
import { failedReply } from '../runbook/run.ts';
import { EXIT, type Invocation } from './invocation.ts';
import { linkServer } from './link-server.ts';
import { note, print } from './output.ts';
import { writeLine } from './streams.ts';
import { openSession, runAndPrint } from './session.ts';

export async function sweepCommand(options: { watch?: boolean }, invocation: Invocation): Promise<number> {
  return options.watch ? watch(invocation) : runAndPrint({}, invocation, 'sweep');
}

/** `npm start`. */
export async function startCommand(options: { watch?: boolean }, invocation: Invocation) {
  if (invocation.stack !== undefined || existsSync(invocation.config)) return sweepCommand(options, invocation);
  note(`There is no ${resolve(invocation.config)}, so here is the demo. "lastcall init" writes one.`, invocation);
  return (await import('./demo.ts')).demoCommand({}, invocation);
}

/** With `--stack` there is no config to say. */
const USUAL_INTERVAL = 5 * MINUTE;

/**
 * Sweeps until it is interrupted. Only a fault in the first round's config ends it. After that, a config that does not
 * load skips the round, since acting on the old one might overrule an edit that was meant to protect something.
 */
export async function watch(invocation: Invocation): Promise<number> {
  const { signal, json } = invocation;
  const changed = changeFinder();
  let interval = USUAL_INTERVAL;
  let announced = '';
  const serveLinks = linkServer(invocation);

  async function round(): Promise<Reply> {
    const session = await openSession(invocation);
    interval = session.config?.interval ?? USUAL_INTERVAL;
    await serveLinks(session.stack === undefined ? session.config?.links : undefined);
    // A second schedule would only double the stack's work.
    const command = session.stack === undefined ? 'sweep' : 'status';
    const reply = await session.run({ command });
    const doing =
      session.stack === undefined ? 'Sweeping' : `Stack ${session.stack} sweeps by itself. Showing its status`;
    const plan = `${doing} every ${formatDuration(interval)}; Ctrl-C ends it.`;
    if (plan !== announced) note((announced = plan), invocation);
    return reply;
  }

  for (let isFirst = true; ; isFirst = false) {
    const startedAt = Date.now();
    const reply = await round().catch((error: unknown) => {
      if (isFirst && error instanceof UsageError) throw error;
      return failedReply('sweep', error);
    });
    if (signal.aborted) return EXIT.done;
    if (!json) writeLine(process.stdout, `\n${formatInstant(startedAt)}`);
    print({ ...reply, store: json || isFirst ? reply.store : undefined }, invocation, changed(reply));
    if (!(await waitUntil(startedAt + interval, signal))) return EXIT.done;
  }
}

/** Gives the targets that stand otherwise than in the reply before. */
function changeFinder(): (reply: Reply) => TargetView[] {
  const stateOf = ({ verdict, step, blockedBy }: TargetView) => [verdict, step, ...blockedBy].join();
  let states = new Map<string, string>();
  return ({ targets }) => {
    const before = states;
    states = new Map(targets.map((view) => [view.id, stateOf(view)]));
    return targets.filter((view) => before.get(view.id) !== stateOf(view));
  };
}

/** False if interrupted. It sleeps in steps, since one timer cannot span every interval. */
async function waitUntil(time: number, signal: AbortSignal): Promise<boolean> {
  do {
    await sleep(Math.min(Math.max(0, time - Date.now()), HOUR), undefined, { signal }).catch(() => undefined);
  } while (!signal.aborted && Date.now() < time);
  return !signal.aborted;
}
