import { z } from 'zod';
import { didYouMean } from '../config/suggest.ts';
import { uniqueBy } from '../model/collections.ts';
import { duration } from '../model/duration.ts';
import { messageOf, UsageError } from '../model/errors.ts';
import { printable } from '../model/text.ts';
import { totalsOf } from '../report/money.ts';
import type { Reply } from '../report/reply.ts';
import { doctorCommand } from './doctor.ts';
import { holdCommand, pauseCommand, releaseCommand, resumeCommand } from './holds.ts';
import type { Answer, CommandContext } from './installation.ts';
import { reapCommand } from './reap.ts';
import { repinCommand } from './repin.ts';
import { scanCommand } from './scan.ts';
import { explainCommand, historyCommand, statusCommand } from './status.ts';
import { sweepCommand } from './sweep.ts';
import { waitReadyCommand } from './wait-ready.ts';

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

const COMMANDS: { [Name in CommandName]: (context: CommandContext, args: Arguments[Name]) => Promise<Answer> } = {
  sweep: sweepCommand,
  scan: scanCommand,
  status: statusCommand,
  explain: explainCommand,
  history: historyCommand,
  hold: holdCommand,
  release: releaseCommand,
  pause: pauseCommand,
  resume: resumeCommand,
  reap: reapCommand,
  repin: repinCommand,
  doctor: doctorCommand,
  'wait-ready': waitReadyCommand,
};

/** Rejects only with a `UsageError`, and then nothing was touched. Any other failure is among the reply's `errors`. */
export async function runCommand<Name extends CommandName>(
  context: CommandContext,
  request: Request<Name>,
): Promise<Reply> {
  const { command, args } = request;
  try {
    const { errors = [], targets = [], ...answer } = await COMMANDS[command](context, args);
    const distinct = uniqueBy(errors, ({ scope, message }) => `${scope} ${message}`);
    const money = targets.length > 0 ? { money: totalsOf(targets) } : {};
    return {
      command,
      targets,
      errors: distinct.map(({ scope, message }) => ({ scope, message })),
      ...answer,
      ...money,
    };
  } catch (error) {
    if (error instanceof UsageError) throw error;
    return failedReply(command, error);
  }
}

export function failedReply(command: string, error: unknown): Reply {
  return { command, targets: [], errors: [{ scope: '', message: messageOf(error) }] };
}
