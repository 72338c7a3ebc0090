import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { formatAddress, linkJumps, parseAddress, parseJumpChain } from '../../shared/config/address.ts';
import { parseInstant } from '../../shared/config/instant.ts';
import { suggest } from '../../shared/config/suggest.ts';
import { parseDuration } from '../../shared/model/duration.ts';
import { DAY, formatDuration, HOUR, MINUTE, SECOND } from '../../shared/model/time.ts';
import { parseOrRefuse, quoted } from '../../shared/model/values.ts';

const seeded = { seed: 1, numRuns: 300 };
const refusal = (cause) => ({ problem: expect.stringContaining(cause) });
const soupOf = (...pieces) => fc.string({ unit: fc.constantFrom(...pieces), maxLength: 12 });

describe('durations', () => {
  test.each(['90m', '1h30m', '1.5h', '1H 30M', ' 90 Minutes ', '1 hour, 30 mins', '1 hour and 30 minutes', '5400s'])(
    '%j is an hour and a half',
    (text) => expect(parseDuration(text)).toEqual({ value: 90 * MINUTE }),
  );

  test.each([
    ['500ms', 500],
    ['.5s', 500],
    ['0.1ms', 1],
    ['1.1h', 66 * MINUTE],
    ['2\u00a0hours', 2 * HOUR],
    ['1w2d', 9 * DAY],
  ])('%j is %d ms', (text, value) => expect(parseDuration(text)).toEqual({ value }));

  test.each([
    ['90', 'no unit. Write 90m for minutes or 90h for hours'],
    ['1h30', 'no unit after 30'],
    ['-5m', 'negative'],
    ['1,500s', 'two ways'],
    ['1:30', 'two ways'],
    ['2 months', 'Write days'],
    ['5 fortnights', 'unknown unit'],
    ['1m1h', 'out of order'],
    ['999999d', 'over 100 years'],
    ['1.2.3h', 'no unit after 1.2'],
    ['', 'not a duration'],
    ['0s', 'is zero'],
    ['off', 'not allowed here'],
  ])('%j is refused: %s', (text, cause) => expect(parseDuration(text)).toEqual(refusal(cause)));

  test('off and 0s are read where the rules allow them', () => {
    expect(parseDuration('OFF', { off: true })).toEqual({ value: Infinity });
    expect(parseDuration('0s', { zero: true })).toEqual({ value: 0 });
  });

  test('whatever lastcall prints, it reads back', () => {
    const units = fc.constantFrom([DAY, HOUR], [HOUR, MINUTE], [MINUTE, SECOND]);
    const durations = fc.tuple(units, fc.integer({ min: 1, max: 23 }), fc.nat(23));
    fc.assert(
      fc.property(durations, ([[large, small], many, few]) => {
        const value = many * large + few * small;
        expect(parseDuration(formatDuration(value).toUpperCase())).toEqual({ value });
      }),
      seeded,
    );
  });

  test('any text gives a positive whole number or a problem', () => {
    fc.assert(
      fc.property(soupOf(...'0159.,- hmsde'), (text) => {
        const { value, problem } = parseDuration(text);
        return problem ? value === undefined : Number.isInteger(value) && value > 0;
      }),
      seeded,
    );
  });
});

describe('times', () => {
  test.each([
    '2030-01-31T18:00Z',
    '2030-01-31t18:00:00.000000z',
    ' 2030-01-31  18:00 UTC ',
    '2030-01-31T19:00:00+01:00',
    '2030-01-31 23:30 +0530',
    '2030-01-31T10:00-08',
    '2030-01-31 20:00 GMT+2',
    '2030-01-31 18:00:00 +0000 UTC',
    '20300131T180000Z',
    '2030/1/31 18:00 UTC',
    '31.01.2030 18:00 UTC',
    '1/31/2030 6:00 PM UTC',
    '31 Jan 2030 6pm UTC',
    'January 31st, 2030 at 18:00 UTC',
    'Thu, 31 Jan 2030 18:00:00 GMT',
    'Thu Jan 31 18:00:00 UTC 2030',
    'Thu Jan 31 2030 19:00:00 GMT+0100 (Central European Standard Time)',
  ])('%j is read', (text) => expect(parseInstant(text)).toEqual({ value: Date.UTC(2030, 0, 31, 18) }));

  test.each([
    ['2030-01-31T18:00', 'no time zone'],
    ['2030-01-31', 'a date with no time'],
    ['01/02/2030 18:00 UTC', 'two ways'],
    ['01/02/2030', 'two ways'],
    ['30-01-31 18:00 UTC', 'two ways'],
    ['2030-01-31 18:00 CST', 'only UTC or an offset'],
    ['2030-02-30T18:00Z', 'date that does not exist'],
    ['2030-01-400T18:00Z', 'date that does not exist'],
    ['2030-01-31T25:00Z', 'does not exist'],
    ['2030-01-31T18:00Z or so', 'not a date and time'],
    ['1896112800', 'bare number'],
    ['tomorrow', 'not a date and time'],
  ])('%j is refused: %s', (text, cause) => expect(parseInstant(text)).toEqual(refusal(cause)));

  test('it agrees with Date at any offset, and never guesses a zone', () => {
    const dates = fc.date({ min: new Date(0), max: new Date('2200-01-01'), noInvalidDate: true });
    fc.assert(
      fc.property(dates, fc.constantFrom('Z', '+05:45', '-11:00', '+14:00'), (date, zone) => {
        const local = date.toISOString().slice(0, -1);
        expect(parseInstant(local + zone)).toEqual({ value: Date.parse(local + zone) });
        expect(parseInstant(local)).toEqual(refusal('no time zone'));
      }),
      seeded,
    );
  });

  test('any text gives a time or a problem', () => {
    const texts = soupOf('2030', '01', '31', 'jan', '-', ' ', 'T', '18:00', 'Z', '+01', 'pm', '2030-01-31');
    fc.assert(
      fc.property(texts, (text) => 'problem' in parseInstant(text) || Number.isInteger(parseInstant(text).value)),
      seeded,
    );
  });
});

describe('addresses', () => {
  test.each([
    [' GPU1.Lab ', { host: 'gpu1.lab' }],
    ['Ops@gpu2:2222', { user: 'Ops', host: 'gpu2', port: 2222 }],
    ['nlp@corp.test@gpu2', { user: 'nlp@corp.test', host: 'gpu2' }],
    ['ssh://ops@gpu2:2222/', { user: 'ops', host: 'gpu2', port: 2222 }],
    ['[0:0:0:0:0:0:0:1]:2200', { host: '::1', port: 2200 }],
    ['ops@[FD00::A]', { user: 'ops', host: 'fd00::a' }],
    ['fd00::1:22', { host: 'fd00::1:22' }],
    ['[fe80::1%eth0]:22', { host: 'fe80::1%eth0', port: 22 }],
  ])('%j is read', (text, value) => expect(parseAddress(text)).toStrictEqual({ value }));

  test.each([
    ['gpu:0', 'no valid port'],
    ['gpu:65536', 'no valid port'],
    ['gpu:', 'no valid port'],
    ['@gpu', 'no valid user'],
    ['ops@', 'no host'],
    ['gpu1 gpu2', 'no valid host'],
    ['-oProxyCommand=x', 'no valid host'],
    ['[::1', 'no valid host'],
    ['010.0.0.1', 'leading zeros'],
    ['10.0.0.0/24', 'not one host'],
    ['ops:hunter2@gpu', 'password'],
  ])('%j is refused: %s', (text, cause) => expect(parseAddress(text)).toEqual(refusal(cause)));

  test('an address survives being printed and read', () => {
    const addresses = fc.record({
      host: fc.oneof(fc.domain(), fc.ipV4(), fc.ipV6()),
      port: fc.integer({ min: 1, max: 65535 }),
      user: fc.stringMatching(/^[a-z_][\w.-]{0,10}$/),
    });
    fc.assert(
      fc.property(addresses, (address) => {
        const { value } = parseAddress(formatAddress(address));
        expect(value).toMatchObject({ port: address.port, user: address.user });
        expect(parseAddress(formatAddress(value))).toEqual({ value });
      }),
      seeded,
    );
  });

  test('any text gives a problem, or a host with nothing special in it', () => {
    fc.assert(
      fc.property(soupOf(...'a1.:[]@%/ ;', '::'), (text) => {
        const { value, problem } = parseAddress(text);
        return Boolean(problem) || /^[\w.:%-]+$/.test(value.host);
      }),
      seeded,
    );
  });

  test('in a chain, each jump host is reached through the one before it', () => {
    expect(linkJumps(parseJumpChain('outer, gate@inner:2222').value, 'ops')).toEqual({
      host: 'inner',
      port: 2222,
      user: 'gate',
      jump: { host: 'outer', port: 22, user: 'ops' },
    });
    expect(parseJumpChain('a,'.repeat(8) + 'a')).toEqual(refusal('over 8 jump hosts'));
  });
});

test.each([
  ['idle_after', 'idleAfter'],
  ['idelAfter', 'idleAfter'],
  ['stauts', 'status'],
  ['colour', undefined],
  ['', undefined],
])('%j suggests %j', (word, meant) => expect(suggest(word, ['hungAfter', 'idleAfter', 'status', 'ssh'])).toBe(meant));

test('a refusal names the place, the value, the cause and the fix', () => {
  expect(() => parseOrRefuse('--for', '8', parseDuration)).toThrow(
    '--for is "8", which has no unit. Write 8m for minutes or 8h for hours.',
  );
});

test('a quoted value is one short line with no password', () => {
  expect(quoted('ops:hunter2@gpu\n\x1b[2J')).toBe('"ops:…@gpu [2J"');
  expect(quoted('x'.repeat(1e6))).toHaveLength(83);
});
