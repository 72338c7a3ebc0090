// The pages of docs/reference, from the schemas, commands and lists that the product runs on.
import { z } from 'zod';
import { createProgram } from '../../../shared/cli/main.ts';
import { alertEventSchema, EVENT_SOURCE } from '../../../shared/alerts/event.ts';
import { inputJsonSchema, shapeOf } from '../../../shared/config/shape.ts';
import { CLOUDS } from '../../../shared/machines/clouds.ts';
import * as background from '../../../shared/machines/processes/background.ts';
import { WITNESSES } from '../../../shared/machines/witnesses/registry.ts';
import { BLOCK_CODES } from '../../../shared/model/target.ts';
import { providerDefinitions } from '../../../shared/providers/registry.ts';
import { replySchema } from '../../../shared/report/reply.ts';
import { commands as payloads, READ_ONLY } from '../../../shared/runbook/run.ts';
import { LIMITS } from '../../limits/stated.ts';
import { configPage } from './config.ts';
import { code, codes, fieldsOf, paragraphs, table } from './markdown.ts';
import { permissionsPage } from './permissions.ts';

function commandsPage() {
  const program = createProgram(undefined, () => {});
  const help = program.createHelp();
  const flags = ({ options }) =>
    options.length > 0 &&
    table(
      ['flag', 'meaning'],
      options.map(({ flags, description, mandatory, defaultValue }) => [
        code(flags),
        `${description}${mandatory ? ' (required)' : ''}${defaultValue ? ` (default ${code(defaultValue)})` : ''}`,
      ]),
    );
  const sentence = (text) => text.replace(/^./, (first) => first.toUpperCase()).replace(/\.?$/, '.');
  const payloadRows = Object.entries(payloads).map(([name, schema]) => {
    const fields = fieldsOf(shapeOf(inputJsonSchema(schema)));
    const named = (isRequired) => codes(fields.flatMap(({ path, required }) => (required === isRequired ? path : [])));
    return [code(name), named(true), named(false), READ_ONLY.has(name) ? 'no' : 'yes'];
  });
  return paragraphs(
    '# Commands',
    'A target is given by its id, name or alias, or by those of a group, in any letter case. Every command takes these flags:',
    flags(program),
    'On a terminal, tables fit the window and nothing is cut. In a pipe, each row is one line. Control characters in names and tags become spaces. `EST/H` is the estimated price of an hour.',
    program.commands.map((command) => [
      `## ${code(help.subcommandTerm(command).replace(' [options]', ''))}`,
      sentence(command.description()),
      flags(command),
    ]),
    '## Invoke payloads',
    'The `runbook` function takes these as JSON, such as `{"command": "pause", "for": "2h"}`, and gives a [reply](replies.md). A payload that it refuses also gets `"usageError": true`. The caller needs `lambda:InvokeFunction` on it. While a reply has `next`, give that as `cursor`; the CLI does so itself.',
    table(['command', 'required', 'optional', 'writes'], payloadRows),
  );
}

const fieldTable = (schema) =>
  table(
    ['field', 'value', 'always there', 'meaning'],
    fieldsOf(shapeOf(z.toJSONSchema(schema)), '[]').map(({ path, value, required, meaning }) => [
      code(path),
      value,
      required ? 'yes' : '',
      meaning,
    ]),
  );

const LISTS = {
  AGENTS: 'Agents, which are background with their short commands',
  RUNNERS: 'What runs jobs for others, and never makes those background',
  WRAPPERS: 'Wrappers, which go by what they run',
  VIEWERS: 'Viewers',
  CONTAINER_CLIENTS: 'Viewers, as long as a container runs on the same machine',
  REPORTS: 'What `watch` may run and still be a viewer',
  NEVER_BACKGROUND: 'Work, even as a packaged service',
};

const backgroundPage = () =>
  paragraphs(
    '# Known programs',
    'An entry is a name, a path, a program with its arguments, or a systemd unit. `*` matches anything. `policy.background` adds to the agents.',
    Object.entries(LISTS).map(([list, title]) => [
      `## ${title}`,
      table(
        ['family', 'programs'],
        Object.entries(background[list]).map(([family, names]) => [
          family,
          codes(Array.isArray(names) ? names : names.split(' ')),
        ]),
      ),
    ]),
    '## Ports on which a connection is always a client',
    table(['port', 'server'], Object.entries(background.SERVER_PORTS)),
    `Connections to ports ${background.AGENT_PORTS.join(', ')} only log in or collect metrics.`,
  );

export function referencePages() {
  const pages = {
    'config.md': configPage(providerDefinitions),
    'commands.md': commandsPage(),
    'replies.md': paragraphs(
      '# JSON replies',
      'What `--json` prints, and the `runbook` function answers. Times are ISO 8601 in UTC.',
      fieldTable(replySchema),
    ),
    'events.md': paragraphs(
      '# Alert events',
      `On EventBridge this is \`detail\`, \`source\` is ${code(EVENT_SOURCE)} and \`detail-type\` is the kind. In a JSON webhook and the log it is \`event\`.`,
      'Alerts of one kind, scope and cause that a process raises within half a second become one. The bus and a JSON webhook get every target, in several events if need be.',
      fieldTable(alertEventSchema),
    ),
    'blocks.md': paragraphs(
      '# Block codes',
      'Why an action that is due does not happen. `lastcall explain TARGET` gives each with its fix.',
      table(
        ['code', 'meaning'],
        Object.entries(BLOCK_CODES).map(([name, meaning]) => [code(name), meaning]),
      ),
      '## Clouds that bill when off',
      table(
        ['cloud', 'a `stopCommand` that ends the bill'],
        Object.values(CLOUDS).map(([name, example]) => [name, code(example)]),
      ),
    ),
    'permissions.md': permissionsPage(),
    'limits.md': paragraphs(
      '# Limits',
      'A limit on your own files stops the command before it touches anything. One on what a server sends costs only that target, scope or event, and never makes a target look idle. The number of instances, pods and workers has none.',
      Object.entries(LIMITS).map(([title, rows]) => [
        `## ${title}`,
        table(
          ['what', 'limit', 'past it'],
          rows.map(([what, limit, past = 'exit status 2']) => [what, limit, past]),
        ),
      ]),
    ),
    'witnesses.md': paragraphs(
      '# Applications as witnesses',
      'The probe [asks these](../how-it-decides.md#asking-applications) whether they are in use.',
      table(
        ['application', 'how it is asked, and what counts as use'],
        WITNESSES.map(({ name, about }) => [name, about]),
      ),
    ),
    'background.md': backgroundPage(),
  };
  const notice = '<!-- Generated by `npm run docs`. To change it, change the code that it describes. -->';
  return Object.fromEntries(Object.entries(pages).map(([name, text]) => [name, `${notice}\n\n${text}\n`]));
}
