// Whatever is measured runs in a process of its own, so that neither the servers nor tsx count toward it.
import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { cliFile, runCli } from '../rig/cli.ts';
import { scratchFolder } from '../rig/scratch.ts';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

export const workerFile = (name) => fileURLToPath(new URL(`workers/${name}`, import.meta.url));

export const execute = promisify(execFile);

/** Gives a program its job as a JSON file, and resolves to the JSON that it prints. */
export async function runWorker([program, ...args], job) {
  const home = scratchFolder();
  writeFileSync(join(home, 'job.json'), JSON.stringify(job));
  const { stdout } = await execute(program, [...args, join(home, 'job.json')], { env: { ...process.env, HOME: home } });
  return JSON.parse(stdout);
}

/** The command line of a TypeScript worker, bundled as the product is and beside it, where the probe script lies. */
export async function nodeWorker(name, nodeOptions = []) {
  const outfile = join(dirname(cliFile()), `bench-${name}.js`);
  const settings = { bundle: true, packages: 'external', platform: 'node', format: 'esm' };
  await build({ entryPoints: [workerFile(`${name}.ts`)], outfile, ...settings });
  return [process.execPath, ...nodeOptions, outfile];
}

/** What `runCli` gives, with `seconds`, and with `cpuSeconds` and `peakMiB` unless the CLI was killed. */
export async function measureCli(args, { nodeOptions = [], env, ...options }) {
  const usageFile = join(scratchFolder({ usage: '{}' }), 'usage');
  const startedAt = performance.now();
  const result = await runCli(args, {
    ...options,
    nodeOptions: [...nodeOptions, '--import', workerFile('usage.js')],
    env: { ...env, LASTCALL_BENCH_USAGE: usageFile },
  });
  const seconds = (performance.now() - startedAt) / 1000;
  return { ...result, seconds, ...JSON.parse(readFileSync(usageFile, 'utf8')) };
}
