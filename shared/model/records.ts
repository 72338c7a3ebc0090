import type { Price } from './provider.ts';
import type { Instant } from './time.ts';

/** A release or resume keeps the record and moves `until`, since a warning from before that moment no longer counts. */
export interface Reprieve {
  since: Instant;
  /** Absent while a pause lasts. */
  until?: Instant;
  by?: string;
  reason?: string;
}

export interface Spend {
  id: string;
  at: Instant;
  cost: number;
}

export interface Breaker {
  /** Present while it is open. */
  open?: { since: Instant; reason: string };
  closedAt?: Instant;
  /** Those on which a target has been seen to answer, the latest first. */
  routes?: string[];
  /** Every target in the last count had been observed after this moment. */
  countCovers: Instant;
}

export interface ScopeRecord {
  sweptAt: Instant;
  listed: number;
  breaker: Breaker;
  /** The last sweep that listed anything, and the scope's `selection` then. */
  matched?: { at: Instant; selection?: string };
  /** Since when every listing has been empty. */
  emptySince?: Instant;
  /** By kind and cause. */
  alerted: Record<string, Alerted>;
}

export interface Alerted {
  at: Instant;
  /** When the newest trouble that has been alerted began. */
  newest: Instant;
  /** Digests of the latest ids named. */
  named?: string[];
  /** When each of those was last told of, or 0 if that was not delivered. Absent, all were at `at`. */
  namedAt?: Instant[];
}

/** A sink that did not take the last alert that it was sent. */
export interface SinkFailure {
  /** Its key in the config. */
  name: string;
  since: Instant;
  at: Instant;
  message: string;
}

/** The small records beside the heartbeats, by kind. Each has a key within its kind. */
export interface Records {
  /** Key `all`. */
  pause: Reprieve;
  /** By target or group id. */
  hold: Reprieve;
  /** By scope. */
  budget: { spent: Spend[] };
  /** By scope. */
  scope: ScopeRecord;
  /** By fleet id: the last day's actions, and whether a member came back soon after each. */
  fleet: { ends: { at: Instant; regained?: boolean }[] };
  /** By jump host, `host:port`. */
  hostKey: { key?: string };
  /** By price key. A lookup that found nothing is kept too, and one that failed beside the last price. */
  price: { at: Instant; price?: Price; failure?: { at: Instant; message: string } };
  /** Key `all`. By a digest of the sink's address. */
  sinks: { failing: Record<string, SinkFailure> };
  /** When something that should happen once in a while last did: the digest, a check prompted by an event. */
  stamp: { at: Instant };
}

export type RecordKind = keyof Records;
