import { EC2Client } from '@aws-sdk/client-ec2';
import { z } from 'zod';
import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import { printable } from '../../model/text.ts';
import { awsCall, awsErrorCode, type AwsRole, credentialsFor, withReplyLimit } from '../../transport/aws.ts';
import { type Ec2Config, roleAccountOf } from './schema.ts';

const FIXES: [RegExp, string][] = [
  [/^(ExpiredToken|RequestExpired)/, 'The AWS credentials have expired. Renew them, for example with aws sso login.'],
  [
    /^(Credentials|Token)ProviderError$/,
    'No usable AWS credentials were found. Set AWS_PROFILE, or sign in with aws sso login.',
  ],
  [
    /^(AuthFailure|InvalidClientTokenId|SignatureDoesNotMatch|OptInRequired|UnrecognizedClient)/,
    'AWS refused the credentials. Check them, and that the account has enabled the region.',
  ],
  [
    /^(UnauthorizedOperation|AccessDenied)/,
    'Allow the call in the IAM policy, or in the trust policy of an assumed role.',
  ],
  [/^(RequestLimitExceeded|Throttling)/, 'AWS is throttling this account. If that lasts, lengthen the interval.'],
];

export function fixFor(error: unknown): string | undefined {
  return FIXES.find(([codes]) => codes.test(awsErrorCode(error) ?? ''))?.[1];
}

export function whatFailed(error: unknown): string {
  const code = awsErrorCode(error) ?? 'Error';
  const message = printable(messageOf(error)).replace(/ ?Encoded authorization failure message.*/, '');
  const ours = ['Error', 'DeadlineExceeded'].includes(code);
  return `${ours ? '' : `${code}: `}${message.replace(/\.$/, '')}.`;
}

/** A failed call as a sentence or two, with its fix where one is known. */
export const explain = (error: unknown): string => [whatFailed(error), fixFor(error) ?? []].flat().join(' ');

const identitySchema = z.object({ Account: z.string(), Arn: z.string() });

export async function callerIdentity(role: AwsRole, region: string, deadline: Deadline) {
  const { STSClient, GetCallerIdentityCommand } = await import('@aws-sdk/client-sts');
  const sts = withReplyLimit(new STSClient({ region, credentials: credentialsFor(role) }));
  try {
    const command = new GetCallerIdentityCommand();
    return identitySchema.parse(await awsCall('sts:GetCallerIdentity', deadline, (send) => sts.send(command, send)));
  } finally {
    sts.destroy();
  }
}

/** The account that one scope looks at. */
export class Account {
  readonly #config: Ec2Config;
  readonly #clients = new Map<string, EC2Client>();
  #homeId: string | undefined;

  constructor(config: Ec2Config) {
    this.#config = config;
  }

  /** @example account.call(region, 'StopInstances', deadline, (ec2, options) => ec2.send(command, options)); */
  call<T>(
    region: string,
    name: string,
    deadline: Deadline,
    send: (ec2: EC2Client, options: { abortSignal: AbortSignal }) => Promise<T>,
  ): Promise<T> {
    const client =
      this.#clients.get(region) ?? withReplyLimit(new EC2Client({ region, credentials: credentialsFor(this.#config) }));
    this.#clients.set(region, client);
    return awsCall(`ec2:${name}`, deadline, (options) => send(client, options));
  }

  async id(region: string, deadline: Deadline): Promise<string> {
    return roleAccountOf(this.#config) ?? this.#homeAccount(region, deadline);
  }

  /** Whether it is the account of lastcall's own credentials. */
  async isHome(region: string, deadline: Deadline): Promise<boolean> {
    const assumed = roleAccountOf(this.#config);
    return assumed === undefined || assumed === (await this.#homeAccount(region, deadline));
  }

  async #homeAccount(region: string, deadline: Deadline): Promise<string> {
    return (this.#homeId ??= (await callerIdentity({}, region, deadline)).Account);
  }

  /** It stays usable. */
  close(): void {
    for (const client of this.#clients.values()) client.destroy();
    this.#clients.clear();
    this.#homeId = undefined;
  }
}
