import type { Provider } from '../model/provider.ts';
import { type Duration, SECOND } from '../model/time.ts';
import { PATIENT } from '../policy/window.ts';

export const BATCH_SIZE = 25;
/** For one call to a provider's API. */
export const CALL_TIME = 10 * SECOND;
export const ALERT_TIME = 20 * SECOND;
/** Kept back from every step, so that its outcome can be written. */
export const WRITE_TIME = 3 * SECOND;
export const LEASE_MARGIN = 2 * SECOND;
/** For the store, the provider's API and a probe's wait for its turn. */
const BOOKKEEPING = 20 * SECOND;

/** A look, a patient second look, an action, and the calls between them. */
export function checkDuration({ timing }: Pick<Provider, 'timing'>): Duration {
  return (1 + PATIENT) * timing.observe + timing.act + BOOKKEEPING;
}
