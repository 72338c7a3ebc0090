import { once } from 'node:events';
import * as http from 'node:http';
import * as https from 'node:https';
import { connect } from 'node:tls';
import { pipeline } from 'node:stream';
import { KEEP_ALIVE } from '../kubernetes/admin.ts';

/**
 * Forwards HTTP from a loopback port, so that a test can act at an exact moment. A hook gets `METHOD /path` and a
 * function that forwards it; it may wait first, never return, or return a `{ status, body }` of its own.
 */
export async function startTap(upstream, tls) {
  const { hostname: host, port } = new URL(upstream);
  const protocol = tls ? https : http;
  const agent = new protocol.Agent({ ...KEEP_ALIVE, ca: tls?.cert });
  const hooks = new Set();
  const requests = [];
  const sockets = new Set();
  const hangUp = () => sockets.forEach((socket) => socket.destroy());

  const server = protocol.createServer({ ...tls, noDelay: true }, async (request, response) => {
    try {
      const { method, url: path, headers } = request;
      const line = `${method} ${path}`;
      const sent = Buffer.concat(await request.toArray());
      requests.push({ line, body: sent.toString() });
      async function send() {
        const outgoing = protocol.request({ host, port, agent, method, path, headers });
        const [reply] = await once(outgoing.end(sent), 'response');
        return { status: reply.statusCode, body: Buffer.concat(await reply.toArray()) };
      }
      const chain = [...hooks].reduce((forward, hook) => async () => (await hook(line, forward)) ?? forward(), send);
      const { status, body } = await chain();
      response.writeHead(status).end(body);
    } catch {
      response.destroy();
    }
  });
  server.keepAliveTimeout = 0;
  server.on('connection', (socket) => sockets.add(socket.on('close', () => sockets.delete(socket))));
  server.on('upgrade', ({ method, url, headers }, socket) => {
    const onward = connect({ host, port, ca: tls.cert }).setNoDelay();
    const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}`);
    onward.write([`${method} ${url} HTTP/1.1`, ...lines, '', ''].join('\r\n'));
    pipeline(socket, onward, socket, () => {});
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  return {
    port: server.address().port,
    requests,
    /** Returns the function that removes it. */
    hook: (hook) => (hooks.add(hook), () => void hooks.delete(hook)),
    /** Answers nothing. The function returned ends that, and drops what was sent meanwhile but has not been read yet. */
    silence() {
      const hook = () => new Promise(() => {});
      hooks.add(hook);
      return () => (hangUp(), hooks.delete(hook));
    },
    stop() {
      hangUp();
      agent.destroy();
      server.close();
    },
  };
}
