import { z } from 'zod';
import { duration } from '../model/duration.ts';
import { parseSecret } from '../model/secrets.ts';
import type { SshSettings } from '../model/ssh.ts';
import { formatDuration, SECOND } from '../model/time.ts';
import { oneOrMany, type Parsed, parsedText, port, text } from '../model/values.ts';
import { type Address, linkJumps, MOST_JUMPS, parseAddress, parseJumpChain, parseUser } from './address.ts';
import { resolveKeyPath, resolvePath } from './files.ts';
import { secret } from './shape.ts';

const DEFAULT_TIMEOUT = 10 * SECOND;

function parseKeyPath(written: string): Parsed<string> {
  const path = written.trim();
  if (path.includes('PRIVATE KEY')) return { problem: 'is a key itself. Give the path of its file, or ssm:/name.' };
  return path === '' ? { problem: 'is empty. Give the path of a private key, or ssm:/name.' } : { value: path };
}

const user = parsedText(parseUser);
const identityFile = oneOrMany(parsedText((path) => parseSecret(path, parseKeyPath)));

type Hop = Address & { identityFiles?: string[] };

const hopWithKeys = z
  .strictObject({
    host: parsedText(parseAddress).describe('The jump host, as `[user@]host[:port]`.'),
    user: user.optional().describe('Its login name.'),
    port: port.optional().describe('Its port; 22 if none is given.'),
    identityFile: identityFile.optional().describe("Its own keys, in place of the scope's."),
  })
  .transform(({ host, identityFile, ...rest }): Hop => ({
    ...host,
    ...rest,
    ...(identityFile && { identityFiles: identityFile }),
  }));

const jump: z.ZodType<Hop[]> = z.union([
  parsedText(parseJumpChain),
  hopWithKeys.transform((hop) => [hop]),
  z.array(z.union([parsedText(parseAddress), hopWithKeys])).max(MOST_JUMPS),
]);

export const sshSchema = z
  .strictObject({
    client: z.enum(['builtin', 'openssh']).meta({
      default: 'builtin',
      description:
        "`openssh` runs this machine's `ssh`, 8.7 or later, with your own ssh config, except for pods. That config's forwarding, `LocalCommand` and `RemoteCommand` are ignored, and a target gets a connection of its own. Jump hosts need `bash` here, and are trusted by your `known_hosts` unless `knownHostsFile` is set. It takes no `passphrase` and no `ssm:` key, and cannot be deployed.",
    }),
    user: user.describe("The login name, where a target's tag or its entry in a hosts file gives none."),
    identityFile: identityFile.describe(
      "Private keys, tried in order: a path or `ssm:/name`. Each may be Ed25519, ECDSA or RSA, in OpenSSH, PEM or PKCS#8 form, but not PuTTY's. `{tag}` stands for the value of the target's tag. Such a file is passed over if the tag is missing, starts with a dot, or holds anything but letters, digits, spaces and `_@+=,.-`. For a pod, it is a label, or `{dstack_project}`. In YAML, quote a value that holds braces.",
    ),
    passphrase: secret.describe('The passphrase of those keys, or `ssm:/name`.'),
    agent: z
      .boolean()
      .describe('Offer the keys of the agent at `SSH_AUTH_SOCK`. On by default if there is no `identityFile`.'),
    port: port.describe("The port, where a target gives none. By default 22, or the orchestrator's own."),
    timeout: duration.meta({
      default: formatDuration(DEFAULT_TIMEOUT),
      description:
        "One deadline for a whole probe, from DNS to close. Each jump host has one too. Of it, `nvidia-smi` may take 40%, the process list and the applications 30% each, and the progress file 10%. It starts when the target's turn comes. If it runs out during those waits, or on lastcall's side, as in DNS or a slow agent, the target is `unknown` and not `hung`.",
    }),
    jump: jump.describe(
      'A jump host as `[user@]host[:port]`, or a chain with commas or as a list, the nearest first. `none` drops an inherited one.',
    ),
    knownHostsFile: text.describe(
      'Take host keys from this file. Without it, each is pinned at first use. Hashed names, `[host]:port`, wildcards, `!` and `@revoked` work as in OpenSSH, but `@cert-authority` needs `client: openssh`.',
    ),
    configFile: text.describe(
      'An OpenSSH client config that applies to listed hosts. It goes before the other `ssh` keys, and does not apply to `jump`. With `client: openssh`, it takes the place of `~/.ssh/config` for every target.',
    ),
    warnTerminals: z.boolean().meta({
      default: false,
      description: "Also write warnings to terminals: the login's own, or for root everyone's.",
    }),
  })
  .partial();

type SshBlock = z.output<typeof sshSchema>;

/** Fails only when a jump host is left without a user. */
export function resolveSsh(block: SshBlock, folder: string): Parsed<SshSettings> {
  const { identityFile = [], jump: chain = [], knownHostsFile, configFile, ...rest } = block;
  const resolveKeys = (paths: string[]) => paths.map((path) => resolveKeyPath(path, folder));
  if (block.user === undefined && chain.some((hop) => hop.user === undefined)) {
    return { problem: 'names no user. Write it as user@host, or set ssh.user.' };
  }
  const hops = chain.map((hop) =>
    hop.identityFiles ? { ...hop, identityFiles: resolveKeys(hop.identityFiles) } : hop,
  );
  const jump = linkJumps(hops, block.user ?? '');
  return {
    value: {
      timeout: DEFAULT_TIMEOUT,
      agent: identityFile.length === 0,
      warnTerminals: false,
      ...rest,
      identityFiles: resolveKeys(identityFile),
      ...(jump && { jump }),
      ...(knownHostsFile && { knownHostsFile: resolvePath(knownHostsFile, folder) }),
      ...(configFile && { configFile: resolvePath(configFile, folder) }),
    },
  };
}
