import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { readHostsFile } from '../../../shared/providers/hosts/file.ts';
import { MAX_BYTES, MAX_HOSTS, MAX_LINE_LENGTH, MAX_LINES } from '../../../shared/providers/hosts/limits.ts';
import { scratchFolder } from '../../rig/scratch.ts';
import { faultOf, load, SAMPLES, SEEDED } from './inventory-rig.ts';

const SAVED_AS = {
  typed: (text) => text,
  CRLF: (text) => text.replaceAll('\n', '\r\n'),
  CR: (text) => text.replaceAll('\n', '\r'),
  'a byte-order mark': (text) => `\uFEFF${text}`,
  'stray spaces and blank lines': (text) => `\n${text.replaceAll('\n', '  \n\n')}`,
  'no last newline': (text) => text.trimEnd(),
  capitals: (text) => text.replace(/\w\w+\.test|\b(host(s|name)?|\w*user|ips|vars|racks)\b/gi, (w) => w.toUpperCase()),
};

describe.each(Object.entries(SAMPLES))('%s', (name, { text, ways, format = name }) => {
  test('is recognised by its content, whatever its name', async () => {
    const file = join(scratchFolder({ 'hosts.json': text }), 'hosts.json');
    expect(await readHostsFile(file)).toMatchObject({ format, refused: [] });
  });

  test.each(Object.entries(SAVED_AS))('gives its hosts with %s', async (_name, save) => {
    expect((await load(save(text))).ways).toEqual(ways);
  });

  test('once damaged, loads or is refused with a line number, and never shows a password', async () => {
    const damage = fc.record({
      at: fc.nat(text.length),
      cut: fc.nat(12),
      put: fc.string({ unit: fc.constantFrom(...' \n\t:@[]{}\'"=#%*!,-\\0aé'), maxLength: 3 }),
    });
    const property = fc.asyncProperty(damage, async ({ at, cut, put }) => {
      const result = await load(text.slice(0, at) + put + text.slice(at + cut)).catch((error) => error);
      if ('ways' in result) return;
      expect(result).toMatchObject({ name: 'UsageError', message: expect.stringMatching(/machines:\d+: /) });
      expect(result.message).not.toMatch(/(pool|host)-secret/);
    });
    await fc.assert(property, SEEDED);
  });
});

test('any list of hosts is read back in order, the first of each duplicate kept', async () => {
  const host = fc.record({
    name: fc.oneof(fc.constantFrom('a', 'b.test', 'host', 'match'), fc.ipV4()),
    user: fc.constantFrom(undefined, 'adm', 'Bot'),
    port: fc.constantFrom(undefined, 22, 65_535),
    shout: fc.boolean(),
    tail: fc.constantFrom('', '  ', ' # Host x', '\t#[a] b=c'),
  });
  const property = fc.asyncProperty(fc.array(host, { minLength: 1 }), async (hosts) => {
    const lines = hosts.map(
      ({ name, user, port, shout, tail }) =>
        `${user ? `${user}@` : ''}${shout ? name.toUpperCase() : name}${port ? `:${port}` : ''}${tail}`,
    );
    const wanted = new Map();
    for (const { name, user = 'watch', port = 22 } of hosts) {
      if (!wanted.has(`${name}:${port}`)) wanted.set(`${name}:${port}`, `${user}@${name}:${port}`);
    }
    expect((await load(lines.join('\n'))).ways).toEqual([...wanted.values()]);
  });
  await fc.assert(property, SEEDED);
});

test('a bracketed address is a host, not an Ansible group', async () => {
  expect((await load('[::1]\n[198.51.100.1]\n')).ways).toEqual(['watch@[::1]:22', 'watch@198.51.100.1:22']);
});

test('an empty file is reported, and stops no other scope', async () => {
  expect(await load('# none yet\n')).toMatchObject({ ways: [], refused: [expect.stringMatching(/names no hosts/)] });
});

test.each([
  ['a\n\nb:70000\n', /machines:3: .*"b:70000".*1 to 65535/],
  ['a\nb:\n', /machines:2: .*no valid port/],
  ['a b\n', /machines:1: there is more than a host.*one \[user@\]host/],
  ['a,b\n', /machines:1: there is more than a host/],
  ['a\n-oProxyCommand\n', /machines:2: .*no valid host name/],
  ['adm:hunter2@a\n', /machines:1: the host is "adm:…@a".*password/],
  ['cluster:\n  ips:\n    - a\n    - b:0\n', /machines:4: .*no valid port/],
  ['north:\n  hosts:\n    - a\n    - user: adm\n', /machines:4: .*\bip\b/],
  ['ssh_config:\n  port: many\n  hosts: [a]\n', /machines:2: .*many/],
  ['type: fleet\nnodes: 2\n', /machines:1: .*no ssh hosts.*ssh_config/],
  ['plugin: amazon.aws.aws_ec2\n', /machines:1: .*Ansible inventory that names its hosts/],
  ['$ANSIBLE_VAULT;1.1;AES256\n6231\n', /machines:1: it is encrypted/],
  [Buffer.from('\uFEFFa\n', 'utf16le'), /UTF-16.*Save it as UTF-8/],
])('%j is one message with the place, the cause and the fix', async (text, message) => {
  expect(await faultOf(text)).toMatch(message);
});

test('a missing file is named', async () => {
  expect(await faultOf('', { block: { file: 'elsewhere' } })).toMatch(/elsewhere cannot be read/);
});

describe('limits', () => {
  test('a file of the most hosts loads, and one more is refused', async () => {
    const folder = scratchFolder({ most: 'a\n'.repeat(MAX_HOSTS), more: 'a\n'.repeat(MAX_HOSTS + 1) });
    expect((await readHostsFile(join(folder, 'most'))).entries.length).toBe(MAX_HOSTS);
    await expect(readHostsFile(join(folder, 'more'))).rejects.toThrow(`more hosts than the limit of ${MAX_HOSTS}`);
  });

  test('an overlong line or file is refused', async () => {
    expect(await faultOf(`a\n${'b'.repeat(MAX_LINE_LENGTH + 1)}`)).toMatch(/machines:2: the line is longer/);
    expect(await faultOf('\n'.repeat(MAX_LINES + 1))).toMatch(/more lines than the limit/);
    expect(await faultOf(Buffer.alloc(MAX_BYTES + 1, 'a\n'))).toMatch(/over the limit/);
  });
});
