import { SSH_PORT } from '../../config/address.ts';
import { readTargetSettings } from '../../config/target-settings.ts';
import { routeName } from '../../machines/jump-hosts.ts';
import { groupBy } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import type { JumpHost } from '../../model/ssh.ts';
import type { Target } from '../../model/target.ts';
import { printable } from '../../model/text.ts';
import { SECOND } from '../../model/time.ts';
import type { Peer, ScopeSettings } from '../definition.ts';
import { abilitiesOf, controllerOf } from './abilities.ts';
import type { Account } from './account.ts';
import { type Detail, targetIdOf } from './detail.ts';
import { createFactFinder, type Facts } from './facts.ts';
import { groupsOf } from './groups.ts';
import { type Instance, ipv6Of, lifeOf, type Tags } from './instance.ts';
import { createJumpHostFinder } from './jump-hosts.ts';
import { recognise } from './orchestrators.ts';
import type { Ec2Config } from './schema.ts';
import { looksAt } from './selection.ts';
import { billsOf } from './still-bills.ts';

const LONGEST_LOOKUPS = 10 * SECOND;

export type ToTargets = (instances: Instance[], deadline: Deadline) => Promise<Target[]>;

const identityFilesOf = (hop: Pick<JumpHost, 'identityFiles' | 'jump'> | undefined): string[] =>
  hop ? [...(hop.identityFiles ?? []), ...identityFilesOf(hop.jump)] : [];

/** A target is queued and stored, and tags can hold secrets. Without the other scopes' blocks, any tag may be needed. */
function neededTags(tags: Tags, scope: ScopeSettings, blocks: Ec2Config[] | undefined): Tags {
  const files = identityFilesOf(scope.ssh);
  const needed = (key: string) =>
    !blocks ||
    blocks.some((block) => Object.hasOwn(block.tags, key)) ||
    files.some((file) => file.includes(`{${key}}`));
  return Object.fromEntries(Object.entries(tags).filter(([key]) => needed(key)));
}

function addressOf(instance: Instance, kind: Ec2Config['address']): string | undefined {
  return { private: instance.PrivateIpAddress, public: instance.PublicIpAddress, ipv6: ipv6Of(instance)[0] }[kind];
}

function ownerOf(instance: Instance): string | undefined {
  const { owner, Owner } = instance.Tags;
  const name = [recognise(instance)?.owner, Owner, owner].find((one) => one && one !== 'dstack');
  return name && printable(name);
}

function toTarget(instance: Instance, facts: Facts, detail: Detail, config: Ec2Config, scope: ScopeSettings): Target {
  const { InstanceId, Tags, region, account } = instance;
  const orchestrated = recognise(instance);
  const settings = readTargetSettings(Tags, 'lastcall:');
  const network = `${config.address} addresses in ${instance.VpcId ?? `${account} ${region}`}`;
  return {
    id: targetIdOf(region, InstanceId),
    name: InstanceId,
    aliases: Tags['Name'] ? [printable(Tags['Name'])] : undefined,
    kind: 'instance',
    life: lifeOf(instance),
    startedAt: instance.LaunchTime.getTime(),
    owner: settings.owner ?? ownerOf(instance),
    orchestrator: orchestrated?.orchestrator,
    place: `${account} ${region}`,
    route: routeName(network, { port: settings.sshPort ?? scope.ssh.port ?? SSH_PORT, jump: scope.ssh.jump }),
    fleet: orchestrated?.fleet,
    settings,
    abilities: abilitiesOf(instance, facts),
    ...billsOf(instance),
    holdCommand: `aws ec2 create-tags --region ${region} --resources ${InstanceId} --tags Key=lastcall:hold-until,Value={until}`,
    detail,
  };
}

/** Turns descriptions into targets, with the lookups that their abilities need. */
export function createTargetMaker(
  account: Account,
  config: Ec2Config,
  scope: ScopeSettings,
  peers: Peer<Ec2Config>[] | undefined,
): ToTargets {
  const findFacts = createFactFinder(account);
  const findJumpHosts = createJumpHostFinder(scope.jumpHosts);
  const blocks = peers && [config, ...peers.map(({ block }) => block)];
  const othersGroupBy = (place: Detail) =>
    (peers ?? []).flatMap(({ block, settings }) => (looksAt(block, place) ? (settings.groupBy ?? []) : []));

  async function inRegion(region: string, instances: Instance[], deadline: Deadline): Promise<Target[]> {
    const lookups = deadline.atMost(Math.min(LONGEST_LOOKUPS, deadline.remaining / 2));
    const uncontrolled = instances.filter((instance) => !controllerOf(instance));
    const [factsOf, isJumpHost, home] = await Promise.all([
      findFacts(region, uncontrolled, lookups),
      findJumpHosts(lookups),
      account.isHome(region, lookups),
    ]);
    return instances.map((instance) => {
      const { head, idleByDesign } = recognise(instance) ?? {};
      const detail: Detail = {
        region,
        account: instance.account,
        home,
        type: instance.InstanceType,
        state: instance.State.Name,
        seenAt: deadline.clock.now(),
        tags: neededTags(instance.Tags, scope, blocks),
        address: addressOf(instance, config.address),
        head,
        idleByDesign: isJumpHost(instance) ? 'jump host' : idleByDesign,
        billing: {
          market: instance.InstanceLifecycle ?? 'on-demand',
          platform: instance.PlatformDetails ?? 'Linux/UNIX',
          tenancy: instance.Placement?.Tenancy ?? 'default',
          zone: instance.Placement?.AvailabilityZone,
        },
      };
      return {
        ...toTarget(instance, factsOf(instance), detail, config, scope),
        ...groupsOf(instance, scope.groupBy, othersGroupBy(detail)),
      };
    });
  }

  return async (instances, deadline) => {
    const regions = [...groupBy(instances, ({ region }) => region)];
    return (await Promise.all(regions.map(([region, some]) => inRegion(region, some, deadline)))).flat();
  };
}
