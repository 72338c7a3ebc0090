import { once } from 'node:events';
import { type IncomingMessage, type OutgoingHttpHeaders, request as httpRequest } from 'node:http';
import { Agent, request as httpsRequest, type RequestOptions } from 'node:https';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import { isLoopback } from '../../model/text.ts';
import { type Duration, formatDuration, type Instant, MINUTE, SECOND } from '../../model/time.ts';
import { readText, TooLarge } from '../read-limited.ts';
import { type Call, KubernetesError, refusal, unanswered, unreadable } from './errors.ts';
import type { Login } from './login.ts';
import { pathOf, type Ref } from './resources.ts';

export const LARGEST_REPLY = 64 * 1024 * 1024;
export const LONGEST_CALL = 20 * SECOND;
const MOST_ATTEMPTS = 5;
/** Token files are rotated, so credentials that state no expiry are read again after this long. */
const CREDENTIALS_KEPT_FOR = MINUTE;

export interface Request {
  /** As RBAC names it. */
  verb: 'get' | 'list' | 'watch' | 'create' | 'patch' | 'delete';
  ref: Ref;
  query?: [string, string | undefined][];
  body?: object;
}

const METHODS = { get: 'GET', list: 'GET', watch: 'GET', create: 'POST', patch: 'PATCH', delete: 'DELETE' };

interface Session {
  server: string;
  options: RequestOptions;
  renewAt: Instant;
}

/** Authenticated HTTP to one API server. The library supplies TLS, proxy and auth settings; its own calls have no deadline. */
export class Connection {
  readonly login: Login;
  readonly #agent = new Agent({ keepAlive: true, maxFreeSockets: 16 });
  #session: Session | undefined;
  #renewal: Promise<Session> | undefined;

  constructor(login: Login) {
    this.login = login;
  }

  call({ verb, ref }: Request): Call {
    return { cluster: this.login.label, verb, ref };
  }

  async prepare({ ref, query = [] }: Request, deadline: Deadline): Promise<{ url: URL; options: RequestOptions }> {
    const { server, options } = await this.#currentSession(deadline);
    const url = new URL(server + pathOf(ref));
    for (const [name, value] of query) if (value) url.searchParams.append(name, value);
    return { url, options };
  }

  /** The error for a reply that is not a success. */
  async refused(request: Request, response: IncomingMessage): Promise<KubernetesError> {
    if (response.statusCode === 401) this.#session = undefined;
    const body = await readText(response, LARGEST_REPLY).catch(() => '');
    return refusal(this.call(request), response.statusCode ?? 0, body);
  }

  /** Resolves to the body of a successful reply. */
  async send(request: Request, deadline: Deadline): Promise<string> {
    const limit = deadline.atMost(LONGEST_CALL);
    return this.stream(request, limit, limit.signal, (response) => readText(response, LARGEST_REPLY));
  }

  /** The deadline bounds the login and any retries; the signal ends the exchange. */
  async stream<T>(
    request: Request,
    deadline: Deadline,
    signal: AbortSignal,
    read: (response: IncomingMessage) => Promise<T>,
  ): Promise<T> {
    const allowed = deadline.remaining;
    const { url, options } = await this.prepare(request, deadline);
    try {
      for (let attempt = 1; ; attempt++) {
        const response = await this.#exchange(request, url, { ...options, signal });
        if (response.statusCode !== undefined && response.statusCode < 300) return await read(response);
        const error = await this.refused(request, response);
        const pause = retryAfter(response);
        if (pause === undefined || pause >= deadline.remaining || attempt === MOST_ATTEMPTS) throw error;
        await deadline.sleep(pause);
      }
    } catch (error) {
      if (error instanceof KubernetesError) throw error;
      if (error instanceof TooLarge) throw unreadable(this.call(request), error.message);
      throw unanswered(this.call(request), url.origin, signal.aborted ? `waited ${formatDuration(allowed)}` : error);
    }
  }

  close(): void {
    this.#agent.destroy();
  }

  async #exchange(request: Request, url: URL, options: RequestOptions): Promise<IncomingMessage> {
    options.signal?.throwIfAborted();
    const payload = request.body ? JSON.stringify(request.body) : '';
    const outgoing = (url.protocol === 'https:' ? httpsRequest : httpRequest)(url, {
      ...options,
      method: METHODS[request.verb],
      headers: {
        ...(options.headers as OutgoingHttpHeaders),
        accept: 'application/json',
        'content-type': request.verb === 'patch' ? 'application/merge-patch+json' : 'application/json',
        'content-length': Buffer.byteLength(payload),
      },
    });
    // An abort after the headers also reaches the reader of the body, who reports it.
    outgoing.on('error', () => undefined);
    try {
      const [response] = (await once(outgoing.end(payload), 'response')) as [IncomingMessage];
      return response;
    } catch (error) {
      // A kept-alive socket goes stale while Lambda is frozen. Every write carries a precondition, so it may be repeated.
      if (outgoing.reusedSocket) return this.#exchange(request, url, options);
      throw error;
    }
  }

  async #currentSession(deadline: Deadline): Promise<Session> {
    if (this.#session && deadline.clock.now() < this.#session.renewAt) return this.#session;
    try {
      const renewal = (this.#renewal ??= this.#logIn(deadline).finally(() => (this.#renewal = undefined)));
      renewal.catch(() => undefined);
      return await deadline.run('logging in', () => renewal);
    } catch (error) {
      throw new KubernetesError('no Kubernetes credentials', `${this.login.label}: ${messageOf(error)}`);
    }
  }

  async #logIn(deadline: Deadline): Promise<Session> {
    const { cluster, user, expiresAt } = await this.login.credentials(deadline);
    const config = new KubeConfig();
    // The library takes plain HTTP, as from `kubectl proxy`, only with this flag. kubectl asks for none.
    const skipTLSVerify = cluster.skipTLSVerify || isOnLoopbackHttp(cluster.server);
    config.loadFromClusterAndUser({ ...cluster, skipTLSVerify }, user);
    const options: RequestOptions = { headers: { 'user-agent': 'lastcall' } };
    await deadline.run('the auth provider', () => config.applyToHTTPSOptions(options));
    // The library's agent keeps no connection alive, so it is used only where it adds a proxy or plain HTTP.
    if (!cluster.proxyUrl && cluster.server.startsWith('https:')) options.agent = this.#agent;
    const renewAt = expiresAt === undefined ? deadline.clock.now() + CREDENTIALS_KEPT_FOR : expiresAt - 10 * SECOND;
    this.#session = { server: cluster.server.replace(/\/+$/, ''), options, renewAt };
    return this.#session;
  }
}

function isOnLoopbackHttp(server: string): boolean {
  const { protocol, hostname } = new URL(server);
  return protocol === 'http:' && isLoopback(hostname);
}

function retryAfter({ statusCode = 0, headers }: IncomingMessage): Duration | undefined {
  const seconds = Number(headers['retry-after']);
  if (statusCode === 429) return (seconds >= 0 ? seconds : 1) * SECOND;
  return statusCode >= 500 && seconds >= 0 ? seconds * SECOND : undefined;
}
