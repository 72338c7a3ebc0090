// The jump hosts that the user's ssh config puts on a route, by `ProxyJump` or by a `ProxyCommand` that runs ssh.
import { homedir } from 'node:os';
import { basename } from 'node:path';
import { parseArgs } from 'node:util';
import { parse } from 'shell-quote';
import type { JumpHost, Typed } from '../../model/ssh.ts';
import { USUAL_CONFIG } from './openssh-command.ts';
import type { SshRoute } from './port.ts';

/** What `ssh -G` prints, by keyword. Empty for a route that ssh refuses. */
export type Settings = Partial<Record<string, string>>;

/** Ends a loop, such as that of a `ProxyJump` under `Host *`. */
const DEEPEST = 4;

const TAKE_A_VALUE = Object.fromEntries(
  'BbcDEeFIiJLlmOoPpQRSWw'.split('').map((short) => [short, { type: 'string', short, multiple: true } as const]),
);

function typedAs(written: string, configFile: string | undefined): Typed[] {
  const [, user, name, port] =
    /^(?:ssh:\/\/)?(?:(.+)@)?(\[[\da-f:]+\]|[\w.-]+|[\da-f:]+)(?::(\d+))?$/i.exec(written) ?? [];
  return name ? [{ name: name.replace(/[[\]]/g, ''), user, port: Number(port) || undefined, configFile }] : [];
}

const chainOf = (written: string, configFile: string | undefined) =>
  written.split(',').flatMap((hop) => typedAs(hop, configFile));

function dialledBy(command: string): Typed[] {
  // Only a shell knows what `$(…)` gives, and a redirection is no word. Neither must pass for a host.
  const words = parse(command.replace(/\$\(.*?\)|(?<= )\d?>[^\s'"]+/g, '?'), (variable) => `$${variable}`).flatMap(
    (token) => (typeof token === 'string' ? token : 'pattern' in token ? token.pattern : []),
  );
  const start = words.findIndex((word) => basename(word) === 'ssh');
  // What `gcloud compute ssh` or `tsh proxy ssh` is given is no host of ssh's.
  if (start < 0 || words.slice(0, start).some((word) => !/^(exec|env|\w+=.*)$/.test(word))) return [];
  const args = words.slice(start + 1);
  const { values, positionals } = parseArgs({ args, options: TAKE_A_VALUE, strict: false });
  const given = (flag: string) => [values[flag] ?? []].flat().map(String);
  const option = (name: string) =>
    given('o').flatMap((each) => new RegExp(`^${name}[= ](.*)`, 'i').exec(each)?.[1] ?? [])[0];

  const configFile = given('F')[0]?.replace(/^(~|\$HOME)(?=\/)/, homedir()) ?? USUAL_CONFIG;
  const [last] = positionals.flatMap((word) => typedAs(word, configFile));
  if (!last) return [];
  const port = Number(given('p')[0] ?? option('Port')) || last.port;
  const before = chainOf(given('J')[0] ?? option('ProxyJump') ?? '', configFile);
  return [...before, { ...last, port, user: given('l')[0] ?? last.user, proxyCommand: option('ProxyCommand') }];
}

/** In the order in which they are dialled. */
function hopsIn(settings: Settings, { typed, host }: SshRoute): Typed[] {
  const { proxyjump, proxycommand = '', hostname: h, port: p, user: r } = settings;
  const tokens: Settings = { h, p, r, n: typed?.name ?? host, '%': '%' };
  const expand = (text: string) => text.replace(/%(.)/g, (whole, letter: string) => tokens[letter] ?? whole);
  return proxyjump ? chainOf(expand(proxyjump), typed?.configFile) : dialledBy(expand(proxycommand));
}

/** For a route with no `jump` of its own. Each is the last host of a chain. `known` are the route's own settings. */
export async function configuredJumps(
  route: SshRoute,
  settingsOf: (route: SshRoute) => Promise<Settings>,
  known?: Settings,
  depth = 0,
): Promise<JumpHost[]> {
  const found: JumpHost[] = [];
  let jump: JumpHost | undefined;
  for (const typed of depth < DEEPEST ? hopsIn(known ?? (await settingsOf(route)), route) : []) {
    const asked = { host: typed.name, port: 0, user: '', typed, identity: route.identity };
    const { hostname, port, user = '' } = await settingsOf(asked);
    if (hostname === undefined) break;
    if (!jump) found.push(...(await configuredJumps(asked, settingsOf, undefined, depth + 1)));
    jump = { host: hostname, port: Number(port), user, typed, jump };
  }
  return jump ? [...found, jump] : found;
}
