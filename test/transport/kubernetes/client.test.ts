import { chmodSync, existsSync, readFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { afterEach, describe, expect, test } from '@jest/globals';
import { z } from 'zod';
import { Deadline } from '../../../shared/model/deadline.ts';
import { systemClock } from '../../../shared/model/time.ts';
import { openCluster } from '../../../shared/providers/kubernetes/access.ts';
import { LARGEST_REPLY } from '../../../shared/transport/kubernetes/connection.ts';
import { portForward } from '../../../shared/transport/kubernetes/pod-streams.ts';
import { PODS } from '../../../shared/transport/kubernetes/resources.ts';
import { watchResource } from '../../../shared/transport/kubernetes/watch.ts';
import { until } from '../../rig/wait.ts';
import { json, kubeconfigText, page, startFaultyServer, status, useKubeconfig } from './faulty-server.ts';

const within = (duration = 60_000, clock = systemClock) => Deadline.after(clock, duration);
const query = { resource: PODS, namespace: 'lab' };
const ref = { ...query, name: 'a' };
const list = async (deadline = within()) => (await openCluster({})).list(query, z.string(), deadline);

let server;
const serve = async (...answers) => (server = await startFaultyServer(...answers));
afterEach(async () => {
  await server?.stop();
  server = undefined;
});

describe('calls', () => {
  test('an empty page does not end a listing, and an expired one starts it over', async () => {
    await serve(page(['stale'], 'one'), status(410), page([], 'two'), page(['a'], 'three'), page(['b'], ''));
    expect(await list()).toEqual(['a', 'b']);
    expect(server.requests.map(({ query }) => query.continue)).toEqual([undefined, 'one', undefined, 'two', 'three']);
  });

  test('a 429 is retried after Retry-After, unless that is past the deadline', async () => {
    await serve(status(429, { 'retry-after': '0.3' }), page(['a']), status(429, { 'retry-after': '3600' }));
    expect(await list()).toEqual(['a']);
    expect(server.requests[1].at - server.requests[0].at).toBeGreaterThanOrEqual(290);
    await expect(list()).rejects.toThrow('list pods in namespace lab was answered with 429');
  });

  test.each([
    ['says nothing', () => {}],
    ['stops in the middle of its reply', (response) => response.write('{"items": [')],
  ])('a server that %s is an error at the deadline, and its socket is closed', async (_, answer) => {
    await serve(answer);
    const client = await openCluster({});
    await client.connection.prepare({ ref }, within());
    await expect(client.list(query, z.string(), within(300))).rejects.toThrow(
      `no answer from the API server at ${server.url}`,
    );
    await until('the socket to close', () => server.openSockets() === 0);
  });

  test('so is a port-forward whose handshake stalls', async () => {
    await serve();
    const client = await openCluster({});
    await client.connection.prepare({ ref }, within());
    await expect(portForward(client, ref, 22).open(within(300))).rejects.toThrow(/portforward a .* got no answer/);
    await until('the socket to close', () => server.openSockets() === 0);
  });

  test.each([
    ["a login page's HTML", (response) => response.end('<html>Sign in</html>'), 'cannot be read'],
    ['a reply with no items', json({ metadata: { resourceVersion: '1' } }), 'cannot be read'],
    ['an oversized reply', (response) => response.end(Buffer.alloc(LARGEST_REPLY + 1)), 'over the limit of 64 MiB'],
    ['a server error', status(500), 'answered with 500: said 500'],
  ])('%s is an error, not an empty list', async (_, answer, message) => {
    await serve(answer);
    await expect(list()).rejects.toThrow(message);
  });

  test("only the API server's own 404 shows that an object is gone", async () => {
    await serve(status(404), (response) => response.writeHead(404).end('no such route'));
    const client = await openCluster({});
    expect(await client.get(ref, z.unknown(), within())).toBeUndefined();
    await expect(client.get(ref, z.unknown(), within())).rejects.toThrow('no such route');
  });

  test.each(['', '..'])('a delete of the name "%s" is never sent', async (name) => {
    await serve();
    await expect((await openCluster({})).delete({ ...ref, name }, { uid: 'u' }, within())).rejects.toThrow('names no');
    expect(server.requests).toEqual([]);
  });
});

test('a watch goes on through a disconnect, a 500 and a 410, and misses nothing', async () => {
  const object = (resourceVersion) => ({ metadata: { resourceVersion } });
  const line = (type, body) => `${JSON.stringify({ type, object: body })}\n`;
  const cutOff = (response) => response.write(`${line('ADDED', object('2'))}{"type":"MOD`, () => response.destroy());
  const bookmark = (response) => response.end(line('BOOKMARK', object('3')));
  const expired = (response) =>
    response.end(line('ERROR', { kind: 'Status', metadata: {}, message: 'old', code: 410 }));
  const deletion = (response) => response.write(line('DELETED', object('8')));
  await serve(page([object('1')]), cutOff, status(500), bookmark, expired, page([object('6')], '', '7'), deletion);

  const seen = [];
  const stop = new AbortController();
  const item = z.object({ metadata: z.any() }).transform(({ metadata }) => metadata.resourceVersion);
  const hasty = (delay, ...rest) => systemClock.after(delay < 10_000 ? 1 : delay, ...rest);
  const options = { query, item, clock: { ...systemClock, after: hasty }, signal: stop.signal };
  const watching = watchResource(await openCluster({}), options, {
    listed: (items) => seen.push(`listed ${items}`),
    changed: (version, deleted) => seen.push(`${deleted ? 'deleted' : 'changed'} ${version}`),
    failed: (error) => seen.push(`failed ${error.status ?? 'to read'}`),
  });
  await until('the last change', () => seen.includes('deleted 8'));
  stop.abort();
  await watching;

  expect(seen).toEqual(['listed 1', 'changed 2', 'failed to read', 'failed 500', 'listed 6', 'deleted 8']);
  expect(server.requests.map(({ query }) => query.resourceVersion)).toEqual([
    undefined,
    '1',
    '2',
    '2',
    '3',
    undefined,
    '7',
  ]);
  await until('the socket to close', () => server.openSockets() === 0);
});

describe('kubeconfig', () => {
  test('the first file to define a name wins, and a missing file is passed over', async () => {
    const first = kubeconfigText('https://127.0.0.1:1/clusters/a/', {}, 'test', { namespace: 'lab' });
    const folder = useKubeconfig(first, { second: kubeconfigText('https://127.0.0.1:2') });
    process.env.KUBECONFIG = ['missing', 'config', 'second'].map((name) => join(folder, name)).join(delimiter);
    expect(await openCluster({})).toMatchObject({ cluster: '127.0.0.1:1/clusters/a', namespaces: ['lab'] });
  });

  test('a byte-order mark and CRLF change nothing, and a tokenFile starts at the kubeconfig', async () => {
    await serve(page([]));
    const text = kubeconfigText(server.url, { tokenFile: 'token' });
    useKubeconfig(`\uFEFF${text.replaceAll('\n', '\r\n')}`, { token: 'from-file\r\n' });
    await list();
    expect(server.requests[0].headers.authorization).toBe('Bearer from-file');
  });

  test('plain HTTP needs no flag on loopback, as for kubectl proxy, and gets no token elsewhere without one', async () => {
    await serve(page(['a']));
    const useUnflagged = (url) => useKubeconfig(kubeconfigText(url, { token: 't' }).replace(/.*insecure.*\n/, ''));
    useUnflagged(server.url);
    expect(await list()).toEqual(['a']);
    useUnflagged('http://cluster.invalid');
    await expect((await openCluster({})).connection.prepare({ ref }, within())).rejects.toThrow('HTTP protocol is not');
  });

  test('with none, nothing is dialled; a broken one is named, and not quoted', async () => {
    useKubeconfig('');
    await expect(list()).rejects.toThrow('there is no kubeconfig at');
    useKubeconfig('users:\n- name: a\n  user: { token: hunter2\n');
    await expect(list()).rejects.toThrow(/^(?![^]*hunter2).*config cannot be read/);
  });

  test("in a pod with none, the cluster is the pod's own", async () => {
    useKubeconfig('');
    Object.assign(process.env, { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: '1' });
    const client = await openCluster({}).finally(() => delete process.env.KUBERNETES_SERVICE_HOST);
    expect(client.cluster).toBe('127.0.0.1:1');
  });

  function usePlugin(script, exec = {}) {
    const config = kubeconfigText(server.url, { exec: { command: './plugin', ...exec } });
    const folder = useKubeconfig(config, { plugin: `#!/bin/sh\ncd "\${0%/*}"\n${script}\n` });
    chmodSync(join(folder, 'plugin'), 0o700);
    return folder;
  }

  test('a credential plugin runs once for many calls, told not to prompt, and again after a 401', async () => {
    await serve(page([]), page([]), status(401), page([]));
    const script = `echo "$KUBERNETES_EXEC_INFO" >>runs; echo "{\\"status\\":{\\"token\\":\\"$PREFIX$1$(wc -l <runs)\\"}}"`;
    const folder = usePlugin(script, { args: ['-'], env: [{ name: 'PREFIX', value: 'run' }] });
    const client = await openCluster({});
    const call = () => client.list(query, z.string(), within());
    await Promise.all([call(), call()]);
    await expect(call()).rejects.toThrow('the token has expired');
    await call();
    expect(server.requests.map(({ headers }) => headers.authorization.slice(7))).toEqual([
      'run-1',
      'run-1',
      'run-1',
      'run-2',
    ]);
    expect(readFileSync(join(folder, 'runs'), 'utf8')).toContain('"interactive":false');
  });

  test.each([
    ['asks on its input', 'read -r answer || { echo "no MFA code" >&2; exit 1; }', {}, 'failed: no MFA code'],
    ['asks on the terminal', 'read -r answer </dev/tty || exit 1', {}, '/dev/tty'],
    ['always prompts', 'exit 0', { interactiveMode: 'Always' }, 'always prompts'],
    ['prints a bare secret', 'echo hunter2', {}, /^(?!.*hunter2).*printed no ExecCredential/],
    ['is not installed', '', { command: './absent' }, 'ENOENT'],
  ])('a plugin that %s is an error', async (_, script, exec, message) => {
    await serve();
    usePlugin(script, exec);
    await expect(list()).rejects.toThrow(message);
  });

  test('a plugin that hangs is ended at the deadline', async () => {
    await serve();
    const folder = usePlugin('echo $$ >pid; exec sleep 600');
    const timers = [];
    const clock = { now: Date.now, after: (_delay, callback) => (timers.push(callback), () => {}) };
    const failure = list(within(60_000, clock)).catch((error) => error);
    const pid = await until('the plugin to start', () => readFileSync(join(folder, 'pid'), 'utf8').trim());
    for (const expire of timers) expire();
    expect((await failure).message).toContain('did not finish within');
    await until('the plugin to end', () => !existsSync(`/proc/${pid}`));
  });
});
