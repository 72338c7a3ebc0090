// Compute Engine as a `VmCloud`. A project is its region.
import { z } from 'zod';
import type { Deadline } from '../../model/deadline.ts';
import type { Secrets } from '../../model/secrets.ts';
import { MINUTE, SECOND } from '../../model/time.ts';
import { ApiError, type ApiRequest } from '../../transport/json-api.ts';
import type { Opening } from '../definition.ts';
import type { Sent, Trial, VmCloud, VmRef } from '../vm/cloud.ts';
import { openVms } from '../vm/provider.ts';
import { explain } from '../vm/vm.ts';
import { createReads } from './describe.ts';
import { fault, openGoogle, unlessMissing } from './google.ts';
import { type GceVm, pathOf, spelling, zonePath } from './instance.ts';
import { createPrices, priceKey, readSkus } from './price.ts';
import { type GceConfig, KEY } from './schema.ts';

/** One that is `DONE` may have failed. */
const operationSchema = z.object({
  name: z.string().regex(/^[\w-]+$/),
  status: z.string(),
  error: z.object({ errors: z.array(z.object({ code: z.string(), message: z.string().default('') })) }).optional(),
});

function failureOf({ error }: z.output<typeof operationSchema>): ApiError | undefined {
  const { code = 'it failed', message = '' } = error?.errors[0] ?? {};
  return error && new ApiError(`${code}: ${message}`, { code });
}

function gceCloud(config: GceConfig, secrets: Secrets): VmCloud<GceVm, GceConfig> {
  const google = openGoogle(config, secrets);
  const { compute, login } = google;
  const { get, reads } = createReads(google, config);
  const prices = createPrices(google, config.endpoint);

  const readOperation = async (path: string, deadline: Deadline) =>
    (await compute.call({ what: 'compute.zoneOperations.get', path, reply: operationSchema }, deadline)).body;

  /** Resolves to the operation's path. */
  async function begin(verb: string, vm: VmRef, deadline: Deadline, query?: ApiRequest<unknown>['query']) {
    const [method, path] =
      verb === 'delete' ? (['DELETE', pathOf(vm)] as const) : (['POST', `${pathOf(vm)}/${verb}`] as const);
    const request = { what: `compute.instances.${verb}`, method, path, query, reply: operationSchema };
    const { body } = await compute.call(request, deadline);
    const failure = failureOf(body);
    if (failure) throw failure;
    return `${zonePath(vm)}/operations/${body.name}`;
  }

  async function sent(call: Promise<string>): Promise<Sent> {
    const operation = await call.catch(unlessMissing);
    return operation ? { state: 'called', operation } : { state: 'called', note: 'Compute Engine no longer knows it' };
  }

  const tried = (name: string, neededFor: Trial['neededFor'], run: Trial['run']): Trial => ({
    name,
    on: 'instance',
    neededFor,
    run,
  });
  const allowed = (verb: string, neededFor?: Trial['neededFor']) =>
    tried(`compute.instances.${verb}`, neededFor, async (vm, deadline) => {
      const body = { permissions: [`compute.instances.${verb}`] };
      const reply = z.object({ permissions: z.array(z.string()).default([]) });
      const request = { method: 'POST', path: `${pathOf(vm)}/testIamPermissions`, body, reply } as const;
      const held = await compute.call({ what: 'compute.instances.testIamPermissions', ...request }, deadline);
      if (held.body.permissions.length === 0) throw new ApiError('it is not allowed', { status: 403 });
    });
  const withVm =
    <Value>(use: (vm: GceVm, deadline: Deadline) => Promise<Value>) =>
    async (ref: VmRef, deadline: Deadline) => {
      const vm = await get(ref, deadline);
      return vm && use(vm, deadline);
    };

  return {
    key: KEY,
    selectionOf: ({ projects, labels, machineTypes, address }) => ({
      regions: projects,
      tags: labels,
      instanceTypes: machineTypes,
      address,
    }),
    words: {
      vendor: 'Google',
      service: 'Compute Engine',
      listing: 'compute.instances.list',
      filters: 'labels and machineTypes',
    },
    spelling,
    // An instance is asked for by itself, in its own zone.
    readsLag: 0,
    // A project may make some hundreds of such calls a minute in a region, and its other tools share them.
    pace: { burst: 25, pause: SECOND / 4 },
    ...reads,
    // With a local SSD the call is refused unless it says what becomes of it.
    stop: (vm, deadline) => sent(begin('stop', vm, deadline, { discardLocalSsd: true })),
    start: async (vm, deadline) => ({ operation: await begin('start', vm, deadline) }),
    terminate: (vm, deadline) => sent(begin('delete', vm, deadline)),
    async follow(path, deadline) {
      const operation = await readOperation(path, deadline);
      const failure = failureOf(operation);
      return { done: operation.status === 'DONE', failure: failure && explain({ fault }, failure) };
    },
    priceKey,
    longestPriceLookup: MINUTE / 2,
    price: prices.running,
    stoppedPrice: prices.stopped,
    identify: (deadline) => login.token(deadline).then(() => login.identity()),
    trials: [
      allowed('get'),
      allowed('getSerialPortOutput'),
      allowed('stop', 'stop'),
      allowed('start', 'stop'),
      allowed('delete', 'terminate'),
      tried('compute.zoneOperations.get', 'stop', (vm, by) =>
        readOperation(`${zonePath(vm)}/operations/none`, by).catch(unlessMissing),
      ),
      tried(
        'compute.machineTypes.get',
        'prices',
        withVm((vm, by) => prices.readShape(zonePath(vm), vm.type, by)),
      ),
      tried('compute.disks.get', 'prices', withVm(prices.usageOfDisks)),
      { ...tried('Cloud Billing API', 'prices', (_vm, by) => readSkus(google, { pageSize: 1 }, by)), on: 'scope' },
    ],
    fault,
  };
}

export const openGce = (...[config, context, peers]: Opening<GceConfig>) =>
  openVms(gceCloud(config, context.secrets), config, context, peers);
