import { groupBy, uniqueBy } from '../../model/collections.ts';
import type { GroupRef, Target } from '../../model/target.ts';
import type { ScopeSettings } from '../definition.ts';
import { CLUSTER_TAG } from './entry.ts';
import type { Host } from './host.ts';

/** A scope with its hosts. One host may be in several, each of which may give it other tags. */
export interface Site {
  scope: ScopeSettings;
  hosts: Map<string, Host>;
}

const tagsOf = ({ entry }: Host) => Object.entries(entry.tags ?? {});

/** The groups that a scope makes of a host's tags: that of its `groupBy` tag first, then its cluster. */
function groupsMade(host: Host, scope: ScopeSettings): { tag: string; group: GroupRef }[] {
  const tags = new Map(tagsOf(host));
  return [scope.groupBy ?? CLUSTER_TAG, CLUSTER_TAG].flatMap((key) => {
    const name = tags.get(key);
    return name ? { tag: JSON.stringify([key, name]), group: { id: `hosts:group/${scope.name}/${name}`, name } } : [];
  });
}

/** A group that one scope makes holds every host with that tag, whichever scope lists it. The first site is our own. */
export function findGroups(sites: [Site, ...Site[]]) {
  const mentions = sites.flatMap(({ scope, hosts }) => [...hosts.values()].map((host) => ({ host, scope })));
  const made = mentions.flatMap(({ host, scope }) => groupsMade(host, scope));
  const byTag = groupBy(
    uniqueBy(made, ({ tag, group }) => tag + group.id),
    ({ tag }) => tag,
  );
  const memberships = mentions.flatMap(({ host }) =>
    tagsOf(host).flatMap((tag) => (byTag.get(JSON.stringify(tag)) ?? []).map(({ group }) => ({ host, group }))),
  );
  const byHost = groupBy(memberships, ({ host }) => host.id);
  const byGroup = groupBy(memberships, ({ group }) => group.id);
  const [own] = sites;

  return {
    of(host: Host): Pick<Target, 'group' | 'otherGroups'> {
      const all = uniqueBy(byHost.get(host.id) ?? [], ({ group }) => group.id).map(({ group }) => group);
      const group = own.hosts.has(host.id) ? groupsMade(host, own.scope)[0]?.group : undefined;
      const others = all.filter(({ id }) => id !== group?.id);
      return { ...(group && { group }), ...(others.length > 0 && { otherGroups: others }) };
    },
    members: ({ id }: GroupRef): Host[] =>
      uniqueBy(byGroup.get(id) ?? [], ({ host }) => host.id).map(({ host }) => own.hosts.get(host.id) ?? host),
  };
}
