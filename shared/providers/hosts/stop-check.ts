// Whether a stopCommand could run on a host, found out without running any of it.
import { parse } from 'shell-quote';
import { printable, shellWord } from '../../model/text.ts';

const CHECKED = 'lastcall-checked';
const PROBLEM = 'lastcall-problem ';
const QUOTED_CHARACTERS = 300;
const SEPARATORS = new Set([';', '&', '&&', '||', '|', '(']);
const BEFORE_A_PROGRAM = /^(\w+=.*|if|then|elif|else|while|until|do|!|\{|exec|nohup)$/s;

/** A word whose value only the host knows is `undefined`. */
type Words = (string | undefined)[];

/** The simple commands of a script, each from its program on. */
function commandsIn(script: string): Words[] {
  const lines = script
    .replaceAll('\\\n', '')
    .replace(/(?<=\s)\d(?=[<>])/g, '')
    .split('\n');
  const commands: Words[] = [];
  for (const line of lines) {
    let words: Words = [];
    commands.push(words);
    let redirected = false;
    for (const token of parse<{ variable: true }>(line, () => ({ variable: true }))) {
      const op = typeof token === 'object' && 'op' in token ? token.op : '';
      const word = typeof token === 'string' && !/[$`]/.test(token) ? token : undefined;
      if (SEPARATORS.has(op)) commands.push((words = []));
      else if (/[<>]/.test(op)) redirected = true;
      else if (redirected) redirected = false;
      else if (typeof token === 'object' && 'comment' in token) break;
      else if (words.length > 0 || !BEFORE_A_PROGRAM.test(word ?? '')) words.push(word);
    }
  }
  return commands.filter((words) => words.length > 0);
}

const spelt = (word: string) => (word.startsWith('~/') ? `"$HOME"${shellWord(word.slice(1))}` : shellWord(word));

/** Arguments may hold secrets, so only those that a check needs are sent. */
function checksOf([program, ...args]: Words): string[] {
  if (program === undefined) return [];
  const name = program.split('/').at(-1);
  const verb = args.find((word) => !word?.startsWith('-'));
  if (name === 'sudo') {
    const command = args.slice(
      args.findIndex((word, n) => !word?.startsWith('-') && !/^-[ug]$/.test(args[n - 1] ?? '')),
    );
    const known = command.filter((word) => word !== undefined);
    const allowed = known.length === command.length ? ` && may_sudo ${known.map(spelt).join(' ')}` : '';
    return [`exists ${spelt(program)}${allowed}`, ...checksOf(command).filter((check) => check.startsWith('has_verb'))];
  }
  const needsRoot = /^(poweroff|shutdown|halt)$/.test((name === 'systemctl' ? verb : name) ?? '');
  return [
    `exists ${spelt(program)}${needsRoot ? ` && is_root ${spelt(program)}` : ''}`,
    ...(name === 'systemctl' && verb ? [`has_verb ${spelt(verb)}`] : []),
  ];
}

/** `certain` is false where one command may change, or stand in for, what another finds. */
export function stopCheck(stopCommand: string): { script: string; certain: boolean } {
  const commands = commandsIn(stopCommand);
  const script = `problem() { printf '%s\\n' "${PROBLEM}$*"; return 1; }
exists() {
  found=$(command -v -- "$1") && case $found in */*) [ -f "$found" ] && [ -x "$found" ] ;; esac ||
    problem "$1 is not found, or is not executable"
}
is_root() { [ "$(id -u)" = 0 ] || problem "$1 needs root, and there is no sudo before it"; }
may_sudo() { said=$(sudo -n -l -- "$@" 2>&1) || problem "sudo would not run $1:" \${said:-sudoers does not allow it}; }
has_verb() { systemctl --help 2>/dev/null | grep -qw -- "$1" || problem "systemctl has no command $1"; }
check() {
  set -f
  ${commands.flatMap(checksOf).join('\n  ')}
  echo ${CHECKED}
}
check </dev/null
`;
  return { script, certain: commands.length === 1 };
}

/** Absent if the check did not run to its end. */
export function problemsIn(stdout: string): string[] | undefined {
  if (!stdout.includes(CHECKED)) return undefined;
  const lines = stdout.split('\n').flatMap((line) => line.split(PROBLEM).slice(1));
  return lines.map((line) => printable(line).slice(0, QUOTED_CHARACTERS));
}
