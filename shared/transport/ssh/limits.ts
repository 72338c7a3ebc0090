import pLimit, { type LimitFunction } from 'p-limit';
import { entryIn } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import { type Duration, SECOND } from '../../model/time.ts';
import { noTimeLeft } from './failure.ts';

/** Half of the ten at which OpenSSH's default `MaxStartups` begins to drop connections. */
const HANDSHAKES_PER_SERVER = 5;
export const LOGINS_AT_ONCE = 32;
/** Lambda allows 1,024 descriptors in all. */
export const OPEN_CONNECTIONS = 512;

/** Gives a turn up. Calling it again does nothing. */
type Release = () => void;

function take(limit: LimitFunction, doing: string, deadline: Deadline): Promise<Release> {
  return new Promise((resolve, reject) => {
    let waiting = true;
    const giveUp = () => {
      waiting = false;
      reject(noTimeLeft(doing));
    };
    const cancel = deadline.clock.after(deadline.remaining, giveUp);
    void limit(async () => {
      cancel();
      if (deadline.expired) giveUp();
      if (waiting) await new Promise<void>((release) => resolve(release));
    });
  });
}

/** Who may connect when. Taken in the order of the methods, so that a queue at one server holds up no other. */
export class ConnectionLimits {
  readonly #servers = new Map<string, { limit: LimitFunction; callers: number }>();
  readonly #connections = pLimit(OPEN_CONNECTIONS);
  readonly #logins = pLimit(LOGINS_AT_ONCE);

  async handshake(server: string, deadline: Deadline): Promise<Release> {
    const queue = entryIn(this.#servers, server, () => ({ limit: pLimit(HANDSHAKES_PER_SERVER), callers: 0 }));
    queue.callers += 1;
    const turn = take(queue.limit, 'behind other handshakes with the same server', deadline);
    const leave = () => --queue.callers === 0 && this.#servers.delete(server);
    const release = await turn.catch((error: unknown) => {
      leave();
      throw error;
    });
    let held = true;
    return () => {
      if (held) leave();
      held = false;
      release();
    };
  }

  connection(deadline: Deadline): Promise<Release> {
    return take(this.#connections, 'waiting for a free connection', deadline);
  }

  /** Lapses by itself: a login that takes this long is waiting for its server, not using our CPU. */
  async login(timeout: Duration, deadline: Deadline): Promise<Release> {
    const release = await take(this.#logins, 'behind other logins', deadline);
    const cancel = deadline.clock.after(Math.max(SECOND, timeout / 10), release);
    return () => {
      cancel();
      release();
    };
  }
}
