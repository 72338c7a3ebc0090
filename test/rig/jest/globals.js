// What tests get from '@jest/globals', which itself loads only in jest's sandbox.
import { ModuleMocker } from 'jest-mock';

export let afterAll, afterEach, beforeAll, beforeEach, describe, expect, test;

/** `fn`, `spyOn` and `restoreAllMocks`. */
export const jest = new ModuleMocker(globalThis);

/** Each test file has a set of its own. */
export function setGlobalsForRuntime(globals) {
  ({ afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } = globals);
}
