import { createHash, createHmac } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import type { ServerHostKeyAlgorithm } from 'ssh2';
import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import { fitsPatternList } from '../../model/text.ts';
import { readTextFile } from '../read-limited.ts';
import { type Address, serverName, type SshFailure, unseen } from './failure.ts';

/** `ssh-ed25519 SHA256:…`: a key's algorithm, and its fingerprint as `ssh-keygen -l` prints it. */
export function hostKeyOf(blob: Buffer): string {
  const algorithm = blob.toString('latin1', 4, blob.length < 4 ? 4 : 4 + Math.min(blob.readUInt32BE(0), 64));
  const fingerprint = createHash('sha256').update(blob).digest('base64').replace(/=+$/, '');
  return `${algorithm.replace(/[^\w@.-]/g, '?')} SHA256:${fingerprint}`;
}

interface KnownHost {
  line: number;
  marker: string | undefined;
  hostKey: string;
  matches: (name: string) => boolean;
}

function matcher(hosts: string): KnownHost['matches'] {
  if (hosts.startsWith('|1|')) {
    const [salt = '', hash] = hosts.slice(3).split('|');
    return (name) => createHmac('sha1', Buffer.from(salt, 'base64')).update(name).digest('base64') === hash;
  }
  const patterns = hosts.toLowerCase().split(',');
  return (name) => fitsPatternList(patterns, name);
}

/** Like OpenSSH, passes over the lines that it cannot read. */
export function parseKnownHosts(text: string): KnownHost[] {
  return text.split('\n').flatMap((line, index) => {
    const fields = line.trim().split(/\s+/);
    const marker = fields[0]?.startsWith('@') ? fields.shift() : undefined;
    const [hosts, algorithm, key] = fields;
    if (!hosts || !algorithm || !key || hosts.startsWith('#')) return [];
    const hostKey = hostKeyOf(Buffer.from(key, 'base64'));
    return hostKey.startsWith(`${algorithm} `) ? [{ line: index + 1, marker, hostKey, matches: matcher(hosts) }] : [];
  });
}

/** Like OpenSSH, takes the keys of the bare name when none is listed for the port. A revocation of either holds. */
export function entriesFor(entries: KnownHost[], { host, port }: Address): KnownHost[] {
  const named = (name: string) => entries.filter(({ matches }) => matches(name.toLowerCase()));
  const bare = named(host);
  const withPort = port === 22 ? [] : named(`[${host}]:${port}`);
  const portIsListed = withPort.some(({ marker }) => marker === undefined);
  return [...withPort, ...bare.filter(({ marker }) => !portIsListed || marker === '@revoked')];
}

export const MAX_KNOWN_HOSTS_BYTES = 16 * 1024 * 1024;
const FILES_KEPT = 16;
const SERVERS_KEPT = 10_000;

/** Which host keys a server may present. */
export interface Trust {
  expected: string[];
  objection(hostKey: string): SshFailure | undefined;
}

const ALGORITHMS: ServerHostKeyAlgorithm[] = [
  'ssh-ed25519',
  'ecdsa-sha2-nistp256',
  'ecdsa-sha2-nistp384',
  'ecdsa-sha2-nistp521',
  'rsa-sha2-512',
  'rsa-sha2-256',
  'ssh-rsa',
];

export const algorithmOf = (hostKey: string) => hostKey.split(' ')[0];

/** Those of the expected keys first, so that a server that gains another key still presents the one we know. */
export function hostKeyAlgorithms({ expected }: Trust): ServerHostKeyAlgorithm[] {
  const known = new Set(expected.map(algorithmOf));
  const first = ALGORITHMS.filter((name) => known.has(name.startsWith('rsa-') ? 'ssh-rsa' : name));
  return [...new Set([...first, ...ALGORITHMS])];
}

export function changedKey(server: string, pinned: string, presented: string, repin: string): SshFailure {
  const change = `the host key of ${server} changed from ${pinned} to ${presented}`;
  return unseen('host key changed', `${change}; if that is expected, run: lastcall repin ${repin}`);
}

/** With no pinned key, this is the first use and any key is accepted. */
export function pinnedTrust(server: string, pinned: string | undefined, repin = 'TARGET'): Trust {
  return {
    expected: pinned === undefined ? [] : [pinned],
    objection: (key) => (pinned === undefined || key === pinned ? undefined : changedKey(server, pinned, key, repin)),
  };
}

function listedTrust(server: string, file: string, entries: KnownHost[]): Trust {
  const listed = entries.filter(({ marker }) => marker === undefined);
  return {
    expected: listed.map(({ hostKey }) => hostKey),
    objection(key) {
      const presents = `${server} presents ${key}`;
      const revoked = entries.find(({ marker, hostKey }) => marker === '@revoked' && hostKey === key);
      if (revoked) return unseen('host key revoked', `${presents}, which ${file}:${revoked.line} revokes; replace it`);
      if (listed.some(({ hostKey }) => hostKey === key)) return undefined;
      const [other] = listed;
      if (other) {
        const fix = 'if that is expected, correct that line';
        return unseen('host key changed', `${presents}, but ${file}:${other.line} has ${other.hostKey}; ${fix}`);
      }
      const certified = entries.some(({ marker }) => marker === '@cert-authority');
      const note = certified ? ', and host certificates need ssh.client: openssh' : '';
      return unseen('host key not listed', `${presents}, which is not in ${file}${note}; add it with ssh-keyscan`);
    },
  };
}

/** Reads a file afresh, and searches it again only if it has changed: a hashed one costs an HMAC a line. */
export class KnownHostsFiles {
  readonly #files = new LRUCache<string, { text: string; trusts: LRUCache<string, Trust, Address> }>({
    max: FILES_KEPT,
  });

  async trust(file: string, address: Address, deadline: Deadline): Promise<Trust> {
    const text = await deadline
      .run('reading it', () => readTextFile(file, MAX_KNOWN_HOSTS_BYTES))
      .catch((error: unknown) => {
        throw unseen('known_hosts cannot be read', `known_hosts file ${file}: ${messageOf(error)}`);
      });
    let kept = this.#files.get(file);
    if (kept?.text !== text) {
      const entries = parseKnownHosts(text);
      const trusts = new LRUCache<string, Trust, Address>({
        max: SERVERS_KEPT,
        memoMethod: (server, _stale, { context }) => listedTrust(server, file, entriesFor(entries, context)),
      });
      this.#files.set(file, (kept = { text, trusts }));
    }
    return kept.trusts.memo(serverName(address), { context: address });
  }
}
