import { z } from 'zod';
import type { Deadline } from './deadline.ts';
import type { Told } from './link.ts';
import type { Work } from './observation.ts';
import type { Finding } from './provider.ts';
import type { Records, SinkFailure } from './records.ts';
import type { Action, Identity, Target } from './target.ts';
import { shellWord } from './text.ts';
import { DAY, type Duration, formatDuration, formatInstant, type Instant } from './time.ts';

export const AlertKind = z.enum([
  'warned',
  'acted',
  'confirmed',
  'blocked',
  'blind',
  'breaker',
  'review',
  'digest',
  'withdrawn',
  'paused',
  'resumed',
]);
export type AlertKind = z.infer<typeof AlertKind>;

export interface AlertTarget extends Identity {
  group?: string;
  reasons: string[];
  action?: Action;
  /** When the action will happen. */
  actAt?: Instant;
  /** What the action destroys, or how to undo it. */
  note?: string;
  /** What anyone who is logged in to the machine can run to keep it, and for how long that does. */
  keepWith?: string;
  keepFor?: Duration;
  /** Ready to paste: lastcall's own command first, then the tag or annotation. */
  holdWith?: string[];
  /** The command that ends it, where lastcall will not do so unasked. */
  endWith?: string;
  /** What ending it would interrupt, and how many more programs that leaves out. */
  work?: Work[];
  moreWork?: number;
  /** The reason that only puts `work` into words. */
  workReason?: string;
  /** An estimate in US dollars. */
  hourlyCost?: number;
  /** What a link for it is to say. Without this it gets none. */
  told?: Told;
  /** A secret, added on the way to the sinks. */
  link?: string;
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

interface Delivery {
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
  /** Checks each sink as far as it can without a message, or by sending it one. */
  diagnose(deadline: Deadline, options?: { sendTest?: boolean }): Promise<Finding[]>;
}

export const SINKS_KEY = 'all';

/** After a day with no further failure, a sink has been mended, removed, or sent nothing. */
export function recentFailures(record: Records['sinks'] | undefined, now: Instant): Map<string, SinkFailure> {
  return new Map(Object.entries(record?.failing ?? {}).filter(([, { at }]) => now - at < DAY));
}

/** Pods in two namespaces, hosts behind two jump hosts, and instances whose name is not their id, can share a name. */
export const exactNameOf = ({ kind, name, id }: Target): string =>
  kind === 'instance' && id.endsWith(name) ? name : id;

export const handleOf = (target: Target): string => shellWord(exactNameOf(target));

/** For `holdWith`. `command` is how an operator reaches this installation. */
export function holdCommands(command: string, target: Target, from: Instant, length: Duration): string[] {
  const own = `${command} hold ${handleOf(target)} --for ${formatDuration(length)}`;
  const until = formatInstant(from + length);
  const inLabel = until.toLowerCase().replaceAll(':', '-');
  const theirs = target.holdCommand?.replaceAll('{until}', until).replaceAll('{until-in-label}', inLabel);
  return theirs ? [own, theirs] : [own];
}
