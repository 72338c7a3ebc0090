import type { Config } from '../config/load.ts';
import { didYouMean } from '../config/suggest.ts';
import type { Engine } from '../engine/engine.ts';
import type { Alerts } from '../model/alert.ts';
import type { Deadline } from '../model/deadline.ts';
import { UsageError } from '../model/errors.ts';
import type { ScopeRules } from '../model/policy.ts';
import type { Scope } from '../model/provider.ts';
import type { Secrets } from '../model/secrets.ts';
import type { Store } from '../model/store.ts';
import type { Clock } from '../model/time.ts';
import type { Reply } from '../report/reply.ts';

/** One config, joined to its store, providers and sinks. */
export interface Installation {
  config: Config;
  clock: Clock;
  secrets: Secrets;
  alerts: Alerts;
  /** Needs no provider, so that `pause` works while a key or hosts file is broken. */
  store(): Promise<Store>;
  /** Rejects if a sweep could not write to the store. It creates and changes nothing. */
  tryStoreWrite(deadline: Deadline): Promise<void>;
  /** Needs no store, so that `forward` can run without access to one. */
  scopes(): Promise<Scope[]>;
  engine(): Promise<Engine>;
  close(): Promise<void>;
}

export interface CommandContext {
  installation: Installation;
  deadline: Deadline;
  /** Targets looked at so far, of those listed so far. */
  onProgress?: (done: number, total: number) => void;
}

/** A command's part of its reply. */
export type Answer = Partial<Omit<Reply, 'command'>>;

/** Where a listing starts, and about how long it is. */
export interface Page {
  limit?: number;
  cursor?: string;
}

export const settingsOf = ({ installation }: CommandContext) =>
  installation.config.scopes.map(({ settings }) => settings);

/** All scopes, or the one that is named. */
export function chosenScopes<Scope extends ScopeRules>(scopes: Scope[], name: string | undefined): Scope[] {
  const chosen = scopes.filter((scope) => name === undefined || scope.name === name);
  if (name === undefined || chosen.length > 0) return chosen;
  const names = scopes.map((scope) => scope.name);
  throw new UsageError(
    `There is no scope called ${name}.${didYouMean(name, names)} The config has: ${names.join(', ')}.`,
  );
}
