// Azure's description of a virtual machine and its parts, and the machine that they stand for.
import { z } from 'zod';
import type { Block } from '../../model/target.ts';
import { printable, shellWord } from '../../model/text.ts';
import { cannotStop, forwards, lookupFailed } from '../vm/abilities.ts';
import type { Vm, VmRef } from '../vm/cloud.ts';
import { lastingBills } from '../vm/parts.ts';
import { RESOURCE_GROUP } from './schema.ts';

const optional = <Value extends z.ZodType>(value: Value) => value.nullish().transform((given) => given ?? undefined);
const listOf = <Item extends z.ZodType>(item: Item) => optional(z.array(item)).transform((items) => items ?? []);
const text = optional(z.string());
const instant = text.transform((written) => Date.parse(written ?? '') || undefined);
const reference = optional(z.object({ id: text }));

/** Azure gives one id in different cases from call to call. */
const resourceId = z.string().toLowerCase();

const attachedDisk = z.object({ name: text, managedDisk: reference, deleteOption: text });

/** A scale set fits it too, as far as filters go. */
export const machineSchema = z.object({
  id: resourceId,
  name: z.string(),
  location: text,
  managedBy: text,
  sku: optional(z.object({ name: text })),
  tags: optional(z.record(z.string(), text)),
  properties: z
    .object({
      vmId: text,
      timeCreated: instant,
      provisioningState: text,
      orchestrationMode: text,
      priority: text,
      licenseType: text,
      hardwareProfile: optional(z.object({ vmSize: text })),
      osProfile: optional(z.object({ adminUsername: text })),
      storageProfile: optional(
        z.object({
          osDisk: optional(attachedDisk.extend({ osType: text, diffDiskSettings: optional(z.object({})) })),
          dataDisks: listOf(attachedDisk),
        }),
      ),
      networkProfile: optional(z.object({ networkInterfaces: listOf(z.object({ id: resourceId })) })),
      virtualMachineScaleSet: reference,
      host: reference,
      hostGroup: reference,
      capacityReservation: optional(z.object({ capacityReservationGroup: reference })),
      instanceView: optional(z.object({ statuses: listOf(z.object({ code: text })) })),
    })
    .prefault({}),
});

const primary = optional(z.boolean());

export const cardSchema = z.object({
  id: resourceId,
  properties: z.object({
    primary,
    enableIPForwarding: optional(z.boolean()),
    ipConfigurations: listOf(
      z.object({
        properties: z.object({ primary, privateIPAddress: text, subnet: reference, publicIPAddress: reference }),
      }),
    ),
  }),
});

export const publicIpSchema = z.object({
  id: resourceId,
  sku: optional(z.object({ name: text })),
  properties: z.object({
    ipAddress: text,
    publicIPAllocationMethod: text,
    dnsSettings: optional(z.object({ fqdn: text })),
  }),
});

export const diskSchema = z.object({
  id: resourceId,
  sku: optional(z.object({ name: text })),
  properties: z.object({ diskSizeGB: optional(z.number()), tier: text, LastOwnershipUpdateTime: instant }),
});

export type Machine = z.output<typeof machineSchema>;
type Card = z.output<typeof cardSchema>;
type PublicIp = z.output<typeof publicIpSchema>;
export type Disk = z.output<typeof diskSchema>;

/** What it takes further reads to learn. */
interface Parts {
  state: Vm['state'] | undefined;
  cards: Card[];
  publicIps: PublicIp[];
  osDisk: Disk | undefined;
  /** Why its cards or addresses are missing. */
  unread: string | undefined;
}

export type AzureVm = Vm & { machine: Machine; parts: Parts };

/** `group/name`, or `group/scale set/number` for a member of a uniform scale set. */
export function idOf({ id }: Machine): string {
  const [, , , , group, , , , name, , member] = id.split('/');
  return [group, name, member].filter(Boolean).join('/');
}

export function pathOf({ region, id }: VmRef): string {
  const [group = '', name = '', member] = id.split('/');
  const own = member ? `virtualMachineScaleSets/${name}/virtualMachines/${member}` : `virtualMachines/${name}`;
  return `/subscriptions/${region}/resourceGroups/${group}/providers/Microsoft.Compute/${own}`;
}

const sizeOf = ({ properties, sku }: Machine) => properties.hardwareProfile?.vmSize ?? sku?.name ?? '';

/** What a scope filters on. */
export function traitsOf(machine: Machine): Pick<Vm, 'type' | 'tags'> {
  const tags = Object.entries(machine.tags ?? {}).map(([key, value = '']) => [key.toLowerCase(), value] as const);
  const [group = ''] = idOf(machine).split('/');
  return { type: sizeOf(machine).toLowerCase(), tags: { ...Object.fromEntries(tags), [RESOURCE_GROUP]: group } };
}

const POWER_STATES: Record<string, Vm['state']> = {
  'powerstate/starting': 'pending',
  'powerstate/running': 'running',
  // Both of these bill in full, and neither is on its way to being deallocated.
  'powerstate/stopping': 'running',
  'powerstate/stopped': 'halted',
  'powerstate/deallocating': 'stopping',
  'powerstate/deallocated': 'stopped',
};

/** Azure sometimes leaves the power state out. */
export function stateOf({ properties: { provisioningState, instanceView } }: Machine): Vm['state'] | undefined {
  if (provisioningState === 'Deleting') return 'shutting-down';
  const power = instanceView?.statuses.map(({ code = '' }) => POWER_STATES[code.toLowerCase()]).find(Boolean);
  return power ?? (provisioningState === 'Creating' ? 'pending' : undefined);
}

/** By Azure's naming rule, these families have a local disk from version 4 on (B from 2) only with a `d`. All others may. */
export function hasLocalDisk(size: string): boolean {
  const [, family, features = '', version] =
    /^standard_(b|d|e|f|dc|ec)[\d-]+([a-z]*)_(?:\w+_)?v(\d+)$/.exec(size) ?? [];
  return !family || features.includes('d') || Number(version) < (family === 'b' ? 2 : 4);
}

const lastPart = (id: string) => printable(id.slice(id.lastIndexOf('/') + 1));

/** Each of these may run on a scale set, and is the one to ask. */
const MANAGER_TAGS = {
  'karpenter.sh_nodepool': 'Karpenter node pool',
  'aks-managed-poolname': 'AKS node pool',
  databricksinstancepoolid: 'Databricks pool',
};

function managerOf({ id, managedBy, properties }: Machine, tags: Vm['tags']): string | undefined {
  const [tag, kind] = Object.entries(MANAGER_TAGS).find(([key]) => key in tags) ?? [];
  if (tag && kind) return `the ${kind} ${printable(tags[tag] ?? '')}`;
  if (tags['vendor'] === 'Databricks') return `the Databricks cluster ${printable(tags['clustername'] ?? '')}`;
  const scaleSet = properties.virtualMachineScaleSet?.id ?? scaleSetOf(id);
  return scaleSet ? `the scale set ${lastPart(scaleSet)}` : managedBy && `the resource ${lastPart(managedBy)}`;
}

/** The id of the uniform scale set that a machine, card or address is part of. */
export const scaleSetOf = (id: string): string | undefined => /^.*\/virtualmachinescalesets\/[^/]+/.exec(id)?.[0];

function routingBlock({ state, cards, unread }: Parts): Block | undefined {
  // One that is off routes nothing.
  if (state === 'halted') return undefined;
  if (unread && cards.length === 0) return lookupFailed('whether other machines are routed through it', unread);
  return cards.some((card) => card.properties.enableIPForwarding)
    ? forwards('tag it lastcall:idle-after=off')
    : undefined;
}

/** An ephemeral OS disk is part of the machine. */
export function disksOf({ properties: { storageProfile } }: Machine) {
  const { osDisk, dataDisks = [] } = storageProfile ?? {};
  return osDisk && !osDisk.diffDiskSettings ? [osDisk, ...dataDisks] : dataDisks;
}

/** A dynamic address is given back with the machine, and IPv6 is free. */
export const billedIpsOf = ({ publicIps }: Parts): PublicIp[] =>
  publicIps.filter(({ properties: ip }) => ip.publicIPAllocationMethod === 'Static' && !ip.ipAddress?.includes(':'));

function billsOf(machine: Machine, parts: Parts) {
  const { host, hostGroup, capacityReservation } = machine.properties;
  const reservation = capacityReservation?.capacityReservationGroup?.id && 'its capacity reservation';
  return lastingBills(
    disksOf(machine).map(({ name = '', deleteOption }) => ({
      name: `disk ${printable(name)}`,
      goesWithIt: deleteOption === 'Delete',
    })),
    billedIpsOf(parts).map(({ id }) => `public IP address ${lastPart(id)}`),
    (host ?? hostGroup)?.id ? 'its dedicated host' : reservation,
  );
}

const primaryFirst = <One extends { properties: { primary?: boolean } }>(all: One[]) =>
  all.toSorted((one, other) => Number(other.properties.primary ?? false) - Number(one.properties.primary ?? false));

function addressesOf({ name }: Machine, { cards, publicIps }: Parts): Pick<Vm, 'addresses' | 'otherNames' | 'network'> {
  const links = primaryFirst(cards).flatMap((card) => primaryFirst(card.properties.ipConfigurations));
  const outer = links.flatMap(
    ({ properties }) =>
      publicIps.find(({ id }) => id === properties.publicIPAddress?.id?.toLowerCase())?.properties ?? [],
  );
  const privates = links.flatMap(({ properties }) => properties.privateIPAddress ?? []);
  const publics = outer.flatMap(({ ipAddress }) => ipAddress ?? []);
  const isV4 = (address: string) => !address.includes(':');
  return {
    addresses: {
      private: privates.find(isV4),
      public: publics.find(isV4),
      ipv6: [...publics, ...privates].find((address) => !isV4(address)),
    },
    otherNames: [name, ...privates, ...publics, ...outer.flatMap(({ dnsSettings }) => dnsSettings?.fqdn ?? [])],
    network: links[0]?.properties.subnet?.id?.toLowerCase().split('/subnets/')[0],
  };
}

export function toVm(subscription: string, machine: Machine, parts: Parts): AzureVm {
  const { location = '', properties } = machine;
  const { osDisk } = properties.storageProfile ?? {};
  const ref = { region: subscription, id: idOf(machine) };
  const { type, tags } = traitsOf(machine);
  const isEphemeral = osDisk?.diffDiskSettings !== undefined;
  return {
    ...ref,
    machine,
    parts,
    account: subscription,
    name: printable(machine.name),
    place: `${subscription} ${location}`,
    type,
    tags,
    // One whose state is not known may bill.
    state: parts.state ?? 'running',
    billsWhileEnding: parts.state === 'shutting-down',
    ...addressesOf(machine, parts),
    user: properties.osProfile?.adminUsername,
    // Firmware gives the earlier groups of the id in either byte order.
    answersAs: properties.vmId?.slice(-12).toLowerCase(),
    // The machine keeps no time of its last start. The one in its status also moves with any edit or failed call.
    launchedAt: isEphemeral ? properties.timeCreated : parts.osDisk?.properties.LastOwnershipUpdateTime,
    createdAt: properties.timeCreated,
    localDisks: hasLocalDisk(type),
    manager: managerOf(machine, tags),
    blocks: {
      both: routingBlock(parts),
      stop: isEphemeral ? cannotStop('Its OS disk is ephemeral, so Azure cannot deallocate it.') : undefined,
    },
    billing: {
      location,
      size: sizeOf(machine),
      market: properties.priority === 'Spot' || properties.priority === 'Low' ? 'spot' : 'on-demand',
      // With a licence of its own, Windows costs what Linux does.
      platform: osDisk?.osType === 'Windows' && !properties.licenseType?.startsWith('Windows') ? 'Windows' : 'Linux',
      tenancy: (properties.host ?? properties.hostGroup)?.id && 'host',
    },
    ...billsOf(machine, parts),
    holdCommand: `az tag update --operation Merge --resource-id ${shellWord(printable(pathOf(ref)))} --tags lastcall:hold-until={until}`,
  };
}
