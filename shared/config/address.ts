import { isIPv4, isIPv6 } from 'node:net';
import type { JumpHost } from '../model/ssh.ts';
import { type Parsed, parsePort } from '../model/values.ts';

export const SSH_PORT = 22;
export const MOST_JUMPS = 8;
export const LONGEST_ADDRESS = 600;

/** What `[user@]host[:port]` says; the scope fills in the rest. */
export interface Address {
  host: string;
  port?: number;
  user?: string;
}

const FORM = 'Write [user@]host[:port], with an IPv6 address in brackets if it has a port.';
const HOST_NAME = /^\w[\w-]{0,62}(\.\w[\w-]{0,62})*\.?$/;

/** One spelling for each host: a name in lower case, an IPv6 address in its shortest form and without brackets. */
export function parseHost(written: string): Parsed<string> {
  const text = written.trim().replace(/^\[(.*)\]$/, '$1');
  if (isIPv6(text)) {
    const [address = '', ...zone] = text.split('%');
    return { value: [new URL(`ssh://[${address}]`).hostname.slice(1, -1), ...zone].join('%') };
  }
  if (text === '') return { problem: `has no host. ${FORM}` };
  // A resolver would read 010.0.0.1 as octal, and 10.1 as 10.0.0.1.
  if (/^[\d.]+$/.test(text) && !isIPv4(text)) {
    return { problem: 'is not an IPv4 address. Write four numbers from 0 to 255, with no leading zeros.' };
  }
  if (text.length > 253 || !HOST_NAME.test(text)) return { problem: `has no valid host name or address. ${FORM}` };
  return { value: text.toLowerCase() };
}

export function parseUser(written: string): Parsed<string> {
  const user = written.trim();
  return /^[\p{L}\p{N}_][\p{L}\p{N}_.@\\$+-]{0,254}$/u.test(user)
    ? { value: user }
    : { problem: 'has no valid user name. Write the login name alone, such as ubuntu.' };
}

/** `[user@]host[:port]`, also as an `ssh://` URL. A bare IPv6 address has no port, even if it ends in `:22`. */
export function parseAddress(written: string): Parsed<Address> {
  if (written.length > LONGEST_ADDRESS) return { problem: `is too long for an address. ${FORM}` };
  const text = written.trim().replace(/^ssh:\/\/(.*?)\/?$/i, '$1');
  const at = text.lastIndexOf('@');
  const userText = at < 0 ? undefined : text.slice(0, at);
  const server = text.slice(at + 1);
  if (server.includes('/')) return { problem: `is a URL, a path or a network, not one host. ${FORM}` };
  if (userText?.includes(':')) return { problem: `holds a password, and lastcall logs in only with keys. ${FORM}` };
  const [, hostText = server, portText] = /^(\[.*\]|[^:]*):([^:]*)$/.exec(server) ?? [];

  const host = parseHost(hostText);
  if ('problem' in host) return host;
  const user = userText === undefined ? undefined : parseUser(userText);
  if (user && 'problem' in user) return user;
  const port = portText === undefined ? undefined : parsePort(portText);
  if (port && 'problem' in port) return { problem: 'has no valid port. Write a whole number from 1 to 65535.' };
  return { value: { host: host.value, ...(port && { port: port.value }), ...(user && { user: user.value }) } };
}

export function formatAddress({ host, port, user }: Address): string {
  const server = port === undefined ? host : `${host.includes(':') ? `[${host}]` : host}:${port}`;
  return user === undefined ? server : `${user}@${server}`;
}

/** As in ProxyJump: the first is dialled first. `none` and `off` give an empty chain. */
export function parseJumpChain(text: string): Parsed<Address[]> {
  if (/^(none|off)$/i.test(text.trim())) return { value: [] };
  const hops = text.split(',');
  if (hops.length > MOST_JUMPS) return { problem: `has over ${MOST_JUMPS} jump hosts. Use a shorter chain.` };
  const chain: Address[] = [];
  for (const hop of hops) {
    const address = parseAddress(hop);
    if ('problem' in address) return address;
    chain.push(address.value);
  }
  return { value: chain };
}

/** The last host of a chain, reached through those before it. A jump host never inherits the target's port. */
export function linkJumps(
  chain: (Address & { identityFiles?: string[] })[],
  defaultUser: string,
): JumpHost | undefined {
  return chain.reduce<JumpHost | undefined>(
    (jump, hop) => ({ ...hop, port: hop.port ?? SSH_PORT, user: hop.user ?? defaultUser, ...(jump && { jump }) }),
    undefined,
  );
}
