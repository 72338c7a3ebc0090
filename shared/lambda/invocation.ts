import { fileURLToPath } from 'node:url';
import { Logger } from '@aws-lambda-powertools/logger';
import { injectLambdaContext } from '@aws-lambda-powertools/logger/middleware';
import { Metrics, MetricUnit } from '@aws-lambda-powertools/metrics';
import middy from '@middy/core';
import type { Context } from 'aws-lambda';
import { z } from 'zod';
import { compose, type ComposeOptions } from '../compose/installation.ts';
import type { ScopeError } from '../engine/engine.ts';
import type { Alert, AlertKind } from '../model/alert.ts';
import { Deadline } from '../model/deadline.ts';
import type { Queue } from '../model/job.ts';
import type { Log, LogFields } from '../model/log.ts';
import { systemClock } from '../model/time.ts';
import type { Installation } from '../runbook/installation.ts';
import { SqsQueue } from '../transport/sqs.ts';
import { CLOSING_TIME, METRIC_NAMESPACE, type MetricName, readBundledConfig } from './contract.ts';

const logger = new Logger();
const metrics = new Metrics({ namespace: METRIC_NAMESPACE });

const totals = new Map<MetricName, number>();

export function count(name: MetricName, amount = 1): void {
  totals.set(name, (totals.get(name) ?? 0) + amount);
}

/** One embedded-metrics line for the whole invocation. */
function publishCounts(): void {
  for (const [name, total] of totals) metrics.addMetric(name, MetricUnit.Count, total);
  if (totals.size > 0) metrics.publishStoredMetrics();
  totals.clear();
}

const STEP_METRICS: Partial<Record<AlertKind, MetricName>> = {
  warned: 'TargetsWarned',
  acted: 'TargetsActedOn',
  confirmed: 'TargetsConfirmed',
};

function countSteps({ kind, targets }: Alert): void {
  const metric = STEP_METRICS[kind];
  if (metric) count(metric, targets.length);
}

const write = (level: keyof Log) => (message: string, fields?: LogFields) => logger[level](message, { ...fields });

export const log: Log = { info: write('info'), warn: write('warn'), error: write('error') };

const environment = z
  .object({
    AWS_REGION: z.string(),
    LASTCALL_STACK: z.string(),
    LASTCALL_QUEUE_URL: z.url(),
    LASTCALL_LINK_URL: z.string().optional(),
  })
  .parse(process.env);

const bundled = readBundledConfig(fileURLToPath(new URL('.', import.meta.url)));
/** The function URL is known only once the stack exists. */
export const links = bundled.links && { ...bundled.links, url: bundled.links.url ?? environment.LASTCALL_LINK_URL };
const config = { ...bundled, links };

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
export async function withInvocation<Result>(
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
