// What the clients of HTTP APIs share.
import { unescape } from 'node:querystring';
import { printable } from '../model/text.ts';
import { type Duration, type Instant, MINUTE, SECOND } from '../model/time.ts';

/** A wrong header must not silence a long-running process for good. */
const LONGEST_RETRY_AFTER = 15 * MINUTE;

/** Seconds, or an HTTP date. */
export function retryAfter(headers: Headers, now: Instant): Duration {
  const header = headers.get('retry-after') ?? '';
  const wait = /^[\d.]+$/.test(header) ? Number(header) * SECOND : Date.parse(header) - now;
  return Math.min(wait || 0, LONGEST_RETRY_AFTER);
}

/** A server's own words, for a message. */
export const quote = (text: string, longest = 300): string => printable(text).trim().slice(0, longest);

/** Takes any login out of the URL, where `fetch` refuses one, and gives it as an `authorization` header. */
export function takeLogin(url: URL): string | undefined {
  const login = `${url.username}:${url.password}`;
  url.username = url.password = '';
  return login === ':' ? undefined : `Basic ${Buffer.from(unescape(login)).toString('base64')}`;
}

export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export async function allPages<Page extends { nextToken?: string | null }>(
  read: (token: string | undefined) => Promise<Page>,
): Promise<Page[]> {
  const pages = [await read(undefined)];
  for (let token; (token = pages.at(-1)?.nextToken);) pages.push(await read(token));
  return pages;
}
