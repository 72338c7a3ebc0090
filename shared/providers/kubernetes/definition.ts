import type { ProviderDefinition } from '../definition.ts';
import { accessDeployChecks, accessPermissions } from './access.ts';
import { type KubernetesConfig, kubernetesSchema } from './config.ts';
import { KEY } from './detail.ts';

export const kubernetes: ProviderDefinition<KubernetesConfig> = {
  key: KEY,
  schema: kubernetesSchema,
  open: async (config, context, peers) => (await import('./provider.ts')).openKubernetes(config, context, peers),
  permissions: accessPermissions,
  deployChecks: accessDeployChecks,
};
