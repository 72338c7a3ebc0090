import { setTimeout as sleep } from 'node:timers/promises';

/** Polls until the condition gives something truthy, and returns that. A throw counts as "not yet". */
export async function until(what, condition, timeoutMs = 90_000) {
  const startedAt = Date.now();
  let lastError;
  do {
    try {
      const value = await condition();
      if (value) return value;
    } catch (error) {
      lastError = error;
    }
    // Asking a slow server often only slows it further.
    await sleep(Math.min(50 + (Date.now() - startedAt) / 8, 500));
  } while (Date.now() < startedAt + timeoutMs);
  throw new Error(`gave up waiting for ${what}`, { cause: lastError });
}
