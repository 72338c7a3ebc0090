import type { Duplex } from 'node:stream';
import type { Deadline } from '../../model/deadline.ts';
import type { JumpHost, ProbeFailure, SshAddress, SshIdentity } from '../../model/ssh.ts';
import type { Duration } from '../../model/time.ts';

/** A stream that stands in for a TCP connection, such as a Kubernetes port-forward. */
export interface Tunnel {
  /** Names the server at its far end, for the handshake limit, shared connections and messages. */
  name: string;
  open(deadline: Deadline): Promise<Duplex>;
}

export interface SshRoute extends SshAddress {
  identity: SshIdentity;
  /** Values for the `{tag}` in identity files. A file whose tag is missing is passed over. */
  tags?: Record<string, string>;
  /** Called just before each connect, for a key that is valid only briefly. Resolves to the private key. */
  provisionKey?: (deadline: Deadline) => Promise<string>;
  /** The pinned key, as `SshResult.hostKey` gave it. */
  hostKey?: string;
  knownHostsFile?: string;
  jump?: JumpHost;
  /** Carries the first hop: to the outermost jump host if there is one, else to the target. */
  tunnel?: Tunnel;
}

export interface SshCommand {
  command: string;
  stdin?: string;
  /** One wall-clock limit over every phase. It starts once this connection's turn has come. */
  timeout: Duration;
}

/** Holds whatever arrived, also beside a failure. */
export interface SshResult {
  stdout: string;
  stderr: string;
  exitStatus?: number;
  /** The server's own banner arrived. */
  greeted?: boolean;
  /** The server accepted the command. */
  started: boolean;
  hostKey?: string;
  failure?: ProbeFailure;
}

/** Where jump hosts' keys are pinned. */
export interface JumpKeyPins {
  /** Pins the key if the server has none yet, and resolves to the pinned one. */
  pin(server: string, key: string, deadline: Deadline): Promise<string>;
  pinned(server: string, deadline: Deadline): Promise<string | undefined>;
}

/** What a route says of the jump hosts on it. */
export type JumpChain = Pick<SshRoute, 'jump' | 'identity' | 'tags' | 'knownHostsFile' | 'tunnel'>;

/** Tells servers apart by their host keys. Runs no command. */
export interface HostKeys {
  /** The chains that the system's ssh adds by its own config. A whole route may have one, and so may a first jump host. */
  configuredFor(chains: (JumpChain | SshRoute)[], timeout: Duration, deadline: Deadline): Promise<JumpChain[]>;
  /** The route to each jump host of the chains, once. */
  jumpsOn(chains: JumpChain[]): SshRoute[];
  /** The jump host's keys: those on record, and the one that it presents now. `failure` says why it presents none. */
  ofJump(jump: SshRoute, timeout: Duration, deadline: Deadline): Promise<{ keys: string[]; failure?: string }>;
  /** The route's pinned key, or those in its known_hosts file. */
  onRecord(route: SshRoute, deadline: Deadline): Promise<string[]>;
  /** The key that the server proves it holds, of the same kind as one of `like` if it has any. Rejects if it does not answer. */
  presented(route: SshRoute, like: string[], timeout: Duration, deadline: Deadline): Promise<string>;
}

export interface SshClient {
  /**
   * Never rejects and never prompts. If the deadline cuts the timeout short, the failure is `unseen`, not a stall. Does
   * not end the remote command, which must bound itself.
   */
  run(route: SshRoute, command: SshCommand, deadline: Deadline): Promise<SshResult>;
  /** Throws a `UsageError` if a local key file cannot be used. Paths with `{tag}` and `ssm:` wait for their use. */
  checkIdentity(identity: SshIdentity): Promise<void>;
  /** Drops shared connections. The client stays usable. */
  close(): Promise<void>;
}

/** The jump hosts on the way to a server, in the order in which they are dialled. */
export function hopsOf<Hop extends { jump?: Hop | 'none' }>({ jump }: { jump?: Hop | 'none' }): Hop[] {
  return typeof jump === 'object' ? [...hopsOf<Hop>(jump), jump] : [];
}

/** A server's own, and its jump hosts'. */
export function keyFilesOf({ identityFiles = [], jump }: Pick<JumpHost, 'identityFiles' | 'jump'>): string[] {
  return [...identityFiles, ...(jump ? keyFilesOf(jump) : [])];
}
