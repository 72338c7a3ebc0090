// What the port offers to clouds that differ from EC2, on a cloud held in memory.
import { expect, test } from '@jest/globals';
import { Deadline } from '../../shared/model/deadline.ts';
import { MINUTE, systemClock } from '../../shared/model/time.ts';
import { openVms } from '../../shared/providers/vm/provider.ts';
import { scopeIn } from './hosts/inventory-rig.ts';

const within = () => Deadline.after(systemClock, MINUTE);

async function cloudWith(own, machine = {}, { tags = {}, groupBy, teamBy } = {}) {
  const vm = { id: 'zone-a/gpu:1', name: 'gpu', region: 'lab', account: 'a', type: 'big', state: 'running' };
  Object.assign(vm, { tags: {}, addresses: {}, ...machine });
  const calls = [];
  const cloud = {
    key: 'some',
    selectionOf: (block) => block,
    words: { service: 'Some Cloud' },
    spelling: { prefix: 'lastcall:' },
    readsLag: 0,
    list: async () => ({ vms: [vm] }),
    describe: async () => new Map([[vm.id, { value: vm }]]),
    stop: async (ref) => ({ state: 'called', operation: `op-${calls.push(ref)}` }),
    fault: ({ message }) => ({ message }),
    ...own,
  };
  const selection = { regions: ['lab'], tags, address: 'private' };
  const provider = openVms(cloud, selection, { scope: scopeIn('/', { groupBy, teamBy, policy: {} }) }, undefined);
  const [target] = (await provider.list(undefined, within())).targets;
  const order = { id: 'order', members: [{ target, action: 'stop' }], startedAt: Date.now() };
  const save = async (progress) => void (order.progress = structuredClone(progress));
  const standing = async () => (await provider.confirm(order, within())).get(target.id);
  return {
    ...{ vm, calls, target, order, standing },
    act: async () => (await provider.act(order, within(), save)).get(target.id),
    confirm: async () => (await standing()).state,
    observe: async () => (await provider.observe([{ target, pair: true, patience: 1 }], within())).get(target.id),
  };
}

test("keys and values are read in the cloud's own spelling, and a typo is answered in it", async () => {
  const value = (key, stored) => (key === 'lastcall-hold-until' ? new Date(stored * 1000).toISOString() : stored);
  const spelling = { prefix: 'lastcall-', key: (written) => written.toLowerCase(), value };
  const tags = { team: 'ml', job: 'a', 'lastcall-hold-until': '2000000000', 'lastcall-protekt': 'true' };
  const { target } = await cloudWith({ spelling }, { tags }, { tags: { Team: ['ml'] }, groupBy: 'Job' });
  expect(target).toMatchObject({
    group: { name: 'a' },
    settings: { holdUntil: 2e12, unreadable: [expect.stringContaining('Did you mean lastcall-protect?')] },
  });
});

test('a slow operation is followed across checks, and one that fails late is made again', async () => {
  const operations = { 'op-1': { done: false }, 'op-2': { done: false } };
  const { vm, calls, act, confirm, standing } = await cloudWith({ follow: async (name) => operations[name] });
  expect(await act()).toEqual({ state: 'called' });
  expect([await confirm(), (await act()).state]).toEqual(['underway', 'called']);
  expect(calls).toEqual([{ region: 'lab', id: vm.id }]);

  operations['op-1'] = { done: true, failure: 'The zone is busy.' };
  expect(await standing()).toEqual({ state: 'running', failure: 'The zone is busy.' });
  expect([await act(), calls.length]).toEqual([{ state: 'called' }, 2]);
  expect(await confirm()).toBe('underway');
  vm.state = 'stopped';
  expect(await confirm()).toBe('ended');
});

test.each([
  [undefined, 'ended'],
  ['The disk is busy.', 'running'],
])('with a later start time and the failure %s, an accepted stop has left it %s', async (failure, state) => {
  const follow = async () => ({ done: true, failure });
  const { vm, order, act, confirm } = await cloudWith({ follow }, { launchedAt: 1000 });
  await act();
  [order.members[0].called, vm.launchedAt] = [true, 2000];
  expect(await confirm()).toBe(state);
});

test('a machine that is off and still bills is a target with a witness, and has not ended', async () => {
  const { calls, act, confirm, observe } = await cloudWith({}, { state: 'halted' });
  expect(await observe()).toMatchObject({
    failure: { kind: 'silent' },
    witness: expect.stringContaining('still bills'),
  });
  await act();
  expect([calls.length, await confirm()]).toEqual([1, 'running']);
});

test('a cloud that cannot stop says so, and a stop never becomes terminate', async () => {
  const terminated = [];
  const { target, act } = await cloudWith({ stop: undefined, terminate: async (vm) => terminated.push(vm) });
  expect(target.abilities).toMatchObject({
    stop: { block: { code: 'cannot-stop' } },
    terminate: { action: 'terminate' },
  });
  expect([(await act()).state, terminated]).toEqual(['failed', []]);
});

test('a cloud may run the probe itself, on a machine with no address', async () => {
  const probed = { stdout: '', failure: { kind: 'unseen', cause: 'its own way' } };
  expect(await (await cloudWith({ wayIn: () => async () => probed })).observe()).toMatchObject({
    failure: probed.failure,
  });
  expect(await (await cloudWith({})).observe()).toMatchObject({ failure: { cause: 'no address' } });
});

test.each([
  [{ alias: 'trainer', tags: { team: 'nlp' } }, ['trainer', undefined, 'nlp']],
  [{ alias: 'sky-dev-2ea4-head', tags: { 'skypilot-cluster-name': 'dev-2ea4', team: ' ' } }, ['dev', 'dev', undefined]],
  [{ alias: 'mine', tags: { 'skypilot-cluster-name': 'dev-2ea4' } }, ['mine', 'dev', undefined]],
  [{ tags: { 'ray-cluster-name': 'run-2024' } }, [undefined, undefined, undefined]],
])('%j has the label, group label and team %j', async (machine, expected) => {
  const { target } = await cloudWith({}, machine, { teamBy: 'team' });
  expect([target.label, target.group?.label, target.team]).toEqual(expected);
});
