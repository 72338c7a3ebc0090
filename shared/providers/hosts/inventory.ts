import { resolvePath } from '../../config/files.ts';
import { groupBy } from '../../model/collections.ts';
import type { ScopeSettings } from '../definition.ts';
import { type Entry, hopsOf, type Refusal, refusal } from './entry.ts';
import { type HostsFile, readHostsFile } from './file.ts';
import { readOpenSshConfig } from './formats/openssh.ts';
import { type Host, hostOf, idOf } from './host.ts';
import { MAX_ALIASES } from './limits.ts';
import { entryOfItem, itemOfEntry } from './list.ts';
import { refuseNearMisses } from './near-miss.ts';
import type { HostsBlock, HostsConfig } from './schema.ts';
import { readSource } from './source.ts';

export type InventoryScope = Pick<ScopeSettings, 'ssh' | 'jumpHosts' | 'configFolder'>;

export interface Inventory {
  /** By target id, `list` first and then in file order. */
  hosts: Map<string, Host>;
  refused: string[];
  /** The host file, the OpenSSH config and all that they include. Key files are not among them. */
  files: string[];
}

export async function readInventory(config: HostsConfig, scope: InventoryScope): Promise<Inventory> {
  const path = config.file === undefined ? undefined : resolvePath(config.file, scope.configFolder);
  const file = path === undefined ? undefined : await readHostsFile(path);
  const { configFile } = scope.ssh;
  const sshConfig = configFile === undefined ? undefined : await readOpenSshConfig(await readSource(configFile));
  const configured = (entry: Entry) => sshConfig?.apply(entry) ?? entry;

  const filed = [
    ...(file?.entries ?? []).map((entry) => (file?.format === 'OpenSSH config' ? entry : configured(entry))),
    ...(file?.refused ?? []),
  ];
  const givesNames = file?.format === 'OpenSSH config' || file?.format === 'Ansible inventory';
  const namesakesOf = namesakeFinder(givesNames ? filed : []);
  const listed = (config.list ?? [])
    .map((item) => entryOfItem(item, scope.configFolder))
    .flatMap((entry) => namesakesOf(entry) ?? [configured(entry)]);

  const refused = new Set<string>();
  const hostsOf = (found: (Entry | Refusal)[]) =>
    found.flatMap((each) => {
      if (!('refused' in each)) return [hostOf(each, scope.ssh)];
      refused.add(each.refused);
      return [];
    });
  const [listedHosts, filedHosts] = [hostsOf(listed), hostsOf(filed)];
  if (path !== undefined) refuseNearMisses(listedHosts, filedHosts, path);
  const isJumpHost = jumpHostTest([...listedHosts, ...filedHosts], scope);

  const hosts = new Map<string, Host>();
  const add = (host: Host) => hosts.set(host.id, merged(hosts.get(host.id), host));
  listedHosts.forEach(add);
  for (const host of filedHosts) {
    if (hosts.has(host.id) || !borrowed(file) || !isJumpHost(host)) add(host);
    else refused.add(jumpHostRefusal(host, path ?? ''));
  }
  if (path !== undefined && filed.length === 0) refused.add(`${path} names no hosts.`);
  return { hosts, refused: [...refused], files: [...new Set([...(file?.files ?? []), ...(sshConfig?.files ?? [])])] };
}

/**
 * The same hosts as a block that reads no file, for a bundle: it holds nothing from a file but the way to each host.
 * `ssh.configFile` has been applied, so the scope that gets this block must not have one.
 */
export async function inlineHosts(
  config: HostsConfig,
  scope: InventoryScope,
): Promise<{ block: HostsBlock; refused: string[] }> {
  const { hosts, refused } = await readInventory(config, scope);
  const list = [...hosts.values()].map(({ entry }) => itemOfEntry(entry));
  const { stopCommand, stopEndsBill } = config;
  return {
    block: { list, ...(stopCommand !== undefined && { stopCommand }), ...(stopEndsBill && { stopEndsBill }) },
    refused,
  };
}

/** A `list` item that is only the name of a host in the file speaks of that host, so its settings must land there. */
function namesakeFinder(filed: (Entry | Refusal)[]): (entry: Entry) => (Entry | Refusal)[] | undefined {
  const byName = groupBy(
    filed.flatMap((each) => ('refused' in each ? [each.name] : (each.aliases ?? [])).map((name) => ({ name, each }))),
    ({ name }) => name,
  );
  return ({ host, port, jump, user, identityFiles, aliases = [], tags }) => {
    if (port !== undefined || jump !== undefined) return undefined;
    return byName.get(host)?.map(({ each }) =>
      'refused' in each
        ? each
        : {
            ...each,
            user: user ?? each.user,
            identityFiles: identityFiles ?? each.identityFiles,
            aliases: [...(each.aliases ?? []), ...aliases],
            tags: { ...each.tags, ...tags },
          },
    );
  };
}

/** The first mention wins, but a later one's `protect` or name is not thrown away. */
function merged(first: Host | undefined, later: Host): Host {
  if (!first) return later;
  const aliases = [...new Set([...(first.entry.aliases ?? []), ...(later.entry.aliases ?? [])])].slice(0, MAX_ALIASES);
  return { ...first, entry: { ...first.entry, aliases, tags: { ...later.entry.tags, ...first.entry.tags } } };
}

/** A plain list names the machines to watch; another tool's file names all that the tool knows. */
function borrowed(file: HostsFile | undefined): boolean {
  return file?.format !== 'plain list';
}

/** Our own jump hosts are known with their port, other scopes' only by name. */
function jumpHostTest(hosts: Host[], { ssh, jumpHosts }: InventoryScope): (host: Host) => boolean {
  const hops = [...(ssh.jump ? [...hopsOf(ssh.jump), ssh.jump] : []), ...hosts.flatMap(({ way }) => hopsOf(way))];
  const ids = new Set(hops.map(idOf));
  const ours = new Set(hops.map(({ host }) => host));
  const others = new Set(jumpHosts.filter((host) => !ours.has(host)));
  return ({ id, way }) => ids.has(id) || others.has(way.host);
}

function jumpHostRefusal({ entry }: Host, file: string): string {
  const reason = 'it is a jump host, and so idle by design. Name it in hosts.list to watch it.';
  return refusal(entry.aliases?.[0] ?? entry.host, { file }, reason).refused;
}
