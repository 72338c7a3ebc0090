import type { Deadline } from './deadline.ts';
import type { Finding } from './provider.ts';
import type { Action } from './target.ts';
import type { Instant } from './time.ts';

export type AlertKind = 'warned' | 'acted' | 'confirmed' | 'blocked' | 'blind' | 'breaker' | 'review' | 'digest';

export interface AlertTarget {
  id: string;
  name: string;
  owner?: string;
  group?: string;
  reasons: string[];
  action?: Action;
  /** When the action will happen. */
  actAt?: Instant;
  /** What the action destroys, or how to undo it. */
  note?: string;
  /** Ready to paste: lastcall's own command first, then the tag or annotation. */
  holdWith?: string[];
}

/** One message about any number of targets that share a cause. */
export interface Alert {
  kind: AlertKind;
  scope?: string;
  /** Alerts with the same kind, scope and cause may be merged. */
  cause: string;
  /** One sentence that reads well whatever the number of targets, and holds no count of them. */
  summary: string;
  at: Instant;
  targets: AlertTarget[];
  /** Targets with the same cause that are left out of `targets`. */
  omitted?: number;
  /** Further lines of plain text, as in the digest. */
  details?: string[];
}

export interface Delivery {
  /** A configured sink accepted it, for every target in it. With none configured, the log is the sink. */
  delivered: boolean;
  /** Ids of the alert's targets that no sink of theirs accepted. */
  undelivered: string[];
  /** Why sinks failed. They hold no secret but name other people's sinks, so they are for the log and the operator only. */
  errors: string[];
}

export interface Alerts {
  /** Never rejects, and settles by the deadline. */
  send(alert: Alert, deadline: Deadline): Promise<Delivery>;
  /** Checks each sink as far as it can without sending anything. */
  diagnose(deadline: Deadline): Promise<Finding[]>;
}
