import { writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { stringify } from 'yaml';
import { z } from 'zod';
import { loadConfig, parseConfig } from '../../shared/config/load.ts';
import { MOST_YAML_BYTES, parseYaml } from '../../shared/config/yaml.ts';
import { UsageError } from '../../shared/model/errors.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../shared/model/time.ts';
import { providerDefinitions } from '../../shared/providers/registry.ts';
import { scratchFolder } from '../rig/scratch.ts';

const cloud = z.strictObject({
  regions: z.array(z.string().regex(/^[a-z]+$/, 'Write a region such as north.')).optional(),
  tags: z.record(z.string(), z.string()).optional(),
});
const providers = [
  { key: 'cloud', schema: cloud },
  { key: 'rack', schema: z.strictObject({}) },
];

const SCOPE = 'scopes: [{ name: a, rack: {} }]\n';
const parse = (text) => parseConfig(text, '/etc/lc/lastcall.yml', providers);
const settingsOf = (text) => parse(text).scopes.map(({ settings }) => settings);

function refusalOf(text) {
  try {
    parse(text);
  } catch (error) {
    expect(error).toBeInstanceOf(UsageError);
    return error.message.replaceAll('/etc/lc/lastcall.yml', '');
  }
  throw new Error('the config was accepted');
}

describe('values', () => {
  test('the smallest config has every default, and is a dry run', () => {
    const { interval, store, alerts, scopes } = parse(SCOPE);
    expect({ interval, store, alerts }).toEqual({
      interval: 5 * MINUTE,
      store: { path: '/etc/lc/.lastcall' },
      alerts: {},
    });
    expect(scopes).toMatchObject([
      { provider: 'rack', block: {}, settings: { mode: 'dry-run', configFolder: '/etc/lc' } },
    ]);
    expect(scopes[0].settings.ssh).toEqual({
      identityFiles: [],
      agent: true,
      timeout: 10 * SECOND,
      warnTerminals: false,
    });
    expect(scopes[0].settings.policy).toEqual({
      idleAfter: HOUR,
      quietAfter: 4 * HOUR,
      stuckAfter: HOUR,
      onQuiet: 'alert',
      onStuck: 'alert',
      background: [],
      hungAfter: 20 * MINUTE,
      pendingAfter: 10 * MINUTE,
      maxAge: Infinity,
      reviewAfter: 3 * DAY,
      stoppedReviewAfter: 14 * DAY,
      keepFor: 12 * HOUR,
      maxKeep: 7 * DAY,
      warnFor: 15 * MINUTE,
      bootGrace: 15 * MINUTE,
      sessionGrace: 4 * HOUR,
      busyAbove: { cpuCores: 0.5, gpuPercent: 5, networkKBps: 100, diskKBps: 500 },
      onIdle: 'stop',
      onHung: 'stop',
      onExpired: 'stop',
      onPending: 'terminate',
      onPendingInstance: 'alert',
      ifCannotStop: 'alert',
      localDisks: 'keep',
      maxActionsPerHour: 20,
    });
  });

  test('a scope overrides key by key, and only its own onPending reaches instance pods', () => {
    const [own, other] = settingsOf(`
      policy: { idleAfter: 2h, hungAfter: 1h, onPending: terminate, busyAbove: { cpuCores: 2 } }
      ssh: { user: ops, port: 2200 }
      scopes:
        - { name: own, rack: , ssh: { port: 22 }, policy: { hungAfter: off, onPending: stop, busyAbove: { gpuPercent: 9 } } }
        - { name: other, rack: }`);
    expect(own).toMatchObject({
      policy: { idleAfter: 2 * HOUR, hungAfter: Infinity, onPendingInstance: 'stop' },
      ssh: { user: 'ops', port: 22 },
    });
    expect(own.policy.busyAbove).toEqual({ cpuCores: 2, gpuPercent: 9, networkKBps: 100, diskKBps: 500 });
    expect(other).toMatchObject({ policy: { hungAfter: HOUR, onPendingInstance: 'alert' }, ssh: { port: 2200 } });
  });

  test('a wait that is off does not last for ever', () => {
    const [{ policy }] = settingsOf(`${SCOPE}policy: { warnFor: off, bootGrace: off, sessionGrace: off }`);
    expect(policy).toMatchObject({ warnFor: 0, bootGrace: 0, sessionGrace: Infinity });
  });

  test('paths start at the config file, and a key file turns the agent off', () => {
    const [{ ssh }] = settingsOf(
      `${SCOPE}ssh: { identityFile: [~/k, 'keys/{user}', 'SSM:/lc/{project}'], knownHostsFile: ../known, configFile: ~/c }`,
    );
    expect(ssh).toMatchObject({
      identityFiles: [join(homedir(), 'k'), '/etc/lc/keys/{user}', 'ssm:/lc/{project}'],
      agent: false,
      knownHostsFile: '/etc/known',
      configFile: join(homedir(), 'c'),
    });
    expect(settingsOf(`${SCOPE}ssh: { identityFile: k, agent: yes }`)[0].ssh.agent).toBe(true);
  });

  test('a jump host is inherited, replaced or dropped, and every scope knows them all', () => {
    const [inherits, replaces, drops] = settingsOf(`
      ssh: { user: ops, port: 2200, jump: 'Outer,gate@inner:2222' }
      scopes:
        - { name: a, rack: }
        - { name: b, rack: , ssh: { jump: { host: login, user: me, identityFile: gate.pem } } }
        - { name: c, rack: , ssh: { jump: none } }`);
    const outer = { host: 'outer', port: 22, user: 'ops' };
    expect(inherits.ssh.jump).toEqual({ host: 'inner', port: 2222, user: 'gate', jump: outer });
    expect(replaces.ssh.jump).toEqual({ host: 'login', port: 22, user: 'me', identityFiles: ['/etc/lc/gate.pem'] });
    expect(drops.ssh.jump).toBeUndefined();
    expect(drops.jumpHosts).toEqual(['outer', 'inner', 'login']);
  });

  test('the stack, its table, its network, owners and a cost are read', () => {
    const config = parse(`
      stack: lastcall-prod
      store: { table: beats }
      deploy: { region: eu-west-1, vpc: { subnetIds: [subnet-0a], securityGroupIds: sg-0b } }
      alerts: { bus: default, owners: { 'ml-*': { webhook: 'ssm:/hook' } } }
      scopes: [{ name: a, hourlyCost: 2.50, groupBy: job, rack: }]`);
    expect(config).toMatchObject({
      stack: 'lastcall-prod',
      store: { table: 'beats' },
      deploy: { region: 'eu-west-1', vpc: { subnetIds: ['subnet-0a'], securityGroupIds: ['sg-0b'] } },
      alerts: { bus: 'default', owners: { 'ml-*': { webhook: 'ssm:/hook' } } },
      scopes: [{ hourlyCost: 2.5, settings: { groupBy: 'job' } }],
    });
  });

  test('text that looks like a number or a boolean stays as it was typed', () => {
    const [{ block }] = parse('scopes: [{ name: 1, cloud: { tags: { a: 007, b: 1.10, c: True, 1e3: 0x1F } } }]').scopes;
    expect(block.tags).toEqual({ a: '007', b: '1.10', c: 'True', '1e3': '0x1F' });
  });
});

describe('files as people keep them', () => {
  const clean = 'ssh:\n  port: 2200\nscopes:\n  - name: a\n    mode: enforce\n    rack: {}\n';

  test.each([
    ['a byte-order mark', `\ufeff${clean}`],
    ['CRLF', clean.replaceAll('\n', '\r\n')],
    ['stray spaces, tabs and blank lines', clean.replaceAll('\n', ' \t\n\n').replaceAll(': ', ':\t')],
    ['CR', clean.replaceAll('\n', '\r')],
    ['document markers', `---\n${clean}...\n`],
    ['quotes and capitals', clean.replace('2200', '"2200"').replace('enforce', 'Enforce')],
    ['empty blocks', `policy:\nalerts:\nstore:\n${clean.replace(' {}', '')}`],
    ['anchors and merge keys', `${clean.replace('ssh:', 'ssh: &base')}    ssh: { <<: *base }\n`],
    ['JSON', JSON.stringify({ ssh: { port: 2200 }, scopes: [{ name: 'a', mode: 'enforce', rack: {} }] }, null, '\t')],
  ])('%s: the same config', (_name, text) => expect(parse(text)).toEqual(parse(clean)));

  test('a file is read, and one that cannot be is named', async () => {
    const folder = scratchFolder({ 'good.yml': `\ufeff${clean}`, 'wide.yml': Buffer.from(clean, 'utf16le') });
    writeFileSync(join(folder, 'big.yml'), '#'.repeat(MOST_YAML_BYTES + 1));
    const load = (name) => loadConfig(join(folder, name), providers);
    expect(await load('good.yml')).toMatchObject({ folder, store: { path: join(folder, '.lastcall') } });
    await expect(load('absent.yml')).rejects.toThrow(/absent.yml cannot be read/);
    await expect(load('wide.yml')).rejects.toThrow('Save it as UTF-8');
    await expect(load('big.yml')).rejects.toThrow('over the limit');
    await expect(load('.')).rejects.toThrow('not a regular file');
  });
});

describe('refusals', () => {
  test.each([
    [
      'policy:\n  idleAfter: 90',
      ':3: policy.idleAfter is "90", which has no unit. Write 90m for minutes or 90h for hours.',
    ],
    ['policy:\n\n  idelAfter: 1h', ':4: policy has the unknown key "idelAfter". Did you mean idleAfter?'],
    ['idleAfter: 1h', 'Indent it under policy.'],
    ['policy: { onPendingInstance: stop }', 'unknown key "onPendingInstance"'],
    ['__proto__: { stack: x }', 'unknown key "__proto__"'],
    ['policy: { onIdle: stpo }', 'Expected: alert, stop or terminate. Did you mean stop?'],
    ['policy: { idleAfter: 0s }', 'is zero'],
    ['policy: { idleAfter: }', 'policy.idleAfter is empty'],
    ['policy: { busyAbove: { gpuPercent: 5% } }', 'is "5%", which is not a number'],
    ['policy: { busyAbove: { gpuPercent: 101 } }', 'The limit is 100'],
    ['policy: { maxActionsPerHour: 2.5 }', 'is not a whole number'],
    ['interval: off', 'not allowed here'],
    ['ssh: { agent: maybe }', 'neither true nor false'],
    [
      'ssh: { identityFile: [k, "ssm:lc/k"] }',
      'ssh.identityFile[1] is "ssm:lc/k", which does not name an SSM parameter',
    ],
    ['ssh: { jump: bastion }', ':2: ssh.jump names no user'],
    ['ssh: { jump: { host: a@b, identityfile: k } }', 'Did you mean identityFile?'],
    ['ssh:\n  jump: [::1]:22', 'quote'],
    ['store: { path: a, table: abc }', 'both path and table'],
    ['alerts: { topic: lastcall }', 'not the ARN'],
    ['alerts: { owners: { nlp: } }', 'Give it a webhook or a topic'],
    ['policy:\n\tidleAfter: 1h', ':3: a tab is used for indentation'],
    ['policy:\n\u00a0\u00a0idleAfter: 1h', ':3: a no-break space'],
    ['interval:\u00a01m', ':2: a no-break space'],
    ['interval: 1m\ninterval: 2m', ':3: the key "interval" is also on line 2'],
    ['---\ninterval: 1m', 'a second YAML document'],
    ['ssh: { <<: text }', 'only a mapping can be merged'],
    ['ssh: &loop { jump: *loop }', 'names no earlier anchor'],
    ['ssh: {{ template }}', 'a key is not plain text'],
  ])('%j', (text, message) => expect(refusalOf(SCOPE + text)).toContain(message));

  test.each([
    ['', 'scopes is missing'],
    ['scopes: []', 'List at least 1'],
    ['scopes:\n  name: a', 'Start each entry with a dash'],
    ['scopes:\n- name: a', ':2: scopes[0] has no provider. Add one of these keys: cloud, rack.'],
    ['scopes:\n- { name: a, rack: , cloud: }', 'has both cloud and rack'],
    ['scopes:\n- { name: a, rack: }\n- { name: A, rack: }', ':3: scopes[1].name is "A", which line 2 already uses'],
    ['scopes:\n- { name: a/b, rack: }', 'is not a scope name'],
    ['scopes:\n- { name: a, clod: }', 'Did you mean cloud?'],
    ['scopes:\n- { name: a, cloud: { regions: north } }', 'Put it in brackets'],
    [
      'scopes:\n- name: a\n  cloud:\n    regions:\n    - ok\n    - NO',
      ':6: scopes[0].cloud.regions[1] is "NO": Write a region',
    ],
    ['ssh: &s\n  port: x\nscopes:\n- { name: a, rack: , ssh: { <<: *s } }', ':2: scopes[0].ssh.port is "x"'],
  ])('%j', (text, message) => expect(refusalOf(text)).toContain(message));

  test.each([
    'alerts: { webhook: hooks.test/s3cret }',
    'alerts: { webhook: [https://hooks.test/s3cret] }',
    'alerts: { webhok: https://hooks.test/s3cret }',
    'alerts: { topic: https://hooks.test/s3cret }',
    'alerts: { https://hooks.test/s3cret }',
    'alerts: hooks.test/s3cret',
    'alerts: { owners: { nlp: https://hooks.test/s3cret } }',
    'alerts:\n  webhook: "https://hooks.test/s3cret',
    'ssh:\n  passphrase:s3cret',
    'ssh: { passphrase s3cret }',
    'ssh:\n  port: 22\n    passphrase s3cret',
    'ssh: { identityFile: "-----BEGIN PRIVATE KEY-----\\ns3cret" }',
    'ssh: { jump: "ops:s3cret@gate" }',
    ...['*', '!', '@', '|', '"\\', '{', '[', 'a: '].map((start) => `ssh:\n  passphrase: ${start}s3cret`),
  ])('no secret is echoed for %j', (text) => expect(refusalOf(SCOPE + text)).not.toContain('s3cret'));

  test.each([
    'gce: { projects: lab, key: s3cret }',
    'lambdaCloud: { apiKey: "ssm:s3cret value" }',
    'azure: { clientSecret: "ssm:s3cret value" }',
    'kubernetes: { workloads: { prometheus: host/s3cret, prometheusToken: "ssm:s3cret value" } }',
  ])("no provider's secret is echoed for %j", (block) => {
    const text = `scopes: [{ name: a, ${block} }]`;
    expect(() => parseConfig(text, 'lastcall.yml', providerDefinitions)).toThrow(/^(?![^]*s3cret)[^]*(SSM|URL)/);
  });

  const laughs = Array.from({ length: 12 }, (_, n) => `a${n + 1}: &a${n + 1} [${`*a${n},`.repeat(9)}]`).join('\n');
  test.each([
    ['size', '#'.repeat(MOST_YAML_BYTES + 1), 'over 2 MiB'],
    ['nesting', `a: ${'['.repeat(40)}${']'.repeat(40)}`, 'over 32 levels'],
    ['nesting past the stack', '['.repeat(10_000) + ']'.repeat(10_000), 'nesting'],
    ['nesting by indentation', Array.from({ length: 40 }, (_, n) => `${' '.repeat(n)}a:`).join('\n'), 'over 32 levels'],
    ['tokens', `[${','.repeat(300_000)}]`, 'over 300000 keys, values'],
    ['aliases', `a: &a x\nb: [${'*a,'.repeat(2001)}]`, 'over 2000 aliases'],
    ['expansion', `a0: &a0 x\n${laughs}`, 'once aliases are expanded'],
  ])('the limit on %s', (_name, text, message) => expect(refusalOf(text)).toContain(message));
});

describe('properties', () => {
  test('any text that YAML can write is read back as it was', () => {
    const texts = fc.dictionary(fc.stringMatching(/^\w{1,8}$/), fc.array(fc.string()));
    fc.assert(
      fc.property(texts, (value) => void expect(parseYaml(stringify(value), 'f').value).toEqual(value)),
      { seed: 1 },
    );
  });

  test('a damaged config loads, or is refused with its line', () => {
    const whole = 'ssh: &s\n  jump: a@b\nscopes:\n  - name: a\n    ssh: { <<: *s }\n    cloud: { regions: [x] }\n';
    const marks = fc.constantFrom('', ...'\n\t:-[]{}*&!"?#,~', '<<: ', '? ');
    fc.assert(
      fc.property(fc.nat(whole.length), fc.nat(4), marks, (at, cut, mark) => {
        try {
          return parse(whole.slice(0, at) + mark + whole.slice(at + cut)).scopes.length > 0;
        } catch (error) {
          return error instanceof UsageError && /^\S+\.yml:\d+: \S/.test(error.message);
        }
      }),
      { seed: 1, numRuns: 150 },
    );
  });
});
