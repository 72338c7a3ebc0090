import { generateKeyPairSync } from 'node:crypto';
import { dirname, normalize } from 'node:path';
import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { chooseFiles, KeyProblem, parsePrivateKey } from '../../../shared/transport/ssh/keyring.ts';
import { entriesFor, parseKnownHosts } from '../../../shared/transport/ssh/trust.ts';

const holds = (...args) => fc.assert(fc.property(...args), { seed: 22, numRuns: 200 });
const textOf = (...units) => fc.string({ unit: fc.constantFrom(...units), maxLength: 8 });
const KEY = `ssh-ed25519 ${Buffer.from(`\0\0\0\x0bssh-ed25519\0\0\0\x20${'k'.repeat(32)}`).toString('base64')}`;

test('known_hosts patterns match as the same regular expression would', () => {
  const regex = (pattern) => new RegExp(`^${pattern.replaceAll('?', '.').replaceAll('*', '.*')}$`, 'i');
  const pattern = textOf('a', 'B', '*', '?').filter(Boolean);
  holds(pattern, pattern, textOf('A', 'b'), (wanted, excluded, host) => {
    const entries = entriesFor(parseKnownHosts(`${wanted},!${excluded} ${KEY}`), { host, port: 22 });
    expect(entries.length > 0).toBe(regex(wanted).test(host) && !regex(excluded).test(host));
  });
});

test('no line of known_hosts keeps the next from being read', () => {
  holds(fc.oneof(fc.string({ unit: 'binary' }), textOf('|1|', '@revoked', ' ', 'ssh-rsa', 'AAAA', '*')), (junk) => {
    const entries = entriesFor(parseKnownHosts(`${junk}\ngpu1 ${KEY}`), { host: 'gpu1', port: 2222 });
    expect(entries.at(-1).hostKey).toMatch(/^ssh-ed25519 SHA256:[\w+/]{43}$/);
  });
});

test('whatever a tag holds, the key stays in its folder', () => {
  holds(textOf('.', '/', '\\', 'a', ':', '\0', '{team}', '$&'), (team) => {
    const { files, problems } = chooseFiles(['/keys/{team}/id', '/keys/.{team}/id'], { team });
    expect(files.length + problems.length).toBe(2);
    for (const file of files) expect(dirname(dirname(normalize(file)))).toBe('/keys');
  });
});

test('a damaged key is refused without being quoted, or still reads as a key', () => {
  const text = generateKeyPairSync('ed25519').privateKey.export({ type: 'pkcs8', format: 'pem' });
  const label = fc.constantFrom('PRIVATE KEY', 'OPENSSH PRIVATE KEY', 'RSA PRIVATE KEY');
  holds(label, fc.nat(text.length), fc.nat(20), fc.string(), (name, at, cut, junk) => {
    const damaged = (text.slice(0, at) + junk + text.slice(at + cut)).replaceAll('PRIVATE KEY', name);
    let outcome;
    try {
      outcome = parsePrivateKey(damaged).type;
    } catch (error) {
      outcome = error instanceof KeyProblem ? error.message : error;
    }
    expect(outcome).toMatch(/^(ssh-ed25519|is not a whole private key [\w ,;#]+|is of a type [\w ,;]+)$/);
  });
});
