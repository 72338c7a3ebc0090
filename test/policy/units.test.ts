import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { HOUR, MINUTE } from '../../shared/model/time.ts';
import { select } from '../../shared/policy/units.ts';
import { ago, blockOf, codesOf, heartbeatOf, NOW, situationOf } from './support.ts';

const always = (...args) => fc.assert(fc.property(...args), { seed: 7, numRuns: 100 });

const STATES = {
  idle: {},
  'long idle': { since: ago(5 * HOUR) },
  'long quiet': { verdict: 'quiet', since: ago(5 * HOUR) },
  'just idle': { since: ago(MINUTE) },
  'just hung': { verdict: 'hung', since: ago(MINUTE) },
  protected: { settings: { protect: true } },
  exempt: { settings: { idleAfter: 'off' } },
  expired: { verdict: 'busy', settings: { deadline: NOW } },
  'expires later': { verdict: 'busy', settings: { deadline: NOW + HOUR } },
};

/** The members are named a, b, c… A state is one of the above, a verdict, or what differs from an idle instance. */
function selectFrom(states, { pool, alone, vetoes = [], policy } = {}) {
  const members = states.map((state, n) => {
    const { settings = {}, name, ...rest } = typeof state === 'string' ? (STATES[state] ?? { verdict: state }) : state;
    return heartbeatOf({
      ...rest,
      target: { name: name ?? 'abcdefgh'[n], kind: pool ? 'worker' : 'instance', settings },
    });
  });
  const group = alone ? undefined : { id: 'group:g', name: 'g', pool };
  const selection = select({ id: 'unit', group, members, vetoes, decision: {} }, situationOf({ policy }));
  return { ...selection, names: selection.chosen.map(({ member }) => member.target.name).join('') };
}

describe('a group', () => {
  test.each([
    [['idle', 'idle'], 'ab', [], true],
    [['idle', 'hung'], 'ab', [], true],
    [['idle', 'just idle'], '', [], false],
    [['hung', 'just idle'], '', [], false],
    [['busy', 'unknown'], '', [], false],
    [['idle', 'busy'], '', ['b, of the same group, is busy'], false],
    [['idle', 'busy', 'unknown'], '', ['b, of the same group, is busy'], false],
    [['idle', 'busy', 'hung'], '', ['b, of the same group, is busy'], true],
    [['just hung', 'busy'], '', ['b, of the same group, is busy'], false],
    [
      ['idle', 'long quiet'],
      'ab',
      ['b: it is only alerted on, so someone has to end it', 'b, of the same group, is quiet'],
      true,
    ],
    [
      ['long quiet', 'busy'],
      '',
      ['a: it is only alerted on, so someone has to end it', 'b, of the same group, is busy'],
      false,
    ],
    [['idle', 'unknown'], '', ['b, of the same group, is unknown'], true],
    [['idle', 'exempt'], '', ['b, of the same group, is never due'], true],
    [['idle', 'protected', 'protected'], 'abc', ['b: it is marked protect'], true],
    [['expires later', 'unknown', 'expired'], 'abc', [], true],
    [['expired', 'expires later'], 'ab', [], true],
    [['expired', 'protected'], 'ab', ['b: it is marked protect'], true],
    [['expires later', 'busy'], '', [], false],
  ])('of %j chooses %j, blocked by %j', (states, chosen, messages, isOverdue) => {
    const { names, blocks, overdue } = selectFrom(states);
    expect([names, blocks.map(({ message }) => message), overdue]).toEqual([chosen, messages, isOverdue]);
  });

  test('gives one block of each kind', () => {
    expect(codesOf(selectFrom(['protected', 'busy', 'busy']).blocks)).toEqual(['protect', 'group']);
  });

  test.each(['idle', 'expired'])('that is %s is vetoed by a member that cannot be judged', (state) => {
    expect(selectFrom([state], { vetoes: [blockOf('group')] }).blocks).toEqual([blockOf('group')]);
  });
});

describe('a target on its own', () => {
  const causeFor = (state, policy) => selectFrom([state], { alone: true, policy }).intents.map(({ cause }) => cause);
  const [now, later] = [{ deadline: NOW }, { deadline: NOW + HOUR }];

  test.each([
    ['both are due', { settings: now }, {}, 'expired'],
    ['both are due, and the expiry only alerts', { settings: now }, { onExpired: 'alert' }, 'idle'],
    ['both are due, and blocked', { settings: { ...now, protect: true } }, {}, 'expired'],
    ['only the expiry is due, and blocked', { since: NOW, settings: now }, { onExpired: 'alert' }, 'expired'],
    ['only the verdict is due', { settings: later }, {}, 'idle'],
    ['neither is due', { since: NOW, settings: later }, {}, 'idle'],
    ['it is busy', { verdict: 'busy', settings: later }, {}, 'expired'],
  ])('with an expiry and a verdict, when %s', (_name, state, policy, cause) => {
    expect(causeFor(state, policy)).toEqual([cause]);
  });

  test('gives every block, without its name', () => {
    const { blocks } = selectFrom([{ settings: { unreadable: ['one', 'two'] } }], { alone: true });
    expect(blocks.map(({ message }) => message)).toEqual(['one', 'two']);
  });
});

describe('a pool', () => {
  test.each([
    [['idle', 'idle', 'idle'], 1, 'ab', true],
    [['idle', 'idle', 'long idle'], 1, 'ca', true],
    [[{ name: 'z' }, { name: 'y' }], 1, 'y', true],
    [['idle'], 1, '', false],
    [['idle', 'busy'], 1, 'a', true],
    [['idle', 'unknown'], 1, '', false],
    [['just idle', 'idle'], 0, 'b', true],
    [['orphaned', 'orphaned'], 2, 'ab', true],
    [['protected', 'idle'], 1, 'b', true],
    [['protected'], 1, '', true],
    [['expired', 'idle'], 2, 'a', true],
    [['expired', 'idle', 'idle'], 0, 'a', true],
  ])('of %j that keeps %d chooses %j', (states, keep, names, overdue) => {
    expect(selectFrom(states, { pool: { keep } })).toMatchObject({ names, overdue, blocks: [] });
  });

  test('says why a worker stays', () => {
    const [{ blocks }] = selectFrom(['idle'], { pool: { keep: 2 } }).intents;
    expect(blocks).toEqual([{ code: 'min-workers', message: 'minWorkers keeps 2 running' }]);
  });

  test('loses every idle worker above minWorkers, and no other', () => {
    const states = fc.array(fc.constantFrom('idle', 'long idle', 'busy', 'unknown'), { maxLength: 8 });
    always(states, fc.nat(4), (states, keep) => {
      const count = (word) => states.filter((state) => state.endsWith(word)).length;
      const spare = Math.max(0, count('idle') - Math.max(0, keep - count('busy')));
      const { chosen } = selectFrom(states, { pool: { keep } });
      expect(chosen.map(({ member }) => member.verdict)).toEqual(Array(spare).fill('idle'));
    });
  });
});
