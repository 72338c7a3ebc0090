import { resolve } from 'node:path';
import { Command, CommanderError } from 'commander';
import { type Config, loadConfig } from '../../shared/config/load.ts';
import { messageOf, UsageError } from '../../shared/model/errors.ts';
import { printable } from '../../shared/model/text.ts';
import { providerDefinitions } from '../../shared/providers/registry.ts';
import { type Folders, foldersIn } from './osls.ts';

export const say = (text: string) => process.stdout.write(`${text}\n`);
export const warn = (text: string) => process.stderr.write(`warning: ${printable(text)}\n`);

/** One of the npm scripts, with the CLI's exit statuses. */
export async function script(name: string, work: (config: Config, folders: Folders) => Promise<void>): Promise<void> {
  try {
    const { config, out } = new Command(`npm run ${name} --`)
      .option('-c, --config <file>', 'the config', process.env['LASTCALL_CONFIG'] ?? 'lastcall.yml')
      .option('--out <folder>', 'where .build and .serverless go', '.')
      .exitOverride()
      .parse()
      .opts<{ config: string; out: string }>();
    await work(await loadConfig(config, providerDefinitions), foldersIn(resolve(out)));
  } catch (error) {
    if (error instanceof CommanderError) {
      process.exitCode = error.exitCode === 0 ? 0 : 2;
      return;
    }
    process.stderr.write(`error: ${messageOf(error)}\n`);
    process.exitCode = error instanceof UsageError ? 2 : 1;
  }
}
