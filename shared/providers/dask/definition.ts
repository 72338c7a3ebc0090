import type { ProviderDefinition } from '../definition.ts';
import { accessDeployChecks, accessPermissions, accessRole, openCluster } from '../kubernetes/access.ts';
import { type DaskConfig, daskSchema } from './schema.ts';

export const dask: ProviderDefinition<DaskConfig> = {
  key: 'dask',
  schema: daskSchema,
  open: async (...given) => (await import('./provider.ts')).openDask(...given),
  async clusterRights(config, { mode }, secrets) {
    const { cluster, namespaces } = await openCluster(config, secrets);
    const { needsIn } = await import('./doctor.ts');
    return { cluster, needs: namespaces.flatMap((namespace) => needsIn(namespace, mode)) };
  },
  permissions: accessPermissions,
  assumedRole: accessRole,
  eksCluster: ({ eks }) => eks,
  deployChecks: accessDeployChecks,
  needsScopeKey: () => false,
};
