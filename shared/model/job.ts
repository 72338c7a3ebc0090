import { z } from 'zod';
import type { Deadline } from './deadline.ts';
import { GroupRef, Target } from './target.ts';
import { type Duration, Instant, MINUTE } from './time.ts';

/** The longest that SQS delays a message. A longer wait takes several checks. */
export const LONGEST_DELAY = 15 * MINUTE;

export const CheckJob = z.object({
  type: z.literal('check'),
  scope: z.string(),
  /** A target observed after this moment is skipped. */
  issuedAt: Instant,
  targets: z.array(Target),
  /** The targets come from heartbeats or an old event, not from a listing, so they are read again first. */
  reread: z.boolean().optional(),
  /** An event asked for it, so a pending target gets another check for the moment its window runs out. */
  fromEvent: z.boolean().optional(),
});
export type CheckJob = z.infer<typeof CheckJob>;

export const GroupJob = z.object({
  type: z.literal('groups'),
  scope: z.string(),
  issuedAt: Instant,
  /** With the members that the sweep saw. A group is listed in full only when they are due. */
  groups: z.array(z.object({ group: GroupRef, members: z.array(z.string()) })),
});
export type GroupJob = z.infer<typeof GroupJob>;

/** Working hours begin for one target, or for members of one group. */
export const WakeJob = z.object({
  type: z.literal('wake'),
  scope: z.string(),
  group: GroupRef.optional(),
  ids: z.tuple([z.string()], z.string()),
});
export type WakeJob = z.infer<typeof WakeJob>;

export const Job = z.union([CheckJob, GroupJob, WakeJob]);
export type Job = z.infer<typeof Job>;

export interface Queue {
  /**
   * Rejects unless every job was accepted. In the CLI it runs the jobs before it resolves, and ignores the delay, which
   * lets a group's members be observed first.
   */
  send(jobs: Job[], deadline: Deadline, delay?: Duration): Promise<void>;
}
