import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { validateYaml } from '../../../shared/config/validate.ts';
import { parseYaml } from '../../../shared/config/yaml.ts';
import { hosts } from '../../../shared/providers/hosts/definition.ts';
import { readInventory } from '../../../shared/providers/hosts/inventory.ts';
import { PAGE_SIZE } from '../../../shared/providers/hosts/provider.ts';
import { scratchFolder } from '../../rig/scratch.ts';
import { load, SAMPLES, scopeIn, waysOf } from './inventory-rig.ts';

const door = { host: 'door', port: 22, user: 'porter' };

/** With no ssh client, so that nothing here can dial. */
async function open(block, { files, ...scope } = {}) {
  const provider = await hosts.open(hosts.schema.parse(block), { scope: scopeIn(scratchFolder(files), scope) });
  return { provider, ...(await provider.list()) };
}

test('a target is named host:port, and its id holds the jump chain but not the user', async () => {
  const { targets } = await open({ list: ['GPU1', 'ops@gpu2:2222', '[0::1]:2200', { host: 'gpu1', jump: 'a,b:2' }] });
  expect(targets).toMatchObject([
    { id: 'hosts:gpu1:22', name: 'gpu1:22', aliases: ['gpu1'], kind: 'host' },
    { id: 'hosts:gpu2:2222', name: 'gpu2:2222' },
    { id: 'hosts:[::1]:2200', name: '[::1]:2200' },
    { id: 'hosts:gpu1:22/via/b:2/via/a:22', name: 'gpu1:22', place: 'via b:2' },
  ]);
});

test("a host's holds have a key that outlasts its address, unless its name is another's too", async () => {
  const keyIn = async (line) =>
    (await open({ file: 'hosts.ini' }, { files: { 'hosts.ini': `[gpu]\n${line}\n` } })).targets[0].lastingId;
  const key = await keyIn('gpu1 ansible_host=10.0.0.5');
  expect(key).toMatch(/gpu1$/);
  expect(await keyIn('gpu1 ansible_host=10.0.0.6 ansible_port=2222')).toBe(key);
  expect(await keyIn('gpu2 ansible_host=10.0.0.5')).not.toBe(key);
  const { targets } = await open({ list: ['gateway:2201', 'gateway:2202'] });
  expect(targets.map(({ lastingId }) => lastingId)).toEqual([undefined, undefined]);
});

test('a mapping gives the settings that tags give elsewhere', async () => {
  const item = { host: 'a', protect: true, 'idle-after': '2 hours', deadline: '2030-01-02T00:00Z', owner: 'adm' };
  const { targets } = await open({ list: [item] });
  expect(targets[0].owner).toBe('adm');
  expect(targets[0].settings).toEqual({
    protect: true,
    idleAfter: 7_200_000,
    deadline: Date.UTC(2030, 0, 2),
    owner: 'adm',
  });
});

test.each([
  ['list:\n  - a\n  - b:0', /config:3: .*no valid port/],
  ['list:\n  - host: a\n    idle-after: 90', /config:3: .*unit/],
  ['list:\n  - host: a\n    protec: true', /config:3: .*protect/],
  ['stopCommand: halt', /config:1: .*Add list, file or both/],
])('the block %j is a config error', (text, message) => {
  expect(() => validateYaml(parseYaml(text, 'config'), hosts.schema)).toThrow(message);
});

test('protect holds on a duplicate, and on a host that the list names by its alias in the file', async () => {
  const files = { ini: 'big ansible_host=198.51.100.4\nsmall ansible_port=2' };
  const list = ['a', { host: 'a:22', protect: true }, { host: 'big', protect: true }];
  expect((await open({ list, file: 'ini' }, { files })).targets.map((t) => [t.name, t.settings.protect])).toEqual([
    ['a:22', true],
    ['198.51.100.4:22', true],
    ['small:2', undefined],
  ]);
});

const BEHIND_A_DOOR = 'ssh_config: { proxy_jump: { hostname: door, user: gate }, hosts: [a] }';

test.each([
  ['its port', 'a:2222', { host: 'a', protect: true }],
  ['its jump', BEHIND_A_DOOR, { host: 'a:22', 'idle-after': 'off' }],
  ['the port of its address', 'big ansible_host=a ansible_port=2', { host: 'a', 'progress-file': '/tmp/p' }],
  ['the address of its alias', 'big ansible_host=a', { host: 'big:22', protect: true }],
])("a reprieve that would miss the file's host for want of %s is refused, with the fix", async (_case, text, item) => {
  const files = { machines: text };
  const error = await open({ list: [item], file: 'machines' }, { files }).catch((thrown) => thrown);
  expect(error.name).toBe('UsageError');
  const [, host, jump] = /write host: "(.+?)", jump: "(.+?)"/.exec(error.message);
  const { targets } = await open({ list: [{ ...item, host, jump }], file: 'machines' }, { files });
  expect(targets.map(({ settings }) => Object.keys(settings).length)).toEqual([1]);
});

test.each([
  { host: 'a:22', protect: true },
  { host: 'a', owner: 'ops' },
])('%j is a target of its own beside another port of the same host', async (item) => {
  const { targets } = await open({ list: [item], file: 'machines' }, { files: { machines: 'a:2222' } });
  expect(targets.map(({ name }) => name)).toEqual(['a:22', 'a:2222']);
});

test('a stop needs a stopCommand, and terminate means the same', async () => {
  const [without] = (await open({ list: ['a'] })).targets;
  expect(without.abilities.stop.block).toEqual({ code: 'unsupported', message: expect.stringMatching(/stopCommand/) });
  const [able] = (await open({ list: ['a'], stopCommand: 'true' })).targets;
  expect(able.abilities).toMatchObject({ stop: { action: 'stop' }, terminate: { action: 'stop' } });
});

test('a listing is paged, with its refusals given once', async () => {
  const files = { ini: `n[0:${PAGE_SIZE}]\nme ansible_connection=local` };
  const { provider, targets, cursor, refused } = await open({ file: 'ini' }, { files });
  expect([targets.length, refused.length]).toEqual([PAGE_SIZE, 1]);
  expect(await provider.list(cursor)).toEqual({ targets: [expect.objectContaining({ name: `n${PAGE_SIZE}:22` })] });
});

test('a host that has left the config is gone, and is neither matched nor dialled', async () => {
  const [a, b] = (await open({ list: ['a', 'b'] })).targets;
  const { provider } = await open({ list: ['a'] });
  expect([provider.matches(a), provider.matches(b)]).toEqual([true, false]);
  expect([...(await provider.reread([a, b])).values()]).toEqual([{ state: 'present', target: a }, { state: 'gone' }]);
  expect((await provider.observe([{ target: b }])).get(b.id).kind).toBe('none');
});

test('groupBy joins hosts that share the tag, and an on-prem cluster needs none', async () => {
  const files = { sky: SAMPLES['SkyPilot on-prem cluster'].text };
  const list = [{ host: 'a', tags: { job: 'x' } }, 'b', { host: 'c', tags: { job: 'x' } }];
  const { provider, targets } = await open({ list, file: 'sky' }, { files, groupBy: 'job' });
  expect(targets.map(({ group }) => group?.name)).toEqual(['x', undefined, 'x', 'shed', 'shed']);
  expect(await provider.members(targets[0].group)).toEqual([targets[0], targets[2]]);
});

test('a host with a groupBy tag stays in its cluster', async () => {
  const files = { sky: 'cluster: { name: shed, ips: [head, worker] }' };
  const list = [{ host: 'worker', tags: { job: 'x' } }];
  const { provider, targets } = await open({ list, file: 'sky' }, { files, groupBy: 'job' });
  const [worker, head] = targets;
  expect([worker.group.name, worker.otherGroups, head.otherGroups]).toEqual(['x', [head.group], undefined]);
  expect(await provider.members(head.group)).toEqual([worker, head]);
});

describe('what another scope says of a host', () => {
  async function beside(list, theirs) {
    const peers = [list, theirs].map((items, n) => ({
      block: hosts.schema.parse({ list: items }),
      settings: scopeIn('/', n === 0 ? {} : { name: 'jobs', groupBy: 'job' }),
    }));
    const provider = await hosts.open(peers[0].block, { scope: peers[0].settings }, peers);
    return { provider, ...(await provider.list()) };
  }
  const job = (host, name) => ({ host, tags: { job: name } });

  test("puts it in that scope's groups, whichever of the two gives it the tag", async () => {
    const { provider, targets } = await beside(['a', job('b', 'x'), job('c', 'y')], [job('a', 'x'), job('d', 'x')]);
    const x = { id: 'hosts:group/jobs/x', name: 'x' };
    expect(targets.map(({ group, otherGroups }) => [group, otherGroups])).toEqual([
      [undefined, [x]],
      [undefined, [x]],
      [undefined, undefined],
    ]);
    expect((await provider.members(x)).map(({ name }) => name).sort()).toEqual(['a:22', 'b:22', 'd:22']);
  });

  test('can keep it running, but never end it', async () => {
    const theirs = [{ host: 'a', protect: true, deadline: '2020-01-01T00:00Z' }];
    expect((await beside(['a', 'b'], theirs)).targets.map(({ settings }) => settings)).toEqual([{ protect: true }, {}]);
  });
});

test('an owner tag and "never" mean what they do on EC2', async () => {
  const [target] = (await open({ list: [{ host: 'a', deadline: 'never', tags: { Owner: 'adm' } }] })).targets;
  expect([target.owner, target.settings]).toEqual(['adm', {}]);
});

describe('a jump host', () => {
  const inventory = '[all]\ndoor\ndoor2 ansible_host=door ansible_port=2200\nother';
  const scope = { ssh: { jump: door }, jumpHosts: ['door', 'other'] };

  test("in another tool's file is left out, and reported", async () => {
    const { ways, refused } = await load(inventory, scope);
    expect(ways).toEqual(['watch@door:2200 < porter@door:22']);
    expect(refused.map((text) => /^(\w+) is refused.*jump host/.exec(text)[1])).toEqual(['door', 'other']);
  });

  test('is watched, directly, once the scope lists it', async () => {
    const { ways, refused } = await load(inventory, { ...scope, block: { list: ['door', 'other'] } });
    expect(ways).toEqual(['watch@door:22', 'watch@other:22 < porter@door:22', 'watch@door:2200 < porter@door:22']);
    expect(refused).toEqual([]);
    expect((await load('door', scope)).ways).toEqual(['watch@door:22']);
  });
});

test.each(Object.entries(SAMPLES))('a %s inlined for a bundle gives the same targets', async (_format, sample) => {
  const scope = scopeIn(scratchFolder({ machines: sample.text }));
  const config = hosts.schema.parse({ file: 'machines', stopCommand: 'true' });
  const inlined = JSON.parse(JSON.stringify(await hosts.inlineFiles(config, scope)));
  const again = await readInventory(inlined, scopeIn('/nowhere'));
  expect(waysOf(again)).toEqual(sample.ways);

  const context = { scope, ssh: { checkIdentity: async () => {} } };
  const listed = async (each) => (await (await hosts.open(each, context)).list()).targets;
  const targets = await listed(config);
  expect(await listed(inlined)).toEqual(targets);
  expect(JSON.stringify([inlined, targets])).not.toMatch(/secret/);
});

describe('deploying', () => {
  const check = (block, { vpc = false, folder = '/config', ...scope } = {}) =>
    hosts.deployChecks(hosts.schema.parse(block), scopeIn(folder, scope), { vpc });
  const clean = { refusals: [], warnings: [] };

  test('a private address needs a VPC or a jump host', async () => {
    const list = ['10.0.0.1', 'gpu1', 'fd00::1', 'public.test'];
    expect((await check({ list })).warnings).toEqual([expect.stringMatching(/VPC: 10.0.0.1, gpu1, fd00::1\. /)]);
    expect(await check({ list }, { vpc: true })).toEqual(clean);
    expect(await check({ list }, { ssh: { jump: { ...door, host: 'door.test' } } })).toEqual(clean);
  });

  test("a key path in a host file is refused with its replacement, a jump host's too", async () => {
    const { text } = SAMPLES['dstack fleet'];
    const folder = scratchFolder({ local: text, stored: text.replace('keys/door', 'ssm:/lastcall/door') });
    const { refusals } = await check({ file: 'local' }, { folder });
    expect(refusals).toEqual([expect.stringContaining(join(folder, 'keys/door'))]);
    expect(refusals[0]).toContain('ssm:/lastcall/door');
    expect(await check({ file: 'stored' }, { folder })).toEqual(clean);
  });

  test('every host needs a user', async () => {
    const { refusals } = await check({ list: ['a.test', 'adm@b.test'] }, { ssh: { user: undefined } });
    expect(refusals).toEqual([expect.stringMatching(/No user is given for a.test, .*ssh\.user/)]);
  });
});

test.each([
  ['team', [undefined, undefined, 'ops']],
  ['teams', ['audio', 'nlp', 'ops']],
  ['group', ['audio', 'nlp', 'ops']],
])('hosts go by their inventory names, with teamBy %s and prices of their own', async (teamBy, teams) => {
  const inventory = '[gpu]\ndgx1 ansible_host=10.0.0.1\n[audio]\ndgx1\n[nlp]\ndgx2\n[teams:children]\naudio\nnlp\n';
  const list = [{ host: 'dgx1', hourlyCost: 12.5 }, 'dgx2', { host: 'spare', tags: { [teamBy]: 'ops' } }];
  const { targets } = await open({ file: 'hosts.ini', list }, { files: { 'hosts.ini': inventory }, teamBy });
  expect(targets.map(({ name, label, settings }) => [name, label, settings.hourlyCost])).toEqual([
    ['10.0.0.1:22', 'dgx1', 12.5],
    ['dgx2:22', 'dgx2', undefined],
    ['spare:22', undefined, undefined],
  ]);
  expect(targets.map(({ team }) => team)).toEqual(teams);
});
