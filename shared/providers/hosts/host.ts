import { existsSync } from 'node:fs';
import { linkJumps, SSH_PORT } from '../../config/address.ts';
import { readTargetSettings } from '../../config/target-settings.ts';
import { routeName } from '../../machines/jump-hosts.ts';
import { SSM_PREFIX } from '../../model/secrets.ts';
import type { JumpHost, SshSettings } from '../../model/ssh.ts';
import type { Ability, Block, Target } from '../../model/target.ts';
import { printable } from '../../model/text.ts';
import { serverName } from '../../transport/ssh/failure.ts';
import { hopsOf, type SshRoute } from '../../transport/ssh/port.ts';
import { type Entry, type Hop, localUser, TAG_PREFIX } from './entry.ts';

export interface Host {
  id: string;
  entry: Entry;
  /** The entry with the scope's `ssh` filled in. */
  way: JumpHost;
}

export function hostOf(entry: Entry, ssh: SshSettings): Host {
  const { sshUser, sshPort } = readTargetSettings(entry.tags ?? {}, TAG_PREFIX);
  const { host, identityFiles } = entry;
  const said = { port: entry.port ?? sshPort ?? ssh.port, user: entry.user ?? sshUser ?? ssh.user };
  const { port = SSH_PORT, user = localUser() } = said;
  const typing = (hop: Hop, login: Pick<Hop, 'user' | 'port'>) =>
    ssh.client === 'openssh' && { typed: { name: hop.host, ...hop.typed, ...login } };
  const chain = hopsOf<Hop>(entry).map((hop) => ({
    ...hop,
    ...typing(hop, { user: hop.user ?? ssh.user, port: hop.port }),
    jump: undefined,
  }));
  const jump = entry.jump === undefined ? ssh.jump : linkJumps(chain, ssh.user ?? localUser());
  const way = { host, port, user, identityFiles, jump, ...typing(entry, said) };
  // A jump host that is itself watched is not reached through itself.
  const itself = hopsOf<JumpHost>(way).find((hop) => hop.host === host && hop.port === port);
  if (itself) way.jump = itself.jump;
  return { id: idOf(way), entry, way };
}

/** `hosts:gpu1:22/via/bastion:2222`. The user is no part of it. */
export function idOf(way: JumpHost): string {
  return `hosts:${[way, ...hopsOf(way).reverse()].map(serverName).join('/via/')}`;
}

export const NO_STOP_COMMAND: Block = {
  code: 'unsupported',
  message: 'A static host is stopped by a command. Add one to the hosts block, such as stopCommand: sudo poweroff.',
};

export function targetOf(host: Host, canStop: boolean): Target {
  const ability: Ability = canStop
    ? { action: 'stop', note: 'It is stopped by its stopCommand.' }
    : { block: NO_STOP_COMMAND };
  const { id, entry, way } = host;
  const settings = readTargetSettings(entry.tags ?? {}, TAG_PREFIX);
  const owner = [settings.owner, entry.tags?.['Owner'], entry.tags?.['owner']].find(Boolean);
  return {
    id,
    name: serverName(way),
    aliases: [...new Set([way.host, ...(entry.aliases ?? [])])],
    kind: 'host',
    // Only a look shows a new life, by the boot id.
    life: 'static',
    ...(owner && { owner: printable(owner) }),
    ...(way.jump && { place: `via ${serverName(way.jump)}` }),
    route: routeName('static hosts', way),
    settings,
    abilities: { stop: ability, terminate: ability },
    detail: null,
  };
}

export function routeOf({ entry, way }: Host, ssh: SshSettings, hostKey?: string): SshRoute {
  const withKeys = (hop: JumpHost): JumpHost =>
    hop === ssh.jump
      ? hop
      : { ...hop, identityFiles: hop.identityFiles && keysOf(hop, ssh), jump: hop.jump && withKeys(hop.jump) };
  return {
    host: way.host,
    port: way.port,
    user: way.user,
    typed: way.typed,
    identity: { ...ssh, identityFiles: keysOf(way, ssh) },
    tags: entry.tags,
    hostKey,
    knownHostsFile: ssh.knownHostsFile,
    jump: way.jump && withKeys(way.jump),
  };
}

/**
 * A host file often comes from someone else's machine, so, as in ssh, a key that is not on this one is passed over.
 * With nothing else to offer it stays, and the failure names it.
 */
function keysOf({ identityFiles: own = [] }: JumpHost, ssh: SshSettings): string[] {
  const atHand = own.filter((path) => path.startsWith(SSM_PREFIX) || path.includes('{') || existsSync(path));
  const keys = [...new Set([...atHand, ...ssh.identityFiles])];
  return keys.length > 0 || ssh.agent ? keys : own;
}
