import { formatAddress } from '../../config/address.ts';
import { resolveKeyPath, resolvePath } from '../../config/files.ts';
import { indexBy } from '../../model/collections.ts';
import { hopsOf } from '../../transport/ssh/port.ts';
import type { ScopeSettings } from '../definition.ts';
import { type Entry, linkHops, type Refusal, refusal, TAG_PREFIX } from './entry.ts';
import { readHostsFile } from './file.ts';
import { readOpenSshConfig } from './formats/openssh.ts';
import { type Host, hostOf, idOf } from './host.ts';
import { MAX_ALIASES } from './limits.ts';
import type { HostsConfig, ListItem } from './schema.ts';
import { fault, readSource } from './source.ts';

type InventoryScope = Pick<ScopeSettings, 'ssh' | 'jumpHosts' | 'configFolder' | 'teamBy'>;

interface Inventory {
  /** By target id, `list` first and then in file order. */
  hosts: Map<string, Host>;
  refused: string[];
}

export async function readInventory(config: HostsConfig, scope: InventoryScope): Promise<Inventory> {
  const path = config.file === undefined ? undefined : resolvePath(config.file, scope.configFolder);
  const forOpenSsh = scope.ssh.client === 'openssh';
  const file = path === undefined ? undefined : await readHostsFile(path, scope.teamBy, forOpenSsh);
  const { configFile } = scope.ssh;
  const sshConfig =
    configFile === undefined ? undefined : await readOpenSshConfig(await readSource(configFile), forOpenSsh);
  const configured = (entry: Entry) => (entry.typed ? entry : (sshConfig?.apply(entry) ?? entry));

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
  // A plain list names the machines to watch; another tool's file names all that the tool knows.
  for (const host of filedHosts) {
    if (hosts.has(host.id) || file?.format === 'plain list' || !isJumpHost(host)) add(host);
    else refused.add(jumpHostRefusal(host, path ?? ''));
  }
  if (path !== undefined && filed.length === 0) refused.add(`${path} names no hosts.`);
  return { hosts, refused: [...refused] };
}

/** A `list` item that is only the name of a host in the file speaks of that host, so its settings must land there. */
function namesakeFinder(filed: (Entry | Refusal)[]): (entry: Entry) => (Entry | Refusal)[] | undefined {
  const named = indexBy(filed, (each) => ('refused' in each ? [each.name] : (each.aliases ?? [])));
  return ({ host, port, jump, user, identityFiles, aliases = [], tags }) => {
    if (port !== undefined || jump !== undefined || named(host).length === 0) return undefined;
    return named(host).map((each) =>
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

/** Our own jump hosts are known with their port, other scopes' only by name. */
function jumpHostTest(hosts: Host[], { ssh, jumpHosts }: InventoryScope): (host: Host) => boolean {
  const hops = [ssh, ...hosts.map(({ way }) => way)].flatMap((server) => hopsOf(server));
  const ids = new Set(hops.map(idOf));
  const ours = new Set(hops.map(({ host }) => host));
  const others = new Set(jumpHosts.filter((host) => !ours.has(host)));
  return ({ id, way }) => ids.has(id) || others.has(way.host);
}

function jumpHostRefusal({ entry }: Host, file: string): string {
  const reason = 'it is a jump host, and so idle by design. Name it in hosts.list to watch it.';
  return refusal(entry.aliases?.[0] ?? entry.host, { file }, reason).refused;
}

function entryOfItem(item: ListItem, folder: string): Entry {
  const { host, user, port, identityFile, jump, aliases, tags, ...settings } = item;
  const keys = (paths?: string[]) => paths?.map((path) => resolveKeyPath(path, folder));
  const settingTags = Object.entries(settings).map(([key, value]) => [TAG_PREFIX + key, String(value)] as const);
  return {
    user,
    port,
    ...host,
    identityFiles: keys(identityFile),
    jump: jump && linkHops(jump.map((hop) => ({ ...hop, identityFiles: keys(hop.identityFiles) }))),
    aliases,
    tags: { ...tags, ...Object.fromEntries(settingTags) },
  };
}

/** The settings that keep a host running. */
const REPRIEVES = ['protect', 'hold-until', 'idle-after', 'progress-file'];

/**
 * A `list` item that leaves out the port or jump of a host in the file is another target. Its `protect` would land on
 * that one, and the machine that it was meant for would be stopped.
 */
function refuseNearMisses(listed: Host[], filed: Host[], file: string): void {
  const [listedIds, filedIds] = [new Set(listed.map(({ id }) => id)), new Set(filed.map(({ id }) => id))];
  const unlisted = filed.filter(({ id }) => !listedIds.has(id));
  const named = indexBy(unlisted, ({ way, entry }) => [way.host, ...(entry.aliases ?? [])]);
  for (const item of listed.filter(({ id }) => !filedIds.has(id))) {
    const setting = REPRIEVES.find((key) => item.entry.tags?.[TAG_PREFIX + key] !== undefined);
    const meant = setting && named(item.way.host).find((host) => couldMean(item, host));
    if (!meant) continue;
    throw fault(
      { file },
      `hosts.list gives ${setting} to ${item.id}, which is not this file's ${meant.id}. ` +
        `If you mean that one, write ${spelling(meant)} in the list; if not, write ${spelling(item)}.`,
    );
  }
}

/** The first scope to list a host owns it, but what another one says to keep it running holds too, as a tag would. */
export function withReprieves(host: Host, twins: Host[]): Host {
  const theirs = twins.flatMap(({ entry }) => Object.entries(entry.tags ?? {}));
  const reprieves = theirs.filter(([tag]) => REPRIEVES.some((key) => tag === TAG_PREFIX + key));
  if (reprieves.length === 0) return host;
  return { ...host, entry: { ...host.entry, tags: { ...Object.fromEntries(reprieves), ...host.entry.tags } } };
}

function couldMean({ entry, way }: Host, other: Host): boolean {
  const [own, others] = [way.jump, other.way.jump].map((jump) => jump && idOf(jump));
  return (entry.port === undefined || way.port === other.way.port) && (entry.jump === undefined || own === others);
}

function spelling({ way }: Host): string {
  const jump = hopsOf(way).map(formatAddress).join(',') || 'none';
  return `host: "${formatAddress({ host: way.host, port: way.port })}", jump: "${jump}"`;
}
