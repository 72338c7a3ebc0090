import { closestMatch } from 'leven';

export const simplified = (word: string) => word.toLowerCase().replace(/[\s_-]/g, '');

/** The candidate that the word was most likely meant to be, if any is close. Case, dashes and underscores are free. */
export function suggest(word: string, candidates: Iterable<string>): string | undefined {
  const typed = simplified(word);
  const all = [...candidates];
  const nearest = closestMatch(typed, all.map(simplified), { maxDistance: Math.min(3, Math.ceil(typed.length / 3)) });
  return all.find((candidate) => simplified(candidate) === nearest);
}

/** A sentence to append, with its leading space, or nothing. */
export function didYouMean(word: string, candidates: Iterable<string>): string {
  const nearest = suggest(word, candidates);
  return nearest === undefined ? '' : ` Did you mean ${nearest}?`;
}
