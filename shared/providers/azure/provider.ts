// Azure's virtual machines as a `VmCloud`. A subscription is what one listing covers, so it stands as the region.
import { z } from 'zod';
import type { Deadline } from '../../model/deadline.ts';
import type { Block } from '../../model/target.ts';
import { printable, shellWord } from '../../model/text.ts';
import { MINUTE, SECOND } from '../../model/time.ts';
import { ApiError } from '../../transport/json-api.ts';
import type { Opening, ProviderContext } from '../definition.ts';
import { lookupFailed } from '../vm/abilities.ts';
import type { Sent, Trial, VmCloud, VmRef } from '../vm/cloud.ts';
import { askingEach } from '../vm/parts.ts';
import { openVms } from '../vm/provider.ts';
import { explain } from '../vm/vm.ts';
import { createReads } from './describe.ts';
import { type AzureVm, pathOf } from './machine.ts';
import { ACTIONS, READ_MACHINES } from './permissions.ts';
import { createPrices } from './price.ts';
import {
  CALLS_AT_ONCE,
  COMPUTE,
  createClients,
  createForgo,
  errorSchema,
  faultsOf,
  isMissing,
} from './resource-manager.ts';
import { type AzureConfig, KEY, selectionOf } from './schema.ts';
import { holderOf } from './sign-in.ts';

const LOCKS = '/providers/microsoft.authorization/locks';
const NEVER_LIFTED = 'lastcall never lifts a lock: lift it, or end the machine yourself.';

const lockSchema = z.object({
  id: z.string().toLowerCase(),
  name: z.string(),
  properties: z.object({ level: z.string() }),
});

const words = z.string().nullish();
const healthSchema = z.object({
  properties: z.object({ availabilityState: words, reasonType: words, summary: words }),
});

const operationSchema = z.object({ status: z.string().optional(), error: errorSchema.nullish() }).optional();

function azureCloud(config: AzureConfig, { secrets, log }: ProviderContext): VmCloud<AzureVm, AzureConfig> {
  const clientFor = createClients(config, secrets);
  const fault = faultsOf(config);
  const forgo = createForgo(log, fault);
  const reads = createReads(clientFor, { selection: selectionOf(config), fault, forgo });
  const { tryPrices, ...prices } = createPrices(config, clientFor);

  async function send(action: 'deallocate' | 'start' | 'delete', vm: VmRef, deadline: Deadline) {
    const [method, suffix] = action === 'delete' ? (['DELETE', ''] as const) : (['POST', `/${action}`] as const);
    const request = { what: `the call to ${action} it`, method, path: pathOf(vm) + suffix, query: COMPUTE };
    const { headers } = await clientFor(vm.region).call({ ...request, reply: z.unknown() }, deadline);
    return { operation: headers.get('azure-asyncoperation') ?? headers.get('location') ?? undefined };
  }

  async function end(action: 'deallocate' | 'delete', vm: VmRef, deadline: Deadline): Promise<Sent> {
    try {
      return { state: 'called', ...(await send(action, vm, deadline)) };
    } catch (error) {
      if (isMissing(error)) return { state: 'called', note: 'Azure no longer knows it' };
      if (!(error instanceof ApiError) || error.code !== 'ScopeLocked') throw error;
      const message = `${fault(error).message} ${NEVER_LIFTED}`;
      return { state: 'blocked', block: { code: 'termination-protection', message } };
    }
  }

  /** A lock on a subscription or a resource group holds for all that is in it. */
  async function readLocks(vm: VmRef, deadline: Deadline) {
    const arm = clientFor(vm.region);
    const read = {
      what: 'reading locks',
      path: arm.root + LOCKS,
      query: { 'api-version': '2020-05-01' },
      reply: lockSchema,
    };
    const own = `${pathOf(vm)}/`.toLowerCase();
    // Azure holds to a lock whether or not it was seen.
    const all = await arm.all(read, deadline).catch(forgo('A lock will show only when Azure refuses the call'));
    const locks = (all ?? []).filter(({ id }) => own.startsWith(`${id.split(LOCKS)[0] ?? ''}/`));
    const blockBy = (level: string): Block | undefined => {
      const name = locks.find(({ properties }) => properties.level === level)?.name;
      const message = `It is under the ${level} lock ${printable(name ?? '')}. ${NEVER_LIFTED}`;
      return name === undefined ? undefined : { code: 'termination-protection', message };
    };
    return { stop: blockBy('ReadOnly'), terminate: blockBy('CanNotDelete') };
  }

  /** `Degraded` and `Unknown` are no witness, and neither is a restart that its owner asked for. */
  async function readHealth(vm: VmRef, deadline: Deadline): Promise<string | undefined> {
    const path = `${pathOf(vm)}/providers/Microsoft.ResourceHealth/availabilityStatuses/current`;
    const read = { what: 'reading Resource Health', path, query: { 'api-version': '2022-10-01' }, reply: healthSchema };
    const { availabilityState, reasonType, summary } = (await clientFor(vm.region).call(read, deadline)).body
      .properties;
    if (availabilityState !== 'Unavailable' || /customer|user/i.test(reasonType ?? '')) return undefined;
    return `Resource Health says that it is unavailable${summary ? `: ${printable(summary)}` : ''}`;
  }

  const trialOf = ([name, , neededFor]: (typeof ACTIONS)[number]): Trial => ({
    name,
    neededFor,
    on: neededFor ? 'instance' : 'region',
    run: (where, deadline) => clientFor(where.region).demand(name, deadline, neededFor && pathOf(where)),
  });

  return {
    key: KEY,
    selectionOf,
    words: {
      vendor: 'Azure',
      service: 'Azure',
      listing: READ_MACHINES,
      filters: 'tags, resourceGroups and instanceTypes',
    },
    spelling: { prefix: 'lastcall:', key: (written) => written.toLowerCase() },
    readsLag: MINUTE,
    // A subscription allows a burst of 200 writes and then 10 a second, which its other tools share.
    pace: { burst: 100, pause: SECOND / 5 },
    ...reads,
    ...prices,

    protection: (vm, deadline) =>
      readLocks(vm, deadline).catch((error: unknown) => ({
        stop: lookupFailed('whether it is locked', explain({ fault }, error)),
      })),
    witnesses: askingEach({ fault }, CALLS_AT_ONCE, readHealth),

    stop: (vm, deadline) => end('deallocate', vm, deadline),
    start: (vm, deadline) => send('start', vm, deadline),
    terminate: (vm, deadline) => end('delete', vm, deadline),
    // The first kind of link gives a status. The second answers 202 until it is done.
    async follow(link, deadline) {
      const [, subscription = ''] = /\/subscriptions\/([^/]+)/.exec(link) ?? [];
      const request = { what: 'following the call', path: link, reply: operationSchema };
      const { status, body } = await clientFor(subscription).call(request, deadline);
      const state = body?.status ?? (status === 202 ? 'InProgress' : 'Succeeded');
      if (state !== 'Failed' && state !== 'Canceled') return { done: state === 'Succeeded' };
      return { done: true, failure: printable(body?.error?.message ?? state) };
    },
    unsticking: (vm, state) =>
      state === 'stopping'
        ? 'Azure does not bill for a machine that is deallocating. If it stays so, ask Azure Support.'
        : `If it stays so, force it, which can lose unwritten data: az vm delete --force-deletion yes --ids ${shellWord(printable(pathOf(vm)))}`,

    identify: async (deadline) => holderOf(await clientFor(config.subscriptions[0] ?? '').token(deadline)),
    trials: [
      // Past the first, which the listing has tried.
      ...ACTIONS.slice(1).map(trialOf),
      { name: 'Resource Health', on: 'instance', run: readHealth },
      { name: 'Azure retail prices', on: 'scope', neededFor: 'prices', run: (_where, deadline) => tryPrices(deadline) },
    ],
    fault,
  };
}

export const openAzure = (...[config, context, peers]: Opening<AzureConfig>) =>
  openVms(azureCloud(config, context), config, context, peers);
