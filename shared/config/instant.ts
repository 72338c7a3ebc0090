import { type Duration, HOUR, type Instant, MINUTE, SECOND } from '../model/time.ts';
import type { Parsed } from '../model/values.ts';

const LONGEST_TEXT = 100;
const FIX = 'Write it as 2030-01-31T18:00Z, or with an offset such as +01:00.';

const MONTHS = 'january february march april may june july august september october november december'.split(' ');
const WEEKDAY = /^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? /;
const ISO_BASIC = /^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)/;
const TIME = /(?:t|,? (?:at )?)(\d\d?)(?::(\d\d)(?::(\d\d)([.,]\d+)?)?|(?= ?[ap]m\b))(?: ?([ap])m\b)?/;
const ZONE = /^ ?(?:(?:utc|gmt)? ?([+-])(\d\d?)(?::?(\d\d))?(?: utc| \(.*\))?|z|utc|gmt)(?= |$)/;

const refusal = (cause: string) => ({ problem: `${cause}. ${FIX}` });
const UNREADABLE = 'is not a date and time';
const NOT_A_TIME = refusal(UNREADABLE);

/** A date, a time and a zone: ISO 8601, or an everyday spelling that can be read only one way. */
export function parseInstant(written: string): Parsed<Instant> {
  if (written.length > LONGEST_TEXT) return NOT_A_TIME;
  const text = written
    .trim()
    .toLowerCase()
    .replace(/\s+/g, ' ')
    .replace(WEEKDAY, '')
    .replace(ISO_BASIC, '$1-$2-$3t$4:$5:$6');
  if (/^\d+$/.test(text)) return refusal('is a bare number');

  const time = TIME.exec(text);
  if (!time) {
    const day = parseDay(text);
    return refusal('cause' in day ? day.cause : 'is a date with no time and no time zone');
  }
  const afterTime = text.slice(time.index + time[0].length);
  const zone = ZONE.exec(afterTime);
  // `date` prints the year last, after the zone.
  const year = / \d{4}$/.exec(afterTime)?.[0] ?? '';
  const day = parseDay(text.slice(0, time.index) + year);
  if ('cause' in day) return refusal(day.cause);
  const unread = afterTime.slice(zone?.[0].length ?? 0, afterTime.length - year.length).trim();
  if (!zone && unread === '') return refusal('has no time zone');
  if (!zone && /^[a-z/_]+$/.test(unread)) return refusal('names its time zone, and only UTC or an offset is exact');
  if (!zone || unread !== '') return NOT_A_TIME;

  const sinceMidnight = timeOfDay(time);
  const offset = offsetOf(zone);
  if (sinceMidnight === undefined || offset === undefined)
    return refusal('has a time or an offset that does not exist');
  return { value: day.value + sinceMidnight - offset };
}

/** Its first moment in UTC, or why there is none. The caller knows the fix. */
type Day = { value: Instant } | { cause: string };

export function parseDay(text: string): Day {
  const parts = text.replace(/(?<=\d)(st|nd|rd|th)\b/, '').split(/[ ,./-]+/);
  const [first = '', second = '', third = ''] = parts;
  if (parts.length !== 3 || !parts.every((part) => /^(\d+|[a-z]{3,})$/.test(part))) return { cause: UNREADABLE };
  if (/^\d{4}$/.test(first)) return midnight(first, second, third);
  if (!/^\d{4}$/.test(third)) return { cause: 'has no four-digit year, so it can be read two ways' };
  if (/^\D/.test(first) || Number(second) > 12) return midnight(third, first, second);
  if (/^\D/.test(second) || Number(first) > 12 || Number(first) === Number(second)) {
    return midnight(third, second, first);
  }
  return { cause: 'can be read two ways, day first or month first' };
}

function midnight(year: string, month: string, day: string): Day {
  const monthIndex = /^\d/.test(month) ? Number(month) - 1 : MONTHS.findIndex((name) => name.startsWith(month));
  const date = new Date(Date.UTC(Number(year), monthIndex, Number(day)));
  const exists = date.getUTCFullYear() === Number(year) && date.getUTCMonth() === monthIndex;
  return exists ? { value: date.getTime() } : { cause: 'has a date that does not exist' };
}

function timeOfDay([, hours, minutes = '0', seconds = '0', fraction = '.0', half]: string[]): Duration | undefined {
  if (Number(hours) > (half ? 12 : 23) || Number(minutes) > 59 || Number(seconds) > 59) return undefined;
  const hour = half ? (Number(hours) % 12) + (half === 'p' ? 12 : 0) : Number(hours);
  const milliseconds = Number(fraction.slice(1, 4).padEnd(3, '0'));
  return hour * HOUR + Number(minutes) * MINUTE + Number(seconds) * SECOND + milliseconds;
}

function offsetOf([, sign, hours = '0', minutes = '0']: string[]): Duration | undefined {
  if (Number(hours) > 14 || Number(minutes) > 59) return undefined;
  return (sign === '-' ? -1 : 1) * (Number(hours) * HOUR + Number(minutes) * MINUTE);
}
