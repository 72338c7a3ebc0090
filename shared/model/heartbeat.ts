import { z } from 'zod';
import { Released, Spans } from './ledger.ts';
import { Evidence, Judgement, Keep, Verdict, VERDICTS_THAT_END } from './observation.ts';
import { OrderedMember } from './provider.ts';
import { Action, anyWord, Block, type BlockCode, GroupRef, Identity, Json, Target } from './target.ts';
import { Duration, Instant } from './time.ts';

export const Step = z.enum(['watching', 'warned', 'acting', 'confirmed']);
export type Step = z.infer<typeof Step>;

/** Why an action is due. */
export const Cause = z.enum([...VERDICTS_THAT_END, 'expired', 'reap']);
export type Cause = z.infer<typeof Cause>;

/** A delivered warning. */
export const Warning = z.object({
  at: Instant,
  /** For each member, a digest of the life, cause and action that it announced. It covers nothing else. */
  covers: z.array(z.string()),
});
export type Warning = z.infer<typeof Warning>;

export const OpenMember = OrderedMember.extend({
  cause: Cause,
  /** The verdict that an operator gave up. A reap covers no other. */
  reapedWhile: Verdict.optional(),
  /** Present if `beforeStop` runs on it. It is `over` once the action no longer waits for it. */
  hook: z.object({ startedAt: Instant.optional(), over: z.boolean().optional() }).optional(),
  /** Its `acted` alert has gone out. */
  announced: z.boolean().optional(),
  endedAt: Instant.optional(),
});
export type OpenMember = z.infer<typeof OpenMember>;

export const OpenAction = z.object({
  id: z.string(),
  startedAt: Instant,
  /** When the warning that it rests on was delivered. A reap has none. */
  warnedAt: Instant.optional(),
  /** None while it waits for `beforeStop`. */
  attempts: z.number(),
  attemptedAt: Instant,
  members: z.array(OpenMember),
  /** `reap --force`. */
  forced: z.boolean().optional(),
  /** Who asked for a reap, and why. With `beforeStop`, a later check makes the call. */
  by: z.string().optional(),
  reason: z.string().optional(),
  /** A reap that has not worked by then is given up. */
  lapsesAt: Instant.optional(),
  progress: Json.optional(),
  /** Why it is still open. */
  trouble: z.string().optional(),
});
export type OpenAction = z.infer<typeof OpenAction>;

/** A member that is due in dry-run, and that `enforce` would leave running too. */
export const BlockedStretch = z.object({
  ...Identity.shape,
  cause: Cause,
  blockedBy: z.array(anyWord<BlockCode>()),
});
export type BlockedStretch = z.infer<typeof BlockedStretch>;

/** Where a target, or a whole group, stands on the way to being ended. */
export const Decision = z.object({
  step: Step,
  /** Each member's next or last action. Only a pool's members have blocks of their own. */
  intents: z
    .array(
      z.object({
        id: z.string(),
        cause: Cause,
        action: Action.optional(),
        dueAt: Instant,
        blocks: z.array(Block).optional(),
      }),
    )
    .optional(),
  blocks: z.array(Block).optional(),
  /** Since when an action has been due and blocked. */
  blockedSince: Instant.optional(),
  warning: Warning.optional(),
  /** It reached the owners of only some members, who are not told again for a day. */
  partWarning: Warning.optional(),
  /** The earliest moment of the action, once warned. */
  actAt: Instant.optional(),
  open: OpenAction.optional(),
  /** `beforeStop` has failed. `hook` is a digest of its settings then. */
  hookFailure: z.object({ at: Instant, hook: z.string(), message: z.string() }).optional(),
  confirmedAt: Instant.optional(),
  /** In dry-run: what the warning would have covered, and whether and when the action was entered in the history. */
  rehearsal: Warning.extend({ recorded: z.boolean().optional(), recordedAt: Instant.optional() }).optional(),
  blockedInDryRun: z.array(BlockedStretch).optional(),
});
export type Decision = z.infer<typeof Decision>;

const StoredItem = z.object({
  id: z.string(),
  scope: z.string(),
  /** When the last check of it ended. */
  observedAt: Instant,
  decision: Decision,
  ...Spans.shape,
});

/** A target's stored record. A group member's decision lies in its group's item. */
export const Heartbeat = StoredItem.extend({
  ...Judgement.shape,
  type: z.literal('target'),
  target: Target,
  /** The start of the unbroken window in which the verdict has held. */
  since: Instant,
  /** The verdict was reached by an earlier release's rules, or before a move to this store. It makes nothing due, and the next look starts a new window. */
  outdated: z.boolean().optional(),
  /** When it was last seen busy, or else first seen. */
  quietSince: Instant,
  /** How often the window has started anew since then. */
  restarts: z.number(),
  /** When this life was first seen. */
  firstSeenAt: Instant,
  evidence: Evidence.extend({ at: Instant }).optional(),
  answeredAt: Instant.optional(),
  /** It has answered by its present route, in this life or an earlier one. */
  routeWorked: z.boolean().optional(),
  /** The last look within this window that was given several probe deadlines. */
  patientLookAt: Instant.optional(),
  hostKey: z.string().optional(),
  notice: z.object({ cause: z.string(), message: z.string(), since: Instant }).optional(),
  /** `noted` is the end that the history last gave for it. */
  keep: Keep.extend({ noted: Instant.optional() }).optional(),
  /** The latest changes of verdict, oldest first. */
  timeline: z.array(z.tuple([Instant, anyWord<Verdict>()])),
  /** All the idle and hung time that was observed, over every life. */
  wasted: Duration,
  /** When it was found to have ended or left the scope, by our action or not. */
  goneAt: Instant.optional(),
  /** Beside `goneAt`: it still ran, but no scope selected it. */
  leftScope: z.boolean().optional(),
  /** Of one that lastcall stopped: when it was last seen to be so, and when it was found deleted or running elsewhere. */
  stillStoppedAt: Instant.optional(),
  stopEndedAt: Instant.optional(),
  released: Released.optional(),
  /** When lastcall started this life. */
  wokenAt: Instant.optional(),
  wakeFailedAt: Instant.optional(),
  wakeFailure: z.string().optional(),
});
export type Heartbeat = z.infer<typeof Heartbeat>;

export const GroupItem = StoredItem.extend({
  type: z.literal('group'),
  group: GroupRef,
  /** By member: when its window started anew, until its own heartbeat says so too. */
  restarts: z.record(z.string(), Instant).optional(),
});
export type GroupItem = z.infer<typeof GroupItem>;

/** What a lease is taken on. */
export const Item = z.discriminatedUnion('type', [Heartbeat, GroupItem]);
export type Item = z.infer<typeof Item>;

export const heartbeatOf = (item: Item | undefined) => (item?.type === 'target' ? item : undefined);

export const heartbeatsAmong = (items: Item[]) => items.filter((item) => item.type === 'target');
