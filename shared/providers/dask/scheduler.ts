import { once } from 'node:events';
import { Agent, type IncomingMessage, request } from 'node:http';
import { posix } from 'node:path';
import type { Duplex } from 'node:stream';
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { z } from 'zod';
import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import { type Instant, SECOND } from '../../model/time.ts';
import type { KubernetesClient } from '../../transport/kubernetes/client.ts';
import { parseJson } from '../../transport/http.ts';
import { KubernetesError, statusOf, summaryOf } from '../../transport/kubernetes/errors.ts';
import { portForward } from '../../transport/kubernetes/pod-streams.ts';
import { readText } from '../../transport/read-limited.ts';
import type { Tunnel } from '../../transport/ssh/port.ts';
import type { Cluster } from './inventory.ts';
import { isInRunningPhase, type Pod } from './objects.ts';
import {
  type Counts,
  countsReply,
  type ListedProcess,
  needsOf,
  parseRefusals,
  parseWorkerPage,
  parseWorkerTable,
  type Snapshot,
  snapshotOf,
} from './pages.ts';

/** A scheduler runs users' code, so it may say anything. Its longest page takes about 1 KiB a worker. */
export const LARGEST_PAGE = 32 * 1024 * 1024;

const ignore = () => undefined;
/** An agent calls these on each socket that it keeps. */
const TCP_ONLY = { ref: ignore, unref: ignore, setKeepAlive: ignore, setTimeout: ignore };

/** Keeps its port-forwards open between requests: opening one would widen the gap between a check and a retirement. */
export class TunnelAgent extends Agent {
  readonly #open: () => Promise<Duplex>;

  constructor(tunnel: Tunnel, deadline: Deadline) {
    super({ keepAlive: true });
    this.#open = () => tunnel.open(deadline);
  }

  override createConnection(_options: unknown, done: (error: Error | null, stream: Duplex) => void): undefined {
    this.#open().then(
      (stream) => done(stream.errored, Object.assign(stream, TCP_ONLY)),
      done as (error: unknown) => void,
    );
  }

  /** A GET, or with a body a POST. Follows no redirect. */
  send(path: string, body: object | undefined, deadline: Deadline): Promise<{ status: number; text: string }> {
    return deadline.run('the request', async () => {
      const outgoing = request({ agent: this, path, method: body ? 'POST' : 'GET', signal: deadline.signal });
      // An error after the headers also reaches the reader of the body, who reports it.
      outgoing.on('error', ignore);
      const [response] = (await once(outgoing.end(body && JSON.stringify(body)), 'response')) as [IncomingMessage];
      return { status: response.statusCode ?? 0, text: await readText(response, LARGEST_PAGE) };
    });
  }
}

/** The default routes, which the variable replaces, and the API. */
const SCHEDULER_ROUTES = ['api', 'prometheus', 'info', 'json'].map((name) => `scheduler.${name}`);
const ROUTES = [...SCHEDULER_ROUTES, 'health', 'proxy', 'statics'];
const ROUTES_SETTING = `{ name: DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES, value: '${JSON.stringify(ROUTES.map((route) => `distributed.http.${route}`))}' }`;

const DASHBOARD = { name: 'http-dashboard', port: 8787 };
const LONGEST_READ = 10 * SECOND;
const MOST_TABLES = 5;
const PAGES_AT_ONCE = 4;
const NO_ANSWER = 'scheduler does not answer';

export class SchedulerError extends KubernetesError {}

const json =
  <T>(schema: z.ZodType<T>) =>
  (text: string) =>
    schema.safeParse(parseJson(text)).data;

/** One cluster's scheduler, over HTTP through a port-forward. Every method fails with a `SchedulerError`. */
export class Scheduler {
  readonly #name: string;
  readonly #prefix: string;
  readonly #agent: TunnelAgent;

  constructor(client: KubernetesClient, cluster: Cluster, deadline: Deadline) {
    this.#name = `the scheduler of ${cluster.namespace}/${cluster.name}`;
    const pods = cluster.scheduler.pods.filter(isInRunningPhase);
    const [pod] = pods;
    if (!pod || pods.length > 1)
      throw new SchedulerError(NO_ANSWER, `${this.#name} has ${pods.length} running pods, not 1`);
    this.#prefix = prefixOf(pod);
    this.#agent = new TunnelAgent(portForward(client, pod.metadata, portOf(cluster, pod)), deadline);
  }

  async snapshot(deadline: Deadline): Promise<Snapshot> {
    const counts = await this.#counts(deadline);
    return snapshotOf(counts, await this.#processes(deadline));
  }

  /**
   * For the check before a retirement. Tasks that arrive while the long table is drawn and sent are not in it, so the
   * short counts are read again after it, and the table is trusted if they have not moved. On a cluster that never
   * holds still, the table is the last thing read.
   */
  async steadySnapshot(deadline: Deadline): Promise<Snapshot> {
    let counts = await this.#counts(deadline);
    for (let attempt = 1; ; attempt++) {
      const processes = await this.#processes(deadline);
      if (attempt === MOST_TABLES) return snapshotOf(counts, processes);
      const before = counts;
      counts = await this.#counts(deadline);
      if (isDeepStrictEqual(before, counts)) return snapshotOf(counts, processes);
    }
  }

  async idleSince(deadline: Deadline): Promise<Instant | undefined> {
    const reply = json(z.object({ idle_since: z.number().nullable() }));
    const { idle_since: seconds } = await this.#get('/api/v1/check_idle', reply, deadline);
    return seconds === null ? undefined : Math.round(seconds * SECOND);
  }

  async workers(deadline: Deadline): Promise<{ address: string }[]> {
    const reply = json(z.object({ workers: z.array(z.object({ address: z.string() })) }));
    return (await this.#get('/api/v1/get_workers', reply, deadline)).workers;
  }

  /** By address, why the running work needs a worker. Takes a page for each, so ask only while the cluster works. */
  async needs(processes: ListedProcess[], leaving: string[], deadline: Deadline): Promise<Map<string, string>> {
    const limit = pLimit(PAGES_AT_ONCE);
    const surveyed = await limit
      .map(processes, async ({ address, tasks }) => {
        try {
          const page = await this.#get(`/info/worker/${encodeURIComponent(address)}.html`, parseWorkerPage, deadline);
          return [{ address, tasks, ...page }];
        } catch (error) {
          const hasLeft = !(await this.workers(deadline)).some((worker) => worker.address === address);
          if (hasLeft) return [];
          throw error;
        }
      })
      .finally(() => limit.clearQueue());
    return needsOf(surveyed.flat(), leaving);
  }

  refusals(deadline: Deadline): Promise<string[]> {
    return this.#get('/info/main/logs.html', parseRefusals, deadline);
  }

  /**
   * Settles once each worker's results are moved or it is refused. Ignores running tasks. Neither the reply nor a
   * failure shows who is gone, so list them afterwards.
   */
  async retire(workers: string[], deadline: Deadline): Promise<void> {
    if (workers.length > 0) await this.#send('/api/v1/retire_workers', { workers }, deadline);
  }

  close(): void {
    this.#agent.destroy();
  }

  #counts(deadline: Deadline): Promise<Counts> {
    return this.#get('/json/counts.json', json(countsReply), deadline);
  }

  #processes(deadline: Deadline): Promise<ListedProcess[]> {
    return this.#get('/info/main/workers.html', parseWorkerTable, deadline);
  }

  async #get<T>(path: string, parse: (text: string) => T | undefined, deadline: Deadline): Promise<T> {
    const parsed = parse(await this.#send(path, undefined, deadline.atMost(LONGEST_READ)));
    if (parsed !== undefined) return parsed;
    const message = `${this.#name} gave a reply to ${path} that cannot be read`;
    throw new SchedulerError('scheduler reply cannot be read', message);
  }

  async #send(path: string, body: object | undefined, deadline: Deadline): Promise<string> {
    const { status, text } = await this.#agent.send(this.#prefix + path, body, deadline).catch((error: unknown) => {
      const summary = statusOf(error) === 403 ? summaryOf(error) : NO_ANSWER;
      throw new SchedulerError(summary, `${this.#name} did not answer ${path}: ${messageOf(error)}`);
    });
    if (status === 200) return text;
    if (status !== 404)
      throw new SchedulerError('scheduler API fails', `${this.#name} answered ${path} with ${status}`);
    const message = `${this.#name} does not serve ${path}. Add this to the env of its container: ${ROUTES_SETTING}`;
    throw new SchedulerError('scheduler API is off', message);
  }
}

function portOf({ scheduler }: Cluster, pod: Pod): number {
  const served = scheduler.services.flatMap(({ spec }) => spec.ports).find(({ name }) => name === DASHBOARD.name);
  const target = served?.targetPort ?? DASHBOARD.name;
  if (typeof target === 'number') return target;
  const ports = pod.spec.containers.flatMap((container) => container.ports);
  return ports.find(({ name }) => name === target)?.containerPort ?? DASHBOARD.port;
}

/** `--dashboard-prefix`, as behind an ingress, moves every route. */
function prefixOf(pod: Pod): string {
  const commandLine = pod.spec.containers.flatMap(({ command, args }) => [...command, ...args]).join(' ');
  const prefix = /--dashboard-prefix[= ]['"]?([\w./~-]+)/.exec(commandLine)?.[1] ?? '';
  return posix.resolve('/', prefix).replace(/\/$/, '');
}
