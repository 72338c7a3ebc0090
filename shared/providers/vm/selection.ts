// Which machines a scope selects.
import type { Detail, Selection } from './cloud.ts';
import { isSkyPilotController } from './orchestrators.ts';
import { tagValue } from './vm.ts';

const NAMING_TAGS = ['Name', 'skypilot-cluster-name', 'ray-cluster-name', 'dstack_name'];

export type Token = '*' | '?' | { literal: string };

export function tokensOf(pattern: string): Token[] {
  return Array.from(pattern.matchAll(/\\([*?\\])|./gsu), ([written, escaped]) =>
    written === '*' || written === '?' ? written : { literal: escaped ?? written },
  );
}

/** Takes time in proportion to the two lengths, which a regular expression with many `*` would not. */
export function fitsPattern(pattern: string, value: string): boolean {
  const characters = Array.from(value);
  // Entry n says whether the tokens so far can cover exactly the first n characters.
  let covers = [true, ...characters.map(() => false)];
  for (const token of tokensOf(pattern)) {
    const shortest = covers.indexOf(true);
    if (shortest < 0) return false;
    covers = covers.map((covered, n, before) => {
      if (token === '*') return n >= shortest;
      const oneShorter = before[n - 1] === true;
      return token === '?' ? covered || oneShorter : oneShorter && characters[n - 1] === token.literal;
    });
  }
  return covers.at(-1) === true;
}

/** The text before the first wildcard. */
function literalStart(pattern: string): string {
  const tokens = tokensOf(pattern);
  const wildcard = tokens.findIndex((token) => typeof token === 'string');
  return tokens
    .slice(0, wildcard < 0 ? undefined : wildcard)
    .map((token) => (typeof token === 'string' ? '' : token.literal))
    .join('');
}

const fitsAny = (patterns: string[], value: string | undefined) =>
  value !== undefined && patterns.some((pattern) => fitsPattern(pattern, value));

export function fitsFilters(selection: Selection, { type, tags }: Pick<Detail, 'type' | 'tags'>): boolean {
  return (
    fitsAny(selection.instanceTypes ?? ['*'], type) &&
    Object.entries(selection.tags).every(([key, patterns]) => fitsAny(patterns, tagValue(tags, key)))
  );
}

/** A filter names a machine by spelling out its whole name, or the whole prefix of SkyPilot's controllers. */
function names(selection: Selection, { tags }: Detail): boolean {
  return NAMING_TAGS.some((key) =>
    selection.tags[key]?.some((pattern) => {
      const start = literalStart(pattern);
      return (start === tags[key] || isSkyPilotController(start)) && fitsAny([pattern], tags[key]);
    }),
  );
}

export const isLeftOut = (selection: Selection, detail: Detail): boolean =>
  detail.idleByDesign !== undefined && !names(selection, detail);

/** Whether the machine is in the scope's account and regions. */
export const looksAt = ({ account, regions }: Selection, detail: Detail): boolean =>
  (account === undefined ? detail.home : account === detail.account) && regions.includes(detail.region);

export const selects = (selection: Selection, detail: Detail): boolean =>
  looksAt(selection, detail) && fitsFilters(selection, detail) && !isLeftOut(selection, detail);
