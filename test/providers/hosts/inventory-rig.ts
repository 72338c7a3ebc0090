import { formatAddress } from '../../../shared/config/address.ts';
import { hopsOf } from '../../../shared/transport/ssh/port.ts';
import { readInventory } from '../../../shared/providers/hosts/inventory.ts';
import { hostsSchema } from '../../../shared/providers/hosts/schema.ts';
import { scratchFolder } from '../../rig/scratch.ts';
import { LONG } from '../../rig/suite.ts';

export const SEEDED = { seed: 20_260_611, numRuns: LONG ? 60 : 25 };

export function scopeIn(configFolder, { ssh = {}, ...rest } = {}) {
  return {
    name: 'lab',
    configFolder,
    jumpHosts: [],
    ssh: { user: 'watch', identityFiles: [], agent: false, timeout: 60_000, warnTerminals: false, ...ssh },
    ...rest,
  };
}

/** `user@host:port`, then ` < ` and each jump host, the nearest to the target first. */
export const waysOf = ({ hosts }) =>
  [...hosts.values()].map(({ way }) => [way, ...hopsOf(way).reverse()].map(formatAddress).join(' < '));

/** Reads `text` as a block's `file`. The addresses in it are only parsed. */
export async function load(text, { files = {}, block = {}, ...scope } = {}) {
  const folder = scratchFolder({ machines: text, ...files });
  const inventory = await readInventory(hostsSchema.parse({ file: 'machines', ...block }), scopeIn(folder, scope));
  return { ...inventory, folder, ways: waysOf(inventory), entries: [...inventory.hosts.values()].map((h) => h.entry) };
}

export async function faultOf(text, options) {
  const error = await load(text, options).then(
    ({ ways }) => new Error(`it loaded: ${ways.slice(0, 5)}`),
    (thrown) => thrown,
  );
  if (error.name !== 'UsageError') throw error;
  return error.message;
}

export const SAMPLES = {
  'plain list': {
    text: `# the lab
alpha.test
root@beta.test:2200   # by the door
[fd00::1]:2200
fd00::2:22
ALPHA.test:22
[fd00:0::0:1]:2200
beta.test:2201
`,
    ways: [
      'watch@alpha.test:22',
      'root@beta.test:2200',
      'watch@[fd00::1]:2200',
      'watch@[fd00::2:22]:22',
      'watch@beta.test:2201',
    ],
  },
  'SkyPilot on-prem cluster': {
    text: `cluster:
  name: shed
  ips:
    - alpha.test:2200
    - 198.51.100.2
auth:
  ssh_user: sky
  ssh_private_key: keys/shed
`,
    ways: ['sky@alpha.test:2200', 'sky@198.51.100.2:22'],
  },
  'SkyPilot node pools': {
    text: `north:
  user: adm
  identity_file: keys/north
  password: pool-secret
  hosts:
    - alpha.test
    - ip: beta.test
      user: bot
      password: host-secret
south:
  hosts: [gamma.test]
`,
    ways: ['adm@alpha.test:22', 'bot@beta.test:22', 'watch@gamma.test:22'],
  },
  'dstack fleet': {
    text: `type: fleet
name: shed
ssh_config:
  user: adm
  port: 2200
  proxy_jump: { hostname: door.test, user: porter, identity_file: keys/door }
  hosts:
    - alpha.test
    - { hostname: beta.test, port: 22, user: bot, internal_ip: 198.51.100.9 }
    - hostname: alpha.test
      proxy_jump: { hostname: gate.test, port: 2022 }
`,
    ways: [
      'adm@alpha.test:2200 < porter@door.test:22',
      'bot@beta.test:22 < porter@door.test:22',
      'adm@alpha.test:2200 < watch@gate.test:2022',
    ],
  },
  'OpenSSH config': {
    text: `ServerAliveInterval=20
Host door
  HostName door.test
  Port 2022
Host alpha beta
  HostName %h.test
Host inner
  HostName localhost
  ProxyJump porter@door
Host *a !beta
  User adm
Host *
  User bot
`,
    ways: ['adm@alpha.test:22', 'bot@beta.test:22', 'bot@localhost:22 < porter@door.test:2022'],
  },
  'Ansible inventory': {
    text: `alpha.test:2200
[racks]
n[08:10].test
big ansible_host=198.51.100.4 ansible_user=root ansible_become_pass='host-secret' # it's loud
[racks:vars]
ansible_user = adm
[site:children]
racks
[site:vars]
ansible_user=bot
ansible_ssh_common_args="-o ProxyJump=porter@door.test"
`,
    ways: [
      'watch@alpha.test:2200',
      ...['adm@n08.test', 'adm@n09.test', 'adm@n10.test', 'root@198.51.100.4'].map(
        (host) => `${host}:22 < porter@door.test:22`,
      ),
    ],
  },
  'Ansible inventory in YAML': {
    format: 'Ansible inventory',
    text: `all:
  hosts:
    alpha.test:2200:
  children:
    site:
      vars:
        ansible_user: bot
        ansible_ssh_common_args: -o ProxyJump=porter@door.test
      children:
        racks:
          vars: { ansible_user: adm }
          hosts:
            n[08:09].test:
            big:
              ansible_host: 198.51.100.4
              ansible_become_pass: 'host-secret'
`,
    ways: [
      'watch@alpha.test:2200',
      ...['n08.test', 'n09.test', '198.51.100.4'].map((host) => `adm@${host}:22 < porter@door.test:22`),
    ],
  },
};
