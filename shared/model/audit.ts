import { z } from 'zod';
import type { Cause } from './heartbeat.ts';
import type { Verdict } from './observation.ts';
import { type Action, anyWord, type BlockCode } from './target.ts';
import { Duration, Instant } from './time.ts';

export type AuditEvent =
  | 'warned'
  /** `beforeStop`. The first is written before it starts. */
  | 'hook-started'
  | 'hook-finished'
  | 'hook-failed'
  /** The decision, written before the call. */
  | 'acted'
  | 'retried'
  | 'failed'
  | 'confirmed'
  /** New work or a new life ended a warning or an open action. */
  | 'withdrawn'
  /** A start of what lastcall stopped. The first is written before the call, and `woken` once the provider has accepted it. */
  | 'waking'
  | 'woken'
  | 'wake-failed'
  /** Dry-run: a warning would have gone out now. */
  | 'would-warn'
  /** Dry-run: an action would have happened now. */
  | 'would-act'
  /** Dry-run: a target that would have been ended has been seen busy since. */
  | 'would-have-interrupted'
  /** Dry-run: it is due, and `blockedBy` would have kept it running under `enforce` too. */
  | 'would-be-blocked'
  /** Dry-run: the end of such a stretch. `verdict` is what it was then, and is absent if it had gone. */
  | 'no-longer-due'
  /** A keep file was found. `by` is its owner on the machine. */
  | 'kept'
  | 'held'
  | 'released'
  | 'paused'
  | 'resumed'
  | 'repinned';

export const AuditEntry = z.object({
  /** The same when a crashed check repeats the entry; the history shows it once. */
  id: z.string(),
  at: Instant,
  event: anyWord<AuditEvent>(),
  scope: z.string().optional(),
  /** The target's id, or a group's for a hold on it. */
  target: z.string().optional(),
  name: z.string().optional(),
  label: z.string().optional(),
  group: z.string().optional(),
  /** Whose history shows it too. */
  otherGroups: z.array(z.string()).optional(),
  owner: z.string().optional(),
  team: z.string().optional(),
  cause: anyWord<Cause>().optional(),
  action: anyWord<Action>().optional(),
  blockedBy: z.array(anyWord<BlockCode>()).optional(),
  verdict: anyWord<Verdict>().optional(),
  /** For `would-have-interrupted`: since `would-act`. */
  gap: Duration.optional(),
  reasons: z.array(z.string()),
  /** The operator, for a runbook command. */
  by: z.string().optional(),
});
export type AuditEntry = z.infer<typeof AuditEntry>;
