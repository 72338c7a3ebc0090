// `init` and `rbac`: the commands that write what a config needs before its first sweep.
import { resolve } from 'node:path';
import { stringify } from 'yaml';
import { init } from '../compose/init.ts';
import { rbacFor } from '../compose/rbac.ts';
import { EXIT, type Invocation } from './invocation.ts';
import { print } from './output.ts';
import { readConfig } from './session.ts';
import { writeLine } from './streams.ts';

/** The build puts it beside this code. */
const SCHEMA = new URL('./lastcall.schema.json', import.meta.url);

export const initCommand = async (
  { files = [], logIn }: { files?: string[]; logIn?: boolean },
  invocation: Invocation,
) => print(await init(resolve(invocation.config), files, SCHEMA, logIn), invocation);

export async function rbacCommand({ scope }: { scope?: string }, invocation: Invocation): Promise<number> {
  const items = await rbacFor(await readConfig(invocation), scope);
  // kubectl reads YAML 1.1, in which a namespace called `no` is a boolean.
  const asYaml = () => items.map((item) => stringify(item, { version: '1.1' })).join('---\n');
  writeLine(
    process.stdout,
    invocation.json ? JSON.stringify({ apiVersion: 'v1', kind: 'List', items }) : asYaml().trimEnd(),
  );
  return EXIT.done;
}
