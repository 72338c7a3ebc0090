import { SECOND } from '../model/time.ts';
import { TICKS_PER_SECOND } from '../machines/probe/blocks.ts';

export interface Load {
  cpuCores: number;
  gpuPercent: number;
  /** The command line of a job, if there is one. */
  job?: string[];
}

export interface Boot {
  id: string;
  /** On the monotonic clock. */
  at: number;
}

const JOB_START_TICKS = 600 * TICKS_PER_SECOND;

const uptimeOf = (boot: Boot) => (performance.now() - boot.at) / SECOND;

function block(name: string, ...lines: string[]): string {
  const body = lines.map((line) => `${line}\n`).join('');
  return `@lastcall ${name}\n${body}@end ${body.length}\n`;
}

/** What the probe script prints for one sample on a Linux machine that has had this load since it booted. */
export function sampleOutput(name: 'first' | 'second', { cpuCores }: Load, boot: Boot): string {
  const uptime = uptimeOf(boot);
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
export function closingOutput({ gpuPercent, job }: Load, boot: Boot): string {
  return [
    block(
      'processes',
      `uptime ${uptimeOf(boot).toFixed(2)}`,
      'p 1 0 1 S 0 0 0 0 0 0 0 - :systemd :/sbin/init',
      ...(job ? [`p 900 1 900 S 0 0 0 0 0 ${JOB_START_TICKS} 1000 - :python3 :${job.join('\t')}`] : []),
      'user 1000 ubuntu',
      'listed ports',
      'listed processes',
    ),
    block('sessions', 'ticks 0', 'listed sessions'),
    block('accelerators', 'cards 1', 'smi asked'),
    block('nvidia', 'exit 0', `0, ${gpuPercent}, 0`),
    block('end', 'spent 0'),
  ].join('');
}
