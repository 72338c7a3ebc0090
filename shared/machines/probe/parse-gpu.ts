import { z } from 'zod';
import type { GpuReading } from '../../model/machine.ts';
import { counted } from '../../model/text.ts';
import { type Duration, formatDuration } from '../../model/time.ts';
import { count, excerpt, readLines, word } from './blocks.ts';

const forms = {
  cards: z.tuple([count]),
  amd: z.tuple([count]),
  unreadable: z.tuple([word]),
  smi: z.tuple([z.enum(['absent', 'stuck', 'asked'])]),
};

const ROW = /^(\d{1,4})\s*,\s*([^,]*?)\s*,\s*([^,]*)$/;
const NUMBER = /^\d{1,9}(\.\d+)?$/;

/** The answer to `--query-gpu=index,utilization.gpu,memory.used`, from both streams. Memory in use is not work. */
export function parseNvidiaSmi(text: string, exitStatus: number, cards = 0): GpuReading {
  const gpus: GpuReading['gpus'] = [];
  const indexes = new Set<number>();
  const faults: string[] = [];
  for (const line of text.split('\n').map((each) => each.trim())) {
    const [, index, percent = '', memory = ''] = ROW.exec(line) ?? [];
    if (index === undefined) {
      if (line) faults.push(`nvidia-smi said: ${excerpt(line)}`);
      continue;
    }
    indexes.add(Number(index));
    const memoryMiB = NUMBER.test(memory) ? Number(memory) : undefined;
    if (NUMBER.test(percent)) gpus.push({ index: Number(index), percent: Number(percent), memoryMiB });
    else faults.push(`nvidia-smi gives the utilisation of GPU ${index} as ${excerpt(percent) || 'nothing'}`);
  }
  if (exitStatus !== 0) faults.push(`nvidia-smi ended with status ${exitStatus}`);
  const expected = Math.max(cards, 1, ...[...indexes].map((index) => index + 1));
  if (indexes.size < expected) faults.push(`nvidia-smi listed ${indexes.size} of ${counted(expected, 'GPU')}`);
  return { gpus, unread: faults[0] };
}

export function parseGpus(blocks: Map<string, string>, gpuLimit: Duration): GpuReading | undefined {
  const lines = readLines(blocks.get('accelerators'), forms);
  const cards = lines?.cards[0]?.[0];
  const smi = lines?.smi[0]?.[0];
  if (!lines || cards === undefined || !smi) return undefined;

  const nvidia = smi === 'asked' ? answerIn(blocks, cards, gpuLimit) : notAsked(smi, cards);
  const amd = lines.amd.map(([percent], n) => ({ index: nvidia.gpus.length + n, percent }));
  const other = lines.unreadable[0]?.[0];
  return {
    gpus: [...nvidia.gpus, ...amd],
    unread: nvidia.unread ?? (other && `there is an accelerator (${other}) whose use lastcall cannot read`),
  };
}

function answerIn(blocks: Map<string, string>, cards: number, gpuLimit: Duration): GpuReading {
  const [, status, text = ''] = /^exit (\d+)\n(.*)$/s.exec(blocks.get('nvidia') ?? '') ?? [];
  if (status !== undefined) return parseNvidiaSmi(text, Number(status), cards);
  const bound = blocks.has('nvidia-timeout') ? `within ${formatDuration(gpuLimit)}` : 'before the probe ended';
  return { gpus: [], unread: `nvidia-smi did not answer ${bound}` };
}

function notAsked(smi: 'absent' | 'stuck', cards: number): GpuReading {
  if (smi === 'stuck') return { gpus: [], unread: 'an earlier nvidia-smi is still stuck, so no second was started' };
  if (cards > 0) return { gpus: [], unread: 'there is an NVIDIA GPU, but no nvidia-smi on the PATH of an ssh command' };
  return { gpus: [] };
}
