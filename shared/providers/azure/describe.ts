// Reading machines. Their power states, addresses and disks are resources of their own.
import pLimit from 'p-limit';
import { entryIn } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import type { Selection, Vm, VmCloud } from '../vm/cloud.ts';
import { askingEach, everyPage } from '../vm/parts.ts';
import { fitsFilters } from '../vm/selection.ts';
import { explain, tagValue } from '../vm/vm.ts';
import {
  type AzureVm,
  cardSchema,
  diskSchema,
  type Machine,
  machineSchema,
  pathOf,
  publicIpSchema,
  scaleSetOf,
  stateOf,
  toVm,
  traitsOf,
} from './machine.ts';
import { READ_MACHINES } from './permissions.ts';
import { CALLS_AT_ONCE, COMPUTE, type Forgo, isWithheld, type Read, type ResourceManager } from './resource-manager.ts';

/** Up to this many machines, asking for each one's parts takes fewer calls than listing them. */
const FEW = 2;

const NETWORK = { 'api-version': '2025-03-01' };
const SCALE_SET_NETWORK = { 'api-version': '2018-10-01' };
const WITH_STATE = { ...COMPUTE, $expand: 'instanceView' };

/** A kind of resource. `path` is that of all of them, below a subscription's providers. */
const MACHINES = {
  what: 'reading machines',
  path: 'Microsoft.Compute/virtualMachines',
  query: COMPUTE,
  reply: machineSchema,
};
const STATES = { ...MACHINES, what: 'reading power states', query: { ...COMPUTE, statusOnly: true } };
const SCALE_SETS = { ...MACHINES, what: 'reading scale sets', path: 'Microsoft.Compute/virtualMachineScaleSets' };
const CARDS = {
  what: 'reading network interfaces',
  path: 'Microsoft.Network/networkInterfaces',
  query: NETWORK,
  reply: cardSchema,
};
const PUBLIC_IPS = {
  what: 'reading public addresses',
  path: 'Microsoft.Network/publicIPAddresses',
  query: NETWORK,
  reply: publicIpSchema,
};
export const DISKS = {
  what: 'reading disks',
  path: 'Microsoft.Compute/disks',
  query: { 'api-version': '2025-01-02' },
  reply: diskSchema,
};

const allOf = <Item>(arm: ResourceManager, kind: Read<Item>) => ({
  ...kind,
  path: `${arm.root}/providers/${kind.path}`,
});

function unlessWithheld(error: unknown): undefined {
  if (!isWithheld(error)) throw error;
}

interface Reading {
  selection: Selection;
  fault: VmCloud['fault'];
  forgo: Forgo;
}

/** Finds resources by id. With `inBulk`, it lists each kind once, and asks singly only for what a list lacks. */
function createFinder(arm: ResourceManager, inBulk: boolean, { fault, forgo, selection }: Reading) {
  const lists = new Map<string, Promise<Map<string, unknown>>>();

  async function listed<Item extends { id: string }>(read: Read<Item>, id: string, deadline: Deadline) {
    const byId = async () => new Map((await arm.all(read, deadline)).map((item) => [item.id, item]));
    return (await entryIn(lists, read.path, byId)).get(id) as Item | undefined;
  }

  async function part<Item extends { id: string }>(kind: Read<Item>, written: string, deadline: Deadline) {
    const id = written.toLowerCase();
    const scaleSet = scaleSetOf(id);
    if (scaleSet) {
      const inSet = { ...kind, path: scaleSet + kind.path.replace(/^[^/]*/, ''), query: SCALE_SET_NETWORK };
      return listed(inSet, id, deadline);
    }
    const inList = inBulk ? await listed(allOf(arm, kind), id, deadline).catch(unlessWithheld) : undefined;
    return inList ?? arm.get({ ...kind, path: id }, deadline);
  }

  async function state(machine: Machine, deadline: Deadline) {
    if (machine.properties.instanceView) return stateOf(machine);
    const known = stateOf((await listed(allOf(arm, STATES), machine.id, deadline).catch(unlessWithheld)) ?? machine);
    // Azure's advice for a missing power state is to ask again.
    return known ?? stateOf((await arm.get({ ...STATES, path: machine.id, query: WITH_STATE }, deadline)) ?? machine);
  }

  return async function complete(subscription: string, machine: Machine, deadline: Deadline): Promise<AzureVm> {
    const parts = async <Item extends { id: string }>(kind: Read<Item>, ids: (string | undefined)[]) =>
      (await Promise.all(ids.flatMap((id) => (id ? part(kind, id, deadline) : [])))).flatMap((one) => one ?? []);
    const { networkProfile, storageProfile: { osDisk } = {} } = machine.properties;
    const hasOwnDisk = !osDisk?.diffDiskSettings && !scaleSetOf(machine.id);
    let unread: string | undefined;
    const noAddress = (error: unknown) => {
      if (!isWithheld(error)) throw error;
      unread = explain({ fault }, error);
      return undefined;
    };
    const [power, cards, [disk] = []] = await Promise.all([
      state(machine, deadline),
      parts(CARDS, networkProfile?.networkInterfaces.map(({ id }) => id) ?? []).catch(noAddress),
      parts(DISKS, hasOwnDisk ? [osDisk?.managedDisk?.id] : []).catch(forgo('Azure machines are aged by their uptime')),
    ]);
    const links = (cards ?? []).flatMap(({ properties }) => properties.ipConfigurations);
    const publicIps = await parts(
      PUBLIC_IPS,
      links.map(({ properties }) => properties.publicIPAddress?.id),
    ).catch(selection.address === 'private' ? forgo("Azure's public addresses are left out of costs") : noAddress);
    return toVm(subscription, machine, {
      state: power,
      cards: cards ?? [],
      publicIps: publicIps ?? [],
      osDisk: disk,
      unread,
    });
  };
}

type Wanted = (traits: Pick<Vm, 'type' | 'tags'>) => boolean;
type Finder = ReturnType<typeof createFinder>;

export function createReads(
  clientFor: (subscription: string) => ResourceManager,
  reading: Reading,
): Pick<VmCloud<AzureVm>, 'list' | 'tagged' | 'describe'> {
  const { selection, fault, forgo } = reading;
  /** Azure itself has the call, so an endpoint that lacks it hides nothing that a permission would show. */
  const unlessUnserved = (cost: string) => (error: unknown) => {
    if (isWithheld(error) && error.status === 403) throw error;
    forgo(cost)(error);
  };
  /** By subscription, for the later pages of a listing. */
  const finders = new Map<string, Finder>();

  /** The list of machines leaves out those of uniform scale sets, such as AKS makes. They have their set's tags and size. */
  async function scaleSetMembers(arm: ResourceManager, wanted: Wanted, deadline: Deadline): Promise<Machine[]> {
    const sets =
      (await arm.all(allOf(arm, SCALE_SETS), deadline).catch(unlessUnserved('Uniform scale sets are not watched'))) ??
      [];
    const uniform = sets.filter((set) => set.properties.orchestrationMode !== 'Flexible' && wanted(traitsOf(set)));
    const membersOf = ({ id }: Machine) =>
      arm.all({ ...MACHINES, path: `${id}/virtualMachines`, query: WITH_STATE }, deadline);
    return (await pLimit(CALLS_AT_ONCE).map(uniform, membersOf)).flat();
  }

  async function readPage(
    subscription: string,
    link: string | undefined,
    wanted: Wanted,
    complete: Finder,
    deadline: Deadline,
  ) {
    const arm = clientFor(subscription);
    const { items, nextToken } = await arm.page(allOf(arm, MACHINES), link, deadline);
    // Azure lists only what the caller may read, and says nothing of the rest.
    if (!link && !nextToken && items.length === 0)
      await arm
        .demand(READ_MACHINES, deadline)
        .catch(unlessUnserved('Azure lists no machine, which may be for want of a role'));
    const problems = new Set<string>();
    const noting = (what: string) => (error: unknown) => {
      problems.add(`${what} could not be read: ${explain({ fault }, error).replace(/\.$/, '')}`);
      return [];
    };
    const members = nextToken ? [] : await scaleSetMembers(arm, wanted, deadline).catch(noting('scale sets'));
    const vms = await pLimit(CALLS_AT_ONCE).map(
      [...items, ...members].filter((machine) => wanted(traitsOf(machine))),
      (machine) => complete(subscription, machine, deadline).catch(noting('some machines')),
    );
    return { vms: vms.flat(), unreadable: [...problems], nextToken };
  }

  return {
    async list(subscription, link, deadline) {
      const complete = (link && finders.get(subscription)) || createFinder(clientFor(subscription), true, reading);
      finders.set(subscription, complete);
      const page = await readPage(subscription, link, (traits) => fitsFilters(selection, traits), complete, deadline);
      const unread = page.vms.find(({ parts }) => parts.unread)?.parts.unread;
      if (unread) page.unreadable.push(`some addresses could not be read: ${unread.replace(/\.$/, '')}`);
      return page;
    },

    tagged(subscription, { key, value }, deadline) {
      const complete = createFinder(clientFor(subscription), true, reading);
      const wanted: Wanted = ({ tags }) => tagValue(tags, key) !== undefined && (value ?? tags[key]) === tags[key];
      return everyPage((link) => readPage(subscription, link, wanted, complete, deadline));
    },

    // A list can lag, so each machine itself is always asked for.
    describe(subscription, ids, deadline) {
      const arm = clientFor(subscription);
      const complete = createFinder(arm, ids.length > FEW, reading);
      return askingEach({ fault }, CALLS_AT_ONCE, async (ref) => {
        const machine = await arm.get({ ...MACHINES, path: pathOf(ref), query: WITH_STATE }, deadline);
        const vm = machine && (await complete(subscription, machine, deadline));
        if (vm && !vm.parts.state) throw new Error('Azure gives no power state for it');
        return vm;
      })(subscription, ids, deadline);
    },
  };
}
