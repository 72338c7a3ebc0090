// Ending a jump host blinds lastcall to all behind it, and cuts off whoever else goes through it.
import { lookup } from 'node:dns/promises';
import { isIPv6, SocketAddress } from 'node:net';
import { entryIn } from '../model/collections.ts';
import type { Deadline } from '../model/deadline.ts';
import type { JumpHost } from '../model/ssh.ts';
import type { Block, Target } from '../model/target.ts';
import { type Duration, type Instant, MINUTE, SECOND } from '../model/time.ts';
import { serverName } from '../transport/ssh/failure.ts';
import type { HostKeys, JumpChain, SshRoute } from '../transport/ssh/port.ts';
import { algorithmOf } from '../transport/ssh/trust.ts';

const LONGEST_DNS_LOOKUP = 3 * SECOND;
const KEYS_KEPT_FOR = MINUTE;

interface Machine {
  /** With its pinned key. Absent if it has no address to dial. */
  route: SshRoute | undefined;
  timeout: Duration;
  /** Every name and address that is the machine's own on every port, where its provider knows them. */
  addresses?: () => Promise<string[]>;
}

export interface JumpHosts {
  /** Bars both actions on a machine that a route of any scope goes through, or that cannot be told from one. */
  protect(target: Target, machine: Machine, deadline: Deadline): Promise<Target>;
  /** For routes that only a listing gives, and on which the user's ssh config may put a jump host. */
  include(routes: (deadline: Deadline) => Promise<SshRoute[]>): void;
}

interface Identified {
  route: SshRoute;
  keys: string[];
  failure?: string;
}

export const canonicalHost = (host: string): string =>
  isIPv6(host) ? new SocketAddress({ address: host, family: 'ipv6' }).address : host.toLowerCase();

/** Absent if it does not resolve here, as may be so for a jump host behind another. */
export function resolveHost(host: string, deadline: Deadline): Promise<string[] | undefined> {
  return deadline
    .atMost(LONGEST_DNS_LOOKUP)
    .run(`resolving ${host}`, () => lookup(host, { all: true }))
    .then(
      (found) => found.map(({ address }) => canonicalHost(address)),
      () => undefined,
    );
}

const isJumpHost = ({ route }: Identified, sign: string, otherwise = ''): Block => ({
  code: 'in-use',
  message:
    `It has the ${sign} of jump host ${serverName(route)}, which lastcall's routes go through. ` +
    `Set its idle-after to off, or leave it out of the scope.${otherwise}`,
});

const mayBeJumpHost = ({ route }: Identified, why: string): Block => ({
  code: 'unsupported',
  message: `lastcall cannot tell whether it is jump host ${serverName(route)}: ${why}.`,
});

/** Whether the machine holds one of the keys. Absent when it cannot be asked. */
function keyTest(hostKeys: HostKeys, { route, timeout }: Machine, own: string[], deadline: Deadline) {
  const asked = new Map<string, Promise<string | undefined>>();
  return async (keys: string[]): Promise<boolean | undefined> => {
    if (keys.some((key) => own.includes(key))) return true;
    const unmatched = keys.filter((key) => !own.some((one) => algorithmOf(one) === algorithmOf(key)));
    if (unmatched.length < keys.length) return false;
    // A server has a key of each of several kinds, and only two of one kind can be compared.
    const kinds = keys.map(algorithmOf).join();
    const ask = async () => route && hostKeys.presented(route, keys, timeout, deadline).catch(() => undefined);
    const presented = await entryIn(asked, kinds, ask);
    return presented === undefined ? undefined : keys.includes(presented);
  };
}

/** `chains` are those of every scope, whether or not anything runs behind them now. Nothing is read or dialled until a machine is due. */
export function createJumpHosts(chains: () => Promise<JumpChain[]>, openHostKeys: () => Promise<HostKeys>): JumpHosts {
  let named: JumpChain[] | undefined;
  const listings: Parameters<JumpHosts['include']>[0][] = [];
  let latest: { until: Instant; jumps: Promise<Identified[]> } | undefined;

  async function findJumps(all: JumpChain[], hostKeys: HostKeys, timeout: Duration, deadline: Deadline) {
    const listed = await Promise.all(listings.map((routes) => routes(deadline.atMost(deadline.remaining / 2))));
    const configured = await hostKeys.configuredFor([...all, ...listed.flat()], timeout, deadline);
    return Promise.all(
      hostKeys
        .jumpsOn([...all, ...configured])
        .map(async (route) => ({ route, ...(await hostKeys.ofJump(route, timeout, deadline)) })),
    );
  }

  function identify(all: JumpChain[], hostKeys: HostKeys, timeout: Duration, deadline: Deadline) {
    const now = deadline.clock.now();
    if (latest && now < latest.until) return latest.jumps;
    const jumps = findJumps(all, hostKeys, timeout, deadline);
    latest = { until: now + KEYS_KEPT_FOR, jumps };
    jumps.catch(() => (latest = undefined));
    return jumps;
  }

  async function objection(machine: Machine, deadline: Deadline): Promise<Block | undefined> {
    named ??= (await chains()).filter(({ jump, identity }) => jump || identity.client === 'openssh');
    if (named.length === 0) return undefined;
    const hostKeys = await openHostKeys();
    const [jumps, own, addresses] = await Promise.all([
      identify(named, hostKeys, machine.timeout, deadline.atMost((deadline.remaining * 2) / 3)),
      machine.route ? hostKeys.onRecord(machine.route, deadline) : [],
      machine.addresses?.().then((all) => all.map(canonicalHost)),
    ]);
    const holdsOneOf = keyTest(hostKeys, machine, own, deadline.atMost(deadline.remaining / 2));

    async function compare(jump: Identified): Promise<Block | undefined> {
      const { host, port } = jump.route;
      const [sameKey, resolved] = await Promise.all([
        jump.keys.length > 0 ? holdsOneOf(jump.keys) : undefined,
        addresses && resolveHost(host, deadline.atMost(deadline.remaining / 2)),
      ]);
      if (sameKey)
        return isJumpHost(jump, 'host key', ' If it is only a clone of that machine, give it a key of its own.');
      // Private addresses repeat, so another key on the same port is another machine. Another port may be a second sshd.
      if (sameKey === false && port === machine.route?.port) return undefined;
      if ([canonicalHost(host), ...(resolved ?? [])].some((name) => addresses?.includes(name))) {
        return isJumpHost(jump, 'address');
      }
      if (jump.keys.length === 0) {
        return mayBeJumpHost(
          jump,
          `its host key has never been seen (${jump.failure ?? ''}). Repair that route, or remove it`,
        );
      }
      if (sameKey === false || resolved) return undefined;
      return mayBeJumpHost(jump, 'this machine shows no host key to compare. End it yourself');
    }

    const blocks = (await Promise.all(jumps.map(compare))).filter((block) => block !== undefined);
    return blocks.find(({ code }) => code === 'in-use') ?? blocks[0];
  }

  return {
    include: (routes) => void listings.push(routes),
    async protect(target, machine, deadline) {
      const block = await objection(machine, deadline);
      return block ? { ...target, abilities: { stop: { block }, terminate: { block } } } : target;
    },
  };
}

/** A `Target.route`: all that the way to a machine has in common with the way to its neighbours in `network`. */
export function routeName(network: string, { port, jump }: { port: number; jump?: JumpHost }): string {
  const via = (hop?: JumpHost): string => (hop ? ` via ${serverName(hop)}${via(hop.jump)}` : '');
  return `port ${port} at ${network}${via(jump)}`;
}
