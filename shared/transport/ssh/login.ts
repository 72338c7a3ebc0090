import type { Attempt } from './attempt.ts';
import { Connection, type Credentials, OutOfTries } from './connection.ts';
import { Dropped, type Path } from './dial.ts';
import { unseen } from './failure.ts';

const FIRST_RETRY = 50;
const SLOWEST_RETRY = 800;

export async function connectOnce(attempt: Attempt, path: Path, credentials: Credentials): Promise<Connection> {
  const connection = new Connection(await path.open(attempt));
  attempt.phase = 'banner';
  attempt.excuse ??= path.noBanner;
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
      attempt.excuse = unseen('connection dropped', `${dropped}; check that sshd runs there, and its MaxStartups`);
      attempt.wasDropped = true;
      if (++drops === path.drops) throw attempt.excuse;
      const delay = Math.min(FIRST_RETRY * 2 ** drops, SLOWEST_RETRY) * (0.5 + Math.random());
      await attempt.within(new Promise<void>((wake) => attempt.onEnd(attempt.deadline.clock.after(delay, wake))));
    }
  }
}
