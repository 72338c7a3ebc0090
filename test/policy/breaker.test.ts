import { describe, expect, test } from '@jest/globals';
import { HOUR, MINUTE } from '../../shared/model/time.ts';
import { countIn, EMPTY_COUNT, nextBreaker } from '../../shared/policy/breaker.ts';
import { ago, heartbeatOf, NOW, rulesOf } from './support.ts';

const rules = rulesOf();
const count = (...heartbeats) =>
  heartbeats.reduce((sum, each) => countIn(sum, heartbeatOf(each), rules, NOW), EMPTY_COUNT);

describe('the count', () => {
  const answeredAt = ago(2 * HOUR);
  const stalls = { verdict: 'hung', contact: 'stalled' };

  test.each([
    ['answers', { answeredAt, contact: 'answered', since: NOW }, [1, 0, 0]],
    ['refuses', { answeredAt, contact: 'refused' }, [1, 0, 0]],
    ['stalls, and never answered', { ...stalls, routeWorked: undefined }, [1, 1, 0]],
    ['does so with a witness', { ...stalls, routeWorked: undefined, witnessed: true }, [1, 0, 0]],
    ['is silent, and never answered', { contact: 'silent', routeWorked: undefined }, [1, 0, 0]],
    ['stalls', { answeredAt, contact: 'stalled' }, [1, 1, 0]],
    ['fell silent exactly hungAfter ago', { answeredAt, contact: 'silent', since: ago(20 * MINUTE) }, [1, 1, 1]],
    ['fell silent before that', { answeredAt, contact: 'silent', since: ago(20 * MINUTE + 1) }, [1, 1, 0]],
    ['is gone', { answeredAt, contact: 'silent', goneAt: NOW }, [0, 0, 0]],
    ['was ended', { answeredAt, contact: 'silent', decision: { step: 'confirmed' } }, [0, 0, 0]],
    ['is being ended', { answeredAt, contact: 'silent', decision: { step: 'acting', open: {} } }, [0, 0, 0]],
  ])('of a target that %s', (_name, heartbeat, [targets, lost, newlyLost]) => {
    expect(count(heartbeat)).toMatchObject({ targets, lost, newlyLost });
  });

  test('keeps the oldest look of the last three intervals', () => {
    const looks = [MINUTE, 15 * MINUTE, 15 * MINUTE + 1, 0].map((age) => ({ observedAt: ago(age) }));
    expect(count(...looks)).toMatchObject({ targets: 4, oldestLook: ago(15 * MINUTE) });
  });
});

describe('the breaker', () => {
  const next = (last, counted) => nextBreaker(last, { ...EMPTY_COUNT, targets: 10, ...counted }, rules, NOW);

  test.each([
    [1, 1, 1, undefined],
    [2, 10, 2, undefined],
    [2, 9, 0, '2 of 9 targets do not answer'],
    [20, 100, 4, undefined],
    [21, 100, 0, '21 of 100 targets do not answer'],
    [5, 1000, 5, '5 targets stopped answering within 20m'],
  ])('with %d of %d lost, %d of them newly', (lost, targets, newlyLost, reason) => {
    expect(next(undefined, { targets, lost, newlyLost }).open).toEqual(reason && { since: NOW, reason });
  });

  test('remembers when it opened, and when it last closed', () => {
    const closed = { countCovers: 1, routes: ['r'], closedAt: ago(HOUR) };
    const open = { ...closed, open: { since: ago(MINUTE), reason: 'earlier' } };
    expect(next(undefined)).toEqual({ countCovers: 0, routes: [] });
    expect(next(closed)).toEqual(closed);
    expect(next(closed, { lost: 9 })).toMatchObject({ closedAt: ago(HOUR), open: { since: NOW } });
    expect(next(open, { lost: 9 })).toMatchObject({ closedAt: ago(HOUR), open: { since: ago(MINUTE) } });
    expect(next(open)).toEqual({ countCovers: 1, routes: ['r'], closedAt: NOW });
  });

  test('covers up to the oldest look of its count', () => {
    expect(next({ countCovers: 1 }, { oldestLook: ago(MINUTE) }).countCovers).toBe(ago(MINUTE));
  });
});
