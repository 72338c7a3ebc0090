// Lambda Cloud as a `VmCloud`.
import { z } from 'zod';
import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import type { Secrets } from '../../model/secrets.ts';
import { digest } from '../../model/text.ts';
import { MINUTE, SECOND } from '../../model/time.ts';
import { ApiError, createJsonApi } from '../../transport/json-api.ts';
import type { Opening } from '../definition.ts';
import type { VmCloud } from '../vm/cloud.ts';
import { everyPage } from '../vm/parts.ts';
import { openVms } from '../vm/provider.ts';
import { KEY_FIX, NoKey, readKey } from './api-key.ts';
import { instanceSchema, type LambdaVm, toVm } from './instance.ts';
import { accountOf, KEY, type LambdaCloudConfig, selectionOf } from './schema.ts';

const LISTING = 'GET /instances';
const LARGEST_PAGE = 100;

const pageSchema = z.object({ data: z.array(instanceSchema), page_token: z.string().nullish() });

const refusal = z
  .object({ error: z.object({ code: z.string(), message: z.string(), suggestion: z.string().nullish() }) })
  .transform(({ error }) => ({ code: error.code, message: `${error.message} ${error.suggestion ?? ''}` }));

function fixFor(error: unknown): string | undefined {
  const status = error instanceof ApiError ? error.status : undefined;
  if (error instanceof NoKey || status === 401) return KEY_FIX;
  return status === 403
    ? "Check in Lambda Cloud's console that the account is active, and that the key may do this."
    : undefined;
}

function lambdaCloud(config: LambdaCloudConfig, secrets: Secrets): VmCloud<LambdaVm, LambdaCloudConfig> {
  const token = async (deadline: Deadline) => (await readKey(config, secrets, deadline)).key;
  const api = createJsonApi({ endpoint: config.endpoint, token, spacing: SECOND, refusal });
  const viewer = async (deadline: Deadline) => digest(await token(deadline)).slice(0, 8);

  async function readPage(query: { page_size?: number; page_token?: string }, deadline: Deadline) {
    const seenBy = await viewer(deadline);
    const { body } = await api.call({ what: LISTING, path: '/instances', query, reply: pageSchema }, deadline);
    const vms = body.data.map((instance) => ({ ...toVm(instance, accountOf(config)), seenBy }));
    return { vms, nextToken: body.page_token || undefined };
  }

  /** Asked for no page, it gives them all at once. */
  const readAll = async (deadline: Deadline) =>
    (await everyPage((page_token) => readPage({ page_token }, deadline))).vms;

  let underway: Promise<LambdaVm[]> | undefined;

  /** At one request a second, a batch is checked in time only if its targets share the read that is under way. */
  function everyInstance(deadline: Deadline): Promise<LambdaVm[]> {
    return deadline.run(LISTING, () => (underway ??= readAll(deadline).finally(() => (underway = undefined))));
  }

  return {
    key: KEY,
    selectionOf,
    words: {
      vendor: 'Lambda Cloud',
      service: 'Lambda Cloud',
      listing: LISTING,
      filters: 'names, regions, instanceTypes and tags',
    },
    spelling: { prefix: 'lastcall:' },
    readsLag: MINUTE,
    viewer,

    list: (_region, token, deadline) => readPage({ page_size: LARGEST_PAGE, page_token: token }, deadline),
    tagged: async (_region, _tag, deadline) => ({ vms: await everyInstance(deadline) }),
    describe: async (_region, _ids, deadline) =>
      new Map((await everyInstance(deadline)).map((vm) => [vm.id, { value: vm }])),
    async witnesses(_region, _ids, deadline) {
      const unwell = (await everyInstance(deadline)).filter(({ isUnhealthy }) => isUnhealthy);
      return new Map(unwell.map(({ id }) => [id, { value: 'Lambda Cloud says that it is unhealthy' }]));
    },

    // One id a call, since one that is gone fails the whole call.
    async terminate({ id }, deadline) {
      const request = {
        what: 'the call to terminate it',
        method: 'POST',
        path: '/instance-operations/terminate',
      } as const;
      try {
        await api.call({ ...request, body: { instance_ids: [id] }, reply: z.object({ data: z.object({}) }) }, deadline);
        return { state: 'called' };
      } catch (error) {
        if (!(error instanceof ApiError) || error.code !== 'global/object-does-not-exist') throw error;
        return { state: 'called', note: 'Lambda Cloud no longer knows it' };
      }
    },
    unsticking: () => "If it stays so, ask Lambda's support whether it still bills.",

    priceKey: ({ billing: { cents } }) => cents && `${KEY}:${cents}`,
    price: ({ billing: { cents } }) =>
      Promise.resolve({ hourly: Number(cents) / 100, source: "Lambda Cloud's listing" }),

    identify: async (deadline) => `the API key in ${(await readKey(config, secrets, deadline)).source}`,
    // Terminating has no dry run.
    trials: [],
    fault: (error) => ({ message: messageOf(error).replace(/\.?\s*$/, '.'), fix: fixFor(error) }),
  };
}

export const openLambdaCloud = (...[config, context, peers]: Opening<LambdaCloudConfig>) =>
  openVms(lambdaCloud(config, context.secrets), config, context, peers);
