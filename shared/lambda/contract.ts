import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Config } from '../config/load.ts';
import { SECOND } from '../model/time.ts';

/** Kept back from an invocation's time, to close its connections and answer. */
export const CLOSING_TIME = 2 * SECOND;

/** Messages in one invocation of `check`, and so 100 targets: far below Lambda's 1,024 descriptors. */
export const MESSAGES_AT_ONCE = 4;

/** Lambda ends a chain of invocations after about sixteen, taking it for a loop. */
export const MOST_SWEEP_PARTS = 15;

/** Of the 6 MB that Lambda lets a function answer. */
export const REPLY_BYTES = 5_000_000;

/** Targets or history entries that one answer aims for. */
export const PAGE_ROWS = 1000;

/** A manual sweep of a larger fleet is handed to the queue. */
export const MOST_SWEPT_INLINE = 500;

/** Invoked under this alias, `runbook` answers links and takes no command. */
export const LINK_ALIAS = 'link';

export const METRIC_NAMESPACE = 'lastcall';

/** Powertools' own dimension. Its value is the stack's name. */
export const METRIC_DIMENSION = 'service';

export type MetricName =
  | 'SweepsFinished'
  | 'TargetsListed'
  | 'BlindScopes'
  | 'ScopeErrors'
  | 'TargetsChecked'
  | 'MessagesReturned'
  | 'EventsFollowed'
  | 'EventsIgnored'
  | 'TargetsWarned'
  | 'TargetsActedOn'
  | 'TargetsConfirmed';

export const BUNDLED_CONFIG = 'config.json';

/** Stands for a duration that is `off`, which JSON would turn into null. No setting's text holds a NUL. */
const OFF = '\0off';

/** Packaging has validated the config, so a cold start parses no YAML. */
export function encodeConfig(config: Config): string {
  return JSON.stringify(config, (_key, value: unknown) => (value === Infinity ? OFF : value));
}

/** Its paths are relative to the bundle's folder. */
export function readBundledConfig(folder: string): Config {
  const file = join(folder, BUNDLED_CONFIG);
  const revive = (key: string, value: unknown) => {
    if (key === 'knownHostsFile' && typeof value === 'string') return join(folder, value);
    return value === OFF ? Infinity : value;
  };
  return { ...(JSON.parse(readFileSync(file, 'utf8'), revive) as Config), file, folder };
}
