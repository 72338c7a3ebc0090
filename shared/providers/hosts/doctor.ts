import { execFile } from 'node:child_process';
import { parse } from 'shell-quote';
import { didYouMean } from '../../config/suggest.ts';
import { inAnyLogin } from '../../machines/probe/script.ts';
import { groupBy } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import type { Finding } from '../../model/provider.ts';
import { counted, printable, shellWord } from '../../model/text.ts';
import { groupByFinding, type ProviderContext } from '../definition.ts';
import { type Host, routeOf } from './host.ts';

const MOST_CHECKED = 100;
const check = 'stopCommand';

function checkGroupBy(hosts: Host[], key: string): Finding {
  const tags = hosts.flatMap(({ entry }) => Object.entries(entry.tags ?? {}));
  const count = tags.filter(([name, value]) => name === key && value).length;
  const meant = printable(didYouMean(key, new Set(tags.map(([name]) => name))));
  const fix = `Give it to the hosts of each job in their tags, or remove groupBy.${meant}`;
  return groupByFinding(`tag ${key}`, count, 'host', fix);
}

/** By this machine's sh, which reads the command and runs none of it. A host's sh may take more, so it only warns. */
function syntaxFindings(stopCommand: string, { signal }: Deadline): Promise<Finding[]> {
  const message = 'sh cannot parse it.';
  const fix = 'Check its quotes and brackets with sh -n.';
  return new Promise((resolve) =>
    execFile('sh', ['-n', '-c', stopCommand], { signal }, (error) =>
      resolve(typeof error?.code === 'number' ? [{ check, state: 'warning', message, fix }] : []),
    ),
  );
}

async function stopFindings(hosts: Host[], stopCommand: string, { scope, ssh }: ProviderContext, deadline: Deadline) {
  const unparsed = await syntaxFindings(stopCommand, deadline);
  if (unparsed.length > 0) return unparsed;
  const { script, certain } = stopCheck(stopCommand);
  const command = inAnyLogin(script, scope.ssh.timeout);
  const answers = await Promise.all(
    hosts.slice(0, MOST_CHECKED).map(async (host) => {
      const problems = problemsIn((await ssh.run(routeOf(host, scope.ssh), command, deadline)).stdout);
      const name = printable(host.entry.aliases?.[0] ?? host.way.host);
      return problems ? [{ name, problems: problems.join('; ') }] : [];
    }),
  );
  if (answers.flat().length === 0) {
    const fix = 'Try again once a host answers.';
    return [{ check, state: 'warning', message: 'It could not be checked on any host.', fix } satisfies Finding];
  }
  return [...groupBy(answers.flat(), ({ problems }) => problems)].map(([problems, same]): Finding => {
    if (!problems) {
      const where = `${same.length} of ${counted(hosts.length, 'host')}`;
      return { check, state: 'ok', message: `its programs are at hand on ${where}; it was not run` };
    }
    return {
      check,
      state: certain ? 'failed' : 'warning',
      message: `On ${same[0].name}${same.length > 1 ? ` and ${same.length - 1} more` : ''}, ${problems}.`,
      fix: 'Correct stopCommand, or install what it names. For sudo, allow the command with NOPASSWD in sudoers.',
    };
  });
}

export async function diagnose(
  hosts: Host[],
  stopCommand: string | undefined,
  context: ProviderContext,
  deadline: Deadline,
): Promise<Finding[]> {
  if (hosts.length === 0) return [];
  const { groupBy: key } = context.scope;
  return [
    ...(key === undefined ? [] : [checkGroupBy(hosts, key)]),
    ...(stopCommand === undefined ? [] : await stopFindings(hosts, stopCommand, context, deadline)),
  ];
}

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

/**
 * A script that finds out whether the command could run, without running any of it. `certain` is false where one
 * command may change, or stand in for, what another finds.
 */
function stopCheck(stopCommand: string): { script: string; certain: boolean } {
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
function problemsIn(stdout: string): string[] | undefined {
  if (!stdout.includes(CHECKED)) return undefined;
  const lines = stdout.split('\n').flatMap((line) => line.split(PROBLEM).slice(1));
  return lines.map((line) => printable(line).slice(0, QUOTED_CHARACTERS));
}
