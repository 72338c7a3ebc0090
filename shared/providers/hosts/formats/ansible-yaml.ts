import { readdir, stat } from 'node:fs/promises';
import { basename, dirname, extname, join } from 'node:path';
import { readTextFile } from '../../../config/files.ts';
import { isMapping } from '../../../config/shape.ts';
import { MOST_YAML_BYTES, parseYaml, type YamlFile, type YamlPath } from '../../../config/yaml.ts';
import { messageOf } from '../../../model/errors.ts';
import { type Refusal, refusal } from '../entry.ts';
import { MAX_INCLUDE_DEPTH, MAX_INCLUDED_FILES } from '../limits.ts';
import { fault, type Place } from '../source.ts';
import { AnsibleInventory, type Group, matters, setVariable, type Variables } from './ansible-inventory.ts';

export const VAULT = /^\s*\$ANSIBLE_VAULT/;

/** In the order in which Ansible looks. It reads only the first that is there. */
const EXTENSIONS = ['', '.yml', '.yaml', '.json'];

/** A SkyPilot pool has `hosts` too, as a list. */
export function isYamlInventory({ value }: YamlFile): boolean {
  if (!isMapping(value) || 'ssh_config' in value) return false;
  return Object.entries(value).some(([name, group]) =>
    Object.entries(isMapping(group) ? group : {}).some(([key, section]) =>
      /^hosts$/i.test(key)
        ? isMapping(section) || (name === 'all' && !Array.isArray(section))
        : /^children$/i.test(key),
    ),
  );
}

/** `skipped` is what Ansible passes over with a warning. */
export function parseYamlInventory(yaml: YamlFile): { inventory: AnsibleInventory; skipped: Refusal[] } {
  const inventory = new AnsibleInventory(yaml.file);
  const skipped: Refusal[] = [];

  function readGroup(name: string, written: unknown, path: YamlPath): Group {
    const group = inventory.group(name);
    for (const [key, section] of entriesAt(yaml, written, path, `the group ${name}`)) {
      const at = [...path, key];
      // A lone name may stand for a mapping of it.
      const named = () => entriesAt(yaml, typeof section === 'string' ? { [section]: null } : section, at, key);
      switch (key.toLowerCase()) {
        case 'vars':
          readVariables(yaml, section, at, group.variables);
          break;
        case 'children':
          for (const [child, its] of named()) readGroup(child, its, [...at, child]).parents.add(group);
          break;
        case 'hosts':
          for (const [pattern, stated] of named()) {
            const variables = readVariables(yaml, stated, [...at, pattern], new Map());
            inventory.addHosts(pattern, group, variables, placeAt(yaml, [...at, pattern]));
          }
          break;
        default: {
          const reason = 'a group holds only hosts, children and vars. Move it under one of them.';
          skipped.push(refusal(`${key.replace(/[\s=:].*/s, '')} of the group ${name}`, placeAt(yaml, at), reason));
        }
      }
    }
    return group;
  }

  for (const [name, group] of entriesAt(yaml, yaml.value, [], 'the inventory')) readGroup(name, group, [name]);
  return { inventory, skipped };
}

function entriesAt(yaml: YamlFile, value: unknown, path: YamlPath, what: string): [string, unknown][] {
  if (value === null || isMapping(value)) return Object.entries(value ?? {});
  throw fault(
    placeAt(yaml, path),
    `${what} must be a mapping. Write "name:" or "name: value" on each line, with no dash.`,
  );
}

function readVariables(yaml: YamlFile, written: unknown, path: YamlPath, variables: Variables): Variables {
  for (const [key, value] of entriesAt(yaml, written, path, 'a set of variables')) {
    if (!matters(key)) continue;
    const place = placeAt(yaml, [...path, key]);
    if (value !== null && typeof value !== 'string')
      throw fault(place, `${key} is a list or a mapping. Write one value.`);
    setVariable(variables, key, { value: value?.trim() ?? '', place });
  }
  return variables;
}

/** Finding a line takes a search, so it waits until a message needs one. */
function placeAt(yaml: YamlFile, path: YamlPath): Place {
  return {
    file: yaml.file,
    get line() {
      return yaml.lineOf(path);
    },
  };
}

/** What `group_vars` or `host_vars` holds for one name. */
export interface FiledVariables {
  variables: Variables;
  /** A file that may set any variable, but that only Ansible can open. */
  encrypted?: string;
}

/** The folder of this name beside an inventory. */
export async function variableFolder(
  inventoryFile: string,
  kind: 'group_vars' | 'host_vars',
): Promise<(name: string) => Promise<FiledVariables>> {
  const folder = join(dirname(inventoryFile), kind);
  const present = new Set((await typeOf(folder)) === 'folder' ? await namesIn(folder) : []);

  return async (name) => {
    const filed: FiledVariables = { variables: new Map() };
    const path = EXTENSIONS.map((extension) => name + extension).find((each) => present.has(each));
    for (const file of path === undefined ? [] : await filesAt(join(folder, path))) {
      const text = await readTextFile(file, MOST_YAML_BYTES);
      if (!VAULT.test(text)) {
        const yaml = parseYaml(text, file, { lenient: true });
        const isEmpty = Array.isArray(yaml.value) && yaml.value.length === 0;
        // A place keeps its whole document in memory, and there may be a file for every host.
        for (const [key, { value, place }] of readVariables(yaml, isEmpty ? null : yaml.value, [], new Map())) {
          filed.variables.set(key, { value, place: { ...place } });
        }
        // By Ansible's convention, a folder's vault only feeds the templates beside it, and those are refused.
      } else if (dirname(file) === folder || !/vault/i.test(basename(file))) filed.encrypted ??= file;
    }
    return filed;
  };
}

/** The file itself, or those in and below a folder, in order of name, without hidden ones and backups. */
async function filesAt(path: string, found: string[] = [], depth = 0): Promise<string[]> {
  const type = await typeOf(path);
  if (type === 'file') found.push(path);
  if (depth > MAX_INCLUDE_DEPTH || found.length > MAX_INCLUDED_FILES) {
    const limits = `${MAX_INCLUDE_DEPTH} folders deep, or among over ${MAX_INCLUDED_FILES} files`;
    throw fault({ file: path }, `it lies over ${limits}. Look for a link that leads in a circle.`);
  }
  if (type !== 'folder' || (depth > 0 && extname(path) !== '')) return found;
  for (const name of (await namesIn(path)).sort()) {
    if (!/^\.|~$/.test(name) && EXTENSIONS.includes(extname(name))) await filesAt(join(path, name), found, depth + 1);
  }
  return found;
}

function unreadable(file: string, error: unknown): never {
  throw fault({ file }, `it cannot be read (${messageOf(error)}). Check its permissions.`);
}

const namesIn = (folder: string) => readdir(folder).catch((error: unknown) => unreadable(folder, error));

/** Nothing for a link that leads nowhere. */
async function typeOf(path: string): Promise<'folder' | 'file' | undefined> {
  try {
    return (await stat(path)).isDirectory() ? 'folder' : 'file';
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ENOENT' ? undefined : unreadable(path, error);
  }
}
