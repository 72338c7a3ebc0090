// Files just past each limit, with the refusal that each must get. Every host in them is a closed loopback port.
import { LONGEST_ADDRESS, MOST_JUMPS } from '../../shared/config/address.ts';
import { MOST_SCOPES } from '../../shared/config/schema.ts';
import * as yaml from '../../shared/config/yaml.ts';
import { MOST_YAML_BYTES } from '../../shared/config/yaml.ts';
import { LONGEST_PATTERN, MOST_TAG_FILTERS, MOST_TAG_VALUES } from '../../shared/providers/ec2/schema.ts';
import * as hosts from '../../shared/providers/hosts/limits.ts';
import { LONGEST_SELECTOR } from '../../shared/providers/kubernetes/selector.ts';

export const HOST = '127.0.0.1:1';

export const times = (count, make) => Array.from({ length: count }, (_, n) => make(n));
export const lines = (count, make) => `${times(count, make).join('\n')}\n`;
export const address = (n) => `127.${100 + (n >> 16)}.${(n >> 8) & 255}.${n & 255}`;

const SSH = { user: 'ops', port: 1, agent: true };
export const configOf = (scope, top) => ({ ssh: SSH, scopes: [{ name: 'lab', ...scope }], ...top });

const text = (content) => ({ 'lastcall.yml': content });
const config = (scope, top) => text(JSON.stringify(configOf(scope, top)));
const oneHost = (top) => config({ hosts: { list: [HOST] } }, top);
const ec2 = (filters) => config({ ec2: { regions: ['us-east-1'], ...filters } });
export const hostsFile = (machines, others) => ({ ...config({ hosts: { file: 'machines' } }), machines, ...others });

const laughs = lines(30, (n) => `a${n + 1}: &a${n + 1} [${`*a${n},`.repeat(9)}]`);

/** `[limit, () => files, refusal]` */
export const CONFIGS = [
  ['YAML size', () => text('#'.repeat(MOST_YAML_BYTES + 1)), /over the limit of \d+ bytes/],
  ['YAML nesting', () => text('['.repeat(MOST_YAML_BYTES)), /nesting is over/],
  ['YAML tokens', () => text(`[${'a,'.repeat(yaml.MOST_YAML_TOKENS / 2)}]`), /over \d+ keys, values/],
  ['YAML aliases', () => text(`a: &a x\nb: [${'*a,'.repeat(yaml.MOST_YAML_ALIASES + 1)}]`), /over \d+ aliases/],
  ['YAML expansion', () => text(`a0: &a0 x\n${laughs}`), /once aliases are expanded/],
  [
    'scopes',
    () => oneHost({ scopes: times(MOST_SCOPES + 1, (n) => ({ name: `s${n}`, hosts: { list: [HOST] } })) }),
    new RegExp(`scopes .*${MOST_SCOPES}`),
  ],
  ['a duration', () => oneHost({ interval: '36501d' }), /over 100 years/],
  [
    'an address',
    () => config({ hosts: { list: [`${'u'.repeat(LONGEST_ADDRESS)}@${HOST}`] } }),
    /too long for an address/,
  ],
  [
    'jump hosts',
    () => oneHost({ ssh: { ...SSH, jump: times(MOST_JUMPS + 1, () => HOST).join() } }),
    /over \d+ jump hosts/,
  ],
  [
    'EC2 tag filters',
    () => ec2({ tags: Object.fromEntries(times(MOST_TAG_FILTERS + 1, (n) => [`t${n}`, 'x'])) }),
    /more than \d+ tags/,
  ],
  ['EC2 tag values', () => ec2({ tags: { team: times(MOST_TAG_VALUES + 1, (n) => `v${n}`) } }), /or \d+ values/],
  ['an EC2 pattern', () => ec2({ tags: { team: 'x'.repeat(LONGEST_PATTERN + 1) } }), /over \d+ characters/],
  [
    'a label selector',
    () => config({ kubernetes: { instances: { selector: 'a=b,'.repeat(LONGEST_SELECTOR / 4) + 'a=b' } } }),
    /over \d+ characters/,
  ],
];

export const HOSTS_FILES = [
  ['hosts file size', () => hostsFile(Buffer.alloc(hosts.MAX_BYTES + 1, '#')), /over the limit of \d+ bytes/],
  [
    'size with includes',
    () => hostsFile('Include ./part\nInclude ./part\n', { part: Buffer.alloc(hosts.MAX_BYTES / 2, '#') }),
    /with its includes, it is over the limit/,
  ],
  ['lines', () => hostsFile('\n'.repeat(hosts.MAX_BYTES)), /more lines than the limit/],
  [
    'line length',
    () => hostsFile(`${HOST}\n${'u'.repeat(hosts.MAX_BYTES / 2)}@${HOST}`),
    /line is longer than the limit/,
  ],
  ['hosts per file', () => hostsFile(lines(hosts.MAX_HOSTS + 1, address)), /more hosts than the limit/],
  ['range expansion', () => hostsFile('[g]\n127.[0:255].[0:255].[0:255]\n'), /stands for 16777216 hosts/],
  [
    'ranges in a name',
    () => hostsFile(`[g]\n127.0.0.${'[1:1]'.repeat(hosts.MAX_RANGES + 1)}\n`),
    /ranges, and the limit/,
  ],
  ['Ansible groups', () => hostsFile(lines(hosts.MAX_GROUPS, (n) => `[g${n}]`)), /more groups than the limit/],
  [
    'groups of one host',
    () => hostsFile(lines(hosts.MAX_GROUPS_PER_HOST + 1, (n) => `[g${n}]\n${HOST}`)),
    /a host is in more groups/,
  ],
  ['OpenSSH blocks', () => hostsFile('Host 127.0.0.1\n'.repeat(hosts.MAX_BLOCKS + 1)), /more blocks than the limit/],
  ['wildcard blocks', () => hostsFile('Host 127.*\nPort 1\n'.repeat(hosts.MAX_PATTERN_BLOCKS + 1)), /have a wildcard/],
  [
    'settings in a block',
    () => hostsFile(`Host 127.0.0.1\n${'Port 1\n'.repeat(hosts.MAX_SETTINGS_PER_BLOCK + 1)}`),
    /more settings than the limit/,
  ],
  ['include depth', () => hostsFile('Include ./machines\n'), /includes nest past the limit/],
  [
    'included files',
    () =>
      hostsFile(
        'Include ./parts/*\n',
        Object.fromEntries(times(hosts.MAX_INCLUDED_FILES + 1, (n) => [`parts/${n}`, ''])),
      ),
    /more files are included/,
  ],
];
