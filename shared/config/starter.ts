// How `init` spells what it writes into a config.
import { homedir } from 'node:os';
import { isAbsolute, relative, sep } from 'node:path';
import { parse } from 'yaml';

/** One YAML value on one line, safe inside brackets too. */
export function yamlValue(text: string): string {
  const isPlain = /^(\w|[~.]?\/)[\w./-]*$/.test(text) && parse(text) === text;
  return isPlain ? text : JSON.stringify(text);
}

/** From the config's folder or from home where it can be, so that the config can be moved or shared. */
export function pathInConfig(file: string, configFolder: string): string {
  const within = (folder: string) => {
    const path = relative(folder, file);
    return path.split(sep)[0] === '..' || isAbsolute(path) ? undefined : path;
  };
  const [near, atHome] = [within(configFolder), within(homedir())];
  return near !== undefined ? `./${near}` : atHome !== undefined ? `~/${atHome}` : file;
}
