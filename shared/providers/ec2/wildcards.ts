// A scope's patterns, as EC2's filters and IAM's conditions spell them.
import { type Token, tokensOf } from '../vm/selection.ts';

const MOST_IAM_SPELLINGS = 16;

export const escapeWildcards = (value: string): string => value.replace(/[*?\\]/g, '\\$&');

/**
 * What to ask EC2 for. AWS has documented `?` both as "one" and as "one or none", so it is sent as `*` and decided by
 * `fitsPattern`: a scope then lists exactly what it claims from later scopes.
 */
export function widened(pattern: string): string {
  return tokensOf(pattern)
    .map((token) => (typeof token === 'string' ? '*' : escapeWildcards(token.literal)))
    .join('');
}

/** The same selection for IAM's `StringLike`, where `?` is exactly one character. Too many `?` become `*`. */
export function iamPatterns(pattern: string): string[] {
  const tokens = tokensOf(pattern);
  const spell = (token: Token) => (typeof token === 'string' ? '*' : token.literal.replace(/[*?$]/, '${$&}'));
  let spellings = [''];
  for (const token of tokens) {
    const longer = spellings.flatMap((start) => (token === '?' ? [start, `${start}?`] : [start + spell(token)]));
    spellings = [...new Set(longer)];
    if (spellings.length > MOST_IAM_SPELLINGS) return [tokens.map(spell).join('')];
  }
  return spellings;
}
