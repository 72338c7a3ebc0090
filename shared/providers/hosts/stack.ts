// What the Lambda stack asks of a hosts scope.
import { BlockList, isIP } from 'node:net';
import { basename } from 'node:path';
import { formatAddress } from '../../config/address.ts';
import { SSM_PREFIX } from '../../model/secrets.ts';
import { counted, isLoopback } from '../../model/text.ts';
import { hopsOf } from '../../transport/ssh/port.ts';
import { lacksKey, type ScopeSettings } from '../definition.ts';
import { type Entry, type Hop } from './entry.ts';
import { readInventory } from './inventory.ts';
import { type HostsBlock, type HostsConfig, hostsSchema } from './schema.ts';

const NAMED_AT_MOST = 5;
const familyOf = (address: string) => (address.includes(':') ? 'ipv6' : 'ipv4');
const PRIVATE = new BlockList();
for (const subnet of ['10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16', '100.64.0.0/10', 'fc00::/7', 'fe80::/10']) {
  const [address = '', bits] = subnet.split('/');
  PRIVATE.addSubnet(address, Number(bits), familyOf(address));
}
const PRIVATE_NAME = /^[^.]+$|\.(local|internal|lan|home\.arpa)\.?$/;

/**
 * The same hosts as a block that reads no file: it holds nothing from a file but the way to each host.
 * `ssh.configFile` has been applied, so the scope that gets this block must not have one.
 */
export async function inlineFiles(config: HostsConfig, scope: ScopeSettings): Promise<HostsConfig> {
  const { hosts } = await readInventory(config, scope);
  const list = [...hosts.values()].map(({ entry }) => itemOfEntry(entry));
  const { stopCommand, stopEndsBill } = config;
  return hostsSchema.parse({
    list,
    ...(stopCommand !== undefined && { stopCommand }),
    ...(stopEndsBill && { stopEndsBill }),
  });
}

/** A `list` item that gives this entry again. */
function itemOfEntry(entry: Entry): NonNullable<HostsBlock['list']>[number] {
  const hostOf = (hop: Hop) => ({
    host: formatAddress(hop),
    ...(hop.identityFiles && { identityFile: hop.identityFiles }),
  });
  const { jump, aliases, tags } = entry;
  return {
    ...hostOf(entry),
    ...(jump && { jump: jump === 'none' ? jump : hopsOf<Hop>(entry).map(hostOf) }),
    ...(aliases && { aliases }),
    ...(tags && { tags }),
  };
}

export const needsScopeKey = async (config: HostsConfig, scope: ScopeSettings): Promise<boolean> =>
  [...(await readInventory(config, scope)).hosts.values()].some(({ way }) => lacksKey(way));

export async function deployChecks(config: HostsConfig, scope: ScopeSettings, network: { vpc: boolean }) {
  const { hosts, refused } = await readInventory(config, scope);
  const all = [...hosts.values()];
  const hops = all.flatMap(({ entry }) => [...hopsOf<Hop>(entry), entry]);
  const dialled = [...new Set(all.map(({ way }) => (hopsOf(way)[0] ?? way).host))];

  const keyPaths = new Set(hops.flatMap(({ identityFiles = [] }) => identityFiles));
  const refusals = [...keyPaths]
    .filter((path) => !path.startsWith(SSM_PREFIX))
    .map(
      (path) =>
        `A host names the key file ${path}, and keys are never bundled. Store it in Parameter Store and write ` +
        `${SSM_PREFIX}/lastcall/${basename(path)} in its place, or remove it so that ssh.identityFile applies.`,
    );
  const warnings = [...refused];
  const note = (list: string[], names: string[], sentence: (names: string) => string) => {
    const more = names.length > NAMED_AT_MOST ? ` and ${counted(names.length - NAMED_AT_MOST, 'other')}` : '';
    if (names.length > 0) list.push(sentence(names.slice(0, NAMED_AT_MOST).join(', ') + more));
  };

  note(
    refusals,
    [...new Set(hops.filter(({ user }) => (user ?? scope.ssh.user) === undefined).map(({ host }) => host))],
    (names) => `No user is given for ${names}, and Lambda has none to lend. Set ssh.user.`,
  );
  note(
    warnings,
    dialled.filter(isLoopback),
    (names) => `In Lambda, ${names} is the function itself. Give an address that it can reach, or set ssh.jump.`,
  );
  note(
    warnings,
    dialled.filter(
      (host) =>
        !network.vpc &&
        !isLoopback(host) &&
        (isIP(host) ? PRIVATE.check(host, familyOf(host)) : PRIVATE_NAME.test(host)),
    ),
    (names) => `Lambda cannot reach private addresses from outside a VPC: ${names}. Deploy into one, or set ssh.jump.`,
  );
  return { refusals, warnings };
}
