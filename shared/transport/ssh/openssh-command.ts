// What the system's ssh is told. The first value of an option wins, so the user's config decides only what is not here.
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import type { JumpHost, SshAddress } from '../../model/ssh.ts';
import { printable, shellWord } from '../../model/text.ts';
import { type Duration, SECOND } from '../../model/time.ts';
import { unseen } from './failure.ts';
import { chooseFiles } from './keyring.ts';
import { hopsOf, type SshRoute } from './port.ts';
import { algorithmOf } from './trust.ts';

export const USUAL_CONFIG = join(homedir(), '.ssh/config');

/** A jump host's login may use a master that the user has open, and never starts one. */
const EVERY_HOP = [
  ...['BatchMode=yes', 'ControlMaster=no', 'ControlPersist=no', 'UpdateHostKeys=no', 'AddKeysToAgent=no'],
  ...['ForwardAgent=no', 'ForwardX11=no', 'GSSAPIDelegateCredentials=no', 'Tunnel=no'],
  ...['PermitLocalCommand=no', 'RemoteCommand=none', 'RequestTTY=no'],
];

/** Through a master, no host key would be seen. */
const TARGET = [
  ...['ControlPath=none', 'ClearAllForwardings=yes', 'ForkAfterAuthentication=no', 'StdinNull=no'],
  ...['SessionType=default', 'ConnectionAttempts=1', 'LogLevel=DEBUG3', 'FingerprintHash=sha256'],
  ...['CheckHostIP=no', 'VerifyHostKeyDNS=no', 'NoHostAuthenticationForLocalhost=no'],
];

const NO_FILES = ['UserKnownHostsFile=/dev/null', 'GlobalKnownHostsFile=/dev/null'];

/** A pin is only a fingerprint, so the key that has it is vouched for when it is shown. */
const VOUCH = `KnownHostsCommand=/bin/sh -c '[ "$0" != "$LASTCALL_PIN" ] || echo "* $1 $2"' %f %t %K`;

const asOptions = (options: string[]) => options.flatMap((option) => ['-o', option]);
const asPath = (path: string) => `"${path.replace(/["\\]/g, '\\$&').replaceAll('%', '%%')}"`;

/** ssh puts both into the shell commands of its config, as `%h` and `%r`. */
function typedOf({ host, port, user, typed }: SshAddress) {
  const plain = typed ?? { name: host, user, port: port === 22 ? undefined : port };
  const odd = [plain.name, plain.user].find((name) => name !== undefined && !/^[\w:][\w.:@+%-]*$/.test(name));
  if (odd === undefined) return plain;
  throw unseen('unsafe name', `"${printable(odd)}" could mean something to a shell; set it in your ssh config instead`);
}

function jumpText(hop: JumpHost): string {
  const { name, user, port } = typedOf(hop);
  return `${user ? `${user}@` : ''}${name.includes(':') ? `[${name}]` : name}${port ? `:${port}` : ''}`;
}

const keyOptions = (files: string[], { tags }: SshRoute) =>
  chooseFiles([...new Set(files)], tags).files.map((file) => `IdentityFile=${asPath(file)}`);

const listedIn = (file: string) => [`UserKnownHostsFile=${asPath(file)}`, ...NO_FILES, 'StrictHostKeyChecking=yes'];

function trustOptions({ knownHostsFile, hostKey }: SshRoute, like: string[] | undefined): string[] {
  if (!like && knownHostsFile !== undefined) return [...listedIn(knownHostsFile), 'KnownHostsCommand=none'];
  // A server that has gained another key is still to present the one that we know.
  const kinds = (like ?? (hostKey === undefined ? [] : [hostKey]))
    .flatMap((key) => (algorithmOf(key) === 'ssh-rsa' ? ['rsa-sha2-512', 'rsa-sha2-256'] : (algorithmOf(key) ?? [])))
    .flatMap((kind) => [kind, `${kind}-cert-v01@openssh.com`]);
  const isPinned = !like && hostKey !== undefined;
  return [
    ...NO_FILES,
    ...(isPinned ? ['StrictHostKeyChecking=yes', VOUCH] : ['StrictHostKeyChecking=no', 'KnownHostsCommand=none']),
    ...(kinds.length > 0 ? [`HostKeyAlgorithms=^${kinds.join()}`] : []),
  ];
}

/** With `like`, any host key is taken, and one of the same kind is asked for. */
export function argumentsFor(route: SshRoute, timeout: Duration, like?: string[]): string[] {
  const { name, user, port, proxyCommand, configFile = route.identity.configFile } = typedOf(route);
  const { identityFiles, agent } = route.identity;
  const jumps = hopsOf(route).map(jumpText).join();
  // These two only end an ssh that has outlived lastcall.
  const seconds = Math.ceil((2 * timeout) / SECOND) + 5;
  const options = [
    ...EVERY_HOP,
    ...TARGET,
    ...[`ConnectTimeout=${seconds}`, `ServerAliveInterval=${seconds}`],
    ...trustOptions(route, like),
    ...keyOptions(identityFiles, route),
    ...(agent ? [] : ['IdentitiesOnly=yes']),
    ...(proxyCommand ? [`ProxyCommand=${proxyCommand}`] : jumps ? [`ProxyJump=${jumps}`] : []),
  ];
  return [
    // Naming the usual file would leave out the system's.
    ...(configFile === undefined || configFile === USUAL_CONFIG ? [] : ['-F', configFile]),
    ...asOptions(options),
    ...(user ? ['-l', user] : []),
    ...(port ? ['-p', String(port)] : []),
    ...['--', name],
  ];
}

export function findSsh(): string {
  const found = (process.env['PATH'] ?? '')
    .split(delimiter)
    .map((folder) => resolve(folder, 'ssh'))
    .find((file) => existsSync(file));
  if (found) return found;
  throw unseen('no ssh program', 'ssh.client is openssh, and no ssh is on the PATH; install OpenSSH 8.7 or later');
}

/** It stands first on the PATH, since ssh passes no option on to the ssh of a ProxyJump or ProxyCommand. */
export function nestedSsh(program: string, route: SshRoute): string {
  const keys = hopsOf(route).flatMap(({ identityFiles }) => identityFiles ?? route.identity.identityFiles);
  const trust = route.knownHostsFile === undefined ? [] : listedIn(route.knownHostsFile);
  const words = [program, ...asOptions([...EVERY_HOP, ...trust, ...keyOptions(keys, route)])];
  return `#!/usr/bin/env bash\nexec -a ssh ${words.map(shellWord).join(' ')} "$@"\n`;
}
