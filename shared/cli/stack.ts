import { z } from 'zod';
import { deploySchema } from '../config/deploy.ts';
import { Deadline } from '../model/deadline.ts';
import { messageOf, UsageError } from '../model/errors.ts';
import { printable } from '../model/text.ts';
import { MINUTE, systemClock } from '../model/time.ts';
import { quoted } from '../model/values.ts';
import { totalsOf } from '../report/money.ts';
import { joinPages, type Reply, replySchema } from '../report/reply.ts';
import { coverageOf } from '../report/view.ts';
import { commonWorkOf } from '../report/work.ts';
import { awsErrorCode } from '../transport/aws.ts';
import { functionName, HOLD_ALIAS, HOLDERS_COMMANDS, invoke, isNotReady, LONGEST_WAKING } from '../transport/lambda.ts';
import type { Payload } from './invocation.ts';

/** Just past the longest that Lambda lets a function run, once it is ready. */
const LONGEST_INVOKE = LONGEST_WAKING + 16 * MINUTE;

/** A `Config` is one. */
export interface StackAddress {
  stack?: string;
  deploy: { region?: string };
}

const answerSchema = replySchema.extend({ usageError: z.boolean().optional() });

/**
 * Reads the global option `--stack NAME[@REGION]`, with which a runbook command needs no config. A stack's alerts give
 * their hold command in this form, since a target's owner seldom has the config.
 */
export function parseStackOption(text: string): StackAddress {
  const [, stack, region] = /^([a-z][a-z0-9-]{0,39})(?:@(.+))?$/i.exec(text.trim()) ?? [];
  const deploy = deploySchema.safeParse({ region });
  if (stack !== undefined && deploy.success) return { stack, deploy: deploy.data };
  throw new UsageError(`--stack is ${quoted(text)}, which names no stack. Write it as NAME or NAME@us-east-1.`);
}

/**
 * Runs a runbook command in the stack, and joins its pages. The payload is as typed: `for` is `8h`, not a number.
 * Rejects with a `UsageError` if the function refused the request, and with an `Error` if it could not be asked.
 */
export async function invokeStack(address: StackAddress, payload: Payload): Promise<Reply> {
  // As with a local store, history ends at its default length unless more is asked for.
  const wanted = Number(payload.limit ?? (payload.command === 'history' ? 0 : Infinity));
  let reply = await askOnce(address, payload);
  while (reply.next !== undefined && rowsOf(reply) < wanted) {
    const limit = wanted === Infinity ? undefined : wanted - rowsOf(reply);
    reply = joinPages(reply, await askOnce(address, { ...payload, limit, cursor: reply.next }));
  }
  // Each page sums up only itself.
  const { targets, coverage, commonWork, money } = reply;
  return {
    ...reply,
    coverage: coverage && coverageOf(reply),
    commonWork: commonWork && commonWorkOf(targets, [commonWork.listed]),
    money: money && totalsOf(targets),
  };
}

const rowsOf = ({ history, targets }: Reply) => (history ?? targets).length;

async function askOnce({ stack, deploy }: StackAddress, payload: Payload): Promise<Reply> {
  if (stack === undefined) throw new UsageError('The config names no stack. Add stack: NAME.');
  const name = functionName(stack, 'runbook');
  const deadline = Deadline.after(systemClock, LONGEST_INVOKE);
  const ask = (qualified: string) => invoke({ name: qualified, region: deploy.region }, payload, deadline);
  const askAsHolder = (error: unknown) => {
    if (awsErrorCode(error) !== 'AccessDeniedException' || !HOLDERS_COMMANDS.includes(payload.command)) throw error;
    // A stack of an earlier release has no such alias, and the denial is then what matters.
    return ask(`${name}:${HOLD_ALIAS}`).catch((later: unknown) => {
      throw awsErrorCode(later) === 'ResourceNotFoundException' ? error : later;
    });
  };
  const { answer, region } = await ask(name)
    .catch(askAsHolder)
    .catch((error: unknown) => {
      const where = deploy.region === undefined ? '' : ` in ${deploy.region}`;
      throw new Error(printable(`Stack ${stack}${where}: ${explain(error, name)}`), { cause: error });
    });
  const parsed = answerSchema.safeParse(answer, { reportInput: true });
  // A later release may have more verdicts, steps or states. Here they are only shown.
  if (parsed.error?.issues.some((issue) => issue.code !== 'invalid_value' || typeof issue.input !== 'string')) {
    throw new Error(
      `Stack ${stack}: this release cannot read what ${name} answered. Use the release that deployed it.`,
    );
  }
  const { usageError, ...reply } = parsed.data ?? (answer as z.infer<typeof answerSchema>);
  if (usageError) throw new UsageError(reply.errors.map(({ message }) => message).join('\n'));
  return { ...reply, store: reply.store && `${reply.store} of stack ${stack} in ${region}` };
}

function explain(error: unknown, name: string): string {
  const notRun = 'The command did not run, there or here.';
  if (isNotReady(error)) {
    return `Lambda has not made ${name} ready. ${notRun} "aws lambda get-function-configuration --function-name ${name}" says why.`;
  }
  switch (awsErrorCode(error)) {
    case 'ResourceNotFoundException':
      return `there is no function ${name} in this account and region. ${notRun} Check AWS_PROFILE and deploy.region, or run lastcall deploy.`;
    case 'AccessDeniedException':
      return `these credentials may not invoke ${name}. ${notRun} Allow lambda:InvokeFunction on it, or on ${name}:${HOLD_ALIAS} for only ${HOLDERS_COMMANDS.join(', ')}.`;
    case 'TooManyRequestsException':
      return `Lambda is throttling ${name}. ${notRun} Try again.`;
    case 'CredentialsProviderError':
    case 'ExpiredTokenException':
    case 'UnrecognizedClientException':
      return `there are no usable AWS credentials. ${notRun} Set AWS_PROFILE, or sign in with aws sso login.`;
    case 'FunctionFailed':
      return `${name} failed with ${messageOf(error).slice(0, 500)}. Its log is /aws/lambda/${name}.`;
    default:
      return `${name} gave no answer (${messageOf(error) || 'no connection'}). Nothing ran here; "lastcall history" shows whether it ran there.`;
  }
}
