import type { Context } from 'aws-lambda';
import { z } from 'zod';
import { startRun } from '../engine/engine.ts';
import { listSlice } from '../engine/sweep/sweep.ts';
import { Deadline } from '../model/deadline.ts';
import { UsageError } from '../model/errors.ts';
import { systemClock } from '../model/time.ts';
import type { PageResponse } from '../report/html/link-page.ts';
import type { Reply } from '../report/reply.ts';
import { visit } from '../runbook/link.ts';
import { failedReply, parseRequest, READ_ONLY, type Request, runCommand } from '../runbook/run.ts';
import { functionName, HOLD_ALIAS, HOLDERS_COMMANDS, invokeLater } from '../transport/lambda.ts';
import { createSecrets } from '../transport/secrets.ts';
import { LINK_ALIAS, MOST_SWEPT_INLINE, PAGE_ROWS } from './contract.ts';
import { type Invocation, links, log, withInvocation } from './invocation.ts';
import { pageOfTargets, withinLimit } from './paging.ts';

const named = z.object({ command: z.string().max(100) }).catch({ command: '' });

/** They outlive an invocation, so that a flood of requests does not become one of calls to SSM. */
const secrets = createSecrets();

export function answer(payload: unknown, context: Context): Promise<Reply | PageResponse> {
  if (!context.invokedFunctionArn.endsWith(`:${LINK_ALIAS}`)) return answerCommand(payload, context);
  const deadline = Deadline.after(systemClock, context.getRemainingTimeInMillis());
  return visit(payload, {
    links,
    secrets,
    log,
    deadline,
    open: (options, work) => withInvocation(context, work, options),
  });
}

/** A mistyped payload is answered, not thrown: it is no fault of the function, and must not raise its alarm. */
async function answerCommand(payload: unknown, context: Context): Promise<Reply & { usageError?: true }> {
  try {
    const request = parseRequest(payload);
    if (context.invokedFunctionArn.endsWith(`:${HOLD_ALIAS}`) && !HOLDERS_COMMANDS.includes(request.command)) {
      throw new UsageError(
        `The alias "${HOLD_ALIAS}" takes only ${HOLDERS_COMMANDS.join(', ')}. To ${request.command}, invoke the function itself.`,
      );
    }
    const readOnly = READ_ONLY.has(request.command);
    const reply = await withInvocation(context, (invocation) => run(invocation, request), { readOnly });
    log.info(`runbook: ${request.command}`, { outcome: reply.message, errors: reply.errors.length });
    return reply;
  } catch (error) {
    if (!(error instanceof UsageError)) throw error;
    return { ...failedReply(named.parse(payload).command, error), usageError: true };
  }
}

async function run(invocation: Invocation, request: Request): Promise<Reply> {
  const { command, args } = request;
  if (command === 'status' || command === 'scan') {
    return pageOfTargets(args, (page) => runCommand(invocation, { command, args: { ...args, ...page } } as Request));
  }
  if (command === 'history') {
    const limit = args.limit && Math.min(args.limit, PAGE_ROWS);
    return withinLimit(await runCommand(invocation, { command, args: { ...args, limit } }));
  }
  if (command === 'sweep' && (await isLargeFleet(invocation))) return startSweep(invocation);
  return withinLimit(await runCommand(invocation, request));
}

async function isLargeFleet({ installation, deadline }: Invocation): Promise<boolean> {
  const engine = await installation.engine();
  const slices = await Promise.all(
    engine.scopes.map((scope) => listSlice(startRun(engine, scope, deadline), undefined, MOST_SWEPT_INLINE + 1)),
  );
  return slices.flatMap(({ targets }) => targets).length > MOST_SWEPT_INLINE;
}

async function startSweep({ installation, deadline, stack }: Invocation): Promise<Reply> {
  await invokeLater({ name: functionName(stack, 'sweep') }, {}, deadline);
  const message = `There are over ${MOST_SWEPT_INLINE} targets, so the sweep has been started and its checks go through the queue. "status" shows what they find.`;
  return { command: 'sweep', targets: [], errors: [], message, store: (await installation.store()).name };
}
