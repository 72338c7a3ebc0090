import type { Duplex } from 'node:stream';
import ssh2, { type Algorithms, type AuthenticationType, type Client } from 'ssh2';
import type { Attempt } from './attempt.ts';
import { Dropped, type Path } from './dial.ts';
import { quoted, unseen } from './failure.ts';
import type { KeyOffer } from './offer.ts';
import { hostKeyAlgorithms, hostKeyOf, type Trust } from './trust.ts';

/** P-256 first, because it takes Node less CPU than Curve25519. */
const KEY_EXCHANGES: Algorithms['kex'] = [
  'ecdh-sha2-nistp256',
  'curve25519-sha256',
  'curve25519-sha256@libssh.org',
  'ecdh-sha2-nistp384',
  'ecdh-sha2-nistp521',
  'diffie-hellman-group14-sha256',
  'diffie-hellman-group16-sha512',
  'diffie-hellman-group18-sha512',
  'diffie-hellman-group-exchange-sha256',
];
const GREETING_KEPT = 1024;

export interface Credentials {
  user: string;
  offer: KeyOffer;
  trust: Trust;
  /** Called once the server has proved that it holds the key, and before any key of ours is offered. */
  verified?: (hostKey: string, attempt: Attempt) => Promise<void> | void;
}

/** The server hung up after rejecting some keys, as at its `MaxAuthTries`. */
class OutOfTries extends Error {}

/** ssh over one stream, which it owns: ssh2 would leave it open until the server closes its side. */
export class Connection {
  readonly client: Client = new ssh2.Client();
  /** Resolves to the reason once the connection is of no more use. */
  readonly ended: Promise<string>;
  open = true;
  readonly #stream: Duplex;
  #end: (reason: string) => void = () => undefined;

  constructor(stream: Duplex) {
    this.#stream = stream;
    this.ended = new Promise((resolve) => (this.#end = resolve));
    // ssh2 writes each packet by itself. Those that answer one read leave in one system call.
    stream.prependListener('data', () => {
      stream.cork();
      process.nextTick(() => stream.uncork());
    });
    const closed = () => this.destroy('closed by the other side');
    this.client.on('end', closed).on('close', closed);
    this.client.on('error', (error) => {
      // After an agent's refusal to sign, ssh2 goes on to the next key.
      if (error.level !== 'agent') this.destroy(quoted(error));
    });
  }

  destroy(reason = 'closed by lastcall'): void {
    if (!this.open) return;
    this.open = false;
    this.#end(reason);
    // Not from within ssh2's own event, which may be in the middle of a packet.
    queueMicrotask(() => {
      this.client.end();
      this.#stream.destroy();
    });
  }

  /** Offers keys only, so nothing can prompt. */
  logIn(attempt: Attempt, { user, offer, trust, verified }: Credentials): Promise<void> {
    const { server } = attempt;
    const offeredBefore = offer.count;
    let hostKey: string | undefined;
    let ready = false;

    const nextKey = async (methods: AuthenticationType[] | null) => {
      if (methods === null) {
        attempt.phase = 'auth';
        if (hostKey !== undefined) await verified?.(hostKey, attempt);
      } else if (!methods.includes('publickey')) {
        const asks = `${server} asks ${user} for ${quoted(methods.join(' or ')) || 'another method'}`;
        throw unseen('password required', `${asks}, and lastcall never prompts; let this user in by key alone`);
      }
      return offer.next(attempt);
    };

    return new Promise((resolve, reject: (error: unknown) => void) => {
      this.client.once('ready', () => {
        ready = true;
        resolve();
      });
      this.client.connect({
        sock: this.#stream,
        username: user,
        readyTimeout: 0,
        algorithms: { kex: KEY_EXCHANGES, serverHostKey: hostKeyAlgorithms(trust), compress: ['none'] },
        hostVerifier: (blob: Buffer) => {
          const presented = hostKeyOf(blob);
          // A later key exchange must show the same key.
          if (hostKey !== undefined) return presented === hostKey;
          const objection = trust.objection(presented);
          if (objection) reject(objection);
          else hostKey = presented;
          return !objection;
        },
        authHandler: (methods, _partial, next) => {
          nextKey(methods)
            .then((method) => this.open && next(method))
            .catch(reject);
        },
      });
      refuseGlobalRequests(this.client);
      const greeting = this.#watchForBanner(attempt);
      if (this.#stream.destroyed || this.#stream.readableEnded) this.destroy('closed by the other side');

      void this.ended.then((reason) => {
        if (ready) return;
        if (attempt.phase === 'banner') reject(beforeBanner(server, greeting(), reason));
        else if (offer.count - offeredBefore > (/too many auth/i.test(reason) ? 0 : 1)) reject(new OutOfTries(reason));
        else if (/no matching/.test(reason)) {
          const fix = 'enable one that docs/how-to/set-up-ssh.md lists';
          reject(unseen('no common algorithm', `${server} shares no algorithm with lastcall (${reason}); ${fix}`));
        } else {
          const message = `the connection to ${server} ended in ${attempt.phase} (${reason}); see its sshd's log`;
          reject(unseen('connection lost', message));
        }
      });
    });
  }

  /** ssh2 has no event for the banner. Returns a way to get what came instead of one. */
  #watchForBanner(attempt: Attempt): () => string {
    let greeting = '';
    const read = (chunk: Buffer) => {
      greeting += chunk.toString('latin1');
      if (/^SSH-.*\r?\n/m.test(greeting)) {
        this.#stream.off('data', read);
        attempt.phase = 'key exchange';
        attempt.greeted = true;
        attempt.otherCause = undefined;
      } else {
        greeting = greeting.slice(-GREETING_KEPT);
        if (!'SSH-'.startsWith(greeting.slice(0, 4))) attempt.otherCause = notSsh(attempt.server, greeting);
      }
    };
    this.#stream.on('data', read);
    return () => greeting;
  }
}

interface Protocol {
  _handlers: { GLOBAL_REQUEST(protocol: Protocol, name: string, wantsReply: boolean): void };
  requestFailure(): void;
}

/** ssh2 would have the server prove each of its other host keys, which costs both sides CPU. It has no setting for that. */
function refuseGlobalRequests(client: Client): void {
  const { _handlers: handlers } = (client as Client & { _protocol: Protocol })._protocol;
  handlers.GLOBAL_REQUEST = (protocol, _name, wantsReply) => {
    if (wantsReply) protocol.requestFailure();
  };
}

function notSsh(server: string, greeting: string) {
  return unseen('not an ssh server', `${server} said "${quoted(greeting)}" instead of an ssh banner; check the port`);
}

function beforeBanner(server: string, greeting: string, reason: string): Error {
  const overloaded = greeting === '' || /MaxStartups|Not allowed at this time/.test(greeting);
  return overloaded ? new Dropped(quoted(greeting) || reason) : notSsh(server, greeting);
}

const FIRST_RETRY = 50;
const SLOWEST_RETRY = 800;

export async function connectOnce(attempt: Attempt, path: Path, credentials: Credentials): Promise<Connection> {
  const connection = new Connection(await path.open(attempt));
  attempt.phase = 'banner';
  attempt.otherCause ??= path.noBanner;
  attempt.reachedServer();
  try {
    await attempt.within(connection.logIn(attempt, credentials));
    return connection;
  } catch (error) {
    connection.destroy();
    throw error;
  }
}

/** Connects again, within the same timeout, after a drop before the banner or too many rejected keys. */
export async function logIn(attempt: Attempt, path: Path, credentials: Credentials): Promise<Connection> {
  for (let drops = 0; ;) {
    await credentials.offer.ready(attempt);
    try {
      return await connectOnce(attempt, path, credentials);
    } catch (error) {
      if (error instanceof OutOfTries) continue;
      if (!(error instanceof Dropped)) throw error;
      const dropped = `${attempt.server} dropped the connection before its banner (${error.message})`;
      attempt.otherCause = unseen('connection dropped', `${dropped}; check that sshd runs there, and its MaxStartups`);
      attempt.wasDropped = true;
      if (++drops === path.drops) throw attempt.otherCause;
      const delay = Math.min(FIRST_RETRY * 2 ** drops, SLOWEST_RETRY) * (0.5 + Math.random());
      await attempt.within(new Promise<void>((wake) => attempt.onEnd(attempt.deadline.clock.after(delay, wake))));
    }
  }
}
