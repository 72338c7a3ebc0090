import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import dynalite from 'dynalite';
import { Level } from 'level';
import { SECOND } from '../../model/time.ts';
import { listenOn } from './socket.ts';

interface Closable {
  close(): Promise<void>;
}

const database = Level.prototype as unknown as { values: (this: unknown, options: unknown) => Closable };
const { values } = database;

// dynalite ends a query with its iterator's `return`, which Level's lack. Each would stay open, and keep its snapshot in
// memory and on disk, for as long as the process serves the store.
database.values = function (options) {
  const iterator = values.call(this, options);
  return Object.assign(iterator, { return: () => iterator.close() });
};

/** For a disk that has stalled. Clients repeat what is left unanswered with the next host. */
const DRAIN_TIME = 5 * SECOND;

/** Serves a LevelDB folder, without keeping the process alive. Resolves to a function that ends it gracefully. */
export async function serve(data: string, socket: string): Promise<() => Promise<void>> {
  const server = dynalite({ path: data, createTableMs: 0 });
  // The server must not close a connection just as a client uses it again.
  server.keepAliveTimeout = 0;
  server.on('connection', (connection: Socket) => connection.unref());
  // dynalite throws, uncaught, when a client goes away in mid-request.
  server.on('request', (request: IncomingMessage) => request.removeAllListeners('error'));
  const drain = drainer(server);
  const stop = async () => {
    await drain();
    await new Promise((resolve) => server.close(resolve));
  };
  await listenOn(server, socket);
  server.unref();
  return stop;
}

/**
 * dynalite throws, uncaught, when its database closes under a request, even one whose client has gone. So every request
 * that it has begun on must have been answered before it is closed. One that has not all arrived is cut off, since
 * nobody is served until this host has gone.
 */
function drainer(server: Server): () => Promise<void> {
  const unanswered = new Set<ServerResponse>();
  let draining = false;

  server.on('connection', (connection: Socket) => draining && connection.destroy());
  server.prependListener('request', (request: IncomingMessage, response: ServerResponse) => {
    if (draining) response.setHeader('Connection', 'close');
    unanswered.add(response);
    response.once('close', () => {
      if (response.writableEnded || !request.readableEnded) unanswered.delete(response);
    });
  });

  return async () => {
    draining = true;
    const giveUpAt = performance.now() + DRAIN_TIME;
    for (;;) {
      server.closeIdleConnections();
      for (const response of unanswered) {
        if (!response.req.complete) response.destroy();
        else if (response.writableEnded && response.destroyed) unanswered.delete(response);
      }
      if (unanswered.size === 0 || performance.now() > giveUpAt) break;
      await sleep(5);
    }
    server.closeAllConnections();
  };
}
