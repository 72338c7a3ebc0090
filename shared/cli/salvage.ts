// A slip elsewhere in the config must not keep anyone from pausing or holding.
import { readTextFile } from '../config/files.ts';
import { type Config, parseConfig } from '../config/load.ts';
import { isMapping } from '../config/shape.ts';
import { suggest } from '../config/suggest.ts';
import { MOST_YAML_BYTES, parseYaml } from '../config/yaml.ts';
import { uniqueBy } from '../model/collections.ts';
import { UsageError } from '../model/errors.ts';
import { providerDefinitions } from '../providers/registry.ts';

const SCOPE_NAME = /(?<![\w-])name["']?\s*:\s*["']?([A-Za-z\d][\w.-]{0,62})/g;

/**
 * The way to the store and, if they can be read, the sinks and the interval. Its scopes are bare names that list
 * nothing. Absent if the fault may lie on that way, since a pause in the wrong store stops nothing.
 */
export async function salvageConfig(file: string): Promise<Config | undefined> {
  const text = await readTextFile(file, MOST_YAML_BYTES);
  const sections = sectionsOf(text, file);
  const code = text.replace(/(^|\s)#.*/g, '$1');
  const { store, stack, deploy = {}, alerts, interval } = Object.fromEntries(sections);
  const isDoubtful = (key: string) => {
    const own = sections.filter(([each]) => suggest(each, [key]));
    if (own.length === 0) return new RegExp(`^[\\s-]*${key}\\s*:`, 'm').test(code);
    return own.length > 1 || own.some(([each, value]) => each !== key || value === undefined);
  };
  const regions = Object.entries(isMapping(deploy) ? deploy : {}).filter(([key]) => suggest(key, ['region']));
  if (stack && deploy !== null && !isMapping(deploy)) return undefined;
  if (['store', 'stack', ...(stack ? ['deploy'] : [])].some(isDoubtful)) return undefined;

  const names = [...code.matchAll(SCOPE_NAME)].flatMap(([, name]) => name ?? []);
  const scopes = uniqueBy(names.length > 0 ? names : ['unnamed'], (name) => name.toLowerCase()).map((name) => ({
    name,
    mode: 'enforce',
    hosts: { list: [] },
  }));
  const way = { scopes, store, stack, deploy: stack ? Object.fromEntries(regions) : undefined };
  return [{ alerts, interval }, { alerts }, { interval }, {}]
    .map((extras) => unlessRefused(() => parseConfig(JSON.stringify({ ...way, ...extras }), file, providerDefinitions)))
    .find(Boolean);
}

/** By top-level key. Where the file is not YAML as a whole, each is read alone, and has no value if that fails too. */
function sectionsOf(text: string, file: string): [key: string, value: unknown][] {
  const read = (part: string) => {
    const value = unlessRefused(() => parseYaml(part, file).value);
    return isMapping(value) ? Object.entries(value) : undefined;
  };
  const keyOf = (part: string) => /^["']?(\w*)/.exec(part)?.[1] ?? '';
  return read(text) ?? text.split(/^(?=["']?\w)/m).flatMap((part) => read(part) ?? [[keyOf(part), undefined]]);
}

function unlessRefused<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    if (error instanceof UsageError) return undefined;
    throw error;
  }
}
