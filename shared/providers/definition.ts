import type { z } from 'zod';
import type { ScopeSettings } from '../config/load.ts';
import type { JumpHosts } from '../machines/jump-hosts.ts';
import type { Deadline } from '../model/deadline.ts';
import type { Log } from '../model/log.ts';
import type { Finding, Hint, Provider } from '../model/provider.ts';
import type { Secrets } from '../model/secrets.ts';
import type { JumpHost } from '../model/ssh.ts';
import { counted } from '../model/text.ts';
import type { Clock } from '../model/time.ts';
import type { AwsRole } from '../transport/aws.ts';
import type { Need } from '../transport/kubernetes/roles.ts';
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

/** `peers` are all of the provider's scopes, so that a target need carry only what one of them matches on, and is in the groups of each. */
export type Opening<Config> = [config: Config, context: ProviderContext, peers?: Peer<Config>[]];

export interface IamStatement {
  Effect: 'Allow';
  Action: string[];
  Resource: string | string[];
  Condition?: Record<string, Record<string, string | string[]>>;
}

/** In a statement's resource, the id of the stack's account. */
export const OWN_ACCOUNT = '${AWS::AccountId}';

/** What a function does with a provider, each level on top of the one before. */
export type Access = 'list' | 'observe' | 'act';

export interface DeployChecks {
  refusals: string[];
  warnings: string[];
}

export interface AssumedRole extends AwsRole {
  /** What the role must allow. */
  statements: IamStatement[];
}

export interface EksCluster extends AwsRole {
  /** The command that gives the scope its rights, where rbac.yaml does not. */
  grant?: string;
  name: string;
  region: string;
}

/** EventBridge events of one shape, which prompt a look at the targets that they name. */
export interface EventKind {
  /** The name of its rule in the stack. */
  rule: string;
  /** With no `source`, it also reads the events of every source that no other kind has. */
  pattern: { source?: string[]; 'detail-type'?: string[]; detail?: object };
  hints: z.ZodType<Hint[]>;
  /** A better reason than the usual one for ignoring an event that `hints` refused. */
  explain?(event: unknown, usual: string): string;
}

/** A scope for `init` to write. */
export interface StarterScope {
  name: string;
  /** The comment beside its name. */
  about: string;
  /** The lines of the provider's block. */
  block: string[];
}

/** What `init` found on this machine for one provider. */
export interface Discovery {
  scopes: StarterScope[];
  /** What was and was not found, a sentence each. */
  remarks: string[];
  refused?: string[];
  /** What the user must still choose. */
  advice?: string;
  /** The files in `~/.ssh` in which its own tools keep a key. */
  keyNames?: string[];
  /** Written if no provider finds anything. */
  blank?: StarterScope;
}

/** All that is known of a provider outside its folder. Loading one loads no SDK. */
export interface ProviderDefinition<Config> {
  /** The key of its block in a scope. */
  key: string;
  schema: z.ZodType<Config>;
  /** Imports its SDK on demand and makes no network call. A bad local file is a `UsageError`. */
  open(...opening: Opening<Config>): Promise<Provider>;
  /** The jump hosts that the block names, besides those of the scope's `ssh`. */
  jumpChains?(config: Config, scope: ScopeSettings): Promise<JumpChain[]>;
  /** Changes nothing, and runs a credential helper only if `mayLogIn`. `files` are those that the user gave to `init`. */
  discover?(files: string[], configFolder: string, mayLogIn: boolean): Promise<Discovery>;
  /** For `rbac`: its cluster, and the least that it needs there. Makes no call. */
  clusterRights?(config: Config, scope: ScopeSettings, secrets: Secrets): Promise<{ cluster: string; needs: Need[] }>;
  events?: EventKind[];
  /** Its providers have `watch`, so `forward` opens its scopes. */
  watches?: true;
  /** The least that a cloud other than AWS must allow, for the reference. */
  cloudPermissions?: { vendor: string; rows: [permission: string, when: string][] };

  // The rest is for the Lambda stack.

  /** The least that AWS must allow. A scope in dry-run gets nothing destructive, whatever the access. */
  permissions?(config: Config, scope: ScopeSettings, access: Access): IamStatement[];
  /** The actions among them that only the functions which look up prices are given. */
  priceActions?: string[];
  /** The role that the scope takes on, for which the stack writes a template. */
  assumedRole?(config: Config, scope: ScopeSettings): AssumedRole | undefined;
  /** Makes what the scope needs and the template cannot hold, as in another region. Idempotent. */
  provision?(config: Config, scope: ScopeSettings, deadline: Deadline): Promise<void>;
  /** For `package`: files to put into `folder`, and the commands that then do what `provision` does. */
  provisionByHand?(
    config: Config,
    scope: ScopeSettings,
    folder: string,
  ): Promise<{ files: Record<string, string>; commands: string[] }>;
  /** What `provision` needs. */
  deployerPermissions?(config: Config): IamStatement[];
  /** The cluster that must let the stack in, which a deployment checks. */
  eksCluster?(config: Config): EksCluster | undefined;
  /** Reasons why this block cannot work in Lambda, each with its replacement, and lesser doubts. */
  deployChecks?(config: Config, scope: ScopeSettings, network: { vpc: boolean }): DeployChecks | Promise<DeployChecks>;
  /** Whether some server on the way to its targets takes the scope's ssh key. Absent, one does. */
  needsScopeKey?(config: Config, scope: ScopeSettings): boolean | Promise<boolean>;
  /** The setting with which it needs no key, for the message that asks for one. */
  keylessSetting?: string;
  /** The ssh keys that the block itself names. */
  keyFiles?(config: Config): string[];
  /** The same block with its local files read into it, for a bundle. */
  inlineFiles?(config: Config, scope: ScopeSettings): Promise<Config>;
}

/** Whether this server, or one on the way to it, has no key of its own. */
export const lacksKey = (server: JumpHost | undefined): boolean =>
  server !== undefined && (!server.identityFiles?.length || lacksKey(server.jump));

/** For `doctor`: on how many targets the scope's `groupBy` is. `mark` is as in `tag job`. */
export const groupByFinding = (mark: string, count: number, noun: string, fix: string): Finding =>
  count > 0
    ? { check: 'groupBy', state: 'ok', message: `the ${mark} is on ${counted(count, noun)}` }
    : { check: 'groupBy', state: 'warning', message: `No ${noun} has the ${mark}, so it keeps none together.`, fix };
