import { userInfo } from 'node:os';
import { dirname } from 'node:path';
import { type Address, parseAddress, parseJumpChain, parseUser } from '../../config/address.ts';
import { resolveKeyPath } from '../../config/files.ts';
import type { Typed } from '../../model/ssh.ts';
import { printable } from '../../model/text.ts';
import { type Parsed, parseOrRefuse, parsePort } from '../../model/values.ts';
import { MAX_HOSTS } from './limits.ts';
import { fault, type Place, placeName } from './source.ts';

/** As much of the way to a server as a file says. The scope's `ssh` fills in the rest. */
export interface Hop extends Address {
  identityFiles?: string[];
  typed?: Typed;
  /** `none` also sets the scope's jump host aside. */
  jump?: Hop | 'none';
}

export interface Entry extends Hop {
  aliases?: string[];
  /** Per-target settings among them, as `lastcall:KEY`. */
  tags?: Record<string, string>;
}

/** An entry that is well formed but unsupported. */
export interface Refusal {
  name: string;
  refused: string;
}

export const NEEDS_OPENSSH = 'which the built-in client never runs. Set ssh.client: openssh';

export const TAG_PREFIX = 'lastcall:';

/** Hosts that share this tag are one group, as SkyPilot's instances are. */
export const CLUSTER_TAG = 'skypilot-cluster-name';

export function refusal(name: string, place: Place, reason: string): Refusal {
  return { name, refused: printable(`${name} is refused (${placeName(place)}): ${reason}`) };
}

/** The words of a proxy command that runs ssh, one of which is a jump host. */
export function namesInProxy(command: string, own: string): string[] {
  const [program = '', ...words] = command.toLowerCase().split(/[\s@,:]+/);
  return /^(.*\/)?ssh$/.test(program) ? words.filter((word) => word !== own) : [];
}

export function linkHops(chain: Hop[]): Hop | 'none' {
  return chain.reduce<Hop | undefined>((jump, hop) => ({ ...hop, jump }), undefined) ?? 'none';
}

/** Whom ssh logs in as when nothing names a user. */
export function localUser(): string {
  return process.env.USER ?? userInfo().username;
}

export function readAt<T>(place: Place, what: string, text: string, parse: (text: string) => Parsed<T>): T {
  return parseOrRefuse(`${placeName(place)}: ${what}`, text, parse);
}

export const addressAt = (text: string, place: Place) => readAt(place, 'the host', text, parseAddress);
export const portAt = (text: string, place: Place) => readAt(place, 'the port', text, parsePort);
export const userAt = (text: string, place: Place) => readAt(place, 'the user', text, parseUser);
export const jumpChainAt = (text: string, place: Place) => linkHops(readAt(place, 'the jump', text, parseJumpChain));
export const keyPath = (path: string, { file }: Place) => resolveKeyPath(path, dirname(file));

export function checkHostCount(count: number, place: Place): void {
  if (count > MAX_HOSTS) throw fault(place, `there are more hosts than the limit of ${MAX_HOSTS}. Split the file.`);
}
