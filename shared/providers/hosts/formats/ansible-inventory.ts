import { addressAt, checkHostCount } from '../entry.ts';
import { MAX_GROUPS, MAX_GROUPS_PER_HOST } from '../limits.ts';
import { fault, type Place } from '../source.ts';
import { expandRanges } from './ansible-ranges.ts';

export interface Variable {
  value: string;
  place: Place;
}

export type Variables = Map<string, Variable>;

export interface Group {
  name: string;
  parents: Set<Group>;
  variables: Variables;
  depth?: number;
}

export interface InventoryHost {
  /** As written, which is how `host_vars` knows it. */
  name: string;
  place: Place;
  variables: Variables;
  groups: Set<Group>;
}

/** The variables that bear on a connection. No other is kept, so no password is. */
const VARIABLE =
  /^ansible_((ssh_)?(host|port|user|private_key_file)|connection|ssh_(common_|extra_)?args|group_priority)$/;

export function matters(key: string): boolean {
  return VARIABLE.test(key.toLowerCase());
}

export function setVariable(variables: Variables, key: string, variable: Variable): void {
  if (matters(key)) variables.set(key.toLowerCase(), variable);
}

/** The groups and hosts of an inventory, whichever way it is written. */
export class AnsibleInventory {
  /** In the order of their first mention. */
  readonly hosts = new Map<string, InventoryHost>();
  readonly #groups = new Map<string, Group>();
  readonly #file: string;
  #mentions = 0;

  constructor(file: string) {
    this.#file = file;
    this.group('all').depth = 0;
    this.group('ungrouped');
  }

  group(name: string): Group {
    const group = this.#groups.get(name) ?? { name, parents: new Set(), variables: new Map() };
    this.#groups.set(name, group);
    if (this.#groups.size > MAX_GROUPS) {
      throw fault({ file: this.#file }, `it has more groups than the limit of ${MAX_GROUPS}. Split it.`);
    }
    return group;
  }

  /** A port or user in the pattern counts only at a host's first mention. */
  addHosts(pattern: string, group: Group, stated: Variables, place: Place): void {
    for (const text of expandRanges(pattern, place)) {
      checkHostCount((this.#mentions += 1), place);
      const { port, user } = addressAt(text, place);
      const name = (port === undefined ? text : text.replace(/:[^:]*$/, '')).replace(/^.*@|[[\]]/g, '');
      let host = this.hosts.get(name);
      if (!host) {
        this.hosts.set(name, (host = { name, place, variables: new Map(), groups: new Set() }));
        if (port !== undefined) host.variables.set('ansible_port', { value: String(port), place });
        if (user !== undefined) host.variables.set('ansible_user', { value: user, place });
      }
      for (const [key, variable] of stated) host.variables.set(key, variable);
      if (group.name !== 'ungrouped' && group.name !== 'all') host.groups.add(group);
    }
  }

  /** With their ancestors, weakest first, as Ansible orders them: by depth, then priority, then name. */
  groupsOf({ groups, place }: InventoryHost): Group[] {
    const lineage = new Set([this.group('all'), ...(groups.size > 0 ? groups : [this.group('ungrouped')])]);
    for (const group of lineage) {
      for (const parent of group.parents) lineage.add(parent);
      if (lineage.size > MAX_GROUPS_PER_HOST) {
        throw fault(place, `a host is in more groups than the limit of ${MAX_GROUPS_PER_HOST}. Use fewer.`);
      }
    }
    const depthOf = (group: Group, below: Group[] = []): number => {
      if (below.includes(group)) throw fault(place, `the group ${group.name} is its own ancestor. Fix its children.`);
      group.depth ??= 1 + Math.max(0, ...[...group.parents].map((parent) => depthOf(parent, [...below, group])));
      return group.depth;
    };
    return [...lineage].sort(
      (a, b) => depthOf(a) - depthOf(b) || priorityOf(a) - priorityOf(b) || (a.name < b.name ? -1 : 1),
    );
  }
}

/** It counts only in the inventory itself, since it decides the order in which `group_vars` are read. */
function priorityOf({ variables }: Group): number {
  const priority = variables.get('ansible_group_priority');
  if (priority && !/^[+-]?\d+$/.test(priority.value)) {
    throw fault(priority.place, 'ansible_group_priority is not a whole number. Write one, such as 10.');
  }
  return Number(priority?.value ?? 1);
}
