import { parseDuration } from '../../shared/model/duration.ts';
import { systemClock } from '../../shared/model/time.ts';

/** Real time, plus whatever a test has skipped. Timers still take real time. */
export function skippingClock() {
  let skipped = 0;
  return { ...systemClock, now: () => Date.now() + skipped, skip: (duration) => void (skipped += duration) };
}

export const milliseconds = (duration) => (typeof duration === 'number' ? duration : parseDuration(duration).value);
