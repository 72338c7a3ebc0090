import type { Deadline } from '../../model/deadline.ts';
import { printable, shellWord } from '../../model/text.ts';
import type { Duration } from '../../model/time.ts';
import type { SshClient, SshRoute } from '../../transport/ssh/port.ts';
import { excerpt } from './blocks.ts';
import { inAnyLogin } from './login.ts';

export const LONGEST_TERMINAL_WARNING = 2000;

/**
 * Output moves only a terminal's modification time, which the probe does not read as input. Each write has a process and
 * a bound of its own, since a terminal that was stopped with Ctrl-S blocks its writer. `wall` would miss every
 * terminal that is not in utmp.
 */
const SCRIPT = `
tell() {
  for terminal in /dev/pts/[0-9]*; do
    [ -w "$terminal" ] || continue
    timeout -s KILL 2 sh -c 'printf %s "$1" >"$2"' lastcall-probe "$text" "$terminal" >/dev/null 2>&1 &
  done
  wait
  echo @lastcall told
}
tell
`;

/** Controls are removed: an escape sequence could make a terminal answer, and so type on its user's behalf. */
function tellScript(text: string): string {
  const lines = text.slice(0, LONGEST_TERMINAL_WARNING).split(/\r?\n/).map(printable);
  return `text=${shellWord(['', ...lines, ''].join('\r\n'))}${SCRIPT}`;
}

/** Writes to every terminal that the login may write to. Rejects if the host could not be told at all. */
export async function tellTerminals(
  ssh: SshClient,
  route: SshRoute,
  text: string,
  timeout: Duration,
  deadline: Deadline,
): Promise<void> {
  const { stdout, stderr, failure } = await ssh.run(route, inAnyLogin(tellScript(text), timeout), deadline);
  if (stdout.includes('@lastcall told')) return;
  const why = failure?.kind === 'stalled' ? `it stalled in ${failure.phase}` : (failure?.message ?? excerpt(stderr));
  throw new Error(`could not write to the terminals of ${route.host}: ${why || 'the login did not run the script'}`);
}
