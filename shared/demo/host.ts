import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import ssh2, { type Connection, type ServerChannel } from 'ssh2';
import { TICKS_PER_SECOND } from '../machines/probe/blocks.ts';
import { HOUR, SECOND } from '../model/time.ts';

/** A pretend host knows it by its text. In a shell it would do nothing. */
export const STOP_COMMAND = ': power off this pretend host';

export interface PretendHost {
  /** As lastcall names it. */
  name: string;
  wasStopped(): boolean;
  close(): void;
}

export function newKey(): string {
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'prime256v1' });
  return privateKey.export({ type: 'sec1', format: 'pem' }).toString();
}

/**
 * A real ssh server on loopback with no shell behind it: it runs nothing and tells nothing of this machine, so it lets
 * any key in. It answers the probe with made-up readings, or with no load begins the probe and then stalls.
 */
export async function startPretendHost(load: Load | undefined): Promise<PretendHost> {
  const boot = { id: randomUUID(), at: performance.now() - 6 * HOUR };
  const sockets = new Set<Socket>();
  let wasStopped = false;

  async function answer(channel: ServerChannel): Promise<void> {
    const script = await text(channel.iterator({ destroyOnReturn: false }));
    if (script.includes(STOP_COMMAND)) {
      wasStopped = true;
      listener.close();
      channel.write('lastcall-stop-began\n');
      channel.exit(0);
      channel.end();
    } else if (load) {
      channel.write(sampleOutput('first', load, boot));
      const pause = Number(/pause=([\d.]+)/.exec(script)?.[1]);
      if (pause > 0) {
        await sleep(pause * SECOND);
        channel.write(sampleOutput('second', load, boot));
      }
      channel.write(closingOutput(load, boot));
      channel.exit(0);
      channel.end();
    } else {
      channel.write('@lastcall began\n');
    }
  }

  function serve(client: Connection): void {
    client.on('error', () => undefined);
    client.on('authentication', (attempt) =>
      attempt.method === 'publickey' ? attempt.accept() : attempt.reject(['publickey']),
    );
    client.on('session', (open) => open().on('exec', (accept) => void answer(accept()).catch(() => client.end())));
  }

  const server = new ssh2.Server({ hostKeys: [newKey()] }, serve);
  // ssh2 does not hand out its sockets, and powering off has to drop them.
  const listener = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket.on('close', () => sockets.delete(socket)));
    server.injectSocket(socket);
  });
  function close(): void {
    listener.close();
    for (const socket of sockets) socket.destroy();
  }

  await once(listener.listen(0, '127.0.0.1'), 'listening');
  return { name: `127.0.0.1:${(listener.address() as AddressInfo).port}`, wasStopped: () => wasStopped, close };
}

interface Load {
  cpuCores: number;
  gpuPercent: number;
  /** The command line of a job, if there is one. */
  job?: string[];
}

interface Boot {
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
function sampleOutput(name: 'first' | 'second', { cpuCores }: Load, boot: Boot): string {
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
function closingOutput({ gpuPercent, job }: Load, boot: Boot): string {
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
