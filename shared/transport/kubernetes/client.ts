import { z } from 'zod';
import { entryIn } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import { retrying } from '../repeating.ts';
import { Connection, type Request } from './connection.ts';
import { allPages, parseJson } from '../http.ts';
import { KubernetesError, statusOf, unreadable } from './errors.ts';
import type { Login } from './login.ts';
import { ALL_NAMESPACES, namespaceOf, NAMESPACES, type Ref, type Resource } from './resources.ts';

export const PAGE_SIZE = 500;
const MOST_RESTARTS = 2;
/** Our name in an object's `managedFields`. */
export const FIELD_MANAGER = 'lastcall';

export interface Query extends Ref {
  labelSelector?: string;
  fieldSelector?: string;
  limit?: number;
}

/** `conflict`: a precondition failed, and the object is as it was. `accepted` only starts a deletion. */
type WriteResult = 'accepted' | 'gone' | 'conflict';

type Named = Ref & { name: string };

const pageSchema = <T>(item: z.ZodType<T>) =>
  z.object({
    metadata: z.object({ continue: z.string().optional(), resourceVersion: z.string() }),
    items: z.array(item).nullable(),
  });

/** zod compiles a schema at its first use, which costs more than a short page does. */
const pageSchemas = new WeakMap<z.ZodType, z.ZodType>();

const pageOf = <T>(item: z.ZodType<T>) =>
  entryIn(pageSchemas, item, () => pageSchema(item)) as ReturnType<typeof pageSchema<T>>;

/** Every call settles by its deadline, and fails with a `KubernetesError` that names the cause. */
export class KubernetesClient {
  /** The cluster's identity in target ids. */
  readonly cluster: string;
  /** May be `['*']`, which a `Ref` takes for the whole cluster. */
  readonly namespaces: string[];
  readonly connection: Connection;

  constructor(login: Login, namespaces?: string[]) {
    this.cluster = login.id;
    this.namespaces = namespaces ?? [login.namespace ?? 'default'];
    this.connection = new Connection(login);
  }

  /** Undefined only when the API server itself says that there is no such object. */
  async get<T>(ref: Ref, schema: z.ZodType<T>, deadline: Deadline): Promise<T | undefined> {
    try {
      return await this.#read({ verb: 'get', ref }, schema, deadline);
    } catch (error) {
      if (statusOf(error) === 404) return undefined;
      throw error;
    }
  }

  /** Every page, or an error. A kind that the cluster does not have fails with status 404. */
  async list<T>(query: Query, item: z.ZodType<T>, deadline: Deadline): Promise<T[]> {
    return (await this.snapshot(query, item, deadline)).items;
  }

  /** As `list`, with the version that a watch goes on from. */
  async snapshot<T>(query: Query, item: z.ZodType<T>, deadline: Deadline) {
    const { labelSelector, fieldSelector, limit = PAGE_SIZE } = query;
    const readPage = async (from: string | undefined) => {
      const parameters = Object.entries({ labelSelector, fieldSelector, limit: String(limit), continue: from });
      const page = await this.#read({ verb: 'list', ref: query, query: parameters }, pageOf(item), deadline);
      return { ...page, nextToken: page.metadata.continue };
    };
    // With 410, a listing's token has expired.
    const pauseAfter = (error: unknown, tries: number) =>
      statusOf(error) === 410 && tries <= MOST_RESTARTS ? 0 : undefined;
    const pages = await retrying(deadline, () => allPages(readPage), pauseAfter);
    return {
      items: pages.flatMap(({ items }) => items ?? []),
      resourceVersion: pages.at(-1)?.metadata.resourceVersion,
    };
  }

  /**
   * A mistyped namespace lists as empty, so call this after an empty listing. It fails, with status 404, only on the API
   * server's word that there is no such namespace: a role need not be allowed to ask.
   */
  async requireNamespace(name: string, deadline: Deadline): Promise<void> {
    if (name === ALL_NAMESPACES) return;
    try {
      await this.connection.send({ verb: 'get', ref: { resource: NAMESPACES, name } }, deadline);
    } catch (error) {
      if (statusOf(error) !== 404 || !messageOf(error).includes(`namespaces "${name}" not found`)) return;
      const message = `${this.connection.login.label} has no namespace ${name}. Correct the scope's namespaces; kubectl get namespaces lists them.`;
      throw new KubernetesError('the namespace does not exist', message, 404);
    }
  }

  /** Names are reused, so the uid is required. Keeps the object's own grace period, and every finalizer. */
  delete(ref: Named, preconditions: { uid: string; resourceVersion?: string }, deadline: Deadline) {
    const body = { apiVersion: 'v1', kind: 'DeleteOptions', preconditions, propagationPolicy: 'Background' };
    return this.#write({ verb: 'delete', ref, body }, deadline);
  }

  /** A JSON merge patch. A `metadata.resourceVersion` in it is a precondition. A field that the kind lacks is an error. */
  patch(ref: Named, patch: object, deadline: Deadline) {
    const query = Object.entries({ fieldValidation: 'Strict', fieldManager: FIELD_MANAGER });
    return this.#write({ verb: 'patch', ref, query, body: patch }, deadline);
  }

  async create(ref: Ref, body: object, deadline: Deadline): Promise<void> {
    await this.connection.send({ verb: 'create', ref, body }, deadline);
  }

  /** Whether the cluster has this kind in this version. Every user may ask. */
  async serves(resource: Resource, deadline: Deadline): Promise<boolean> {
    const schema = z.object({ resources: z.array(z.object({ name: z.string() })) });
    const served = await this.get({ resource: { ...resource, plural: '' } }, schema, deadline);
    return served?.resources.some(({ name }) => name === resource.plural) ?? false;
  }

  /** Asks the API server whether we may, without doing it. */
  async may(verb: string, ref: Ref, deadline: Deadline): Promise<boolean> {
    const { resource, subresource, name } = ref;
    const namespace = namespaceOf(ref);
    const resourceAttributes = { verb, group: resource.group, resource: resource.plural, subresource, name, namespace };
    const review: Request = {
      verb: 'create',
      ref: { resource: { group: 'authorization.k8s.io', version: 'v1', plural: 'selfsubjectaccessreviews' } },
      body: { spec: { resourceAttributes } },
    };
    const { status } = await this.#read(review, z.object({ status: z.object({ allowed: z.boolean() }) }), deadline);
    return status.allowed;
  }

  /** Drops idle connections. The client stays usable. */
  close(): void {
    this.connection.close();
  }

  async #read<T>(request: Request, schema: z.ZodType<T>, deadline: Deadline): Promise<T> {
    const reply = schema.safeParse(parseJson(await this.connection.send(request, deadline)));
    if (!reply.success) throw unreadable(this.connection.call(request), z.prettifyError(reply.error));
    return reply.data;
  }

  async #write(request: Request, deadline: Deadline): Promise<WriteResult> {
    try {
      await this.connection.send(request, deadline);
      return 'accepted';
    } catch (error) {
      if (statusOf(error) === 404) return 'gone';
      if (statusOf(error) === 409) return 'conflict';
      throw error;
    }
  }
}
