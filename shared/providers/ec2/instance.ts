import { z } from 'zod';
import { type Instant, MINUTE } from '../../model/time.ts';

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

export type Instance = z.output<typeof instanceSchema> & { region: string; account: string };

export type Tags = Readonly<Record<string, string>>;

/** Safe for a key that the user chose, such as `constructor`. */
export const tagValue = (tags: Tags, key: string): string | undefined =>
  Object.hasOwn(tags, key) ? tags[key] : undefined;

export const lifeOf = (instance: Instance): string => instance.LaunchTime.toISOString();

export const isUp = ({ State }: Instance): boolean => State.Name === 'pending' || State.Name === 'running';

export const isDown = ({ State }: Instance): boolean => State.Name === 'stopped' || State.Name === 'terminated';

/** EC2 gives it only in prose: `User initiated (2026-01-31 09:30:00 GMT)`. */
export function stateChangedAt({ StateTransitionReason = '' }: Instance): Instant | undefined {
  const [, day, time] = /\((\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d) (?:GMT|UTC)\)/.exec(StateTransitionReason) ?? [];
  return Date.parse(`${day ?? ''}T${time ?? ''}Z`) || undefined;
}

/** How long an instance may be `stopping` or `shutting-down` before it counts as stuck. */
export const STUCK_AFTER = 30 * MINUTE;

/** What an operator can do about an instance that is stuck in this state. Absent for the states that do not stick. */
export function unsticking(state: string, region: string, instanceId: string): string | undefined {
  if (state === 'shutting-down') return 'Its volumes bill until it is gone. If it stays so, ask AWS Support to end it.';
  if (state !== 'stopping') return undefined;
  const force = `aws ec2 stop-instances --force --region ${region} --instance-ids ${instanceId}`;
  return `It bills in full if it is hibernating. If it stays so, force it, which can lose unwritten data: ${force}`;
}

export function ipv6Of({ Ipv6Address, NetworkInterfaces }: Instance): string[] {
  const others = NetworkInterfaces.flatMap((card) => card.Ipv6Addresses.map((address) => address.Ipv6Address));
  return [Ipv6Address, ...others].filter((address) => address !== undefined);
}

export function publicAddressesOf({ NetworkInterfaces }: Instance): { address: string; elastic: boolean }[] {
  return NetworkInterfaces.flatMap((card) => [card, ...card.PrivateIpAddresses]).flatMap(({ Association }) =>
    Association?.PublicIp === undefined
      ? []
      : // An address that EC2 lent out is owned by `amazon`, an Elastic IP by an account.
        [{ address: Association.PublicIp, elastic: /^\d+$/.test(Association.IpOwnerId ?? '') }],
  );
}
