import { createPrivateKey, createPublicKey, type KeyObject, sign } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import ssh2, { type ParsedKey } from 'ssh2';
import { Deadline } from '../../model/deadline.ts';
import { messageOf, UsageError } from '../../model/errors.ts';
import { type Secrets, SSM_PREFIX } from '../../model/secrets.ts';
import type { SshIdentity } from '../../model/ssh.ts';
import { printable } from '../../model/text.ts';
import { SECOND, systemClock } from '../../model/time.ts';
import { readTextFile } from '../read-limited.ts';

/** Its message goes after the file's name. It never quotes the file, nor a library that might. */
export class KeyProblem extends Error {}

class PassphraseNeeded extends KeyProblem {}

const MISTAKES: [RegExp, string][] = [
  [/^$/, 'is empty; name a private key'],
  [
    /^\S+-cert-v\d+@openssh\.com /,
    'is a certificate, which the built-in client cannot use; name its private key, and set ssh.client: openssh',
  ],
  [/^(ssh-|ecdsa-|sk-)\S+ AAAA|^-+ ?BEGIN [\w ]*PUBLIC KEY/, 'is a public key; name the private one, without .pub'],
  [/^PuTTY-User-Key-File/, 'is a PuTTY key; convert it with: puttygen FILE -O private-openssh -o NEW'],
];
const UNSUPPORTED = 'is of a type that lastcall cannot use; use Ed25519, ECDSA or RSA';
const DAMAGED = 'is not a whole private key in OpenSSH, PEM or PKCS#8 form; copy it again, with its line breaks';

const HASHES: Record<string, string | null> = {
  'ssh-ed25519': null,
  'ecdsa-sha2-nistp256': 'sha256',
  'ecdsa-sha2-nistp384': 'sha384',
  'ecdsa-sha2-nistp521': 'sha512',
  'ssh-rsa': 'sha1',
};
const ED25519_BLOB_START = Buffer.from('\0\0\0\x0bssh-ed25519\0\0\0\x20');

function locked(passphrase: string | undefined): KeyProblem {
  return passphrase === undefined
    ? new PassphraseNeeded('is encrypted; set ssh.passphrase, or load it into the agent')
    : new KeyProblem('cannot be opened with this passphrase; correct ssh.passphrase');
}

function readOpenSsh(text: string, passphrase: string | undefined): [ParsedKey, KeyObject] {
  const key = ssh2.utils.parseKey(text, passphrase);
  if (!('message' in key)) return [key, createPrivateKey(key.getPrivatePEM())];
  if (/passphrase/i.test(key.message)) throw locked(passphrase);
  throw new KeyProblem(/private key type|cipher/.test(key.message) ? UNSUPPORTED : DAMAGED);
}

/** ssh2 reads no PKCS#8, so Node opens the key and ssh2 gets it in a form that it knows. */
function readPem(text: string, passphrase: string | undefined): [ParsedKey, KeyObject] {
  const encrypted = /BEGIN ENCRYPTED|4,ENCRYPTED/.test(text);
  let secret: KeyObject;
  try {
    // Without a passphrase, OpenSSL could ask the terminal for one.
    secret = createPrivateKey({ key: text, passphrase: passphrase ?? '' });
  } catch {
    throw encrypted ? locked(passphrase) : new KeyProblem(DAMAGED);
  }
  const key = ssh2.utils.parseKey(forSsh2(secret));
  if ('message' in key) throw new KeyProblem(UNSUPPORTED);
  return [key, secret];
}

function forSsh2(secret: KeyObject): string | Buffer {
  if (secret.asymmetricKeyType === 'rsa') return secret.export({ type: 'pkcs1', format: 'pem' });
  if (secret.asymmetricKeyType === 'ec') return secret.export({ type: 'sec1', format: 'pem' });
  if (secret.asymmetricKeyType !== 'ed25519') throw new KeyProblem(UNSUPPORTED);
  const point = createPublicKey(secret).export({ type: 'spki', format: 'der' }).subarray(-32);
  return `ssh-ed25519 ${Buffer.concat([ED25519_BLOB_START, point]).toString('base64')}`;
}

/** Throws only a `KeyProblem`. */
export function parsePrivateKey(saved: string, passphrase?: string): ParsedKey {
  const lines = saved.trim().split('\n');
  const text = lines.map((line) => line.trim()).join('\n');
  const mistake = MISTAKES.find(([pattern]) => pattern.test(text));
  if (mistake) throw new KeyProblem(mistake[1]);
  try {
    const [key, secret] = (text.includes('BEGIN OPENSSH') ? readOpenSsh : readPem)(text, passphrase);
    const hash = HASHES[key.type];
    if (hash === undefined) throw new KeyProblem(UNSUPPORTED);
    // ssh2's own `sign` parses the PEM again for every login.
    return Object.assign(key, {
      isPrivateKey: () => true,
      sign: (data: Buffer | string, algorithm?: string) => sign(algorithm ?? hash, Buffer.from(data), secret),
    });
  } catch (error) {
    throw error instanceof KeyProblem ? error : new KeyProblem(DAMAGED);
  }
}

export const MAX_KEY_BYTES = 64 * 1024;
const KEYS_KEPT = 1000;
const CHECK_TIMEOUT = 30 * SECOND;

const TAG = /\{([^{}]+)\}/g;
/** Whoever can tag a target chooses this text, so it must stay one part of a path: no slash, colon or leading dot. */
const PATH_PART = /^[\p{L}\p{N}_@+=,-][\p{L}\p{N}_@+=,. -]*$/u;

export interface NamedKey {
  name: string;
  key: ParsedKey;
}

/** The keys that can be offered, and why the others cannot. */
export interface Keys {
  usable: NamedKey[];
  problems: string[];
}

/** Fills in each `{tag}`. A file that cannot be named is passed over. */
export function chooseFiles(templates: string[], tags: Record<string, string> = {}) {
  const problems: string[] = [];
  const files = templates.flatMap((template) => {
    const before = problems.length;
    const file = template.replace(TAG, (_whole, tag: string) => {
      const value = Object.hasOwn(tags, tag) ? tags[tag] : undefined;
      if (value === undefined) problems.push(`${template} needs the tag ${tag}, which the target lacks`);
      else if (!PATH_PART.test(value)) {
        problems.push(`the tag ${tag} is "${printable(value)}", which is not a plain name for ${template}`);
      }
      return value ?? '';
    });
    return problems.length === before ? [file] : [];
  });
  return { files, problems };
}

/** Reads keys afresh, so that a rotated one is picked up, and parses each text once. */
export class Keyring {
  readonly #secrets: Secrets;
  readonly #parsed = new LRUCache<string, ParsedKey | KeyProblem>({ max: KEYS_KEPT });

  constructor(secrets: Secrets) {
    this.#secrets = secrets;
  }

  async load(identity: SshIdentity, tags: Record<string, string> | undefined, deadline: Deadline): Promise<Keys> {
    const { files, problems } = chooseFiles(identity.identityFiles, tags);
    const loaded = await Promise.all(
      files.map(async (name) => {
        try {
          return [{ name, key: await this.#open(name, identity.passphrase, deadline) }];
        } catch (error) {
          problems.push(describe(name, error));
          return [];
        }
      }),
    );
    return { usable: loaded.flat(), problems };
  }

  async provision(provisionKey: (deadline: Deadline) => Promise<string>, deadline: Deadline): Promise<Keys> {
    const name = 'the temporary key';
    try {
      const key = this.#parse(await deadline.run('sending it', () => provisionKey(deadline)));
      return { usable: [{ name, key }], problems: [] };
    } catch (error) {
      return { usable: [], problems: [`${name} could not be used: ${messageOf(error)}`] };
    }
  }

  async check({ identityFiles, passphrase, agent }: SshIdentity): Promise<void> {
    const deadline = Deadline.after(systemClock, CHECK_TIMEOUT);
    const passphraseWaits = passphrase?.startsWith(SSM_PREFIX) ?? false;
    const mayStayLocked = passphraseWaits || (agent && Boolean(process.env.SSH_AUTH_SOCK));
    for (const file of identityFiles.filter((each) => !each.startsWith(SSM_PREFIX) && !each.match(TAG))) {
      try {
        await this.#open(file, passphraseWaits ? undefined : passphrase, deadline);
      } catch (error) {
        if (!(mayStayLocked && error instanceof PassphraseNeeded)) throw new UsageError(`${describe(file, error)}.`);
      }
    }
  }

  async #open(file: string, passphrase: string | undefined, deadline: Deadline): Promise<ParsedKey> {
    const text = await deadline.run('reading it', () => this.#read(file, deadline));
    try {
      return this.#parse(text);
    } catch (error) {
      if (!(error instanceof PassphraseNeeded) || passphrase === undefined) throw error;
      const reveal = () => this.#secrets.reveal(passphrase, deadline);
      return this.#parse(text, await deadline.run('reading its passphrase', reveal));
    }
  }

  #read(file: string, deadline: Deadline): Promise<string> {
    if (file.startsWith(SSM_PREFIX)) return this.#secrets.reveal(file, deadline);
    return readTextFile(file, MAX_KEY_BYTES).catch((error: unknown) => {
      throw new KeyProblem(messageOf(error));
    });
  }

  /** Remembers a failure too: finding a passphrase wrong takes as long as opening the key. */
  #parse(text: string, passphrase?: string): ParsedKey {
    const id = passphrase === undefined ? text : `${text}\0${passphrase}`;
    let outcome = this.#parsed.get(id);
    try {
      outcome ??= parsePrivateKey(text, passphrase);
    } catch (error) {
      outcome = error as KeyProblem;
    }
    this.#parsed.set(id, outcome);
    if (outcome instanceof KeyProblem) throw outcome;
    return outcome;
  }
}

function describe(file: string, error: unknown): string {
  if (file.includes('PRIVATE KEY')) return 'ssh.identityFile holds a key itself; save it in a file and name that';
  return `key ${printable(file)}${error instanceof KeyProblem ? '' : ':'} ${messageOf(error)}`;
}
