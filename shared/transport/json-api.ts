// A client for a cloud's JSON API.
import type { z } from 'zod';
import type { Deadline } from '../model/deadline.ts';
import { networkCode } from '../model/secrets.ts';
import { printable } from '../model/text.ts';
import { type Duration, formatDuration, type Instant, SECOND } from '../model/time.ts';
import { parseJson, quote, retryAfter } from './http.ts';
import { readText, TooLarge } from './read-limited.ts';
import { retrying } from './repeating.ts';

const LONGEST_CALL = 20 * SECOND;
const LARGEST_REPLY = 32 * 1024 * 1024;
const LONGEST_QUOTE = 500;
const ATTEMPTS = 3;
const FIRST_PAUSE = SECOND / 4;

/** Its message holds no credential. With no `status`, nothing answered. */
export class ApiError extends Error {
  override readonly name = 'ApiError';
  readonly status: number | undefined;
  /** The vendor's own word for the cause. */
  readonly code: string | undefined;
  readonly throttled: boolean;

  constructor(message: string, facts: { status?: number; code?: string; throttled?: boolean } = {}) {
    super(message);
    this.status = facts.status;
    this.code = facts.code;
    this.throttled = facts.throttled ?? false;
  }
}

interface JsonApiSettings {
  endpoint: string;
  /** The bearer token, unless the API is public. It is asked for at each request. */
  token?(deadline: Deadline): Promise<string>;
  headers?(): Record<string, string>;
  /** The least time between two requests. */
  spacing?: Duration;
  /** The body of a refusal. `throttled` is for a vendor that does not always say so with 429. */
  refusal: z.ZodType<{ code?: string; message?: string; throttled?: boolean }>;
}

export interface ApiRequest<Reply> {
  /** The call's name, for messages. */
  what: string;
  method?: 'GET' | 'POST' | 'DELETE';
  /** Below the endpoint, starting with `/`; or a link from a reply. */
  path: string;
  query?: Record<string, string | number | boolean | undefined>;
  body?: unknown;
  /** An empty body is `undefined`. */
  reply: z.ZodType<Reply>;
}

/** A link to another origin, as a proxy passes on, is followed at the endpoint, so that the token goes nowhere else. */
function urlOf(endpoint: string, { path, query = {} }: ApiRequest<unknown>): URL {
  const base = new URL(endpoint);
  const link = new URL(path, base);
  const isWhole = URL.canParse(path) && link.origin === base.origin;
  const url = new URL(`${isWhole ? base.origin : endpoint.replace(/\/+$/, '')}${link.pathname}${link.search}`);
  for (const [key, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(key, String(value));
  return url;
}

export function createJsonApi(settings: JsonApiSettings) {
  const { endpoint, spacing = 0 } = settings;
  let nextTurn: Instant = -Infinity;
  let throttledUntil: Instant = -Infinity;

  async function awaitTurn(what: string, deadline: Deadline): Promise<void> {
    const now = deadline.clock.now();
    const turn = Math.max(now, nextTurn, throttledUntil);
    if (turn > now && turn >= deadline.at) {
      throw new ApiError(`${what} is rate limited for another ${formatDuration(turn - now)}`, { throttled: true });
    }
    nextTurn = turn + spacing;
    if (turn > now) await deadline.sleep(turn - now);
    // Another call may have been throttled meanwhile.
    if (throttledUntil > turn) await awaitTurn(what, deadline);
  }

  async function exchange(request: ApiRequest<unknown>, token: string | undefined, signal: AbortSignal) {
    const { what, method = 'GET', body } = request;
    const headers = {
      ...settings.headers?.(),
      ...(body !== undefined && { 'content-type': 'application/json' }),
      accept: 'application/json',
      ...(token !== undefined && { authorization: `Bearer ${token}` }),
      'user-agent': 'lastcall',
    };
    try {
      const options = { method, headers, body: JSON.stringify(body), redirect: 'manual', signal } as const;
      const response = await fetch(urlOf(endpoint, request), options);
      const text = response.body ? await readText(response.body, LARGEST_REPLY) : '';
      // What is not JSON, such as a proxy's sign-in page, stays text, which fits no reply.
      return { response, body: text === '' ? undefined : (parseJson(text) ?? text) };
    } catch (error) {
      if (error instanceof TooLarge)
        throw new Error(`the reply to ${what} was not read: ${error.message}`, { cause: error });
      throw new ApiError(`${what} got no answer from ${new URL(endpoint).host} (${networkCode(error)})`);
    }
  }

  async function attempt<Reply>(request: ApiRequest<Reply>, deadline: Deadline) {
    const { what } = request;
    await awaitTurn(what, deadline);
    const by = deadline.atMost(LONGEST_CALL);
    const token = await by.run(`signing in for ${what}`, async () => settings.token?.(by));
    // Not the deadline's own signal, whose timer would outlive every call that succeeds.
    const call = new AbortController();
    const { response, body } = await by
      .run(what, () => exchange(request, token, call.signal))
      .finally(() => call.abort());
    const { ok, status, headers } = response;
    if (ok) {
      const reply = request.reply.safeParse(body);
      if (reply.success) return { status, headers, body: reply.data };
      const place = printable(reply.error.issues[0]?.path.join('.') ?? '');
      throw new ApiError(`the reply to ${what} cannot be read${place && ` at ${place}`}`, { status });
    }
    const now = deadline.clock.now();
    throttledUntil = Math.max(throttledUntil, now + retryAfter(headers, now));
    const { code, message = '', throttled = false } = settings.refusal.safeParse(body).data ?? {};
    const said = quote(token ? message.replaceAll(token, '…') : message, LONGEST_QUOTE);
    const facts = { status, code, throttled: throttled || status === 429 };
    throw new ApiError(`${what} was answered with HTTP ${status}${said && `: ${said}`}`, facts);
  }

  return {
    /** Follows no redirect. A throttled call is made again, and so is a read that met a passing fault. */
    call<Reply>(request: ApiRequest<Reply>, deadline: Deadline) {
      const isRead = (request.method ?? 'GET') === 'GET';
      function pauseAfter(error: unknown, tries: number): Duration | undefined {
        const pause = FIRST_PAUSE * tries ** 2 * (1 + Math.random());
        if (!(error instanceof ApiError) || tries === ATTEMPTS || pause >= deadline.remaining) return undefined;
        if (!error.throttled) return isRead && (error.status ?? 500) >= 500 ? pause : undefined;
        // All calls wait this one out, for their turn.
        throttledUntil = Math.max(throttledUntil, deadline.clock.now() + pause);
        return 0;
      }
      return retrying(deadline, () => attempt(request, deadline), pauseAfter);
    },
  };
}
