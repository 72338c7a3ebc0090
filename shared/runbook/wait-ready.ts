import { CALL_TIME } from '../engine/engine.ts';
import type { Deadline } from '../model/deadline.ts';
import { messageOf, UsageError } from '../model/errors.ts';
import type { Readiness, Scope } from '../model/provider.ts';
import { type Duration, formatDuration, SECOND } from '../model/time.ts';
import type { Answer, CommandContext } from './installation.ts';

const POLL = SECOND / 2;

/** A pod that does not exist yet is waited for too, since a launch may be about to create it. */
export async function waitReadyCommand(
  context: CommandContext,
  args: { target: string; timeout: Duration },
): Promise<Answer> {
  const { installation, deadline } = context;
  const scopes = (await installation.engine()).scopes.filter(({ provider }) => provider.readiness !== undefined);
  if (scopes.length === 0) throw new UsageError('wait-ready needs a kubernetes scope, and the config has none.');
  const wait = deadline.leaving(CALL_TIME).atMost(args.timeout);
  const allowed = formatDuration(Math.ceil(wait.remaining / SECOND) * SECOND);
  for (;;) {
    const isLastTry = wait.expired;
    const answers = await Promise.all(scopes.map((scope) => ask(scope, args.target, deadline.atMost(CALL_TIME))));
    const found = answers.find(({ readiness }) => readiness);
    if (found?.readiness?.ready)
      return { message: `${args.target} is ready. ${found.readiness.reasons.join('; ')}`.trim() };
    const failures = answers.flatMap(({ scope, error }) => (error === undefined ? [] : [{ scope, message: error }]));
    if (found?.readiness && (found.readiness.final || isLastTry)) {
      const state = found.readiness.final ? 'will not become ready' : `is not ready after ${allowed}`;
      return {
        errors: [{ scope: found.scope, message: `${args.target} ${state}: ${found.readiness.reasons.join('; ')}` }],
      };
    }
    if (isLastTry) {
      const missing = {
        scope: '',
        message: `no pod called ${args.target} appeared in the scopes' namespaces within ${allowed}`,
      };
      return { errors: failures.length > 0 ? failures : [missing] };
    }
    await wait.sleep(POLL);
  }
}

async function ask(
  scope: Scope,
  name: string,
  deadline: Deadline,
): Promise<{ scope: string; readiness?: Readiness; error?: string }> {
  try {
    return { scope: scope.name, readiness: await scope.provider.readiness?.(name, deadline) };
  } catch (error) {
    if (error instanceof UsageError) throw error;
    return { scope: scope.name, error: messageOf(error) };
  }
}
