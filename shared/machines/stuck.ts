// A collective that waits for a dead rank spins its GPUs and a core or two for each. Real work moves something else too.
import { sumBy } from '../model/collections.ts';
import type { AssessContext, Assessment } from '../model/observation.ts';
import { counted } from '../model/text.ts';
import { formatDuration, MINUTE } from '../model/time.ts';
import type { Gpu, MachineObservation } from './observation.ts';
import type { Named, Sorted } from './processes/sort.ts';
import { listed, type Marks, type Signal } from './signals.ts';

const SPINS_FROM_PERCENT = 90;

/** As shares of the power limit. Hangs are reported at under a quarter of it, and training at over two thirds. */
const MOST_POWER = 1 / 3;
const MOST_POWER_DRIFT = 0.05;

/** A rank waits with its main thread and the library's proxy thread. */
const SPINNING_CORES = 2.2;

/** So that two looks in quick succession do not take a few ticks for a rate. */
const CPU_SLACK_SECONDS = 1;

interface Finding {
  /** Present once nothing has moved for `stuckAfter`. */
  stuck?: Pick<Assessment, 'verdict' | 'reasons' | 'since'>;
  marks: Marks;
}

/** NaN if any was not read. */
const sum = <T>(items: T[], value: (item: T) => number | undefined) => sumBy(items, (item) => value(item) ?? NaN);

const cpuOf = (processes: Named[]) => Math.round(100 * sum(processes, ({ cpu }) => cpu.own + cpu.reaped)) / 100;

const spins = ({ percent, watts = NaN, limitWatts = NaN }: Gpu) =>
  percent >= SPINS_FROM_PERCENT && watts <= limitWatts * MOST_POWER;

/** The holders with all that runs under them, such as data loaders. */
function familyOf(holders: Named[]): Set<Named> {
  const family = new Set(holders);
  for (const { children } of family) for (const child of children) family.add(child);
  return family;
}

/** `signals` are the machine's own, without what applications say: a deadlocked job is still a running one to them. */
export function findStuckJob(
  { gpu, running, failure }: MachineObservation,
  { all, work }: Sorted,
  signals: Signal[],
  { now, policy, previous, afterGap }: AssessContext,
): Finding {
  const { gpuPercent, cpuCores } = policy.busyAbove;
  const active = gpu?.gpus.filter(({ percent }) => percent > gpuPercent) ?? [];
  if (!gpu || !running || active.length === 0) return { marks: {} };

  const pids = new Set(gpu.holders);
  const holders = all.filter(({ pid }) => pids.has(pid));
  const isAllRead =
    !failure && !running.unread && !gpu.opaque && !gpu.unread && pids.size > 0 && holders.length === pids.size;
  const isLow = (name: string) => signals.some(({ state, reading }) => state === 'low' && reading?.signal === name);
  const isStill = ({ memoryPercent, videoPercent = 0 }: Gpu) => memoryPercent === 0 && videoPercent === 0;
  if (!isAllRead || !isLow('network') || !isLow('disk') || !active.every(spins) || !gpu.gpus.every(isStill)) {
    return { marks: {} };
  }

  const job = [...familyOf(holders)];
  const constants = {
    'flat:gpus': sum(active, ({ index }) => 2 ** index),
    'flat:memory': sum(gpu.gpus, ({ memoryMiB }) => memoryMiB),
    'flat:pids': sum(job, ({ pid }) => pid),
    'flat:bytes': sum(job, ({ pid }) => gpu.io?.[pid] && gpu.io[pid].read + gpu.io[pid].written),
  };
  const clocks = {
    'flat:uptime': running.uptimeSeconds ?? NaN,
    'flat:holder-cpu': cpuOf(holders),
    'flat:other-cpu': cpuOf(work.filter(({ pid }) => !pids.has(pid))),
  };
  const current = { ...constants, ...clocks };
  if (Object.values(current).some(Number.isNaN)) return { marks: {} };

  const earlier = (!afterGap && previous?.marks) || {};
  const change = (key: keyof typeof clocks) => clocks[key] - (earlier[key] ?? NaN);
  const usedAtMost = (key: keyof typeof clocks, cores: number) =>
    Math.abs(change(key)) <= cores * change('flat:uptime') + CPU_SLACK_SECONDS;
  const [watts, limit] = [sum(active, (each) => each.watts), sum(active, (each) => each.limitWatts)];
  const { 'flat:since': since = now, 'flat:watts': firstWatts = NaN } = earlier;
  const isFlat =
    Object.entries(constants).every(([key, value]) => earlier[key] === value) &&
    Math.abs(watts - firstWatts) <= limit * MOST_POWER_DRIFT &&
    usedAtMost('flat:holder-cpu', SPINNING_CORES * holders.length) &&
    usedAtMost('flat:other-cpu', cpuCores);
  const marks = { ...current, 'flat:since': isFlat ? since : now, 'flat:watts': isFlat ? firstWatts : watts };

  // A person who looks into the hang, or a progress file, has the last word. Neither makes the job move.
  const isOverruled = signals.some(({ state, reading }) => state !== 'low' && reading?.signal !== 'CPU');
  if (!isFlat || isOverruled || now - since < policy.stuckAfter) return { marks };
  const names = listed(holders.map(({ program }) => program));
  const reasons = [
    `${counted(active.length, 'GPU')} at ${Math.min(...active.map(({ percent }) => percent))}% or more, ` +
      `with no sign of progress for ${formatDuration(Math.floor((now - since) / MINUTE) * MINUTE)}`,
    `power steady at ${Math.round(watts)} of ${Math.round(limit)} W, no GPU memory traffic, and no change in the memory in use`,
    `${names} read and wrote nothing, and network and disk were under their thresholds`,
  ];
  return { stuck: { verdict: 'stuck', reasons, since }, marks };
}
