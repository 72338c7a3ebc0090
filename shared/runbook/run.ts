import { uniqueBy } from '../model/collections.ts';
import { messageOf, UsageError } from '../model/errors.ts';
import { totalsOf } from '../report/money.ts';
import type { Reply } from '../report/reply.ts';
import { doctorCommand } from './doctor.ts';
import type { Answer, CommandContext } from './installation.ts';
import { reapCommand } from './reap.ts';
import { repinCommand } from './repin.ts';
import { holdCommand, pauseCommand, releaseCommand, resumeCommand } from './reprieves.ts';
import type { Arguments, CommandName, Request } from './request.ts';
import { scanCommand } from './scan.ts';
import { explainCommand, historyCommand, statusCommand } from './status.ts';
import { sweepCommand } from './sweep.ts';
import { waitReadyCommand } from './wait-ready.ts';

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
