import { LRUCache } from 'lru-cache';
import type { Deadline } from '../../model/deadline.ts';
import type { Look } from '../../model/provider.ts';
import { printable, shellWord } from '../../model/text.ts';
import type { Duration } from '../../model/time.ts';
import type { SshClient, SshCommand, SshResult, SshRoute } from '../../transport/ssh/port.ts';
import type { MachineObservation } from '../observation.ts';
import { excerpt, readBlocks } from './blocks.ts';
import { parseProbe } from './parse.ts';
import { inAnyLogin, type ProbeOptions, probeScript } from './script.ts';

interface ProbeSettings {
  /** One probe deadline, before the look's patience. */
  timeout: Duration;
  inPod?: boolean;
}

/** What to give both `probeScript` and `parseProbe` for this look. */
function probeOptions(look: Look, { timeout, inPod }: ProbeSettings): ProbeOptions {
  return { pair: look.pair, timeout: timeout * look.patience, inPod, progressFile: look.target.settings.progressFile };
}

/** A user's start-up files run before the script, and what they start may keep the session open after it. */
function allowingForLogin({ failure, stdout }: SshResult): SshResult['failure'] {
  if (failure?.kind !== 'stalled' || !['exec', 'output', 'close'].includes(failure.phase)) return failure;
  if (!stdout.includes('@lastcall')) return { ...failure, inLogin: true };
  return readBlocks(stdout).has('end') ? undefined : failure;
}

/** Quoting the script takes longer than reading its answer, and a fleet has few different options. */
const commands = new LRUCache<string, SshCommand, ProbeOptions>({
  max: 32,
  memoMethod: (_key, _stale, { context }) =>
    inAnyLogin(`echo @lastcall began\n${probeScript(context)}`, context.timeout),
});

/** Never rejects: whatever went wrong is the observation's `failure`. */
export async function probeMachine(
  ssh: SshClient,
  route: SshRoute,
  look: Look,
  settings: ProbeSettings,
  deadline: Deadline,
): Promise<MachineObservation> {
  const options = probeOptions(look, settings);
  const result = await ssh.run(
    { ...route, hostKey: look.hostKey ?? route.hostKey },
    commands.memo(JSON.stringify(options), { context: options }),
    deadline,
  );
  return parseProbe({ ...result, failure: allowingForLogin(result) }, options);
}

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
