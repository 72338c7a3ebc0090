// Reading a cloud: a scope's listing, a group's members, and known machines again.
import { z } from 'zod';
import { groupBy } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import type { ByTarget, ListingPage, Reread } from '../../model/provider.ts';
import { fullName, type GroupRef, type Target } from '../../model/target.ts';
import { DAY, type Instant } from '../../model/time.ts';
import type { Answer, Selection, Vm, VmCloud } from './cloud.ts';
import { fitsFilters, selects } from './selection.ts';
import { readGroupRef, type ToTargets } from './targets.ts';
import { detailOf, explain, hasEnded, isEnding, isUp, refOf, STUCK_AFTER } from './vm.ts';

/** The next token of each region that has more. */
const cursorSchema = z.record(z.string(), z.string());

export interface Inventory {
  cloud: VmCloud;
  selection: Selection;
  toTargets: ToTargets;
}

function needsWatching(vm: Vm, now: Instant): boolean {
  if (!isEnding(vm)) return isUp(vm);
  return vm.stateSince === undefined ? vm.billsWhileEnding === true : now - vm.stateSince >= STUCK_AFTER;
}

/** Those that fit the scope's filters, including what is idle by design. */
export function candidates({ selection, toTargets }: Inventory, vms: Vm[], deadline: Deadline): Promise<Target[]> {
  const fitting = vms.filter((vm) => needsWatching(vm, deadline.clock.now()) && fitsFilters(selection, vm));
  return toTargets(fitting, deadline);
}

export async function selected(inventory: Inventory, vms: Vm[], deadline: Deadline): Promise<Target[]> {
  const targets = await candidates(inventory, vms, deadline);
  return targets.filter((target) => selects(inventory.selection, detailOf(target)));
}

/** A silent region leaves time for the later pages of the others. */
export const readPage = (cloud: VmCloud, region: string, token: string | undefined, deadline: Deadline) =>
  cloud.list(region, token, deadline.atMost(deadline.remaining / 2));

/** The next page of every region that has one, side by side. A region that fails is dropped from this listing. */
export async function list(inventory: Inventory, cursor: string | undefined, deadline: Deadline): Promise<ListingPage> {
  const { cloud, selection } = inventory;
  const tokens = cursor === undefined ? undefined : cursorSchema.parse(JSON.parse(cursor));
  const regions = selection.regions.filter((region) => !tokens || region in tokens);

  const pages = await Promise.all(
    regions.map(async (region) => {
      try {
        const { vms, unreadable = [], nextToken } = await readPage(cloud, region, tokens?.[region], deadline);
        const errors = unreadable.map((problem) => `In ${region}, ${problem}.`);
        return { region, targets: await selected(inventory, vms, deadline), errors, nextToken };
      } catch (error) {
        return { region, targets: [], errors: [`${region} could not be listed: ${explain(cloud, error)}`] };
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

/** The running machines that carry the group's tag. */
export async function members({ cloud, toTargets }: Inventory, group: GroupRef, deadline: Deadline): Promise<Target[]> {
  const { account, region, key, value } = readGroupRef(group);
  const { vms, unreadable = [] } = await cloud.tagged(region, { key, value }, deadline);
  if (unreadable.length > 0) throw new Error(unreadable.join('; '));
  const up = vms.filter(isUp);
  if (up.some((vm) => vm.account !== account)) throw new Error(`the credentials are no longer for account ${account}`);
  const inGroup = up.filter(({ tags }) => Object.hasOwn(tags, key) && (value === undefined || tags[key] === value));
  return toTargets(inGroup, deadline);
}

/** What the cloud says of a known machine now. */
export type Sighting =
  | { state: 'seen'; vm: Vm }
  /** Missing for longer than reads can lag. With a `doubt`, that is no proof of its end. */
  | { state: 'forgotten'; doubt?: string }
  | { state: 'cannot-tell'; message: string };

const cannotTell = (message: string): Sighting => ({ state: 'cannot-tell', message });

/** One `describe` for each region. An absence counts from when the target was last seen, or `notBefore`. */
export function sight<Asked extends { target: Target }>(
  cloud: VmCloud,
  asked: Asked[],
  deadline: Deadline,
  notBefore: Instant = 0,
): Promise<(Asked & { sighting: Sighting })[]> {
  async function judge(target: Target, answer: Answer<Vm> | undefined): Promise<Sighting> {
    if (answer && 'failure' in answer) return cannotTell(answer.failure);
    if (answer?.value) return { state: 'seen', vm: answer.value };
    const { region, seenAt, seenBy, account } = detailOf(target);
    const askedIn = (await cloud.account?.id(region, deadline)) ?? account;
    if (askedIn !== account) {
      return cannotTell(`${fullName(target)} is in account ${account}, and the credentials are now for ${askedIn}`);
    }
    const missingFor = deadline.clock.now() - Math.max(seenAt, notBefore);
    if (seenBy !== (await cloud.viewer?.(deadline))) {
      const doubt = `${fullName(target)} is not listed since the credentials changed. If they are another account's, it may still bill`;
      // They may only have been renewed, and then nothing else would ever end the alerts.
      return missingFor < DAY ? cannotTell(doubt) : { state: 'forgotten', doubt };
    }
    return missingFor >= cloud.readsLag
      ? { state: 'forgotten' }
      : cannotTell(`${cloud.words.service} does not list ${fullName(target)} now, but its reads can lag`);
  }

  const reads = [...groupBy(asked, ({ target }) => detailOf(target).region)].flatMap(([region, inRegion]) => {
    const ids = inRegion.map(({ target }) => refOf(target).id);
    const read = cloud.describe(region, ids, deadline);
    return inRegion.map(async (one) => ({
      ...one,
      sighting: await read
        .then((answers) => judge(one.target, answers.get(refOf(one.target).id)))
        .catch((error: unknown) => cannotTell(explain(cloud, error))),
    }));
  });
  return Promise.all(reads);
}

/** Absent once it is forgotten. Throws if that cannot be told. */
export async function readOne(cloud: VmCloud, target: Target, deadline: Deadline): Promise<Vm | undefined> {
  const [{ sighting } = {}] = await sight(cloud, [{ target }], deadline);
  if (sighting?.state === 'cannot-tell') throw new Error(sighting.message);
  return sighting?.state === 'seen' ? sighting.vm : undefined;
}

export async function reread({ cloud, toTargets }: Inventory, targets: Target[], deadline: Deadline) {
  const results: ByTarget<Reread> = new Map();
  const live = [];
  const asked = targets.map((target) => ({ target }));
  for (const { target, sighting } of await sight(cloud, asked, deadline.atMost(deadline.remaining / 2))) {
    if (sighting.state === 'cannot-tell') results.set(target.id, sighting);
    else if (sighting.state === 'seen' && sighting.vm.state === 'stopped')
      results.set(target.id, { state: 'gone', stopped: true });
    else if (sighting.state === 'forgotten' || hasEnded(sighting.vm)) results.set(target.id, { state: 'gone' });
    else live.push(sighting.vm);
  }
  for (const target of await toTargets(live, deadline)) results.set(target.id, { state: 'present', target });
  return results;
}
