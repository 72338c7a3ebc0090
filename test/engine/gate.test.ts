import { describe, expect, test } from '@jest/globals';
import { startRun } from '../../shared/engine/engine.ts';
import { act as gate } from '../../shared/engine/effects/gate.ts';
import { Deadline } from '../../shared/model/deadline.ts';
import { HOUR, MINUTE, SECOND } from '../../shared/model/time.ts';
import { ago, codesOf, heartbeatOf, NOW, rulesOf } from '../policy/support.ts';
import { createMemoryStore } from '../rig/memory-store.ts';

const CALL = 10 * SECOND;

/** Time moves only when a test says so. */
function stoppedClock() {
  const timers = new Set();
  let now = NOW;
  return {
    now: () => now,
    after(delay, callback) {
      const timer = { at: now + delay, callback };
      timers.add(timer);
      return () => timers.delete(timer);
    },
    skip(duration) {
      now += duration;
      for (const timer of timers) if (timer.at <= now && timers.delete(timer)) timer.callback();
    },
  };
}

/** Idle instances at the gate, under a lease. `records` are in the store already, and `act` replaces the call. */
async function atGate({ members = [{}], pool, records = [], open, time = MINUTE, act, ...rules } = {}) {
  const clock = stoppedClock();
  const store = createMemoryStore();
  const ample = Deadline.after(clock, HOUR);
  for (const [kind, key, record] of records) await store.update(kind, key, () => record, ample);

  const about = members.map(({ cause = 'idle', resumed, ...target }, n) => {
    const seen = heartbeatOf({ target: { name: 'abc'[n], ...target } });
    return { target: seen.target, action: 'stop', cause, seen: resumed ? undefined : seen, reasons: ['why'] };
  });
  const ordered = about.map(({ target, action, cause }) => ({ target, action, cause }));
  const group = members.length > 1 ? { id: 'group:g', name: 'g', pool } : undefined;
  const lease = { id: group?.id ?? 'id:a', token: 'ours', expiresAt: NOW + MINUTE };
  await store.take(lease, ample);
  const decision = { step: 'warned', intents: [{ id: 'id:a' }] };
  const unit = { id: lease.id, group, members: [heartbeatOf()], vetoes: [], decision, lease };
  const action = { id: 'act-1', startedAt: ago(MINUTE), attempts: 1, attemptedAt: NOW, members: [], ...open };
  const acting = { step: 'acting', intents: decision.intents, open: action };

  const orders = [];
  const provider = {
    timing: { act: CALL },
    async act(order, ...rest) {
      orders.push(order);
      return act ? act(rig, ...rest) : new Map([['id:a', { state: 'called' }]]);
    },
  };
  const scope = { ...rulesOf(rules), provider };
  const run = startRun({ store, scopes: [scope] }, scope, Deadline.after(clock, time));
  const rig = {
    clock,
    store,
    orders,
    members: ordered,
    pass: (by) => gate(run, unit, { acting, members: ordered, about, by }),
    loseLease: () => store.release(lease, ample),
    record: async (kind, key) => (await store.records(kind, [key], ample)).get(key),
    history: async () => (await store.history({ limit: 10 }, ample)).entries,
    decision: async () => (await store.items([unit.id], ample)).items[0]?.decision,
    /** Everything that a pass leaves behind. */
    traces: async () => [...orders, ...(await rig.history()), ...[await rig.decision()].filter(Boolean)],
  };
  return rig;
}

const spent = (cost, id = 'earlier') => ['budget', 'lab', { spent: [{ id, at: ago(MINUTE), cost }] }];
const breaker = (state) => ['scope', 'lab', { sweptAt: NOW, breaker: { countCovers: NOW, ...state } }];
const relaunched = ['fleet', 'f', { ends: [1, 2].map((hours) => ({ at: ago(hours * HOUR), regained: true })) }];

describe('guards', () => {
  const GUARDS = [
    ['dry-run', 'idle', { mode: 'dry-run' }, 'blocked'],
    ['pause', 'idle', { records: [['pause', 'all', { since: NOW }]] }, 'blocked'],
    ['protect', 'idle', { target: { settings: { protect: true } } }, 'blocked'],
    ['hold', 'idle', { records: [['hold', 'id:b', { since: NOW, until: NOW + 1 }]] }, 'blocked'],
    ['unreadable-setting', 'idle', { target: { settings: { unreadable: ['one', 'two'] } } }, 'blocked'],
    ['breaker', 'hung', { records: [breaker({ open: { since: NOW, reason: 'many' } })] }, 'called'],
    ['breaker', 'hung', { records: [breaker({ countCovers: ago(HOUR) })] }, 'called'],
    ['boot-grace', 'idle', { target: { startedAt: NOW } }, 'called'],
    ['relaunch', 'idle', { target: { fleet: { id: 'f' } }, records: [relaunched] }, 'called'],
    ['budget', 'idle', { records: [spent(19)] }, 'called'],
  ];
  const pair = (cause, { target, records = [], ...rest } = {}) =>
    atGate({ members: [{ cause }, { cause, ...target }], records: [breaker(), ...records], ...rest });

  test.each(GUARDS)('%s keeps two %s members from the call, and leaves no trace (%#)', async (code, cause, guard) => {
    const [guarded, twin] = [await pair(cause, guard), await pair(cause)];
    const { state, blocks } = await guarded.pass();
    expect([state, codesOf(blocks), await guarded.traces()]).toEqual(['blocked', [code], []]);
    expect([(await twin.pass()).state, twin.orders.length]).toEqual(['called', 1]);
  });

  test.each(GUARDS)('whether a reap passes %s (%#)', async (_code, _cause, guard, state) => {
    expect((await (await pair('reap', guard)).pass()).state).toBe(state);
  });

  test('every objection is given, in order, and nothing is spent', async () => {
    const records = [['pause', 'all', { since: NOW }], breaker({ open: { since: NOW, reason: 'many' } })];
    const target = { settings: { protect: true, holdUntil: NOW + HOUR } };
    const rig = await pair('hung', { mode: 'dry-run', records, target });
    expect(codesOf((await rig.pass()).blocks)).toEqual(['dry-run', 'pause', 'protect', 'hold', 'breaker']);
    expect(await rig.record('budget', 'lab')).toBeUndefined();
  });

  test('what is under way is resumed whatever the breaker says, but not under a hold', async () => {
    const resumed = { cause: 'hung', resumed: true };
    const records = [breaker({ open: { since: NOW, reason: 'many' } })];
    const stateOf = async (member) => (await (await atGate({ members: [member], records })).pass()).state;
    expect(await stateOf(resumed)).toBe('called');
    expect(await stateOf({ ...resumed, settings: { holdUntil: NOW + HOUR } })).toBe('blocked');
  });
});

describe('the budget', () => {
  const paid = (cost) => ({ spent: [{ id: 'act-1', at: NOW, cost }] });

  test.each([
    ['each member of a group', { members: [{}, {}, {}] }, paid(3)],
    ['a scale-down once', { members: [{}, {}, {}], pool: { keep: 0 } }, paid(1)],
    ['a retry once', { records: [spent(20, 'act-1')] }, paid(20)],
    ['no reap', { members: [{ cause: 'reap' }] }, undefined],
    ['an action that is not wholly a reap', { members: [{ cause: 'reap' }, {}] }, paid(2)],
  ])('counts %s', async (_name, scenario, budget) => {
    const rig = await atGate(scenario);
    expect([(await rig.pass()).state, await rig.record('budget', 'lab')]).toEqual(['called', budget]);
  });

  test('does not take an earlier, smaller payment for a retry that has grown', async () => {
    const records = [['budget', 'lab', { spent: [...paid(1).spent, ...spent(19)[2].spent] }]];
    expect((await (await atGate({ members: [{}, {}, {}], records })).pass()).state).toBe('blocked');
  });

  test('has room for its last action', async () => {
    expect((await (await atGate({ records: [spent(19)] })).pass()).state).toBe('called');
  });

  test.each([
    ['is spent, even this very moment', 1, [{ id: 'other', at: NOW, cost: 1 }], '1 action'],
    ['was paid over an hour ago', 1, [{ id: 'act-1', at: ago(HOUR), cost: 1 }, ...spent(1)[2].spent], '1 action'],
    ['is nothing', 0, undefined, '0 actions'],
  ])('blocks when it %s', async (_name, maxActionsPerHour, earlier, allowed) => {
    const records = earlier ? [['budget', 'lab', { spent: earlier }]] : [];
    const message = `scope lab may take only ${allowed} an hour (maxActionsPerHour)`;
    const rig = await atGate({ records, policy: { maxActionsPerHour } });
    expect(await rig.pass()).toEqual({ state: 'blocked', blocks: [{ code: 'budget', message }] });
  });
});

describe('before the call', () => {
  test.each([
    [1, 'acted', 'acted act-1 1 id:a'],
    [2, 'retried', 'retried act-1 2 id:a'],
  ])('at attempt %d, the history says %s and the step is acting', async (attempts, event, id) => {
    let stored;
    const act = async (rig) => ((stored = [await rig.history(), await rig.decision()]), new Map());
    await (await atGate({ open: { attempts }, act })).pass('ops');
    expect(stored).toMatchObject([
      [{ id, event, target: 'id:a', cause: 'idle', action: 'stop', reasons: ['why'], by: 'ops' }],
      { step: 'acting', intents: [{ id: 'id:a' }], open: { id: 'act-1', attempts, attemptedAt: NOW } },
    ]);
  });

  test("the end is noted for each member's fleet", async () => {
    const rig = await atGate({ members: [{ fleet: { id: 'f' } }, {}] });
    await rig.pass();
    expect(await rig.record('fleet', 'f')).toEqual({ ends: [{ at: ago(MINUTE) }] });
  });

  test('no audit entry, no action', async () => {
    const rig = await atGate();
    rig.store.audit = () => Promise.reject(new Error('throttled'));
    await expect(rig.pass()).rejects.toThrow('throttled');
    expect(await rig.traces()).toEqual([]);
  });

  test('a holder that lost its lease starts nothing', async () => {
    const rig = await atGate();
    await rig.loseLease();
    await expect(rig.pass()).rejects.toThrow('its lease ran out');
    expect([rig.orders, await rig.decision()]).toEqual([[], undefined]);
  });

  test('there must be time for the call, and three seconds to record it', async () => {
    const [enough, short] = [await atGate({ time: 13 * SECOND }), await atGate({ time: 13 * SECOND - 1 })];
    expect((await enough.pass()).state).toBe('called');
    expect(await short.pass()).toEqual({ state: 'late', recorded: false });
    expect([await short.traces(), await short.record('budget', 'lab')]).toEqual([[], undefined]);
  });

  test('time that a slow store used up is not there for the call', async () => {
    const rig = await atGate({ time: 13 * SECOND });
    const { write } = rig.store;
    rig.store.write = (...args) => (rig.clock.skip(1), write(...args));
    expect([await rig.pass(), rig.orders]).toEqual([{ state: 'late', recorded: true }, []]);
  });
});

describe('the call', () => {
  test.each([
    [['idle'], undefined, false],
    [['reap'], undefined, false],
    [['reap'], true, true],
    [['expired', 'expired'], undefined, true],
    [['expired', 'idle'], undefined, false],
  ])('for %j, forced %s, overrides work: %s', async (causes, forced, whateverTheVerdict) => {
    const rig = await atGate({ members: causes.map((cause) => ({ cause })), open: { forced, progress: 'wave 1' } });
    await rig.pass();
    expect(rig.orders).toEqual([
      { id: 'act-1', members: rig.members, startedAt: ago(MINUTE), whateverTheVerdict, progress: 'wave 1' },
    ]);
  });

  const outcomes = async (act) => {
    const rig = await atGate({ members: [{}, {}], act });
    return ['id:a', 'id:b'].map((await rig.pass()).outcomeOf);
  };
  const failed = (message) => ({ state: 'failed', message });

  test('a member with no outcome has failed', async () => {
    expect(await outcomes()).toEqual([{ state: 'called' }, failed('the provider gave no answer for it')]);
  });

  test('a throw fails every member', async () => {
    expect(await outcomes(() => Promise.reject(new Error('denied')))).toEqual([failed('denied'), failed('denied')]);
  });

  test('a provider that ignores its deadline is given up a second after it', async () => {
    let allowed;
    const [outcome] = await outcomes(({ clock }, deadline) => {
      allowed = deadline.remaining;
      clock.skip(HOUR);
      return new Promise(() => {});
    });
    expect([allowed, outcome]).toEqual([CALL, failed('the call did not finish within 11s')]);
  });

  test('progress is stored under the lease, and refused without it', async () => {
    let stored;
    const [outcome] = await outcomes(async (rig, _deadline, saveProgress) => {
      await saveProgress('wave 1');
      await saveProgress('wave 2');
      stored = await rig.decision();
      await rig.loseLease();
      await saveProgress('wave 3');
    });
    expect(stored).toMatchObject({ step: 'acting', open: { id: 'act-1', attempts: 1, progress: 'wave 2' } });
    expect(outcome).toEqual(failed('its lease ran out, so nothing more was written or started'));
  });
});
