// EC2's description of an instance, and the machine that it stands for.
import { z } from 'zod';
import type { Block } from '../../model/target.ts';
import { printable, shellWord } from '../../model/text.ts';
import type { Instant } from '../../model/time.ts';
import type { Orchestrated, Vm, VmRef } from '../vm/cloud.ts';
import { lastingBills } from '../vm/parts.ts';

export const KEY = 'ec2';

const optionalText = z
  .string()
  .optional()
  .transform((text) => (text === '' ? undefined : text));

const listOf = <Item extends z.ZodType>(item: Item) => z.array(item).default([]);

const association = z.object({ PublicIp: optionalText, IpOwnerId: optionalText }).optional();

/** The part of EC2's description of an instance that lastcall reads. */
export const instanceSchema = z.object({
  InstanceId: z.string().regex(/^i-\w+$/),
  InstanceType: z.string(),
  LaunchTime: z.date(),
  State: z.object({ Name: z.enum(['pending', 'running', 'stopping', 'stopped', 'shutting-down', 'terminated']) }),
  StateReason: z.object({ Code: optionalText }).optional(),
  StateTransitionReason: optionalText,
  Tags: listOf(z.object({ Key: z.string(), Value: z.string().default('') })).transform((tags) =>
    Object.fromEntries(tags.map(({ Key, Value }) => [Key, Value])),
  ),
  VpcId: optionalText,
  SourceDestCheck: z.boolean().optional(),
  PrivateIpAddress: optionalText,
  PublicIpAddress: optionalText,
  Ipv6Address: optionalText,
  PrivateDnsName: optionalText,
  PublicDnsName: optionalText,
  NetworkInterfaces: listOf(
    z.object({
      Association: association,
      SourceDestCheck: z.boolean().optional(),
      PrivateIpAddresses: listOf(z.object({ PrivateIpAddress: optionalText, Association: association })),
      Ipv6Addresses: listOf(z.object({ Ipv6Address: optionalText })),
    }),
  ),
  Placement: z.object({ AvailabilityZone: optionalText, Tenancy: optionalText }).optional(),
  PlatformDetails: optionalText,
  InstanceLifecycle: optionalText,
  SpotInstanceRequestId: optionalText,
  CapacityReservationId: optionalText,
  RootDeviceType: optionalText,
  BlockDeviceMappings: listOf(
    z.object({ Ebs: z.object({ VolumeId: z.string(), DeleteOnTermination: z.boolean().optional() }).optional() }),
  ),
  Operator: z.object({ Managed: z.boolean().optional(), Principal: optionalText }).optional(),
});

type Instance = z.output<typeof instanceSchema>;

export type Ec2Vm = Vm & { instance: Instance };

/** Kubernetes' cloud provider wants it on every node, so kops, Cluster API and a kubeadm cluster that uses it all have it. */
const KUBERNETES_CLUSTER = 'kubernetes.io/cluster/';

const CONTROLLER_TAGS = {
  // Each of these may run on an Auto Scaling group or a fleet, and is the one to ask.
  'eks:nodegroup-name': 'EKS node group',
  'karpenter.sh/nodepool': 'Karpenter node pool',
  'karpenter.sh/provisioner-name': 'Karpenter provisioner',
  'aws:elasticmapreduce:job-flow-id': 'EMR cluster',
  'aws:pcs:cluster-id': 'AWS PCS cluster',
  AWSBatchServiceTag: 'AWS Batch service',
  'aws:autoscaling:groupName': 'Auto Scaling group',
};

function controllerOf({ Tags, Operator }: Instance): string | undefined {
  if (Operator?.Managed) return Operator.Principal ?? 'an AWS service';
  const [tag, kind] = Object.entries(CONTROLLER_TAGS).find(([key]) => key in Tags) ?? [];
  return tag && kind && `the ${kind} ${printable(Tags[tag] ?? '')}`;
}

/** A NAT instance or a VPN gateway is quiet for hours, and cannot forward a packet with the check on. */
function forwarding({ SourceDestCheck, NetworkInterfaces }: Instance): Block | undefined {
  if (SourceDestCheck !== false && NetworkInterfaces.every((card) => card.SourceDestCheck !== false)) return undefined;
  const message =
    'Its source/destination check is off, so other machines may be routed through it, as through a NAT instance. ' +
    'If none is, turn the check on; otherwise tag it lastcall:idle-after=off.';
  return { code: 'in-use', message };
}

// Its compute nodes end themselves some minutes after the head has gone.
function parallelCluster({ Tags }: Instance, account: string, region: string): Orchestrated | undefined {
  const clusterTag = 'parallelcluster:cluster-name';
  const cluster = Tags[clusterTag];
  if (!cluster) return undefined;
  const name = shellWord(printable(cluster));
  return {
    orchestrator: 'ParallelCluster',
    clusterTag,
    head: Tags['parallelcluster:node-type'] === 'HeadNode',
    fleet: {
      id: `${KEY}:parallelcluster:${account}:${region}:${cluster}`,
      command: `pcluster update-compute-fleet --region ${region} --cluster-name ${name} --status STOP_REQUESTED`,
    },
  };
}

/** EC2 gives it only in prose: `User initiated (2026-01-31 09:30:00 GMT)`. */
export function stateChangedAt({ StateTransitionReason = '' }: Instance): Instant | undefined {
  const [, day, time] = /\((\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d) (?:GMT|UTC)\)/.exec(StateTransitionReason) ?? [];
  return Date.parse(`${day ?? ''}T${time ?? ''}Z`) || undefined;
}

export function unsticking({ region, id }: VmRef, state: string): string {
  if (state === 'shutting-down') return 'Its volumes bill until it is gone. If it stays so, ask AWS Support to end it.';
  const force = `aws ec2 stop-instances --force --region ${region} --instance-ids ${id}`;
  return `It bills in full if it is hibernating. If it stays so, force it, which can lose unwritten data: ${force}`;
}

function publicAddressesOf({ NetworkInterfaces }: Instance): { address: string; elastic: boolean }[] {
  return NetworkInterfaces.flatMap((card) => [card, ...card.PrivateIpAddresses]).flatMap(({ Association }) =>
    Association?.PublicIp === undefined
      ? []
      : // An address that EC2 lent out is owned by `amazon`, an Elastic IP by an account.
        [{ address: Association.PublicIp, elastic: /^\d+$/.test(Association.IpOwnerId ?? '') }],
  );
}

export function elasticIpsOf(instance: Instance): string[] {
  return [...new Set(publicAddressesOf(instance).flatMap(({ address, elastic }) => (elastic ? address : [])))];
}

export function billsOf(instance: Instance) {
  const { BlockDeviceMappings, CapacityReservationId, InstanceLifecycle, Placement } = instance;
  const kind = InstanceLifecycle === 'capacity-block' ? 'Capacity Block' : 'capacity reservation';
  return lastingBills(
    BlockDeviceMappings.flatMap(({ Ebs }) =>
      Ebs ? { name: `EBS volume ${Ebs.VolumeId}`, goesWithIt: Ebs.DeleteOnTermination } : [],
    ),
    elasticIpsOf(instance).map((address) => `Elastic IP ${address}`),
    Placement?.Tenancy === 'host' ? 'its Dedicated Host' : CapacityReservationId && `${kind} ${CapacityReservationId}`,
  );
}

export function toVm(instance: Instance, account: string, region: string): Ec2Vm {
  const { InstanceId: id, Tags: tags, NetworkInterfaces: cards, Placement } = instance;
  const ipv6 = [instance.Ipv6Address, ...cards.flatMap((card) => card.Ipv6Addresses.map((one) => one.Ipv6Address))];
  return {
    instance,
    id,
    region,
    account,
    type: instance.InstanceType,
    state: instance.State.Name,
    tags,
    alias: tags['Name'],
    addresses: { private: instance.PrivateIpAddress, public: instance.PublicIpAddress, ipv6: ipv6.find(Boolean) },
    otherNames: [
      instance.PrivateDnsName,
      instance.PublicDnsName,
      ...cards.flatMap((card) => card.PrivateIpAddresses.map((one) => one.PrivateIpAddress)),
      ...publicAddressesOf(instance).map(({ address }) => address),
      ...ipv6,
    ].filter((name) => name !== undefined),
    network: instance.VpcId,
    launchedAt: instance.LaunchTime.getTime(),
    stateSince: stateChangedAt(instance),
    billsWhileEnding: /hibernate/i.test(instance.StateReason?.Code ?? ''),
    manager: controllerOf(instance),
    blocks: { both: forwarding(instance) },
    orchestrated: parallelCluster(instance, account, region),
    clusterKeys: Object.keys(tags)
      .filter((key) => key.startsWith(KUBERNETES_CLUSTER))
      .map((key) => ({ key, name: key.slice(KUBERNETES_CLUSTER.length) })),
    billing: {
      market: instance.InstanceLifecycle ?? 'on-demand',
      platform: instance.PlatformDetails ?? 'Linux/UNIX',
      tenancy: Placement?.Tenancy ?? 'default',
      zone: Placement?.AvailabilityZone,
    },
    ...billsOf(instance),
    holdCommand: `aws ec2 create-tags --region ${region} --resources ${id} --tags Key=lastcall:hold-until,Value={until}`,
  };
}
