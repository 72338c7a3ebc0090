import { canonicalHost, resolveHost } from '../../machines/jump-hosts.ts';
import type { Deadline } from '../../model/deadline.ts';
import { MINUTE } from '../../model/time.ts';
import { type Instance, ipv6Of, publicAddressesOf } from './instance.ts';
import { CachedLookup } from './lookup.ts';

export function namesOf(instance: Instance): string[] {
  return [
    instance.Tags['Name'],
    instance.PrivateIpAddress,
    instance.PublicIpAddress,
    instance.PrivateDnsName,
    instance.PublicDnsName,
    ...instance.NetworkInterfaces.flatMap((card) => card.PrivateIpAddresses.map((one) => one.PrivateIpAddress)),
    ...publicAddressesOf(instance).map(({ address }) => address),
    ...ipv6Of(instance),
  ].filter((name) => name !== undefined);
}

/** Keeps the plain cases out of the listing, so that they raise no alerts. What keeps a jump host running is its host key. */
export function createJumpHostFinder(jumpHosts: string[]) {
  const resolved = new CachedLookup<string[]>(5 * MINUTE);

  return async (deadline: Deadline): Promise<(instance: Instance) => boolean> => {
    const resolve = async (host: string) => {
      const found = await resolveHost(host, deadline);
      return found ? [[host, found] as const] : [];
    };
    const answers = await resolved.get(jumpHosts, deadline, async (hosts) =>
      (await Promise.all(hosts.map(resolve))).flat(),
    );
    const addresses = [...answers.values()].flatMap((answer) => ('value' in answer && answer.value) || []);
    const known = new Set([...jumpHosts, ...addresses].map(canonicalHost));
    return (instance) => namesOf(instance).some((name) => known.has(canonicalHost(name)));
  };
}
