import { readFile, stat } from 'node:fs/promises';
import { entryIn } from '../model/collections.ts';

export class TooLarge extends Error {}

/** Gives up, and ends the stream, as soon as it passes the limit. */
export async function readBytes(stream: AsyncIterable<Uint8Array>, limitBytes: number): Promise<Buffer> {
  const parts: Uint8Array[] = [];
  let size = 0;
  for await (const part of stream) {
    size += part.length;
    if (size > limitBytes) throw new TooLarge(`it is over the limit of ${limitBytes / 2 ** 20} MiB`);
    parts.push(part);
  }
  return Buffer.concat(parts);
}

export async function readText(stream: AsyncIterable<Uint8Array>, limitBytes: number): Promise<string> {
  return (await readBytes(stream, limitBytes)).toString();
}

const PROBLEMS: Record<string, string> = {
  ENOENT: 'does not exist; correct the path',
  EACCES: 'may not be read by this user; correct its owner or mode',
};

const reading = new Map<string, Promise<string>>();

/** An error's message goes after the file's name. Those who ask while the file is being read share that read. */
export function readTextFile(path: string, maxBytes: number): Promise<string> {
  const id = `${maxBytes} ${path}`;
  return entryIn(reading, id, () => readRegularFile(path, maxBytes).finally(() => reading.delete(id)));
}

/** Refuses pipes and devices, whose reads can hang. */
async function readRegularFile(path: string, maxBytes: number): Promise<string> {
  const explain = (error: unknown) => {
    const { code = 'unknown error' } = error as NodeJS.ErrnoException;
    throw new Error(PROBLEMS[code] ?? `could not be read (${code})`);
  };
  const file = await stat(path).catch(explain);
  if (!file.isFile()) throw new Error('is not a regular file; correct the path');
  if (file.size > maxBytes) throw new Error(`is larger than ${maxBytes / 1024} KiB; correct the path`);
  return readFile(path, 'utf8').catch(explain);
}
