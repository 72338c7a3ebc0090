import type { Cause } from './heartbeat.ts';
import type { Verdict } from './observation.ts';
import type { Action, BlockCode } from './target.ts';
import type { Instant } from './time.ts';

export type AuditEvent =
  | 'warned'
  /** The decision, written before the call. */
  | 'acted'
  | 'retried'
  | 'failed'
  | 'confirmed'
  /** New work or a new life ended a warning or an open action. */
  | 'withdrawn'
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
  | 'held'
  | 'released'
  | 'paused'
  | 'resumed'
  | 'repinned';

export interface AuditEntry {
  /** The same when a crashed check repeats the entry; the history shows it once. */
  id: string;
  at: Instant;
  event: AuditEvent;
  scope?: string;
  /** The target's id, or a group's for a hold on it. */
  target?: string;
  name?: string;
  group?: string;
  /** Whose history shows it too. */
  otherGroups?: string[];
  owner?: string;
  cause?: Cause;
  action?: Action;
  blockedBy?: BlockCode[];
  verdict?: Verdict;
  reasons: string[];
  /** The operator, for a runbook command. */
  by?: string;
}
