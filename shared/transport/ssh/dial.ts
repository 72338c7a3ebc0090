import { type ChildProcess, spawn } from 'node:child_process';
import type { LookupAddress } from 'node:dns';
import { connect, isIP, type TcpNetConnectOpts } from 'node:net';
import type { Duplex } from 'node:stream';
import { z } from 'zod';
import type { Attempt } from './attempt.ts';
import { type Address, connectFailure, quoted, type SshFailure, unseen } from './failure.ts';
import type { Tunnel } from './port.ts';

const LOOKUP_THREADS = 256;

const PROGRAM = `
  process.on('message', (host) => require('node:dns').lookup(host, { all: true }, (error, addresses) =>
    process.send({ host, addresses, code: error?.code }, () => {})));
  process.on('disconnect', () => process.kill(process.pid, 'SIGKILL'));`;

const answer = z.object({
  host: z.string(),
  addresses: z.array(z.object({ address: z.string(), family: z.number() })).default([]),
  code: z.string().default('no address'),
});

type Settle = (outcome: LookupAddress[] | Error) => void;

/**
 * The system's name lookup, in a child process that starts with the first name. In this process, two hung lookups
 * would block all others and the exit, and cannot be cancelled. `dns.resolve` can, but it ignores the hosts file,
 * search domains and mDNS. Keeps nothing alive: the caller's timer does.
 */
export class Resolver {
  readonly #open = new Map<string, Settle[]>();
  #child: ChildProcess | undefined;

  lookup(host: string): Promise<LookupAddress[]> {
    return new Promise((resolve, reject) => {
      const child = (this.#child ??= this.#start());
      const waiting = this.#open.get(host) ?? [];
      waiting.push((outcome) => (Array.isArray(outcome) ? resolve(outcome) : reject(outcome)));
      this.#open.set(host, waiting);
      // A child that could not be started has no channel, and reports why in a moment.
      if (waiting.length === 1 && child.connected) child.send(host);
    });
  }

  close(): void {
    if (this.#child) this.#stop(this.#child, new Error('the lookup was cancelled'));
  }

  #start(): ChildProcess {
    const child = spawn(process.execPath, ['--input-type=commonjs', '-e', PROGRAM], {
      env: { ...process.env, NODE_OPTIONS: '', UV_THREADPOOL_SIZE: String(LOOKUP_THREADS) },
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    });
    child.on('message', (message) => {
      const { data } = answer.safeParse(message);
      if (!data) return;
      const outcome = data.addresses.length > 0 ? data.addresses : new Error(data.code);
      for (const settle of this.#open.get(data.host) ?? []) settle(outcome);
      this.#open.delete(data.host);
    });
    child.on('error', (error) => this.#stop(child, error));
    child.on('exit', () => this.#stop(child, new Error('the lookup process ended')));
    child.unref();
    child.channel?.unref();
    return child;
  }

  #stop(child: ChildProcess, reason: Error): void {
    if (this.#child !== child) return;
    this.#child = undefined;
    if (child.pid !== undefined) child.kill('SIGKILL');
    for (const settle of [...this.#open.values()].flat()) settle(reason);
    this.#open.clear();
  }
}

/** A way to get a stream to a server. The stream is the caller's to destroy; one that comes late is destroyed here. */
export interface Path {
  open(attempt: Attempt): Promise<Duplex>;
  /** Present if something in between accepts the connection, so that only the banner shows the server is there. */
  noBanner?: SshFailure;
  /** How often a connection may be dropped before its banner. Absent, until the timeout. */
  drops?: number;
}

/** The connection ended before the server's banner, as under `MaxStartups`. Worth another try. */
export class Dropped extends Error {}

export async function streamWithin(attempt: Attempt, opening: Promise<Duplex>): Promise<Duplex> {
  const guarded = opening.then((stream) => stream.on('error', () => undefined));
  try {
    return await attempt.within(guarded);
  } catch (error) {
    guarded.then((late) => late.resume().destroy()).catch(() => undefined);
    throw error;
  }
}

async function lookUp(host: string, resolver: Resolver, attempt: Attempt): Promise<Partial<TcpNetConnectOpts>> {
  attempt.phase = 'dns';
  const lookup = resolver.lookup(host).catch((error: unknown) => {
    throw unseen('name not resolved', `${host} could not be resolved (${quoted(error)}); check the name and DNS`);
  });
  const addresses = await attempt.waitOnOurSide(unseen('DNS timed out', `no answer for ${host}; check DNS`), lookup);
  return {
    lookup: (_host, _options, found) => process.nextTick(found, null, addresses),
    autoSelectFamily: true,
    autoSelectFamilyAttemptTimeout: Math.ceil(Math.max(250, attempt.timeout / 4)),
  };
}

export function directPath({ host, port }: Address, resolver: Resolver): Path {
  return {
    async open(attempt) {
      const options = isIP(host) ? {} : await lookUp(host, resolver, attempt);
      attempt.phase = 'connect';
      const socket = connect({ ...options, host, port, noDelay: true });
      try {
        return await attempt.within(
          new Promise<Duplex>((resolve, reject) => {
            socket.once('connect', () => resolve(socket));
            socket.on('error', (error: NodeJS.ErrnoException) =>
              reject(error.code === 'ECONNRESET' ? new Dropped(error.message) : connectFailure(attempt.server, error)),
            );
          }),
        );
      } catch (error) {
        socket.destroy();
        throw error;
      }
    },
  };
}

export function tunnelPath(tunnel: Tunnel): Path {
  const noBanner = unseen('tunnel stalled', `no ssh banner came through the tunnel to ${tunnel.name}`);
  return {
    noBanner,
    // A port-forward to a closed port also looks like a drop, and each try is a call to the API server.
    drops: 3,
    open(attempt) {
      attempt.phase = 'connect';
      attempt.otherCause ??= noBanner;
      const opening = tunnel.open(attempt.deadline).catch((error: unknown) => {
        throw unseen('tunnel failed', `the tunnel to ${tunnel.name} could not be opened: ${quoted(error)}`);
      });
      return streamWithin(attempt, opening);
    },
  };
}
