// All that a cloud supplies. `openVms` makes a whole provider of it.
import { z } from 'zod';
import type { Deadline } from '../../model/deadline.ts';
import type { WayIn } from '../../machines/probe/way-in.ts';
import type { Hint, Outcome, Price } from '../../model/provider.ts';
import type { Block, FleetRef, Target } from '../../model/target.ts';
import type { Duration, Instant } from '../../model/time.ts';

export type Tags = Readonly<Record<string, string>>;

export interface VmRef {
  /** What one listing covers: a region, or a project or subscription where the cloud lists by those. */
  region: string;
  /** Unique in the region, and all else that a call needs to name the machine. */
  id: string;
}

/** `stopped` and `terminated` mean that the bill has ended. One that is off and still bills is `halted`. */
type VmState = 'pending' | 'running' | 'halted' | 'stopping' | 'stopped' | 'shutting-down' | 'terminated';

export interface Vm extends VmRef, Pick<Target, 'stillBills' | 'paidAnyway' | 'holdCommand'> {
  account: string;
  type: string;
  state: VmState;
  tags: Tags;
  addresses: { private?: string; public?: string; ipv6?: string };
  /** Its name in output, if not its id. */
  name?: string;
  /** What its owner calls it. */
  alias?: string;
  /** Further addresses and DNS names, by which a jump host is known. */
  otherNames?: string[];
  /** Where it is, for people, if its account and region do not say. */
  place?: string;
  /** The login that it was made with. */
  user?: string;
  /** How the id ends that the probe reads on it, if not with its name. Empty where that id tells nothing. */
  answersAs?: string;
  /** Machines in one network are reached in the same way. */
  network?: string;
  /** When it was last started, which tells its lives apart. */
  launchedAt?: Instant;
  /** Where there is no `launchedAt`. It may have been started since, so this gives it a boot grace but no age. */
  createdAt?: Instant;
  /** It is `pending`, and its start can still fail for want of a free machine. */
  awaitsCapacity?: boolean;
  /** See `VmCloud.viewer`. */
  seenBy?: string;
  stateSince?: Instant;
  /** It bills in full on its way out, so it is watched even with no `stateSince`. */
  billsWhileEnding?: boolean;
  /** A stop would wipe them. */
  localDisks?: boolean;
  /** What would replace it: `the Auto Scaling group gpus`. */
  manager?: string;
  /** The cloud's own reasons against an action. */
  blocks?: { both?: Block; stop?: Block; terminate?: Block };
  /** An orchestrator that only this cloud has. */
  orchestrated?: Orchestrated;
  /** Machines that have one of these tag keys, whatever its value, veto each other's end. */
  clusterKeys?: { key: string; name: string }[];
  /** What its price depends on, besides its region and type. */
  billing?: Detail['billing'];
}

export interface Orchestrated {
  orchestrator: string;
  owner?: string;
  /** The tag that the nodes of its cluster share. */
  clusterTag?: string;
  /** What its owner calls that cluster, if not by the tag's value. */
  clusterLabel?: string;
  head?: boolean;
  fleet: FleetRef;
  idleByDesign?: Detail['idleByDesign'];
}

/** A `Target.detail`. It is stored with open actions, so older ones must go on parsing. */
export const detailSchema = z.object({
  region: z.string(),
  account: z.string(),
  /** The account is that of lastcall's own credentials, so a scope that names none lists it. */
  home: z.boolean(),
  type: z.string(),
  state: z.string(),
  seenAt: z.number(),
  seenBy: z.string().optional(),
  /** Only those that a scope's filter or an identity file needs. */
  tags: z.record(z.string(), z.string()),
  address: z.string().optional(),
  user: z.string().optional(),
  answersAs: z.string().optional(),
  /** A cluster's head, which would replace workers that ended before it. */
  head: z.boolean().optional(),
  idleByDesign: z.enum(['SkyPilot controller', 'dstack gateway', 'jump host']).optional(),
  billing: z.record(z.string(), z.string().optional()).default({}),
});

export type Detail = z.output<typeof detailSchema>;

/** A scope's block, in the terms that every cloud shares. */
export interface Selection {
  regions: string[];
  /** Absent, that of lastcall's own credentials. */
  account?: string;
  /** Patterns, in which `*` is any run of characters, `?` is one or none, and `\` escapes. */
  tags: Record<string, string[]>;
  instanceTypes?: string[];
  address: keyof Vm['addresses'];
}

interface TagSpelling {
  /** What starts the key of a setting, such as `lastcall:`. */
  prefix: string;
  /** A key as it stands in `Vm.tags`: in lower case, say, where the cloud ignores case. */
  key?: (written: string) => string;
  /** A setting's value as lastcall reads it, where a tag cannot hold a time or a path as it is. */
  value?: (key: string, stored: string) => string;
  /** How to write those, for a value that cannot be read. */
  hint?: string;
}

export interface VmPage<V = Vm> {
  vms: V[];
  /** A sentence for each part that could not be read. */
  unreadable?: string[];
  nextToken?: string;
}

/** No value means that the cloud has none to give. */
export type Answer<Value> = { value: Value | undefined } | { failure: string };

/** `operation` names a slow call, which later checks give to `follow`. */
export type Sent = Outcome & { operation?: string };

/** One permission, tried without changing anything. */
export interface Trial {
  name: string;
  /** `instance` is for what is allowed by a machine's tags, and so can only be tried on one that the scope selects. */
  on: 'scope' | 'region' | 'instance';
  /** An action is tried only if the scope may take it. Prices only warn. */
  neededFor?: 'stop' | 'terminate' | 'prices';
  /** Throws if it is not allowed. The id is empty unless it is on an instance. */
  run(where: VmRef, deadline: Deadline): Promise<unknown>;
}

/** Every method settles by its deadline, and keeps to the cloud's rate limits. */
export interface VmCloud<V extends Vm = Vm, Config = never> {
  key: string;
  /** What a scope's block selects. It is asked of other scopes' blocks too. */
  selectionOf(block: Config): Selection;
  /** For messages: `AWS`, `EC2`, the permission to list, and the keys of the block that filter. */
  words: { vendor: string; service: string; listing: string; filters: string };
  spelling: TagSpelling;
  /** How long a machine may be missing from reads though it exists. */
  readsLag: Duration;
  /** After `burst` writes in one action, each waits for `pause`. */
  pace?: { burst: number; pause: Duration };
  /** How long a stop may take before it is sent again with `force`. */
  forceStopAfter?: Duration;

  /** At least those that the scope selects and that still bill. What could not be listed throws or is `unreadable`. */
  list(region: string, token: string | undefined, deadline: Deadline): Promise<VmPage<V>>;
  /** At least those that have the tag and still bill, whatever the scope's filters, from every page. */
  tagged(
    region: string,
    tag: { key: string; value?: string; endedToo?: boolean },
    deadline: Deadline,
  ): Promise<VmPage<V>>;
  /** By id, in any state and whatever the scope's filters. */
  describe(region: string, ids: string[], deadline: Deadline): Promise<Map<string, Answer<V>>>;
  /** Those that an event speaks of. */
  locate?(hint: Hint, deadline: Deadline): Promise<V[]>;
  /** Adds `manager`, `localDisks` and `blocks` where they take further calls. A call that fails becomes a block. */
  inspect?(region: string, vms: V[], deadline: Deadline): Promise<V[]>;
  /** The same for what is too costly to ask in a listing. It is asked only of a machine that is due. */
  protection?(vm: VmRef, deadline: Deadline): Promise<{ stop?: Block; terminate?: Block }>;
  /** Where a region does not settle the account: which one the credentials reach now, and whether it is lastcall's own. */
  account?: {
    id(region: string, deadline: Deadline): Promise<string>;
    isHome(region: string, deadline: Deadline): Promise<boolean>;
  };
  /** Where the cloud names no account: a digest of the credentials, since other ones may not see the same machines. */
  viewer?(deadline: Deadline): Promise<string>;

  /** Runs lastcall's scripts in another way than over ssh. `user` is who would have logged in. */
  wayIn?(vm: VmRef, user: string): WayIn;
  /** Has the machine accept a short-lived ssh key, and resolves to the private half. */
  pushKey?: (vm: VmRef, user: string, deadline: Deadline) => Promise<string>;
  /** For machines that do not answer: a sentence on each that the cloud itself finds unwell. */
  witnesses?(region: string, ids: string[], deadline: Deadline): Promise<Map<string, Answer<string>>>;

  /** Absent where the cloud cannot stop. It is to end the bill, and may wipe local disks: the gate has allowed that. */
  stop?(vm: VmRef, deadline: Deadline, force: boolean): Promise<Sent>;
  /** Undoes `stop`. It resolves once the cloud has accepted the call, and throws a refusal, such as for no capacity. */
  start?(vm: VmRef, deadline: Deadline): Promise<Pick<Sent, 'operation'>>;
  terminate(vm: VmRef, deadline: Deadline): Promise<Sent>;
  /** Whether a slow call is still going, or why it failed. */
  follow?(operation: string, deadline: Deadline): Promise<{ done: boolean; failure?: string }>;
  /** What an operator can do about one that stays `stopping` or `shutting-down`. */
  unsticking?(vm: VmRef, state: string): string;

  /** Machines with equal keys cost the same. */
  priceKey?(detail: Detail): string | undefined;
  /** Where a price list takes longer to read than the usual few seconds. */
  longestPriceLookup?: Duration;
  price?(detail: Detail, deadline: Deadline): Promise<Price | undefined>;
  /** What its disks and addresses cost while it is stopped. Absent unless all of them have a price. */
  stoppedPrice?(vm: V, deadline: Deadline): Promise<Price | undefined>;

  /** Whose credentials these are. */
  identify(deadline: Deadline): Promise<string>;
  trials: Trial[];
  /** What one of its calls threw as a sentence, with the fix where one is known. */
  fault(error: unknown): { message: string; fix?: string };
  close?(): void;
}
