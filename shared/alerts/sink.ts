import type { Alert } from '../model/alert.ts';
import type { Deadline } from '../model/deadline.ts';
import type { Finding } from '../model/provider.ts';
import { SECOND } from '../model/time.ts';
import { retrying } from '../transport/repeating.ts';

/** A call that takes longer is given up and not repeated, so that a hanging sink costs this much and no more. */
export const LONGEST_SINK_CALL = 10 * SECOND;

/** A sink that is ready for one alert's messages. */
interface Outlet {
  /** People get a long alert cut short; programs get all of it. */
  readBy: 'people' | 'programs';
  fits: (alert: Alert) => boolean;
  /** Resolves only if the sink accepted the message. */
  post(alert: Alert): Promise<void>;
}

export type Health = Omit<Finding, 'check'>;

/** Every rejection's message gives the cause and the fix, and holds no secret. */
export interface Sink {
  /** Rejects if the sink would take a message and lose it. */
  open(deadline: Deadline): Promise<Outlet>;
  /** Sends no message. Rejects if one would be lost. */
  check(deadline: Deadline): Promise<Health>;
  close?(): void;
}

const MOST_ATTEMPTS = 4;
const FIRST_PAUSE = 250;

export class SinkError extends Error {
  readonly problem: string;
  readonly fix: string | undefined;

  constructor(problem: string, fix?: string) {
    super(fix ? `${problem} ${fix}` : problem);
    this.problem = problem;
    this.fix = fix;
  }
}

/** A refusal that may not be repeated a moment later. */
export class PassingFailure extends SinkError {}

export const outlastingFailures = (deadline: Deadline, attempt: () => Promise<void>) =>
  retrying(deadline, attempt, (error, tries) =>
    error instanceof PassingFailure && tries < MOST_ATTEMPTS ? FIRST_PAUSE * 2 ** (tries - 1) : undefined,
  );
