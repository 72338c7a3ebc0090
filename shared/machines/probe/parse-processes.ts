import { unescape } from 'node:querystring';
import { z } from 'zod';
import type { Process, Running } from '../observation.ts';
import { count, type Lines, readLines, TICKS_PER_SECOND, word } from './blocks.ts';

const seconds = count.transform((ticks) => ticks / TICKS_PER_SECOND);

const timeForms = {
  uptime: z.tuple([count]),
  kernel: z.tuple([seconds]),
};

const forms = {
  uptime: timeForms.uptime,
  kernel: timeForms.kernel,
  wakeups: z.tuple([count, count]),
  user: z.tuple([count, word]),
  port: z.tuple([count, count, count], count),
  unit: z.tuple([word, word, word, word, word, word]),
  restarting: z.tuple([word]),
  forwarded: z.tuple([count]),
  'nfs-mounts': z.tuple([count]),
  'at-job': z.tuple([]),
  'ssh-port': z.tuple([count]),
  listed: z.tuple([z.enum(['processes', 'ports'])]),
  mounted: z.tuple([z.literal('hidepid')]),
  missing: z.tuple([z.literal('awk')]),
  cut: z.tuple([z.literal('short')]),
};

type Facts = Lines<typeof forms>;

/** There may be thousands of these lines, so one expression checks each. The last field is the command line, or whose it repeats. */
const ROW = /^p (\d+) (\d+) (\d+) (\w) (-?\d+) ([01]) (\d+) (\d+) (\d+) (\d+) (\d+) (\S+) :(\S*) (:.*|=\d+|\?)\n/gm;

const TIME_ROW = /^time (\d+) (\d+) (\d+) (\d+)\n/gm;

const MOST_GENERATIONS = 8;

export function parseProcesses(blocks: Map<string, string>): Running | undefined {
  if (blocks.has('processes-timeout')) return { processes: [], unread: 'reading them took too long' };
  const block = blocks.get('processes');
  if (block === undefined) return undefined;
  const facts = readLines(block.replace(ROW, ''), forms);
  if (!facts) return { processes: [], unread: 'the list was garbled' };

  const earlier = readLines(blocks.get('times')?.replace(TIME_ROW, ''), timeForms);
  const packaged = packagedUnits(facts);
  const processes = readRows(block, facts, packaged);
  addEarlierTimes(processes, blocks.get('times') ?? '');
  const listed = facts.listed.flat();
  return {
    processes,
    unread: whyUnread(processes, facts),
    uptimeSeconds: facts.uptime[0]?.[0],
    earlierUptimeSeconds: earlier?.uptime[0]?.[0],
    kernelCpuSeconds: facts.kernel[0]?.[0],
    earlierKernelCpuSeconds: earlier?.kernel[0]?.[0],
    ports: listed.includes('ports')
      ? facts.port.map(([port, uid, remoteConnections, ...localUids]) => ({ port, uid, remoteConnections, localUids }))
      : undefined,
    sshPort: facts['ssh-port'][0]?.[0],
    forwardedPackets: facts.forwarded[0]?.[0],
    nfsMounts: facts['nfs-mounts'][0]?.[0],
    hasAtJob: facts['at-job'].length > 0,
    restartingUnits: facts.restarting.flat().filter((unit) => !packaged.has(unit)),
  };
}

function readRows(block: string, facts: Facts, packaged: Set<string>): Process[] {
  const users = new Map(facts.user.toReversed());
  const wakeups = new Map(facts.wakeups);
  const commands = new Map<string, string[]>();
  return [...block.matchAll(ROW)].map((row) => {
    const number = (field: number) => Number(row[field]);
    const [pid, uid, unit = '-', command = '?'] = [number(1), number(11), row[12], row[14]];
    const args = command.startsWith(':') ? splitArgs(command.slice(1)) : (commands.get(command) ?? []);
    commands.set(`=${pid}`, args);
    return {
      pid,
      parent: number(2),
      group: number(3),
      name: row[13] ?? '',
      args,
      uid,
      user: users.get(uid) ?? `uid ${uid}`,
      state: row[4] ?? '',
      hasTerminal: number(5) !== 0,
      forked: number(6) === 1,
      startSeconds: number(10) / TICKS_PER_SECOND,
      cpu: { own: number(7) / TICKS_PER_SECOND, reaped: number(8) / TICKS_PER_SECOND },
      reapedFaults: number(9),
      wakeups: wakeups.get(pid),
      unit: unit === '-' ? undefined : { name: unit, packaged: packaged.has(unit) },
    };
  });
}

/** One that has ended since has handed all its time to a parent, so what it had used by then goes there too. */
function addEarlierTimes(processes: Process[], block: string): void {
  const alive = new Map(processes.map((process) => [process.pid, process]));
  const rows = [...block.matchAll(TIME_ROW)].map((row) => row.slice(1).map(Number));
  const parents = new Map(rows.map(([pid = 0, parent = 0]) => [pid, parent]));
  for (const [pid = 0, , own = 0, reaped = 0] of rows) {
    let heir = pid;
    for (let steps = 0; !alive.has(heir) && steps < MOST_GENERATIONS; steps++) heir = parents.get(heir) ?? 0;
    const process = alive.get(heir);
    if (!process) continue;
    const time = (process.earlierCpu ??= { own: 0, reaped: 0 });
    time.own += heir === pid ? own / TICKS_PER_SECOND : 0;
    time.reaped += (heir === pid ? reaped : own + reaped) / TICKS_PER_SECOND;
  }
}

function splitArgs(text: string): string[] {
  const args = text.split('\t').map((arg) => unescape(arg));
  return args.slice(0, args.findLastIndex((arg) => arg !== '') + 1);
}

/**
 * People also write units into the distribution's folder. A package's file is told from theirs by its date, which the
 * package manager sets back to the whole second at which it was built.
 */
function packagedUnits({ unit: files }: Facts): Set<string> {
  const packaged = new Map<string, boolean>();
  for (const [path, modified, changed, , time] of files) {
    const name = path.slice(path.lastIndexOf('/') + 1);
    const isPackaged = !path.startsWith('/etc/') && modified !== changed && /\.0+$/.test(time);
    packaged.set(name, isPackaged && packaged.get(name) !== false);
  }
  return new Set([...packaged.keys()].filter((name) => packaged.get(name)));
}

function whyUnread(processes: Process[], facts: Facts): string | undefined {
  if (facts.missing.length > 0) return 'it has no awk';
  if (facts.cut.length > 0) return 'there are too many';
  if (!facts.listed.flat().includes('processes') || processes.length === 0) return 'the list was cut off';
  const [first] = processes;
  const seesOnlyItsOwn = facts.mounted.length > 0 && processes.every(({ uid }) => uid !== 0 && uid === first?.uid);
  if (seesOnlyItsOwn || !processes.some(({ pid }) => pid === 1)) {
    return "hidepid hides other users' from this login; log in as root, or as a member of the group that the mount of /proc exempts";
  }
  return undefined;
}
