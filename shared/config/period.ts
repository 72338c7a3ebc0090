// `--since` and `--until`.
import { parseDuration } from '../model/duration.ts';
import { UsageError } from '../model/errors.ts';
import { dateOf, startOfDay } from '../model/ledger.ts';
import { DAY, formatInstant, type Instant } from '../model/time.ts';
import { type Parsed, parsedText } from '../model/values.ts';
import { parseDay, parseInstant } from './instant.ts';
import { didYouMean } from './suggest.ts';

/** Its start and its end, which differ for a whole day or month. */
export type Moment = (now: Instant) => [Instant, Instant];

const DAYS_BACK = new Map([
  ['today', 0],
  ['yesterday', 1],
]);
const WORDS = [...DAYS_BACK.keys(), 'now'];
const FORMS = 'Write a duration such as 7d, a date such as 2030-01-31, or a month such as 2030-01.';
const ISO_DATE = /^(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?))?$/;
const TERMS = /^[-−]?\s*(\d+[:,.])?\d*\s*([a-z]+(\W*\d+\s*[a-z]*)*)?$/;

function parseMoment(written: string): Parsed<Moment> {
  const text = written
    .trim()
    .toLowerCase()
    .slice(0, 101)
    .replace(/^last | ago$/, '');
  if (text === 'now') return { value: (now) => [now, now] };
  const back = DAYS_BACK.get(text);
  if (back !== undefined) return { value: (now) => wholeDay(startOfDay(now) - back * DAY) };
  const [, year, month, day] = ISO_DATE.exec(text) ?? [];
  if (year && month) return calendar(Number(year), Number(month), day === undefined ? undefined : Number(day));

  const [date, instant, duration] = [parseDay(text), parseInstant(text), parseDuration(text)];
  if ('value' in date) return { value: () => wholeDay(date.value) };
  if ('value' in instant) return { value: () => [instant.value, instant.value] };
  if ('value' in duration) return { value: (now) => [now - duration.value, now - duration.value] };

  const [, count, unit] = /^(\d{0,3}) ?(week|mo|y)(?:n|nth|r|ear)?s?$/.exec(text) ?? [];
  if (unit) {
    const days = Number(count || 1) * (unit === 'week' ? 7 : unit === 'mo' ? 30 : 365);
    return { problem: `is no exact length of time. Write ${days}d, or a date such as 2030-01-31.` };
  }
  if (/^\d{8}$/.test(text)) return { problem: `has no dashes. Write ${text.replace(/(....)(..)/, '$1-$2-')}.` };
  if (/^\d{1,3}$/.test(text)) return { problem: `has no unit. Write ${text}d for days or ${text}h for hours.` };
  if (/\d{4}.*\d:\d/.test(text)) return instant;
  if (/^\d+[-/.]\d+[-/.]\d+$/.test(text)) return { problem: `${date.cause}. ${FORMS}` };
  if (/^[-−\d]/.test(text) && !/\d{4}/.test(text) && TERMS.test(text.slice(0, 20))) return duration;
  return { problem: `is neither a duration nor a date.${didYouMean(text, WORDS)} ${FORMS}` };
}

const wholeDay = (start: Instant): [Instant, Instant] => [start, start + DAY];

function calendar(year: number, month: number, day: number | undefined): Parsed<Moment> {
  const clamp = (value: number, most: number) => Math.max(1, Math.min(value, most));
  if (month > 12 && day !== undefined && clamp(day, 12) === day && month <= 31) {
    return { problem: `has the day before the month. Write ${dateOf(Date.UTC(year, day - 1, month))}.` };
  }
  const [start, end] = [Date.UTC(year, clamp(month, 12) - 1), Date.UTC(year, clamp(month, 12))];
  const nearest = start + (clamp(day ?? 1, (end - start) / DAY) - 1) * DAY;
  if (clamp(month, 12) !== month || new Date(nearest).getUTCDate() !== (day ?? 1)) {
    return { problem: `does not exist. The nearest is ${dateOf(nearest).slice(0, day === undefined ? 7 : 10)}.` };
  }
  return { value: () => (day === undefined ? [start, end] : wholeDay(nearest)) };
}

export const moment = parsedText(parseMoment).meta({ title: 'duration or date' });

/** From the start of `since` to the end of `until`. */
export function periodOf(args: { since?: Moment; until?: Moment }, now: Instant): { since?: Instant; until?: Instant } {
  const [since, until] = [args.since?.(now)[0], args.until?.(now)[1]];
  if (since !== undefined && since > now) {
    throw new UsageError(`"since" is ${formatInstant(since)}, which is still to come. Today is ${dateOf(now)} in UTC.`);
  }
  if (since !== undefined && until !== undefined && until <= since) {
    const [start, end] = [formatInstant(since), formatInstant(until)];
    throw new UsageError(`The period starts at ${start} and ends at ${end}. Give "since" the earlier moment.`);
  }
  return { since, until };
}
