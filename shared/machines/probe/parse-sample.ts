import { z } from 'zod';
import type { Counters, Sample } from '../../model/machine.ts';
import { count, type Lines, readLines, TICKS_PER_SECOND, word } from './blocks.ts';

const SECTOR_BYTES = 512;
const RDMA_WORD_BYTES = 4;

const one = z.tuple([count]);
const traffic = z.tuple([word, count, count]);

const forms = {
  uptime: one,
  cpu: z.tuple([count, count, count, count, count, count, count], count),
  'cpu-us': one,
  'cpu-ns': one,
  net: traffic,
  rdma: traffic,
  disk: traffic,
  'disk-bytes': traffic,
  listed: z.tuple([z.enum(['net', 'disk', 'node-disk'])]),
  boot: z.tuple([word]),
  instance: z.tuple([word]),
  login: one,
};

export interface ParsedSample {
  sample: Sample;
  loginCpuSeconds: number;
  disksAreShared: boolean;
  instanceId: string | undefined;
}

export function parseSample(block: string | undefined): ParsedSample | undefined {
  const lines = readLines(block, forms);
  if (!lines) return undefined;
  const listed = new Set(lines.listed.flat());
  const network = { ...bytes(lines.net, 1), ...bytes(lines.rdma, RDMA_WORD_BYTES) };
  const disks = { ...bytes(lines.disk, SECTOR_BYTES), ...bytes(lines['disk-bytes'], 1) };
  return {
    sample: {
      bootId: lines.boot[0]?.[0],
      uptimeSeconds: lines.uptime[0]?.[0],
      cpuSeconds: cpuSeconds(lines),
      networkBytes: listed.has('net') ? network : undefined,
      diskBytes: listed.has('disk') || listed.has('node-disk') ? disks : undefined,
    },
    loginCpuSeconds: (lines.login[0]?.[0] ?? 0) / TICKS_PER_SECOND,
    disksAreShared: listed.has('node-disk'),
    instanceId: lines.instance[0]?.[0],
  };
}

function cpuSeconds({ cpu: [host], 'cpu-us': [micro], 'cpu-ns': [nano] }: Lines<typeof forms>): number | undefined {
  if (micro) return micro[0] / 1e6;
  if (nano) return nano[0] / 1e9;
  if (!host) return undefined;
  // Guests' time is in user and nice already. Steal and iowait are not work.
  const [user, nice, system, , , irq, softirq] = host;
  return (user + nice + system + irq + softirq) / TICKS_PER_SECOND;
}

function bytes(devices: z.output<typeof traffic>[], unit: number): Counters {
  return Object.fromEntries(devices.map(([name, inward, outward]) => [name, (inward + outward) * unit]));
}
