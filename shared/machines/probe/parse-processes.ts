import { unescape } from 'node:querystring';
import { z } from 'zod';
import type { CpuTime, Process, Running } from '../../model/machine.ts';
import { count, type Lines, readLines, TICKS_PER_SECOND, word } from './blocks.ts';

const seconds = count.transform((ticks) => ticks / TICKS_PER_SECOND);

const timeForms = {
  uptime: z.tuple([count]),
  time: z.tuple([count, seconds, seconds]),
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
  'ssh-port': z.tuple([count]),
  listed: z.tuple([z.enum(['processes', 'ports'])]),
  mounted: z.tuple([z.literal('hidepid')]),
  missing: z.tuple([z.literal('awk')]),
  cut: z.tuple([z.literal('short')]),
  timed: z.tuple([z.literal('out')]),
};

type Facts = Lines<typeof forms>;

/** There may be thousands of these lines, so one expression checks each. The last field is the command line, or whose it repeats. */
const ROW = /^p (\d+) (\d+) (\d+) (\w) (-?\d+) ([01]) (\d+) (\d+) (\d+) (\d+) (\d+) (\S+) :(\S*) (:.*|=\d+|\?)\n/gm;

export function parseProcesses(blocks: Map<string, string>): Running | undefined {
  const block = blocks.get('processes');
  if (block === undefined) return undefined;
  if (block.endsWith('timed out\n')) return { processes: [], unread: 'reading them took too long' };
  const facts = readLines(block.replace(ROW, '').replace(/^\n/, ''), forms);
  if (!facts) return { processes: [], unread: 'the list was garbled' };

  const earlier = readLines(blocks.get('times'), timeForms);
  const processes = readRows(block, facts, earlier);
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
    restartingUnits: facts.restarting.flat(),
  };
}

function readRows(block: string, facts: Facts, earlier: Lines<typeof timeForms> | undefined): Process[] {
  const users = new Map(facts.user.toReversed());
  const wakeups = new Map(facts.wakeups);
  const packaged = packagedUnits(facts);
  const times = new Map(earlier?.time.map(([pid, own, reaped]): [number, CpuTime] => [pid, { own, reaped }]));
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
      earlierCpu: times.get(pid),
      reapedFaults: number(9),
      wakeups: wakeups.get(pid),
      unit: unit === '-' ? undefined : { name: unit, packaged: packaged.has(unit) },
    };
  });
}

/** Tabs part the arguments, except where BusyBox's grep has put each on a line of its own. */
function splitArgs(text: string): string[] {
  const args = text.split(text.includes('\t') ? '\t' : '%0A').map((arg) => unescape(arg));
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
