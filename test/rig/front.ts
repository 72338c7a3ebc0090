import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/** Another address for a server, on 127.0.0.2, as a load balancer or a DNS name gives it. */
export async function startFront(server, port = 0) {
  const sockets = [];
  const front = createServer((near) => {
    const far = connect(server.port, server.host);
    for (const socket of [near, far]) sockets.push(socket.on('error', () => {}));
    near.pipe(far).pipe(near);
  });
  await once(front.listen(port, '127.0.0.2'), 'listening');
  return { port: front.address().port, stop: () => [front.close(), sockets.map((socket) => socket.destroy())] };
}
