import { dirname } from 'node:path';
import leven from 'leven';
import { LineType, parse } from 'ssh-config';
import { globSync } from 'tinyglobby';
import { resolvePath } from '../../../config/files.ts';
import { MAX_BLOCKS, MAX_BYTES, MAX_INCLUDE_DEPTH, MAX_INCLUDED_FILES, MAX_SETTINGS_PER_BLOCK } from '../limits.ts';
import { fault, type Line, type Place, readSource, shortLinesOf, type Source } from '../source.ts';

export interface Directive {
  /** In lower case. */
  keyword: string;
  words: [string, ...string[]];
  place: Place;
}

export interface Block {
  /** Its own `Host` or `Match` line, after those of the blocks that included its file. All must hold. */
  conditions: Directive[];
  settings: Directive[];
}

export interface OpenSshFiles {
  blocks: Block[];
  files: string[];
}

const SETTINGS = new Set([
  'hostname',
  'port',
  'user',
  'identityfile',
  'proxyjump',
  'proxycommand',
  'canonicalizehostname',
  'canonicaldomains',
]);

/** Passing over one of these would have us dial another machine. No other keyword of ssh is within two letters of them. */
const ROUTING = ['HostName', 'ProxyJump', 'ProxyCommand'];

function refuseMisspelling({ keyword, place }: Directive): void {
  if (SETTINGS.has(keyword)) return;
  const meant = ROUTING.find((known) => leven(known.toLowerCase(), keyword) <= 2);
  if (meant) throw fault(place, `${keyword} is not a keyword of ssh. Did you mean ${meant}?`);
}

/** The config as one run of blocks, with each `Include` in its place. */
export async function readBlocks(top: Source): Promise<OpenSshFiles> {
  const blocks: Block[] = [];
  const files: string[] = [];
  let room = MAX_BYTES;

  function open(conditions: Directive[]): Block {
    const block = { conditions, settings: [] };
    if (blocks.push(block) > MAX_BLOCKS)
      throw fault(top, `it has more blocks than the limit of ${MAX_BLOCKS}. Split it.`);
    return block;
  }

  async function read(source: Source, outer: Directive[], depth: number): Promise<void> {
    files.push(source.file);
    room -= Buffer.byteLength(source.text);
    if (room < 0) throw fault(top, `with its includes, it is over the limit of ${MAX_BYTES} bytes. Split it.`);
    let block = open(outer);
    for (const line of shortLinesOf(source)) {
      const directive = directiveOf(line);
      refuseMisspelling(directive);
      const { keyword, words } = directive;
      if (keyword === 'host' || keyword === 'match') block = open([...outer, directive]);
      if (SETTINGS.has(keyword) && block.settings.push(directive) > MAX_SETTINGS_PER_BLOCK) {
        throw fault(line, `a block has more settings than the limit of ${MAX_SETTINGS_PER_BLOCK}. Remove repeats.`);
      }
      if (keyword !== 'include') continue;
      const matches = words.flatMap((pattern) => included(pattern, top.file));
      for (const [index, file] of matches.entries()) {
        if (depth >= MAX_INCLUDE_DEPTH) {
          throw fault(line, `includes nest past the limit of ${MAX_INCLUDE_DEPTH}. Check that none includes itself.`);
        }
        // `files` holds the top one too.
        if (files.length - 1 + matches.length - index > MAX_INCLUDED_FILES) {
          throw fault(line, `more files are included than the limit of ${MAX_INCLUDED_FILES}. Narrow the pattern.`);
        }
        await read(await readSource(file), block.conditions, depth + 1);
      }
      block = open(block.conditions);
    }
  }

  await read(top, [], 0);
  return { blocks, files: [...new Set(files)] };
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
