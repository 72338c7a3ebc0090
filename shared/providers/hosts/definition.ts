import { resolve } from 'node:path';
import { counted } from '../../model/text.ts';
import type { Discovery, ProviderDefinition } from '../definition.ts';
import { type HostsConfig, hostsSchema } from './schema.ts';

const STOP_COMMAND = '# stopCommand: sudo poweroff # without it, lastcall can only alert';

// The readers of host files are loaded only for a config that has such a scope.
const stack = () => import('./stack.ts');

async function discover(files: string[], configFolder: string): Promise<Discovery> {
  const { readHostsFile } = await import('./file.ts');
  const { pathInConfig, yamlValue } = await import('../../config/starter.ts');
  const found = [];
  for (const file of new Set(files.map((each) => resolve(each)))) {
    const { format, entries, refused } = await readHostsFile(file);
    found.push({ path: pathInConfig(file, configFolder), format, count: counted(entries.length, 'host'), refused });
  }
  return {
    scopes: found.map(({ path, format, count }, index) => ({
      name: index === 0 ? 'hosts' : `hosts-${index + 1}`,
      about: `${format}, ${count}`,
      block: [`file: ${yamlValue(path)}`, STOP_COMMAND],
    })),
    remarks: found.map(({ path, format, count }) => `Hosts: ${path} (${format}) names ${count}.`),
    refused: found.flatMap(({ refused }) => refused.map((each) => each.refused)),
    blank: {
      name: 'hosts',
      about: 'nothing was found, so name your hosts here',
      block: ['list: [] # such as [gpu1, "ops@gpu2:2222"]', STOP_COMMAND],
    },
  };
}

export const hosts: ProviderDefinition<HostsConfig> = {
  key: 'hosts',
  schema: hostsSchema,
  open: async (...given) => (await import('./provider.ts')).openHosts(...given),
  discover,
  async jumpChains(config, scope) {
    const [{ readInventory }, { routeOf }] = [await import('./inventory.ts'), await import('./host.ts')];
    return [...(await readInventory(config, scope)).hosts.values()].map((host) => routeOf(host, scope.ssh));
  },
  deployChecks: async (...given) => (await stack()).deployChecks(...given),
  needsScopeKey: async (...given) => (await stack()).needsScopeKey(...given),
  inlineFiles: async (...given) => (await stack()).inlineFiles(...given),
  keyFiles: ({ list = [] }) =>
    list.flatMap(({ identityFile = [], jump = [] }) => [
      ...identityFile,
      ...jump.flatMap(({ identityFiles = [] }) => identityFiles),
    ]),
};
