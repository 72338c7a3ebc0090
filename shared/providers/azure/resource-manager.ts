// Calls to Azure's Resource Manager, and what its refusals mean.
import { z } from 'zod';
import { remembered } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import type { Log } from '../../model/log.ts';
import type { Secrets } from '../../model/secrets.ts';
import { fitsWildcards } from '../../model/text.ts';
import { allPages } from '../../transport/http.ts';
import { ApiError, type ApiRequest, createJsonApi } from '../../transport/json-api.ts';
import type { VmCloud } from '../vm/cloud.ts';
import { explain } from '../vm/vm.ts';
import type { AzureConfig } from './schema.ts';
import { createSignIn, SignInError, signInFix } from './sign-in.ts';

export const COMPUTE = { 'api-version': '2025-04-01' };

/** Under the limit that a subscription's other tools share, of 25 reads a second. */
export const CALLS_AT_ONCE = 4;

export const errorSchema = z.object({ code: z.string().optional(), message: z.string().optional() });
export const refusal = z.object({ error: errorSchema }).transform(({ error }) => error);

const patterns = z.array(z.string()).default([]);
const roleSchema = z.object({ actions: patterns, notActions: patterns });

/** `reply` is that of one resource. */
export type Read<Item> = Pick<ApiRequest<Item>, 'what' | 'path' | 'query' | 'reply'>;

export const isMissing = (error: unknown): boolean =>
  error instanceof ApiError && error.status === 404 && /^(\w*Resource(Group)?)?NotFound$/.test(error.code ?? '');

/** The role lacks the permission, or the endpoint the call. Asking again would not help. */
export const isWithheld = (error: unknown): error is ApiError =>
  error instanceof ApiError && (error.status === 403 || error.status === 404);

/** For a `catch`: goes on without what is withheld, and says what that costs. */
export type Forgo = (cost: string) => (error: unknown) => undefined;

function connect(config: AzureConfig, subscription: string, secrets: Secrets) {
  const token = createSignIn(config, subscription, secrets);
  const api = createJsonApi({ endpoint: config.endpoint, token, refusal });

  async function page<Item>(read: Read<Item>, link: string | undefined, deadline: Deadline) {
    const reply = z.object({ value: z.array(read.reply), nextLink: z.string().nullish() });
    const { body } = await api.call({ ...read, ...(link && { path: link, query: {} }), reply }, deadline);
    return { items: body.value, nextToken: body.nextLink || undefined };
  }

  const all = async <Item>(read: Read<Item>, deadline: Deadline): Promise<Item[]> =>
    (await allPages((link) => page(read, link, deadline))).flatMap(({ items }) => items);

  const root = `/subscriptions/${subscription}`;

  return {
    ...api,
    root,
    token,
    page,
    all,

    /** Azure has no dry run, but says what the caller's roles allow on a subscription or a resource. */
    async demand(action: string, deadline: Deadline, on = root): Promise<void> {
      const path = `${on}/providers/Microsoft.Authorization/permissions`;
      const read = { what: 'reading permissions', path, query: { 'api-version': '2022-04-01' }, reply: roleSchema };
      const names = (some: string[]) => some.some((one) => fitsWildcards(one.toLowerCase(), action.toLowerCase()));
      if (!(await all(read, deadline)).some(({ actions, notActions }) => names(actions) && !names(notActions))) {
        throw new ApiError(`No role allows ${action}`, { status: 403 });
      }
    },

    /** Absent if there is no such resource. */
    async get<Item>(read: Read<Item>, deadline: Deadline): Promise<Item | undefined> {
      try {
        return (await api.call(read, deadline)).body;
      } catch (error) {
        if (isMissing(error)) return undefined;
        throw error;
      }
    },
  };
}

/** A client for one subscription, since each has its own rate limits, and may be in a tenant of its own. */
export type ResourceManager = ReturnType<typeof connect>;

export const createClients = (config: AzureConfig, secrets: Secrets) =>
  remembered((subscription) => connect(config, subscription, secrets));

function fixFor(config: AzureConfig, error: unknown): string | undefined {
  if (error instanceof SignInError) return signInFix(config);
  if (!(error instanceof ApiError)) return undefined;
  const code = error.code ?? '';
  if (/^(MissingSubscriptionRegistration|SubscriptionNotRegistered)$/.test(code)) {
    return 'Register it with "az provider register --namespace NAME".';
  }
  if (/^(SubscriptionNotFound|InvalidAuthenticationTokenTenant)$/.test(code)) {
    return 'Check azure.subscriptions, and that the credentials are for its tenant.';
  }
  if (/DisabledSubscription|SubscriptionDisabled/.test(code))
    return 'Reactivate it, or take it out of azure.subscriptions.';
  if (error.status === 401) return signInFix(config);
  return error.status === 403 ? 'Give lastcall a role on the subscription that allows it.' : undefined;
}

export function createForgo(log: Log, fault: VmCloud['fault']): Forgo {
  const told = new Set<string>();
  return (cost) => (error) => {
    if (!isWithheld(error)) throw error;
    if (!told.has(cost)) log.warn(`${cost}: ${explain({ fault }, error)}`);
    told.add(cost);
  };
}

export const faultsOf =
  (config: AzureConfig): VmCloud['fault'] =>
  (error) => ({ message: messageOf(error).replace(/\.?\s*$/, '.'), fix: fixFor(config, error) });
