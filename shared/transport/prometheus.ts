import { z } from 'zod';
import type { Deadline } from '../model/deadline.ts';
import { messageOf } from '../model/errors.ts';
import { networkCode, type Secrets } from '../model/secrets.ts';
import { type Duration, type Instant, SECOND } from '../model/time.ts';
import { parseJson, quote, takeLogin } from './http.ts';
import { readText, TooLarge } from './read-limited.ts';

const LARGEST_ANSWER = 64 * 2 ** 20;

/** Its message holds no secret. */
export class PrometheusError extends Error {
  /** A few words with no name or number in them, by which alerts group targets. */
  readonly summary: string;

  constructor(summary: string, detail: string) {
    super(`${summary}: ${detail}`);
    this.summary = summary;
  }
}

export interface Steps {
  from: Instant;
  to: Instant;
  step: Duration;
}

export interface Series {
  labels: Record<string, string | undefined>;
  /** One for each step, and NaN where there is none. */
  values: Float64Array;
}

/** Not `z.tuple`, which is too slow for the million that an answer can hold. */
const points = z.custom<[number, string][]>((value) => Array.isArray(value) && value.every(Array.isArray));

const answerSchema = z.union([
  z.object({ status: z.literal('error'), error: z.string() }),
  z.object({
    status: z.literal('success'),
    data: z.object({ result: z.array(z.object({ metric: z.record(z.string(), z.string()), values: points })) }),
  }),
]);

/** Each may be `ssm:/name`. */
interface PrometheusAccess {
  url: string;
  token?: string;
  secrets: Secrets;
}

async function requestTo({ url: reference, token = '', secrets }: PrometheusAccess, deadline: Deadline) {
  const [written, bearer] = await Promise.all(
    [reference, token].map(async (each) => (await secrets.reveal(each, deadline)).trim()),
  );
  const url = URL.parse(written ?? '');
  if (!url?.protocol.startsWith('http')) throw new Error('it is not an http:// or https:// URL');
  const login = takeLogin(url);
  const authorization = bearer ? `Bearer ${bearer}` : login;
  url.pathname = `${url.pathname.replace(/\/+$/, '')}/api/v1/query_range`;
  return { url, headers: authorization ? { authorization } : undefined };
}

/** `what` names the query in a message. Settles by the deadline, and fails with a `PrometheusError`. */
export async function queryRange(
  access: PrometheusAccess,
  { what, query }: { what: string; query: string },
  { from, to, step }: Steps,
  deadline: Deadline,
): Promise<Series[]> {
  const { url, headers } = await requestTo(access, deadline).catch((error: unknown) => {
    throw new PrometheusError('the address or token of Prometheus cannot be read', messageOf(error));
  });
  const seconds = (time: number) => String(time / SECOND);
  const body = new URLSearchParams({ query, start: seconds(from), end: seconds(to), step: seconds(step) });
  async function ask() {
    const response = await fetch(url, { method: 'POST', headers, body, redirect: 'manual', signal: deadline.signal });
    const text = response.body ? await readText(response.body as AsyncIterable<Buffer>, LARGEST_ANSWER) : '';
    return { status: response.status, answer: answerSchema.safeParse(parseJson(text)).data };
  }
  const { status, answer } = await deadline.run('the query', ask).catch((error: unknown) => {
    if (error instanceof TooLarge) {
      const fix = 'Shorten the interval, or select fewer pods or series.';
      throw new PrometheusError("Prometheus's answer is too large", `for ${what}, ${error.message}. ${fix}`);
    }
    const why = deadline.expired ? 'timed out' : networkCode(error);
    const fix = 'Check workloads.prometheus, and the network path to it.';
    throw new PrometheusError('Prometheus did not answer', `${url.host} (${why}). ${fix}`);
  });

  if (status === 401 || status === 403) {
    const fix = 'Check workloads.prometheusToken, or the login in workloads.prometheus.';
    throw new PrometheusError('Prometheus rejected the credentials', `${url.host} answered HTTP ${status}. ${fix}`);
  }
  if (!answer) {
    const fix = 'Set workloads.prometheus to the address that /api/v1/query_range lies under.';
    throw new PrometheusError('Prometheus gave no data', `${url.host} answered HTTP ${status}. ${fix}`);
  }
  if (answer.status === 'error') throw new PrometheusError(`Prometheus refused ${what}`, quote(answer.error));
  return answer.data.result.map(({ metric, values: found }) => {
    const values = new Float64Array((to - from) / step + 1).fill(NaN);
    for (const [at, value] of found) values[Math.round((at * SECOND - from) / step)] = parseFloat(value);
    return { labels: metric, values };
  });
}
