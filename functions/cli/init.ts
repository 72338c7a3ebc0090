import { resolve } from 'node:path';
import { init } from '../../shared/compose/init.ts';
import type { Invocation } from './options.ts';
import { print } from './print.ts';

/** The build puts it beside this code. */
const SCHEMA = new URL('./lastcall.schema.json', import.meta.url);

export const initCommand = async (files: string[], invocation: Invocation): Promise<number> =>
  print(await init(resolve(invocation.config), files, SCHEMA), invocation);
