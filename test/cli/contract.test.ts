// What users' scripts and configs rely on. Adding to the interface passes; removing or renaming any of this fails.
// To pin something new, add it to contract.yml.
import { readFileSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { parse } from 'yaml';
import { z } from 'zod';
import { createProgram } from '../../shared/cli/main.ts';
import { configJsonSchema } from '../../shared/config/schema.ts';
import { choicesOf, keysOf, shapeBelow, shapeOf } from '../../shared/config/shape.ts';
import { TARGET_SETTING_KEYS } from '../../shared/config/target-settings.ts';
import { BLOCK_CODES, TargetKind } from '../../shared/model/target.ts';
import { hintsOf } from '../../shared/providers/events.ts';
import { providerDefinitions } from '../../shared/providers/registry.ts';
import { renderCsv } from '../../shared/report/csv.ts';
import { replySchema } from '../../shared/report/reply.ts';
import { parseRequest } from '../../shared/runbook/run.ts';

const contract = parse(readFileSync(new URL('contract.yml', import.meta.url), 'utf8'));

/** Those of the pinned paths that a schema lacks. A path is `a.b[].c`, or `a.b=choice`; with `!` it is always there. */
function missingFrom(schema, pinned) {
  const paths = Object.entries(pinned).flatMap(([parent, keys]) =>
    keys.split(/\s+/).map((key) => (parent === '.' ? key : `${parent}${key.startsWith('=') ? '' : '.'}${key}`)),
  );
  return paths.filter((path) => {
    const [place, choice] = path.replace(/!$/, '').split('=');
    const steps = place.match(/\[\]|[^.[]+/g).map((step) => (step === '[]' ? 0 : step));
    const parent = steps.slice(0, -1).reduce(shapeBelow, shapeOf(schema));
    const last = steps.at(-1);
    if (choice) return !choicesOf(shapeBelow(parent, last)).includes(choice);
    return !keysOf(parent).includes(last) || (path.endsWith('!') && !parent[0].required?.includes(last));
  });
}

describe('the command line', () => {
  const program = createProgram(new AbortController().signal, () => {});
  const flagsOf = ({ options }) =>
    options.flatMap(({ short, long, required }) =>
      [short, long].map((flag) => flag && `${flag}${required ? '=' : ''}`),
    );

  test('keeps its global flags', () => {
    expect(flagsOf(program)).toEqual(expect.arrayContaining(contract.flags.split(' ')));
  });

  test.each(Object.entries(contract.commands))('keeps %s', (usage, flags) => {
    const [name, ...operands] = usage.split(' ');
    const command = program.commands.find((each) => each.name() === name);
    const pinned = flags?.split(' ') ?? [];
    expect(flagsOf(command)).toEqual(expect.arrayContaining(pinned));

    // Nor may it come to demand more.
    const taken = command.registeredArguments;
    expect(taken.length).toBeGreaterThanOrEqual(operands.length);
    expect(taken.filter(({ required }) => required)).toHaveLength(operands.filter((word) => word[0] !== '[').length);
    expect(pinned).toEqual(
      expect.arrayContaining(flagsOf({ options: command.options.filter((o) => o.mandatory) }).filter(Boolean)),
    );
  });
});

test.each(contract.payloads)('a manual invoke still takes %j', (payload) => {
  const { command, ...args } = payload;
  const request = parseRequest(payload);
  expect([request.command, ...Object.keys(request.args)]).toEqual(
    expect.arrayContaining([command, ...Object.keys(args)]),
  );
});

test('--json keeps its fields', () => {
  expect(missingFrom(z.toJSONSchema(replySchema), contract.reply)).toEqual([]);
});

test('the config keeps its keys and choices', () => {
  expect(missingFrom(configJsonSchema(providerDefinitions), contract.config)).toEqual([]);
});

test.each([
  ['scripts', Object.keys(JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8')).scripts)],
  ['settings', TARGET_SETTING_KEYS],
  ['blocks', Object.keys(BLOCK_CODES)],
  ['kinds', TargetKind.options],
])('the %s keep their names', (list, names) => {
  expect(names).toEqual(expect.arrayContaining(contract[list].split(' ')));
});

test('the CSV keeps its columns in their places', () => {
  const pinned = contract.columns.split(' ');
  expect(renderCsv([]).trim().split(',').slice(0, pinned.length)).toEqual(pinned);
});

test.each(contract.events)('an event from $event.source is still read', ({ event, names }) => {
  expect(hintsOf(event)).toMatchObject([names]);
});

test('a renamed key, a dropped choice and a field turned optional break the contract, and an addition does not', () => {
  const pinned = { 'rows[]': 'name! state', 'rows[].state': '=on =off' };
  const missing = (row) => missingFrom(z.toJSONSchema(z.object({ rows: z.array(z.object(row)) })), pinned);
  const row = { name: z.string(), state: z.enum(['on', 'off']) };
  expect(missing({ ...row, state: z.enum(['on', 'off', 'new']), extra: z.string() })).toEqual([]);
  expect(missing({ title: row.name, state: row.state })).toEqual(['rows[].name!']);
  expect(missing({ name: row.name.optional(), state: z.enum(['on']) })).toEqual(['rows[].name!', 'rows[].state=off']);
});
