import type { Duplex } from 'node:stream';
import { type Deadline, DeadlineExceeded } from '../../model/deadline.ts';
import { type Clock, type Instant, SECOND } from '../../model/time.ts';
import { countdown, Lifetime } from './attempt.ts';
import type { Connection } from './connection.ts';
import { Dropped } from './dial.ts';
import { type Address, forwardFailure, noTimeLeft, serverName } from './failure.ts';

export const JUMP_ANSWERS_WITHIN = 5 * SECOND;

/** An open connection to a jump host. */
export class Jump {
  readonly server: string;
  readonly connection: Connection;
  #answer: Promise<boolean> | undefined;

  constructor(server: string, connection: Connection) {
    this.server = server;
    this.connection = connection;
  }

  forward(to: Address): Promise<Duplex> {
    const { connection, server } = this;
    return new Promise((resolve, reject) => {
      const broke = () => reject(new Dropped(`the connection to jump host ${server} broke`));
      try {
        connection.client.forwardOut('127.0.0.1', 0, to.host, to.port, (error, channel) => {
          if (!error) resolve(channel);
          else if (connection.open) reject(forwardFailure(serverName(to), server, error));
          else broke();
        });
      } catch {
        connection.destroy();
        broke();
      }
    });
  }

  /** Whether it still answers. If not, the connection is dropped, which fails everything over it at once. */
  answers(clock: Clock): Promise<boolean> {
    const { connection } = this;
    if (!connection.open) return Promise.resolve(false);
    return (this.#answer ??= new Promise<boolean>((resolve) => {
      const settle = () => {
        cancel();
        resolve(connection.open);
      };
      const giveUp = () => {
        connection.destroy('it stopped answering');
        settle();
      };
      const cancel = countdown(clock, JUMP_ANSWERS_WITHIN, giveUp);
      try {
        // ssh2 has no public ping. Cancelling a forwarding that does not exist changes nothing and must be answered.
        connection.client.unforwardIn('127.0.0.1', 0, settle);
      } catch {
        giveUp();
      }
    }).finally(() => (this.#answer = undefined)));
  }
}

/** A connection that has lain unused for longer may have been forgotten by a NAT, or frozen with the Lambda. */
export const JUMP_KEPT_IDLE = 30 * SECOND;
const IDLE_JUMPS = 128;

/** Lets the opener keep a failure for a while, and learn that the pool has closed. */
export interface Opening {
  failUntil?: Instant;
  abort?: () => void;
  closed: boolean;
}

interface Entry {
  opening: Opening;
  ready: Promise<Jump>;
  jump?: Jump;
  users: number;
  idleSince?: Instant;
  cancelIdle?: () => void;
}

export interface JumpUse {
  jump: Jump;
  release: () => void;
}

/** What a run or a jump connection holds until it is over. */
export class Holdings extends Lifetime {
  /** The jump connection that it last went over. */
  jump: Jump | undefined;

  readonly hold = ({ jump, release }: JumpUse): void => {
    this.jump = jump;
    this.onEnd(release);
  };
}

/** One connection per jump host and identity, opened by the first who needs it and again after it breaks. */
export class JumpPool {
  readonly #entries = new Map<string, Entry>();

  async use(id: string, open: (opening: Opening) => Promise<Jump>, deadline: Deadline): Promise<JumpUse> {
    const { clock } = deadline;
    if (deadline.expired) throw noTimeLeft('before it reached the jump host');
    const known = this.#entries.get(id);
    const entry = known && isCurrent(known, clock.now()) ? known : this.#open(id, open);
    entry.users += 1;
    entry.idleSince = undefined;
    entry.cancelIdle?.();
    const release = () => {
      if (--entry.users === 0) this.#rest(id, entry, clock);
    };
    try {
      return { jump: await deadline.run('the jump host', () => entry.ready), release };
    } catch (error) {
      release();
      throw error instanceof DeadlineExceeded ? noTimeLeft('waiting for the jump host') : error;
    }
  }

  close(): void {
    for (const [id, entry] of this.#entries) this.#drop(id, entry);
  }

  #open(id: string, open: (opening: Opening) => Promise<Jump>): Entry {
    const stale = this.#entries.get(id);
    if (stale) this.#drop(id, stale);
    const opening: Opening = { closed: false };
    const entry: Entry = { opening, ready: open(opening), users: 0 };
    entry.ready.then(
      (jump) => {
        entry.jump = jump;
        if (opening.closed) jump.connection.destroy();
      },
      () => (opening.failUntil ??= -Infinity),
    );
    this.#entries.set(id, entry);
    return entry;
  }

  #rest(id: string, entry: Entry, clock: Clock): void {
    // Nobody waits for it any more, so it must not outlive their deadlines.
    if (!entry.jump && entry.opening.failUntil === undefined) {
      this.#drop(id, entry);
      return;
    }
    entry.idleSince = clock.now();
    entry.cancelIdle = clock.after(JUMP_KEPT_IDLE, () => this.#drop(id, entry), { background: true });
    const idle = [...this.#entries].filter(([, { users }]) => users === 0);
    for (const oldest of idle.slice(0, -IDLE_JUMPS)) this.#drop(...oldest);
  }

  #drop(id: string, entry: Entry): void {
    if (this.#entries.get(id) === entry) this.#entries.delete(id);
    entry.cancelIdle?.();
    entry.opening.closed = true;
    entry.opening.abort?.();
    entry.jump?.connection.destroy();
  }
}

function isCurrent({ opening, jump, idleSince }: Entry, now: Instant): boolean {
  if (opening.failUntil !== undefined) return now < opening.failUntil;
  return !jump || (jump.connection.open && now - (idleSince ?? now) < JUMP_KEPT_IDLE);
}
