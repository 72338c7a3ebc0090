import { cp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { build } from 'esbuild';
import { BUNDLED_CONFIG, encodeConfig } from '../../shared/lambda/contract.ts';
import type { FunctionKind } from '../../shared/transport/lambda.ts';
import { ROOT } from './folders.ts';
import type { StackPlan } from './plan.ts';

/** What CommonJS packages, such as ssh2, expect to find. */
const BANNER = `import { createRequire as createBundleRequire } from 'node:module';
const require = createBundleRequire(import.meta.url), __dirname = import.meta.dirname;`;

/** Native speed-ups that their packages do without, and the embedded store, which a stack never opens. */
const LEFT_OUT = ['*.node', 'cpu-features', 'bufferutil', 'utf-8-validate', './embedded/open.ts'];

/** Writes one function's folder. */
export async function bundle(kind: FunctionKind, { config, files }: StackPlan, folder: string): Promise<void> {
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
