import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { setTimeout } from 'node:timers/promises';
import { CreateTableCommand, DescribeTableCommand, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import dynalite from 'dynalite';
import '../../shared/store/embedded/server.ts';
import { tableDefinition } from '../../shared/store/table.ts';
import { scratchFolder } from '../rig/scratch.ts';
import { until } from '../rig/wait.ts';
import { INSTANCE_TYPES_REPLY, instancesReply } from './ec2-replies.ts';

async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    endpoint: `http://127.0.0.1:${server.address().port}`,
    stop() {
      server.closeAllConnections();
      return new Promise((resolve) => server.close(resolve));
    },
  };
}

/** As DynamoDB bills an item: names and values, a number at about a byte for two digits. */
function sizeOf(item) {
  const bytes = ({ S, N, B }) => (N ? Math.ceil(N.length / 2) + 1 : Buffer.byteLength(S ?? B, B ? 'base64' : 'utf8'));
  return Object.entries(item).reduce((sum, [name, value]) => sum + name.length + bytes(value), 0);
}

/** dynalite, with one table. `tally()` gives the requests by action since the last call, and the largest item put. */
export async function startCountingTable() {
  const server = dynalite({ path: scratchFolder(), createTableMs: 0 });
  server.keepAliveTimeout = 0;
  let seen = { requests: {}, itemBytes: 0 };
  server.prependListener('request', (request) => {
    const action = request.headers['x-amz-target'].split('.')[1];
    seen.requests[action] = (seen.requests[action] ?? 0) + 1;
    if (action !== 'PutItem') return;
    const parts = [];
    request.on('data', (part) => parts.push(part));
    request.on('end', () => (seen.itemBytes = Math.max(seen.itemBytes, sizeOf(JSON.parse(Buffer.concat(parts)).Item))));
  });
  const running = await listen(server);
  const TableName = 'lastcall';
  const client = new DynamoDBClient({ endpoint: running.endpoint });
  await client.send(new CreateTableCommand({ TableName, ...tableDefinition }));
  const status = async () => (await client.send(new DescribeTableCommand({ TableName }))).Table.TableStatus;
  await until('the table', async () => (await status()) === 'ACTIVE');
  client.destroy();
  function tally() {
    const counted = seen;
    seen = { requests: {}, itemBytes: 0 };
    return counted;
  }
  return { ...running, table: TableName, tally };
}

/** Answers with as many instances as were asked for, `pageSeconds` after the request. moto takes seconds for such a page. */
export function startEc2StandIn(pageSeconds) {
  let pages = 0;
  return listen(
    createServer(async (request, response) => {
      const asked = new URLSearchParams(await text(request));
      if (asked.get('Action') !== 'DescribeInstances') return response.end(INSTANCE_TYPES_REPLY);
      const due = setTimeout(pageSeconds * 1000);
      const reply = instancesReply(Number(asked.get('MaxResults')), `page-${++pages}`);
      await due;
      response.end(reply);
    }),
  );
}
