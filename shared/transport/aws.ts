import { Readable } from 'node:stream';
import type { fromTemporaryCredentials } from '@aws-sdk/credential-providers';
import { entryIn } from '../model/collections.ts';
import type { Deadline } from '../model/deadline.ts';
import { SECOND } from '../model/time.ts';
import { readBytes, TooLarge } from './read-limited.ts';
import { retrying } from './repeating.ts';

const LONGEST_CALL = 20 * SECOND;
/** The largest that AWS sends is a batch of DynamoDB rows: 16 MB, and a third more in base64. */
export const LARGEST_AWS_REPLY = 32 * 1024 * 1024;

// The SDK's notice about Node 20 would land in the middle of the CLI's output.
process.env['AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED'] ??= 'true';

/** The SDK has no timeout of its own, and its signal covers neither the credential chain nor the pause between retries. */
export async function awsCall<T>(
  what: string,
  deadline: Deadline,
  send: (options: { abortSignal: AbortSignal }) => Promise<T>,
): Promise<T> {
  // Not the deadline's own signal, whose timer would outlive every call that succeeds.
  const call = new AbortController();
  try {
    return await deadline.atMost(LONGEST_CALL).run(what, () => send({ abortSignal: call.signal }));
  } catch (error) {
    call.abort(error);
    throw error instanceof TooLarge
      ? new Error(`the reply to ${what} was not read: ${error.message}. ${NOT_AWS}`)
      : error;
  }
}

export interface SdkCommand<Output> {
  resolveMiddleware(...given: never[]): (call: never) => Promise<{ output: Output }>;
}

export function awsSend<Output>(what: string, deadline: Deadline, client: SdkClient, command: SdkCommand<Output>) {
  return awsCall(what, deadline, (options) => client.send(command as never, options) as Promise<Output>);
}

/** For a new client, which is made for this one call. */
export const awsSendOnce: typeof awsSend = (what, deadline, client, command) =>
  awsSend(what, deadline, withReplyLimit(client), command).finally(() => client.destroy());

/** Entries of a batch are refused with a 200, so the SDK does not send them again. */
export class EntriesRefused extends Error {}

export const resending = (attempts: number, deadline: Deadline, send: () => Promise<void>) =>
  retrying(deadline, send, (error, tries) =>
    error instanceof EntriesRefused && tries < attempts ? (tries * SECOND) / 5 : undefined,
  );

const NOT_AWS = 'Check AWS_ENDPOINT_URL and any proxy.';

function readWithinLimit<Call, Reply extends { response: unknown }>(next: (call: Call) => Promise<Reply>) {
  return async (call: Call) => {
    const reply = await next(call);
    const response = reply.response as { body?: unknown };
    if (response.body instanceof Readable) response.body = await readBytes(response.body, LARGEST_AWS_REPLY);
    return reply;
  };
}

const BEFORE_PARSING = { step: 'deserialize', priority: 'low' } as const;

interface SdkClient {
  middlewareStack: { add(middleware: typeof readWithinLimit, options: typeof BEFORE_PARSING): void };
  send(command: never, options: { abortSignal: AbortSignal }): Promise<unknown>;
  destroy(): void;
}

/** The SDK would hold a reply of any size in memory. */
export function withReplyLimit<Client extends SdkClient>(client: Client): Client {
  client.middlewareStack.add(readWithinLimit, BEFORE_PARSING);
  return client;
}

/** The SDK puts the service's error code in `name`. */
export function awsErrorCode(error: unknown): string | undefined {
  return typeof error === 'object' && error !== null && 'name' in error ? String(error.name) : undefined;
}

/** For `catch`: passes over the error with this code. */
export const unless = (code: string) => (error: unknown) => {
  if (awsErrorCode(error) !== code) throw error;
  return undefined;
};

/** Absent for a plain name, which lies in the client's own region. */
export function regionOfArn(nameOrArn: string): string | undefined {
  return /^arn:[^:]+:[^:]+:([^:]+):/.exec(nameOrArn)?.[1];
}

export interface AwsRole {
  roleArn?: string;
  externalId?: string;
}

type AwsCredentials = ReturnType<typeof fromTemporaryCredentials>;

/**
 * The `credentials` of an SDK client: the assumed role's, or with no role `undefined`, which is the SDK's own chain.
 * Makes no call. Each client assumes the role at its first use, in its own region, and again before that runs out.
 *
 * @example new EC2Client({ region, credentials: credentialsFor(config) });
 */
export function credentialsFor({ roleArn, externalId }: AwsRole): AwsCredentials | undefined {
  if (roleArn === undefined) return undefined;
  const params = { RoleArn: roleArn, RoleSessionName: 'lastcall', ExternalId: externalId };
  return async (caller) => {
    const { fromTemporaryCredentials } = await import('@aws-sdk/credential-providers');
    return fromTemporaryCredentials({ params })(caller);
  };
}

/** A client for each region, made at its first use. They stay usable after `close`. */
export function regionalClients<Client extends SdkClient>(
  Client: new (settings: { region: string; credentials?: AwsCredentials }) => Client,
  role: AwsRole,
) {
  const clients = new Map<string, Client>();
  return {
    in: (region: string) =>
      entryIn(clients, region, () => withReplyLimit(new Client({ region, credentials: credentialsFor(role) }))),
    close(): void {
      for (const client of clients.values()) client.destroy();
      clients.clear();
    },
  };
}

/** A statement of an IAM policy. */
export const allow = <Resource>(
  Action: string[],
  Resource: Resource,
  Condition?: Record<string, Record<string, string | string[]>>,
) => ({ Effect: 'Allow' as const, Action, Resource, ...(Condition && { Condition }) });
