import type { Policy } from '../model/policy.ts';
import { counted } from '../model/text.ts';
import type { Gpu, GpuReading } from './observation.ts';
import { shortened } from './processes/command.ts';
import type { Role, Sorted } from './processes/sort.ts';
import { above, listed, type Signal, unread } from './signals.ts';

/** The driver keeps a few for itself. The smallest program takes several times this. */
const EMPTY_MIB = 16;

/** Monitors keep a device open, and so do applications that say they are unused. */
const HOLDS_FOR_NOTHING = new Set<Role>(['agent', 'agent-command', 'viewer', 'runner', 'unused', 'probe', 'hook']);

const CAUSE = 'GPU unread';

export function acceleratorSignals(
  reading: GpuReading | undefined,
  sorted: Sorted,
  { busyAbove: { gpuPercent } }: Policy,
): Record<'load' | 'holding', Signal[]> {
  // No GPU can be above 100%, so one that cannot be read no longer matters.
  if (gpuPercent >= 100) return { load: [], holding: [] };
  if (!reading) return { load: [unread(CAUSE, 'the GPUs were not read')], holding: [] };
  const hooks = sorted.background.filter(({ role, pid }) => role === 'hook' && reading.holders?.includes(pid));
  const isOnlyHooks = hooks.length > 0 && hooks.length === reading.holders?.length;
  return {
    load: [
      ...(isOnlyHooks ? [] : loadSignals(reading, gpuPercent)),
      ...(reading.unread ? [unread(CAUSE, reading.unread)] : []),
    ],
    holding: holderSignals(reading, sorted),
  };
}

/** Without persistence mode, our own question starts the driver, and its memory scrubbing reads as load. */
function isWaking({ memoryMiB = Infinity }: Gpu, { gpus, holders, holdersUnread }: GpuReading): boolean {
  if (memoryMiB > EMPTY_MIB || !holders || holdersUnread) return false;
  return holders.length === 0 || gpus.some((other) => (other.memoryMiB ?? 0) > EMPTY_MIB);
}

function loadSignals(gpuReading: GpuReading, busyAbove: number): Signal[] {
  const { gpus } = gpuReading;
  const loads = gpus.flatMap((gpu) => [
    { name: `GPU ${gpu.index}`, value: gpu.percent > busyAbove && isWaking(gpu, gpuReading) ? 0 : gpu.percent },
    { name: `the video engine of GPU ${gpu.index}`, value: gpu.videoPercent ?? 0 },
  ]);
  const [busiest] = loads.sort((a, b) => b.value - a.value);
  if (!busiest) return [];

  const { name, value } = busiest;
  const reading = { signal: 'GPU', value, busyAbove, unit: '%' };
  if (value > busyAbove) return [{ state: 'busy', text: `${name} ${above(value, busyAbove, '%')}`, reading }];
  const waking = gpus.some(({ percent }) => percent > busyAbove) ? ' (apart from waking up, with no process)' : '';
  return [{ state: 'low', text: `${counted(gpus.length, 'GPU')} at ${value}% or less${waking}`, reading }];
}

/** A process whose files are closed to us needs no word here: it is either known background, or work in any case. */
function holderSignals({ opaque, holders = [], holdersUnread }: GpuReading, { all }: Sorted): Signal[] {
  const byPid = new Map(all.map((process) => [process.pid, process]));
  const names = holders.flatMap((pid) => {
    const holder = byPid.get(pid);
    if (!holder) return 'a process that lastcall cannot see';
    return HOLDS_FOR_NOTHING.has(holder.role) ? [] : `${holder.program} (${shortened(holder.user)})`;
  });
  if (names.length > 0) {
    const text = `${opaque ?? 'a GPU'} is held by ${listed(names)}`;
    return [{ state: 'alive', text }];
  }
  if (!opaque) return [];
  if (holdersUnread) return [unread(CAUSE, `${opaque} tells no utilisation, and who holds it could not be read`)];
  return [{ state: 'low', text: `no job holds ${opaque}` }];
}
