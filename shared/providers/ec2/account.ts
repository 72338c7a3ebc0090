import * as sdk from '@aws-sdk/client-ec2';
import { z } from 'zod';
import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import { printable } from '../../model/text.ts';
import {
  awsErrorCode,
  type AwsRole,
  awsSend,
  awsSendOnce,
  credentialsFor,
  regionalClients,
} from '../../transport/aws.ts';
import { explain as explainFault } from '../vm/vm.ts';
import { type Ec2Config, roleAccountOf } from './schema.ts';

/** Named one by one, so that a bundle holds no other. */
const COMMANDS = {
  DescribeFleets: sdk.DescribeFleetsCommand,
  DescribeInstanceAttribute: sdk.DescribeInstanceAttributeCommand,
  DescribeInstances: sdk.DescribeInstancesCommand,
  DescribeInstanceStatus: sdk.DescribeInstanceStatusCommand,
  DescribeInstanceTypes: sdk.DescribeInstanceTypesCommand,
  DescribeSpotFleetRequests: sdk.DescribeSpotFleetRequestsCommand,
  DescribeSpotInstanceRequests: sdk.DescribeSpotInstanceRequestsCommand,
  DescribeSpotPriceHistory: sdk.DescribeSpotPriceHistoryCommand,
  DescribeVolumes: sdk.DescribeVolumesCommand,
  StartInstances: sdk.StartInstancesCommand,
  StopInstances: sdk.StopInstancesCommand,
  TerminateInstances: sdk.TerminateInstancesCommand,
};

export type Call = keyof typeof COMMANDS;
export type Input<Name extends Call> = InstanceType<(typeof COMMANDS)[Name]>['input'];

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
  [
    /^Insufficient\w*Capacity$/,
    'AWS has no machine of this type free in its zone. It stays stopped, with its disks: try later, or change its type.',
  ],
  [/^(Vcpu|Instance)LimitExceeded$/, "The account's quota is used up. Stop another instance, or ask AWS to raise it."],
  [/^(RequestLimitExceeded|Throttling)/, 'AWS is throttling this account. If that lasts, lengthen the interval.'],
];

export function fault(error: unknown): { message: string; fix?: string } {
  const code = awsErrorCode(error) ?? 'Error';
  const said = printable(messageOf(error)).replace(/ ?Encoded authorization failure message.*/, '');
  const ours = ['Error', 'DeadlineExceeded'].includes(code);
  const message = `${ours ? '' : `${code}: `}${said.replace(/\.$/, '')}.`;
  return { message, fix: FIXES.find(([codes]) => codes.test(code))?.[1] };
}

export const explain = (error: unknown): string => explainFault({ fault }, error);

const identitySchema = z.object({ Account: z.string(), Arn: z.string() });

export async function callerIdentity(role: AwsRole, region: string, deadline: Deadline) {
  const { STSClient, GetCallerIdentityCommand } = await import('@aws-sdk/client-sts');
  const sts = new STSClient({ region, credentials: credentialsFor(role) });
  return identitySchema.parse(
    await awsSendOnce('sts:GetCallerIdentity', deadline, sts, new GetCallerIdentityCommand()),
  );
}

/** Is shown a reply's bytes, before the SDK reads them. */
export type Peek = (body: Buffer) => Promise<void>;

function showing(peek: Peek) {
  return <Sent, Reply extends { response: unknown }>(next: (sent: Sent) => Promise<Reply>) =>
    async (sent: Sent) => {
      const reply = await next(sent);
      await peek((reply.response as { body: Buffer }).body);
      return reply;
    };
}

/** The account that one scope looks at. */
export class Account {
  readonly #config: Ec2Config;
  readonly #clients;
  #homeId: string | undefined;

  constructor(config: Ec2Config) {
    this.#config = config;
    this.#clients = regionalClients(sdk.EC2Client, config);
  }

  /** The reply is outside data, for the caller to parse. */
  async call<Name extends Call>(region: string, name: Name, input: Input<Name>, deadline: Deadline, peek?: Peek) {
    // The compiler cannot tie a name to its command, so any one stands for them all.
    const command = new (COMMANDS[name] as typeof sdk.DescribeInstancesCommand)(input);
    if (peek) command.middlewareStack.add(showing(peek), { step: 'deserialize' });
    const reply = await awsSend(`ec2:${name}`, deadline, this.#clients.in(region), command);
    return reply as unknown as Record<string, unknown>;
  }

  async id(region: string, deadline: Deadline): Promise<string> {
    return roleAccountOf(this.#config) ?? this.homeId(region, deadline);
  }

  /** Whether it is the account of lastcall's own credentials. */
  async isHome(region: string, deadline: Deadline): Promise<boolean> {
    const assumed = roleAccountOf(this.#config);
    return assumed === undefined || assumed === (await this.homeId(region, deadline));
  }

  async homeId(region: string, deadline: Deadline): Promise<string> {
    return (this.#homeId ??= (await callerIdentity({}, region, deadline)).Account);
  }

  /** It stays usable. */
  close(): void {
    this.#clients.close();
    this.#homeId = undefined;
  }
}
