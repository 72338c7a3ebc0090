import { readFile, stat } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { messageOf, UsageError } from '../model/errors.ts';
import { SSM_PREFIX } from '../model/secrets.ts';

/** An absolute path: `~` is the home folder, and a relative path starts at `folder`. */
export function resolvePath(path: string, folder: string): string {
  return /^~(\/|$)/.test(path) ? join(homedir(), path.slice(1)) : resolve(folder, path);
}

/** As `resolvePath`, but `ssm:/name` stays as it is. */
export function resolveKeyPath(path: string, folder: string): string {
  return path.startsWith(SSM_PREFIX) ? path : resolvePath(path, folder);
}

/** A user's UTF-8 file, without its byte-order mark. Any failure is a `UsageError`. */
export async function readTextFile(file: string, mostBytes: number): Promise<string> {
  const refuse = (error: unknown) => {
    throw new UsageError(`${file} cannot be read (${messageOf(error)}). Check the path and its permissions.`);
  };
  const stats = await stat(file).catch(refuse);
  if (!stats.isFile()) throw new UsageError(`${file} is not a regular file. Give the path of one.`);
  if (stats.size > mostBytes) throw new UsageError(`${file} is over the limit of ${mostBytes} bytes. Split it.`);
  const text = new TextDecoder().decode(await readFile(file).catch(refuse));
  if (text.includes('\0')) throw new UsageError(`${file} is UTF-16 or binary. Save it as UTF-8.`);
  return text;
}
