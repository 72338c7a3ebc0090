import type { Filter } from '@aws-sdk/client-ec2';
import { z } from 'zod';
import type { Deadline } from '../../model/deadline.ts';
import type { ListingPage } from '../../model/provider.ts';
import type { Target } from '../../model/target.ts';
import type { Instant } from '../../model/time.ts';
import { type Account, explain } from './account.ts';
import { describe, type InstancePage, pageRequest } from './describe.ts';
import { detailOf } from './detail.ts';
import { type Instance, isDown, isUp, stateChangedAt, STUCK_AFTER } from './instance.ts';
import type { Ec2Config } from './schema.ts';
import { fitsFilters, selects } from './selection.ts';
import type { ToTargets } from './targets.ts';
import { widened } from './wildcards.ts';

/** The next token of each region that has more. */
const cursorSchema = z.record(z.string(), z.string());

export interface Inventory {
  account: Account;
  config: Ec2Config;
  toTargets: ToTargets;
}

function needsWatching(instance: Instance, now: Instant): boolean {
  if (isUp(instance) || isDown(instance)) return isUp(instance);
  const since = stateChangedAt(instance);
  // One that is hibernating bills in full, so it is shown even if EC2 does not say since when.
  return since === undefined ? /hibernate/i.test(instance.StateReason?.Code ?? '') : now - since >= STUCK_AFTER;
}

/** Types are left to `fitsFilters`, since EC2-compatible endpoints do not all take wildcards in them. */
function listingFilters({ tags }: Ec2Config): Filter[] {
  return [
    { Name: 'instance-state-name', Values: ['pending', 'running', 'stopping', 'shutting-down'] },
    ...Object.entries(tags).map(([key, patterns]) => ({ Name: `tag:${key}`, Values: patterns.map(widened) })),
  ];
}

/** Those that fit the scope's filters, including what is idle by design. */
export function candidates({ config, toTargets }: Inventory, instances: Instance[], deadline: Deadline) {
  const fits = (one: Instance) => fitsFilters(config, { type: one.InstanceType, tags: one.Tags });
  return toTargets(
    instances.filter((one) => needsWatching(one, deadline.clock.now()) && fits(one)),
    deadline,
  );
}

export async function selected(inventory: Inventory, instances: Instance[], deadline: Deadline): Promise<Target[]> {
  const targets = await candidates(inventory, instances, deadline);
  return targets.filter((target) => selects(inventory.config, detailOf(target)));
}

export function readPage(
  { account, config }: Inventory,
  region: string,
  token: string | undefined,
  deadline: Deadline,
): Promise<InstancePage> {
  // A silent region leaves time for the later pages of the others.
  return describe(account, region, pageRequest(listingFilters(config), token), deadline.atMost(deadline.remaining / 2));
}

/** The next page of every region that has one, side by side. A region that fails is dropped from this listing. */
export async function listPage(
  inventory: Inventory,
  cursor: string | undefined,
  deadline: Deadline,
): Promise<ListingPage> {
  const tokens = cursor === undefined ? undefined : cursorSchema.parse(JSON.parse(cursor));
  const regions = inventory.config.regions.filter((region) => !tokens || region in tokens);

  const pages = await Promise.all(
    regions.map(async (region) => {
      try {
        const { instances, unreadable, nextToken } = await readPage(inventory, region, tokens?.[region], deadline);
        const errors = unreadable.map((problem) => `In ${region}, ${problem}.`);
        return { region, targets: await selected(inventory, instances, deadline), errors, nextToken };
      } catch (error) {
        return { region, targets: [], errors: [`${region} could not be listed: ${explain(error)}`] };
      }
    }),
  );
  const next = pages.flatMap(({ region, nextToken }) => (nextToken === undefined ? [] : [[region, nextToken]]));
  return {
    targets: pages.flatMap(({ targets }) => targets),
    errors: pages.flatMap(({ errors }) => errors),
    cursor: next.length > 0 ? JSON.stringify(Object.fromEntries(next)) : undefined,
  };
}
