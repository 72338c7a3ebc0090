import type { ProviderDefinition } from '../definition.ts';
import { type HostsConfig, hostsSchema } from './schema.ts';

export const hosts: ProviderDefinition<HostsConfig> = {
  key: 'hosts',
  schema: hostsSchema,
  async open(config, context, peers) {
    const { openHosts } = await import('./provider.ts');
    return openHosts(config, context, peers);
  },
  async jumpChains(config, scope) {
    const [{ readInventory }, { routeOf }] = [await import('./inventory.ts'), await import('./host.ts')];
    return [...(await readInventory(config, scope)).hosts.values()].map((host) => routeOf(host, scope.ssh));
  },
  permissions: () => [],
  async deployChecks(config, scope, network) {
    const { readInventory } = await import('./inventory.ts');
    const { checkForLambda } = await import('./deploy-checks.ts');
    return checkForLambda(await readInventory(config, scope), scope.ssh, network);
  },
};
