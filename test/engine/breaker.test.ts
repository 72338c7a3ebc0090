import { expect, test } from '@jest/globals';
import { standInWatchdog } from '../rig/stand-in.ts';

/** Busy instances that have answered once, of which `lost` then fall into `state`. */
async function fleetLosing(size, lost, state = 'stalled', extra = {}) {
  const names = Array.from({ length: size }, (_, n) => `n${n}`);
  const watchdog = standInWatchdog(Object.fromEntries(names.map((name) => [name, { state: 'busy' }])));
  await watchdog.sweep();
  for (const name of names.slice(0, lost)) Object.assign(watchdog.instances[name], { state, ...extra });
  return watchdog;
}

test.each([
  [2, 1, 1],
  [10, 2, 2],
  [9, 2, 0],
  [10, 10, 0],
])('of %d instances %d stall, and %d are stopped', async (size, lost, stopped) => {
  const watchdog = await fleetLosing(size, lost);
  await watchdog.sweepFor('3h');
  expect(watchdog.calls()).toHaveLength(stopped);
  expect(watchdog.alerts('breaker')).toHaveLength(stopped === 0 ? 1 : 0);
});

test.each([
  [4, 4],
  [5, 0],
])('%d new hangs in a large fleet lead to %d actions in the usual time', async (lost, stopped) => {
  const watchdog = await fleetLosing(100, lost);
  await watchdog.sweepFor('40m');
  expect(watchdog.calls()).toHaveLength(stopped);
});

test('silent instances count too, and hung windows restart when the breaker closes', async () => {
  const watchdog = await fleetLosing(5, 5, 'silent');
  watchdog.instances.n0.state = 'stalled';
  expect((await watchdog.sweepFor('2h')).targets[0]).toMatchObject({ verdict: 'hung', blockedBy: ['breaker'] });
  for (const name of ['n1', 'n2', 'n3', 'n4']) watchdog.instances[name].state = 'busy';
  await watchdog.sweepFor('35m');
  expect(watchdog.calls()).toEqual([]);
  await watchdog.sweepFor('10m');
  expect(watchdog.calls()).toEqual(['stop n0']);
});

test('an open breaker does not spare idle instances', async () => {
  const watchdog = await fleetLosing(4, 3);
  watchdog.instances.n3.state = 'idle';
  await watchdog.sweepFor('90m');
  expect(watchdog.calls()).toEqual(['stop n3']);
});

test.each([
  [undefined, 'unknown', []],
  ['its status check is impaired', 'hung', ['stop n0']],
])('silence with the witness %j is %s', async (witness, verdict, calls) => {
  const watchdog = await fleetLosing(2, 1, 'silent', { witness });
  expect((await watchdog.sweepFor('5m')).targets[0]).toMatchObject({ verdict });
  await watchdog.sweepFor('2h');
  expect(watchdog.calls()).toEqual(calls);
});

test('however short the windows, a hang waits for the count of a whole later sweep', async () => {
  const watchdog = standInWatchdog({ a: { state: 'busy' } }, { policy: { hungAfter: '1s', warnFor: '0s' } });
  await watchdog.sweep();
  watchdog.instances.a.state = 'stalled';
  expect((await watchdog.sweepFor('10m')).targets).toMatchObject([{ step: 'warned', blockedBy: ['breaker'] }]);
  await watchdog.sweepFor('5m');
  expect(watchdog.calls()).toEqual(['stop a']);
});

test('the last look at a hung instance is patient, and an answer to it saves the instance', async () => {
  const watchdog = await fleetLosing(1, 1);
  const { n0 } = watchdog.instances;
  await watchdog.sweepFor('25m');
  expect(watchdog.alerts('warned')).toHaveLength(1);
  n0.onLook = ({ patience }) => (n0.state = patience === 3 ? 'busy' : 'stalled');
  await watchdog.sweepFor('3h');
  expect([watchdog.alerts('warned').length, watchdog.calls()]).toEqual([1, []]);
});

test.each([
  ['busy', [], []],
  ['idle', ['idle stop'], ['stop n0']],
  ['stalled', ['hung stop'], ['stop n0']],
])('an instance that only a patient look finds %s gets the warnings %j', async (state, causes, calls) => {
  const watchdog = await fleetLosing(1, 1);
  const { n0 } = watchdog.instances;
  n0.onLook = ({ patience }) => (n0.state = patience === 3 ? state : 'stalled');
  await watchdog.sweepFor('3h');
  expect([watchdog.alerts('warned').map(({ cause }) => cause), watchdog.calls()]).toEqual([causes, calls]);
});

test.each([
  ['all stall', Array(8).fill({ state: 'stalled' }), []],
  ['the only one stalls', [{ state: 'stalled' }], []],
  ['another answers by another route', [{ state: 'stalled', route: 'proxy' }, { state: 'busy' }], []],
  ['another answers by the same route', [{ state: 'stalled' }, { state: 'busy' }], ['stop 0']],
  ['a witness agrees', [{ state: 'stalled', witness: 'its status check is impaired' }], ['stop 0']],
])('when from the first sweep on %s', async (_name, fleet, calls) => {
  const watchdog = standInWatchdog({ ...fleet });
  await watchdog.sweepFor('3h');
  expect([watchdog.calls(), watchdog.alerts('breaker').length]).toEqual([calls, 1 - calls.length]);
});

test('that an instance once answered says nothing of its new route', async () => {
  const watchdog = standInWatchdog({ a: { state: 'busy', route: 'direct' } });
  await watchdog.sweep();
  Object.assign(watchdog.instances.a, { state: 'stalled', route: 'proxy' });
  await watchdog.sweepFor('3h');
  expect([watchdog.calls(), watchdog.alerts('breaker').length]).toEqual([[], 1]);
});

test.each([
  ['1h', []],
  ['0s', ['stop a']],
])('a new instance that does not answer yet, with a bootGrace of %s, gets the calls %j', async (bootGrace, calls) => {
  const watchdog = standInWatchdog({ a: { state: 'stalled' }, b: { state: 'busy' } }, { policy: { bootGrace } });
  watchdog.instances.a.startedAt = watchdog.clock.now();
  await watchdog.sweepFor('55m');
  expect(watchdog.calls()).toEqual(calls);
});
