import { entryIn } from '../../../model/collections.ts';
import { addressAt, checkHostCount } from '../entry.ts';
import { MAX_GROUPS, MAX_GROUPS_PER_HOST, MAX_HOSTS, MAX_RANGES } from '../limits.ts';
import { fault, type Place } from '../source.ts';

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
    const group = entryIn(this.#groups, name, (): Group => ({ name, parents: new Set(), variables: new Map() }));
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

const RANGE = /\[([a-z\d]*):([a-z\d]+)(?::(\d+))?\]/gi;

interface Range {
  count: number;
  at(index: number): string;
}

export function hasRange(name: string): boolean {
  return name.search(RANGE) >= 0;
}

/** `gpu[01:03]`, `rack-[a:c]`, `node[0:8:2]`. The size is checked before any name is made. */
export function expandRanges(pattern: string, place: Place): string[] {
  const matches = [...pattern.matchAll(RANGE)];
  if (matches.length > MAX_RANGES) {
    throw fault(place, `a name has ${matches.length} ranges, and the limit is ${MAX_RANGES}. Use several lines.`);
  }
  const ranges = matches.map((match) => readRange(match, place));
  const count = ranges.reduce((product, range) => product * range.count, 1);
  if (count > MAX_HOSTS) {
    throw fault(place, `${pattern} stands for ${count} hosts, and the limit is ${MAX_HOSTS}. Narrow the range.`);
  }
  return Array.from({ length: count }, (_, index) => {
    let stride = count;
    const values = ranges.map((range) => {
      stride /= range.count;
      return range.at(Math.floor(index / stride) % range.count);
    });
    return pattern.replace(RANGE, () => values.shift() ?? '');
  });
}

function readRange([text, written, to = '', stride = '1']: RegExpExecArray, place: Place): Range {
  const from = written || '0';
  const numeric = /^\d{1,15}:\d{1,15}$/.test(`${from}:${to}`);
  if (!numeric && !/^[a-z]:[a-z]$/i.test(`${from}:${to}`)) {
    throw fault(place, `the range ${text} needs two numbers or two letters. Write it as [01:10] or [a:f].`);
  }
  const valueOf = (end: string) => (numeric ? Number(end) : end.toLowerCase().charCodeAt(0));
  const [first, last, step] = [valueOf(from), valueOf(to), Number(stride)];
  if (first > last) throw fault(place, `the range ${text} runs backwards. Write [${to}:${from}].`);
  if (step < 1 || !Number.isSafeInteger(step)) {
    throw fault(place, `the range ${text} has a step of ${stride}. Use a small number from 1 up.`);
  }
  const width = /^0\d/.test(from) ? from.length : 0;
  if (width > 0 && to.length !== width) {
    throw fault(place, `the range ${text} has leading zeros and ends of different lengths. Pad both alike.`);
  }
  return {
    count: Math.floor((last - first) / step) + 1,
    at: (index) => {
      const value = first + index * step;
      return numeric ? String(value).padStart(width, '0') : String.fromCharCode(value);
    },
  };
}
