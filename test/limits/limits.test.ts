// The other limits are tried beside the code that enforces them, and `npm run bench -- limits` tries them through the CLI.
import { once } from 'node:events';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { WebSocketServer } from 'ws';
import { webhookSink } from '../../shared/alerts/webhook.ts';
import { parseConfig } from '../../shared/config/load.ts';
import { REPLY_BYTES } from '../../shared/lambda/contract.ts';
import { withinLimit } from '../../shared/lambda/paging.ts';
import { Deadline } from '../../shared/model/deadline.ts';
import { UsageError } from '../../shared/model/errors.ts';
import { MINUTE, systemClock } from '../../shared/model/time.ts';
import { hintsOf, LARGEST_EVENT } from '../../shared/providers/events.ts';
import { readHostsFile } from '../../shared/providers/hosts/file.ts';
import { providerDefinitions } from '../../shared/providers/registry.ts';
import { LONGEST_ARGUMENT, parseRequest } from '../../shared/runbook/run.ts';
import { openStore } from '../../shared/store/open.ts';
import { KubernetesClient } from '../../shared/transport/kubernetes/client.ts';
import { kubeconfigLogin, LARGEST_KUBECONFIG, runExecPlugin } from '../../shared/transport/kubernetes/kubeconfig.ts';
import { execInPod, frame, LARGEST_EXEC_OUTPUT, LARGEST_FRAME } from '../../shared/transport/kubernetes/pod-streams.ts';
import { createSecrets } from '../../shared/transport/secrets.ts';
import { KnownHostsFiles, MAX_KNOWN_HOSTS_BYTES } from '../../shared/transport/ssh/trust.ts';
import { scratchFolder } from '../rig/scratch.ts';
import { kubeconfigFor, startEndless } from './endless.ts';
import { CONFIGS, HOSTS_FILES } from './oversized.ts';

const within = () => Deadline.after(systemClock, MINUTE);
const only = (cases, ...limits) => limits.map((limit) => cases.find(([name]) => name === limit));

describe('a file past a limit is refused', () => {
  test.each(CONFIGS.filter(([limit]) => !limit.startsWith('YAML')))('%s', (_limit, files, refusal) => {
    const parse = () => parseConfig(files()['lastcall.yml'], 'lastcall.yml', providerDefinitions);
    expect(parse).toThrow(UsageError);
    expect(parse).toThrow(refusal);
  });

  const untriedElsewhere = [
    'size with includes',
    'ranges in a name',
    'Ansible groups',
    'groups of one host',
    'OpenSSH blocks',
    'included files',
  ];
  test.each(only(HOSTS_FILES, ...untriedElsewhere))('%s', async (_limit, files, refusal) => {
    await expect(readHostsFile(join(scratchFolder(files()), 'machines'))).rejects.toThrow(refusal);
  });

  test('known_hosts', async () => {
    const file = join(scratchFolder({ known: Buffer.alloc(MAX_KNOWN_HOSTS_BYTES + 1) }), 'known');
    const trust = new KnownHostsFiles().trust(file, { host: '127.0.0.1', port: 22 }, within());
    await expect(trust).rejects.toMatchObject({ failure: { message: expect.stringContaining('larger than') } });
  });

  test('a kubeconfig, or the token file that it names', async () => {
    const files = {
      large: '#'.repeat(LARGEST_KUBECONFIG + 1),
      small: kubeconfigFor('http://127.0.0.1:1', { tokenFile: 'large' }),
    };
    const folder = scratchFolder(files);
    process.env.KUBECONFIG = join(folder, 'large');
    expect(() => kubeconfigLogin()).toThrow('large is over the limit of 4 MiB');
    process.env.KUBECONFIG = join(folder, 'small');
    await expect(kubeconfigLogin().credentials(within())).rejects.toThrow('large is over the limit of 4 MiB');
  });
});

test('an event is followed up to its limit, and ignored with a reason past it', () => {
  const event = (padding) => ({
    source: 'aws.ec2',
    region: 'us-east-1',
    detail: { 'instance-id': 'i-0a1b2c3d', padding },
  });
  const room = LARGEST_EVENT - JSON.stringify(event('')).length;
  const reasons = [];
  expect(hintsOf(event('x'.repeat(room)))).toHaveLength(1);
  expect(hintsOf(event('x'.repeat(room + 1)), (reason) => reasons.push(reason))).toEqual([]);
  expect(reasons).toEqual([expect.stringContaining('over the limit of 1 MiB')]);
});

test("a command's argument is taken up to its limit, and refused past it", () => {
  const pause = (length) => parseRequest({ command: 'pause', reason: 'x'.repeat(length) });
  expect(pause(LONGEST_ARGUMENT).args.reason).toHaveLength(LONGEST_ARGUMENT);
  expect(() => pause(LONGEST_ARGUMENT + 1)).toThrow(`<=${LONGEST_ARGUMENT} characters`);
});

test('a runbook answer is cut to its limit, and says so', () => {
  const reply = { command: 'sweep', errors: [], targets: Array(6000).fill({ reasons: ['x'.repeat(1000)] }) };
  const cut = withinLimit(reply);
  expect(JSON.stringify(cut).length).toBeLessThan(REPLY_BYTES);
  expect(cut.errors[0].message).toContain(`holds ${cut.targets.length} of its 6000 targets`);
});

test('a credential plugin that never stops printing is refused', async () => {
  const plugin = { apiVersion: 'client.authentication.k8s.io/v1', command: 'yes' };
  await expect(runExecPlugin(plugin, { folder: '/' }, within())).rejects.toThrow('over the limit of 1 MiB');
});

test.each([
  ['output', LARGEST_EXEC_OUTPUT + 1, 'printed more than 1 MiB'],
  ['frame', LARGEST_FRAME, 'Max payload size exceeded'],
])('pods/exec ends at the limit on its %s', async (_limit, bytes, trouble) => {
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
  server.on('connection', (socket) =>
    socket.on('error', () => {}).once('message', () => socket.send(frame(1, Buffer.alloc(bytes)))),
  );
  await once(server, 'listening');
  process.env.KUBECONFIG = join(
    scratchFolder({ config: kubeconfigFor(`http://127.0.0.1:${server.address().port}`) }),
    'config',
  );
  const client = new KubernetesClient(kubeconfigLogin());
  const command = { container: 'main', command: ['sh'], stdin: 'true' };
  const result = await execInPod(client, { namespace: 'default', name: 'pod' }, command, within()).finally(() =>
    server.close(),
  );
  expect(result).toEqual({ stdout: '', stderr: '', trouble: expect.stringContaining(trouble) });
});

describe('a reply that never ends', () => {
  let server;
  beforeAll(async () => void (server = await startEndless()));
  afterAll(() => server.stop());

  test('from AWS is refused at the limit, and not asked for again', async () => {
    const store = await openStore({ table: 'lastcall', endpoint: server.url });
    const before = server.requests;
    await expect(store.items(['one'], within())).rejects.toThrow('was not read: it is over the limit of 32 MiB');
    await store.close();
    expect(server.requests - before).toBe(1);
  });

  test('from a webhook is not waited for', async () => {
    const sink = await webhookSink(server.url, createSecrets()).open(within());
    const before = server.requests;
    await sink.post({ kind: 'blind', scope: 'lab', summary: 'Nothing answers.', at: 0, targets: [] });
    expect(server.requests - before).toBe(1);
  });
});
