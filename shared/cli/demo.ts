import { compose } from '../compose/installation.ts';
import { DEMO_POLICY, type DemoSite, startDemoSite, unmetPromises } from '../demo/site.ts';
import { Deadline } from '../model/deadline.ts';
import { MINUTE, SECOND, systemClock } from '../model/time.ts';
import type { Reply } from '../report/reply.ts';
import { paragraph } from '../report/screen.ts';
import { fleetTable } from '../report/terminal.ts';
import type { Installation } from '../runbook/installation.ts';
import { parseRequest, runCommand } from '../runbook/run.ts';
import { type Invocation, unlessInterrupted } from './invocation.ts';
import { createLogs, note, print } from './output.ts';
import { screenOf, writeLine } from './streams.ts';

/** Far more than it needs, for a machine that is very busy. */
const LONGEST_DEMO = 90 * SECOND;
const BETWEEN_SWEEPS = SECOND / 2;

const SUCCESS =
  'Demo over: the idle host was warned, stopped and confirmed off. The busy one was left alone. The hung one cannot be told to stop, so it is only reported.';

export async function demoCommand(_args: object, invocation: Invocation): Promise<number> {
  const { signal } = invocation;
  const site = await startDemoSite();
  const installation = compose(site.config, { ...createLogs(invocation, ['warn']), signal });
  try {
    introduce(site, invocation);
    const reply = await unlessInterrupted(signal, () => sweepUntilDone(site, installation, invocation));
    if (!invocation.json) writeLine(process.stdout, '');
    return print(reply, invocation);
  } finally {
    await installation.close();
    await site.close();
  }
}

function introduce({ hosts }: DemoSite, invocation: Invocation): void {
  const { idleAfter, warnFor } = DEMO_POLICY;
  const label = `DEMO: three pretend hosts on loopback, with made-up readings. The engine, ssh and the store are the real ones, with idleAfter ${idleAfter} and warnFor ${warnFor}. Nothing real is touched.`;
  const cast = Object.entries(hosts).map(([part, { name }]) => `${name} is the ${part} one`);
  const screen = screenOf(process.stdout);
  const lines = [...paragraph(screen, { text: label, style: 'bold' }), ...cast.map((line) => `  ${line}`)];
  if (invocation.json) note(`${label} ${cast.join(', ')}.`, invocation);
  else writeLine(process.stdout, `${lines.join('\n')}\n`);
}

async function sweepUntilDone(site: DemoSite, installation: Installation, { json }: Invocation): Promise<Reply> {
  const run = (command: string) =>
    runCommand({ installation, deadline: Deadline.after(systemClock, 10 * MINUTE) }, parseRequest({ command }));
  const limit = Deadline.after(systemClock, LONGEST_DEMO);
  for (let isFirst = true; ; isFirst = false) {
    const { targets } = await run('sweep');
    if (isFirst && !json) writeLine(process.stdout, `${fleetTable(targets, screenOf(process.stdout)).join('\n')}\n`);
    const reply = { command: 'demo', targets, errors: [], history: (await run('history')).history };
    const unmet = unmetPromises(site, reply);
    if (unmet.length === 0) return { ...reply, message: SUCCESS };
    if (limit.expired) return { ...reply, errors: unmet.map((message) => ({ scope: 'demo', message })) };
    await limit.sleep(BETWEEN_SWEEPS);
  }
}
