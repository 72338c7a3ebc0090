// A scope's working hours: how they are written, and when they begin and end.
import { z } from 'zod';
import { DAY, type Duration, HOUR, type Instant, MINUTE } from './time.ts';
import { oneOrMany, type Parsed, parsedText } from './values.ts';

/** In the order of `Date.getUTCDay`. */
const WEEK = ['sunday', 'monday', 'tuesday', 'wednesday', 'thursday', 'friday', 'saturday'];
const ALIASES = { weekdays: 'mon-fri', weekends: 'sat-sun', daily: 'mon-sun' };

function parseDays(written: string): Parsed<number[]> {
  const words = written
    .toLowerCase()
    .replace(/weekdays|weekends|daily/g, (alias) => ALIASES[alias as keyof typeof ALIASES])
    .replace(/\s*(?:[-–—]|\bto\b)\s*/g, '-')
    .split(/[\s,]+/)
    .filter((word) => word !== '' && word !== 'and');
  const ranges = words.map((word) =>
    word.split('-').map((name) => WEEK.findIndex((day) => name.length >= 2 && day.startsWith(name))),
  );
  if (ranges.length === 0 || ranges.some((ends) => ends.length > 2 || ends.includes(-1))) {
    return { problem: 'is not a list of days. Write their English names, as in Mon-Fri or Mon, Wed, Sat-Sun.' };
  }
  return {
    value: ranges.flatMap(([first = 0, last = first]) =>
      Array.from({ length: ((last - first + 7) % 7) + 1 }, (_, index) => (first + index) % 7),
    ),
  };
}

function parseTimeOfDay(written: string): Parsed<Duration> {
  const [, hours, minutes, half] = /^(\d\d?)(?:[:.]([0-5]\d)(?::00)?)?(?: ?([ap])m)?$/i.exec(written.trim()) ?? [];
  const hour = half ? (Number(hours) % 12) + (half.toLowerCase() === 'p' ? 12 : 0) : Number(hours);
  const value = hour * HOUR + Number(minutes ?? 0) * MINUTE;
  // `from: 9` and `to: 5` would be a night.
  const isClear = half ? Number(hours) <= 12 : minutes !== undefined;
  return isClear && value <= DAY
    ? { value }
    : { problem: 'is not a time of day. Write 00:00 to 24:00, as in 08:00 or 19:30, or add am or pm.' };
}

const clockOf = (timeZone: string) =>
  new Intl.DateTimeFormat('en-US', { timeZone, timeZoneName: 'longOffset', year: 'numeric' });

/** `Intl` also takes abbreviations, but reads BST as Bangladesh and EST as a place with no summer time. */
function parseTimeZone(written: string): Parsed<string> {
  const value = written.trim();
  try {
    clockOf(value);
    if (/\/|^(utc|gmt)$/i.test(value)) return { value };
  } catch {
    // Not a zone at all.
  }
  return { problem: 'does not name a time zone. Write an area and a city, such as Europe/Berlin, or UTC.' };
}

const timeOfDay = parsedText(parseTimeOfDay).meta({ title: 'time of day' });

export const WorkingHours = z
  .strictObject({
    days: oneOrMany(parsedText(parseDays))
      .transform((lists) => lists.flat())
      .prefault('Mon-Fri')
      .describe('The days on which they begin, such as `Mon-Thu, Sat`.'),
    from: timeOfDay.describe('When they begin, such as `08:00`.'),
    to: timeOfDay.describe('When they end. A time before `from` is on the next day, and `24:00` ends a whole day.'),
    timeZone: parsedText(parseTimeZone).describe('Such as `Europe/Berlin`. The hours follow its daylight saving.'),
    wake: z
      .boolean()
      .default(false)
      .describe(
        'Start what lastcall stopped, so that it runs when they begin. What was reaped or expired stays stopped.',
      ),
  })
  .refine(({ from, to }) => from !== to, 'begins and ends at the same time. For whole days, write 00:00 and 24:00.');
export type WorkingHours = z.output<typeof WorkingHours>;

/** From `start` up to, and without, `end`. */
export interface Span {
  start: Instant;
  end: Instant;
}

/** Every instant at which the zone's clocks show this time, or else the one at which they jump over it. */
function instantsAt(shown: number, clock: Intl.DateTimeFormat): Instant[] {
  const offsetAt = (instant: Instant) => {
    const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d\d):(\d\d)/.exec(clock.format(instant)) ?? [];
    return (sign === '-' ? -1 : 1) * (Number(hours) * HOUR + Number(minutes) * MINUTE);
  };
  const guesses = [shown - DAY, shown + DAY].map((near) => shown - offsetAt(near));
  const right = guesses.filter((guess) => guess + offsetAt(guess) === shown);
  let jump = Math.min(...guesses);
  while (right.length === 0 && jump + offsetAt(jump) < shown) jump += MINUTE;
  return right.length > 0 ? right : [jump];
}

/** Far enough for a whole span to lie on either side of any day. */
const DAYS_AROUND = 16;

/** Spans that touch are one. A time that comes twice is taken so that the hours are longer. */
function spansAround(today: number, { days, from, to, timeZone }: WorkingHours): Span[] {
  const clock = clockOf(timeZone);
  const spans: Span[] = [];
  for (let day = (today - DAYS_AROUND) * DAY; day <= (today + DAYS_AROUND) * DAY; day += DAY) {
    if (!days.includes(new Date(day).getUTCDay())) continue;
    const start = Math.min(...instantsAt(day + from, clock));
    const end = Math.max(...instantsAt(day + to + (to < from ? DAY : 0), clock));
    const last = spans.at(-1);
    if (last && start <= last.end) last.end = end;
    else if (start < end) spans.push({ start, end });
  }
  return spans;
}

/** A fleet asks the same question for each of its targets. */
const lastAsked = new WeakMap<WorkingHours, { day: number; spans: Span[] }>();

function spansAfter(hours: WorkingHours, at: Instant): Span[] {
  const day = Math.floor(at / DAY);
  const known = lastAsked.get(hours);
  const spans = known?.day === day ? known.spans : spansAround(day, hours);
  lastAsked.set(hours, { day, spans });
  return spans.filter(({ end }) => end > at);
}

/** The hours that `at` lies in, or that begin within `ahead` of it. */
export function workingSpan(hours: WorkingHours | undefined, at: Instant, ahead: Duration = 0): Span | undefined {
  return hours && spansAfter(hours, at).find(({ start }) => start <= at + ahead);
}

/** The first moment from `at` on that has `length` of free time ahead of it. `Infinity` if no week has that much. */
export function nextFreeTime(hours: WorkingHours | undefined, at: Instant, length: Duration): Instant {
  if (!hours || at === Infinity) return at;
  let free = at;
  for (const { start, end } of spansAfter(hours, at)) {
    if (free + length < start) return free;
    free = end;
  }
  return Infinity;
}
