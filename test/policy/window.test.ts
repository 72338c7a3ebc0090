import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { HOUR, MINUTE, SECOND } from '../../shared/model/time.ts';
import { advance } from '../../shared/policy/heartbeat.ts';
import { needsPair, observedSince, patienceFor } from '../../shared/policy/window.ts';
import { ago, heartbeatOf, NOW, rulesOf, targetOf } from './support.ts';

const always = (...args) => fc.assert(fc.property(...args), { seed: 7, numRuns: 100 });

const rules = rulesOf();
const warned = { step: 'warned', warning: { at: 1, covers: [] } };

/** Idle for an hour, and last seen an interval ago. */
const earlier = (differences) =>
  heartbeatOf({ observedAt: ago(5 * MINUTE), evidence: { life: 'boot-1', at: 1 }, decision: warned, ...differences });

function look(previous, { target, hostKey, at = NOW, startedAt = at, ...seen } = {}) {
  const assessment = { verdict: 'idle', reasons: ['quiet'], ...seen };
  return advance(previous, { target: targetOf(target), assessment, startedAt, endedAt: at, hostKey }, rules);
}

test('first sight starts everything at that moment', () => {
  const seen = { contact: 'answered', bootedAt: 7, cause: 'c', readings: [], extraWait: 8, window: 9, hostKey: 'key' };
  expect(look(undefined, { ...seen, evidence: { life: 'boot-1' } })).toEqual({
    ...heartbeatOf({ ...seen, reasons: ['quiet'], since: NOW, quietSince: NOW, firstSeenAt: NOW, answeredAt: NOW }),
    patientLookAt: undefined,
    evidence: { life: 'boot-1', at: NOW },
    timeline: [[NOW, 'idle']],
  });
});

test('first sight needs no boot id', () => {
  expect(look(undefined, { evidence: { marks: { n: 1 } } }).evidence).toEqual({ marks: { n: 1 }, at: NOW });
});

describe('the window', () => {
  test.each([
    ['an interval', {}, {}],
    ['exactly three intervals', { observedAt: ago(15 * MINUTE) }, {}],
    ['a slow look that began within them', { observedAt: ago(16 * MINUTE) }, { startedAt: ago(MINUTE) }],
    ['five seconds of skew', { observedAt: NOW + 5 * SECOND }, {}],
    ['the same boot id', {}, { evidence: { life: 'boot-1' } }],
    ['a boot id that could not be read', {}, { evidence: {} }],
    ['no boot id at either look', { evidence: undefined }, { evidence: {} }],
    ['the first boot id that could', { evidence: undefined }, { evidence: { life: 'boot-2' } }],
  ])('goes on after %s', (_name, previous, seen) => {
    expect(look(earlier(previous), seen)).toMatchObject({ since: ago(HOUR), restarts: 0, decision: warned });
  });

  test.each([
    ['over three intervals', { observedAt: ago(15 * MINUTE + 1) }, {}],
    ['our clock went back', { observedAt: NOW + 5 * SECOND + 1 }, {}],
    ["the host's counters went back", {}, { restart: true }],
    ['another verdict', { verdict: 'unknown' }, {}],
  ])('starts anew after %s', (_name, previous, seen) => {
    const sameLife = { quietSince: ago(HOUR), firstSeenAt: ago(10 * HOUR) };
    expect(look(earlier(previous), seen)).toMatchObject({ since: NOW, restarts: 1, wasted: 0, ...sameLife });
  });

  test('work ends the quiet, and the count of restarts', () => {
    const busy = look(earlier({ restarts: 2 }), { verdict: 'busy' });
    expect(busy).toMatchObject({ since: NOW, quietSince: NOW, restarts: 0 });
  });

  test("the provider's records set its start, but never in the future", () => {
    expect([ago(2 * HOUR), NOW + 1].map((since) => look(earlier(), { since }).since)).toEqual([ago(2 * HOUR), NOW]);
  });

  test('it never spans a gap or another verdict', () => {
    const step = fc.record({ verdict: fc.constantFrom('idle', 'idle', 'busy', 'unknown'), minutes: fc.nat(20) });
    always(fc.array(step, { minLength: 1, maxLength: 20 }), (steps) => {
      let at = NOW;
      const looks = steps.map((each) => ({ ...each, at: (at += each.minutes * MINUTE) }));
      const last = looks.reduce((previous, { verdict, at }) => look(previous, { verdict, at }), undefined);
      const start = looks.findLast(({ verdict, minutes }, n) => minutes > 15 || verdict !== looks[n - 1]?.verdict);
      expect(last.since).toBe(start.at);
    });
  });
});

describe('lives', () => {
  const confirmed = { step: 'confirmed' };
  const host = { kind: 'host' };

  test.each([
    ['a new launch', {}, { target: { life: 'second' } }],
    ['a new boot id', {}, { evidence: { life: 'boot-2' } }],
    ['an instance that was gone', { goneAt: 1 }, {}],
    ['an instance that was ended', { decision: confirmed }, {}],
    ['a stopped host that stalls', { decision: confirmed }, { target: host, contact: 'stalled' }],
    ['a stopped host that turns us away', { decision: confirmed }, { target: host, greeted: true }],
    ['a stopped host that answers again', { decision: confirmed }, { target: host, contact: 'answered' }],
  ])('%s keeps nothing but the waste', (_name, previous, seen) => {
    const old = earlier({ bootedAt: 1, restarts: 2, wasted: HOUR, ...previous });
    const next = look(old, { bootedAt: 2, ...seen });
    expect(next).toMatchObject({ since: NOW, quietSince: NOW, firstSeenAt: NOW, bootedAt: 2, restarts: 0 });
    expect([next.decision, next.wasted]).toEqual([{ step: 'watching' }, HOUR]);
  });

  test('a stopped host that stays silent stays confirmed', () => {
    expect(look(earlier({ decision: confirmed }), { target: host, contact: 'silent' }).decision).toEqual(confirmed);
  });

  test('an open action outlives a life', () => {
    const decision = { step: 'acting', open: { id: 'x' } };
    expect(look(earlier({ decision }), { target: { life: 'second' } }).decision).toEqual(decision);
  });

  test('a failed look keeps what the life has shown', () => {
    const known = { bootedAt: 1, answeredAt: 2, evidence: { life: 'boot-1', at: 2 } };
    expect(look(earlier(known), { verdict: 'hung', contact: 'stalled' })).toMatchObject(known);
    expect(look(earlier(known), { bootedAt: 3, evidence: {}, contact: 'answered' })).toMatchObject({
      bootedAt: 1,
      answeredAt: NOW,
      evidence: { life: 'boot-1', at: NOW },
    });
  });

  test.each([
    ['instance', 'second', 'pinned'],
    ['host', 'second', 'pinned'],
    ['pod', 'first', 'pinned'],
    ['pod', 'second', 'presented'],
  ])('the host key of a %s in its %s life is the %s one', (kind, life, key) => {
    expect(look(earlier({ hostKey: 'pinned' }), { target: { kind, life }, hostKey: 'presented' }).hostKey).toBe(key);
  });
});

describe('the record', () => {
  test.each([
    ['idle', 5 * MINUTE, 5 * MINUTE],
    ['hung', 5 * MINUTE, 5 * MINUTE],
    ['busy', 5 * MINUTE, 0],
    ['unknown', 5 * MINUTE, 0],
    ['idle', -SECOND, 0],
  ])('%s for %d ms wastes %d', (verdict, gap, wasted) => {
    expect(look(earlier({ verdict, observedAt: ago(gap), wasted: HOUR }), { verdict }).wasted).toBe(HOUR + wasted);
  });

  test('the timeline shows a stretch with no sweep as unknown', () => {
    const { timeline } = look(earlier({ timeline: [[1, 'idle']], observedAt: ago(2 * HOUR) }));
    expect(timeline).toEqual([
      [1, 'idle'],
      [ago(2 * HOUR) + 5 * MINUTE, 'unknown'],
      [NOW, 'idle'],
    ]);
  });

  test('the timeline holds the last 24 changes', () => {
    const timeline = Array.from({ length: 24 }, (_, n) => [n, n % 2 ? 'idle' : 'busy']);
    expect(look(earlier({ timeline })).timeline).toEqual(timeline);
    expect(look(earlier({ timeline }), { verdict: 'hung' }).timeline).toEqual([...timeline.slice(1), [NOW, 'hung']]);
  });

  test.each([
    ['the same cause', earlier({ notice: { cause: 'stuck', since: 1 } }), 1],
    ['another cause', earlier({ notice: { cause: 'gated', since: 1 } }), NOW],
    ['no notice', earlier(), NOW],
    ['no look', undefined, NOW],
  ])('the start of a notice that follows %s', (_name, previous, since) => {
    const notice = { cause: 'stuck', message: 'why' };
    expect(look(previous, { notice }).notice).toEqual({ ...notice, since });
  });
});

test.each([
  ['on first sight', undefined, true],
  ['with no evidence', earlier({ evidence: undefined }), true],
  ['in a new life', earlier({ target: { life: 'older' }, evidence: { at: ago(MINUTE) } }), true],
  ['under 30s after the last', earlier({ evidence: { at: ago(30 * SECOND - 1) } }), true],
  ['30s after the last', earlier({ evidence: { at: ago(30 * SECOND) } }), false],
  ['three intervals after the last', earlier({ evidence: { at: ago(15 * MINUTE) } }), false],
  ['later than that', earlier({ evidence: { at: ago(15 * MINUTE + 1) } }), true],
])('whether a look %s takes a pair', (_name, previous, pair) => {
  expect(needsPair(previous, targetOf(), rules, NOW)).toBe(pair);
});

test.each([
  ['never', undefined, false],
  ['as it was issued', { observedAt: ago(MINUTE) }, false],
  ['since', { observedAt: ago(MINUTE - 1) }, true],
  ['by a clock five seconds ahead', { observedAt: NOW + 5 * SECOND }, true],
  ['further in the future', { observedAt: NOW + 5 * SECOND + 1 }, false],
])('whether a message is stale for a target observed %s', (_name, item, stale) => {
  expect(observedSince(item, ago(MINUTE), NOW)).toBe(stale);
});

test.each([
  ['silent', 'refused', 'watching'],
  ['refused', 'refused', 'confirmed'],
  ['refused', 'silent', 'confirmed'],
])('a stopped host that was %s and is now %s is %s', (before, contact, step) => {
  const target = { kind: 'host' };
  const stopped = earlier({ target, verdict: 'unknown', contact: before, decision: { step: 'confirmed' } });
  expect(look(stopped, { target, verdict: 'unknown', contact }).decision.step).toBe(step);
});

test.each([
  ['answers', { contact: 'answered' }, 1],
  ['has answered a patient look', { contact: 'answered', patientLookAt: NOW }, 3],
  ['has begun to stall', { verdict: 'unknown', contact: 'stalled' }, 3],
  ['stalled in a patient look', { verdict: 'hung', patientLookAt: ago(HOUR - 1) }, 1],
  ['did so an hour ago', { verdict: 'hung', patientLookAt: ago(HOUR) }, 3],
])('the patience of the next look at a host that %s', (_name, heartbeat, patience) => {
  expect(patienceFor(heartbeatOf({ patientLookAt: undefined, ...heartbeat }))).toBe(patience);
});
