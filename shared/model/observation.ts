import { z } from 'zod';
import type { Policy } from './policy.ts';
import { Block, type Target } from './target.ts';
import { Duration, Instant } from './time.ts';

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

/** Each has an entry in policy/rules/reasons.ts. A new one needs no new store format. */
export const VERDICTS_THAT_END = ['stuck', 'quiet', 'idle', 'hung', 'pending', 'orphaned'] as const;

export const Verdict = z.enum(['busy', ...VERDICTS_THAT_END, 'unknown']);
export type Verdict = z.infer<typeof Verdict>;

/** Cumulative counters by device, so that one which comes or goes is not read as traffic. */
export const Counters = z.record(z.string(), z.number());
export type Counters = z.infer<typeof Counters>;

/** One reading of a machine. A signal that could not be read is absent, never zero. */
export const Sample = z.object({
  bootId: z.string().optional(),
  /** The host's monotonic clock: every rate is taken over it. */
  uptimeSeconds: z.number().optional(),
  cpuSeconds: z.number().optional(),
  /** CPU time that was wanted and not given: stolen by the hypervisor, or held back by a pod's limit. */
  deniedCpuSeconds: z.number().optional(),
  networkBytes: Counters.optional(),
  diskBytes: Counters.optional(),
  /** One entry for each interactive session: how long ago its last input was. */
  sessionIdleSeconds: z.array(z.number()).optional(),
  /** The latest input on any terminal. Absent when there has been none. */
  inputAgeSeconds: z.number().optional(),
  /** Absent when no progress file is asked for. */
  progressFile: z.union([z.object({ ageSeconds: z.number() }), z.object({ unread: z.string() })]).optional(),
});
export type Sample = z.infer<typeof Sample>;

const OwnEvidence = z.object({
  /** A life that only a look reveals: a boot id, a worker's addresses. Absent when it could not be read. */
  life: z.string().optional(),
  sample: Sample.optional(),
  /** For other kinds of observation: small numbers that change when work was done between two looks. */
  marks: z.record(z.string(), z.number()).optional(),
});

/** What one look leaves for the next to compare with. */
export const Evidence = OwnEvidence.extend({
  /** By name, for a pod's other containers. */
  containers: z.record(z.string(), OwnEvidence).optional(),
});
export type Evidence = z.infer<typeof Evidence>;

/** One signal beside its threshold, for `explain`. */
export const Reading = z.object({
  signal: z.string(),
  value: z.number(),
  busyAbove: z.number(),
  unit: z.string(),
});
export type Reading = z.infer<typeof Reading>;

/** A program that would be interrupted. Only its name is ever kept, since command lines hold secrets. */
export const Work = z.object({
  program: z.string(),
  user: z.string(),
  since: Instant,
});
export type Work = z.infer<typeof Work>;

/** What the keep file that lasts longest asks for. It may have lapsed. */
export const Keep = z.object({
  /** The file's owner. */
  by: z.string(),
  until: Instant,
  /** Why it is not as long as the file may have meant. */
  note: z.string().optional(),
  /** The same for as long as nobody touches the file. */
  stamp: z.string(),
});
export type Keep = z.infer<typeof Keep>;

/** The part of an assessment that a heartbeat keeps. */
export const Judgement = z.object({
  verdict: Verdict,
  reasons: z.array(z.string()),
  /** For `unknown`: a few words with no name or number in them, by which alerts and coverage group targets. */
  cause: z.string().optional(),
  readings: z.array(Reading).optional(),
  /** The work that is alive, cut short so that a heartbeat stays small. Absent when the processes were not read. */
  work: z.array(Work).optional(),
  /** How many more programs `work` leaves out. */
  moreWork: z.number().optional(),
  /** The reason that only puts `work` into words. */
  workReason: z.string().optional(),
  /** What is no job and yet closes with the machine, such as a notebook's variables. The warning names each. */
  closes: z.array(z.string()).optional(),
  /** Why ending it would do harm or save nothing, as far as only a look can tell. Absent, the last look's stand. */
  objections: z.array(Block).optional(),
  /** For `hung`: something besides the stall says so, such as a status check or a stale progress file. */
  witnessed: z.boolean().optional(),
  /** Whether the target answered at all. The breaker counts those that once did and now do not. */
  contact: z.enum(['answered', 'stalled', 'silent', 'refused']).optional(),
  bootedAt: Instant.optional(),
  /** Added to the verdict's window, as when a node is on its way. */
  extraWait: Duration.optional(),
  /** Replaces the verdict's window, as for a worker that its owner has already given up. */
  window: Duration.optional(),
});

export interface Assessment extends z.infer<typeof Judgement> {
  /** Absent when nothing was read; the previous evidence is then kept. */
  evidence?: Evidence;
  /** `null` if there is no keep file. Absent when the look could not tell; the last look's then stands. */
  keep?: Keep | null;
  /** It gave no sample, but its ssh server spoke. */
  greeted?: boolean;
  /** When the verdict began, if the provider's own records say so. */
  since?: Instant;
  /** Counters or the host's clock went back, so the window starts anew. */
  restart?: boolean;
  /** One sample could not decide (a new boot id, a counter that went back), so the check looks again with a pair. */
  wantsPair?: boolean;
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
