// Other machines may depend on one that runs no job of its own.
import { counted } from '../../model/text.ts';
import { DAY, type Instant } from '../../model/time.ts';
import type { ListeningPort, Running } from '../observation.ts';
import type { Marks } from '../signals.ts';
import { AGENT_PORTS, SERVER_PORTS } from './background.ts';
import type { Named, Sorted } from './sort.ts';

interface Dependants {
  /** One phrase for each way in which the machine is depended on. */
  uses: string[];
  marks: Marks;
}

const MOST_PORTS_NAMED = 3;

/** The machines behind a NAT instance may need it only now and then. */
const FORWARDING_LASTS = DAY;

export function dependants(running: Running, sorted: Sorted, now: Instant, marks: Marks): Dependants {
  const { nfsMounts } = running;
  const forwarding = forwardingMarks(running, sorted, now, marks);
  const uses = [
    ...clientsOf(running, sorted).slice(0, MOST_PORTS_NAMED),
    ...(nfsMounts ? [`its NFS server lists ${counted(nfsMounts, 'mount')}`] : []),
    ...(now - (forwarding.forwardedAt ?? -Infinity) < FORWARDING_LASTS
      ? ['it forwards packets for other machines']
      : []),
  ];
  return { uses, marks: forwarding };
}

/**
 * Only root can see which process holds a port, so a port is traced by its owner. Ray's nodes keep connections to each
 * other on ports of their own choosing, so their user's ports are left to the witness.
 */
function clientsOf({ ports = [], sshPort }: Running, { all }: Sorted): string[] {
  const uidsOf = (test: (process: Named) => boolean) => new Set(all.filter(test).map(({ uid }) => uid));
  const services = uidsOf(({ role }) => role === 'service');
  const rays = uidsOf(({ program }) => program === 'raylet');
  const tunnels = uidsOf(
    ({ program, role, children, above }) =>
      role === 'runner' &&
      program.startsWith('sshd') &&
      children.length === 0 &&
      above?.program.startsWith('sshd') === true,
  );
  const passedOver = new Set([sshPort, ...AGENT_PORTS, ...all.flatMap(({ testimony }) => testimony?.ports ?? [])]);
  const isServed = ({ port, uid }: ListeningPort) =>
    !passedOver.has(port) && (port in SERVER_PORTS || (services.has(uid) && (port < 1024 || !rays.has(uid))));

  return ports.filter(isServed).flatMap(({ port, uid, remoteConnections, localUids }) => {
    const name = port in SERVER_PORTS ? `port ${port} (${SERVER_PORTS[port]})` : `port ${port}`;
    if (remoteConnections > 0) return [`${name} has ${counted(remoteConnections, 'connection')} from other machines`];
    const isForwarded = localUids.some((caller) => caller !== uid && tunnels.has(caller));
    return isForwarded ? [`${name} has a client through a forwarded port`] : [];
  });
}

/** A machine also forwards for its own containers and guests, so with those about, its count says nothing. */
function forwardingMarks({ forwardedPackets }: Running, { all }: Sorted, now: Instant, marks: Marks): Marks {
  if (!forwardedPackets) return {};
  const runs = (name: RegExp) => all.some(({ program }) => name.test(program));
  if (runs(/^(containerd-shim|conmon|qemu-system|lxc-start|lxd$|incusd$)/)) return {};
  const { forwarded = runs(/^(dockerd|containerd|libvirtd)$/) ? forwardedPackets : 0 } = marks;
  const forwardedAt = forwardedPackets > forwarded ? now : marks.forwardedAt;
  return { forwarded: forwardedPackets, ...(forwardedAt !== undefined && { forwardedAt }) };
}
