// `wake` with progress, and `connect`, which wakes a machine on behalf of OpenSSH's ProxyCommand.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { connect } from 'node:net';
import { messageOf, UsageError } from '../model/errors.ts';
import type { Endpoint } from '../model/provider.ts';
import type { JumpHost, SshSettings } from '../model/ssh.ts';
import { printable, shellWord } from '../model/text.ts';
import { SECOND } from '../model/time.ts';
import { parseOrRefuse, parsePort } from '../model/values.ts';
import type { Reply } from '../report/reply.ts';
import { EXIT, Interrupted, type Invocation, unlessInterrupted } from './invocation.ts';
import { note, print } from './output.ts';
import { openSession, type Session } from './session.ts';

const DIAL_TIME = 30 * SECOND;

type Args = Record<string, unknown>;

/** Two commands, since a stack says nothing until it has finished one. */
async function wakeAndWait(session: Session, args: Args, invocation: Invocation, always: boolean): Promise<Reply> {
  const first = await session.run({ ...args, command: 'wake', wait: false });
  if (first.errors.length > 0 || !(always || first.booting)) return first;
  if (first.booting) note(`${first.message ?? ''} Waiting for it to answer.`, invocation);
  const second = await session.run({ ...args, command: 'wake', wait: true });
  return { ...second, message: second.message && `${first.message ?? ''} It answers.` };
}

export async function wakeCommand(args: Args, invocation: Invocation): Promise<number> {
  const session = await openSession(invocation);
  const waking = args['wait']
    ? wakeAndWait(session, args, invocation, true)
    : session.run({ ...args, command: 'wake' });
  return print(await waking, invocation);
}

/** Standard output is the stream, so all else goes to standard error. */
export async function connectCommand(args: Args, invocation: Invocation): Promise<number> {
  const { target, timeout } = args;
  const port = parseOrRefuse('The port', String(args['port']), parsePort);
  if (process.env['LASTCALL_PROBING']) {
    throw new UsageError('A probe must not wake a machine. Give ssh.configFile a config without "lastcall connect".');
  }
  const session = await openSession(invocation);
  const reply = await wakeAndWait(session, { target, timeout, reason: 'lastcall connect' }, invocation, false);
  const { endpoint, errors, details = [] } = reply;
  const problems = errors.map(({ message }) => message);
  const name = printable(String(target));
  if (!endpoint) throw new Error(problems.join('\n') || `${name} is not one running machine. Name a member of it.`);
  // One that runs is still worth reaching, whatever became of the rest of its group.
  for (const line of [...problems, ...details]) note(line, invocation);

  const host = args['public'] ? endpoint.publicHost : endpoint.host;
  if (host === undefined)
    throw new Error(`${name} has no ${args['public'] ? 'public' : 'such'} address to connect to.`);
  const ssh = session.config?.scopes.find(({ settings }) => settings.name === reply.targets[0]?.scope)?.settings.ssh;
  const jump = args['public'] ? undefined : (ssh?.jump ?? lastOf(endpoint.jumps));
  const { signal } = invocation;
  const join = () => (jump ? joinThrough(forwarding(jump, host, port, ssh), signal) : joinDirectly(host, port));
  return unlessInterrupted(signal, join).catch((error: unknown) => {
    // This is how ssh ends its ProxyCommand.
    if (error instanceof Interrupted) return EXIT.done;
    throw new Error(`${name} at ${host} port ${port}: ${messageOf(error)}`, { cause: error });
  });
}

async function joinDirectly(host: string, port: number): Promise<number> {
  const socket = connect({ host, port, noDelay: true, keepAlive: true, timeout: DIAL_TIME });
  socket.on('timeout', () => socket.destroy(new Error('no answer. From outside its network, try --public')));
  await once(socket, 'connect');
  socket.setTimeout(0);
  process.stdin.pipe(socket).pipe(process.stdout);
  await once(socket, 'end');
  return EXIT.done;
}

async function joinThrough(words: string[], signal: AbortSignal): Promise<number> {
  const [status] = (await once(spawn('ssh', words, { stdio: 'inherit', signal }), 'exit')) as [number | null];
  return status === 0 ? EXIT.done : EXIT.failed;
}

type Hop = Pick<JumpHost, 'host' | 'port'> & Partial<Pick<JumpHost, 'user' | 'identityFiles'>> & { jump?: Hop };

const lastOf = (jumps: Endpoint['jumps'] = []) =>
  jumps.reduce<Hop | undefined>((before, hop) => ({ ...hop, jump: before }), undefined);

/** The user's own ssh logs in to the jump host: as the config says where its keys are at hand, and else as it would anyway. */
function forwarding(hop: Hop, host: string, port: number, ssh: SshSettings | undefined): string[] {
  const keys = (hop.identityFiles ?? ssh?.identityFiles ?? []).filter((file) => existsSync(file));
  const login = keys.length > 0 && hop.user ? ['-l', hop.user, ...keys.flatMap((file) => ['-i', file])] : [];
  const trust = ssh?.knownHostsFile === undefined ? [] : ['-o', `UserKnownHostsFile="${ssh.knownHostsFile}"`];
  const before = hop.jump && ['ssh', ...forwarding(hop.jump, hop.host, hop.port, ssh)].map(shellWord).join(' ');
  const proxy = before ? ['-o', `ProxyCommand=${before.replaceAll('%', '%%')}`] : [];
  return [...login, ...trust, ...proxy, '-W', `[${host}]:${port}`, '-p', String(hop.port), '--', hop.host];
}
