// Real OpenSSH on loopback. Logins are the current user's, with a home of their own; no account is touched.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { chunks } from '../../shared/model/collections.ts';
import { freePort } from './ports.ts';
import { scratchFolder } from './scratch.ts';
import { until } from './wait.ts';

const SSHD = '/usr/sbin/sshd';
const LISTEN_ADDRESSES_PER_SSHD = 16;

const leftRunning = new Set();
process.once('exit', () => leftRunning.forEach((kill) => kill()));

/** `options` are further arguments of ssh-keygen. `hostKey` is the string that the client pins for this key. */
export function makeKey({ type = 'ed25519', passphrase = '', options = [] } = {}) {
  const file = join(scratchFolder(), 'key');
  execFileSync('ssh-keygen', ['-q', '-t', type, '-N', passphrase, '-a', '1', '-C', 'test', '-f', file, ...options]);
  const publicKey = readFileSync(`${file}.pub`, 'utf8').trim();
  let listed;
  return {
    file,
    privateKey: readFileSync(file, 'utf8'),
    publicKey,
    get hostKey() {
      listed ??= execFileSync('ssh-keygen', ['-l', '-f', '-'], { input: publicKey, encoding: 'utf8' });
      return `${publicKey.split(' ')[0]} ${listed.split(' ')[1]}`;
    },
  };
}

/** `count` distinct loopback addresses, from 127.`block`.0.1. */
export function loopbackHosts(count, block = 2) {
  return Array.from({ length: count }, (_, n) => `127.${block}.${Math.floor(n / 250)}.${(n % 250) + 1}`);
}

const endpoint = ({ host, port }) => `${host.includes(':') ? `[${host}]` : host}:${port}`;

/**
 * One sshd with OpenSSH's defaults, `MaxStartups` included, so it also serves as a jump host.
 * - `listen`: up to 16 of `{ host, port }`; a missing port is a free one.
 * - `key`: the login key; `authorized`: further lines of authorized_keys; `hostKeys`: from `makeKey`.
 * - `config`: lines that win over the rig's own; `matches`: `Match` blocks; `env`: the sessions' variables.
 * - `wrapper`: a command that is given sshd's command line, such as `['unshare', '--mount']`.
 */
export async function startSshd({
  listen = [{ host: '127.0.0.1' }],
  key = makeKey(),
  authorized = [],
  hostKeys = [makeKey()],
  config = [],
  matches = [],
  env = {},
  wrapper = [],
} = {}) {
  const folder = scratchFolder({ authorized_keys: [key.publicKey, ...authorized, ''].join('\n') });
  const home = join(folder, 'home');
  mkdirSync(home);
  if (process.getuid() === 0 && !existsSync('/run/sshd')) mkdirSync('/run/sshd', { recursive: true, mode: 0o755 });
  const user = userInfo().username;
  const addresses = [];
  for (const { host, port } of listen) addresses.push({ host, port: port ?? (await freePort(host)), user });

  const settings = [
    ...config,
    ...addresses.map((address) => `ListenAddress ${endpoint(address)}`),
    ...hostKeys.map(({ file }) => `HostKey ${file}`),
    `AuthorizedKeysFile ${folder}/authorized_keys`,
    `SetEnv ${Object.entries({ HOME: home, ...env })
      .map(([name, value]) => `"${name}=${value}"`)
      .join(' ')}`,
    'PidFile none',
    'StrictModes no',
    'UsePAM no',
    'PermitUserRC no',
    'PasswordAuthentication no',
    'KbdInteractiveAuthentication no',
    'LogLevel VERBOSE',
    ...matches,
  ];
  writeFileSync(join(folder, 'sshd_config'), `${settings.join('\n')}\n`);

  // With -r it only forks for each connection, and does not load itself again.
  const [program, ...args] = [...wrapper, SSHD, '-D', '-r', '-e', '-f', join(folder, 'sshd_config')];
  const child = spawn(program, args, { stdio: ['ignore', 'ignore', 'pipe'] });
  const exited = once(child, 'exit');
  const running = () => child.exitCode === null && child.signalCode === null;
  let log = '';
  child.stderr.setEncoding('utf8').on('data', (text) => (log += text));

  /** The listener first, then every connection and session under it. */
  const pids = () => (running() ? processTree(child.pid) : []);
  const kill = () => signalAll(pids(), 'SIGKILL');
  leftRunning.add(kill);
  async function stop() {
    leftRunning.delete(kill);
    kill();
    await exited;
    child.stderr.destroy();
  }

  const attempts = () => log.match(/Server listening on|Bind to port/g)?.length ?? 0;
  await until('sshd to listen', () => !running() || attempts() >= addresses.length);
  if (!running() || log.includes('Bind to port')) {
    await stop();
    throw new Error(`sshd did not start:\n${log}`);
  }

  const identity = { identityFiles: [key.file], agent: false };
  return {
    ...addresses[0],
    addresses,
    key,
    identity,
    /** An `SshRoute` to the first address. */
    route: { ...addresses[0], identity },
    hostKeys,
    folder,
    home,
    pid: child.pid,
    running,
    pids,
    log: () => log,
    /** SIGSTOP freezes the server and its open connections, while the kernel still accepts new ones. */
    signal: (name) => signalAll(pids(), name),
    stop,
  };
}

/** Many hosts with one login key and one host key: `hosts` (or `count` of them) on one port, over as many sshds as that takes. */
export async function startFleet({ count, hosts = loopbackHosts(count), port, ...options }) {
  const shared = { key: options.key ?? makeKey(), hostKeys: options.hostKeys ?? [makeKey()] };
  port ??= await freePort(hosts[0]);
  const started = await Promise.allSettled(
    chunks(hosts, LISTEN_ADDRESSES_PER_SSHD).map((some) =>
      startSshd({ ...options, ...shared, listen: some.map((host) => ({ host, port })) }),
    ),
  );
  const servers = started.flatMap(({ value }) => value ?? []);
  const stop = () => Promise.all(servers.map((server) => server.stop()));
  const failed = started.find(({ status }) => status === 'rejected');
  if (failed) {
    await stop();
    throw failed.reason;
  }
  const [{ identity, user }] = servers;
  return { ...shared, port, user, identity, addresses: servers.flatMap(({ addresses }) => addresses), servers, stop };
}

function processTree(pid) {
  try {
    const children = readdirSync(`/proc/${pid}/task`).flatMap(
      (task) => readFileSync(`/proc/${pid}/task/${task}/children`, 'utf8').match(/\d+/g) ?? [],
    );
    return [pid, ...children.map(Number).flatMap(processTree)];
  } catch {
    // It has just ended, or one of its threads has.
    return [pid];
  }
}

function signalAll(pids, name) {
  for (const pid of pids) {
    try {
      process.kill(pid, name);
    } catch (error) {
      if (error.code !== 'ESRCH') throw error;
    }
  }
}
