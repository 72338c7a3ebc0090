import { z } from 'zod';
import { messageOf } from '../../model/errors.ts';
import { type Secrets, SSM_PREFIX } from '../../model/secrets.ts';
import { oneOrMany, textLike } from '../../model/values.ts';
import { allow } from '../../transport/aws.ts';
import type { KubernetesClient } from '../../transport/kubernetes/client.ts';
import { type Login, serverId } from '../../transport/kubernetes/login.ts';
import { ALL_NAMESPACES } from '../../transport/kubernetes/resources.ts';
import { secretPermissions } from '../../transport/secrets.ts';
import type { AssumedRole, DeployChecks, IamStatement } from '../definition.ts';

export const APPLY_RBAC = 'lastcall rbac | kubectl apply -f -';

const namespace = textLike(
  /^(\*|[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)$/,
  'is not a namespace. Write its name in lower case, or "*" for all of them.',
);

/** The keys that say which cluster a scope means. Spread them into a strict object, and add `checkAccess` to it. */
export const accessKeys = {
  context: z
    .string()
    .min(1)
    .optional()
    .describe("A kubeconfig context. By default the current one, or with no kubeconfig the pod's own service account."),
  namespaces: oneOrMany(namespace)
    .optional()
    .describe("The namespaces to watch, or `['*']` for all. By default the context's own, else `default`."),
  eks: z
    .strictObject({
      name: z
        .string()
        .regex(/^[0-9A-Za-z][\w-]*$/, "Write the cluster's name, not its ARN.")
        .describe("The cluster's name."),
      region: z
        .string()
        .regex(/^[a-z]+(-[a-z]+)+-\d+$/, 'Write a region such as us-east-1.')
        .describe('Its region.'),
      roleArn: z
        .string()
        .regex(/^arn:[\w-]+:iam::\d{12}:role\/.+/, 'Write an ARN such as arn:aws:iam::123456789012:role/lastcall.')
        .optional()
        .describe('A role to assume first, as for a cluster in another account.'),
      externalId: z.string().min(2).optional().describe("The external id that the role's trust policy asks for."),
    })
    .optional()
    .describe('An EKS cluster, reached with AWS credentials and no kubeconfig.'),
  server: z
    .url({ protocol: /^https$/, error: 'Write an https:// URL.' })
    .optional()
    .describe("An API server's URL, reached with `token` and no kubeconfig."),
  certificateAuthority: z
    .string()
    .optional()
    .describe(
      "The CA of `server`: PEM, or a kubeconfig's `certificate-authority-data`, or `ssm:/name` holding either.",
    ),
  token: z.string().optional().describe("`ssm:/name` of a service account's token for `server`."),
};

export type ClusterAccess = z.infer<z.ZodObject<typeof accessKeys>>;

/** @example z.strictObject({ ...accessKeys, more }).superRefine(checkAccess) */
export function checkAccess(access: ClusterAccess, issues: z.RefinementCtx): void {
  const complain = (key: string, message: string) => issues.addIssue({ code: 'custom', path: [key], message });
  const ways = (['context', 'eks', 'server'] as const).filter((key) => access[key] !== undefined);
  if (ways[1]) complain(ways[1], `${ways.join(' and ')} each name a cluster. Keep one of them.`);
  if (access.server && !access.token) complain('server', 'server needs a token. Add token: ssm:/name.');
  // Said of the block, since a complaint about a key quotes its value.
  if (access.token && !access.token.startsWith(SSM_PREFIX)) {
    issues.addIssue('its token is written out. Keep it in SSM, and write token: ssm:/name.');
    return;
  }
  for (const key of ['token', 'certificateAuthority'] as const) {
    if (access[key] && !access.server) complain(key, `${key} applies only to server. Add server, or remove it.`);
  }
}

function tokenLogin(server: string, { token = '', certificateAuthority = '' }: ClusterAccess, secrets: Secrets): Login {
  return {
    id: serverId(server),
    label: `cluster ${serverId(server)}`,
    async credentials(deadline) {
      const authority = await secrets.reveal(certificateAuthority, deadline);
      const caData = authority.includes('-----BEGIN') ? Buffer.from(authority).toString('base64') : authority;
      const user = { name: 'lastcall', token: (await secrets.reveal(token, deadline)).trim() };
      return { cluster: { name: 'cluster', server, caData, skipTLSVerify: false }, user };
    },
  };
}

async function loginFor(access: ClusterAccess, secrets: Secrets): Promise<Login> {
  if (access.server) return tokenLogin(access.server, access, secrets);
  if (access.eks) return (await import('../../transport/kubernetes/eks.ts')).eksLogin(access.eks);
  const { kubeconfigLogin } = await import('../../transport/kubernetes/kubeconfig.ts');
  try {
    return kubeconfigLogin(access.context);
  } catch (error) {
    const credentials = () => Promise.reject(new Error(messageOf(error)));
    return { id: 'unknown-cluster', label: 'kubeconfig', credentials };
  }
}

/** Makes no call. A missing context fails each later call rather than this one, so that the other scopes go on. */
export async function openCluster(access: ClusterAccess, secrets: Secrets): Promise<KubernetesClient> {
  const { KubernetesClient } = await import('../../transport/kubernetes/client.ts');
  const namespaces = access.namespaces?.includes(ALL_NAMESPACES) ? [ALL_NAMESPACES] : access.namespaces;
  return new KubernetesClient(await loginFor(access, secrets), namespaces && [...new Set(namespaces)]);
}

/** What may be done inside the cluster is up to its RBAC, so these are the same at every level of access. */
export function accessPermissions({ eks, token, certificateAuthority }: ClusterAccess): IamStatement[] {
  if (eks?.roleArn) return [allow(['sts:AssumeRole'], eks.roleArn)];
  if (eks) return [allow(['eks:DescribeCluster'], `arn:*:eks:${eks.region}:*:cluster/${eks.name}`)];
  return secretPermissions([token, certificateAuthority].filter((value) => value !== undefined));
}

export const accessRole = ({ eks }: ClusterAccess): AssumedRole | undefined =>
  eks && { ...eks, statements: accessPermissions({ eks: { name: eks.name, region: eks.region } }) };

export function accessDeployChecks(access: ClusterAccess): DeployChecks {
  if (access.eks ?? access.server) return { refusals: [], warnings: [] };
  const what = access.context === undefined ? 'the current context' : `context "${access.context}"`;
  const refusal = `${what} needs a kubeconfig, which Lambda does not have. Use eks: { name, region }, or server, certificateAuthority and token: ssm:/name.`;
  return { refusals: [refusal], warnings: [] };
}
