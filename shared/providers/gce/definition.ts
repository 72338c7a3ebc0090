import { secretPermissions } from '../../transport/secrets.ts';
import type { ProviderDefinition } from '../definition.ts';
import { networkChecks } from '../vm/schema.ts';
import { type GceConfig, gceSchema, KEY } from './schema.ts';

const NO_CREDENTIALS =
  'Lambda has no Google credentials of its own. Set gce.workloadIdentityProvider, or put a key in SSM and set gce.key.';

export const gce: ProviderDefinition<GceConfig> = {
  key: KEY,
  schema: gceSchema,
  discover: async () => (await import('./discover.ts')).discover(),
  open: async (...given) => (await import('./provider.ts')).openGce(...given),
  // Federation only signs a request to STS, which takes no permission.
  permissions: ({ key, workloadIdentityProvider }) => secretPermissions(key && !workloadIdentityProvider ? [key] : []),
  cloudPermissions: {
    vendor: 'Compute Engine',
    rows: [
      ['compute.instances.list', 'always'],
      ['compute.instances.get', 'always'],
      ['compute.instances.getSerialPortOutput', 'to tell that a silent instance has had a kernel panic'],
      ['compute.instanceGroupManagers.list', 'to tell that a managed group has abandoned an instance'],
      ['compute.machineTypes.get', 'prices, which also need the Cloud Billing API enabled'],
      ['compute.disks.get', 'prices'],
      ['compute.zoneOperations.get', '`enforce`'],
      ['compute.instances.stop', '`enforce`, and the policy stops'],
      ['compute.instances.start', '`enforce`, and the policy stops'],
      ['compute.instances.delete', '`enforce`, and the policy terminates'],
    ],
  },

  deployChecks: (config, scope, network) => ({
    ...networkChecks(KEY, config, scope, network),
    refusals: (config.workloadIdentityProvider ?? config.key) ? [] : [NO_CREDENTIALS],
  }),
};
