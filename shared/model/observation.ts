import type { Policy } from './policy.ts';
import type { Block, Target } from './target.ts';
import type { Duration, Instant } from './time.ts';

/** The provider could not look at all. */
export interface NoObservation {
  kind: 'none';
  cause: string;
  message: string;
}

/** What a look brought back. Only the provider that made it can read the rest. */
export interface Sight {
  kind: string;
  /** The key that the host presented, if it was accepted. */
  hostKey?: string;
}

export type Observation<Seen extends Sight = Sight> = Seen | NoObservation;

export type Verdict = 'busy' | 'stuck' | 'quiet' | 'idle' | 'hung' | 'pending' | 'orphaned' | 'unknown';

/** Cumulative counters by device, so that one which comes or goes is not read as traffic. */
export type Counters = Record<string, number>;

/** One reading of a machine. A signal that could not be read is absent, never zero. */
export interface Sample {
  bootId?: string;
  /** The host's monotonic clock: every rate is taken over it. */
  uptimeSeconds?: number;
  cpuSeconds?: number;
  /** CPU time that was wanted and not given: stolen by the hypervisor, or held back by a pod's limit. */
  deniedCpuSeconds?: number;
  networkBytes?: Counters;
  diskBytes?: Counters;
  /** One entry for each interactive session: how long ago its last input was. */
  sessionIdleSeconds?: number[];
  /** The latest input on any terminal. Absent when there has been none. */
  inputAgeSeconds?: number;
  /** Absent when no progress file is asked for. */
  progressFile?: { ageSeconds: number } | { unread: string };
}

/** What one look leaves for the next to compare with. */
export interface Evidence {
  /** A life that only a look reveals: a boot id, a worker's addresses. Absent when it could not be read. */
  life?: string;
  sample?: Sample;
  /** For other kinds of observation: small numbers that change when work was done between two looks. */
  marks?: Record<string, number>;
  /** By name, for a pod's other containers. */
  containers?: Record<string, Omit<Evidence, 'containers'>>;
}

/** One signal beside its threshold, for `explain`. */
export interface Reading {
  signal: string;
  value: number;
  busyAbove: number;
  unit: string;
}

/** A program that would be interrupted. Only its name is ever kept, since command lines hold secrets. */
export interface Work {
  program: string;
  user: string;
  since: Instant;
}

export interface Assessment {
  verdict: Verdict;
  reasons: string[];
  /** For `unknown`: a few words with no name or number in them, by which alerts and coverage group targets. */
  cause?: string;
  readings?: Reading[];
  /** The work that is alive, cut short so that a heartbeat stays small. Absent when the processes were not read. */
  work?: Work[];
  /** How many more programs `work` leaves out. */
  moreWork?: number;
  /** What is no job and yet closes with the machine, such as a notebook's variables. The warning names each. */
  closes?: string[];
  /** Why ending it would do harm or save nothing, as far as only a look can tell. Absent, the last look's stand. */
  objections?: Block[];
  /** For `hung`: something besides the stall says so, such as a status check or a stale progress file. */
  witnessed?: boolean;
  /** Absent when nothing was read; the previous evidence is then kept. */
  evidence?: Evidence;
  /** Whether the target answered at all. The breaker counts those that once did and now do not. */
  contact?: 'answered' | 'stalled' | 'silent' | 'refused';
  /** It gave no sample, but its ssh server spoke. */
  greeted?: boolean;
  bootedAt?: Instant;
  /** When the verdict began, if the provider's own records say so. */
  since?: Instant;
  /** Counters or the host's clock went back, so the window starts anew. */
  restart?: boolean;
  /** One sample could not decide (a new boot id, a counter that went back), so the check looks again with a pair. */
  wantsPair?: boolean;
  /** Added to the verdict's window, as when a node is on its way. */
  extraWait?: Duration;
  /** Replaces the verdict's window, as for a worker that its owner has already given up. */
  window?: Duration;
  /** Worth an alert whatever the verdict; repeated daily while it lasts. `cause` groups targets. */
  notice?: { cause: string; message: string };
}

export interface AssessContext {
  target: Target;
  policy: Policy;
  now: Instant;
  /** From the same provider-level life, with the time it was taken. Absent on first sight. */
  previous?: Evidence & { at: Instant };
  /** A look has failed since `previous`, or so long has passed that the time in between does not count as observed. */
  afterGap?: boolean;
}
