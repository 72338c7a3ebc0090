// The CLI's commands for the stack, and what they leave behind.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, renameSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { stringify } from 'yaml';
import { planStack } from '../../infra/stack/plan.ts';
import { loadConfig } from '../../shared/config/load.ts';
import { providerDefinitions } from '../../shared/providers/registry.ts';
import { cliFile, runCli } from './cli.ts';
import { scratchFolder } from './scratch.ts';

/** A folder holding this config, given as an object or as text, beside any other files. */
export const projectWith = (config, files = {}) =>
  scratchFolder({ 'lastcall.yml': typeof config === 'string' ? config : stringify(config), ...files });

export const planOf = async (config, files) =>
  planStack(await loadConfig(join(projectWith(config, files), 'lastcall.yml'), providerDefinitions));

/** As `runCli`, in a project. The handlers are built for the first test of a run that needs them. */
export function runWithHandlers(args, project, options) {
  const zip = join(dirname(cliFile()), 'functions.zip');
  if (!existsSync(zip)) {
    const home = scratchFolder();
    const build = ['--import', './test/rig/typescript.js', 'infra/build-functions.ts', home];
    execFileSync(process.execPath, build, { cwd: new URL('../..', import.meta.url) });
    renameSync(join(home, 'dist/functions.zip'), zip);
  }
  return runCli(args, { cwd: project, ...options });
}

export const packagedFile = (project, name) => join(project, '.serverless', name);

export const templateOf = (project, name = 'cloudformation-template-update-stack.json') =>
  JSON.parse(readFileSync(packagedFile(project, name), 'utf8'));

/** The functions' zip, unpacked into a folder with no node_modules above it. */
export function unpack(project) {
  const folder = scratchFolder();
  execFileSync('unzip', ['-q', packagedFile(project, 'functions.zip'), '-d', folder]);
  return folder;
}
