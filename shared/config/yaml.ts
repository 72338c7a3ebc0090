import {
  type Document,
  type ErrorCode,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  parseDocument,
} from 'yaml';
import { UsageError } from '../model/errors.ts';
import { quoted } from '../model/values.ts';

export const MOST_YAML_BYTES = 2 * 1024 * 1024;

const NO_BREAK_SPACE_AS_SYNTAX = /^[ -]*([\w-]{1,80}:)?\u00a0/m;

export type YamlPath = readonly PropertyKey[];

export interface YamlFile {
  file: string;
  /**
   * Mappings, lists, text and `null`. Every scalar stays the text that was typed, so that the tag `007` or the name `no`
   * survives; `validateYaml` makes numbers and booleans where a schema wants them.
   */
  value: unknown;
  /** The line of the key or item at this path, or else of the nearest one above it. */
  lineOf(path: YamlPath): number;
}

/**
 * Throws a `UsageError` that names the file and the line, and never quotes a value, which may be a secret. `lenient` is
 * for a file whose own tool allows more: tags such as `!vault` are passed over, and the last of a repeated key wins.
 */
export function parseYaml(written: string, file: string, { lenient = false } = {}): YamlFile {
  if (Buffer.byteLength(written) > MOST_YAML_BYTES) {
    throw new UsageError(`${file} is over ${MOST_YAML_BYTES / 1024 / 1024} MiB, the limit for a YAML file. Split it.`);
  }
  const text = written.replace(/\r(?!\n)/g, '\n');
  checkTokens(text, file);
  const lineCounter = new LineCounter();
  const lineAt = (offset = 0) => Math.max(1, lineCounter.linePos(offset).line);
  const refuse: Refuse = (offset, message) => new UsageError(`${file}:${lineAt(offset)}: ${message}`);

  const document = parseDocument(text, {
    lineCounter,
    schema: 'failsafe',
    customTags: ['null'],
    resolveKnownTags: false,
    merge: true,
    prettyErrors: false,
    // The library's own check takes quadratic time.
    uniqueKeys: false,
  });
  const pasted = text.search(NO_BREAK_SPACE_AS_SYNTAX);
  if (pasted >= 0) throw refuse(pasted, 'a no-break space, as pasted from a web page, is not a space. Retype it.');
  const [error] = [...document.errors, ...(lenient ? [] : document.warnings)];
  if (error) throw refuse(error.pos[0], EXPLANATIONS[error.code] ?? NOT_YAML);
  checkStructure(document, refuse, lineAt, lenient);

  const value: unknown = document.toJS({ maxAliasCount: -1 });
  return { file, value, lineOf: (path) => lineAt(offsetOf(document, path)) };
}

function offsetOf(document: Document, path: YamlPath): number | undefined {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0];
  for (const step of path) {
    const child = childOf(document, node, step);
    if (!child) break;
    node = child.value;
    if (isNode(child.key)) offset = child.key.range?.[0];
  }
  return offset;
}

function childOf(document: Document, node: unknown, step: PropertyKey): { key: unknown; value: unknown } | undefined {
  if (isAlias(node)) return childOf(document, node.resolve(document), step);
  if (isSeq(node) && typeof step === 'number') return { key: node.items[step], value: node.items[step] };
  if (!isMap(node)) return undefined;
  const pairAt = (name: PropertyKey) => node.items.findLast(({ key }) => isScalar(key) && key.source === name);
  const own = pairAt(step);
  if (own) return own;
  const merged = pairAt('<<')?.value;
  return (isSeq(merged) ? merged.items : [merged]).map((source) => childOf(document, source, step)).find(Boolean);
}

const QUOTE_IT = 'Put the value in quotes.';
const INDENTATION = 'the indentation does not line up, or a bracket is left open. Align the line with its siblings.';
const KEY_AND_VALUE =
  'a line is not of the form "key: value". Check its indentation and the space after the colon, and quote a value that holds ": ".';

/** In our own words, since the library's messages can quote the text, and a line may hold a secret. */
const EXPLANATIONS: Partial<Record<ErrorCode, string>> = {
  TAB_AS_INDENT: 'a tab is used for indentation, which YAML forbids. Indent with spaces.',
  BAD_INDENT: INDENTATION,
  BLOCK_AS_IMPLICIT_KEY: KEY_AND_VALUE,
  MULTILINE_IMPLICIT_KEY: KEY_AND_VALUE,
  MISSING_CHAR: 'a closing quote or bracket, a comma, a dash or a colon is missing. Check this line and those above.',
  BAD_DQ_ESCAPE: 'a backslash in double quotes starts an escape. Use single quotes.',
  BAD_SCALAR_START: `a value starts with a character that YAML reserves, such as @ or %. ${QUOTE_IT}`,
  TAG_RESOLVE_FAILED: `a value starts with !, which YAML reads as a type. ${QUOTE_IT}`,
  MULTIPLE_DOCS: 'a second YAML document starts here. Remove the --- line, or split the file.',
  RESOURCE_EXHAUSTION: 'the nesting is too deep. Flatten it.',
};

const NOT_YAML =
  'this is not valid YAML. Check the indentation, and put quotes around a value that starts with [, {, *, &, | or >.';

export const DEEPEST_NESTING = 32;
/** With every alias expanded. */
export const MOST_YAML_VALUES = 500_000;
export const MOST_YAML_ALIASES = 2000;
/** Keys, values and punctuation. */
export const MOST_YAML_TOKENS = 300_000;

const TOO_DEEP = `the nesting is over ${DEEPEST_NESTING} levels deep. Flatten it.`;

/** The parser's memory grows with tokens and nesting, not with bytes. The lexer's does not grow, so it goes first. */
function checkTokens(text: string, file: string): void {
  let [tokens, line, brackets, dashes] = [0, 1, 0, 0];
  for (const token of new Lexer().lex(text)) {
    if (/^[^\s\p{Cc}]/u.test(token)) tokens++;
    if (token === '[' || token === '{') brackets++;
    if (token === ']' || token === '}') brackets--;
    if (token === '-' || token === '?') dashes++;
    if (token.includes('\n')) [line, dashes] = [line + token.split('\n').length - 1, 0];
    if (brackets + dashes > DEEPEST_NESTING) throw new UsageError(`${file}:${line}: ${TOO_DEEP}`);
    if (tokens > MOST_YAML_TOKENS) {
      throw new UsageError(`${file} has over ${MOST_YAML_TOKENS} keys, values and punctuation marks. Split it.`);
    }
  }
}

type Refuse = (offset: number | undefined, message: string) => UsageError;

/** One pass that measures the document as it would be with its aliases expanded, before anything expands them. */
function checkStructure(
  document: Document,
  refuse: Refuse,
  lineAt: (offset?: number) => number,
  mayRepeatKeys = false,
): void {
  const anchors = new Map<string, { size: number; height: number; isMapping: boolean }>();
  let aliases = 0;

  const checkMerge = (source: unknown, offset?: number) => {
    const mergeable = (node: unknown) => isMap(node) || (isAlias(node) && anchors.get(node.source)?.isMapping);
    if (!(isSeq(source) ? source.items : [source]).every(mergeable)) {
      throw refuse(offset, 'only a mapping can be merged with <<. Point it at one, as in <<: *defaults.');
    }
  };

  const measure = (node: unknown, depth: number): { size: number; height: number } => {
    if (!isNode(node)) return { size: 0, height: 0 };
    const offset = node.range?.[0];
    const total = { size: 1, height: 0 };
    const add = (child: unknown) => {
      const { size, height } = measure(child, depth + 1);
      total.size += size;
      total.height = Math.max(total.height, height + 1);
    };
    if (isAlias(node)) {
      const anchor = anchors.get(node.source);
      if (!anchor) throw refuse(offset, 'a value starts with * but names no earlier anchor. Put it in quotes.');
      if (++aliases > MOST_YAML_ALIASES) throw refuse(offset, `over ${MOST_YAML_ALIASES} aliases are used. Use fewer.`);
      Object.assign(total, anchor);
    }
    if (depth + total.height > DEEPEST_NESTING) throw refuse(offset, TOO_DEEP);
    if (node.anchor) anchors.delete(node.anchor);
    if (isSeq(node)) node.items.forEach(add);
    if (isMap(node)) {
      const seen = new Map<unknown, number | undefined>();
      for (const { key, value } of node.items) {
        if (!isScalar(key)) throw refuse(offset, 'a key is not plain text. Put a value with { or [ in quotes.');
        const keyOffset = key.range?.[0];
        if (seen.has(key.value) && !mayRepeatKeys) {
          const first = lineAt(seen.get(key.value));
          throw refuse(keyOffset, `the key ${quoted(key.source ?? '')} is also on line ${first}. Keep one of the two.`);
        }
        seen.set(key.value, keyOffset);
        add(value);
        if (key.source === '<<') checkMerge(value, keyOffset);
      }
    }
    if (total.size > MOST_YAML_VALUES) {
      throw refuse(offset, `there are over ${MOST_YAML_VALUES} values once aliases are expanded. Use fewer.`);
    }
    if (node.anchor) anchors.set(node.anchor, { ...total, isMapping: isMap(node) });
    return total;
  };
  measure(document.contents, 0);
}
