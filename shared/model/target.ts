import type { Duration, Instant } from './time.ts';

export type Json = string | number | boolean | null | undefined | readonly Json[] | { readonly [key: string]: Json };

/**
 * `jump` is a jump pod or its Service. A `scheduler` stands for its Dask cluster: it is reported, never ended.
 */
export type TargetKind = 'instance' | 'host' | 'pod' | 'jump' | 'worker' | 'scheduler';

export type Action = 'stop' | 'terminate' | 'delete';

export type BlockCode =
  | 'dry-run'
  | 'pause'
  | 'protect'
  | 'hold'
  | 'breaker'
  | 'budget'
  | 'boot-grace'
  | 'alert-only'
  | 'undelivered-warning'
  | 'unreadable-setting'
  | 'group'
  | 'min-workers'
  | 'relaunch'
  | 'cannot-stop'
  | 'local-disks'
  | 'termination-protection'
  | 'controller'
  | 'finalizer'
  | 'in-use'
  | 'bills-when-off'
  | 'unsupported';

/** Why an action does not happen. The message is a plain sentence that includes the fix. */
export interface Block {
  code: BlockCode;
  message: string;
}

/** What a policy's `stop` or `terminate` means for one target. Only a `cannot-stop` block falls to `ifCannotStop`. */
export type Ability = { action: Action; wipesLocalDisks?: boolean; note?: string } | { block: Block };

/** From `lastcall:KEY` tags or `lastcall/KEY` annotations. */
export interface TargetSettings {
  protect?: boolean;
  holdUntil?: Instant;
  deadline?: Instant;
  /** `off` is spelt out because a target travels as JSON. */
  idleAfter?: Duration | 'off';
  progressFile?: string;
  owner?: string;
  sshUser?: string;
  sshPort?: number;
  /** One sentence for each setting that could not be read. Any entry blocks actions. */
  unreadable?: string[];
}

export interface GroupRef {
  /** Unique across providers, accounts, regions and namespaces, and distinct from every target id. */
  id: string;
  name: string;
  /**
   * Absent, the members live and die together. Present, they form a pool: each idle member can go alone, at least
   * `keep` stay (orphans excepted), and one scale-down counts once against the budget.
   */
  pool?: { keep: number };
}

/** What an orchestrator may launch replacements into. */
export interface FleetRef {
  id: string;
  /** The orchestrator's own command that ends it for good. */
  command: string;
}

/** One instance, host, pod or worker as its provider listed it. Plain JSON with no secret: it is queued and stored. */
export interface Target {
  /** Unique across providers and the same in every scope. It starts with the provider's key: `ec2:us-east-1:i-0abc`. */
  id: string;
  name: string;
  /** Other names that an operator may type, such as the Name tag. */
  aliases?: string[];
  kind: TargetKind;
  /** Changes when the provider can tell that this is a new life: a launch time, a pod uid and container id. */
  life: string;
  startedAt?: Instant;
  owner?: string;
  orchestrator?: string;
  /** The account and region, or the cluster and namespace. */
  place?: string;
  /** The group that it is decided and ended with. */
  group?: GroupRef;
  /** Further groups that it is in. Each vetoes its end as `group` does. */
  otherGroups?: GroupRef[];
  /** The ids of other targets whose holds count for it too, as a Dask scheduler's does for its workers. */
  heldWith?: string[];
  /** Equal for targets that are reached in the same way. A stall counts only on a route that has been seen to work. */
  route?: string;
  fleet?: FleetRef;
  settings: TargetSettings;
  abilities: { stop: Ability; terminate: Ability };
  /** What goes on billing after the action. */
  stillBills?: string[];
  /** It runs on capacity that is paid for whether or not it does, so ending it saves nothing. */
  paidAnyway?: boolean;
  /** How an owner with no access to lastcall holds it: a command in which `{until}` stands for the time. */
  holdCommand?: string;
  /** The provider's own; nothing else reads it. Keep it small. */
  detail: Json;
}

export function groupsOf({ group, otherGroups = [] }: Pick<Target, 'group' | 'otherGroups'>): GroupRef[] {
  return group ? [group, ...otherGroups] : otherGroups;
}
