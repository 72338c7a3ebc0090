import { CALL_TIME } from '../engine/engine.ts';
import type { Deadline } from '../model/deadline.ts';
import { messageOf, UsageError } from '../model/errors.ts';
import type { Scope } from '../model/provider.ts';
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
    const { scope = '', readiness } = answers.find((answer) => answer.readiness) ?? {};
    const why = readiness?.reasons.join('; ') ?? '';
    if (readiness?.ready) return { message: `${args.target} is ready. ${why}`.trim() };
    if (readiness && (readiness.final || isLastTry)) {
      const state = readiness.final ? 'will not become ready' : `is not ready after ${allowed}`;
      return { errors: [{ scope, message: `${args.target} ${state}: ${why}` }] };
    }
    if (isLastTry) {
      const failures = answers.flatMap(({ failure }) => failure ?? []);
      const message = `no pod called ${args.target} appeared in the scopes' namespaces within ${allowed}`;
      return { errors: failures.length > 0 ? failures : [{ scope, message }] };
    }
    await wait.sleep(POLL);
  }
}

async function ask({ name: scope, provider }: Scope, pod: string, deadline: Deadline) {
  try {
    return { scope, readiness: await provider.readiness?.(pod, deadline) };
  } catch (error) {
    if (error instanceof UsageError) throw error;
    return { failure: { scope, message: messageOf(error) } };
  }
}
