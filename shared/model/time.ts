import { z } from 'zod';

/** Milliseconds since the Unix epoch. */
export const Instant = z.number();
export type Instant = z.infer<typeof Instant>;

/** Milliseconds. A setting that is `off` is `Infinity`, so it never runs out. */
export const Duration = z.number();
export type Duration = z.infer<typeof Duration>;

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
/** The longest duration that can be written. It stands for no end in JSON, which has no Infinity. */
export const NEVER = 36_500 * DAY;

export interface Clock {
  now(): Instant;
  /** Calls back once, unless cancelled. A `background` timer does not keep the process alive. */
  after(delay: Duration, callback: () => void, options?: { background: boolean }): () => void;
}

const LONGEST_TIMER = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  after(delay, callback, options) {
    const timer = setTimeout(callback, Math.min(delay, LONGEST_TIMER));
    if (options?.background) timer.unref();
    return () => clearTimeout(timer);
  },
};

const UNITS = [
  ['d', DAY],
  ['h', HOUR],
  ['m', MINUTE],
  ['s', SECOND],
] as const;

/** The two largest units, as a config would write them: `1h30m`. */
export function formatDuration(duration: Duration): string {
  if (duration === Infinity) return 'off';
  if (duration < SECOND) return duration > 0 ? `${Math.ceil(duration)}ms` : '0s';
  const largest = UNITS.findIndex(([, size]) => duration >= size);
  let rest = duration;
  return UNITS.slice(largest, largest + 2)
    .map(([unit, size]) => {
      const count = Math.floor(rest / size);
      rest -= count * size;
      return count > 0 ? `${count}${unit}` : '';
    })
    .join('');
}

export function formatInstant(instant: Instant): string {
  return new Date(instant).toISOString().replace(/\.\d+Z$/, 'Z');
}
