import type { Deadline } from './deadline.ts';
import type { GroupRef, Target } from './target.ts';
import { type Duration, type Instant, MINUTE } from './time.ts';

/** The longest that SQS delays a message. A longer wait takes several checks. */
export const LONGEST_DELAY = 15 * MINUTE;

export interface CheckJob {
  type: 'check';
  scope: string;
  /** A target observed after this moment is skipped. */
  issuedAt: Instant;
  targets: Target[];
  /** The targets come from heartbeats or an old event, not from a listing, so they are read again first. */
  reread?: boolean;
  /** An event asked for it, so a pending target gets another check for the moment its window runs out. */
  fromEvent?: boolean;
}

export interface GroupJob {
  type: 'groups';
  scope: string;
  issuedAt: Instant;
  /** With the members that the sweep saw. A group is listed in full only when they are due. */
  groups: { group: GroupRef; members: string[] }[];
}

export type Job = CheckJob | GroupJob;

export interface Queue {
  /**
   * Rejects unless every job was accepted. In the CLI it runs the jobs before it resolves, and ignores the delay, which
   * lets a group's members be observed first.
   */
  send(jobs: Job[], deadline: Deadline, delay?: Duration): Promise<void>;
}
