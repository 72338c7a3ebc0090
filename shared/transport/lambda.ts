import type { Deadline } from '../model/deadline.ts';
import { MINUTE, SECOND } from '../model/time.ts';
import { awsErrorCode, awsSendOnce, withReplyLimit } from './aws.ts';
import { retrying } from './repeating.ts';

export type FunctionKind = 'sweep' | 'check' | 'events' | 'runbook';

export const functionName = (stack: string, kind: FunctionKind) => `${stack}-${kind}`;

/** Under this alias the runbook answers only these commands, none of which can end anything. */
export const HOLD_ALIAS = 'hold';
export const HOLDERS_COMMANDS = ['hold', 'wake', 'status', 'explain'];

/** With no region, the SDK finds it as usual. */
interface FunctionAddress {
  name: string;
  region?: string;
}

/** What a function threw, or Lambda's word on its timeout or crash. */
export class FunctionFailed extends Error {
  override readonly name = 'FunctionFailed';
}

/** With either of these Lambda has run nothing, and is restoring the function's network interfaces. */
export const isNotReady = (error: unknown) =>
  ['ResourceNotReadyException', 'ResourceConflictException'].includes(awsErrorCode(error) ?? '');

/** Nothing has run either. In an account with a small quota, the stack's own checks can take all of it. */
const isThrottled = (error: unknown) => awsErrorCode(error) === 'TooManyRequestsException';

export const LONGEST_WAKING = 10 * MINUTE;
const BETWEEN_TRIES = 2 * SECOND;

/** Waits for the function to be ready and then for its answer, which may take longer than any other AWS call. */
export async function invoke({ name, region }: FunctionAddress, payload: unknown, deadline: Deadline) {
  const { InvokeCommand, LambdaClient } = await import('@aws-sdk/client-lambda');
  // A retry after a lost answer would run the command a second time.
  const lambda = withReplyLimit(new LambdaClient({ region, maxAttempts: 1 }));
  try {
    const command = new InvokeCommand({ FunctionName: name, Payload: JSON.stringify(payload) });
    const reply = await retrying(
      deadline.atMost(LONGEST_WAKING),
      () => deadline.run(name, () => lambda.send(command, { abortSignal: deadline.signal })),
      (error) => (isNotReady(error) || isThrottled(error) ? BETWEEN_TRIES : undefined),
    );
    const text = new TextDecoder().decode(reply.Payload);
    // It comes with a 200.
    if (reply.FunctionError) throw new FunctionFailed(text);
    return { answer: JSON.parse(text) as unknown, region: await lambda.config.region() };
  } finally {
    lambda.destroy();
  }
}

/** Resolves once Lambda has queued the invocation. */
export async function invokeLater({ name, region }: FunctionAddress, payload: unknown, deadline: Deadline) {
  const { InvokeCommand, LambdaClient } = await import('@aws-sdk/client-lambda');
  const command = new InvokeCommand({ FunctionName: name, InvocationType: 'Event', Payload: JSON.stringify(payload) });
  await awsSendOnce('lambda:Invoke', deadline, new LambdaClient({ region }), command);
}
