// What an instance costs while it runs, and what its EBS volumes and Elastic IPs still cost while it is stopped.
import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import type { Deadline } from '../../model/deadline.ts';
import type { Price } from '../../model/provider.ts';
import { DAY } from '../../model/time.ts';
import { awsSendOnce } from '../../transport/aws.ts';
import type { Detail, VmCloud } from '../vm/cloud.ts';
import { HOURS_A_MONTH } from '../vm/parts.ts';
import type { Account } from './account.ts';
import { type Ec2Vm, elasticIpsOf, KEY } from './instance.ts';

/** The price list is served from few regions, and covers all of them. */
const PRICE_LIST_REGION = 'us-east-1';

/** The price list's names for what EC2 calls the platform and the tenancy. */
const OPERATING_SYSTEMS = new Map<unknown, string>([
  ['Linux/UNIX', 'Linux'],
  ['Red Hat Enterprise Linux', 'RHEL'],
  ['SUSE Linux', 'SUSE'],
  ['Ubuntu Pro', 'Ubuntu Pro'],
  ['Windows', 'Windows'],
]);
const TENANCIES = new Map<unknown, string>([
  ['default', 'Shared'],
  ['dedicated', 'Dedicated'],
]);

const dimension = z.object({ unit: z.string(), pricePerUnit: z.object({ USD: z.coerce.number().optional() }) });
const term = z.object({ priceDimensions: z.record(z.string(), dimension) });
const productSchema = z.object({
  product: z.object({ attributes: z.object({ usagetype: z.string().optional() }) }).optional(),
  terms: z.object({ OnDemand: z.record(z.string(), term).default({}) }),
});
// Each entry is JSON text, which the SDK wraps in a String object.
const priceListSchema = z.array(z.coerce.string().transform((entry) => productSchema.parse(JSON.parse(entry))));
const spotPricesSchema = z.array(z.object({ SpotPrice: z.coerce.number(), Timestamp: z.date() }));

/** A Capacity Block or Dedicated Host is paid for as a whole, so an instance on one has no price of its own. */
export function priceKeyOf({ region, type, billing: { market, platform, tenancy, zone } }: Detail): string | undefined {
  if (!OPERATING_SYSTEMS.has(platform) || !TENANCIES.has(tenancy)) return undefined;
  const place = market === 'spot' ? zone : market === 'on-demand' ? region : undefined;
  return place && [KEY, market, place, type, platform, tenancy].join(':');
}

interface Rate {
  /** Such as `EUC1-EBS:VolumeUsage.gp3`. */
  usageType: string;
  unit: string;
  dollars: number;
}

/** The on-demand rates above zero. It asks with lastcall's own credentials, since prices are the same for every account. */
export async function askPriceList(
  attributes: Record<string, string | undefined>,
  deadline: Deadline,
  ServiceCode = 'AmazonEC2',
): Promise<Rate[]> {
  const { PricingClient, GetProductsCommand } = await import('@aws-sdk/client-pricing');
  const pricing = new PricingClient({ region: PRICE_LIST_REGION });
  const Filters = Object.entries(attributes).map(([Field, Value]) => ({ Type: 'TERM_MATCH' as const, Field, Value }));
  const command = new GetProductsCommand({ ServiceCode, Filters, MaxResults: 10 });
  const reply = await awsSendOnce('pricing:GetProducts', deadline, pricing, command);
  return priceListSchema.parse(reply.PriceList).flatMap(({ product, terms }) =>
    Object.values(terms.OnDemand)
      .flatMap(({ priceDimensions }) => Object.values(priceDimensions))
      .flatMap(({ unit, pricePerUnit: { USD = 0 } }) =>
        USD > 0 ? { usageType: product?.attributes.usagetype ?? '', unit, dollars: USD } : [],
      ),
  );
}

export async function onDemandPrice(
  { region, type, billing }: Pick<Detail, 'region' | 'type' | 'billing'>,
  deadline: Deadline,
): Promise<Price | undefined> {
  const attributes = {
    regionCode: region,
    instanceType: type,
    operatingSystem: OPERATING_SYSTEMS.get(billing['platform']),
    tenancy: TENANCIES.get(billing['tenancy']),
    preInstalledSw: 'NA',
    capacitystatus: 'Used',
    licenseModel: 'No License required',
    marketoption: 'OnDemand',
  };
  const rates = (await askPriceList(attributes, deadline)).filter(({ unit }) => unit === 'Hrs');
  const [hourly, another] = new Set(rates.map(({ dollars }) => dollars));
  return hourly === undefined || another !== undefined ? undefined : { hourly, source: 'AWS on-demand price list' };
}

async function spotPrice(account: Account, { region, type, billing }: Detail, deadline: Deadline) {
  const input = {
    // The SDK's list of types is only as new as the SDK.
    InstanceTypes: [type as never],
    AvailabilityZone: billing['zone'],
    ProductDescriptions: [billing['platform'] ?? ''],
    StartTime: new Date(deadline.clock.now()),
  };
  const reply = await account.call(region, 'DescribeSpotPriceHistory', input, deadline);
  const [latest] = spotPricesSchema
    .parse(reply['SpotPriceHistory'])
    .sort((one, other) => other.Timestamp.getTime() - one.Timestamp.getTime());
  if (!latest || latest.SpotPrice <= 0) return undefined;
  return { hourly: latest.SpotPrice, source: 'current spot price', fluctuates: true };
}

/** Absent when AWS has no one price for it. A lookup that fails throws. */
export async function priceOf(account: Account, detail: Detail, deadline: Deadline): Promise<Price | undefined> {
  if (priceKeyOf(detail) === undefined) return undefined;
  return detail.billing['market'] === 'spot' ? spotPrice(account, detail, deadline) : onDemandPrice(detail, deadline);
}

const volumeSchema = z.object({
  VolumeType: z.string(),
  Size: z.number(),
  Iops: z.number().default(0),
  Throughput: z.number().default(0),
});

/** How much of each usage type a volume bills in a month. gp3 comes with 3,000 IOPS and 125 MiB/s. */
function usageOf({ VolumeType: type, Size, Iops, Throughput }: z.output<typeof volumeSchema>): [string, number][] {
  const suffix = type === 'standard' ? '' : type === 'io1' ? '.piops' : `.${type}`;
  const performance: Record<string, [string, number][]> = {
    gp3: [
      ['VolumeP-IOPS.gp3', Iops - 3000],
      ['VolumeP-Throughput.gp3', (Throughput - 125) / 1024],
    ],
    io1: [['VolumeP-IOPS.piops', Iops]],
    io2: [
      ['VolumeP-IOPS.io2', Math.min(Iops, 32_000)],
      ['VolumeP-IOPS.io2.tier2', Math.min(Iops, 64_000) - 32_000],
      ['VolumeP-IOPS.io2.tier3', Iops - 64_000],
    ],
  };
  return [[`VolumeUsage${suffix}`, Size], ...(performance[type] ?? [])];
}

export function createStoppedPrice(account: Account): VmCloud<Ec2Vm>['stoppedPrice'] {
  const lists = new LRUCache<string, Rate[]>({ max: 100, ttl: DAY });

  /** Not a number unless the list has a price for it. */
  async function costOf(
    [usage, amount]: [string, number],
    filters: Record<string, string>,
    deadline: Deadline,
    service?: string,
  ): Promise<number> {
    if (amount <= 0) return 0;
    const key = JSON.stringify(filters);
    const rates = lists.get(key) ?? (await askPriceList(filters, deadline, service));
    if (!lists.has(key)) lists.set(key, rates);
    return amount * (rates.find(({ usageType }) => usageType.endsWith(`:${usage}`))?.dollars ?? NaN);
  }

  return async ({ region, id, instance }, deadline): Promise<Price | undefined> => {
    const Filters = [{ Name: 'attachment.instance-id', Values: [id] }];
    const reply = await account.call(region, 'DescribeVolumes', { Filters }, deadline);
    const addresses = elasticIpsOf(instance).length;
    const addressFilters = { regionCode: region, group: 'VPCPublicIPv4Address' };
    let hourly = await costOf(['IdleAddress', addresses], addressFilters, deadline, 'AmazonVPC');
    for (const volume of z.array(volumeSchema).parse(reply['Volumes'])) {
      const filters = { regionCode: region, volumeApiName: volume.VolumeType };
      for (const usage of usageOf(volume)) hourly += (await costOf(usage, filters, deadline)) / HOURS_A_MONTH;
    }
    return Number.isNaN(hourly) ? undefined : { hourly, source: 'AWS price list, for its volumes and Elastic IPs' };
  };
}
