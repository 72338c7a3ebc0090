import { z } from 'zod';
import { counted } from '../../model/text.ts';
import { type Duration, formatDuration } from '../../model/time.ts';
import type { Gpu, GpuReading } from '../observation.ts';
import { count, excerpt, readLines, word } from './blocks.ts';

const forms = {
  cards: z.tuple([count]),
  bus: z.tuple([z.literal('nvidia')]),
  amd: z.tuple([count]),
  unreadable: z.tuple([word]),
  opaque: z.tuple([word]),
  smi: z.tuple([z.enum(['absent', 'stuck', 'asked'])]),
};
const holderForms = { holder: z.tuple([count]), listed: z.tuple([z.literal('holders')]) };
const ioForms = { io: z.tuple([count, count, count]) };

type Blocks = Map<string, string>;

/** nvidia-smi's statuses for no device, no driver and no library, and a shell's for a program that cannot run. */
const FOUND_NOTHING = new Set([6, 9, 12, 126, 127]);
const SAYS_NOTHING_FOUND = /couldn't communicate with the NVIDIA driver|No devices were found/;

const numberIn = (text = '') => (/^\d{1,9}(\.\d+)?$/.test(text) ? Number(text) : undefined);

function highest(...values: (number | undefined)[]): number | undefined {
  const read = values.filter((value) => value !== undefined);
  return read.length > 0 ? Math.max(...read) : undefined;
}

/** The answer to the script's `--query-gpu`, from both streams. Only its first three columns must be there. */
export function parseNvidiaSmi(text: string, exitStatus: number, cards = 0): GpuReading {
  const gpus: Gpu[] = [];
  const indexes = new Set<number>();
  const faults: string[] = [];
  let opaque: string | undefined;
  for (const line of text.split('\n').map((each) => each.trim())) {
    const [first = '', load = '', ...columns] = line.split(',').map((column) => column.trim());
    if (!/^\d{1,4}$/.test(first) || columns.length === 0) {
      if (line) faults.push(`nvidia-smi said: ${excerpt(line)}`);
      continue;
    }
    const [index, percent] = [Number(first), numberIn(load)];
    const [memoryMiB, memoryPercent, watts, limitWatts, ...video] = columns.map((column) => numberIn(column));
    const videoPercent = highest(...video);
    indexes.add(index);
    if (percent !== undefined) gpus.push({ index, percent, videoPercent, memoryMiB, memoryPercent, watts, limitWatts });
    // As always under MIG.
    else if (load === '[N/A]' || load === 'N/A') opaque ??= `GPU ${index}`;
    else faults.push(`nvidia-smi gives the utilisation of GPU ${index} as ${excerpt(load) || 'nothing'}`);
  }
  if (exitStatus !== 0) faults.push(`nvidia-smi ended with status ${exitStatus}`);
  const expected = Math.max(cards, 1, ...[...indexes].map((index) => index + 1));
  if (indexes.size < expected) faults.push(`nvidia-smi listed ${indexes.size} of ${counted(expected, 'GPU')}`);
  return { gpus, opaque, unread: faults[0] };
}

export function parseGpus(blocks: Blocks, gpuLimit: Duration): GpuReading | undefined {
  const lines = readLines(blocks.get('accelerators'), forms);
  const cards = lines?.cards[0]?.[0];
  const smi = lines?.smi[0]?.[0];
  if (!lines || cards === undefined || !smi) return undefined;

  const nvidia = smi === 'asked' ? askedOf(blocks, cards, lines.bus.length > 0, gpuLimit) : notAsked(smi, cards);
  const amd = lines.amd.map(([percent], n) => ({ index: nvidia.gpus.length + n, percent }));
  const unreadable = lines.unreadable[0]?.[0];
  const device = lines.opaque[0]?.[0];
  const io = readLines(blocks.get('io'), ioForms)?.io;
  return {
    gpus: [...nvidia.gpus, ...amd],
    unread: nvidia.unread ?? (unreadable && `there is an accelerator (${unreadable}) whose use lastcall cannot read`),
    opaque: device ?? nvidia.opaque,
    ...holdersIn(blocks, device !== undefined),
    io: io && Object.fromEntries(io.map(([pid, read, written]) => [pid, { read, written }])),
  };
}

function answerIn(blocks: Blocks, name: string): { status: number; text: string } | undefined {
  const [, status, text = ''] = /^exit (\d+)\n(.*)$/s.exec(blocks.get(name) ?? '') ?? [];
  return status === undefined ? undefined : { status: Number(status), text };
}

function askedOf(blocks: Blocks, cards: number, onBus: boolean, gpuLimit: Duration): GpuReading {
  const answer = answerIn(blocks, 'nvidia');
  if (!answer) {
    const bound = blocks.has('nvidia-timeout') ? `within ${formatDuration(gpuLimit)}` : 'before the probe ended';
    return { gpus: [], unread: `nvidia-smi did not answer ${bound}` };
  }
  const { status, text } = answer;
  const reading = parseNvidiaSmi(text, status, cards);
  // A GPU image on a machine with none. Any other failure, such as a version mismatch, comes from a driver that runs.
  const noSignOfOne = cards === 0 && !onBus && reading.gpus.length === 0 && !reading.opaque;
  if (noSignOfOne && (FOUND_NOTHING.has(status) || SAYS_NOTHING_FOUND.test(text))) return { gpus: [] };

  // An old driver tells of its encoders and decoders only in its long report, which has the GPUs in order.
  const reports = answerIn(blocks, 'nvidia-video')
    ?.text.split(/^GPU .*$/m)
    .slice(1);
  for (const gpu of reading.gpus) {
    const loads = reports?.[gpu.index]?.matchAll(/^\s*(?:En|De)coder\s*: (\d+) %/gm) ?? [];
    gpu.videoPercent ??= highest(...[...loads].map(([, load]) => numberIn(load)));
  }
  return reading;
}

function notAsked(smi: 'absent' | 'stuck', cards: number): GpuReading {
  if (smi === 'stuck') return { gpus: [], unread: 'an earlier nvidia-smi is still stuck, so no second was started' };
  if (cards > 0) return { gpus: [], unread: 'there is an NVIDIA GPU, but no nvidia-smi on the PATH of an ssh command' };
  return { gpus: [] };
}

/** The answer to `--query-compute-apps`. No process has the pid 0, so a wrapper that lists GPUs whatever it is asked is found out. */
function driversHolders(blocks: Blocks): number[] | undefined {
  const answer = answerIn(blocks, 'nvidia-holders');
  if (answer?.status !== 0) return undefined;
  const rows = answer.text.split('\n').filter((row) => row.trim() && !row.startsWith('No running'));
  const pids = rows.map((row) => numberIn(row.split(',')[0]?.trim()) ?? 0);
  return pids.includes(0) ? undefined : pids;
}

function holdersIn(blocks: Blocks, beyondDriver: boolean): Pick<GpuReading, 'holders' | 'holdersUnread'> {
  const byDriver = driversHolders(blocks);
  const files = readLines(blocks.get('holders'), holderForms);
  const byFiles = files?.holder.flat() ?? [];
  // The driver's pids may be those of a container's node, so the ones that were seen here come first.
  const holders = [...new Set(byFiles.length > 0 ? byFiles : byDriver)];
  if (byDriver && !beyondDriver && byFiles.length === 0) return { holders };
  return { holders, holdersUnread: !files?.listed.length };
}
