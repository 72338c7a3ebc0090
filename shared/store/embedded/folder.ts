import { chmod, mkdir, open, readdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf, UsageError } from '../../model/errors.ts';

const HOME = 'store';

/** What lies in a state folder. All of it is in one private subfolder, since the user may name a folder in other use. */
export function layout(folder: string) {
  const home = join(folder, HOME);
  return {
    folder,
    home,
    data: join(home, 'data'),
    lock: join(home, 'lock'),
    pid: join(home, 'pid'),
    socket: join(home, 'socket'),
    draftSocket: join(home, 'socket.new'),
  };
}

export type Layout = ReturnType<typeof layout>;

export async function prepareFolder({ folder, home }: Layout): Promise<void> {
  await mkdir(home, { recursive: true, mode: 0o700 });
  // The server asks for no credentials, so these permissions are all that keeps other users out.
  await chmod(home, 0o700);
  const isOurs = (await readdir(folder)).every((name) => name === HOME || name === '.gitignore');
  await writeFile(join(isOurs ? folder : home, '.gitignore'), '*\n', { flag: 'wx' }).catch(except('EEXIST'));
}

/** dynalite leaves LevelDB's log in the page cache. A log that has gone meanwhile was replaced by a synced file. */
export async function syncToDisk({ data }: Layout): Promise<void> {
  const logs = (await readdir(data)).filter((name) => name.endsWith('.log'));
  for (const name of [...logs, '.']) {
    const file = await open(join(data, name)).catch(except('ENOENT'));
    try {
      await file?.sync();
    } finally {
      await file?.close();
    }
  }
}

export function unusableFolder({ folder }: Layout, error: unknown): UsageError {
  return new UsageError(
    `store.path ${folder} cannot be used: ${messageOf(causeOf(error) ?? error)}. Name a folder on a local disk that you own and can write to.`,
  );
}

/** For `catch`: passes over an error with one of these codes, and throws any other. */
export function except(...codes: unknown[]) {
  return (error: unknown): undefined => {
    if (!codes.includes(codeOf(error))) throw error;
  };
}

export function codeOf(error: unknown): unknown {
  return typeof error === 'object' && error !== null && 'code' in error ? error.code : undefined;
}

/** LevelDB's own message lies in the cause. */
export function causeOf(error: unknown): unknown {
  return typeof error === 'object' && error !== null && 'cause' in error ? error.cause : undefined;
}
