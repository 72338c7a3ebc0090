import { readFileSync } from 'node:fs';
import { shellWord } from '../../model/text.ts';
import { type Duration, SECOND } from '../../model/time.ts';
import type { SshCommand } from '../../transport/ssh/port.ts';
import { witnessScript } from '../witnesses/registry.ts';

/** A fixed text, and the shell variables that it reads. */
export interface Script {
  name: 'probe' | 'tell' | 'hook';
  body: string;
  settings: Record<string, string>;
  /** The time that it has, login included. */
  timeout: Duration;
}

export const textOf = ({ settings, body }: Pick<Script, 'settings' | 'body'>): string =>
  [...Object.entries(settings).map(([name, value]) => `${name}=${shellWord(value)}\n`), body].join('');

export interface ProbeOptions {
  pair: boolean;
  /** The time that the whole probe has, login included. */
  timeout: Duration;
  /** Read the container's cgroup, since /proc speaks of its node. */
  inPod?: boolean;
  progressFile?: string;
}

/** Takes the script on standard input, in any login shell. By the last word, probes know each other's sessions. */
export const PROBE_COMMAND = ['sh', '-s', 'lastcall-probe'] as const;

const LONGEST_RUN = 600 * SECOND;

const source = ['tools', 'counters', 'processes', 'witnesses', 'sessions', 'accelerators', 'keep', 'main']
  .map((part) => readFileSync(new URL(`./script/${part}.sh`, import.meta.url), 'utf8'))
  .toSpliced(-1, 0, witnessScript)
  .join('')
  .replace(/^ *#.*\n|^ +/gm, '');

/**
 * Runs the next `length` bytes of a script, which bash would take from a pipe one at a time. Asked for a length, it reads
 * in one go, though not in the POSIX mode that it has as `sh`. One older than 4.1 refuses, and goes on byte by byte.
 */
const readAhead = (length: number) =>
  `[ -z "\${BASH_VERSION-}" ] || { rest=; shopt -uo posix; LC_ALL=C read -r -N ${length} rest; shopt -so posix; } 2>/dev/null; eval "\${BASH_VERSION:+$rest}"`;

const body = `${readAhead(Buffer.byteLength(source))}\n${source}`;

/** The script's own waits. Unless several of them run out, they leave a quarter of the timeout for the login. */
export function waitsWithin(
  timeout: Duration,
): Record<'limit' | 'pause' | 'gpu' | 'list' | 'witness' | 'file', Duration> {
  const time = Math.min(timeout, LONGEST_RUN);
  return {
    limit: Math.ceil(time / SECOND + 1) * SECOND,
    pause: Math.min(SECOND, time * 0.25),
    gpu: time * 0.4,
    list: time * 0.3,
    witness: time * 0.3,
    file: time * 0.1,
  };
}

export function probeScript({ pair, timeout, inPod, progressFile }: ProbeOptions): Script {
  const { limit, pause, gpu, list, witness, file } = waitsWithin(timeout);
  const seconds = (duration: Duration) => String(Math.ceil(duration) / SECOND);
  const settings = {
    limit: seconds(limit),
    pause: pair ? seconds(pause) : '',
    gpu_limit: seconds(gpu),
    list_limit: seconds(pair ? pause + list : list),
    witness_limit: seconds(witness),
    file_limit: seconds(file),
    in_pod: inPod ? '1' : '',
    progress_file: progressFile ?? '',
  };
  return { name: 'probe', body, settings, timeout };
}

/** A format from which `printf` gives the text back, with nothing that sh, zsh, fish or tcsh would touch in single quotes. */
function printfFormat(text: string): string {
  const octal = (byte: number) => `\\${byte.toString(8).padStart(3, '0')}`;
  return text.replace(/\n|[^\n -~]+|['\\!%]/g, (found) =>
    found === '\n' ? '\\n' : [...Buffer.from(found)].map(octal).join(''),
  );
}

/**
 * Runs a script under `sh`, with no input, whatever the login does. A start-up file that ends in `exec zsh -l` drops our
 * command and leaves its standard input to that shell, so the input is written to mean the same in all of them. Its
 * lines start with a space, which keeps them out of most shells' history. Linux passes on at most 128 KiB in this way.
 */
export function inAnyLogin(script: string, timeout: Duration): SshCommand {
  const run = 'eval "unset LASTCALL_SCRIPT; $(printf "$LASTCALL_SCRIPT")"';
  const handOver = ` exec env LASTCALL_SCRIPT='${printfFormat(script)}' sh -c '${run}' sh lastcall-probe </dev/null\n`;
  // Where the command did run, this is `sh` already. There the alias makes the next line a call, and saves two programs.
  const decode = '[ "${BASH_VERSION-}" ] && printf -v rest "${2#*=}" 2>/dev/null || rest=$(printf "${2#*=}")';
  const inPlace = `in_place() { unalias exec; ${decode}; exec </dev/null; set -- lastcall-probe; eval "$rest"; exit; }`;
  const divert = '[ "${1-}" = lastcall-probe ] && alias exec=in_place';
  const opening = ` test "$0" = sh && eval '${inPlace}; ${divert}; ${readAhead(handOver.length)}'\n`;
  return { command: PROBE_COMMAND.join(' '), stdin: opening + handOver, timeout };
}
