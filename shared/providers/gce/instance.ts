// Compute Engine's description of an instance, and the machine that it stands for.
import { z } from 'zod';
import type { Block } from '../../model/target.ts';
import { forwards } from '../vm/abilities.ts';
import type { Vm, VmCloud, VmRef } from '../vm/cloud.ts';
import { lastingBills } from '../vm/parts.ts';

const STATES = {
  // It waits in a queue for capacity, and does not bill yet.
  PENDING: 'stopped',
  PROVISIONING: 'pending',
  STAGING: 'pending',
  RUNNING: 'running',
  REPAIRING: 'running',
  PENDING_STOP: 'stopping',
  STOPPING: 'stopping',
  SUSPENDING: 'stopping',
  DEPROVISIONING: 'stopping',
  STOPPED: 'stopped',
  SUSPENDED: 'stopped',
  TERMINATED: 'stopped',
} as const;

const listOf = <Item extends z.ZodType>(item: Item) => z.array(item).default([]);
const optionalText = z.string().optional();
const instant = z.iso.datetime({ offset: true }).transform(Date.parse).optional();

/** What a resource's URL ends in. */
export const lastPart = z.string().transform((url) => url.slice(url.lastIndexOf('/') + 1));
const resourceName = lastPart.pipe(z.string().regex(/^[a-z][a-z\d-]*$/));

/** The part that lastcall reads. */
export const instanceSchema = z.object({
  id: z.string().regex(/^\d+$/),
  name: resourceName,
  zone: resourceName,
  machineType: resourceName,
  status: z.enum(Object.keys(STATES) as (keyof typeof STATES)[]),
  creationTimestamp: instant,
  lastStartTimestamp: instant,
  labels: z.record(z.string(), z.string()).default({}),
  tags: z.object({ items: listOf(z.string()) }).prefault({}),
  metadata: z.object({ items: listOf(z.object({ key: z.string(), value: z.string().default('') })) }).prefault({}),
  hostname: optionalText,
  canIpForward: z.boolean().optional(),
  deletionProtection: z.boolean().optional(),
  networkInterfaces: listOf(
    z.object({
      network: optionalText,
      networkIP: optionalText,
      ipv6Address: optionalText,
      accessConfigs: listOf(z.object({ natIP: optionalText })),
      ipv6AccessConfigs: listOf(z.object({ externalIpv6: optionalText })),
    }),
  ),
  disks: listOf(
    z.object({
      type: optionalText,
      source: optionalText,
      autoDelete: z.boolean().optional(),
      diskSizeGb: z.coerce.number().default(0),
    }),
  ),
  guestAccelerators: listOf(z.object({ acceleratorType: lastPart, acceleratorCount: z.number() })),
  scheduling: z
    .object({
      preemptible: z.boolean().optional(),
      provisioningModel: optionalText,
      nodeAffinities: listOf(z.unknown()),
    })
    .prefault({}),
  resourceStatus: z
    .object({ reservationConsumptionInfo: z.object({ consumedReservation: lastPart.optional() }).optional() })
    .optional(),
});

type Instance = z.output<typeof instanceSchema>;

export interface GceVm extends Vm {
  /** The path, below the project, of the managed group that made it. */
  creator?: string;
  /** The URLs of those that outlast a stop. */
  disks: string[];
}

const zoneOf = ({ id }: VmRef): string => id.slice(0, id.indexOf('/'));

export const zonePath = (vm: VmRef): string => `/projects/${vm.region}/zones/${zoneOf(vm)}`;

export const pathOf = (vm: VmRef): string => `${zonePath(vm)}/instances/${vm.id.split('/')[1] ?? ''}`;

export const spelling: VmCloud['spelling'] = {
  prefix: 'lastcall-',
  key: (written) => written.toLowerCase(),
  value(key, stored) {
    if (key === 'lastcall-hourly-cost') return stored.replace(/^(\d+)[_-](\d+)$/, '$1.$2');
    const isTime = key === 'lastcall-hold-until' || key === 'lastcall-deadline';
    return isTime ? stored.replace(/(?<=t\d\d|t\d\d[_-]\d\d)[_-](?=\d\d([_-]\d\d)?z$)/g, ':') : stored;
  },
  hint: 'In a label, write a time as 2030-01-31t18-00z and a price as 2_50.',
};

/** A setting also counts in the metadata, which can hold a path, and as a network tag, which is easily taken for a label. */
function tagsOf({ labels, metadata, tags }: Instance): Vm['tags'] {
  const elsewhere = [
    ...metadata.items.map(({ key, value }) => [key.replace(/^lastcall[_-]/i, 'lastcall:'), value] as const),
    ...tags.items.map((tag) => [tag.replace(/^lastcall-(?=protect$)/, 'lastcall/'), ''] as const),
  ].filter(([key]) => /^lastcall[:/]/.test(key));
  // dstack leaves out a user whose name no label can hold, and the instance would then pass for a gateway.
  const dstack = tags.items.includes('dstack-runner-instance') && { dstack_user: '' };
  return { ...dstack, ...Object.fromEntries(elsewhere), ...labels };
}

/** These run on managed groups or make their own instances, and are the ones to ask. */
const SERVICE_LABELS = {
  'goog-k8s-node-pool-name': 'the GKE node pool',
  'goog-gke-node': 'a GKE cluster',
  'goog-dataproc-cluster-name': 'the Dataproc cluster',
  'goog-dataflow-job-id': 'the Dataflow job',
  dataflow_job_id: 'the Dataflow job',
  'batch-job-id': 'the Batch job',
};

function managerOf({ labels, metadata }: Instance): Pick<GceVm, 'manager' | 'creator'> {
  const [label, service] = Object.entries(SERVICE_LABELS).find(([key]) => key in labels) ?? [];
  if (label && service) return { manager: `${service} ${labels[label] ?? ''}`.trim() };
  const createdBy = metadata.items.find(({ key }) => key === 'created-by')?.value ?? '';
  const [creator, group] = /(?:zones|regions)\/[\w-]+\/instanceGroupManagers\/([\w-]+)$/.exec(createdBy) ?? [];
  return group ? { manager: `the managed instance group ${group}`, creator } : {};
}

const DELETION_PROTECTED: Block = {
  code: 'termination-protection',
  message: 'It has deletion protection. lastcall never lifts protection: lift it, or end the instance yourself.',
};

function billsOf({ disks, scheduling, resourceStatus }: Instance) {
  const reservation = resourceStatus?.reservationConsumptionInfo?.consumedReservation;
  return lastingBills(
    disks.flatMap(({ source, autoDelete }) =>
      source ? { name: `disk ${lastPart.parse(source)}`, goesWithIt: autoDelete } : [],
    ),
    [],
    scheduling.nodeAffinities.length > 0 ? 'its sole-tenant node' : reservation && `reservation ${reservation}`,
  );
}

export function toVm(instance: Instance, project: string): GceVm {
  const { id, name, zone, labels, scheduling, networkInterfaces: cards } = instance;
  const addresses = cards.map((card) => ({
    private: card.networkIP,
    public: card.accessConfigs[0]?.natIP,
    ipv6: card.ipv6AccessConfigs[0]?.externalIpv6 ?? card.ipv6Address,
  }));
  const localSsds = instance.disks.filter(({ type }) => type === 'SCRATCH');
  const hostnames = [instance.hostname, `${name}.${zone}.c.${project}.internal`, `${name}.c.${project}.internal`];
  return {
    // A name can pass to a new instance.
    id: `${zone}/${name}/${id}`,
    region: project,
    account: project,
    place: `${project} ${zone}`,
    name,
    answersAs: id,
    user: 'skypilot-user' in labels || 'skypilot-cluster-name' in labels ? 'gcpuser' : undefined,
    type: instance.machineType,
    state: STATES[instance.status],
    awaitsCapacity: instance.status === 'PROVISIONING',
    tags: tagsOf(instance),
    addresses: addresses[0] ?? {},
    otherNames: [name, ...hostnames, ...addresses.flatMap((card) => Object.values(card))].filter(
      (one) => one !== undefined,
    ),
    network: cards[0]?.network?.replace(/.*\/projects\/(.*)\/global\/networks\//, '$1/'),
    launchedAt: instance.lastStartTimestamp,
    createdAt: instance.creationTimestamp,
    localDisks: localSsds.length > 0,
    disks: instance.disks.flatMap(({ source }) => source ?? []),
    ...managerOf(instance),
    blocks: {
      both: instance.canIpForward ? forwards('label it lastcall-idle-after=off') : undefined,
      terminate: instance.deletionProtection ? DELETION_PROTECTED : undefined,
    },
    billing: {
      zone,
      market: scheduling.preemptible ? 'SPOT' : (scheduling.provisioningModel ?? 'STANDARD'),
      gpu: instance.guestAccelerators[0]?.acceleratorType,
      gpus: String(instance.guestAccelerators[0]?.acceleratorCount ?? 0),
      localSsdGiB: String(localSsds.reduce((sum, { diskSizeGb }) => sum + diskSizeGb, 0)),
    },
    ...billsOf(instance),
    holdCommand: `gcloud compute instances add-labels ${name} --project ${project} --zone ${zone} --labels lastcall-hold-until={until-in-label}`,
  };
}
