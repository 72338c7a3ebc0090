import { z } from 'zod';
import type { Counters, Sample } from '../../model/observation.ts';
import { TERMINAL_CLOCK_STEP_SECONDS } from '../observation.ts';
import { count, type Lines, readLines, TICKS_PER_SECOND, word } from './blocks.ts';

const SECTOR_BYTES = 512;
const RDMA_WORD_BYTES = 4;

const one = z.tuple([count]);
/** An interface may be called anything. */
const traffic = z.tuple([z.string().min(1).max(128), count, count]);

const forms = {
  uptime: one,
  cpu: z.tuple([count, count, count, count, count, count, count], count),
  'cpu-us': one,
  'cpu-ns': one,
  'throttled-us': one,
  'throttled-ns': one,
  net: traffic,
  rdma: traffic,
  efa: traffic,
  disk: traffic,
  'disk-bytes': traffic,
  listed: z.tuple([z.enum(['net', 'disk', 'node-disk'])]),
  boot: z.tuple([word]),
  instance: z.tuple([word]),
  cloud: z.tuple([word]),
  login: one,
};

type Key = keyof typeof forms;

interface ParsedSample {
  sample: Sample;
  loginCpuSeconds: number;
  disksAreShared: boolean;
  instanceId: string | undefined;
  cloud: string | undefined;
}

export function parseSample(block: string | undefined): ParsedSample | undefined {
  // A counter that makes no sense costs only its own signal.
  const odd = new Set<string>();
  const lines = readLines(block, forms, odd);
  if (!lines) return undefined;
  const listed = new Set(lines.listed.flat());
  const whole = (...keys: Key[]) => !keys.some((key) => odd.has(key));
  // A port that has no counters to speak of is left out, while an interface or a disk that has none leaves its sum unread.
  const network = { ...bytes(lines.net, 1), ...bytes(lines.rdma, RDMA_WORD_BYTES), ...bytes(lines.efa, 1) };
  const disks = { ...bytes(lines.disk, SECTOR_BYTES), ...bytes(lines['disk-bytes'], 1) };
  const disksListed = listed.has('disk') || listed.has('node-disk');
  return {
    sample: {
      bootId: lines.boot[0]?.[0],
      uptimeSeconds: lines.uptime[0]?.[0],
      ...(whole('cpu-us', 'cpu-ns') && cpuTimes(lines)),
      networkBytes: listed.has('net') && whole('net') ? network : undefined,
      diskBytes: disksListed && whole('disk', 'disk-bytes') ? disks : undefined,
    },
    loginCpuSeconds: (lines.login[0]?.[0] ?? 0) / TICKS_PER_SECOND,
    disksAreShared: listed.has('node-disk'),
    instanceId: lines.instance[0]?.[0],
    cloud: lines.cloud[0]?.[0],
  };
}

/** Over a pod's cgroups, which count in microseconds or nanoseconds by their version. */
function seconds(micro: [number][], nano: [number][]): number | undefined {
  const sum = (lines: [number][]) => lines.reduce((total, [value]) => total + value, 0);
  return micro.length + nano.length > 0 ? sum(micro) / 1e6 + sum(nano) / 1e9 : undefined;
}

function cpuTimes(lines: Lines<typeof forms>): Pick<Sample, 'cpuSeconds' | 'deniedCpuSeconds'> {
  const [host] = lines.cpu;
  if (!host) {
    return {
      cpuSeconds: seconds(lines['cpu-us'], lines['cpu-ns']),
      deniedCpuSeconds: seconds(lines['throttled-us'], lines['throttled-ns']),
    };
  }
  // Guests' time is in user and nice already. Steal and iowait are not work.
  const [user, nice, system, , , irq, softirq, steal] = host;
  return {
    cpuSeconds: (user + nice + system + irq + softirq) / TICKS_PER_SECOND,
    deniedCpuSeconds: steal === undefined ? undefined : steal / TICKS_PER_SECOND,
  };
}

function bytes(devices: z.output<typeof traffic>[], unit: number): Counters {
  const sums = new Map<string, number>();
  for (const [name, inward, outward] of devices) sums.set(name, (sums.get(name) ?? 0) + (inward + outward) * unit);
  return Object.fromEntries(sums);
}

const sessionForms = {
  ticks: z.tuple([count]),
  now: z.tuple([count]),
  hidden: z.tuple([z.literal('processes')]),
  session: z.tuple([count, count]),
  terminal: z.tuple([word, count, count, count]),
  listed: z.tuple([z.literal('sessions')]),
};

/** From the kernel's packed device number; every pseudo-terminal has the same major. */
const terminalPath = (device: number) => `/dev/pts/${(device & 0xff) | ((device >>> 12) & 0xfff00)}`;

export function parseSessions(block: string | undefined): Pick<Sample, 'sessionIdleSeconds' | 'inputAgeSeconds'> {
  const lines = readLines(block, sessionForms);
  const nowTicks = lines?.ticks[0]?.[0];
  if (!lines?.listed.length || nowTicks === undefined) return {};

  // By terminal; a session with none is known only by when it began.
  const logins = lines.session.map(([device, started]) => ({
    path: device === 0 ? undefined : terminalPath(device),
    age: Math.max(0, nowTicks - started) / TICKS_PER_SECOND,
  }));
  const idle = logins.filter(({ path }) => !lines.terminal.some(([name]) => name === path)).map(({ age }) => age);
  const inputs: number[] = [];

  const now = lines.now[0]?.[0];
  for (const [path, read, written, changed] of lines.terminal) {
    if (now === undefined) return {};
    const age = Math.max(0, now - read);
    // A terminal is born with its three times equal, and only input moves the first, in steps of 8 seconds.
    const typedIn = read > Math.min(written, changed);
    const mayBeLogin = lines.hidden.length > 0 && path.startsWith('/dev/pts/');
    if (!typedIn && !mayBeLogin && !logins.some((login) => login.path === path)) continue;
    idle.push(age);
    // Input in a terminal's first moments leaves no trace.
    if (typedIn || age < TERMINAL_CLOCK_STEP_SECONDS) inputs.push(age);
  }
  return { sessionIdleSeconds: idle, inputAgeSeconds: inputs.length > 0 ? Math.min(...inputs) : undefined };
}
