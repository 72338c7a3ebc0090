import { homedir } from 'node:os';
import { dirname } from 'node:path';
import leven from 'leven';
import { LineType, parse } from 'ssh-config';
import { globSync } from 'tinyglobby';
import { MOST_JUMPS, parseHost, SSH_PORT } from '../../../config/address.ts';
import { resolvePath } from '../../../config/files.ts';
import { indexBy } from '../../../model/collections.ts';
import { fitsPatternList } from '../../../model/text.ts';
import { hopsOf } from '../../../transport/ssh/port.ts';
import {
  checkHostCount,
  type Entry,
  type Hop,
  jumpChainAt,
  keyPath,
  localUser,
  namesInProxy,
  NEEDS_OPENSSH,
  portAt,
  readAt,
  type Refusal,
  refusal,
} from '../entry.ts';
import {
  MAX_BLOCKS,
  MAX_BYTES,
  MAX_INCLUDE_DEPTH,
  MAX_INCLUDED_FILES,
  MAX_PATTERN_BLOCKS,
  MAX_SETTINGS_PER_BLOCK,
} from '../limits.ts';
import { fault, type Line, type Place, readSource, shortLinesOf, type Source } from '../source.ts';

interface OpenSshConfig {
  /** What ssh would make of this host: the config fills in whatever the entry leaves out. */
  apply(entry: Entry): Entry | Refusal;
  /** Each `Host` name that is neither a pattern nor a jump host of another. */
  entries(): (Entry | Refusal)[];
}

class Unsupported extends Error {
  readonly place: Place;

  constructor(place: Place, reason: string) {
    super(reason);
    this.place = place;
  }
}

/** `forOpenSsh` if the system's ssh will read the same config, and so can be left all that is not understood here. */
export async function readOpenSshConfig(source: Source, forOpenSsh: boolean): Promise<OpenSshConfig> {
  const blocks = await readBlocks(source);
  const optionsFor = optionsFinder(blocks);
  const jumpedThrough = new Set<string>();
  const named = new Map<string, { word: string; place: Place }>();
  for (const line of new Set(blocks.map(({ conditions }) => conditions.at(-1)))) {
    if (line?.keyword !== 'host') continue;
    for (const word of line.words.filter((each) => !isPattern(each)))
      named.set(word.toLowerCase(), { word, place: line.place });
    checkHostCount(named.size, line.place);
  }

  function resolve(hop: Hop, depth: number): Hop {
    const alias = hop.host;
    const options = optionsFor(alias, hop.user);
    const { first, undecided } = options;
    const subject = depth === 0 ? 'it' : `its jump host ${alias}`;
    const [hostName, portSetting, domains] = ['hostname', 'port', 'canonicaldomains'].map((key) => first.get(key));
    const port = hop.port ?? (portSetting && portAt(portSetting.words[0], portSetting.place));
    const user = hop.user ?? first.get('user')?.words[0];
    const proxy = hop.jump === undefined ? first.get('proxy') : undefined;
    const isProxied = proxy?.keyword === 'proxycommand' && proxy.words[0].toLowerCase() !== 'none';
    // ssh minds the case of a name.
    const typed = forOpenSsh ? { name: named.get(alias)?.word ?? alias, configFile: source.file } : undefined;

    /** It then goes by its own name: behind different proxies, one address is different machines. */
    function leaveToSsh(place: Place, reason: string): Hop {
      if (!typed) throw new Unsupported(place, `${subject} ${reason}`);
      const through = proxy && namesInProxy([...(isProxied ? [] : ['ssh']), ...proxy.words].join(' '), alias);
      for (const name of through ?? []) jumpedThrough.add(name);
      return { ...hop, ...(!undecided && { port, user }), typed, jump: hop.jump ?? (proxy && 'none') };
    }

    if (undecided) {
      const reason = `depends on a Match exec or the like, ${NEEDS_OPENSSH}, or give it a Host block above that line.`;
      return leaveToSsh(undecided.place, reason);
    }
    if (isProxied) return leaveToSsh(proxy.place, `is behind a ProxyCommand, ${NEEDS_OPENSSH}, or use ProxyJump.`);
    const host = hostName ? readAt(hostName.place, 'HostName', hostNameOf(alias, options), parseHost) : alias;
    if (domains && /^(yes|always)$/i.test(first.get('canonicalizehostname')?.words[0] ?? '') && !/[.:]/.test(host)) {
      return leaveToSsh(
        domains.place,
        'relies on CanonicalDomains. Give it a full HostName, or set ssh.client: openssh.',
      );
    }
    const expand = (text: string) => expandTokens(text, alias, { host, port, user });

    let { jump } = hop;
    if (proxy) {
      const value = proxy.words[0];
      if (depth >= MOST_JUMPS) {
        throw new Unsupported(proxy.place, `its jump hosts form a loop, or number over ${MOST_JUMPS}. Shorten it.`);
      }
      jump = jumpChainAt(expand(value), proxy.place);
      // `Host *` with a ProxyJump also matches the jump host, which cannot be reached through itself.
      const itself = hopsOf<Hop>({ jump }).find((each) => each.host === alias && (each.port ?? port) === port);
      if (itself) jump = itself.jump ?? 'none';
    }
    if (typeof jump === 'object') jumpedThrough.add(jump.host);

    const keys = options.identityFiles.filter(({ words }) => !typed && words[0].toLowerCase() !== 'none');
    const identityFiles = [...(hop.identityFiles ?? []), ...keys.map((k) => keyPath(expand(k.words[0]), k.place))];
    return {
      host,
      port,
      user,
      typed,
      identityFiles: identityFiles.length > 0 ? [...new Set(identityFiles)] : undefined,
      jump: typeof jump === 'object' ? resolve(jump, depth + 1) : jump,
    };
  }

  function apply(entry: Entry): Entry | Refusal {
    try {
      return { ...entry, ...resolve(entry, 0), aliases: [...new Set([...(entry.aliases ?? []), entry.host])] };
    } catch (error) {
      if (error instanceof Unsupported) return refusal(entry.aliases?.[0] ?? entry.host, error.place, error.message);
      throw error;
    }
  }

  function entries(): (Entry | Refusal)[] {
    const resolved = [...named].map(([alias, { place }]) => ({
      alias,
      entry: dialable(apply({ host: alias }), place),
    }));
    return resolved.filter(({ alias }) => !jumpedThrough.has(alias)).map(({ entry }) => entry);
  }

  return { apply, entries };
}

/** An alias may be any word, and without a `HostName` it is also the address. */
function dialable(entry: Entry | Refusal, place: Place): Entry | Refusal {
  if ('refused' in entry) return entry;
  const host = parseHost(entry.host);
  return 'value' in host
    ? { ...entry, host: host.value }
    : refusal(entry.host, place, 'it is no address. Add a HostName.');
}

function expandTokens(text: string, alias: string, { host, port, user }: Hop): string {
  const tokens: Record<string, (() => string) | undefined> = {
    '%%': () => '%',
    '%d': homedir,
    '%h': () => host,
    '%n': () => alias,
    '%p': () => String(port ?? SSH_PORT),
    '%r': () => user ?? localUser(),
    '%u': localUser,
  };
  return text.replace(/%.|\$\{(\w+)\}/g, (token, variable?: string) =>
    variable === undefined ? (tokens[token]?.() ?? token) : (process.env[variable] ?? token),
  );
}

interface Directive {
  /** In lower case. */
  keyword: string;
  words: [string, ...string[]];
  place: Place;
}

interface Block {
  /** Its own `Host` or `Match` line, after those of the blocks that included its file. All must hold. */
  conditions: Directive[];
  settings: Directive[];
}

const SETTING = /^(hostname|port|user|identityfile|proxyjump|proxycommand|canonicalizehostname|canonicaldomains)$/;

/** Passing over one of these would have us dial another machine. No other keyword of ssh is within two letters of them. */
const ROUTING = ['HostName', 'ProxyJump', 'ProxyCommand'];

function refuseMisspelling({ keyword, place }: Directive): void {
  if (SETTING.test(keyword)) return;
  const meant = ROUTING.find((known) => leven(known.toLowerCase(), keyword) <= 2);
  if (meant) throw fault(place, `${keyword} is not a keyword of ssh. Did you mean ${meant}?`);
}

/** The config as one run of blocks, with each `Include` in its place. */
async function readBlocks(top: Source): Promise<Block[]> {
  const blocks: Block[] = [];
  let includedFiles = 0;
  let room = MAX_BYTES;

  function open(conditions: Directive[]): Block {
    const block = { conditions, settings: [] };
    if (blocks.push(block) > MAX_BLOCKS)
      throw fault(top, `it has more blocks than the limit of ${MAX_BLOCKS}. Split it.`);
    return block;
  }

  async function read(source: Source, outer: Directive[], depth: number): Promise<void> {
    room -= Buffer.byteLength(source.text);
    if (room < 0) throw fault(top, `with its includes, it is over the limit of ${MAX_BYTES} bytes. Split it.`);
    let block = open(outer);
    for (const line of shortLinesOf(source)) {
      const directive = directiveOf(line);
      refuseMisspelling(directive);
      const { keyword, words } = directive;
      if (keyword === 'host' || keyword === 'match') block = open([...outer, directive]);
      if (SETTING.test(keyword) && block.settings.push(directive) > MAX_SETTINGS_PER_BLOCK) {
        throw fault(line, `a block has more settings than the limit of ${MAX_SETTINGS_PER_BLOCK}. Remove repeats.`);
      }
      if (keyword !== 'include') continue;
      const matches = words.flatMap((pattern) => included(pattern, top.file));
      for (const [index, file] of matches.entries()) {
        if (depth >= MAX_INCLUDE_DEPTH) {
          throw fault(line, `includes nest past the limit of ${MAX_INCLUDE_DEPTH}. Check that none includes itself.`);
        }
        if (includedFiles + matches.length - index > MAX_INCLUDED_FILES) {
          throw fault(line, `more files are included than the limit of ${MAX_INCLUDED_FILES}. Narrow the pattern.`);
        }
        includedFiles += 1;
        await read(await readSource(file), block.conditions, depth + 1);
      }
      block = open(block.conditions);
    }
  }

  await read(top, [], 0);
  return blocks;
}

/** As in ssh, a pattern that matches nothing is no fault, and `**` goes no deeper than `*`. */
function included(pattern: string, topFile: string): string[] {
  const wanted = (pattern.startsWith('~') ? resolvePath(pattern, '/') : pattern).replace(/\*+/g, '*');
  return globSync(wanted, { cwd: dirname(topFile), absolute: true, expandDirectories: false }).sort();
}

/** Parsed a line at a time, since the library counts none and would take a missing value from the next line. */
function directiveOf(line: Line): Directive {
  try {
    const [parsed] = parse(line.text);
    if (parsed?.type === LineType.DIRECTIVE && /^[a-z\d]+$/i.test(parsed.param)) {
      const keyword = parsed.param.toLowerCase();
      const [first, ...rest] = typeof parsed.value === 'string' ? [parsed.value] : parsed.value.map(({ val }) => val);
      if (first) return { keyword, words: [first, ...rest], place: line };
    }
  } catch {
    // The library's own message quotes the line, and a command there may hold a password.
  }
  throw fault(line, 'this is not a keyword and a value. Write it like "Port 22", and close every quote.');
}

interface Options {
  /** The first value of each setting. `ProxyJump` and `ProxyCommand` compete for one place, `proxy`. */
  first: Map<string, Directive>;
  identityFiles: Directive[];
  /** A `Match` that would decide where we connect, and that cannot be judged without running something. */
  undecided?: Directive;
}

interface Subject {
  alias: string;
  user?: string;
  final: boolean;
  options: Options;
}

function isPattern(word: string): boolean {
  return /^!|[*?]/.test(word);
}

/** Stands in for the library's `compute`, which runs commands, looks names up and tries every block on every host. */
function optionsFinder(blocks: Block[]): (alias: string, user?: string) => Options {
  const numbered = blocks.map((block, order) => ({ ...block, order })).filter(({ settings }) => settings.length > 0);
  const namesOf = ({ conditions }: Block) =>
    conditions.find(({ keyword, words }) => keyword === 'host' && !words.some(isPattern))?.words;
  const general = numbered.filter((block) => !namesOf(block));
  const named = indexBy(numbered, (block) => namesOf(block)?.map((name) => name.toLowerCase()) ?? []);
  const excess = general[MAX_PATTERN_BLOCKS]?.settings[0];
  if (excess) {
    throw fault(excess.place, `more blocks have a wildcard than the limit of ${MAX_PATTERN_BLOCKS}. Merge some.`);
  }
  const hasFinalPass = blocks.some(({ conditions }) =>
    conditions.some(({ keyword, words }) => keyword === 'match' && words.some((word) => /^final$/i.test(word))),
  );

  function pass(name: string, subject: Subject): void {
    const judged = new Map<Directive, boolean | undefined>();
    for (const block of [...named(name), ...general].sort((a, b) => a.order - b.order)) {
      for (const condition of block.conditions) {
        if (judged.has(condition)) continue;
        judged.set(condition, condition.keyword === 'host' ? listed(condition.words, name) : match(condition, subject));
      }
      if (block.conditions.some((condition) => judged.get(condition) === false)) continue;
      const doubt = block.conditions.find((condition) => judged.get(condition) === undefined);
      takeSettings(block, subject, doubt);
    }
  }

  return (alias, user) => {
    const options: Options = { first: new Map(), identityFiles: [] };
    pass(alias, { alias, user, final: false, options });
    if (hasFinalPass) pass(hostNameOf(alias, options), { alias, user, final: true, options });
    return options;
  };
}

function hostNameOf(alias: string, { first }: Options): string {
  return (first.get('hostname')?.words[0].replaceAll('%h', () => alias) ?? alias).toLowerCase();
}

function takeSettings({ settings }: Block, { options, final }: Subject, doubt: Directive | undefined): void {
  for (const setting of settings) {
    const slot = setting.keyword.startsWith('proxy') ? 'proxy' : setting.keyword;
    if (slot === 'identityfile') options.identityFiles.push(setting);
    // By the final pass, ssh has settled on the host name.
    else if (options.first.has(slot) || (final && slot === 'hostname')) continue;
    else if (doubt) options.undecided ??= doubt;
    else options.first.set(slot, setting);
  }
}

/** Undefined when it hangs on a criterion that we do not evaluate, such as `exec`. */
function match({ words }: Directive, { alias, user, final, options }: Subject): boolean | undefined {
  const rest = words.map((word) => word.toLowerCase());
  const values: Record<string, (() => string) | undefined> = {
    host: () => hostNameOf(alias, options),
    originalhost: () => alias,
    user: () => user ?? options.first.get('user')?.words[0] ?? localUser(),
    localuser: localUser,
  };
  let decided = true;
  for (let word = rest.shift(); word !== undefined; word = rest.shift()) {
    const criterion = word.replace(/^!/, '');
    let holds: boolean | undefined;
    if (criterion === 'all') holds = true;
    else if (criterion === 'final' || criterion === 'canonical') holds = final;
    else {
      const patterns = (rest.shift() ?? '').split(',');
      const value = Object.hasOwn(values, criterion) ? values[criterion]?.() : undefined;
      holds = value === undefined ? undefined : listed(patterns, value.toLowerCase());
    }
    if (holds === undefined) decided = false;
    else if (holds === word.startsWith('!')) return false;
  }
  return decided || undefined;
}

function listed(written: string[], name: string): boolean {
  const patterns = written.map((pattern) => pattern.toLowerCase());
  return fitsPatternList(patterns, name);
}
