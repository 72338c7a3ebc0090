import { describe, expect, test } from '@jest/globals';
import { REPLY_BYTES } from '../../shared/lambda/contract.ts';
import { dateOf, startOfDay } from '../../shared/model/ledger.ts';
import { DAY, HOUR, MINUTE } from '../../shared/model/time.ts';
import { DayBook, PeriodSum } from '../../shared/report/books.ts';
import { renderReply } from '../../shared/report/terminal.ts';
import { keepBooks } from '../../shared/runbook/ledger.ts';
import { encode, recordFormat } from '../../shared/store/format.ts';
import { pricedWatchdog } from '../report/priced-fleet.ts';

const render = (reply) => renderReply(reply, { width: Infinity, colour: false, now: Date.now() });

/** Its first sweep is at a midnight, `start`. */
async function fleetOf(instances, config) {
  const watchdog = pricedWatchdog(instances, { priceList: { gpu: 10 }, ...config });
  const start = startOfDay(watchdog.clock.now()) + DAY;
  watchdog.advance(start - watchdog.clock.now());
  await watchdog.sweep();
  return Object.assign(watchdog, { start, total: async (args) => (await watchdog.run('report', args)).savings.total });
}

function seeded(seed) {
  return () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
}

test('a month of 50 machines agrees to the cent with a sum of its own, and its first week never changes', async () => {
  const STEP = 6 * HOUR;
  const random = seeded(14);
  const priceList = { 'spot-a': 3.06, 'spot-b': 12.24, 'spot-c': 32.7726 };
  const machines = Array.from({ length: 50 }, (_, n) => ({
    name: `m${n}`,
    state: 'busy',
    type: Object.keys(priceList)[n % 3],
    team: n < 30 ? 'east' : 'west',
    owner: `owner-${n % 7}`,
    target: { team: `team-${n % 4}` },
    settings: { protect: n % 10 === 9 },
    disks: 0.01 + n / 1000,
  }));
  const byName = Object.fromEntries(machines.map((each) => [each.name, each]));
  const scopes = ['east', 'west'].map((name) => ({ name, team: name }));
  const watchdog = await fleetOf(byName, { interval: '6h', scopes, priceList, policy: { maxActionsPerHour: 99 } });
  const { clock, engine, start } = watchdog;
  for (const { provider } of engine.scopes) {
    provider.stoppedPrice = async ({ name }) => ({ hourly: byName[name].disks, source: 'made up' });
  }

  // The world's own books: what each machine did in each hour, at that hour's price.
  const hours = [];
  const happened = { stops: 0, failures: 0, wakes: 0, starts: 0, crashes: 0 };
  for (const machine of machines) {
    machine.onAct = () => {
      if (random() < 0.25) return (happened.failures++, { state: 'failed', message: 'throttled' });
      Object.assign(machine, { power: 'off', idleSince: undefined });
      happened.stops++;
    };
  }
  async function passHour() {
    const date = dateOf(clock.now());
    for (const machine of machines) {
      if (machine.power === 'off' && random() < 0.03) {
        machine.state = 'busy';
        if (random() < 0.5)
          happened.wakes += (await watchdog.run('wake', { target: machine.name })).errors.length === 0;
        else {
          Object.assign(machine, { power: 'on', life: `${Number(machine.life ?? 1) + 1}`, startedAt: clock.now() });
          happened.starts++;
        }
      }
      const hour = { at: clock.now(), date, machine, price: priceList[machine.type], off: machine.power === 'off' };
      hours.push(hour);
      (machine.sinceLook ??= []).push(hour);
    }
    watchdog.advance(HOUR);
  }
  function look() {
    for (const machine of machines) {
      const unseen = machine.sinceLook.splice(0);
      if (machine.power === 'off') continue;
      if (random() < 0.25) machine.state = machine.state === 'busy' ? 'idle' : 'busy';
      const stayedIdle =
        machine.state === 'idle' && machine.idleSince !== undefined && unseen.length * HOUR <= 3 * STEP;
      const wasDue = machine.settings.protect && unseen[0].at - machine.idleSince >= HOUR;
      if (stayedIdle) for (const hour of unseen) Object.assign(hour, { idle: true, blocked: wasDue });
      else machine.idleSince = machine.state === 'idle' ? clock.now() : undefined;
    }
  }

  const { update } = engine.store;
  let crashes = false;
  engine.store.update = async (kind, key, change, deadline) => {
    const dies = crashes && (kind === 'day' || kind === 'ledger') && random() < 0.4;
    if (dies && random() < 0.5) throw (happened.crashes++, new Error('died before the write'));
    // A reply that is lost has the change run again on its own result.
    if (kind === 'day') await update(kind, key, change, deadline);
    const stored = await update(kind, key, change, deadline);
    if (dies) throw (happened.crashes++, new Error('died after the write'));
    return stored;
  };
  const firstWeek = () => watchdog.run('report', { since: dateOf(start), until: dateOf(start + 6 * DAY) });
  let early;
  for (let step = 1; step <= 120; step++) {
    for (let hour = 0; hour < 6; hour++) await passHour();
    const isMissed = step % 17 === 0 || (step > 80 && step < 96);
    if (isMissed) continue;
    const reprices = step === 14 || step === 61;
    if (reprices) priceList[step === 14 ? 'spot-a' : 'spot-c'] *= 1.37;
    crashes = !reprices && step % 3 === 0;
    look();
    await Promise.all([watchdog.sweep(), step % 5 === 0 && keepBooks(watchdog.context(), true)]);
    if (step === 35) early = await firstWeek();
  }
  for (const count of Object.values(happened)) expect(count).toBeGreaterThan(10);

  const cents = (dollars) => Math.round(Math.round(dollars * 1e6) / 1e4);
  const expected = (fits) => {
    const own = hours.filter(fits);
    const sum = (amount) => cents(own.reduce((total, hour) => total + amount(hour), 0));
    return {
      saved: sum(({ off, price, machine }) => (off ? price - machine.disks : 0)),
      stillBilled: sum(({ off, machine }) => (off ? machine.disks : 0)),
      wasted: sum(({ idle, price }) => (idle ? price : 0)),
      blocked: sum(({ blocked, price }) => (blocked ? price : 0)),
    };
  };
  const inCents = (row) =>
    Object.fromEntries(['saved', 'stillBilled', 'wasted', 'blocked'].map((key) => [key, cents(row[key].dollars)]));
  const { savings } = await watchdog.run('report', { since: '31d' });
  expect(inCents(savings.total)).toEqual(expected(() => true));
  expect(savings.total.stops).toBe(happened.stops);
  for (const [rows, count, nameOf] of [
    [savings.teams, 4, ({ machine }) => machine.target.team],
    [savings.owners, 7, ({ machine }) => machine.owner],
    [savings.scopes, 2, ({ machine }) => machine.team],
    [savings.days, 31, ({ date }) => date],
  ]) {
    expect(rows).toHaveLength(count);
    for (const row of rows)
      expect([row.name, inCents(row)]).toEqual([row.name, expected((hour) => nameOf(hour) === row.name)]);
  }
  expect(inCents(await watchdog.total({ since: '31d', team: 'team-1', scope: 'west' }))).toEqual(
    expected(({ machine }) => machine.target.team === 'team-1' && machine.team === 'west'),
  );

  expect(early.savings.final).toBe(true);
  expect(inCents(early.savings.total)).toEqual(expected(({ at }) => at < start + 7 * DAY));
  expect((await firstWeek()).savings).toEqual(early.savings);
});

describe('what counts', () => {
  const hourly = { interval: '1h', policy: { warnFor: '0s' } };

  test.each([
    ['stop', 47],
    ['terminate', 24],
  ])('two days after a %s, %i hours are saved, and outlast the heartbeat', async (onIdle, hours) => {
    const watchdog = await fleetOf(
      { a: { state: 'idle', type: 'gpu' } },
      { ...hourly, policy: { warnFor: '0s', onIdle } },
    );
    await watchdog.sweepFor('2d');
    const period = { since: dateOf(watchdog.start), until: dateOf(watchdog.start + DAY) };
    const total = await watchdog.total(period);
    expect(total).toMatchObject({ stops: 1, saved: { dollars: 10 * hours, hours }, wasted: { dollars: 10 } });
    await watchdog.sweepFor('5h');
    watchdog.advance('396d');
    expect(await watchdog.total(period)).toEqual(total);
  });

  test('a stop saves nothing once the machine is found deleted, or while no sweep runs', async () => {
    const watchdog = await fleetOf({ a: { state: 'idle', type: 'gpu' }, b: { state: 'idle' } }, hourly);
    await watchdog.sweepFor('1h');
    watchdog.instances.a.power = 'deleted';
    await watchdog.sweepFor('2d');
    watchdog.advance('5d');
    expect((await watchdog.total()).saved).toEqual({ dollars: 240, hours: 72, unpricedHours: 48 });
  });

  test.each([
    [true, 60],
    [false, 0],
  ])('a group in dry-run with protect %s has $%i blocked', async (protect, dollars) => {
    const member = { state: 'idle', type: 'gpu', group: 'train' };
    const instances = { a: { ...member, settings: { protect } }, b: { ...member } };
    const watchdog = await fleetOf(instances, { ...hourly, scopes: [{ mode: 'dry-run' }] });
    await watchdog.sweepFor('4h');
    expect(await watchdog.total()).toMatchObject({
      blocked: { dollars },
      wasted: { dollars: 80 },
      saved: { dollars: 0 },
    });
  });

  test('any number of owners fits a record and a reply, and the total stays whole', () => {
    const random = seeded(3);
    const name = () => String.fromCharCode(...Array.from({ length: 300 }, () => 0x4e00 + random() * 20_000));
    const sum = new PeriodSum();
    for (let day = 0; day < 12 * DAY; day += DAY) {
      const book = new DayBook({ from: day, to: day + DAY }, undefined);
      for (let n = 0; n < 300; n++) {
        const heartbeat = { scope: 'lab', target: { team: name(), owner: name() } };
        book.addSpan(heartbeat, { kind: 'idle', from: day, to: day + HOUR }, { running: [[Infinity, 2]] });
      }
      encode('a day', recordFormat('day'), book.record);
      sum.add(day, book.record.rows);
    }
    expect(sum.rows.total.wasted.dollars).toBe(7200);
    expect(sum.rows.owners.reduce((all, { wasted }) => all + wasted.dollars, 0)).toBe(7200);
    expect(sum.rows.owners.length).toBeLessThanOrEqual(1001);
    expect(Buffer.byteLength(JSON.stringify(sum.rows))).toBeLessThan(REPLY_BYTES);
  });
});

describe('is it safe to arm?', () => {
  /** Idle over a lunch of two hours, and through a night of twelve. */
  async function officeDays(days, instances, config) {
    const watchdog = await fleetOf(instances, {
      interval: '30m',
      scopes: [{ mode: 'dry-run' }],
      policy: { warnFor: '0s' },
      ...config,
    });
    for (let step = 1; step <= days * 48; step++) {
      const hour = (step / 2) % 24;
      for (const each of Object.values(instances)) {
        if (!each.works) each.state = (hour >= 2 && hour < 4) || hour >= 12 ? 'idle' : 'busy';
      }
      await watchdog.sweepFor('30m');
    }
    return watchdog;
  }
  const box = (more) => ({ state: 'busy', type: 'gpu', ...more });

  test('a return after lunch is a regret, one the next morning is not, and the advice follows', async () => {
    const cluster = { head: box({ group: 'train' }), node: box({ group: 'train', works: true }) };
    const watchdog = await officeDays(3, {
      a: box(),
      b: box(),
      kept: box({ settings: { protect: true } }),
      ...cluster,
    });
    const reply = await watchdog.run('history', { since: '7d' });
    expect(reply.dryRun).toMatchObject({ wouldHaveInterrupted: 12, regrets: 6 });
    expect(new Set(reply.dryRun.returns.map(({ gapSeconds, regret }) => `${gapSeconds / 3600} ${regret}`))).toEqual(
      new Set(['1 true', '11 false']),
    );
    const returns = reply.history.filter(({ event }) => event === 'would-have-interrupted');
    expect(new Set(returns.map(({ gapSeconds }) => gapSeconds / 3600))).toEqual(new Set([1, 11]));
    // Each is seen idle for 1.5 hours at lunch and 11.5 at night, on three days, at $10.
    const [{ options, recommended }] = reply.arming;
    expect(options.map(({ idleAfter, stops, regrets, saved }) => [idleAfter, stops, regrets, saved.dollars])).toEqual([
      ['30m', 12, 0, 60 * (1 + 11)],
      ['1h', 12, 6, 60 * (0.5 + 10.5)],
      ['2h', 6, 0, 60 * 9.5],
      ['4h', 6, 0, 60 * 7.5],
      ['8h', 6, 0, 60 * 3.5],
    ]);
    expect(recommended).toBe('2h');
    expect(render(reply)).toMatch(
      /a: 1h later, at \S+ \(regret\)[^]*a: 11h later, at \S+\n[^]*Recommended: idleAfter: 2h/,
    );
  });

  test.each([
    [1, {}, /cannot tell.*it covers 1d, and 3d are needed/],
    [1, { interval: '1h' }, /cannot tell.*checks 1h apart/],
  ])('after %i day with %j, nothing is recommended', async (days, config, why) => {
    const { arming } = await (await officeDays(days, { a: box() }, config)).run('report');
    expect(arming).toMatchObject([{ advice: expect.stringMatching(why) }]);
    expect(arming[0].recommended).toBeUndefined();
  });

  test('in an armed scope, the time until a start is played again too', async () => {
    const watchdog = await fleetOf({ a: box({ state: 'idle' }) }, { interval: '30m', policy: { warnFor: '0s' } });
    await watchdog.sweepFor('150m');
    watchdog.instances.a.state = 'busy';
    await watchdog.run('wake', { target: 'a' });
    await watchdog.sweepFor('5h');
    const [{ options }] = (await watchdog.run('report')).arming;
    expect(options.slice(1, 4).map(({ stops, saved }) => [stops, saved.hours])).toEqual([
      [1, 1.5],
      [1, 0.5],
      [0, 0],
    ]);
  });
});

describe('filters', () => {
  async function twoTeams() {
    const of = (team, scope) => ({ state: 'idle', team: scope, target: { team } });
    const scopes = ['east', 'west'].map((name) => ({ name, team: name }));
    const watchdog = await fleetOf(
      { a: of('vision', 'east'), b: of('speech', 'west'), c: of('vision', 'west') },
      { interval: '1h', scopes },
    );
    await watchdog.sweepFor('3h');
    watchdog.advance(MINUTE);
    await watchdog.run('pause');
    return watchdog;
  }

  let shared;

  test('history takes them, and pages through what is left', async () => {
    const watchdog = await twoTeams();
    async function told(args) {
      const { history, next } = await watchdog.run('history', args);
      return [
        history.map(({ event, name = '' }) => `${event} ${name}`.trim()).join(),
        ...(next ? await told({ ...args, cursor: next }) : []),
      ];
    }
    expect(await told({ scope: 'east' })).toEqual(['paused,confirmed a,acted a,warned a']);
    expect(await told({ team: 'vision', scope: 'west', limit: 2 })).toEqual(['confirmed c,acted c', 'warned c']);
    expect(await told({ team: 'speech', since: 'today', until: '90m' })).toEqual(['warned b']);
    expect(await told({ until: 'yesterday' })).toEqual(['']);
  });

  test.each([
    [{ since: '2024-02-30' }, /does not exist\. The nearest is 2024-02-29\./],
    [{ since: '2024-25-03' }, /day before the month\. Write 2024-03-25\./],
    [{ until: '03/04/2024' }, /can be read two ways.*2030-01-31/],
    [{ since: '20240304' }, /Write 2024-03-04\./],
    [{ since: '2024-03-04 10:00' }, /has no time zone/],
    [{ since: '3 months' }, /Write 90d/],
    [{ since: 'last week' }, /Write 7d/],
    [{ since: '7' }, /Write 7d for days/],
    [{ since: '-7d' }, /is negative/],
    [{ since: 'yesteday' }, /Did you mean yesterday\?/],
    [{ since: '2999-01' }, /still to come\. Today is/],
    [{ since: '1d', until: '7d' }, /Give "since" the earlier moment/],
    [{ team: 'visoin' }, /no team called visoin\. Did you mean vision\?/],
    [{ owner: 'ops' }, /No target has an owner/],
    [{ scope: 'est' }, /no scope called est\. Did you mean east\?/],
  ])('%j is refused with its cause', async (args, message) => {
    const watchdog = await (shared ??= twoTeams());
    for (const command of ['report', 'history']) {
      const refusal = { name: 'UsageError', message: expect.stringMatching(message) };
      await expect((async () => watchdog.run(command, args))()).rejects.toMatchObject(refusal);
    }
  });

  test.each([
    [{ since: '2024-02', until: '2024-02' }, '2024-02-01', '2024-03-01'],
    [{ since: '4 March 2024', until: '2024/3/10' }, '2024-03-04', '2024-03-11'],
    [{ since: '2024-03-04T23:00-02:00', until: '2024-03-11T00:00Z' }, '2024-03-05', '2024-03-11'],
  ])('%j runs from the start of %s to that of %s', async (args, since, until) => {
    const { savings } = await (await fleetOf({})).run('report', args);
    expect([savings.since, savings.until].map((time) => time.slice(0, 10))).toEqual([since, until]);
    expect(render({ targets: [], errors: [], savings })).toContain('Nothing is recorded before');
  });
});
