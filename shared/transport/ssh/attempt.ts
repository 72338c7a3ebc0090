import type { Deadline } from '../../model/deadline.ts';
import type { ProbePhase } from '../../model/ssh.ts';
import { type Clock, type Duration, formatDuration, type Instant, SECOND } from '../../model/time.ts';
import { noTimeLeft, silent, SshFailure, unseen } from './failure.ts';

const TICK = 250;
const TIMER_JITTER = 50;

/** How much of a timeout may go to something other than the server before its expiry stops being evidence. */
function tolerance(timeout: Duration): Duration {
  return Math.max(2 * SECOND, timeout / 3);
}

/**
 * A timer that notices when this process was not running: suspended, frozen by Lambda or short of CPU. Short pauses
 * are given back, since the answer may be waiting unread. After more than the tolerance it reports `frozen`.
 */
export function countdown(clock: Clock, duration: Duration, expire: (frozen: boolean) => void): () => void {
  let left = duration;
  let paused = 0;
  let cancel: () => void;
  const tick = () => {
    const step = Math.min(TICK, left);
    const due = clock.now() + step;
    cancel = clock.after(step, () => {
      const late = Math.max(0, clock.now() - due);
      if (late > TIMER_JITTER) paused += late;
      const frozen = paused > tolerance(duration);
      left -= late > TIMER_JITTER && !frozen ? 0 : step + late;
      if (left > 0) tick();
      else expire(frozen);
    });
  };
  tick();
  return () => cancel();
}

/** What must be given back when some work is over, the latest first. What comes after that is given back at once. */
export class Lifetime {
  #cleanups: (() => void)[] | undefined = [];

  onEnd(cleanup: () => void): () => void {
    if (this.#cleanups) this.#cleanups.push(cleanup);
    else cleanup();
    return cleanup;
  }

  end(): void {
    const cleanups = this.#cleanups ?? [];
    this.#cleanups = undefined;
    for (const cleanup of cleanups.reverse()) cleanup();
  }
}

/** One timeout's worth of work on one server. It knows how far the work has come, and so what running out means. */
export class Attempt extends Lifetime {
  readonly server: string;
  readonly timeout: Duration;
  /** For the calls made on the attempt's behalf. */
  readonly deadline: Deadline;
  phase: ProbePhase = 'connect';
  /** Set while running out would say nothing about the server. */
  otherCause: SshFailure | undefined;
  /** The timeout ran out, not the caller's deadline. */
  timedOut = false;
  /** The server's banner has arrived, on any of the attempt's connections. */
  greeted = false;
  /** The server shed a connection, so time went to trying again. */
  wasDropped = false;

  readonly #began: Instant;
  readonly #expiry: Promise<never>;
  #spentElsewhere: Duration = 0;

  constructor(server: string, timeout: Duration, deadline: Deadline) {
    super();
    const { clock } = deadline;
    this.server = server;
    this.timeout = timeout;
    this.deadline = deadline.atMost(timeout + tolerance(timeout));
    this.#began = clock.now();
    this.#expiry = new Promise((_resolve, reject) => {
      this.onEnd(clock.after(deadline.remaining, () => reject(noTimeLeft(`in ${this.phase} with ${server}`))));
      this.onEnd(
        countdown(clock, timeout, (frozen) => {
          this.timedOut = !frozen;
          reject(frozen ? this.#frozen() : this.#ranOut());
        }),
      );
      this.onEnd(() => reject(unseen('client closed', `lastcall closed its connection to ${server}`)));
    });
    this.#expiry.catch(() => undefined);
  }

  /** Every wait goes through here, so nothing carries on once the attempt is over. */
  within<T>(work: Promise<T>): Promise<T> {
    return Promise.race([this.#expiry, work]);
  }

  /** Waits for something on our side, such as the agent or the store. */
  async waitOnOurSide<T>(otherCause: SshFailure, work: Promise<T>): Promise<T> {
    const began = this.deadline.clock.now();
    const before = this.otherCause;
    this.otherCause = otherCause;
    try {
      return await this.within(work);
    } finally {
      this.otherCause = before;
      this.#spentElsewhere += this.deadline.clock.now() - began;
    }
  }

  /** The time until now went to getting there. */
  reachedServer(): void {
    this.#spentElsewhere = this.deadline.clock.now() - this.#began;
  }

  #frozen(): SshFailure {
    const message = `lastcall itself was suspended or short of CPU while it waited for ${this.server} in ${this.phase}`;
    return unseen('lastcall was paused', `${message}; the next sweep looks again`);
  }

  #ranOut(): SshFailure {
    const { phase, server } = this;
    if (this.otherCause) {
      const { failure } = this.otherCause;
      const when = `timed out in ${phase} after ${formatDuration(this.timeout)}`;
      return failure.kind === 'unseen' ? unseen(failure.cause, `${when}: ${failure.message}`) : this.otherCause;
    }
    // The tolerance alone would let the retries take all of a short timeout.
    const allowed = Math.min(tolerance(this.timeout), this.wasDropped ? this.timeout / 2 : Infinity);
    if (this.#spentElsewhere > allowed) {
      const spent = `${formatDuration(this.#spentElsewhere)} of ${formatDuration(this.timeout)}`;
      return unseen(
        'slow to reach',
        `timed out in ${phase}, but ${spent} went to reaching ${server}; raise ssh.timeout`,
      );
    }
    if (phase === 'connect') return silent(server, `timed out in connect after ${formatDuration(this.timeout)}`);
    return new SshFailure({ kind: 'stalled', phase });
  }
}
