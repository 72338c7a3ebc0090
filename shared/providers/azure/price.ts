// Azure's public price list, for a running machine and for what a stopped one keeps.
import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import type { Deadline } from '../../model/deadline.ts';
import { DAY } from '../../model/time.ts';
import { allPages } from '../../transport/http.ts';
import { createJsonApi } from '../../transport/json-api.ts';
import type { Detail, VmCloud } from '../vm/cloud.ts';
import { HOURS_A_MONTH } from '../vm/parts.ts';
import { DISKS } from './describe.ts';
import { type AzureVm, billedIpsOf, type Disk, disksOf } from './machine.ts';
import { refusal, type ResourceManager } from './resource-manager.ts';
import { type AzureConfig, cloudOf, KEY } from './schema.ts';

const rateSchema = z.object({
  retailPrice: z.number(),
  productName: z.string(),
  skuName: z.string(),
  meterName: z.string(),
  effectiveStartDate: z.string().transform(Date.parse),
});
type Rate = z.output<typeof rateSchema>;

const pageSchema = z.object({ Items: z.array(rateSchema), NextPageLink: z.string().nullish() });

/** A disk bills as the smallest tier that holds it. The first has 4 GiB, and each has twice the last. */
const TIERS = [1, 2, 3, 4, 6, 10, 15, 20, 30, 40, 50, 60, 70, 80];
const DISK_KINDS: Record<string, [letter: string, leastGiB: number]> = {
  Premium: ['P', 4],
  StandardSSD: ['E', 4],
  Standard: ['S', 32],
};

/** Such as `P10 LRS`. Absent for the kinds that bill by their performance, such as Ultra. */
function tierOf({ sku, properties: { diskSizeGB = Infinity, tier } }: Disk): string | undefined {
  const [kind = '', redundancy = ''] = sku?.name?.split('_') ?? [];
  const [letter, least = 0] = DISK_KINDS[kind] ?? [];
  const bySize = TIERS.find((_tier, n) => 4 * 2 ** n >= Math.max(least, diskSizeGB));
  return letter && bySize ? `${tier ?? `${letter}${bySize}`} ${redundancy}` : undefined;
}

/** A dedicated host is paid for as a whole, so a machine on one has no price of its own. */
function priceKey({ type, billing: { market, location, platform, tenancy } }: Detail): string | undefined {
  return tenancy === 'host' ? undefined : [KEY, market, location, type, platform].join(':');
}

export function createPrices(config: AzureConfig, clientFor: (subscription: string) => ResourceManager) {
  const api = createJsonApi({ endpoint: cloudOf(config).prices, refusal });
  const keptRates = new LRUCache<string, number>({ max: 100, ttl: DAY });

  /** The newest pay-as-you-go rate that is in force. */
  async function rate(fields: Record<string, string | undefined>, fits: (rate: Rate) => boolean, deadline: Deadline) {
    const terms = Object.entries<string | undefined>({ ...fields, priceType: 'Consumption' });
    const $filter = terms.map(([field, value = '']) => `${field} eq '${value.replaceAll("'", "''")}'`).join(' and ');
    const request = { what: "reading Azure's price list", reply: pageSchema };
    const pages = await allPages(async (link) => {
      const where = link ? { path: link } : { path: '/api/retail/prices', query: { $filter } };
      const { body } = await api.call({ ...request, ...where }, deadline);
      return { ...body, nextToken: body.NextPageLink };
    });
    return pages
      .flatMap(({ Items }) => Items)
      .filter((one) => one.retailPrice > 0 && one.effectiveStartDate <= deadline.clock.now() && fits(one))
      .sort((one, other) => other.effectiveStartDate - one.effectiveStartDate)[0]?.retailPrice;
  }

  /** Not a number unless the list has a price for it. */
  async function meterRate(armRegionName: string | undefined, meterName: string, product: RegExp, deadline: Deadline) {
    const key = [armRegionName, meterName].join();
    const dollars =
      keptRates.get(key) ??
      (await rate({ armRegionName, meterName }, ({ productName }) => product.test(productName), deadline));
    keptRates.set(key, dollars ?? NaN);
    return dollars ?? NaN;
  }

  const price: NonNullable<VmCloud['price']> = async ({ billing: { location, size, market, platform } }, deadline) => {
    const isSpot = market === 'spot';
    const fits = ({ productName, skuName }: Rate) =>
      !/Cloud ?Services/.test(productName) &&
      productName.endsWith('Windows') === (platform === 'Windows') &&
      (isSpot ? skuName.endsWith('Spot') : !/(Spot|Low Priority)$/.test(skuName));
    const fields = { serviceName: 'Virtual Machines', armRegionName: location, armSkuName: size };
    const hourly = await rate(fields, fits, deadline);
    if (hourly === undefined) return undefined;
    return isSpot
      ? { hourly, source: 'current spot price', fluctuates: true }
      : { hourly, source: 'Azure retail price list' };
  };

  const stoppedPrice: NonNullable<VmCloud<AzureVm>['stoppedPrice']> = async ({ region, machine, parts }, deadline) => {
    let hourly = 0;
    for (const { managedDisk } of disksOf(machine)) {
      const disk = managedDisk?.id && (await clientFor(region).get({ ...DISKS, path: managedDisk.id }, deadline));
      const tier = disk && tierOf(disk);
      if (!tier) return undefined;
      hourly += (await meterRate(machine.location, `${tier} Disk`, /Managed Disks$/, deadline)) / HOURS_A_MONTH;
    }
    for (const { sku } of billedIpsOf(parts)) {
      const meter = `${sku?.name === 'Basic' ? 'Basic' : 'Standard'} IPv4 Static Public IP`;
      hourly += await meterRate(machine.location, meter, /^IP Addresses$/, deadline);
    }
    return Number.isNaN(hourly)
      ? undefined
      : { hourly, source: 'Azure retail price list, for its disks and addresses' };
  };

  const tryPrices = (deadline: Deadline) =>
    rate({ armRegionName: 'eastus', armSkuName: 'Standard_D2s_v5' }, () => true, deadline);

  return { priceKey, price, stoppedPrice, tryPrices };
}
