import type { z } from 'zod';
import type { ScopeSettings } from '../config/load.ts';
import type { JumpHosts } from '../machines/jump-hosts.ts';
import type { Log } from '../model/log.ts';
import type { Provider } from '../model/provider.ts';
import type { Secrets } from '../model/secrets.ts';
import type { Clock } from '../model/time.ts';
import type { JumpChain, SshClient } from '../transport/ssh/port.ts';

export type { ScopeSettings };

export interface ProviderContext {
  scope: ScopeSettings;
  clock: Clock;
  log: Log;
  secrets: Secrets;
  /** Shared by every scope of the invocation. */
  ssh: SshClient;
  jumpHosts: JumpHosts;
}

/** A scope of the same provider. */
export interface Peer<Config> {
  block: Config;
  settings: ScopeSettings;
}

export interface IamStatement {
  Effect: 'Allow';
  Action: string[];
  Resource: string | string[];
  Condition?: Record<string, Record<string, string | string[]>>;
}

/** What a function does with a provider, each level on top of the one before. */
export type Access = 'list' | 'observe' | 'act';

export interface ProviderDefinition<Config> {
  /** The key of its block in a scope. */
  key: string;
  /** Loads no SDK. */
  schema: z.ZodType<Config>;
  /**
   * Imports its SDK on demand and makes no network call. A bad local file is a `UsageError`. `peers` are all of this
   * provider's scopes, so that a target need carry only what one of them matches on, and is in the groups of each.
   */
  open(config: Config, context: ProviderContext, peers?: Peer<Config>[]): Promise<Provider>;
  /** The jump hosts that the block names, besides those of the scope's `ssh`. */
  jumpChains?(config: Config, scope: ScopeSettings): Promise<JumpChain[]>;
  /** The least that AWS must allow. A scope in dry-run gets nothing destructive, whatever the access. */
  permissions(config: Config, scope: ScopeSettings, access: Access): IamStatement[];
  /** Reasons why this block cannot work in Lambda, each with its replacement, and lesser doubts. */
  deployChecks(config: Config, scope: ScopeSettings, network: { vpc: boolean }): DeployChecks | Promise<DeployChecks>;
}

export interface DeployChecks {
  refusals: string[];
  warnings: string[];
}
