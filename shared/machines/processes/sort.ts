// Only what is recognised is background. Everything else is work.
import type { Process, Running, Testimony } from '../observation.ts';
import { AGENTS, CONTAINER_CLIENTS, NEVER_BACKGROUND, REPORTS, RUNNERS, VIEWERS, WRAPPERS } from './background.ts';
import { type Command, commandOf, shortened } from './command.ts';
import { knownList, matcher } from './match.ts';

export type Role =
  | 'work'
  /** lastcall's own. */
  | 'probe'
  | 'hook'
  /** A known agent, or one named in `policy.background`; and a command that it runs. */
  | 'agent'
  | 'agent-command'
  | 'runner'
  /** Packaged, and otherwise unknown. */
  | 'service'
  | 'viewer'
  | 'keep-alive'
  /** A shell that waits for input. */
  | 'prompt'
  /** A shell or the like that waits for its children, all of which are background. */
  | 'wrapper'
  /** Its witness says so. */
  | 'unused';

export interface Named extends Process {
  /** Safe to keep and show. */
  program: string;
  command: Command;
  role: Role;
  /** It is a wrapper, though it may have turned out to be work. */
  isWrapper?: boolean;
  above?: Named;
  children: Named[];
  testimony?: Testimony;
}

/** In each list, parents come before their children. */
export interface Sorted {
  all: Named[];
  work: Named[];
  background: Named[];
}

const agents = knownList(AGENTS);
const runners = knownList(RUNNERS);
const wrappers = knownList(WRAPPERS);
const viewers = knownList(VIEWERS);
const containerClients = knownList(CONTAINER_CLIENTS);
const reports = knownList(REPORTS);
const neverBackground = knownList(NEVER_BACKGROUND);

/** An agent's child that outlives this is a job that it was asked to run. */
const LONGEST_AGENT_COMMAND_SECONDS = 120;

/** A longer sleep is no pause between two steps. */
const LONGEST_PAUSE_SECONDS = 30 * 86_400;

interface Surroundings {
  isNamed: (program: string) => boolean;
  uptimeSeconds: number;
  hasContainers: boolean;
  /** The oldest process of each unit. */
  mains: Map<string, Named>;
}

export function sortProcesses(running: Running, testimonies: Testimony[], background: string[]): Sorted {
  const processes = asTree(running.processes, testimonies);
  const youngestFirst = processes
    .filter(({ unit }) => unit)
    .sort((a, b) => b.startSeconds - a.startSeconds || b.pid - a.pid);
  const surroundings: Surroundings = {
    isNamed: matcher(background),
    uptimeSeconds: running.uptimeSeconds ?? Infinity,
    hasContainers: processes.some(({ program }) => /^(containerd-shim|conmon)/.test(program)),
    mains: new Map(youngestFirst.map((process) => [process.unit?.name ?? '', process])),
  };
  for (const process of processes) process.role = roleOf(process, surroundings);
  for (const process of processes.toReversed()) {
    process.isWrapper = process.role === 'wrapper';
    if (process.isWrapper && !onlyWaits(process)) process.role = 'work';
  }
  return {
    all: processes,
    work: processes.filter(({ role }) => role === 'work'),
    background: processes.filter(({ role }) => role !== 'work'),
  };
}

/** Whether a unit that has no process just now would be background if it had. */
export function isBackgroundUnit(unit: string, background: string[]): boolean {
  return (
    agents.hasUnit(unit) ||
    namesOf(unit).some((name) => matcher(background)(name) || agents.hasName(name) || runners.hasName(name))
  );
}

const namesOf = (unit: string) => [unit, unit.replace(/@?\.service$/, '')];

/** Parents first. A parent is never younger than its child, which also rules out a loop of reused pids. */
function asTree(processes: Process[], testimonies: Testimony[]): Named[] {
  // Of two testimonies about one process, `unused` is the weaker.
  const ranked = testimonies.toSorted((a, b) => Number(b.state === 'unused') - Number(a.state === 'unused'));
  const spokenFor = new Map(ranked.flatMap((testimony) => testimony.pids.map((pid) => [pid, testimony] as const)));
  const commands = new Map<string[], Command>();
  const all = processes.map((process): Named => {
    const { args, pid } = process;
    const command = (args.length > 0 && commands.get(args)) || commandOf(process);
    commands.set(args, command);
    const testimony = spokenFor.get(pid);
    const program = testimony?.program === undefined ? command.program : shortened(testimony.program);
    return { ...process, program, command, role: 'work', children: [], testimony };
  });
  const byPid = new Map<number, Named>();
  for (const process of all.sort((a, b) => a.startSeconds - b.startSeconds || a.pid - b.pid)) {
    process.above = byPid.get(process.parent);
    process.above?.children.push(process);
    byPid.set(process.pid, process);
  }
  return all;
}

function roleOf(process: Named, surroundings: Surroundings): Role {
  const { command, program, above, unit, testimony } = process;
  const { isNamed, uptimeSeconds, hasContainers } = surroundings;
  if (above?.role === 'hook' || isHook(process)) return 'hook';
  if (above?.role === 'probe' || isProbe(process)) return 'probe';
  if (testimony?.state === 'unused') return 'unused';
  if (testimony && (testimony.state === 'in-use' || !isNamed(program))) return 'work';

  // A script that someone started at a terminal is theirs, whatever it is called.
  const isByHand = command.isScript && process.hasTerminal;
  if (runners.has(command)) return isServingFiles(process) ? 'work' : 'runner';
  const isWrapper = command.shell === 'input' || command.shell === 'text' || wrappers.has(command);
  if (isNamed(program) && !isWrapper) return 'agent';
  const isOwnUnit = unit !== undefined && !runners.hasUnit(unit.name);
  if (isOwnUnit && namesOf(unit.name).some(isNamed)) return 'agent';
  if (agents.hasUnit(unit?.name) || (agents.has(command) && !isByHand)) return 'agent';
  if (neverBackground.hasName(program)) return 'work';
  if (above?.role === 'agent' || above?.role === 'agent-command') {
    const isBrief = uptimeSeconds - process.startSeconds < LONGEST_AGENT_COMMAND_SECONDS;
    if (isBrief || program === 'sleep' || (process.forked && program === above.program)) return 'agent-command';
  }
  if (isKeepAlive(process)) return 'keep-alive';
  if (isViewer(process) || (hasContainers && containerClients.has(command))) return 'viewer';
  if (isOwnUnit && unit.packaged && isService(process, surroundings.mains.get(unit.name))) return 'service';
  if (command.shell === 'input' && process.children.length === 0) return isAtPrompt(process) ? 'prompt' : 'work';
  return command.shell || isWrapper ? 'wrapper' : 'work';
}

/** With no child, it runs commands of its own or waits for something that cannot be seen. */
const onlyWaits = (wrapper: Named) =>
  wrapper.children.length > 0 &&
  wrapper.children.every((child) => child.role !== 'work' && (child.role !== 'viewer' || isOnlyShown(child, wrapper)));

/** A shell may act on what a viewer prints, or go on to its next step when the viewer ends. */
function isOnlyShown({ program, command, group }: Named, wrapper: Named): boolean {
  const { shell, args } = wrapper.command;
  if (!shell || program === 'ssh' || containerClients.has(command) || (program === 'tail' && isEntry(wrapper)))
    return true;
  if (shell === 'input') return group !== wrapper.group;
  const lastStep = stepsOf(args[0])?.findLast(Boolean) ?? '';
  return shell === 'text' && /^(exec )?(\S*\/)?(\S+)/.exec(lastStep)?.[3] === program;
}

/** The commands of a shell's text, with each pipeline as one. Absent if the probe has cut the text short. */
const stepsOf = (text = '') =>
  text.endsWith('...') ? undefined : text.split(/[;&\n]|\|\|/).map((step) => step.trim());

/** A container's own command, or a subshell of it. */
function isEntry({ pid, above, forked, command }: Named): boolean {
  if (forked && command.shell && above) return isEntry(above);
  return pid === 1 || /^(containerd-shim|conmon|tini|docker-init|dumb-init|catatonit)/.test(above?.program ?? '');
}

/** Also the login that is about to run one, and the message of the day that any login builds. */
function isProbe({ command, args }: Named): boolean {
  const { shell, program } = command;
  if (program === 'run-parts') return args.includes('/etc/update-motd.d');
  if (!shell && program !== 'timeout' && !wrappers.has(command)) return false;
  return args.some((arg) => arg === 'lastcall-probe' || /^(exec )?sh -s lastcall-probe$/.test(arg));
}

/** The shell that hook.sh starts. Its text comes before its name, and is too long to be listed whole. */
const isHook = ({ command, args }: Named) =>
  command.shell === 'text' && args[2]?.startsWith(': lastcall-hook') === true;

const isServingFiles = ({ args: [title] }: Named) => title?.includes('@internal-sftp') === true;

/** A subshell is a loop or a job, except that zsh's prompts keep some as helpers. */
const isAtPrompt = ({ state, forked, program }: Named) => state === 'S' && (!forked || program === 'zsh');

const SECONDS_IN: Record<string, number> = { m: 60, h: 3600, d: 86_400 };

/** Shell text that loops for ever and does nothing, as a container's entry often is. */
const IDLE_STEP = /^(|done|true|:|wait( \$!)?|sleep [\d.]+[smhd]?|(echo|trap) [^$`<>|]*|exec "\$@")$/;
const isIdleLoop = (text: string) =>
  /\bwhile\b/.test(text) &&
  stepsOf(text)?.every((step) => IDLE_STEP.test(step.replace(/^(while|do)\b\s*/, ''))) === true;

function isKeepAlive(process: Named): boolean {
  const { program, args, isScript, shell } = process.command;
  if (shell === 'text') return isIdleLoop(args[0] ?? '');
  if (isScript) return false;
  if (program === 'tail') return /^-[fF] \/dev\/null$/.test(args.join(' '));
  if (program === 'cat') return isEntry(process) && args.length === 0;
  if (program !== 'sleep') return false;
  // Nothing comes after a container's own command.
  if (isEntry(process) || process.above?.role === 'keep-alive') return true;
  const [time = ''] = args;
  return /^inf/i.test(time) || parseFloat(time) * (SECONDS_IN[time.slice(-1)] ?? 1) > LONGEST_PAUSE_SECONDS;
}

function isViewer({ command, above, group }: Named): boolean {
  const { program, args, isScript } = command;
  if (viewers.has(command)) return true;
  if (above?.role === 'viewer' && (above.program === 'watch' || above.command.shell)) return true;
  if (isScript) return false;
  const has = (option: RegExp) => args.some((arg) => option.test(arg));
  switch (program) {
    case 'tail':
      return has(/^(-\w*[fF]|--follow)/) && !has(/^--pid/);
    case 'watch':
      return watchesReports(args);
    case 'ssh':
      return isTunnel(args);
    case 'tee':
    case 'grep':
      // One that ends at a match lets the next step start.
      if (has(/^(-\w*[mql]|--(max-count|quiet|silent))/) || above?.command.shell !== 'input') return false;
      return above.children.some((other) => other.group === group && ['viewer', 'unused'].includes(other.role));
    default:
      return false;
  }
}

/** `-N` counts only among ssh's own options: in `ssh head srun -N 2 train` it is the remote command's. */
function isTunnel(args: string[]): boolean {
  const words = args.filter(
    (arg, at) => !arg.startsWith('-') && !/^-[46ACfgnNqTv]*[bcDEFiJlLmopRSw]$/.test(args[at - 1] ?? ''),
  );
  return words.length === 1 && args.some((arg) => /^-[46ACfgnqTv]*N/.test(arg));
}

/** Without the options that make `watch` end by itself. */
const WATCH_OPTIONS =
  /^((-[bcdptwx]*n ?|--interval[= ])[\d.]+ |-[bcdptwx]+ |--(color|differences\S*|no-title|precise) )*/;

function watchesReports(args: string[]): boolean {
  const text = args.join(' ').replace(WATCH_OPTIONS, '');
  if (/[`>]|\$\(|\.\.\.$/.test(text)) return false;
  return text.split(/[;|&\n]+/).every((step) => {
    const [name = '', ...rest] = step.trim().split(/\s+/);
    const command = commandOf({ name: name.slice(name.lastIndexOf('/') + 1), args: [name, ...rest] });
    return viewers.has(command) || reports.has(command);
  });
}

const PACKAGED = /^\/(usr\/(?!local\/)|s?bin\/|lib(64)?\/)/;
const HELPERS = /^\/(usr\/)?(sbin|lib|lib64|libexec)\//;

/** A packaged unit's own program, its copies and its helpers. Anything else in the unit may be a job that it runs. */
function isService(process: Named, main: Named | undefined): boolean {
  const { command, above, program } = process;
  const { path, isScript, shell } = command;
  if (shell && !isScript) return false;
  if (process === main) return PACKAGED.test(path) || (!isScript && !path.includes('/'));
  return above?.role === 'service' && (program === above.program || HELPERS.test(path));
}
