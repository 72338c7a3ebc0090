import { providerContract } from '../../../contracts/provider.ts';
import { apiTap, latch, site } from './rig.ts';

export const contractCases = () =>
  providerContract(async () => {
    const [stopping, mayStop] = [latch(), latch()];
    const cluster = await site.addCluster({ workers: 2, beforeStop: () => (stopping.open(), mayStop.opened) });
    const { namespace } = cluster;
    await site.addCluster({ name: 'other', workers: 1, namespace });
    // They fill the first page.
    const empty = await Promise.all(Array.from({ length: 4 }, () => site.kubernetes.createNamespace()));
    const [idle, kept] = await cluster.deployments();
    const pod = (await cluster.pods()).find(({ metadata }) => metadata.name.startsWith(kept));
    const annotations = { 'lastcall/protect': 'true' };
    await site.admin.patch('Pod', namespace, pod.metadata.name, { metadata: { annotations } });
    const answering = (answer) => () => apiTap.hook((line) => (line.includes(`/${namespace}/`) ? answer() : undefined));

    return {
      config: {
        scopes: ['demo', 'other'].map((name) => ({
          name,
          dask: { namespaces: [...empty, namespace], clusters: [name] },
        })),
      },
      idle,
      kept,
      listed: [idle, kept, 'demo-scheduler'],
      group: [idle, kept],
      refuse: answering(() => ({ status: 403, body: '{}' })),
      silence: answering(() => new Promise(() => {})),
      waiting: stopping.opened,
      finish: mayStop.open,
    };
  });
