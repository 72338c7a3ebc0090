import { fileURLToPath } from 'node:url';
import { injectLambdaContext } from '@aws-lambda-powertools/logger/middleware';
import middy from '@middy/core';
import type { Context } from 'aws-lambda';
import { z } from 'zod';
import { compose, type ComposeOptions } from '../../shared/compose/installation.ts';
import type { ScopeError } from '../../shared/engine/engine.ts';
import { Deadline } from '../../shared/model/deadline.ts';
import type { Queue } from '../../shared/model/job.ts';
import { systemClock } from '../../shared/model/time.ts';
import type { Installation } from '../../shared/runbook/installation.ts';
import { SqsQueue } from '../../shared/transport/sqs.ts';
import { readBundledConfig } from './bundled-config.ts';
import { CLOSING_TIME } from './limits.ts';
import { count, countSteps, log, logger, publishCounts } from './telemetry.ts';

const environment = z
  .object({ AWS_REGION: z.string(), LASTCALL_STACK: z.string(), LASTCALL_QUEUE_URL: z.url() })
  .parse(process.env);

const config = readBundledConfig(fileURLToPath(new URL('.', import.meta.url)));

export interface Invocation {
  installation: Installation;
  queue: Queue;
  deadline: Deadline;
  stack: string;
}

/** The middleware that every function has. A failure still reaches Lambda. */
export function instrumented() {
  // middy's early timeout would freeze unfinished work, to wake in the next invocation. Lambda's own ends the process.
  return middy<unknown, unknown>({ timeoutEarlyInMillis: 0 })
    .use(injectLambdaContext(logger))
    .use({ after: publishCounts, onError: publishCounts });
}

/** Lambda freezes the process on return, and a socket does not outlive that. So each invocation opens and closes its own. */
export async function within<Result>(
  context: Context,
  work: (invocation: Invocation) => Promise<Result>,
  options: Pick<ComposeOptions, 'readOnly'> = {},
): Promise<Result> {
  const { AWS_REGION: region, LASTCALL_STACK: stack, LASTCALL_QUEUE_URL: queueUrl } = environment;
  const whole = Deadline.after(systemClock, context.getRemainingTimeInMillis());
  const installation = compose(config, {
    ...options,
    log,
    onAlert: countSteps,
    command: `lastcall --stack ${stack}@${region}`,
  });
  const queue = new SqsQueue(queueUrl);
  try {
    return await work({ installation, queue, deadline: whole.leaving(CLOSING_TIME), stack });
  } finally {
    queue.close();
    await installation.close();
  }
}

/** Has work that was cut short delivered again. The engine has logged every error, and alerts on those that last. */
export function requireFinished(errors: ScopeError[]): void {
  count('ScopeErrors', errors.length);
  const unfinished = errors.filter((error) => error.unfinished);
  const [first] = unfinished;
  const more = unfinished.length > 1 ? ` (and ${unfinished.length - 1} more)` : '';
  if (first) throw new Error(`scope ${first.scope}: ${first.message}${more}`);
}
