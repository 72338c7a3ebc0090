import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { MINUTE } from '../../../shared/model/time.ts';
import { providerContract } from '../../contracts/provider.ts';
import { startTap } from '../../rig/dask/tap.ts';
import * as make from '../../rig/kubernetes/objects.ts';
import { accountFor, workload } from '../../rig/kubernetes/workloads.ts';
import { startMachines } from '../../rig/machines.ts';
import { podSeries } from '../../rig/prometheus.ts';
import { scratchFolder } from '../../rig/scratch.ts';
import { until } from '../../rig/wait.ts';
import { rig } from './world.ts';

/** Between the watchdog and the API server. */
async function tapFor(account) {
  const tap = await startTap(rig.server, rig.tls);
  const kubeconfig = readFileSync(account.kubeconfig, 'utf8').replace(rig.server, `https://127.0.0.1:${tap.port}`);
  process.env.KUBECONFIG = join(scratchFolder({ kubeconfig }), 'kubeconfig');
  return tap;
}

export const contractScenarios = () =>
  providerContract(async () => {
    const [[machine], tap] = await Promise.all([startMachines(1), tapFor(rig.enforcer)]);
    const [empty, namespace] = [await rig.createNamespace(), await rig.createNamespace()];
    async function run(name, team, annotations) {
      await rig.admin.create(make.pod(namespace, name, { labels: { team, job: 'a' }, annotations }));
      await until(`${name} to be scheduled`, async () => (await rig.admin.get('Pod', namespace, name)).spec.nodeName);
      await rig.kubelet.markRunning(namespace, name);
    }
    rig.kubelet.expose(namespace, 'idle', 22, machine.port);
    await Promise.all([run('idle', 'ml'), run('kept', 'ml', { 'lastcall/protect': 'true' }), run('other', 'web')]);

    return {
      config: {
        ssh: { user: machine.user, identityFile: machine.identityFile, timeout: '40s' },
        scopes: ['ml', 'web'].map((team) => ({
          name: team,
          groupBy: 'job',
          kubernetes: { context: 'test', namespaces: [empty, namespace], instances: { selector: `team=${team}` } },
        })),
      },
      idle: 'idle',
      kept: 'kept',
      listed: ['idle', 'kept'],
      group: ['idle', 'kept', 'other'],
      refuse: () => tap.hook(() => ({ status: 403, body: '{}' })),
      silence: tap.silence,
      finish: () => rig.kubelet.finishDeletions(namespace),
      stop: () => (tap.stop(), machine.stop()),
    };
  });

export const workloadContract = () =>
  providerContract(async () => {
    const workloads = { prometheus: rig.prometheus.url, kinds: 'Deployment', emptyNodeAfter: 'off' };
    const tap = await tapFor(await accountFor(rig, 'enforce', { namespaces: '*', workloads }));
    const [empty, namespace] = [await rig.createNamespace(), await rig.createNamespace()];
    async function run(name, team, annotations) {
      const options = { metadata: { labels: { job: 'a' }, annotations }, pods: { labels: { team } } };
      await rig.admin.create(workload('Deployment', namespace, name, options));
      const { metadata } = await until(`the pod of ${name}`, async () => (await podsOf(name))[0]);
      await rig.kubelet.markRunning(namespace, metadata.name);
      const span = { from: Date.now() - 30 * MINUTE, to: Date.now() + 10 * MINUTE, every: MINUTE };
      await rig.prometheus.write(podSeries(namespace, metadata.name, span));
    }
    const podsOf = (name) => rig.admin.list('Pod', namespace, { labelSelector: `app=${name}` });
    await Promise.all([run('idle', 'ml'), run('kept', 'ml', { 'lastcall/protect': 'true' }), run('other', 'web')]);

    return {
      config: {
        scopes: ['ml', 'web'].map((team) => ({
          name: team,
          groupBy: 'job',
          kubernetes: {
            context: 'test',
            namespaces: [empty, namespace],
            workloads: { ...workloads, selector: `team=${team}` },
          },
        })),
      },
      idle: 'idle',
      kept: 'kept',
      listed: ['idle', 'kept'],
      group: ['idle', 'kept', 'other'],
      refuse: () => tap.hook(() => ({ status: 403, body: '{}' })),
      silence: tap.silence,
      finish: () =>
        until('its pod to go', async () => {
          await rig.kubelet.finishDeletions(namespace);
          return (await podsOf('idle')).length === 0;
        }),
      stop: tap.stop,
    };
  });
