import type { JumpHost } from '../../model/ssh.ts';
import { serverName } from './failure.ts';
import { chooseFiles } from './keyring.ts';
import type { JumpChain, SshRoute } from './port.ts';

/** Tells servers apart: the same address behind another jump host or tunnel is another server. */
export function serverId(route: Pick<SshRoute, 'host' | 'port' | 'jump' | 'tunnel'>): string {
  const { jump, tunnel } = route;
  if (jump) return `${serverId({ ...jump, tunnel })} > ${serverName(route).toLowerCase()}`;
  return tunnel ? `tunnel ${tunnel.name}` : serverName(route).toLowerCase();
}

/** The route whose target is the jump host. */
export function routeTo({ identityFiles, ...host }: JumpHost, route: JumpChain): SshRoute {
  const { identity, tags, knownHostsFile, tunnel } = route;
  const own = { ...identity, identityFiles: identityFiles ?? identity.identityFiles };
  const jump = host.jump && { ...host.jump, identityFiles: host.jump.identityFiles ?? identity.identityFiles };
  return { ...host, jump, identity: own, tags, knownHostsFile, tunnel };
}

/** Routes that would log in the same way at every hop have the same id. */
export function loginId(route: SshRoute): string {
  const { user, identity, tags, knownHostsFile, jump } = route;
  const { files } = chooseFiles(identity.identityFiles, tags);
  const own = JSON.stringify([serverId(route), user, files, identity.passphrase, identity.agent, knownHostsFile]);
  return jump ? loginId(routeTo(jump, route)) + own : own;
}

export const hopsTo = ({ jump }: { jump?: JumpHost }): number => (jump ? 1 + hopsTo(jump) : 1);
