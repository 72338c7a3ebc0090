import { type Document, isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument } from 'yaml';
import { UsageError } from '../model/errors.ts';
import { checkStructure, checkTokens, type Refuse } from './yaml-limits.ts';
import { explainSyntaxError } from './yaml-syntax.ts';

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
  if (error) throw refuse(error.pos[0], explainSyntaxError(error));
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
