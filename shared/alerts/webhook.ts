import { unescape } from 'node:querystring';
import { z } from 'zod';
import type { Deadline } from '../model/deadline.ts';
import type { Secrets } from '../model/secrets.ts';
import type { Json } from '../model/target.ts';
import { type Duration, formatDuration, type Instant, MINUTE, SECOND } from '../model/time.ts';
import { PassingFailure, retrying } from './retry.ts';
import { LONGEST_SINK_CALL, type Sink } from './sink.ts';
import { webhookFormat } from './webhook-formats.ts';

/** A wrong header must not silence a long-running process for good. */
const LONGEST_RETRY_AFTER = 15 * MINUTE;
const NETWORK_FIX = 'Check the URL and the network path; in a VPC, a webhook needs NAT.';

export function webhookSink(reference: string, secrets: Secrets): Sink {
  let notBefore: Instant = -Infinity;

  async function locate(deadline: Deadline) {
    const text = (await secrets.reveal(reference, deadline)).trim();
    if (!/^https?:\/\//i.test(text) || !URL.canParse(text)) {
      throw new Error('its value is not a URL. Store one that starts with https://.');
    }
    return webhookFormat(new URL(text));
  }

  async function attempt(url: URL, body: Json, deadline: Deadline): Promise<void> {
    const wait = notBefore - deadline.clock.now();
    if (wait > 0) {
      if (wait >= deadline.remaining) throw new Error(`it is rate limited for another ${formatDuration(wait)}.`);
      await deadline.sleep(wait);
    }
    const { ok, status, headers } = await request(url, { method: 'POST', body }, deadline.atMost(LONGEST_SINK_CALL));
    if (ok) return;
    if (status === 429 || status === 408 || status >= 500) {
      const now = deadline.clock.now();
      notBefore = Math.max(notBefore, now + retryAfter(headers.get('retry-after'), now));
      throw new PassingFailure(`it answered HTTP ${status}.`);
    }
    throw refusal(status);
  }

  return {
    async open(deadline) {
      const { format, url } = await locate(deadline);
      return { ...format, post: (alert) => retrying(deadline, () => attempt(url, format.body(alert), deadline)) };
    },
    async check(deadline) {
      const { format, url } = await locate(deadline);
      const { name, trial } = format;
      // Unlike a GET, OPTIONS is answered by most servers for a path that takes only a POST.
      const { status } = await request(url, trial ?? { method: 'OPTIONS' }, deadline);
      if (status === trial?.valid) return { state: 'ok', message: `${name} knows this URL` };
      if (trial) throw refusal(status);
      if (status !== 404 && status !== 410) {
        return { state: 'ok', message: `its server answers, and it will get a ${name} body` };
      }
      const message = `it answered HTTP ${status} to an OPTIONS request, so the URL may be wrong`;
      return { state: 'warning', message, fix: 'Run "lastcall doctor --send-test", which tells for certain.' };
    },
  };
}

function refusal(status: number): Error {
  const isRedirect = status >= 300 && status < 400;
  const fix = isRedirect ? 'Redirects are not followed: use the final URL.' : 'Check that the URL is still valid.';
  return new Error(`it answered HTTP ${status}. ${fix}`);
}

function request(
  withLogin: URL,
  { method, body }: { method: string; body?: Json },
  deadline: Deadline,
): Promise<Response> {
  const url = new URL(withLogin);
  const headers = new Headers({ 'content-type': 'application/json', 'user-agent': 'lastcall' });
  if (url.username || url.password) {
    const login = `${unescape(url.username)}:${unescape(url.password)}`;
    headers.set('authorization', `Basic ${Buffer.from(login).toString('base64')}`);
    url.username = url.password = '';
  }
  return deadline.run('the request', async () => {
    // A redirect would turn the POST into a GET, whose 200 would pass for delivery.
    const options = { method, headers, body: JSON.stringify(body), redirect: 'manual' } as const;
    const response = await fetch(url, { ...options, signal: deadline.signal }).catch((error: unknown) => {
      throw unreachable(error, deadline);
    });
    await response.body?.cancel().catch(() => undefined);
    return response;
  });
}

const coded = z.object({ code: z.string() });
const networkError = z.union([coded, z.object({ cause: coded }).transform(({ cause }) => cause)]);

/** Keeps only the error's code, since its message can quote the URL. */
function unreachable(error: unknown, deadline: Deadline): Error {
  if (deadline.signal.aborted) return new Error(`it did not answer in time. ${NETWORK_FIX}`);
  const code = networkError.safeParse(error).data?.code ?? 'network error';
  return new PassingFailure(`it could not be reached (${code}). ${NETWORK_FIX}`);
}

/** Seconds, or an HTTP date. */
function retryAfter(header: string | null, now: Instant): Duration {
  const wait = /^[\d.]+$/.test(header ?? '') ? Number(header) * SECOND : Date.parse(header ?? '') - now;
  return Math.min(wait || 0, LONGEST_RETRY_AFTER);
}
