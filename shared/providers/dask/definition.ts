import type { ProviderDefinition } from '../definition.ts';
import { accessDeployChecks, accessPermissions, accessRole } from '../kubernetes/access.ts';
import { type DaskConfig, daskSchema } from './config.ts';

export const dask: ProviderDefinition<DaskConfig> = {
  key: 'dask',
  schema: daskSchema,
  open: async (config, context) => (await import('./provider.ts')).openDask(config, context),
  permissions: accessPermissions,
  assumedRole: accessRole,
  eksCluster: ({ eks }) => eks,
  deployChecks: accessDeployChecks,
  needsScopeKey: () => false,
};
