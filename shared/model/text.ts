import { createHash } from 'node:crypto';
import { UsageError } from './errors.ts';

/** One word of a POSIX shell command, whatever the text holds. */
export function shellWord(text: string): string {
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

/** Users' text on one line, without the controls that would move a cursor, forge a log line or reverse the text. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]+/gu, ' ');
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

export function digest(...parts: (string | number)[]): string {
  return createHash('sha256').update(parts.join('\n')).digest('base64url').slice(0, 12);
}

/** Only letters, digits, `-` and `_`, so it can travel in a queue message or on a command line. */
export function encodeCursor(position: unknown): string {
  return Buffer.from(JSON.stringify(position)).toString('base64url');
}

export function decodeCursor<T>(cursor: string, schema: { parse(value: unknown): T }): T {
  try {
    return schema.parse(JSON.parse(Buffer.from(cursor, 'base64url').toString()));
  } catch {
    throw new UsageError('The cursor is not the "next" of an earlier answer to this command. Pass that, or none.');
  }
}

/**
 * OpenSSH's `*` and `?`, in time proportional to the product of the lengths. ssh-config's `glob` lets `?` match nothing,
 * and takes exponential time over many stars.
 */
export function fitsWildcards(pattern: string, name: string): boolean {
  let [p, n, star, resume] = [0, 0, -1, 0];
  while (n < name.length) {
    if (pattern[p] === '*') [star, resume] = [p++, n];
    else if (pattern[p] === '?' || pattern[p] === name[n]) [p, n] = [p + 1, n + 1];
    else if (star >= 0) [p, n] = [star + 1, ++resume];
    else return false;
  }
  return /^\**$/.test(pattern.slice(p));
}

/** As in OpenSSH: some pattern fits, and none that starts with `!`. */
export function fitsPatternList(patterns: string[], name: string): boolean {
  const hits = patterns.filter((each) => fitsWildcards(each.startsWith('!') ? each.slice(1) : each, name));
  return hits.length > 0 && !hits.some((each) => each.startsWith('!'));
}

/** For a host as a URL or an API spells it. No name is resolved. */
export const isLoopback = (host: string): boolean => /^(localhost|127(\.\d+){3}|::1|\[::1\])$/.test(host);
