import type { Deadline } from '../../model/deadline.ts';
import { Attempt } from './attempt.ts';
import type { Connection } from './connection.ts';
import { failureOf, JumpFailure, noTimeLeft, quoted, serverName, type SshFailure, unseen } from './failure.ts';
import { type Hops, serverId } from './hops.ts';
import { Holdings, type Jump } from './jump-pool.ts';
import { noUsableKey } from './offer.ts';
import type { SshCommand, SshResult, SshRoute } from './port.ts';

/** Of standard output and standard error together. */
export const MAX_OUTPUT_BYTES = 1024 * 1024;

export function tooMuchOutput(server: string): SshFailure {
  const printed = `${server} printed more than ${MAX_OUTPUT_BYTES / 1024} KiB`;
  return unseen('too much output', `${printed}; quieten the user's shell start-up files`);
}

/** What has arrived so far, which outlives a failure. */
export class Transcript {
  greeted = false;
  started = false;
  exitStatus: number | undefined;
  hostKey: string | undefined;
  readonly #chunks = { stdout: [] as Buffer[], stderr: [] as Buffer[] };
  #room = MAX_OUTPUT_BYTES;

  /** False if it did not all fit. */
  add(stream: 'stdout' | 'stderr', chunk: Buffer): boolean {
    if (this.#room > 0) this.#chunks[stream].push(chunk.subarray(0, this.#room));
    this.#room -= chunk.length;
    return this.#room >= 0;
  }

  get result(): SshResult {
    const { greeted, started, exitStatus, hostKey } = this;
    return {
      stdout: Buffer.concat(this.#chunks.stdout).toString(),
      stderr: Buffer.concat(this.#chunks.stderr).toString(),
      started,
      ...(greeted && { greeted }),
      ...(exitStatus !== undefined && { exitStatus }),
      ...(hostKey !== undefined && { hostKey }),
    };
  }
}

export function execute(
  attempt: Attempt,
  connection: Connection,
  { command, stdin }: SshCommand,
  transcript: Transcript,
  onOutput: () => void,
): Promise<void> {
  const { server } = attempt;
  attempt.phase = 'exec';
  const finished = new Promise<void>((resolve, reject) => {
    const settle = (reason: string) => {
      if (transcript.exitStatus !== undefined) resolve();
      else reject(unseen('cut-off output', `the session on ${server} ended in ${attempt.phase} (${reason})`));
    };
    // Output that came with the last packet is still on its way through the channel's stream.
    void connection.ended.then((reason) => setImmediate(settle, reason));
    if (!connection.open) return;

    connection.client.exec(command, (error, channel) => {
      if (error) {
        const fix = "check the user's shell and sshd's MaxSessions";
        if (connection.open) reject(unseen('command refused', `${server} runs no command (${quoted(error)}); ${fix}`));
        return;
      }
      transcript.started = true;
      attempt.phase = 'output';
      let ending = 'no exit status';
      const collect = (stream: 'stdout' | 'stderr') => (chunk: Buffer) => {
        onOutput();
        if (!transcript.add(stream, chunk)) reject(tooMuchOutput(server));
      };
      channel.stderr.on('data', collect('stderr'));
      channel.on('data', collect('stdout'));
      channel.on('error', (failure: unknown) => settle(quoted(failure)));
      channel.on('end', () => (attempt.phase = 'close'));
      channel.on('exit', (status: number | null, signal?: string) => {
        attempt.phase = 'close';
        if (status === null) ending = `killed by ${quoted(signal)}`;
        else transcript.exitStatus = status;
      });
      channel.on('close', () => setImmediate(settle, ending));
      // After `end`, ssh2 would close the channel at the server's EOF, which can come before the exit status.
      if (stdin) channel.write(stdin, () => channel.eof());
      else channel.eof();
    });
  });
  return attempt.within(finished);
}

/** A timeout behind a jump host is the target's only if the jump host still answers. */
async function requireJumpAnswers(jump: Jump, deadline: Deadline): Promise<void> {
  const answer = jump.answers(deadline.clock);
  const answers = await deadline
    .run('checking the jump host', () => answer)
    .catch(() => {
      throw noTimeLeft(`checking jump host ${jump.server}`);
    });
  if (!answers) throw unseen('jump host lost', `jump host ${jump.server} stopped answering; check that machine`);
}

async function logInAndExecute(
  hops: Hops,
  route: SshRoute,
  command: SshCommand,
  deadline: Deadline,
  transcript: Transcript,
  held: Holdings,
): Promise<void> {
  const { timeout } = command;
  const server = route.tunnel && !route.jump ? route.tunnel.name : serverName(route);
  if (deadline.expired) throw noTimeLeft(`before it reached ${server}`);

  // All that is not the target's doing comes before its timeout starts.
  const keys = await hops.keyring.load(route.identity, route.tags, deadline.atMost(timeout));
  if (keys.usable.length === 0 && !route.identity.agent && !route.provisionKey) throw noUsableKey(keys.problems);
  const trust = await hops.trust(route, deadline.atMost(timeout));
  if (route.jump) held.hold(await hops.useJump(route.jump, route, timeout, deadline));
  const endHandshake = held.onEnd(await hops.limits.handshake(serverId(route), deadline));
  held.onEnd(await hops.limits.connection(deadline));
  const endLogin = held.onEnd(await hops.limits.login(timeout, deadline));
  if (route.provisionKey) {
    const { usable, problems } = await hops.keyring.provision(route.provisionKey, deadline.atMost(timeout));
    keys.usable.unshift(...usable);
    keys.problems.unshift(...problems);
  }

  const verified = (hostKey: string) => {
    if (route.knownHostsFile === undefined) transcript.hostKey = hostKey;
  };
  const attempt = new Attempt(server, timeout, deadline);
  try {
    const connection = await hops.logIn(route, attempt, { keys, trust, verified }, held.hold);
    attempt.onEnd(() => connection.destroy());
    endHandshake();
    await execute(attempt, connection, command, transcript, endLogin);
  } catch (error) {
    attempt.end();
    if (held.jump && (attempt.timedOut || !held.jump.connection.open) && !(error instanceof JumpFailure)) {
      await requireJumpAnswers(held.jump, deadline);
    }
    throw error;
  } finally {
    transcript.greeted = attempt.greeted;
    attempt.end();
  }
}

export const run = (hops: Hops, route: SshRoute, command: SshCommand, deadline: Deadline) =>
  transcribed((transcript, held) => logInAndExecute(hops, route, command, deadline, transcript, held));

/** Never rejects: a failure goes beside what had arrived. */
export async function transcribed(work: (transcript: Transcript, held: Holdings) => Promise<void>): Promise<SshResult> {
  const [transcript, held] = [new Transcript(), new Holdings()];
  try {
    await work(transcript, held);
    return transcript.result;
  } catch (error) {
    return { ...transcript.result, failure: failureOf(error) };
  } finally {
    held.end();
  }
}
