import { once } from 'node:events';
import { createServer } from 'node:http';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { stackTemplate } from '../../infra/stack/stack.ts';
import { providerDefinitions } from '../../shared/providers/registry.ts';
import { allows, statementsOf } from '../rig/lambda-iam.ts';
import { planOf } from '../rig/lambda-package.ts';
import { startMachines } from '../rig/machines.ts';
import { describeWith } from '../rig/suite.ts';
import { startWatchdog } from '../rig/watchdog.ts';
import { providerContract } from './provider.ts';
import { toy } from './toy-cloud/definition.ts';

// Its one line in the registry.
providerDefinitions.push(toy);
afterAll(() => void providerDefinitions.pop());

/** The made-up API, with one machine a page. `api.fault` gives a request's status, or `silent`. */
async function startToyApi(machines) {
  function answer({ pathname, searchParams: query }) {
    const [, region, id, action] = pathname.split('/');
    if (region === 'me') return 'ops@toy';
    if (action === 'stop') machines.find((one) => one.id === id).state = 'stopping';
    if (query.has('label')) return { machines: machines.filter(({ labels }) => query.get('label') in labels) };
    if (query.has('ids')) return { machines: machines.filter((one) => query.get('ids').split(',').includes(one.id)) };
    const next = Number(query.get('page')) + 1;
    return { machines: [machines[next - 1]], next: next < machines.length ? String(next) : undefined };
  }
  const api = createServer(({ url }, response) => {
    const status = api.fault?.(url);
    if (status === 'silent') return;
    response.writeHead(status || 200).end(status ? '' : JSON.stringify(answer(new URL(url, api.endpoint))));
  });
  await once(api.listen(0, '127.0.0.1'), 'listening');
  return Object.assign(api, {
    endpoint: `http://127.0.0.1:${api.address().port}`,
    fail: (fault) => ((api.fault = fault), () => (api.fault = undefined)),
  });
}

describeWith('sshd', 'namespaces')('a cloud that is one folder and one line in the registry', () => {
  let host, api, machines;
  beforeAll(async () => {
    [host] = await startMachines(1);
    const machine = (id, labels) => ({ id, labels, state: 'running', ip: host.host, started: 1e12 });
    machines = [
      machine('idle', { team: 'ml', job: 'a' }),
      machine('kept', { team: 'ml', job: 'a', 'lastcall-protect': 'true' }),
      machine('other', { team: 'web', job: 'a' }),
    ];
    api = await startToyApi(machines);
  });
  afterAll(() => (api.close().closeAllConnections(), host.stop()));

  const configWith = (identityFile = host.identityFile) => ({
    ssh: { user: host.user, port: host.port, identityFile, timeout: '40s' },
    scopes: ['ml', 'web'].map((team) => ({
      name: team,
      mode: 'enforce',
      groupBy: 'job',
      toy: { endpoint: api.endpoint, regions: 'north', tags: { team } },
    })),
  });

  test("the stack's roles have its permissions", async () => {
    const plan = await planOf({ ...configWith('ssm:/lastcall/key'), deploy: { alarmEmail: 'ops@example.com' } });
    const { Resources } = stackTemplate(plan);
    const may = (action) => allows(statementsOf({ Resources }, 'SweepRole'), { action });
    expect([may('sts:GetWebIdentityToken'), may('ec2:DescribeInstances')]).toEqual([true, false]);
  });

  test('doctor tries its permissions', async () => {
    const watchdog = await startWatchdog(configWith());
    const undo = api.fail((url) => url.endsWith('may-stop') && 403);
    const { findings } = await watchdog.run('doctor', { scope: 'web' }).finally(() => (undo(), watchdog.stop()));
    expect(findings.filter(({ scope }) => scope === 'web').slice(0, 4)).toMatchObject([
      { check: 'Toy credentials', state: 'ok', message: 'ops@toy' },
      { check: 'machines.list in north', state: 'ok' },
      { check: 'machines.stop in north', state: 'failed', message: expect.stringContaining('403') },
      { check: 'groupBy', state: 'ok' },
    ]);
  });

  describe('the provider contract', () =>
    providerContract(() => ({
      config: configWith(),
      idle: 'idle',
      kept: 'kept',
      listed: ['idle', 'kept'],
      group: ['idle', 'kept', 'other'],
      refuse: () => api.fail(() => 403),
      silence: () => api.fail(() => 'silent'),
      finish: () => (machines[0].state = 'stopped'),
    })));
});
