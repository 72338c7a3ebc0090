import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { providerContract } from '../../contracts/provider.ts';
import { startTap } from '../../rig/dask/tap.ts';
import * as make from '../../rig/kubernetes/objects.ts';
import { startMachines } from '../../rig/machines.ts';
import { scratchFolder } from '../../rig/scratch.ts';
import { until } from '../../rig/wait.ts';
import { rig } from './world.ts';

export const contractScenarios = () =>
  providerContract(async () => {
    const [[machine], tap] = await Promise.all([startMachines(1), startTap(rig.server, rig.tls)]);
    const kubeconfig = readFileSync(rig.enforcer.kubeconfig, 'utf8').replace(
      rig.server,
      `https://127.0.0.1:${tap.port}`,
    );
    process.env.KUBECONFIG = join(scratchFolder({ kubeconfig }), 'kubeconfig');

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
