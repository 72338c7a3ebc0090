// Turns a cloud's machines into targets: settings, owner, groups and abilities.
import { SSH_PORT } from '../../config/address.ts';
import { readTargetSettings, teamIn } from '../../config/target-settings.ts';
import { canonicalHost, resolveHost, routeName } from '../../machines/jump-hosts.ts';
import { groupBy, uniqueBy } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import type { GroupRef, Target } from '../../model/target.ts';
import { printable } from '../../model/text.ts';
import { type Instant, MINUTE, SECOND } from '../../model/time.ts';
import { keyFilesOf } from '../../transport/ssh/port.ts';
import type { Peer, ScopeSettings } from '../definition.ts';
import { abilitiesOf } from './abilities.ts';
import type { Detail, Orchestrated, Selection, Tags, Vm, VmCloud } from './cloud.ts';
import { recognise } from './orchestrators.ts';
import { looksAt } from './selection.ts';
import { lifeOf, namesOf, spelt, tagValue, targetIdOf } from './vm.ts';

const LONGEST_LOOKUPS = 10 * SECOND;
const ADDRESSES_KEPT_FOR = 5 * MINUTE;

export type ToTargets = (vms: Vm[], deadline: Deadline) => Promise<Target[]>;

/** With no value, the key alone makes the group. */
function groupRef(cloud: VmCloud, vm: Vm, name: string, ...tag: [key: string, value?: string]): GroupRef {
  const parts = [vm.account, vm.region, ...tag].map((part = '') => encodeURIComponent(part));
  return { id: `${cloud.key}:group:${parts.join(':')}`, name: printable(name) };
}

export function readGroupRef({ id }: GroupRef) {
  const [, , account = '', region = '', key = '', value] = id.split(':').map(decodeURIComponent);
  return { account, region, key, value };
}

/** It is ended with the group of the first of `own` that it has. The rest only veto. A tag with no value groups nothing. */
function groupsOf(cloud: VmCloud, vm: Vm, own: (string | undefined)[], others: string[], cluster?: Orchestrated) {
  const byTag = (written: string | undefined) => {
    const key = written && spelt(cloud, written);
    const value = key && tagValue(vm.tags, key);
    const label = written === cluster?.clusterTag ? cluster?.clusterLabel : undefined;
    return key && value ? [{ ...groupRef(cloud, vm, value, key, value), label }] : [];
  };
  const [group] = own.flatMap(byTag);
  const clusters = (vm.clusterKeys ?? []).map(({ key, name }) => groupRef(cloud, vm, name, key));
  const all = uniqueBy([...[...own, ...others].flatMap(byTag), ...clusters], ({ id }) => id);
  const otherGroups = all.filter(({ id }) => id !== group?.id);
  return { group, ...(otherGroups.length > 0 && { otherGroups }) };
}

/** SkyPilot makes a node's name of its cluster's, hash and all. A name that someone chose comes first. */
function familiarName({ alias, tags }: Vm, { clusterTag = '', clusterLabel }: Partial<Orchestrated> = {}) {
  const isMadeUp = clusterLabel !== undefined && (!alias || alias.includes(tags[clusterTag] ?? clusterLabel));
  return isMadeUp ? clusterLabel : printable(alias ?? '').trim() || undefined;
}

function settingsOf({ spelling: { prefix, value, hint } }: VmCloud, tags: Tags) {
  const read = value && Object.entries(tags).map(([key, stored]) => [key, value(key, stored)] as const);
  const settings = readTargetSettings(read ? Object.fromEntries(read) : tags, prefix);
  if (hint) settings.unreadable?.push(hint);
  return settings;
}

/** Keeps the plain cases out of the listing, so that they raise no alerts. What keeps a jump host running is its host key. */
function createJumpHostFinder(jumpHosts: string[]) {
  const resolved = new Map<string, { addresses: string[]; until: Instant }>();

  async function addressesOf(host: string, deadline: Deadline): Promise<string[]> {
    const kept = resolved.get(host);
    if (kept && deadline.clock.now() < kept.until) return kept.addresses;
    const addresses = await resolveHost(host, deadline);
    if (addresses) resolved.set(host, { addresses, until: deadline.clock.now() + ADDRESSES_KEPT_FOR });
    return addresses ?? [];
  }

  return async (deadline: Deadline) => {
    const addresses = await Promise.all(jumpHosts.map((host) => addressesOf(host, deadline)));
    const known = new Set([...jumpHosts, ...addresses.flat()].map(canonicalHost));
    return (vm: Vm) => known.size > 0 && namesOf(vm).some((name) => known.has(canonicalHost(name)));
  };
}

export function createTargetMaker(
  cloud: VmCloud,
  selection: Selection,
  scope: ScopeSettings,
  peers: Peer<Selection>[] | undefined,
): ToTargets {
  const findJumpHosts = createJumpHostFinder(scope.jumpHosts);
  /** As written in the paths, which may be in another case than the cloud gives. */
  const keysInPaths = keyFilesOf(scope.ssh).flatMap((file) => file.match(/(?<=\{)[^{}]+(?=\})/g) ?? []);

  /** A target is queued and stored, and tags can hold secrets. Without the other scopes' blocks, any tag may be needed. */
  function neededOf(tags: Tags): Tags {
    const blocks = peers && [selection, ...peers.map(({ block }) => block)];
    const keys = blocks?.flatMap((block) => Object.keys(block.tags)) ?? Object.keys(tags);
    const entries = [...keys, ...keysInPaths].flatMap((key) => {
      const value = tagValue(tags, spelt(cloud, key));
      return value === undefined ? [] : [[key, value] as const];
    });
    return Object.fromEntries(entries);
  }

  function toTarget(vm: Vm, seen: Pick<Detail, 'home' | 'seenAt'>, isJumpHost: boolean): Target {
    const { region, account, type, state, tags, billing = {}, stillBills, paidAnyway, holdCommand } = vm;
    const orchestrated = recognise(vm, cloud.key);
    const settings = settingsOf(cloud, tags);
    const owner = [orchestrated?.owner, tags['Owner'], tags['owner']].find((one) => one && one !== 'dstack');
    const place = vm.place ?? `${account} ${region}`;
    const network = `${selection.address} addresses in ${vm.network ?? place}`;
    const detail: Detail = {
      region,
      account,
      type,
      state,
      billing,
      ...seen,
      seenBy: vm.seenBy,
      tags: neededOf(tags),
      address: vm.addresses[selection.address],
      user: vm.user,
      answersAs: vm.answersAs,
      head: orchestrated?.head,
      idleByDesign: isJumpHost ? 'jump host' : orchestrated?.idleByDesign,
    };
    const isNew = seen.seenAt - (vm.createdAt ?? -Infinity) < scope.policy.bootGrace;
    const othersGroupBy = (peers ?? []).flatMap((peer) => (looksAt(peer.block, detail) && peer.settings.groupBy) || []);
    return {
      id: targetIdOf(cloud.key, vm),
      name: vm.name ?? vm.id,
      label: familiarName(vm, orchestrated),
      aliases: vm.alias ? [printable(vm.alias)] : undefined,
      kind: 'instance',
      life: lifeOf(vm),
      startedAt: vm.launchedAt ?? (isNew ? vm.createdAt : undefined),
      owner: settings.owner ?? (owner && printable(owner)),
      team: teamIn(tags, scope.teamBy && spelt(cloud, scope.teamBy)),
      orchestrator: orchestrated?.orchestrator,
      place,
      route: routeName(network, { port: settings.sshPort ?? scope.ssh.port ?? SSH_PORT, jump: scope.ssh.jump }),
      fleet: orchestrated?.fleet,
      settings,
      abilities: abilitiesOf(cloud, vm, orchestrated?.orchestrator),
      stillBills,
      paidAnyway,
      holdCommand,
      detail,
      ...groupsOf(cloud, vm, [scope.groupBy, orchestrated?.clusterTag], othersGroupBy, orchestrated),
    };
  }

  async function inRegion(region: string, vms: Vm[], deadline: Deadline): Promise<Target[]> {
    const lookups = deadline.atMost(Math.min(LONGEST_LOOKUPS, deadline.remaining / 2));
    const [inspected, isJumpHost, home] = await Promise.all([
      cloud.inspect?.(region, vms, lookups) ?? vms,
      findJumpHosts(lookups),
      cloud.account?.isHome(region, lookups) ?? true,
    ]);
    return inspected.map((vm) => toTarget(vm, { home, seenAt: deadline.clock.now() }, isJumpHost(vm)));
  }

  return async (vms, deadline) => {
    const regions = [...groupBy(vms, ({ region }) => region)];
    return (await Promise.all(regions.map(([region, some]) => inRegion(region, some, deadline)))).flat();
  };
}
