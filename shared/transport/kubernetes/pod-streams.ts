import { Duplex } from 'node:stream';
import { WebSocket } from 'ws';
import { z } from 'zod';
import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import { formatDuration } from '../../model/time.ts';
import type { Tunnel } from '../ssh/port.ts';
import type { KubernetesClient } from './client.ts';
import { type Connection, LONGEST_CALL, type Request } from './connection.ts';
import { parseJson, quote } from '../http.ts';
import { KubernetesError, unanswered } from './errors.ts';
import { type PodRef, PODS } from './resources.ts';

export const LARGEST_FRAME = 4 * 1024 * 1024;

export const frame = (channel: number, data: Buffer): Buffer => Buffer.concat([Buffer.of(channel), data]);

function onFrame(socket: WebSocket, listener: (channel: number | undefined, data: Buffer) => void): void {
  socket.on('message', (message: Buffer) => listener(message[0], message.subarray(1)));
}

/**
 * Opens the websocket of a port-forward or exec, on which each message starts with the number of its channel. `attach`
 * runs before the first message can arrive.
 */
async function openChannels<T>(
  connection: Connection,
  request: Request,
  deadline: Deadline,
  attach: (socket: WebSocket) => T | Promise<T>,
): Promise<T> {
  const limit = deadline.atMost(LONGEST_CALL);
  const allowed = limit.remaining;
  const { url, options } = await connection.prepare(request, limit);
  const socket = new WebSocket(url, 'v4.channel.k8s.io', {
    ...options,
    perMessageDeflate: false,
    maxPayload: LARGEST_FRAME,
  });
  const silence = (cause: unknown) => unanswered(connection.call(request), url.origin, cause);
  let cancel: (() => void) | undefined;
  try {
    return await new Promise<T>((resolve, reject) => {
      cancel = limit.clock.after(limit.remaining, () => reject(silence(`waited ${formatDuration(allowed)}`)));
      socket.on('error', (error) => reject(silence(error)));
      socket.on('unexpected-response', (_sent, response) => void connection.refused(request, response).then(reject));
      socket.on('open', () => resolve(attach(socket)));
    });
  } catch (error) {
    socket.terminate();
    throw error;
  } finally {
    cancel?.();
  }
}

const [STDIN, STDOUT, STDERR, STATUS] = [0, 1, 2, 3];
export const LARGEST_EXEC_OUTPUT = 1024 * 1024;

const statusSchema = z.object({
  status: z.string(),
  message: z.string().optional(),
  details: z.object({ causes: z.array(z.object({ reason: z.string().optional(), message: z.string() })) }).optional(),
});

interface ExecCommand {
  container: string;
  command: string[];
  /** The protocol cannot close it, so the command must end by itself. */
  stdin: string;
}

/** Holds whatever arrived, with either the exit status or why there is none. */
interface ExecResult {
  stdout: string;
  stderr: string;
  exitStatus?: number;
  trouble?: string;
}

function ending(text: string): Pick<ExecResult, 'exitStatus' | 'trouble'> {
  const status = statusSchema.safeParse(parseJson(text)).data;
  if (status?.status === 'Success') return { exitStatus: 0 };
  const exit = status?.details?.causes.find(({ reason }) => reason === 'ExitCode');
  if (exit) return { exitStatus: Number(exit.message) };
  return { trouble: quote(status?.message ?? 'the connection closed before the command ended') };
}

function collect(socket: WebSocket, stdin: string, deadline: Deadline): Promise<ExecResult> {
  const received: { channel: number | undefined; data: Buffer }[] = [];
  const textOf = (wanted: number) =>
    Buffer.concat(received.filter(({ channel }) => channel === wanted).map(({ data }) => data)).toString();
  return new Promise((resolve) => {
    function finish(trouble?: string) {
      cancel();
      socket.terminate();
      resolve({ stdout: textOf(STDOUT), stderr: textOf(STDERR), ...(trouble ? { trouble } : ending(textOf(STATUS))) });
    }
    const cancel = deadline.clock.after(deadline.remaining, () => finish('the command did not end by the deadline'));
    let size = 0;
    onFrame(socket, (channel, data) => {
      size += data.length;
      if (size > LARGEST_EXEC_OUTPUT) finish(`the command printed more than ${LARGEST_EXEC_OUTPUT / 2 ** 20} MiB`);
      else received.push({ channel, data });
    });
    socket.on('error', (error) => finish(messageOf(error)));
    socket.on('close', () => finish());
    socket.send(frame(STDIN, Buffer.from(stdin)));
  });
}

/** Rejects only if the command could not be started. Does not end the remote command, which must bound itself. */
export function execInPod(
  client: KubernetesClient,
  pod: PodRef,
  { container, command, stdin }: ExecCommand,
  deadline: Deadline,
): Promise<ExecResult> {
  const request: Request = {
    verb: 'get',
    ref: { resource: PODS, namespace: pod.namespace, name: pod.name, subresource: 'exec' },
    query: [
      ['container', container],
      ...command.map((word): [string, string] => ['command', word]),
      ...['stdin', 'stdout', 'stderr'].map((stream): [string, string] => [stream, 'true']),
    ],
  };
  return openChannels(client.connection, request, deadline, (socket) => collect(socket, stdin, deadline));
}

const DATA = 0;
const ERROR = 1;
/** Each channel starts with the port's number. */
const ANNOUNCEMENT_BYTES = 2;

function forwardedStream(socket: WebSocket, name: string): Duplex {
  const stream = new Duplex({
    allowHalfOpen: false,
    read: () => socket.resume(),
    write: (data: Buffer, _encoding, done) => socket.send(frame(DATA, data), () => done()),
    final(done) {
      socket.close();
      done();
    },
    destroy(error, done) {
      socket.terminate();
      done(error);
    },
  });
  // The kubelet's error can arrive before the caller has had a turn to listen; `stream.errored` then holds it.
  stream.on('error', () => undefined);

  const announced = new Set<number | undefined>();
  onFrame(socket, (channel, message) => {
    const data = announced.has(channel) ? message : message.subarray(ANNOUNCEMENT_BYTES);
    announced.add(channel);
    if (data.length === 0) return;
    if (channel === DATA && !stream.push(data)) socket.pause();
    if (channel === ERROR) {
      const message = `the port-forward to ${name} failed: ${quote(data.toString())}`;
      // After the caller's turn, and after any data that came before it.
      setImmediate(() => stream.destroy(new KubernetesError('the port-forward failed', message)));
      socket.removeAllListeners('close');
    }
  });
  socket.on('error', (error) => stream.destroy(error));
  socket.on('close', () => stream.push(null));
  return stream;
}

/**
 * A pod's port as a stream, with no local port. The deadline bounds only the opening: destroy the stream when done. A
 * port on which nothing listens opens, and then fails.
 */
export function portForward(client: KubernetesClient, pod: PodRef, port: number): Tunnel {
  const name = `${pod.namespace}/${pod.name}:${port}`;
  const request: Request = {
    verb: 'get',
    ref: { resource: PODS, namespace: pod.namespace, name: pod.name, subresource: 'portforward' },
    query: [['ports', String(port)]],
  };
  return {
    name: `${client.cluster}/${name}`,
    open: (deadline) => openChannels(client.connection, request, deadline, (socket) => forwardedStream(socket, name)),
  };
}
