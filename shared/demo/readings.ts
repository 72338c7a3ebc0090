import { SECOND } from '../model/time.ts';
import { TICKS_PER_SECOND } from '../machines/probe/blocks.ts';

export interface Load {
  cpuCores: number;
  gpuPercent: number;
}

export interface Boot {
  id: string;
  /** On the monotonic clock. */
  at: number;
}

function block(name: string, ...lines: string[]): string {
  const body = lines.map((line) => `${line}\n`).join('');
  return `@lastcall ${name}\n${body}@end ${body.length}\n`;
}

/** What the probe script prints for one sample on a Linux machine that has had this load since it booted. */
export function sampleOutput(name: 'first' | 'second', { cpuCores }: Load, boot: Boot): string {
  const uptime = (performance.now() - boot.at) / SECOND;
  return block(
    name,
    `uptime ${uptime.toFixed(2)}`,
    `cpu ${Math.round(uptime * cpuCores * TICKS_PER_SECOND)} 0 0 0 0 0 0`,
    'net eth0 0 0',
    'listed net',
    'disk nvme0n1 0 0',
    'listed disk',
    `boot ${boot.id}`,
    'login 0',
  );
}

/** What follows the samples: nobody is logged in, and there is one GPU. */
export function closingOutput({ gpuPercent }: Load): string {
  return [
    block('sessions', 'ticks 0', 'listed sessions'),
    block('accelerators', 'cards 1', 'smi asked'),
    block('nvidia', 'exit 0', `0, ${gpuPercent}, 0`),
    block('end', 'spent 0'),
  ].join('');
}
