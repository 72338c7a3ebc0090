import { type Document, isAlias, isMap, isNode, isScalar, isSeq, Lexer } from 'yaml';
import { UsageError } from '../model/errors.ts';
import { quoted } from './parsed.ts';

export const DEEPEST_NESTING = 32;
/** With every alias expanded. */
export const MOST_YAML_VALUES = 500_000;
export const MOST_YAML_ALIASES = 2000;
/** Keys, values and punctuation. */
export const MOST_YAML_TOKENS = 300_000;

const TOO_DEEP = `the nesting is over ${DEEPEST_NESTING} levels deep. Flatten it.`;

/** The parser's memory grows with tokens and nesting, not with bytes. The lexer's does not grow, so it goes first. */
export function checkTokens(text: string, file: string): void {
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

export type Refuse = (offset: number | undefined, message: string) => UsageError;

/** One pass that measures the document as it would be with its aliases expanded, before anything expands them. */
export function checkStructure(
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
    if (depth + total.height > DEEPEST_NESTING) {
      throw refuse(offset, TOO_DEEP);
    }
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
