import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { z } from 'zod';
import { parseConfig } from '../../shared/config/load.ts';
import { DAY, formatInstant, HOUR, MINUTE } from '../../shared/model/time.ts';
import { nextFreeTime, WorkingHours, workingSpan } from '../../shared/model/working-hours.ts';

const OFFICE = { days: 'Mon-Fri', from: '08:00', to: '19:00', timeZone: 'Europe/Berlin' };
const hoursOf = (changes) => WorkingHours.parse({ ...OFFICE, ...changes });

test.each([
  ['in winter', {}, '2030-03-29T07:00Z', '2030-03-29T07:00 2030-03-29T18:00'],
  ['after the change to summer time', {}, '2030-03-29T18:00Z', '2030-04-01T06:00 2030-04-01T17:00'],
  ['over midnight', { from: '22:00', to: '06:00' }, '2030-01-12T03:00Z', '2030-01-11T21:00 2030-01-12T05:00'],
  ['of whole days', { from: '00:00', to: '24:00' }, '2030-01-09T12:00Z', '2030-01-06T23:00 2030-01-11T23:00'],
  ['from a skipped time', { days: 'Sun', from: '02:30' }, '2030-03-30T00:00Z', '2030-03-31T01:00 2030-03-31T17:00'],
  [
    'between times that come twice',
    { days: 'Sun', from: '02:10', to: '02:40' },
    '2030-10-26T00:00Z',
    '2030-10-27T00:10 2030-10-27T01:40',
  ],
])('the next hours %s', (_name, changes, at, expected) => {
  const { start, end } = workingSpan(hoursOf(changes), Date.parse(at), Infinity);
  expect([start, end].map((each) => formatInstant(each).slice(0, 16)).join(' ')).toBe(expected);
});

/** Each with a moment at which its clocks change, by an hour or by half of one, at night or at midnight. */
const CHANGES = [
  ['Europe/Berlin', '2030-03-31T01:00Z'],
  ['Europe/Berlin', '2030-10-27T01:00Z'],
  ['America/New_York', '2030-11-03T06:00Z'],
  ['America/Santiago', '2024-09-08T04:00Z'],
  ['America/Santiago', '2024-04-07T03:00Z'],
  ['Australia/Lord_Howe', '2024-10-05T15:30Z'],
  ['Pacific/Chatham', '2024-04-06T14:00Z'],
];
const NAMES = ['Sun', 'Mon', 'Tue', 'Wed', 'Thu', 'Fri', 'Sat'];
const quarters = (min, max) => fc.integer({ min, max }).map((count) => count * 15 * MINUTE);
const schedules = fc
  .record({
    change: fc.constantFrom(...CHANGES),
    days: fc.subarray([0, 1, 2, 3, 4, 5, 6], { minLength: 1 }),
    from: quarters(0, 95),
    to: quarters(0, 96),
  })
  .filter(({ from, to }) => from !== to);

test('around a change of the clocks, it agrees with a clock on the wall', () => {
  const agrees = ({ change: [timeZone, changeAt], days, from, to }) => {
    const wall = new Intl.DateTimeFormat('en-GB', { timeZone, weekday: 'short', hour: '2-digit', minute: '2-digit' });
    const hours = { days, from, to, timeZone };
    for (let shift = -DAY; shift <= DAY; shift += 30 * MINUTE) {
      const at = Date.parse(changeAt) + shift;
      const [name, hour, minute] = wall.format(at).split(/\W+/);
      const [day, time] = [NAMES.indexOf(name), hour * HOUR + minute * MINUTE];
      const byTheWall =
        from < to
          ? days.includes(day) && from <= time && time < to
          : (days.includes(day) && from <= time) || (days.includes((day + 6) % 7) && time < to);
      const isInside = workingSpan(hours, at) !== undefined;
      // In an hour that comes twice, the hours do not end and begin again.
      if (isInside !== byTheWall && (byTheWall || Math.abs(shift) > HOUR)) return false;
    }
    return true;
  };
  fc.assert(fc.property(schedules, agrees), { seed: 13, numRuns: 100 });
});

test('the next free time is the first that no hours follow too soon', () => {
  const isFirst = ({ change: [timeZone, changeAt], ...rest }, length) => {
    const [hours, at] = [{ ...rest, timeZone }, Date.parse(changeAt) - 6 * HOUR];
    const free = nextFreeTime(hours, at, length);
    for (let time = at; time <= Math.min(free, at + 2 * DAY); time += 15 * MINUTE) {
      if ((workingSpan(hours, time, length) === undefined) !== (time === free)) return false;
    }
    return true;
  };
  fc.assert(fc.property(schedules, quarters(0, 40), isFirst), { seed: 13, numRuns: 50 });
});

test.each([
  { days: 'monday to friday' },
  { days: 'MON – FRI' },
  { days: 'Mon, Tues, Wed-Thurs and Fri' },
  { days: ['Mo', 'Tu-Fr'] },
  { days: 'weekdays' },
  { days: undefined },
  { from: '8am', to: '7:00 PM' },
  { from: '8.00', to: '19:00:00' },
])('%j is the same', (changes) => {
  expect(hoursOf(changes)).toEqual(hoursOf({}));
});

test('days may wrap around the week', () => {
  expect(hoursOf({ days: 'Sat-Mon' }).days).toEqual([6, 0, 1]);
});

test.each([
  [{ days: 'Mon-Fir' }, 'workingHours.days is "Mon-Fir", which is not a list of days'],
  [{ days: '1-5' }, 'is not a list of days'],
  [{ days: 'T' }, 'is not a list of days'],
  [{ from: '25:00' }, 'workingHours.from is "25:00", which is not a time of day'],
  [{ to: '5' }, 'is not a time of day'],
  [{ to: '13pm' }, 'is not a time of day'],
  [{ to: '08:00' }, 'begins and ends at the same time'],
  [{ timeZone: 'Europe/Berln' }, 'workingHours.timeZone is "Europe/Berln", which does not name a time zone'],
  [{ timeZone: 'BST' }, 'does not name a time zone'],
  [{ timeZone: undefined }, 'workingHours.timeZone is missing'],
  [{ days: 'daily', from: '00:00', to: '23:59' }, 'workingHours leaves no break'],
])('%j is refused', (changes, message) => {
  const config = { scopes: [{ name: 'lab', toy: {}, workingHours: { ...OFFICE, ...changes } }] };
  expect(() => parseConfig(JSON.stringify(config), 'lastcall.yml', [{ key: 'toy', schema: z.object({}) }])).toThrow(
    message,
  );
});
