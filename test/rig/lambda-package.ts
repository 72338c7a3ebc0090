// The packaging scripts, run as npm runs them, and what they leave behind.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { stringify } from 'yaml';
import { planStack } from '../../infra/stack/plan.ts';
import { loadConfig } from '../../shared/config/load.ts';
import { providerDefinitions } from '../../shared/providers/registry.ts';
import { scratchFolder } from './scratch.ts';

/** A folder holding this config, given as an object or as text, beside any other files. */
export const projectWith = (config, files = {}) =>
  scratchFolder({ 'lastcall.yml': typeof config === 'string' ? config : stringify(config), ...files });

export const planOf = async (config, files) =>
  planStack(await loadConfig(join(projectWith(config, files), 'lastcall.yml'), providerDefinitions));

/** `npm run NAME` on a project. `wrapper` is a command that is given the command line. */
export async function runScript(name, project, { env = process.env, wrapper = [] } = {}) {
  const [program, ...args] = [...wrapper, 'npm', 'run', '--silent', name, '--', '--out', project];
  const child = spawn(program, args, {
    cwd: new URL('../..', import.meta.url),
    env: { ...env, LASTCALL_CONFIG: join(project, 'lastcall.yml'), npm_config_update_notifier: 'false' },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const [stdout, stderr, [status]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  return { status, stdout, stderr };
}

export const packagedFile = (project, name) => join(project, '.serverless', name);

export const templateOf = (project, name = 'cloudformation-template-update-stack.json') =>
  JSON.parse(readFileSync(packagedFile(project, name), 'utf8'));

/** A function's zip, unpacked into a folder with no node_modules above it. */
export function unpack(project, kind) {
  const folder = scratchFolder();
  execFileSync('unzip', ['-q', packagedFile(project, `${kind}.zip`), '-d', folder]);
  return folder;
}
