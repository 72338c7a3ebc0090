import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { z } from 'zod';
import { configJsonSchema } from '../../shared/config/schema.ts';
import { providerDefinitions } from '../../shared/providers/registry.ts';
import { configPage } from './reference/config.ts';
import { referencePages } from './reference/pages.ts';

test('docs/reference is as "npm run docs" writes it', () => {
  const folder = new URL('../../docs/reference/', import.meta.url);
  const written = readdirSync(folder).map((name) => [name, readFileSync(new URL(name, folder), 'utf8')]);
  expect(Object.fromEntries(written)).toEqual(referencePages());
});

test('a key with no description fails the reference', () => {
  const bare = { key: 'bare', schema: z.strictObject({ size: z.number() }) };
  expect(() => configPage([bare])).toThrow('size needs a .describe()');
});

test("the JSON Schema shows a duration's default as a user would write it", () => {
  const { policy, ssh } = configJsonSchema(providerDefinitions).properties;
  expect([policy.properties.idleAfter.default, ssh.properties.timeout.default]).toEqual(['1h', '10s']);
});

test.each([{ intervall: '5m' }, { interval: 5 }, { policy: { onIdle: 'halt' } }])(
  'the JSON Schema refuses %j',
  (mistake) => {
    const published = z.fromJSONSchema(JSON.parse(JSON.stringify(configJsonSchema(providerDefinitions))));
    const accepts = (more) => published.safeParse({ scopes: [{ name: 'a', hosts: { list: ['a'] } }], ...more }).success;
    expect([accepts({}), accepts(mistake)]).toEqual([true, false]);
  },
);
