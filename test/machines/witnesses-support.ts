import { expect } from '@jest/globals';
import { look } from './support.ts';

/** Gives a function that looks at the host, each time with the last look to compare with. */
export function watch(machine, options = {}) {
  let after;
  return async (changes = {}) => {
    after = await look(machine, { after, pair: !after, ...options, ...changes });
    return after;
  };
}

/** For `toMatchObject`: a verdict, with a reason that holds these words. */
export const said = (verdict, words) => ({
  verdict,
  reasons: expect.arrayContaining([expect.stringContaining(words)]),
});
