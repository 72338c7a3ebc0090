import type { Duration } from '../../model/time.ts';
import type { SshCommand } from '../../transport/ssh/port.ts';
import { PROBE_COMMAND } from './script.ts';

/** A format from which `printf` gives the text back, with nothing that sh, zsh, fish or tcsh would touch in single quotes. */
function printfFormat(text: string): string {
  const octal = (byte: number) => `\\${byte.toString(8).padStart(3, '0')}`;
  return text.replace(/[^ -~]+|['\\!%]/g, (found) => [...Buffer.from(found)].map(octal).join(''));
}

/**
 * Runs a script under `sh`, with no input, whatever the login does. A start-up file that ends in `exec zsh -l` drops our
 * command and leaves its standard input to that shell, so the input is written to mean the same in all of them. Its
 * lines start with a space, which keeps them out of most shells' history. Linux passes on at most 128 KiB in this way.
 */
export function inAnyLogin(script: string, timeout: Duration): SshCommand {
  const run = 'eval "unset LASTCALL_SCRIPT; $(printf "$LASTCALL_SCRIPT")"';
  const handOver = ` exec env LASTCALL_SCRIPT='${printfFormat(script)}' sh -c '${run}' sh lastcall-probe </dev/null\n`;
  // bash takes a pipe one byte at a time, unless it is asked for a length. One older than 4.1 refuses that.
  const inOneGo = `[ -z "\${BASH_VERSION-}" ] || { read -r -N ${handOver.length} rest 2>/dev/null && eval "$rest"; }`;
  return { command: PROBE_COMMAND.join(' '), stdin: ` test "$0" = sh && eval '${inOneGo}'\n${handOver}`, timeout };
}
