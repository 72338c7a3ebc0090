import type { IncomingMessage } from 'node:http';
import { z } from 'zod';
import { Deadline } from '../../model/deadline.ts';
import { type Clock, type Duration, MINUTE, SECOND } from '../../model/time.ts';
import type { KubernetesClient, Query } from './client.ts';
import { LARGEST_REPLY, LONGEST_CALL, type Request } from './connection.ts';
import { parseJson } from '../http.ts';
import { refusal, statusOf, unreadable } from './errors.ts';
import { TooLarge } from '../read-limited.ts';

/** The server is asked to end each watch after this long, so one that outlasts it has died in silence. */
const WATCH_LASTS = 4 * MINUTE;
const SHORTEST_PAUSE = SECOND / 4;
const LONGEST_PAUSE = 30 * SECOND;

const eventSchema = z.object({
  type: z.enum(['ADDED', 'MODIFIED', 'DELETED', 'BOOKMARK', 'ERROR']),
  object: z.looseObject({
    code: z.number().optional(),
    metadata: z.looseObject({ resourceVersion: z.string().optional() }),
  }),
});

interface Watcher<T> {
  /** Everything there is: at the start, and whenever changes may have been missed. */
  listed(items: T[]): void;
  changed(item: T, deleted: boolean): void;
  /** The watch goes on after a pause. */
  failed(error: unknown): void;
}

/** `readline` would hold a line of any length. */
async function* lines(response: IncomingMessage): AsyncGenerator<string> {
  let rest = '';
  for await (const text of response.setEncoding('utf8') as AsyncIterable<string>) {
    const complete = (rest + text).split('\n');
    rest = complete.pop() ?? '';
    if (rest.length > LARGEST_REPLY) throw new TooLarge('one watch event is over the limit on a reply');
    yield* complete.filter(Boolean);
  }
}

function pause(clock: Clock, duration: Duration, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const cancel = clock.after(signal.aborted ? 0 : duration, end);
    function end() {
      cancel();
      signal.removeEventListener('abort', end);
      resolve();
    }
    signal.addEventListener('abort', end);
  });
}

/** Lists and then watches, through disconnects, expired versions and server errors, until the signal fires. */
export async function watchResource<T>(
  client: KubernetesClient,
  { query, item, clock, signal }: { query: Query; item: z.ZodType<T>; clock: Clock; signal: AbortSignal },
  watcher: Watcher<T>,
): Promise<void> {
  let version: string | undefined;
  let failures = 0;

  async function follow(request: Request, response: IncomingMessage): Promise<void> {
    const call = client.connection.call(request);
    for await (const line of lines(response)) {
      const event = eventSchema.safeParse(parseJson(line)).data;
      if (event?.type === 'ERROR') throw refusal(call, event.object.code ?? 500, JSON.stringify(event.object));
      if (event?.type !== 'BOOKMARK') {
        const parsed = item.safeParse(event?.object);
        if (!parsed.success) {
          // Going on from the same version would only meet the same event.
          version = undefined;
          throw unreadable(call, z.prettifyError(parsed.error));
        }
        watcher.changed(parsed.data, event?.type === 'DELETED');
      }
      version = event?.object.metadata.resourceVersion ?? version;
      failures = 0;
    }
  }

  async function round(ended: AbortSignal, deadline: Deadline): Promise<void> {
    if (version === undefined) {
      const listing = await client.snapshot(query, item, deadline);
      ended.throwIfAborted();
      watcher.listed(listing.items);
      version = listing.resourceVersion;
    }
    const request: Request = {
      verb: 'watch',
      ref: query,
      query: [
        ['watch', 'true'],
        ['allowWatchBookmarks', 'true'],
        ['labelSelector', query.labelSelector],
        ['resourceVersion', version],
        ['timeoutSeconds', String(Math.max(1, Math.floor((deadline.remaining - LONGEST_CALL) / SECOND)))],
      ],
    };
    await client.connection.stream(request, deadline, ended, (response) => follow(request, response));
  }

  // A listing ends by its deadline only, which a caller that has stopped should not have to wait for.
  let stop: () => void;
  const onAbort = () => stop();
  signal.addEventListener('abort', onAbort);
  while (!signal.aborted) {
    const ended = new AbortController();
    const deadline = Deadline.after(clock, WATCH_LASTS + LONGEST_CALL);
    const cancel = clock.after(deadline.remaining, () => ended.abort());
    try {
      await new Promise<void>((resolve, reject) => {
        stop = resolve;
        round(ended.signal, deadline).then(resolve, reject);
      });
      failures = 0;
    } catch (error) {
      failures++;
      if (statusOf(error) === 410) version = undefined;
      else watcher.failed(error);
    } finally {
      cancel();
      ended.abort();
    }
    await pause(clock, Math.min(LONGEST_PAUSE, SHORTEST_PAUSE * 2 ** failures), signal);
  }
  signal.removeEventListener('abort', onAbort);
}
