import type { Assessment, Evidence, Verdict } from './observation.ts';
import type { OrderedMember } from './provider.ts';
import type { Action, Block, BlockCode, GroupRef, Json, Target } from './target.ts';
import type { Duration, Instant } from './time.ts';

export type Step = 'watching' | 'warned' | 'acting' | 'confirmed';

/** Why an action is due. */
export type Cause = 'idle' | 'quiet' | 'stuck' | 'hung' | 'pending' | 'orphaned' | 'expired' | 'reap';

/** A delivered warning. */
export interface Warning {
  at: Instant;
  /** For each member, a digest of the life, cause and action that it announced. It covers nothing else. */
  covers: string[];
}

export interface OpenMember extends OrderedMember {
  cause: Cause;
  /** The verdict that an operator gave up. A reap covers no other. */
  reapedWhile?: Verdict;
  /** Its `acted` alert has gone out. */
  announced?: boolean;
  endedAt?: Instant;
}

export interface OpenAction {
  id: string;
  startedAt: Instant;
  /** When the warning that it rests on was delivered. A reap has none. */
  warnedAt?: Instant;
  attempts: number;
  attemptedAt: Instant;
  members: OpenMember[];
  /** `reap --force`. */
  forced?: boolean;
  /** A reap that has not worked by then is given up. */
  lapsesAt?: Instant;
  progress?: Json;
  /** Why it is still open. */
  trouble?: string;
}

/** A member that is due in dry-run, and that `enforce` would leave running too. */
export interface BlockedStretch extends Pick<Target, 'id' | 'name' | 'owner'> {
  cause: Cause;
  blockedBy: BlockCode[];
}

/** Where a target, or a whole group, stands on the way to being ended. */
export interface Decision {
  step: Step;
  /** Each member's next or last action. Only a pool's members have blocks of their own. */
  intents?: { id: string; cause: Cause; action?: Action; dueAt: Instant; blocks?: Block[] }[];
  blocks?: Block[];
  /** Since when an action has been due and blocked. */
  blockedSince?: Instant;
  warning?: Warning;
  /** It reached the owners of only some members, who are not told again for a day. */
  partWarning?: Warning;
  /** The earliest moment of the action, once warned. */
  actAt?: Instant;
  open?: OpenAction;
  confirmedAt?: Instant;
  /** In dry-run: what the warning would have covered, and whether the action has been entered in the history. */
  rehearsal?: Warning & { recorded?: boolean };
  blockedInDryRun?: BlockedStretch[];
}

interface StoredItem {
  id: string;
  scope: string;
  /** When the last check of it ended. */
  observedAt: Instant;
  decision: Decision;
}

/** A target's stored record. A group member's decision lies in its group's item. */
export interface Heartbeat
  extends
    StoredItem,
    Pick<Assessment, 'verdict' | 'reasons' | 'cause' | 'readings' | 'contact' | 'bootedAt' | 'extraWait' | 'window'>,
    Pick<Assessment, 'work' | 'moreWork' | 'closes' | 'objections' | 'witnessed'> {
  type: 'target';
  target: Target;
  /** The start of the unbroken window in which the verdict has held. */
  since: Instant;
  /** The verdict was reached by an earlier release's rules. It makes nothing due, and the next look starts a new window. */
  outdated?: boolean;
  /** When it was last seen busy, or else first seen. */
  quietSince: Instant;
  /** How often the window has started anew since then. */
  restarts: number;
  /** When this life was first seen. */
  firstSeenAt: Instant;
  evidence?: Evidence & { at: Instant };
  answeredAt?: Instant;
  /** It has answered by its present route, in this life or an earlier one. */
  routeWorked?: boolean;
  /** The last look within this window that was given several probe deadlines. */
  patientLookAt?: Instant;
  hostKey?: string;
  notice?: { cause: string; message: string; since: Instant };
  /** The latest changes of verdict, oldest first. */
  timeline: [Instant, Verdict][];
  /** All the idle and hung time that was observed, over every life. */
  wasted: Duration;
  /** When it was found to have ended or left the scope, by our action or not. */
  goneAt?: Instant;
  /** Beside `goneAt`: it still ran, but no scope selected it. */
  leftScope?: boolean;
}

export interface GroupItem extends StoredItem {
  type: 'group';
  group: GroupRef;
  /** By member: when its window started anew, until its own heartbeat says so too. */
  restarts?: Record<string, Instant>;
}

/** What a lease is taken on. */
export type Item = Heartbeat | GroupItem;
