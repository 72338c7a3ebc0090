// Finds the examples on every page by itself, and holds each to the real parser or to real output.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect } from '@jest/globals';
import { parse as parseShell } from 'shell-quote';
import { parse as parseYaml, parseAllDocuments } from 'yaml';
import { z } from 'zod';
import { alertEventSchema, EVENT_SOURCE, toEvent } from '../../shared/alerts/event.ts';
import { messageLines } from '../../shared/alerts/message.ts';
import { createProgram } from '../../shared/cli/main.ts';
import { parseConfig } from '../../shared/config/load.ts';
import { configJsonSchema } from '../../shared/config/schema.ts';
import { readHostsFile } from '../../shared/providers/hosts/file.ts';
import { providerDefinitions } from '../../shared/providers/registry.ts';
import { replySchema } from '../../shared/report/reply.ts';
import { renderReply } from '../../shared/report/terminal.ts';
import { parseRequest } from '../../shared/runbook/run.ts';
import { pricedWatchdog } from '../report/priced-fleet.ts';
import { scratchFolder } from '../rig/scratch.ts';
import { read, testAll, written } from './pages.ts';

const onTheWire = (value) => JSON.parse(JSON.stringify(value));

/** Every object within a JSON value, itself included. */
const objectsIn = (value) =>
  value && typeof value === 'object' ? [value, ...Object.values(value).flatMap(objectsIn)] : [];
const shapesIn = (schema) => objectsIn(schema).flatMap(({ properties }) => properties ?? []);
const keysIn = (value) => objectsIn(value).flatMap((each) => (Array.isArray(each) ? [] : Object.keys(each)));

describe('config', () => {
  const schema = onTheWire(configJsonSchema(providerDefinitions));
  const SCOPE = { name: 'lab', hosts: { list: ['gpu1'] } };
  /** The first keys of other programs' files. */
  const FOREIGN = ['apiVersion', 'spec', 'aws', 'initialization_commands'];
  const published = z.fromJSONSchema(schema);

  function load(config) {
    parseConfig(JSON.stringify(config), 'lastcall.yml', providerDefinitions);
    published.parse(config);
  }

  async function loadHosts(text) {
    const file = join(scratchFolder(), 'hosts');
    writeFileSync(file, text);
    const { entries, refused } = await readHostsFile(file);
    expect([entries.length > 0, refused]).toEqual([true, []]);
  }

  testAll('a YAML block is a config, a part of one, or a hosts file', written('yaml'), async ({ text }) => {
    const [document] = parseAllDocuments(text);
    expect(document.errors).toEqual([]);
    const value = document.toJS();
    const keys = Object.keys(value);
    const isOneOf = (names) => keys.some((key) => names.includes(key));
    if (FOREIGN.includes(keys[0])) return;
    if (Array.isArray(value)) load({ scopes: value });
    else if (isOneOf(Object.keys(schema.properties))) load({ scopes: [SCOPE], ...value });
    else if (isOneOf(providerDefinitions.map(({ key }) => key))) load({ scopes: [{ name: 'lab', ...value }] });
    else if (keys.every((key) => key in schema.properties.policy.properties)) load({ scopes: [SCOPE], policy: value });
    else await loadHosts(text);
  });

  testAll('a config error is the real one', written('text', /^lastcall\.yml:\d+: /), ({ text }) => {
    const [, key, value] = /policy\.(\w+) is "(.*?)"/.exec(text);
    const config = `policy:\n  ${key}: ${value}\nscopes: [${JSON.stringify(SCOPE)}]`;
    expect(() => parseConfig(config, 'lastcall.yml', providerDefinitions)).toThrow(text.trim());
  });

  // A `ProxyCommand` belongs in the owner's own ssh config, which is no hosts file.
  const hostFiles = [
    ...written('ini', /ansible_/),
    ...written(' text', /^(Host (?![^]*ProxyCommand)|# one \[user@\]host)/),
  ];
  testAll('a hosts file in another format loads', hostFiles, ({ text }) => loadHosts(text));

  const meanings = (key) => shapesIn(schema).flatMap((shape) => shape[key.split('.').at(-1)] ?? []);
  // Those that only list an object's keys, or that stand for a value in capitals, are no examples.
  const settings = written('inline', /^[\w.]+: (?![A-Z]+$|\{[^:]*\}$)/).filter(
    ({ text }) => meanings(text.split(':')[0]).length > 0,
  );
  testAll('a setting in a sentence has a value that its key takes', settings, ({ text }) => {
    const [[key, value]] = Object.entries(parseYaml(text));
    const takes = (meaning) => z.fromJSONSchema({ ...meaning, $defs: schema.$defs }).safeParse(value).success;
    expect([text, meanings(key).some(takes)]).toEqual([text, true]);
  });
});

describe('commands', () => {
  /** Each simple command of a script, as its words. */
  const commandsIn = (script) =>
    script
      .replaceAll('\\\n', ' ')
      .split('\n')
      .flatMap((line) =>
        parseShell(line, (name) => name).reduce(
          (commands, token) => {
            if (typeof token === 'string' || token.op === 'glob') commands.at(-1).push(token.pattern ?? token);
            else commands.push([]);
            return commands;
          },
          [[]],
        ),
      );
  const commands = written('sh inline').flatMap(({ at, language, text }) =>
    /lastcall|npm /.test(text) ? commandsIn(text).map((words) => ({ at, language, words })) : [],
  );
  const isSent = (command) => {
    try {
      return Boolean(parseRequest({ command }));
    } catch (error) {
      return !error.message.includes('is not a command');
    }
  };

  const ours = commands.filter(({ words }) => words[0] === 'lastcall' && words.length > 1);
  testAll('a lastcall command is understood', ours, ({ language, words }) => {
    const program = createProgram(undefined, () => {});
    const args = words.slice(1).map((word) => ({ COMMAND: 'scan', DURATION: '1h' })[word] ?? word);
    if (args.includes('--help') || args.includes('--version')) return;
    // A sentence may name a command without its arguments.
    if (language === 'inline' && program.commands.some((command) => command.name() === args.join(' '))) return;
    for (const command of program.commands) {
      command.action(() => {
        const [target] = command.args;
        const options = command.opts();
        for (const local of ['watch', 'html', 'csv']) delete options[local];
        if (isSent(command.name())) parseRequest({ ...options, ...(target && { target }), command: command.name() });
      });
    }
    program.parse(args, { from: 'user' });
  });

  const scripts = commands.filter(({ words }) => words[0] === 'npm' && words[1] === 'run' && words[2]);
  testAll('an npm script exists', scripts, ({ words }) => {
    expect(Object.keys(JSON.parse(read('package.json')).scripts)).toContain(words[2]);
  });

  const payloads = [
    ...written('inline', /^\{ ?"command"/),
    ...commands.flatMap(({ at, words }) =>
      words.includes('--payload') ? [{ at, text: words[words.indexOf('--payload') + 1] }] : [],
    ),
  ];
  testAll('a payload is understood', payloads, ({ text }) => parseRequest(JSON.parse(text)));
});

/** Ids, times and amounts differ from one fleet to the next. */
const withoutNumbers = (text) => text.replace(/[\w:.-]*\d[\w:.-]*/g, '#');

describe('output', () => {
  let alerts, table;
  beforeAll(async () => {
    const target = { owner: 'nlp' };
    const states = ['idle', 'quiet', 'stalled', 'refused', 'busy'];
    const instances = Object.fromEntries(states.map((state, n) => [`i-${n}abc`, { state, target, type: 'large' }]));
    const watchdog = pricedWatchdog(instances, {
      priceList: { large: 12 },
      interval: '15m',
      scopes: [{ name: 'gpu-dev' }],
    });
    await watchdog.sweep();
    const scan = await watchdog.run('scan');
    // A column that would be empty is left out.
    Object.assign(scan.targets[0], { scope: 'other', label: 'dgx1', blockedBy: ['hold'] });
    table = renderReply(scan, { width: Infinity, colour: false, now: watchdog.clock.now() });
    await watchdog.sweepFor('25h');
    alerts = watchdog.alerts();
  });

  function checkEvent(event) {
    expect(alertEventSchema.parse(event)).toEqual(event);
    const real = alerts.map(toEvent).find(({ kind, cause }) => kind === event.kind && cause === event.cause);
    expect(withoutNumbers(JSON.stringify(event))).toBe(withoutNumbers(JSON.stringify(real ?? null)));
  }

  function checkRulePattern({ source, 'detail-type': kinds = [], detail }) {
    expect(source).toEqual([EVENT_SOURCE]);
    expect(alertEventSchema.shape.kind.options).toEqual(expect.arrayContaining(kinds));
    expect(keysIn(onTheWire(alerts.map(toEvent)))).toEqual(expect.arrayContaining(keysIn(detail)));
  }

  testAll('a JSON block is a true event, rule pattern, reply or payload', written('json'), ({ text }) => {
    const value = JSON.parse(text);
    if ('summary' in (value.event ?? value)) checkEvent(value.event ?? value);
    else if (value.source?.includes('lastcall')) checkRulePattern(value);
    else if ('command' in value && 'errors' in value) expect(replySchema.parse(value)).toEqual(value);
    else if ('command' in value) parseRequest(value);
    else if (!('Statement' in value)) expect(replyFields.flat()).toEqual(expect.arrayContaining(keysIn(value)));
  });

  const replyFields = shapesIn(onTheWire(z.toJSONSchema(replySchema))).map(Object.keys);

  testAll('an alert is a real one, word for word', written('text', /^lastcall [\w ]+( \(.*\))?: /), ({ text }) => {
    const real = alerts.map((alert) => withoutNumbers(messageLines(alert).join('\n')));
    const shown = withoutNumbers(text.trim());
    expect(shown).toBe(real.find((each) => each.split('\n')[0] === shown.split('\n')[0]));
  });

  testAll('a table of targets has real columns', written('text', /^TARGET {2}/), ({ text }) => {
    const columns = (rows) => rows.split('\n')[0].split(/ {2,}/);
    expect(columns(table).filter((column) => columns(text).includes(column))).toEqual(columns(text));
  });
});
