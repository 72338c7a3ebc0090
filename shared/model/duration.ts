import { DAY, type Duration, HOUR, MINUTE, NEVER, SECOND } from './time.ts';
import { type Parsed, parsedText } from './values.ts';

interface DurationRules {
  /** Whether `off` is allowed. It gives `Infinity`. */
  off?: boolean;
  zero?: boolean;
}

const LONGEST_TEXT = 100;

const UNITS: [RegExp, Duration][] = [
  [/^(ms|msecs?|milliseconds?)$/, 1],
  [/^(s|secs?|seconds?)$/, SECOND],
  [/^(m|mins?|minutes?)$/, MINUTE],
  [/^(h|hrs?|hours?)$/, HOUR],
  [/^(d|days?)$/, DAY],
  [/^(w|wks?|weeks?)$/, 7 * DAY],
];
const CALENDAR_UNIT = /^(mos?|mons?|months?|y|yrs?|years?)$/;
const TERM = /(\d+(?:\.\d+)?|\.\d+)\s*([a-z]*)\s*(?:,\s*)?(?:and\s+)?/gy;
const NOT_A_DURATION = { problem: 'is not a duration. Write a number and a unit, such as 90s, 15m, 1h30m or 3d.' };

/** `90m`, `1h30m`, `1.5h`, `2 hours`, in any case. In whole milliseconds. Libraries guess at what this refuses. */
export function parseDuration(written: string, rules: DurationRules = {}): Parsed<Duration> {
  const text = written.trim().toLowerCase();
  if (text.length > LONGEST_TEXT) return NOT_A_DURATION;
  if (text === 'off' || text === 'never') {
    return rules.off ? { value: Infinity } : { problem: 'is not allowed here. Write a duration, such as 15m.' };
  }
  const orOff = rules.off ? ', or off to disable it' : '';
  if (/^[-−]\s*[\d.]/.test(text)) return { problem: `is negative. Write a positive duration, such as 15m${orOff}.` };
  if (/^\d+(\.\d+)?$/.test(text)) {
    if (Number(text) > 0) return { problem: `has no unit. Write ${text}m for minutes or ${text}h for hours.` };
    return { problem: `has no unit. Write ${rules.zero ? '0s' : 'a positive duration, such as 15m'}${orOff}.` };
  }
  if (/\d,\d/.test(text)) {
    return { problem: 'has a comma that can be read two ways. Write 1.5h with a point, and 1500s with no separator.' };
  }
  if (/^\d+:\d/.test(text)) return { problem: 'can be read two ways. Give each part its unit, as in 1h30m or 1m30s.' };

  const sum = sumOfTerms(text);
  if ('problem' in sum) return sum;
  if (sum.value > NEVER) return { problem: `is over 100 years. Write a shorter duration${orOff}.` };
  if (sum.value === 0 && !rules.zero) return { problem: `is zero. Write a positive duration, such as 15m${orOff}.` };
  return sum;
}

function sumOfTerms(text: string): Parsed<Duration> {
  const terms = [...text.matchAll(TERM)];
  if (text === '' || terms.map(([term]) => term).join('') !== text) return NOT_A_DURATION;
  let sum = 0;
  let previousSize = Infinity;
  for (const [, count = '', unit = ''] of terms) {
    if (unit === '') return { problem: `has no unit after ${count}. Give each part its unit, as in 1h30m.` };
    if (CALENDAR_UNIT.test(unit)) {
      return { problem: 'counts months or years, whose length varies. Write days, such as 30d.' };
    }
    const size = UNITS.find(([names]) => names.test(unit))?.[1];
    if (size === undefined) return { problem: `has the unknown unit ${unit}. Use ms, s, m, h, d or w.` };
    if (size >= previousSize) {
      return { problem: 'repeats a unit or has them out of order. Write the largest first, as in 1h30m.' };
    }
    previousSize = size;
    sum += Number(count) * size;
  }
  return { value: sum > 0 ? Math.max(1, Math.round(sum)) : 0 };
}

/** Positive. Give a default as text, with `.prefault('10m')`, so that the reference shows it. */
export const duration = parsedText(parseDuration).meta({ title: 'duration' });
export const durationOrOff = parsedText((text) => parseDuration(text, { off: true })).meta({
  title: 'duration or off',
});
export const durationOrZeroOrOff = parsedText((text) => parseDuration(text, { off: true, zero: true })).meta({
  title: 'duration, 0s or off',
});
