import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { shellWord } from '../../../shared/model/text.ts';
import { readHostsFile } from '../../../shared/providers/hosts/file.ts';
import { expandRanges } from '../../../shared/providers/hosts/formats/ansible-inventory.ts';
import { shellWords } from '../../../shared/providers/hosts/source.ts';
import { faultOf, load, SEEDED } from './inventory-rig.ts';

const place = { file: 'inventory', line: 1 };

test.each([
  ['n[8:10]', 'n8 n9 n10'],
  ['n[:2]', 'n0 n1 n2'],
  ['n[00:10:5].test', 'n00.test n05.test n10.test'],
  ['r[a:b]-[1:2]', 'ra-1 ra-2 rb-1 rb-2'],
  ['198.51.100.[1:2]:2200', '198.51.100.1:2200 198.51.100.2:2200'],
  ['[fd00::1]:22', '[fd00::1]:22'],
])('%s expands to %s', (pattern, names) => {
  expect(expandRanges(pattern, place).join(' ')).toBe(names);
});

test('any numeric range gives each step once, at its width', () => {
  const range = fc.tuple(fc.nat(99), fc.nat(99), fc.integer({ min: 1, max: 9 }), fc.constantFrom(0, 4));
  const property = fc.property(range, ([from, span, step, width]) => {
    const pad = (n) => String(n).padStart(width, '0');
    const wanted = [];
    for (let n = from; n <= from + span; n += step) wanted.push(`n${pad(n)}x`);
    expect(expandRanges(`n[${pad(from)}:${pad(from + span)}:${step}]x`, place)).toEqual(wanted);
  });
  fc.assert(property, SEEDED);
});

test('any words, once quoted for a shell, are split back into themselves', () => {
  const property = fc.property(fc.array(fc.string()), (words) => {
    expect(shellWords(`${words.map(shellWord).join('  ')} # it's a remark`, place)).toEqual(words);
  });
  fc.assert(property, SEEDED);
});

test.each([
  ['a host beats its group', '[g]\na ansible_user=host\n[g:vars]\nansible_user=group', 'host'],
  ['a child beats its parent', '[c]\na\n[c:vars]\nansible_user=c\n[p:children]\nc\n[p:vars]\nansible_user=p', 'c'],
  ['any group beats all', '[a]\na\n[a:vars]\nansible_user=g\n[all:vars]\nansible_user=all', 'g'],
  ['all reaches a host in no group', 'a\n[all:vars]\nansible_ssh_user=all', 'all'],
  ['the later name wins a tie', '[y]\na\n[x]\na\n[y:vars]\nansible_user=y\n[x:vars]\nansible_user=x', 'y'],
  [
    'priority beats the name',
    '[y]\na\n[x]\na\n[y:vars]\nansible_user=y\n[x:vars]\nansible_user=x # first\nansible_group_priority=5',
    'x',
  ],
  ['a later mention adds to a host', '[x]\na\n[y]\na ansible_user=later', 'later'],
  ['the ssh name beats the plain one', '[g]\na ansible_user=host\n[g:vars]\nansible_ssh_user=group', 'group'],
  ['letter case tells two groups apart', '[g]\na\n[G]\n[G:vars]\nansible_user=G', 'watch'],
  ['a group is found in another case', '[g]\na\n[G:vars]\nansible_user=G', 'G'],
])('%s', async (_name, text, user) => {
  expect((await load(text)).ways).toEqual([`${user}@a:22`]);
});

test.each([
  ['-J adm@door:2022', 'watch@a:22 < adm@door:2022'],
  ['-C -oproxyjump=gate,door -p 2200', 'watch@a:2200 < watch@door:22 < watch@gate:22'],
  ['-o "ProxyJump door" -o ProxyJump=gate', 'watch@a:22 < watch@door:22'],
  ['-o StrictHostKeyChecking=no', 'watch@a:22'],
])('the ssh arguments %s give %s', async (args, way) => {
  expect((await load(`a ansible_ssh_extra_args='${args}'`)).ways).toEqual([way]);
});

test('a key file starts at the inventory', async () => {
  const { entries, folder } = await load('a ansible_ssh_private_key_file=keys/a');
  expect(entries[0].identityFiles).toEqual([join(folder, 'keys/a')]);
});

test.each([
  ['ansible_connection=local', /ansible_connection is local/],
  ['ansible_connection=winrm', /ansible_connection is winrm/],
  [`ansible_ssh_common_args='-o ProxyCommand="ssh -W %h:%p door"'`, /ProxyCommand/],
  [`ansible_ssh_common_args='-F other'`, /ssh\.configFile/],
  ['ansible_host="{{ address }}"', /template/],
])('%s is refused by name, and the rest load', async (variables, reason) => {
  const { ways, refused } = await load(`fine ansible_connection=ssh\nodd ${variables}\n`);
  expect(ways).toEqual(['watch@fine:22']);
  expect(refused).toEqual([expect.stringMatching(/^odd is refused \(.*machines:2\)/)]);
  expect(refused[0]).toMatch(reason);
});

test.each([
  ['[g]\nn[3:1]', /:2: the range \[3:1\] runs backwards/],
  ['[g]\nn[01:100]', /:2: .*leading zeros/],
  ['[g]\nn[1:c]', /:2: .*two numbers or two letters/],
  ['[g]\nn[1:5:0]', /:2: .*step of 0/],
  ['[g]\nn[0:999999999999]', /:2: .*1000000000000 hosts.*limit is 100000/],
  ['[g]\nn[0:99]-[0:99]-[0:99]', /:2: .*1000000 hosts/],
  [`[g]\nn${'[1:1]'.repeat(9)}`, /:2: a name has 9 ranges/],
  ['[g]\na note="open', /:2: a " is left open/],
  ['[g]\na ansible_port = 22', /:2: a variable is not written as key=value/],
  ['[g]\na\n[g:vars]\nansible_port=ssh', /:4: the port is "ssh"/],
  ['[g]\na\n[h:vars]\nansible_port=22', /:3: there is no group h/],
  ['[g]\na\n[h]\na\n[h:vars]\nansible_group_priority=high', /:6: ansible_group_priority is not a whole number/],
  ['all:\n  children:\n    g:\n      hosts:\n        - a', /:4: hosts must be a mapping/],
  ['g:\n  hosts:\n    a: ansible_port=22', /:3: a set of variables must be a mapping/],
  ['g:\n  hosts:\n    a:\n      ansible_port: [22]', /:4: ansible_port is a list/],
  ['g:\n  hosts:\n    a:\n    n[3:1]:', /:4: the range/],
  ['[g:var]\n', /:1: .*:var\b/],
  ['[g]\na\n[g:children]\nh\n[h:children]\ng', /its own ancestor/],
])('%j is one message with the line and the cause', async (text, message) => {
  expect(await faultOf(text)).toMatch(message);
});

describe('a YAML inventory', () => {
  test.each([
    ['as JSON', '{"g": {"hosts": {"a": {"ansible_port": 2200}}}}'],
    ['with a lone name for its hosts', 'all:\n  hosts: a\n  vars: { ansible_port: 2200 }'],
    ['with a group that is filled in later', 'p: { children: g, vars: { ansible_port: 2200 } }\ng: { hosts: { a: } }'],
    ['with a merge', 'x: { vars: &v { ansible_port: 2200 } }\ng: { hosts: { a: { <<: *v } } }'],
    ['with a repeated key and a tag', 'g:\n  hosts:\n    a: { ansible_port: 1, ansible_port: !!int 2200 }'],
    ['with a value taken back', 'g: { vars: { ansible_user: x }, hosts: { "a:2200": { ansible_user: null } } }'],
  ])('is read %s', async (_how, text) => {
    expect(await load(text)).toMatchObject({ ways: ['watch@a:2200'], refused: [] });
  });

  test('reports a key that Ansible would pass over', async () => {
    expect(await load('g:\n  hosts: { a: }\n  host: { b: }')).toMatchObject({
      ways: ['watch@a:22'],
      refused: [expect.stringMatching(/^host of the group g is refused \(.*machines:3\)/)],
    });
  });
});

describe.each([
  [
    'INI',
    (own) => `[GPU]\nTrainer ${own ? 'ansible_user=line' : ''}\n[GPU:vars]\nansible_user=inline\n[p:children]\nGPU`,
  ],
  [
    'YAML',
    (own) =>
      `p: { children: { GPU: { vars: { ansible_user: inline }, hosts: { Trainer: { ${own ? 'ansible_user: line' : ''} } } } } }`,
  ],
])('the folders beside an inventory in %s', (_form, inventory) => {
  const filesOf = (paths) => Object.fromEntries(paths.map((path, n) => [path, `{ "ansible_user": "file${n}" }`]));
  const sealed = '$ANSIBLE_VAULT;1.1;AES256\n5ec2e7\n';

  test.each(
    [
      [['group_vars/all.yml'], 'file0'],
      [['group_vars/p.yaml', 'group_vars/all'], 'file0'],
      [['group_vars/GPU.json', 'group_vars/p.yml'], 'file0'],
      [['group_vars/GPU', 'group_vars/GPU.yml'], 'file0'],
      [['group_vars/GPU/b/c', 'group_vars/GPU/a.yml', 'group_vars/GPU.yml'], 'file0'],
      [['group_vars/GPU/a', 'group_vars/GPU/b.txt', 'group_vars/GPU/c~', 'group_vars/GPU/d.yml/e'], 'file0'],
      [['group_vars/GPU/.a.yml', 'group_vars/gpu.yml', 'group_vars/ungrouped.yml', 'host_vars/other'], 'inline'],
      [['host_vars/Trainer/main.yml', 'group_vars/GPU.yml'], 'file0'],
      [['group_vars/GPU.yml'], 'line', true],
      [['host_vars/Trainer.yml'], 'file0', true],
    ].map(([paths, user, own = false]) => [paths, user, own]),
  )('with %j give the user %s', async (paths, user, own) => {
    expect((await load(inventory(own), { files: filesOf(paths) })).ways).toEqual([`${user}@trainer:22`]);
  });

  test('may hold anything in other variables, and a key file still starts at the inventory', async () => {
    const files = {
      'group_vars/all/vars.yml': `a: "{{ vault_a }}"\na: !unsafe "{{"\nb: !vault |\n  ${sealed.replace('\n', '\n  ')}`,
      'group_vars/all/vault.yml': sealed,
      'group_vars/p.yml': '---\n# nothing yet\n',
      'group_vars/GPU.yml': 'ansible_host: "{{ a }}"\nansible_private_key_file: keys/a',
      'host_vars/Trainer': 'ansible_host: 198.51.100.4',
    };
    const { ways, refused, entries, folder } = await load(inventory(), { files });
    expect([ways, refused]).toEqual([['inline@198.51.100.4:22'], []]);
    expect(entries[0].identityFiles).toEqual([join(folder, 'keys/a')]);
  });

  test.each([
    ['group_vars/p', 'a: 1\nansible_port: "{{ 5ec2e7 }}"', /ansible_port \(.*group_vars.p:2\) is a template/],
    ['group_vars/p', 'ansible_connection: "{% 5ec2e7 %}"', /ansible_connection .* is a template/],
    ['group_vars/p', `ansible_host: !vault |\n  ${sealed.replace('\n', '\n  ')}`, /ansible_host .* is a vault value/],
    ['host_vars/Trainer.yml', sealed, /Trainer.yml is encrypted/],
    ['group_vars/all/secrets.yml', sealed, /secrets.yml is encrypted/],
  ])('with a sealed %s have the host refused, and show no value', async (path, text, reason) => {
    const { ways, refused } = await load(inventory(), { files: { [path]: text } });
    expect([ways, refused]).toEqual([[], [expect.stringMatching(/^trainer is refused/)]]);
    expect(refused[0]).toMatch(reason);
    expect(refused[0]).not.toMatch('5ec2e7');
  });

  test.each([
    ['a: 1\npassword: "5ec2e7', /group_vars.all:2: a closing quote/],
    ['password=5ec2e7', /group_vars.all:1: a set of variables must be a mapping/],
  ])('with %j are one message that shows no value', async (text, reason) => {
    const message = await faultOf(inventory(), { files: { 'group_vars/all': text } });
    expect(message).toMatch(reason);
    expect(message).not.toMatch('5ec2e7');
  });

  test('with a link that leads in a circle are a config error', async () => {
    const { folder } = await load(inventory(), { files: { 'group_vars/all/a': '' } });
    symlinkSync('.', join(folder, 'group_vars/all/again'));
    await expect(readHostsFile(join(folder, 'machines'))).rejects.toThrow('leads in a circle');
  });
});
