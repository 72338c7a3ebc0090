// List prices, put together from the parts in Cloud Billing's catalog.
import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { entryIn } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import type { Price } from '../../model/provider.ts';
import { DAY } from '../../model/time.ts';
import type { Detail } from '../vm/cloud.ts';
import { HOURS_A_MONTH } from '../vm/parts.ts';
import type { Google } from './google.ts';
import { type GceVm, lastPart } from './instance.ts';

/** Compute Engine's id in the catalog. */
const SERVICE = '6F81-5844-456A';
/** Of some 30,000 entries, which cannot be filtered. */
const FIELDS =
  'nextPageToken,skus(description,category/usageType,serviceRegions,pricingInfo/pricingExpression(usageUnit,tieredRates/unitPrice))';

const money = z.object({ units: z.coerce.number().default(0), nanos: z.number().default(0) });
const expression = z.object({
  usageUnit: z.string(),
  tieredRates: z.array(z.object({ unitPrice: money })).default([]),
});
const pageSchema = z.object({
  skus: z
    .array(
      z.object({
        description: z.string(),
        category: z.object({ usageType: z.string() }),
        serviceRegions: z.array(z.string()).default([]),
        pricingInfo: z.array(z.object({ pricingExpression: expression })).default([]),
      }),
    )
    .default([]),
  nextPageToken: z.string().optional(),
});

/** Dollars an hour, by `REGION MARKET PART`. */
type Catalog = Map<string, number>;

/** How much of a part is used. The catalog calls some by different names in different regions. */
type Usage = [amount: number, ...names: string[]];

export const readSkus = ({ billing }: Google, query: { pageSize?: number; pageToken?: string }, deadline: Deadline) =>
  billing.call(
    {
      what: 'cloudbilling.skus.list',
      path: `/services/${SERVICE}/skus`,
      query: { ...query, fields: FIELDS },
      reply: pageSchema,
    },
    deadline,
  );

/** `Spot Preemptible N2D AMD Instance Core running in Paris` is the part `n2d core`. */
const partIn = (description: string) =>
  description
    .toLowerCase()
    .replace(/ (running )?in .*| attached to (spot )?preemptible vms|^(spot )?preemptible /g, '')
    .replace(/\b(amd|arm|predefined|instance) /g, '');

async function readCatalog(google: Google, deadline: Deadline): Promise<Catalog> {
  const catalog: Catalog = new Map();
  let pageToken: string | undefined;
  do {
    const { body } = await readSkus(google, { pageToken }, deadline);
    for (const { description, category, serviceRegions, pricingInfo } of body.skus) {
      const { usageUnit = '', tieredRates = [] } = pricingInfo.at(-1)?.pricingExpression ?? {};
      // An earlier tier is a free allowance.
      const price = tieredRates.at(-1)?.unitPrice;
      if (!price || !['OnDemand', 'Preemptible'].includes(category.usageType)) continue;
      // Some spot entries are filed as OnDemand.
      const market = /preemptible/i.test(category.usageType + description) ? 'SPOT' : 'STANDARD';
      const hourly = (price.units + price.nanos / 1e9) / (usageUnit.endsWith('mo') ? HOURS_A_MONTH : 1);
      for (const region of serviceRegions) catalog.set(`${region} ${market} ${partIn(description)}`, hourly);
    }
    pageToken = body.nextPageToken;
  } while (pageToken);
  return catalog;
}

/** By endpoint. It outlives a scope, since it takes seconds to read and changes once a day at most. */
const catalogs = new LRUCache<string, Promise<Catalog>>({ max: 4, ttl: DAY });

/** Those that the catalog does not call by their series. */
const FAMILIES: [RegExp, ...string[]][] = [
  [/^a3-megagpu/, 'a3plus'],
  [/^a3-ultragpu/, 'a3ultra'],
  [/^(n1-)?custom-/, 'custom'],
  [/^c2-/, 'compute optimized'],
  [/^m1-/, 'memory-optimized'],
  [/^m3-/, 'm3 memory-optimized'],
];

const GPUS: Record<string, string[]> = {
  'nvidia-a100-80gb': ['nvidia tesla a100 80gb gpu'],
  'nvidia-h100-mega-80gb': ['nvidia h100 80gb mega gpu', 'nvidia h100 mega 80gb gpu', 'nvidia h100 80gb plus gpu'],
  'nvidia-h200-141gb': ['h200 141gb gpu', 'nvidia h200 141gb gpu'],
  'nvidia-b200': ['a4 nvidia b200 (1 gpu slice)'],
  'nvidia-rtx-pro-6000': ['rtx 6000 96gb'],
};

const SHARED_CORES: Record<string, number> = { 'e2-micro': 0.25, 'e2-small': 0.5, 'e2-medium': 1 };

const shapeSchema = z.object({ guestCpus: z.number(), memoryMb: z.number() });

function usageOfMachine({ type, billing }: Detail, { guestCpus, memoryMb }: z.output<typeof shapeSchema>): Usage[] {
  const { gpu = '', gpus, localSsdGiB } = billing;
  const family =
    FAMILIES.find(([types]) => types.test(type))?.[1] ?? /^(?!e2)\w+-custom|^\w+/.exec(type)?.[0].replace('-', ' ');
  const graphics: Usage = [Number(gpus), ...(GPUS[gpu] ?? [`${gpu.replaceAll('-', ' ')} gpu`])];
  // An A4 is priced whole, by its GPUs.
  if (family === 'a4') return [graphics];
  return [
    [SHARED_CORES[type] ?? guestCpus, `${family ?? ''} core`],
    [memoryMb / 1024, `${family ?? ''} ram`],
    graphics,
    [Number(localSsdGiB), 'ssd backed local storage'],
  ];
}

const amount = z.coerce.number().default(0);
const diskSchema = z.object({ type: lastPart, sizeGb: amount, provisionedIops: amount, provisionedThroughput: amount });

/** Hyperdisk Balanced comes with 3,000 IOPS and 140 MiB/s. */
function usageOfDisk(disk: z.output<typeof diskSchema>): Usage[] {
  const { type, sizeGb, provisionedIops: iops, provisionedThroughput: throughput } = disk;
  const name =
    { 'pd-standard': 'storage pd', 'pd-ssd': 'ssd backed pd' }[type] ??
    type.replace(/^pd-(.*)/, '$1 pd').replaceAll('-', ' ');
  const [freeIops, freeThroughput] = type.startsWith('hyperdisk-balanced') ? [3000, 140] : [0, 0];
  return [
    [sizeGb, `${name} capacity`],
    [type.match(/extreme|hyperdisk-balanced/) ? iops - freeIops : 0, `${name} iops`],
    [type.includes('extreme') ? 0 : throughput - freeThroughput, `${name} throughput`, `${name} throughput capacity`],
  ];
}

const regionOf = (zone = '') => zone.replace(/-[^-]+$/, '');

export const priceKey = ({ type, billing: { zone, market, gpu, gpus, localSsdGiB } }: Detail): string =>
  ['gce', regionOf(zone), type, market, gpu, gpus, localSsdGiB].join(':');

export function createPrices(google: Google, endpoint: string) {
  const { compute } = google;

  /** Absent unless every part has a price. */
  async function total(usages: Usage[], zone: string | undefined, market: string, deadline: Deadline) {
    const reading = entryIn(catalogs, endpoint, () => readCatalog(google, deadline));
    const catalog = await reading.catch((error: unknown) => {
      catalogs.delete(endpoint);
      throw error;
    });
    const rateOf = (names: string[]) =>
      names.map((name) => catalog.get(`${regionOf(zone)} ${market} ${name}`)).find((rate) => rate !== undefined) ?? NaN;
    const hourly = usages.reduce((sum, [used, ...names]) => sum + (used <= 0 ? 0 : used * rateOf(names)), 0);
    return Number.isNaN(hourly) ? undefined : hourly;
  }

  const readShape = (zonePath: string, type: string, deadline: Deadline) =>
    compute.call(
      { what: 'compute.machineTypes.get', path: `${zonePath}/machineTypes/${type}`, reply: shapeSchema },
      deadline,
    );

  async function usageOfDisks({ disks }: GceVm, deadline: Deadline): Promise<Usage[]> {
    const usages = disks.map(async (url) => {
      const path = url.slice(url.indexOf('/projects/'));
      const { body } = await compute.call({ what: 'compute.disks.get', path, reply: diskSchema }, deadline);
      const prefix = path.includes('/regions/') && body.type.startsWith('pd-') ? 'regional ' : '';
      return usageOfDisk(body).map(([used, ...names]): Usage => [used, ...names.map((name) => prefix + name)]);
    });
    return (await Promise.all(usages)).flat();
  }

  return {
    readShape,
    usageOfDisks,
    running: async (detail: Detail, deadline: Deadline): Promise<Price | undefined> => {
      const { zone = '', market = '' } = detail.billing;
      // Extended memory has a rate of its own.
      if (detail.type.endsWith('-ext')) return undefined;
      const { body } = await readShape(`/projects/${detail.region}/zones/${zone}`, detail.type, deadline);
      const hourly = await total(usageOfMachine(detail, body), zone, market, deadline);
      const source = `Cloud Billing catalog${market === 'SPOT' ? ', spot' : ''}`;
      return hourly === undefined ? undefined : { hourly, source, ...(market === 'SPOT' && { fluctuates: true }) };
    },
    stopped: async (vm: GceVm, deadline: Deadline): Promise<Price | undefined> => {
      const hourly = await total(await usageOfDisks(vm, deadline), vm.billing?.['zone'], 'STANDARD', deadline);
      return hourly === undefined ? undefined : { hourly, source: 'Cloud Billing catalog, for its disks' };
    },
  };
}
