import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { parse } from 'yaml';
import { openCluster } from '../../../shared/providers/kubernetes/access.ts';
import { podSchema } from '../../../shared/providers/kubernetes/objects.ts';
import { parseSelector, selects } from '../../../shared/providers/kubernetes/selector.ts';
import { PODS } from '../../../shared/transport/kubernetes/resources.ts';
import { startTap } from '../../rig/dask/tap.ts';
import { pathOf } from '../../rig/kubernetes/admin.ts';
import { shippedManifest } from '../../rig/kubernetes/cluster.ts';
import * as make from '../../rig/kubernetes/objects.ts';
import { scratchFolder } from '../../rig/scratch.ts';
import { selectorText } from './arbitraries.ts';
import { ample, rig, watchdogWith, world } from './world.ts';

const jumpScope = (name, block, mode) => ({ name, mode, kubernetes: { jumpPods: true, ...block } });

async function namespaceWithJumpService() {
  const namespace = await rig.createNamespace();
  await rig.admin.create(make.skyJumpService(namespace));
  return namespace;
}

export function accessScenarios() {
  test('a missing context is an error of its scope, and the other scopes go on', async () => {
    const namespaces = [await namespaceWithJumpService()];
    const scopes = [jumpScope('typo', { context: 'prod', namespaces }), jumpScope('fine', { namespaces })];
    expect(await (await watchdogWith({ scopes })).sweep()).toMatchObject({
      errors: [{ scope: 'typo', message: expect.stringMatching(/context "prod" was not found .* exists: test/) }],
      targets: [{ scope: 'fine' }],
    });
  });

  test('a token that is no longer valid is an error, and ends no heartbeat', async () => {
    const namespaces = [await namespaceWithJumpService()];
    const config = { interval: '1h', scopes: [jumpScope('sky', { namespaces })] };
    const watchdog = await watchdogWith(config);
    await watchdog.sweep();

    process.env.KUBECONFIG = rig.writeKubeconfig({ token: 'stale-secret' });
    await watchdog.configure(config);
    const reply = await watchdog.sweep();
    expect(reply.errors).toMatchObject([{ message: expect.stringContaining('the token has expired') }]);
    expect((await watchdog.run('status')).targets).toMatchObject([{ name: make.SKY_JUMP }]);
    expect(JSON.stringify([reply, watchdog.logs])).not.toContain('stale-secret');
  });

  test('a forbidden namespace names the verb and resource, and the next one is still listed', async () => {
    const [closed, open] = [await namespaceWithJumpService(), await namespaceWithJumpService()];
    const { kubeconfig } = await rig.account(['rbac.yaml'], { namespaces: [open] });
    const watchdog = await watchdogWith({ scopes: [jumpScope('sky', { namespaces: [closed, open] })] }, kubeconfig);
    expect(await watchdog.sweep()).toMatchObject({
      errors: [{ message: expect.stringContaining(`forbidden to list pods in namespace ${closed}`) }],
      targets: [{ id: expect.stringContaining(`:${open}:`) }],
    });
  });

  test('a namespace that does not exist is an error, an empty one is not, and the next one is still listed', async () => {
    const namespaces = ['defualt', await rig.createNamespace(), await namespaceWithJumpService()];
    const watchdog = await watchdogWith({ scopes: [jumpScope('sky', { namespaces })] });
    expect(await watchdog.sweep()).toMatchObject({
      errors: [{ scope: 'sky', message: expect.stringContaining('has no namespace defualt') }],
      targets: [{ id: expect.stringContaining(`:${namespaces[2]}:`) }],
    });
  });

  test('a role that may not read namespaces lists an empty one, and doctor says what that hides', async () => {
    const account = await rig.account(['rbac.yaml'], { without: 'namespaces' });
    const { watchdog, provider } = await world({ jumpPods: true }, { account, mode: 'dry-run' });
    expect(await watchdog.sweep()).toMatchObject({ errors: [], targets: [] });
    expect((await provider.diagnose(ample())).filter(({ state }) => state !== 'ok')).toMatchObject([
      { state: 'warning', message: expect.stringContaining('a mistyped namespace would list as empty') },
    ]);
  });

  test('an object has one id in every scope, so the first scope that selects it owns it', async () => {
    const namespace = await namespaceWithJumpService();
    const scopes = [jumpScope('first', { namespaces: [namespace] }), jumpScope('all', { namespaces: ['*'] })];
    const { targets } = await (await watchdogWith({ scopes })).run('scan');
    expect(targets.filter(({ id }) => id.includes(`:${namespace}:`))).toMatchObject([
      { scope: 'first', id: `kubernetes:${new URL(rig.server).host}:${namespace}:service/${make.SKY_JUMP}` },
    ]);
  });

  test('what an earlier scope watches at another address of the cluster is not a second target', async () => {
    const [shared, apart] = [await namespaceWithJumpService(), await namespaceWithJumpService()];
    const tap = await startTap(rig.server, rig.tls);
    const config = parse(readFileSync(rig.enforcer.kubeconfig, 'utf8'));
    config.clusters.push({
      name: 'vpn',
      cluster: { ...config.clusters[0].cluster, server: `https://127.0.0.1:${tap.port}` },
    });
    config.contexts.push({ name: 'vpn', context: { ...config.contexts[0].context, cluster: 'vpn' } });
    const kubeconfig = join(scratchFolder({ config: JSON.stringify(config) }), 'config');
    const first = jumpScope('first', { namespaces: [shared] });
    const second = jumpScope('second', { context: 'vpn', namespaces: [shared, apart] }, 'enforce');
    const watchdog = await watchdogWith({ scopes: [second] }, kubeconfig);
    try {
      expect(await watchdog.sweep()).toMatchObject({ errors: [], targets: { length: 2 } });
      await watchdog.configure({ interval: '1h', scopes: [first, second] });
      const { errors, targets } = await watchdog.run('scan');
      expect(errors).toMatchObject([
        { scope: 'second', message: expect.stringContaining('the scope first reaches at') },
      ]);
      expect(targets.map(({ scope, id }) => [scope, id.split(':').at(-2)])).toEqual([
        ['first', shared],
        ['second', apart],
      ]);
      for (const wait of ['1h', '1h']) await watchdog.sweepAfter(wait);
      const left = await Promise.all([shared, apart].map((namespace) => rig.admin.list('Service', namespace)));
      expect(left.map((services) => services.filter(({ metadata }) => !metadata.deletionTimestamp).length)).toEqual([
        1, 0,
      ]);
    } finally {
      tap.stop();
    }
  });

  test('doctor finds each missing permission without using it, and none with the shipped files', async () => {
    const block = { jumpPods: true, instances: { probe: 'exec' } };
    const account = await rig.account(['rbac.yaml']);
    const lacking = await world(block, { account });
    const failed = (await lacking.provider.diagnose(ample())).filter(({ state }) => state === 'failed');
    expect(failed.map(({ check, fix }) => [check.split(' in ')[0], /[\w-]+\.yaml/.exec(fix)[0]])).toEqual([
      ['delete pods', 'enforce-rbac.yaml'],
      ['delete services', 'enforce-rbac.yaml'],
      ['get pods/exec', 'exec-rbac.yaml'],
    ]);
    expect(new Set(account.requests())).toEqual(new Set(['create selfsubjectaccessreviews']));

    const full = await world(block, {
      account: await rig.account(['rbac.yaml', 'enforce-rbac.yaml', 'exec-rbac.yaml']),
    });
    expect(new Set((await full.provider.diagnose(ample())).map(({ state }) => state))).toEqual(new Set(['ok']));
  });

  test('the enforcing role can change no object, read no secret and run no command', async () => {
    process.env.KUBECONFIG = rig.enforcer.kubeconfig;
    const client = await openCluster({});
    const may = (verb, plural, subresource) =>
      client.may(verb, { resource: { ...PODS, plural }, namespace: 'default', subresource }, ample());
    const asked = [may('patch', 'pods'), may('update', 'services'), may('get', 'secrets'), may('get', 'pods', 'exec')];
    expect(await Promise.all([...asked, may('delete', 'pods')])).toEqual([false, false, false, false, true]);
    client.close();
  });

  test('a server, its CA and a token from SSM need no kubeconfig', async () => {
    process.env.KUBECONFIG = '/dev/null';
    const secrets = {
      reveal: async (reference) => (reference === 'ssm:/token' ? `${rig.enforcer.token}\n` : reference),
    };
    const list = async (certificateAuthority) => {
      const client = await openCluster(
        { server: `${rig.server}/`, token: 'ssm:/token', certificateAuthority },
        secrets,
      );
      return client.list({ resource: PODS, namespace: 'default' }, podSchema, ample()).finally(() => client.close());
    };
    expect([await list(rig.ca), await list(btoa(rig.ca))]).toEqual([[], []]);
    await expect(list(undefined)).rejects.toThrow(/self.signed certificate/);
  });

  test.each([
    [true, []],
    [false, [{ message: expect.stringMatching(/self.signed certificate/) }]],
  ])('a kubeconfig with a token, no CA and insecure-skip-tls-verify: %s', async (skips, errors) => {
    const text = readFileSync(rig.enforcer.kubeconfig, 'utf8');
    const config = text.replace(/certificate-authority-data: .*/, `insecure-skip-tls-verify: ${skips}`);
    const scopes = [jumpScope('sky', { namespaces: [await namespaceWithJumpService()] })];
    const reply = await (await watchdogWith({ scopes }, join(scratchFolder({ config }), 'config'))).sweep();
    expect(reply).toMatchObject({ errors, targets: skips ? [{ name: make.SKY_JUMP }] : [] });
  });

  test('a selector picks the same pods as the API server does, page after page', async () => {
    const namespace = await rig.createNamespace();
    const values = [undefined, '', 'x', 'y'];
    const labelSets = values.flatMap((a) => values.map((b) => ({ a, 'example.com/b': b })));
    const spec = { schedulerName: 'absent' };
    await Promise.all(
      labelSets.map((labels, n) => rig.admin.create(make.pod(namespace, `pod-${n}`, { labels, spec }))),
    );
    process.env.KUBECONFIG = rig.enforcer.kubeconfig;
    const client = await openCluster({});
    const pods = await client.list({ resource: PODS, namespace, limit: 5 }, podSchema, ample());
    client.close();
    expect(pods).toHaveLength(16);

    const names = (some) => some.map(({ metadata }) => metadata.name);
    const agrees = fc.asyncProperty(selectorText, async (labelSelector) => {
      const ours = pods.filter(({ metadata }) => selects(parseSelector(labelSelector).value, metadata.labels));
      expect(names(ours)).toEqual(names(await rig.admin.list('Pod', namespace, { labelSelector })));
    });
    await fc.assert(agrees, { seed: 3, numRuns: 60 });
  });

  test("the API server accepts the forwarder's manifest", async () => {
    await rig.createNamespace('lastcall');
    const objects = shippedManifest('forwarder.yaml').filter(({ kind }) => kind !== 'Namespace');
    const accepted = objects.map(({ apiVersion, kind, metadata }, n) => {
      const path = pathOf(apiVersion === 'v1' ? kind : `${apiVersion}/${kind}`, metadata.namespace);
      return rig.admin.call('POST', `${path}?dryRun=All&fieldValidation=Strict`, objects[n]);
    });
    expect((await Promise.all(accepted)).map(({ kind }) => kind)).toContain('Deployment');
  });
}
