import { sumBy } from '../model/collections.ts';
import type { AssessContext, Counters, Sample } from '../model/observation.ts';
import type { BusyThresholds } from '../model/policy.ts';
import { formatDuration, SECOND } from '../model/time.ts';
import type { MachineObservation } from './observation.ts';
import type { BackgroundCpu } from './processes/background-cpu.ts';
import { above, amount, type Signal, unread } from './signals.ts';

const KB = 1000;

/** Under this, the kernel's hundredths of a second give no rate. */
const SHORTEST_SPAN_SECONDS = 0.03;

/** So that a wrong measurement of our own cost cannot hide a job. */
const MOST_OWN_CPU_SECONDS = 15;

/** The look itself, and a warning to the terminals or a lone sample that could not decide. */
const VISITS_BETWEEN_LOOKS = 2;

/** The smallest burstable instances get a twentieth of a core. Some hypervisors report far more steal than is possible. */
const MOST_STARVED = 20;

interface Meter {
  signal: string;
  unit: string;
  threshold: keyof BusyThresholds;
  /** How many of the counter's units, each second, make one of the threshold's. */
  scale: number;
  counters(sample: Sample): Counters | undefined;
  /** What we may have caused ourselves, in the counter's units. A login's is on top of the CPU time it was seen to use. */
  allowance: { pair: number; login: number };
}

const CPU: Meter = {
  signal: 'CPU',
  unit: 'cores',
  threshold: 'cpuCores',
  scale: 1,
  counters: ({ cpuSeconds }) => (cpuSeconds === undefined ? undefined : { all: cpuSeconds }),
  allowance: { pair: 0.01, login: 0.3 },
};

const NETWORK: Meter = {
  signal: 'network',
  unit: 'KB/s',
  threshold: 'networkKBps',
  scale: KB,
  counters: (sample) => sample.networkBytes,
  allowance: { pair: 4 * KB, login: 64 * KB },
};

const DISK: Meter = {
  signal: 'disk',
  unit: 'KB/s',
  threshold: 'diskKBps',
  scale: KB,
  counters: (sample) => sample.diskBytes,
  allowance: { pair: 16 * KB, login: 512 * KB },
};

const METERS = [CPU, NETWORK, DISK];

interface Span {
  from: Sample;
  to: Sample;
  seconds: number;
}

interface Rate {
  value: number;
  /** With no allowance taken off. */
  gross: number;
  /** What background used, which is in neither. */
  background: number;
  /** How many times more was wanted than given. The three above are of what was wanted. */
  starved: number;
  seconds: number;
}

interface CounterSignals {
  signals: Signal[];
  /** The host's clock or a counter went back. */
  restart: boolean;
  /** By the host's clock, since the last look at this life; with none, the length of the pair. */
  unseenSeconds: number;
}

/** Judges the pair by itself, as no login falls within it, and the stretch since the last look less our own cost. */
export function counterSignals(
  observation: MachineObservation,
  { previous, policy }: AssessContext,
  background?: BackgroundCpu,
): CounterSignals {
  const [first, second] = observation.samples;
  const sinceLast = spanOf(previous?.sample, first);
  const withinPair = spanOf(first, second);
  const [stretch, pair] = [sinceLast, withinPair].map((span) => (span && isUsable(span) ? span : undefined));
  const visitCpu = (observation.ownCpuSeconds?.login ?? 0) + (previous?.marks?.scriptCpuSeconds ?? 0);
  const measuredCpu = VISITS_BETWEEN_LOOKS * visitCpu;

  const signals = METERS.map((meter) => {
    const ownCost = meter.allowance.login + (meter === CPU ? Math.min(measuredCpu, MOST_OWN_CPU_SECONDS) : 0);
    // Traffic cannot be traced to a process. A user's still shows, by the process or the terminal that causes it.
    const ofHook = (span?: Span) => ((span?.from.uptimeSeconds ?? NaN) < (background?.hookUntil ?? NaN) ? Infinity : 0);
    const noise = meter === CPU ? background : { now: ofHook(pair), before: ofHook(stretch) };
    const rates = {
      now: rateOver(pair, meter, meter.allowance.pair, noise?.now),
      before: rateOver(stretch, meter, ownCost, noise?.before),
    };
    return judge(meter, rates, policy.busyAbove[meter.threshold], observation);
  });

  return {
    signals,
    restart: [sinceLast, withinPair].some((span) => span && wentBack(span)),
    unseenSeconds: Math.max(0, sinceLast?.seconds ?? 0) + (pair?.seconds ?? 0),
  };
}

function judge(
  meter: Meter,
  { now, before }: Record<'now' | 'before', Rate | undefined>,
  busyAbove: number,
  { samples, disksAreShared, networkIsShared }: MachineObservation,
): Signal {
  const { signal, unit } = meter;
  const highest = now && (!before || now.value >= before.value) ? now : before;
  if (!highest) return unmeasured(samples, meter);

  const reading = { signal, value: amount(highest.value), busyAbove, unit };
  if (highest.value > busyAbove) {
    const shown = `${reading.value} ${unit}`;
    if (meter === NETWORK && networkIsShared) {
      return unread('network unread', `the pod shares its node's network, which shows ${shown}`);
    }
    if (meter === DISK && disksAreShared) {
      return unread('disk unread', `the pod's cgroup has no disk counters, and its node's show ${shown}`);
    }
    const over = formatDuration(Math.round(highest.seconds * SECOND));
    const denied = highest.starved > 1.1 ? ', counting time that was stolen or throttled' : '';
    const text = `${signal} ${above(highest.value, busyAbove, ` ${unit}`)}, over ${over}${denied}`;
    return { state: 'busy', text, reading };
  }
  if (!now && samples.length > 1) return unmeasured(samples, meter);
  // A job could hide in a login's allowance; a pair has next to none.
  if (!now && highest.gross > busyAbove) return undecided(`${signal} use since the last look may be lastcall's own`);
  const besides = highest.background > busyAbove / 2 ? ` (and ${amount(highest.background)} for background)` : '';
  return { state: 'low', text: `${signal} ${reading.value} ${unit}${besides}`, reading };
}

function spanOf(from: Sample | undefined, to: Sample | undefined): Span | undefined {
  if (from?.uptimeSeconds === undefined || to?.uptimeSeconds === undefined) return undefined;
  return { from, to, seconds: to.uptimeSeconds - from.uptimeSeconds };
}

const isUsable = (span: Span) => span.seconds >= SHORTEST_SPAN_SECONDS;

const wentBack = (span: Span) => span.seconds < 0 || METERS.some((meter) => changes(span, meter)?.some(isNegative));

const isNegative = (change: number) => change < 0;

/** For each device that was there at both ends. */
function changes({ from, to }: Span, meter: Meter): number[] | undefined {
  const [before, after] = [meter.counters(from), meter.counters(to)];
  if (!before || !after) return undefined;
  const earlier = new Map(Object.entries(before));
  // A cgroup lists a disk only from its first use, so all that the disk shows is new.
  const isCgroupDisk = (device: string) => meter === DISK && device.includes(':');
  return Object.entries(after).map(([device, now]) => now - (earlier.get(device) ?? (isCgroupDisk(device) ? 0 : now)));
}

function rateOver(span: Span | undefined, meter: Meter, allowance: number, background = 0): Rate | undefined {
  const byDevice = span && changes(span, meter);
  if (!span || !byDevice || byDevice.some(isNegative)) return undefined;
  const all = sumBy(byDevice, Number);
  const starved = meter === CPU ? starvation(span, all) : 1;
  const total = Math.max(0, all - background * span.seconds * meter.scale);
  const divisor = (span.seconds * meter.scale) / starved;
  return {
    value: Math.max(0, total - allowance) / divisor,
    gross: total / divisor,
    background: (all - total) / divisor,
    starved,
    seconds: span.seconds,
  };
}

/** Time that was stolen or throttled is shared out by use, so what background or our own visit was denied is not work. */
function starvation({ from, to }: Span, usedSeconds: number): number {
  const denied = (to.deniedCpuSeconds ?? NaN) - (from.deniedCpuSeconds ?? NaN);
  return denied > 0 ? Math.min(MOST_STARVED, 1 + denied / usedSeconds) : 1;
}

function unmeasured(samples: Sample[], meter: Meter): Signal {
  if (samples.some((sample) => !meter.counters(sample))) {
    return unread(`${meter.signal} unread`, `the ${meter.signal} counters could not be read`);
  }
  if (samples.some(({ uptimeSeconds }) => uptimeSeconds === undefined)) {
    return unread('clock unread', 'its uptime could not be read');
  }
  return undecided('there are not yet two samples that can be compared');
}

const undecided = (text: string): Signal => ({ state: 'unread', cause: 'too few samples', text, wantsPair: true });
