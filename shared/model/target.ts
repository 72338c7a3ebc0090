import { z } from 'zod';
import { counted } from './text.ts';
import { Duration, Instant } from './time.ts';

export type Json = string | number | boolean | null | undefined | readonly Json[] | { readonly [key: string]: Json };
/** A provider's own, so it is not checked. */
export const Json = z.custom<Json>();

/**
 * A word that only describes, so that one from a later release can be shown and written back as it is. A word that
 * decides what is done is a `z.enum`, and an unknown one has its row left alone.
 */
export const anyWord = <Known extends string>() => z.string() as z.ZodType as z.ZodType<Known>;

/**
 * `jump` is a jump pod or its Service. A `scheduler` stands for its Dask cluster, and a `node` is an empty GPU node:
 * they are reported, never ended.
 */
export const TargetKind = z.enum(['instance', 'host', 'pod', 'jump', 'workload', 'worker', 'scheduler', 'node']);
export type TargetKind = z.infer<typeof TargetKind>;

export const Action = z.enum(['stop', 'terminate', 'delete']);
export type Action = z.infer<typeof Action>;

export const DONE: Record<Action, string> = { stop: 'stopped', terminate: 'terminated', delete: 'deleted' };

/** What each means and what lifts it, for the reference. */
export const BLOCK_CODES = {
  'dry-run': 'The scope is not armed. Set `mode: enforce`.',
  pause: 'Someone paused lastcall. Run `lastcall resume`.',
  protect: 'It, or a member of its group, is protected. Remove the tag.',
  hold: 'It, its group or a member is held. Run `lastcall release TARGET`.',
  keep: 'Someone touched `/tmp/lastcall-keep*` on it, or on a member of its group. Wait, or remove the file.',
  'working-hours': 'It is idle or quiet inside `workingHours`, or too shortly before them for a warning to run out.',
  breaker: 'It is hung, but the route may be at fault. Run `lastcall doctor`.',
  budget: 'It would exceed `maxActionsPerHour`. Wait, raise that, or reap it.',
  'boot-grace': 'It started less than `bootGrace` ago.',
  'alert-only': 'The response is `alert`. End it yourself, or change the policy.',
  'undelivered-warning': 'No sink accepted the warning. `lastcall doctor` names the sink.',
  'unreadable-setting': 'A lastcall tag or annotation cannot be read. Correct it.',
  group:
    'Another member is not due, is outside the scope, or has not been seen lately. `lastcall explain GROUP` shows which.',
  'min-workers': 'It is one of the Dask workers that `minWorkers` keeps.',
  relaunch: 'Twice in a day, its cluster regained a member within 30 minutes. The alert says how to end it.',
  'cannot-stop': 'It can only be terminated. Set `ifCannotStop: terminate`, if its data may go.',
  'local-disks': 'A stop would wipe instance storage. Set `localDisks: discard`, if that may go.',
  'termination-protection': 'The cloud protects it. Only you can lift that.',
  controller: 'Something would replace it. Scale that down, with the command in the alert.',
  finalizer: 'A finalizer holds up its deletion. Only you can remove that.',
  'in-use': 'Other machines depend on it, as on a file server or jump host.',
  'bills-when-off': 'Its cloud bills after a `poweroff`. Give it a `stopCommand` that ends the bill.',
  'hook-failed': '`beforeStop` has failed. It is tried again after a day, after new work, or once the hook is changed.',
  unsupported: 'There is no safe way to end it. The alert says what is missing, such as a `stopCommand`.',
};
export type BlockCode = keyof typeof BLOCK_CODES;

/** Why an action does not happen, whatever its code. The message is a plain sentence that includes the fix. */
export const Block = z.object({
  code: anyWord<BlockCode>(),
  message: z.string(),
});
export type Block = z.infer<typeof Block>;

/** What a policy's `stop` or `terminate` means for one target. Only a `cannot-stop` block falls to `ifCannotStop`. */
export const Ability = z.union([
  z.object({ action: Action, wipesLocalDisks: z.boolean().optional(), note: z.string().optional() }),
  z.object({ block: Block }),
]);
export type Ability = z.infer<typeof Ability>;

/** From `lastcall:KEY` tags or `lastcall/KEY` annotations. */
export const TargetSettings = z.object({
  protect: z.boolean().optional(),
  holdUntil: Instant.optional(),
  deadline: Instant.optional(),
  /** `off` is spelt out because a target travels as JSON. */
  idleAfter: z.union([Duration, z.literal('off')]).optional(),
  progressFile: z.string().optional(),
  owner: z.string().optional(),
  hourlyCost: z.number().optional(),
  sshUser: z.string().optional(),
  sshPort: z.number().optional(),
  /** One sentence for each setting that could not be read. Any entry blocks actions. */
  unreadable: z.array(z.string()).optional(),
});
export type TargetSettings = z.infer<typeof TargetSettings>;

export const GroupRef = z.object({
  /** Unique across providers, accounts, regions and namespaces, and distinct from every target id. */
  id: z.string(),
  name: z.string(),
  /** A SkyPilot cluster's name without its hash. */
  label: z.string().optional(),
  /**
   * Absent, the members live and die together. Present, they form a pool: each idle member can go alone, at least
   * `keep` stay (orphans excepted), and one scale-down counts once against the budget.
   */
  pool: z.object({ keep: z.number() }).optional(),
});
export type GroupRef = z.infer<typeof GroupRef>;

/** What an orchestrator may launch replacements into. */
export const FleetRef = z.object({
  id: z.string(),
  /** The orchestrator's own command that ends it for good. */
  command: z.string(),
});
export type FleetRef = z.infer<typeof FleetRef>;

/** One instance, host, pod, workload or worker as its provider listed it. Plain JSON with no secret: it is queued and stored. */
export const Target = z.object({
  /** Unique across providers and the same in every scope. It starts with the provider's key: `ec2:us-east-1:i-0abc`. */
  id: z.string(),
  name: z.string(),
  /** What people call it, if not by `name`: its name in an inventory, a Name tag, its SkyPilot cluster. Not unique. */
  label: z.string().optional(),
  /** Other names that an operator may type, such as the Name tag. */
  aliases: z.array(z.string()).optional(),
  kind: TargetKind,
  /** Changes when the provider can tell that this is a new life: a launch time, a pod uid and container id. */
  life: z.string(),
  startedAt: Instant.optional(),
  owner: z.string().optional(),
  /** By the scope's `teamBy`. */
  team: z.string().optional(),
  orchestrator: z.string().optional(),
  /** The account and region, or the cluster and namespace. */
  place: z.string().optional(),
  /** The group that it is decided and ended with. */
  group: GroupRef.optional(),
  /** Further groups that it is in. Each vetoes its end as `group` does. */
  otherGroups: z.array(GroupRef).optional(),
  /** The ids of other targets whose holds count for it too, as a Dask scheduler's does for its workers. */
  heldWith: z.array(z.string()).optional(),
  /** Where the id holds an address: a second key for its holds, which outlasts a change of that address. */
  lastingId: z.string().optional(),
  /** Equal for targets that are reached in the same way. A stall counts only on a route that has been seen to work. */
  route: z.string().optional(),
  fleet: FleetRef.optional(),
  settings: TargetSettings,
  abilities: z.object({ stop: Ability, terminate: Ability }),
  /** What goes on billing after the action. */
  stillBills: z.array(z.string()).optional(),
  /** It runs on capacity that is paid for whether or not it does, so ending it saves nothing. */
  paidAnyway: z.boolean().optional(),
  /** The GPUs of a workload or node. Pausing a workload frees them, and saves its price only as its nodes go. */
  gpus: z.number().optional(),
  /** How an owner with no access to lastcall holds it: a command in which `{until}` or `{until-in-label}` stands for the time. */
  holdCommand: z.string().optional(),
  /** The provider's own; nothing else reads it. Keep it small. */
  detail: Json.optional(),
});
export type Target = z.infer<typeof Target>;

/** Which target it is, and whose, as alerts and the history say it. */
export const Identity = Target.pick({ id: true, name: true, label: true, owner: true, team: true });
export type Identity = z.infer<typeof Identity>;

export const identityOf = ({ id, name, label, owner, team }: Identity): Identity => ({ id, name, label, owner, team });

/** Equal for targets whose alerts go to the same sinks. */
export const audienceOf = ({ owner, team }: Pick<Identity, 'owner' | 'team'> = {}) => JSON.stringify([owner, team]);

type Named = Pick<Target, 'name' | 'label'>;

export const labelOf = ({ name, label }: Named): string => label ?? name;

/** For a sentence: the familiar name, then the one that tells it from its namesakes. `dgx1 (10.0.0.7:22)` */
export const fullName = ({ name, label = name }: Named): string => (label === name ? name : `${label} (${name})`);

export const gpusFreed = ({ kind, gpus }: Target) => (kind === 'workload' && gpus ? gpus : undefined);

export const freesText = (gpus: number) => `frees ${counted(gpus, 'GPU')}, and saves nothing until the nodes go`;

export function groupsOf({ group, otherGroups = [] }: Pick<Target, 'group' | 'otherGroups'>): GroupRef[] {
  return group ? [group, ...otherGroups] : otherGroups;
}
