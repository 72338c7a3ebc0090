import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFile, cp, mkdir, rm, writeFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';
import { BUNDLED_CONFIG, encodeConfig } from '../../shared/lambda/contract.ts';
import type { FunctionKind } from '../../shared/transport/lambda.ts';
import { derive, forOsls } from './derived.ts';
import { assumedRoleTemplates } from './iam.ts';
import type { StackPlan } from './plan.ts';
import { FUNCTIONS } from './template.ts';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

export interface Folders {
  /** Where osls runs. */
  build: string;
  /** The template and the zipped bundles. */
  output: string;
}

export const foldersIn = (parent: string): Folders => ({
  build: join(parent, '.build'),
  output: join(parent, '.serverless'),
});

/** What CommonJS packages, such as ssh2, expect to find. */
const BANNER = `import { createRequire as createBundleRequire } from 'node:module';
const require = createBundleRequire(import.meta.url), __dirname = import.meta.dirname;`;

/** Native speed-ups that their packages do without, and the embedded store, which a stack never opens. */
const LEFT_OUT = ['*.node', 'cpu-features', 'bufferutil', 'utf-8-validate', './embedded/open.ts'];

/** Writes one function's folder. */
async function bundle(kind: FunctionKind, { config, files }: StackPlan, folder: string): Promise<void> {
  await build({
    absWorkingDir: ROOT,
    entryPoints: { index: `functions/${kind}.ts` },
    outdir: folder,
    bundle: true,
    // Each provider and SDK stays in a chunk of its own, loaded only by a config that uses it.
    splitting: true,
    minify: true,
    keepNames: true,
    platform: 'node',
    format: 'esm',
    target: 'node20',
    mainFields: ['module', 'main'],
    external: LEFT_OUT,
    banner: { js: BANNER },
    logLevel: 'error',
  });
  await cp(join(ROOT, 'shared/machines/probe/script'), join(folder, 'script'), { recursive: true });
  const written = { ...files, [BUNDLED_CONFIG]: encodeConfig(config), 'package.json': '{ "type": "module" }\n' };
  await Promise.all(Object.entries(written).map(([name, text]) => writeFile(join(folder, name), text)));
}

const OSLS = createRequire(import.meta.url).resolve('osls/bin/serverless.js');

/** Where osls leaves its package, within the folder that it runs in. */
export const OSLS_PACKAGE = '.serverless';

/** osls 4 has neither telemetry nor notifications. These keep it so, should a release bring them back. */
const QUIET = { SLS_TELEMETRY_DISABLED: '1', SLS_NOTIFICATIONS_MODE: 'off' };

export async function osls(args: string[], { build }: Folders): Promise<void> {
  const env = { ...process.env, ...QUIET };
  const child = spawn(process.execPath, [OSLS, ...args], { cwd: build, env, stdio: ['ignore', 'inherit', 'inherit'] });
  await once(child, 'close');
  if (child.exitCode !== 0) throw new Error(`osls ${args[0] ?? ''} failed. Its own message is above.`);
}

/** A fresh folder for osls to run in. */
export async function prepareService(derived: object, { build }: Folders): Promise<void> {
  await rm(build, { recursive: true, force: true });
  await mkdir(build, { recursive: true });
  await copyFile(join(ROOT, 'serverless.yml'), join(build, 'serverless.yml'));
  await writeFile(join(build, 'derived.json'), forOsls(derived));
}

/** Needs no network and no credentials. Resolves to the files of the templates for assumed roles. */
export async function packageStack(plan: StackPlan, folders: Folders, { createTable = true } = {}): Promise<string[]> {
  const derived = derive(plan, { createTable });
  const roles = Object.entries(assumedRoleTemplates(plan.config, plan.name));
  await rm(folders.output, { recursive: true, force: true });
  await prepareService(derived, folders);
  await Promise.all(FUNCTIONS.map((kind) => bundle(kind, plan, join(folders.build, kind))));
  await osls(['package'], folders);
  await cp(join(folders.build, OSLS_PACKAGE), folders.output, { recursive: true });
  return Promise.all(
    roles.map(async ([name, template]) => {
      const file = join(folders.output, name);
      await writeFile(file, `${JSON.stringify(template, undefined, 2)}\n`);
      return file;
    }),
  );
}
