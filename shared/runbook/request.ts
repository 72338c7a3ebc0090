import { z } from 'zod';
import { didYouMean } from '../config/suggest.ts';
import { duration } from '../model/duration.ts';
import { UsageError } from '../model/errors.ts';
import { printable } from '../model/text.ts';

export const LONGEST_ARGUMENT = 1000;

const words = z.string().trim().min(1).max(LONGEST_ARGUMENT);
const target = words;
const signature = { by: words.optional(), reason: words.optional() };
const page = { limit: z.coerce.number().int().min(1).optional(), cursor: z.string().optional() };
const scope = words.optional();

export const commands = {
  sweep: z.strictObject({}),
  scan: z.strictObject({ scope, ...page }),
  status: z.strictObject({ scope, timelines: z.boolean().optional(), ...page }),
  explain: z.strictObject({ target }),
  history: z.strictObject({ target: target.optional(), since: duration.optional(), ...page }),
  hold: z.strictObject({ target, for: duration, ...signature }),
  release: z.strictObject({ target, ...signature }),
  pause: z.strictObject({ for: duration.optional(), ...signature }),
  resume: z.strictObject(signature),
  reap: z.strictObject({
    target,
    force: z.boolean().default(false),
    action: z.enum(['stop', 'terminate']).optional(),
    by: signature.by,
  }),
  repin: z.strictObject({ target, by: signature.by }),
  doctor: z.strictObject({ scope, sendTest: z.boolean().optional() }),
  'wait-ready': z.strictObject({ target, timeout: duration.prefault('5m') }),
};

export type CommandName = keyof typeof commands;
export type Arguments = { [Name in CommandName]: z.output<(typeof commands)[Name]> };
export type Request<Name extends CommandName = CommandName> = {
  [Each in Name]: { command: Each; args: Arguments[Each] };
}[Name];

const schemas: { [Name in CommandName]: z.ZodType<Arguments[Name]> } = commands;
const isCommand = (name: string): name is CommandName => Object.hasOwn(commands, name);

/** Commands that write nothing. */
export const READ_ONLY: ReadonlySet<string> = new Set(['scan', 'status', 'explain', 'history', 'wait-ready', 'doctor']);

/** The CLI and a manual invoke both send this shape: `{"command": "pause", "for": "2h"}`. */
export function parseRequest(payload: unknown): Request {
  const names = Object.keys(commands);
  const envelope = z.looseObject({ command: z.string() }).safeParse(payload);
  if (!envelope.success) {
    throw new UsageError(`The payload must be a JSON object with a "command": one of ${names.join(', ')}.`);
  }
  const { command, ...args } = envelope.data;
  if (!isCommand(command)) {
    throw new UsageError(
      `${shown(command)} is not a command.${didYouMean(command, names)} There are: ${names.join(', ')}.`,
    );
  }
  return parseArguments(command, args);
}

function parseArguments<Name extends CommandName>(command: Name, args: Record<string, unknown>): Request<Name> {
  const parsed = schemas[command].safeParse(args);
  if (parsed.success) return { command, args: parsed.data };
  const problems = parsed.error.issues.map((issue) => {
    if (issue.code === 'unrecognized_keys') {
      const known = Object.keys(commands[command].shape);
      return issue.keys.map((key) => `${shown(key)} is not an argument.${didYouMean(key, known)}`).join(' ');
    }
    const key = String(issue.path[0]);
    if (args[key] === undefined) return `"${key}" is missing.`;
    const value = `"${key}" is ${shown(args[key])}`;
    return issue.code === 'custom' ? `${value}, which ${issue.message}` : `${value}. ${issue.message}.`;
  });
  throw new UsageError(`${command}: ${problems.join(' ')}`);
}

function shown(value: unknown): string {
  return printable(JSON.stringify(value)).slice(0, 100);
}
