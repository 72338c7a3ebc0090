import { DescribeClusterCommand, EKSClient } from '@aws-sdk/client-eks';
import { STSClient } from '@aws-sdk/client-sts';
import type { Cluster } from '@kubernetes/client-node';
import type { Deadline } from '../../model/deadline.ts';
import { MINUTE } from '../../model/time.ts';
import { type AwsRole, awsSendOnce, credentialsFor, withReplyLimit } from '../aws.ts';
import type { Login } from './login.ts';

interface EksCluster extends AwsRole {
  name: string;
  region: string;
}

/** A token lasts 15 minutes, but no longer than the credentials that signed it, which the SDK renews with 5 left. */
const TOKEN_USED_FOR = 4 * MINUTE;

/** What `aws eks get-token` prints: a presigned STS request, which the cluster sends to learn who we are. */
async function eksToken(sts: STSClient, { name, region }: EksCluster): Promise<string> {
  const hostname = `sts.${region}.amazonaws.com${region.startsWith('cn-') ? '.cn' : ''}`;
  const signer = await sts.config.signer({ name: 'sigv4', signingName: 'sts', signingRegion: region, properties: {} });
  const { query = {} } = await (signer as typeof signer & Presigner).presign(
    {
      method: 'GET',
      protocol: 'https:',
      hostname,
      path: '/',
      query: { Action: 'GetCallerIdentity', Version: '2011-06-15' },
      headers: { host: hostname, 'x-k8s-aws-id': name },
    },
    { expiresIn: 60 },
  );
  const url = `https://${hostname}/?${new URLSearchParams(query).toString()}`;
  return `k8s-aws-v1.${Buffer.from(url).toString('base64url')}`;
}

/** The SDK's signer can presign, though the client's type for it does not say so. */
interface Presigner {
  presign(request: object, options: { expiresIn: number }): Promise<{ query?: Record<string, string> }>;
}

export function eksLogin(eks: EksCluster): Login {
  const { name, region, roleArn } = eks;
  const settings = { region, credentials: credentialsFor(eks) };
  const sts = withReplyLimit(new STSClient(settings));
  let cluster: Cluster | undefined;

  async function describe(deadline: Deadline): Promise<Cluster> {
    const command = new DescribeClusterCommand({ name });
    const reply = await awsSendOnce('eks:DescribeCluster', deadline, new EKSClient(settings), command);
    const server = reply.cluster?.endpoint;
    if (!server) throw new Error(`it has no endpoint yet (status ${reply.cluster?.status ?? 'unknown'})`);
    return { name, server, caData: reply.cluster?.certificateAuthority?.data, skipTLSVerify: false };
  }

  return {
    id: ['eks', roleArn?.split(':')[4], region, name].filter(Boolean).join('/'),
    label: `EKS cluster ${name} in ${region}`,
    async credentials(deadline) {
      cluster ??= await describe(deadline);
      const token = await deadline.run('signing an EKS token', () => eksToken(sts, eks));
      return { cluster, user: { name, token }, expiresAt: deadline.clock.now() + TOKEN_USED_FOR };
    },
  };
}
