import { formatAddress } from '../../config/address.ts';
import { resolveKeyPath } from '../../config/files.ts';
import { type Entry, type Hop, hopsOf, linkHops } from './entry.ts';
import type { HostsBlock, ListItem } from './schema.ts';

export function entryOfItem(item: ListItem, folder: string): Entry {
  const { host, user, port, identityFile, jump, aliases, tags, ...settings } = item;
  const keys = (paths?: string[]) => paths?.map((path) => resolveKeyPath(path, folder));
  const settingTags = Object.entries(settings).map(([key, value]) => [`lastcall:${key}`, String(value)] as const);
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

/** The way back: a `list` item that gives this entry again. */
export function itemOfEntry(entry: Entry): NonNullable<HostsBlock['list']>[number] {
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
