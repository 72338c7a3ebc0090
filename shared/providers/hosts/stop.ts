import type { MachineObservation } from '../../machines/observation.ts';
import type { Confirmation, Outcome } from '../../model/provider.ts';
import { printable, shellWord } from '../../model/text.ts';
import type { SshResult } from '../../transport/ssh/port.ts';

const BEGAN = 'lastcall-stop-began';
const REBOOTED = 'lastcall-stop-rebooted';
const LONGEST_RUN_SECONDS = 600;
const QUOTED_CHARACTERS = 500;
/** A shutdown ends every process with SIGHUP or SIGTERM, the command that asked for it included. */
const ENDED_BY_SHUTDOWN = new Set([129, 143]);

/** For `sh -s`, which means the same under any login shell. With no terminal and no input, nothing can prompt. */
export function stopScript(stopCommand: string, bootId = ''): string {
  return `stop() {
  expected=${shellWord(bootId)}
  boot=$(cat /proc/sys/kernel/random/boot_id 2>/dev/null)
  if [ -n "$expected" ] && [ -n "$boot" ] && [ "$boot" != "$expected" ]; then
    echo ${REBOOTED}
    return 0
  fi
  set -- sh -c ${shellWord(stopCommand)}
  if command -v timeout >/dev/null; then set -- timeout ${LONGEST_RUN_SECONDS} "$@"; fi
  echo ${BEGAN}
  "$@"
}
stop </dev/null
`;
}

/** An attempt that has not begun says nothing of an earlier one, which may be why the host no longer answers. */
export const hasBegun = ({ stdout }: SshResult): boolean => stdout.includes(BEGAN);

export function stopOutcome({ started, exitStatus, stdout, stderr, failure }: SshResult): Outcome {
  if (stdout.includes(REBOOTED)) return { state: 'withdrawn', message: 'the host has rebooted since the last look' };
  if (!started) {
    const why = failure?.kind === 'stalled' ? `the host stalled in ${failure.phase}` : failure?.message;
    return { state: 'failed', message: `stopCommand could not be started: ${why ?? 'the host declined it'}` };
  }
  const [greeting, output] = stdout.split(BEGAN);
  const said = printable(stderr.trim() || (output ?? greeting ?? '').trim()).slice(-QUOTED_CHARACTERS) || 'no output';
  if (output === undefined) {
    const advice = exitStatus === undefined ? 'The connection ended first' : 'Give the ssh user a shell';
    return { state: 'failed', message: `the login did not run stopCommand (${said}). ${advice}.` };
  }
  if (exitStatus === undefined) return { state: 'called', note: 'the connection ended before stopCommand did' };
  if (exitStatus === 0 || ENDED_BY_SHUTDOWN.has(exitStatus)) return { state: 'called' };
  const fix = /sudo.*(password|terminal|tty)/i.test(said)
    ? '. lastcall never answers a prompt: allow the command with NOPASSWD in sudoers.'
    : '';
  return { state: 'failed', message: `stopCommand exited with status ${exitStatus}: ${said}${fix}` };
}

/** `called` says that the command is known to have begun and not failed. Nothing else makes silence our doing. */
export function stopConfirmation(
  { samples, failure }: MachineObservation,
  { bootId, called }: { bootId?: string; called: boolean },
): Confirmation {
  const seen = samples.at(-1)?.bootId;
  if (seen && bootId && seen !== bootId) {
    return called
      ? { state: 'ended' }
      : { state: 'overtaken', message: 'it has rebooted, with no sign that stopCommand worked' };
  }
  if (samples.length > 0 || !failure || !called) return { state: 'running' };
  switch (failure.kind) {
    case 'refused':
    case 'silent':
      return { state: 'ended' };
    case 'stalled':
      return { state: 'underway', message: `the host still accepts connections, and stalls in ${failure.phase}` };
    case 'unseen':
      return { state: 'cannot-tell', message: failure.message };
  }
}
