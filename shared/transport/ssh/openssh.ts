// `ssh.client: openssh`: one process of the system's ssh for each run.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, existsSync, mkdtempSync, openSync, readFileSync, rmSync, watch, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { entryIn } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import { UsageError } from '../../model/errors.ts';
import { SSM_PREFIX } from '../../model/secrets.ts';
import type { JumpHost, SshIdentity } from '../../model/ssh.ts';
import { printable } from '../../model/text.ts';
import { type Duration, MINUTE, SECOND } from '../../model/time.ts';
import { Attempt } from './attempt.ts';
import { noTimeLeft, serverName, SshFailure, unseen } from './failure.ts';
import { ConnectionLimits } from './limits.ts';
import { argumentsFor, findSsh, nestedSsh } from './openssh-command.ts';
import { configuredJumps, type Settings } from './openssh-jumps.ts';
import { OpenSshLog } from './openssh-log.ts';
import type { SshCommand, SshResult, SshRoute } from './port.ts';
import { MAX_OUTPUT_BYTES, tooMuchOutput, transcribed, type Transcript } from './run.ts';

/** For a proxy to say why it failed, or to close its own session. */
const LAST_WORDS = 250;

/** No signal of the terminal reaches their processes, so an exit must end them. */
const underWay = new Set<Attempt>();
process.once('exit', () => underWay.forEach((attempt) => attempt.end()));

function endGroup(pid: number): void {
  try {
    process.kill(-pid, 'SIGKILL');
  } catch {
    // All of it has ended.
  }
}

/** Gives each line as it is written. Returns what reads the rest. */
function follow(file: string, attempt: Attempt, onLine: (line: string) => void, onFlood: () => void): () => void {
  const descriptor = openSync(file, 'w+');
  let [partial, size] = ['', 0];
  const readOn = () => {
    const text = readFileSync(descriptor, 'utf8');
    if ((size += text.length) > MAX_OUTPUT_BYTES) {
      onFlood();
      return;
    }
    const lines = (partial + text).split(/\r?\n/);
    partial = lines.pop() ?? '';
    lines.forEach(onLine);
  };
  attempt.onEnd(() => closeSync(descriptor));
  const watcher = watch(file, readOn);
  attempt.onEnd(() => watcher.close());
  return readOn;
}

const KEPT = { max: 20_000, ttl: 30 * MINUTE };

const keyOf = ({ host, port, user, typed, identity }: SshRoute) =>
  JSON.stringify([typed ?? [host, port, user], identity.configFile]);

interface How {
  /** As for `argumentsFor`. */
  like?: string[];
  /** Only print what the config makes of the route. */
  settingsOnly?: true;
}

export class OpenSsh {
  readonly #limits = new ConnectionLimits();
  readonly #attempts = new Set<Attempt>();
  readonly #settings = new LRUCache<string, Promise<Settings>>(KEPT);
  /** What earlier runs went through, which saves asking ssh about each host of a fleet. */
  readonly #proxies = new LRUCache<string, Settings>(KEPT);

  run(route: SshRoute, command: SshCommand, deadline: Deadline, how: How = {}): Promise<SshResult> {
    return transcribed(async (transcript, held) => {
      if (deadline.expired) throw noTimeLeft(`before it reached ${serverName(route)}`);
      held.onEnd(await this.#limits.connection(deadline));
      // Only ssh knows which hosts share a jump host, so all runs wait in one queue. A slow one does not hold it up.
      const endTurn = await this.#limits.handshake(how.like || how.settingsOnly ? 'questions' : 'runs', deadline);
      held.onEnd(endTurn);
      held.onEnd(deadline.clock.after(SECOND, endTurn));
      const temporaryKey = await deadline
        .atMost(command.timeout)
        .run('sending the temporary key', async () => route.provisionKey?.(deadline));
      const attempt = new Attempt(serverName(route), command.timeout, deadline);
      held.onEnd(() => attempt.end());
      for (const set of [underWay, this.#attempts]) {
        set.add(attempt);
        attempt.onEnd(() => set.delete(attempt));
      }
      const log = new OpenSshLog(attempt);
      attempt.onEnd(() => {
        const proxycommand = log.proxyCommand?.replaceAll('%', '%%');
        if (proxycommand !== undefined && !route.jump) this.#proxies.set(keyOf(route), { proxycommand });
      });
      await execute({ log, route, command, ...how, temporaryKey, attempt, transcript, onLoggedIn: endTurn });
    });
  }

  async presented(route: SshRoute, like: string[], timeout: Duration, deadline: Deadline): Promise<string> {
    const { hostKey, failure } = await this.run(route, { command: 'exit', timeout }, deadline, { like });
    if (hostKey !== undefined) return hostKey;
    throw failure ? new SshFailure(failure) : unseen('ssh error', 'ssh named no host key');
  }

  /** Dials nothing. */
  jumpsBefore(route: SshRoute, timeout: Duration, deadline: Deadline): Promise<JumpHost[]> {
    const settingsOf = (asked: SshRoute) => {
      const key = keyOf(asked);
      const reading = entryIn(this.#settings, key, () => this.#readSettings(asked, timeout, deadline));
      reading.catch(() => this.#settings.delete(key));
      return reading;
    };
    return configuredJumps(route, settingsOf, this.#proxies.get(keyOf(route)));
  }

  async #readSettings(route: SshRoute, timeout: Duration, deadline: Deadline): Promise<Settings> {
    const asked = { ...route, provisionKey: undefined };
    const { stdout, failure } = await this.run(asked, { command: 'exit', timeout }, deadline, { settingsOnly: true });
    if (failure?.kind === 'unseen' && failure.cause !== 'unsafe name') {
      const fix = 'If this lasts, name them in ssh.jump, or use sweep --watch, which remembers them';
      throw new Error(`ssh -G did not name the jump hosts before ${serverName(route)}: ${failure.message}. ${fix}`);
    }
    const lines = stdout.matchAll(/^(hostname|port|user|proxyjump|proxycommand) (.*)/gm);
    return Object.fromEntries([...lines].map(([, keyword = '', value]) => [keyword, value]));
  }

  check({ identityFiles, passphrase }: SshIdentity): void {
    if (passphrase !== undefined || identityFiles.some((file) => file.startsWith(SSM_PREFIX))) {
      throw new UsageError('ssh.client: openssh takes no ssh.passphrase and no ssm: key. Load the key into the agent.');
    }
    const missing = identityFiles.find((file) => !file.includes('{') && !existsSync(file));
    if (missing) throw new UsageError(`key ${printable(missing)} does not exist; correct the path.`);
  }

  close(): void {
    for (const attempt of this.#attempts) attempt.end();
  }
}

interface Run extends How {
  route: SshRoute;
  command: SshCommand;
  temporaryKey: string | undefined;
  attempt: Attempt;
  log: OpenSshLog;
  transcript: Transcript;
  onLoggedIn: () => void;
}

async function execute(run: Run): Promise<void> {
  const { route, command, like, settingsOnly, temporaryKey, attempt, log, transcript, onLoggedIn } = run;
  const folder = mkdtempSync(join(tmpdir(), 'lastcall-ssh-'));
  attempt.onEnd(() => rmSync(folder, { recursive: true, force: true }));
  const program = findSsh();
  const [logFile, keyFile] = [join(folder, 'log'), join(folder, 'key')];
  writeFileSync(join(folder, 'ssh'), nestedSsh(program, route), { mode: 0o700 });
  if (temporaryKey) writeFileSync(keyFile, temporaryKey, { mode: 0o600 });
  const flags = ['-E', logFile, ...(temporaryKey ? ['-i', keyFile] : []), ...(settingsOnly ? ['-G'] : [])];

  const flooded = new AbortController();
  const flood = () => flooded.abort();
  const isPinning = like !== undefined || route.knownHostsFile === undefined;
  const onLine = (line: string) => {
    log.read(line);
    const { started, exitStatus, hostKey } = log;
    Object.assign(transcript, { started, exitStatus, greeted: attempt.greeted }, isPinning && { hostKey });
    if (attempt.phase === 'exec') onLoggedIn();
  };
  const readLog = follow(logFile, attempt, onLine, flood);

  const child = spawn(program, [...flags, ...argumentsFor(route, command.timeout, like), command.command], {
    // By this name it starts the ssh of a jump host.
    argv0: 'ssh',
    // In a session of its own, nothing has a terminal to prompt on, and all of it can be ended at once.
    detached: true,
    env: {
      ...process.env,
      PATH: [folder, process.env['PATH']].join(delimiter),
      SSH_ASKPASS_REQUIRE: 'never',
      DISPLAY: undefined,
      WAYLAND_DISPLAY: undefined,
      LASTCALL_PROBING: '1',
      LASTCALL_PIN: route.hostKey?.split(' ')[1] ?? '',
    },
  });
  const exited = once(child, 'exit');
  const { pid } = child;
  if (pid === undefined) {
    // It rejects with the reason.
    await exited;
    return;
  }
  attempt.onEnd(() => {
    endGroup(pid);
    for (const stream of child.stdio) stream?.destroy();
  });
  const [outputEnded, closed] = [child.stdout, child].map((each) => new Promise((done) => each.once('close', done)));
  for (const stream of ['stdout', 'stderr'] as const) {
    child[stream].on('data', (chunk: Buffer) => transcript.add(stream, chunk) || flood());
  }
  child.stdin.on('error', () => undefined).end(command.stdin);

  const ended = Promise.all([exited, outputEnded]).then(() => Promise.race([closed, sleep(LAST_WORDS)]));
  await attempt.within(Promise.race([ended, once(flooded.signal, 'abort')]));
  readLog();
  if (flooded.signal.aborted) throw tooMuchOutput(attempt.server);
  if (log.exitStatus === undefined && !settingsOnly)
    throw log.failure(isPinning ? route.hostKey : undefined, transcript.result.stderr);
}
