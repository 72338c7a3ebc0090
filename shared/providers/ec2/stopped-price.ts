// What a stopped instance still costs: its EBS volumes and Elastic IPs.
import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import type { Deadline } from '../../model/deadline.ts';
import type { Price } from '../../model/provider.ts';
import { DAY } from '../../model/time.ts';
import type { VmCloud } from '../vm/cloud.ts';
import { HOURS_A_MONTH } from '../vm/parts.ts';
import type { Account } from './account.ts';
import { type Ec2Vm, elasticIpsOf } from './instance.ts';
import { askPriceList, type Rate } from './price.ts';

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
