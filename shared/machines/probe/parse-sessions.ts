import { z } from 'zod';
import type { Sample } from '../../model/observation.ts';
import { TERMINAL_CLOCK_STEP_SECONDS } from '../observation.ts';
import { count, readLines, TICKS_PER_SECOND, word } from './blocks.ts';

const forms = {
  ticks: z.tuple([count]),
  now: z.tuple([count]),
  hidden: z.tuple([z.literal('processes')]),
  session: z.tuple([count, count]),
  terminal: z.tuple([word, count, count, count]),
  listed: z.tuple([z.literal('sessions')]),
};

/** From the kernel's packed device number; every pseudo-terminal has the same major. */
const terminalPath = (device: number) => `/dev/pts/${(device & 0xff) | ((device >>> 12) & 0xfff00)}`;

export function parseSessions(block: string | undefined): Pick<Sample, 'sessionIdleSeconds' | 'inputAgeSeconds'> {
  const lines = readLines(block, forms);
  const nowTicks = lines?.ticks[0]?.[0];
  if (!lines?.listed.length || nowTicks === undefined) return {};

  // By terminal; a session with none is known only by when it began.
  const logins = lines.session.map(([device, started]) => ({
    path: device === 0 ? undefined : terminalPath(device),
    age: Math.max(0, nowTicks - started) / TICKS_PER_SECOND,
  }));
  const idle = logins.filter(({ path }) => !lines.terminal.some(([name]) => name === path)).map(({ age }) => age);
  const inputs: number[] = [];

  const now = lines.now[0]?.[0];
  for (const [path, read, written, changed] of lines.terminal) {
    if (now === undefined) return {};
    const age = Math.max(0, now - read);
    // A terminal is born with its three times equal, and only input moves the first.
    const typedIn = read > Math.min(written, changed);
    const mayBeLogin = lines.hidden.length > 0 && path.startsWith('/dev/pts/');
    if (!typedIn && !mayBeLogin && !logins.some((login) => login.path === path)) continue;
    idle.push(age);
    // Input in a terminal's first moments leaves no trace.
    if (typedIn || age < TERMINAL_CLOCK_STEP_SECONDS) inputs.push(age);
  }
  return { sessionIdleSeconds: idle, inputAgeSeconds: inputs.length > 0 ? Math.min(...inputs) : undefined };
}
