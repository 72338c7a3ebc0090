import { z } from 'zod';
import type { Deadline } from './deadline.ts';
import type { AssessContext, Assessment, Observation, Sight } from './observation.ts';
import type { Hook, ScopeRules } from './policy.ts';
import { Action, type Block, type GroupRef, type Json, Target } from './target.ts';
import type { Duration, Instant } from './time.ts';

export interface ListingPage {
  targets: Target[];
  /** Parts that could not be listed, such as one region. The others go on. */
  errors?: string[];
  /** Entries that are well formed but unsupported, each refused by name. They do not fail the sweep. */
  refused?: string[];
  /** Where to go on, in this or a later invocation. Only its absence ends a listing. */
  cursor?: string;
}

export interface Look {
  target: Target;
  /** Take two samples a moment apart, since no earlier one can be compared. */
  pair: boolean;
  /** How many probe deadlines the look may take. */
  patience: number;
  /** The pinned host key. Absent, any key is accepted and reported. */
  hostKey?: string;
}

export type Reread =
  | { state: 'present'; target: Target }
  /**
   * The provider has shown that it no longer runs. `stopped` means that it still exists, and could be started.
   * `byOthers` means that someone has stopped it anew since lastcall did.
   * `released` is the share of a paused workload whose nodes have gone.
   */
  | { state: 'gone'; stopped?: true; byOthers?: true; released?: number }
  | { state: 'cannot-tell'; message: string };

export const OrderedMember = z.object({
  target: Target,
  action: Action,
  /** The `Evidence.life` that the decision was taken on. */
  life: z.string().optional(),
  hostKey: z.string().optional(),
  /** The outcome of the latest call for it is known, and was `called`. */
  called: z.boolean().optional(),
});
export type OrderedMember = z.infer<typeof OrderedMember>;

/** One open action, on a target or on members of one group. */
export interface Order {
  id: string;
  /** Only those not yet confirmed. */
  members: (OrderedMember & { cause: string })[];
  startedAt: Instant;
  /** An expiry or a forced reap: work on the target is no reason to withdraw. */
  whateverTheVerdict: boolean;
  progress?: Json;
}

export type Outcome =
  | { state: 'called'; note?: string }
  /** The target changed under the call (a failed precondition, new work) and is as it was. It goes back to `watching`. */
  | { state: 'withdrawn'; message: string }
  | { state: 'blocked'; block: Block }
  | { state: 'failed'; message: string };

export type Confirmation =
  /** The ordered action's own end state has been seen. */
  | { state: 'ended' }
  /** Something else ended it, or it began a new life. The action is closed as not done, with these words in the history. */
  | { state: 'overtaken'; message: string }
  /** The action has had no effect. A retry looks again first. `failure` is that of a call which had been accepted. */
  | { state: 'running'; failure?: string }
  /**
   * It is on its way out. With `resume`, `act` has more to do (an escalation, the next step) and is called again through
   * the gate with no new look, so it must make any check that the step needs.
   */
  | { state: 'underway'; message: string; resume?: boolean }
  | { state: 'cannot-tell'; message: string };

/** `running` means that it needed no start. */
export type Started = { state: 'started' | 'running' } | { state: 'failed'; message: string };

export const Endpoint = z.object({
  host: z.string().optional().describe('The address that the scope probes.'),
  publicHost: z.string().optional(),
  jumps: z.array(z.object({ host: z.string(), port: z.number() })).describe('The way to `host`, the outermost first.'),
});
export type Endpoint = z.infer<typeof Endpoint>;

/** One run of `beforeStop`, for one member of one action. */
export interface HookRun extends Pick<Hook, 'command' | 'timeout'> {
  id: string;
  member: OrderedMember & { cause: string };
  /** False once it is known to have started, so that a lost record of it cannot run it twice. */
  mayStart: boolean;
}

export type HookState =
  | { state: 'running' | 'finished' | 'rebooted' }
  /** A failure's message ends with the command's last lines. */
  | { state: 'failed' | 'cannot-tell'; message: string };

/** A value for each target, by id. */
export type ByTarget<T> = Map<string, T>;

export const Price = z.object({
  /** US dollars. */
  hourly: z.number(),
  source: z.string(),
  /** It moves with the market, as a spot price does, so it is cached only briefly. */
  fluctuates: z.boolean().optional(),
});
export type Price = z.infer<typeof Price>;

/** A stopped machine is priced by its disks and addresses. */
export type Power = 'running' | 'stopped';

export interface Finding {
  check: string;
  state: 'ok' | 'failed' | 'warning';
  message: string;
  fix?: string;
}

/**
 * All that the engine asks of one scope's targets, whatever their kind. Every method settles by its deadline. One bad
 * target shows in its own entry of the result; a throw means that the whole call failed.
 */
export interface Provider<Seen extends Sight = Sight> {
  readonly key: string;
  /** The longest that one look at patience 1, and one call of `act`, may take. A check's lease follows from them. `price` is for a slow price list. */
  readonly timing: { observe: Duration; act: Duration; price?: Duration };

  list(cursor: string | undefined, deadline: Deadline): Promise<ListingPage>;
  /** Whether this scope selects a target, which any scope of any provider may have listed. Makes no call. */
  matches(target: Target): boolean;
  /** Every running member, also one that has the group in `otherGroups`, whatever the scope's filters. Throws rather than give a partial list. */
  members(group: GroupRef, deadline: Deadline): Promise<Target[]>;
  /** Fresh tags, state and life, whatever the scope's filters. */
  reread(targets: Target[], deadline: Deadline): Promise<ByTarget<Reread>>;
  /** Adds to `abilities` and `stillBills` what is too costly to ask in a listing, such as termination protection. */
  readProtection?(target: Target, deadline: Deadline, hostKey?: string): Promise<Target>;
  observe(looks: Look[], deadline: Deadline): Promise<ByTarget<Observation<Seen>>>;
  /** Pure. It gives the verdict on one observation. */
  assess(seen: Seen, context: AssessContext): Assessment;
  /**
   * The only destructive method, and only the gate calls it. Idempotent and resumable; what is already gone counts as
   * `called`. `saveProgress` rejects once the lease is lost, and nothing more may then be started.
   */
  act(order: Order, deadline: Deadline, saveProgress: (progress: Json) => Promise<void>): Promise<ByTarget<Outcome>>;
  confirm(order: Order, deadline: Deadline): Promise<ByTarget<Confirmation>>;

  /** Undoes a confirmed `stop`, of one target or of members of one group, in the order that they need. Idempotent. */
  start?(targets: Target[], deadline: Deadline): Promise<ByTarget<Started>>;
  /** For `connect`: where it can be dialled now. Absent unless it is up. */
  endpoint?(target: Target, deadline: Deadline): Promise<Endpoint | undefined>;
  /** The targets of this scope that an event speaks of, freshly read. Empty for an event that is not this provider's. */
  locate?(hint: Hint, deadline: Deadline): Promise<Target[]>;
  /** For `forward`: reports changes as they happen, through any disconnect, until the signal fires. */
  watch?(onHint: (hint: Hint) => void, signal: AbortSignal): Promise<void>;
  /** Writes a warning to the terminals of those logged in, if the scope opted in. Must not count as activity. */
  tell?(look: Look, text: string, deadline: Deadline): Promise<void>;
  /** Starts `beforeStop` unless it has been started, and says how it stands. It outlasts the call. */
  runHook?(run: HookRun, deadline: Deadline): Promise<HookState>;
  /** Targets with equal keys cost the same. Absent for a target with no known price. */
  priceKey?(target: Target): string | undefined;
  price?(target: Target, deadline: Deadline): Promise<Price | undefined>;
  /** What its disks and addresses cost while it is stopped. */
  stoppedPrice?(target: Target, deadline: Deadline): Promise<Price | undefined>;
  /** Checks credentials and each permission without acting, for `doctor`. */
  diagnose?(deadline: Deadline): Promise<Finding[]>;
  /** For `doctor`, about a machine that did not answer: a sentence on whether it would in another way. */
  otherWayIn?(target: Target, deadline: Deadline): Promise<string | undefined>;
  /** For `wait-ready`: whether the pod and what it depends on run. Absent when this scope has no such pod. */
  readiness?(name: string, deadline: Deadline): Promise<Readiness | undefined>;
  close?(): Promise<void>;
}

/** What an event says has changed. The provider whose events make it chooses the kind and the other fields. */
export interface Hint {
  kind: string;
  [field: string]: string | undefined;
}

export interface Readiness {
  ready: boolean;
  /** Waiting cannot help. */
  final?: boolean;
  reasons: string[];
}

export interface Scope extends ScopeRules {
  provider: Provider;
  /** A digest of the provider's block, which changes when the scope may select something else. */
  selection?: string;
  /** US dollars an hour for each target, where the provider has no price list. */
  hourlyCost?: number;
  teamBy?: string;
}
