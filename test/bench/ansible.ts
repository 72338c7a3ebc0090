// Seeded random inventories, read by lastcall and by the real `ansible-inventory --list`. No address in them is dialled.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import fc from 'fast-check';
import { stringify } from 'yaml';
import { readHostsFile } from '../../shared/providers/hosts/file.ts';
import { scratchFolder } from '../rig/scratch.ts';
import { ensureTool } from '../rig/tools.js';
import { note, verdict } from './figures.ts';

const SITES = 150;
const GROUPS = ['a', 'B', 'c', 'd'];
const HOSTS = ['h1', 'h2', 'h3'];
const PATHS = ['', '.yml', '.yaml', '.json', '/1.yml', '/2', '/2.txt', '/3/main.yaml', '/.4.yml'];

const variables = fc.record(
  {
    ansible_user: fc.nat(999).map((n) => `u${n}`),
    ansible_port: fc.integer({ min: 1, max: 65_535 }),
    ansible_host: fc.nat(999).map((n) => `n${n}.test`),
    ansible_ssh_common_args: fc.nat(999).map((n) => `-J door${n}.test`),
  },
  { requiredKeys: [], noNullPrototype: true },
);
const filed = fc
  .uniqueArray(fc.tuple(fc.constantFrom(...PATHS), variables), { maxLength: 3, selector: ([path]) => path })
  .filter((all) => all.every(([path]) => path !== '') || all.every(([path]) => !path.startsWith('/')));
const group = fc.record({
  vars: variables,
  priority: fc.nat(2),
  hosts: fc.uniqueArray(fc.tuple(fc.constantFrom(...HOSTS), variables), { selector: ([name]) => name }),
  children: fc.subarray(GROUPS),
  filed,
});
const site = fc.tuple(fc.tuple(...GROUPS.map(() => group)), fc.tuple(...HOSTS.map(() => filed)));

/** Many small sites in one inventory, since Ansible is slow to start. */
function generate() {
  const files = { 'group_vars/all.yml': 'ansible_user: everyone' };
  const file = (path, all) => all.forEach(([ending, vars]) => (files[path + ending] = JSON.stringify(vars)));
  const groups = fc.sample(site, { seed: 24, numRuns: SITES }).flatMap(([own, hostFiles], n) => {
    HOSTS.forEach((host, index) => file(`host_vars/${host}s${n}`, hostFiles[index]));
    return own.map(({ vars, priority, hosts, children, filed }, index) => {
      const name = `${GROUPS[index]}${n}`;
      file(`group_vars/${name}`, filed);
      return {
        name,
        vars: { ...vars, ansible_group_priority: priority },
        hosts: hosts.map(([host, stated]) => [`${host}s${n}`, stated]),
        children: children.filter((child) => GROUPS.indexOf(child) > index).map((child) => `${child}${n}`),
      };
    });
  });
  const assignments = (vars) => Object.entries(vars).map(([key, value]) => `${key}=${JSON.stringify(value)}`);
  const ini = groups.flatMap(({ name, vars, hosts, children }) => [
    `[${name}]`,
    ...hosts.map(([host, stated]) => [host, ...assignments(stated)].join(' ')),
    `[${name}:vars]`,
    ...assignments(vars),
    `[${name}:children]`,
    ...children,
  ]);
  const yaml = groups.map(({ name, vars, hosts, children }) => [
    name,
    { vars, hosts: Object.fromEntries(hosts), children: Object.fromEntries(children.map((child) => [child, null])) },
  ]);
  return scratchFolder({ ...files, 'hosts.ini': ini.join('\n'), 'hosts.yml': stringify(Object.fromEntries(yaml)) });
}

export default async function compare() {
  const program = join(ensureTool('ansible'), 'bin/ansible-inventory');
  const folder = generate();
  const env = { ...process.env, HOME: folder, LC_ALL: 'C.UTF-8' };
  const ansible = (...args) => execFileSync(program, args, { cwd: folder, env, encoding: 'utf8' });
  note(ansible('--version').split('\n')[0]);
  for (const name of ['hosts.ini', 'hosts.yml']) {
    const theirs = Object.entries(JSON.parse(ansible('-i', name, '--list'))._meta.hostvars).map(([host, vars]) =>
      [host, vars.ansible_host ?? host, vars.ansible_port, vars.ansible_user, vars.ansible_ssh_common_args].join(),
    );
    const ours = (await readHostsFile(join(folder, name))).entries.map(({ aliases, host, port, user, jump }) =>
      [aliases[0], host, port, user, jump && `-J ${jump.host}`].join(),
    );
    const differing = [...theirs.filter((one) => !ours.includes(one)), ...ours.filter((one) => !theirs.includes(one))];
    for (const line of differing.toSorted().slice(0, 10))
      note(`${ours.includes(line) ? 'lastcall' : 'Ansible'}: ${line}`);
    const same = theirs.filter((one) => ours.includes(one)).length;
    verdict(`${name} is read alike`, same > 0 && differing.length === 0, `${same} of ${theirs.length} hosts`);
  }
}
