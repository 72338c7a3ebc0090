// Lambda's Invoke API, which moto serves only with Docker, behind a recording proxy.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { startAwsProxy } from './aws-proxy.ts';

/** `functions` maps names to what answers them. An answer with `errorType` is a function's failure. */
export async function startFrontDoor(functions) {
  const qualifiers = [];
  const server = createServer(async (request, response) => {
    const [, name, qualifier] = /functions\/([^/]+)\/invocations(?:\?Qualifier=(.+))?$/.exec(request.url) ?? [];
    const answerer = functions[name];
    if (qualifier) qualifiers.push(qualifier);
    if (!answerer) return response.writeHead(404, { 'x-amzn-errortype': 'ResourceNotFoundException' }).end('{}');
    const answer = await answerer(await json(request));
    if (request.headers['x-amz-invocation-type'] === 'Event') return response.writeHead(202).end();
    response
      .writeHead(200, answer.errorType ? { 'x-amz-function-error': 'Unhandled' } : {})
      .end(JSON.stringify(answer));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const proxy = await startAwsProxy(server.address().port);
  return {
    ...proxy,
    qualifiers,
    async stop() {
      await proxy.stop();
      server.closeAllConnections();
      await once(server.close(), 'close');
    },
  };
}
