// Tokens for Azure's Resource Manager. No way to one asks a metadata address unbidden: on an Azure machine, "az login --identity" does.
import type { TokenCredential, TokenCredentialOptions } from '@azure/identity';
import { z } from 'zod';
import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import type { Secrets } from '../../model/secrets.ts';
import { printable } from '../../model/text.ts';
import { MINUTE, SECOND } from '../../model/time.ts';
import { awsSendOnce } from '../../transport/aws.ts';
import { parseJson } from '../../transport/http.ts';
import { keepingAnswer } from '../../transport/repeating.ts';
import { type AzureConfig, cloudOf } from './schema.ts';

const RENEWED_BEFORE = 2 * MINUTE;
/** A fleet must not try wrong credentials once for each machine. */
const REFUSAL_KEPT_FOR = 10 * SECOND;
const LONGEST_SIGN_IN = 20 * SECOND;
const LONGEST_QUOTE = 500;

export class SignInError extends Error {}

const FIXES = {
  secret: 'Check azure.tenantId, azure.clientId and azure.clientSecret. A secret expires, and then needs replacing.',
  federation:
    'Run "aws iam enable-outbound-web-identity-federation", and give azure.clientId a federated credential with the issuer that it prints and the ARN of this function\'s role.',
  environment: 'Check AZURE_TENANT_ID, AZURE_CLIENT_ID and the secret, certificate or token file in the environment.',
  identity: 'Give this app a managed identity, and name a user-assigned one in AZURE_CLIENT_ID.',
  cli: 'Run "az login", or set AZURE_TENANT_ID, AZURE_CLIENT_ID and AZURE_CLIENT_SECRET.',
};

function wayIn({ clientSecret }: AzureConfig): keyof typeof FIXES {
  const { env } = process;
  if (clientSecret !== undefined) return 'secret';
  if (env['AWS_LAMBDA_FUNCTION_NAME']) return 'federation';
  const given = env['AZURE_CLIENT_SECRET'] || env['AZURE_CLIENT_CERTIFICATE_PATH'] || env['AZURE_FEDERATED_TOKEN_FILE'];
  if (given) return 'environment';
  // Container Apps and App Service set these, and have no az.
  return env['IDENTITY_ENDPOINT'] && env['IDENTITY_HEADER'] ? 'identity' : 'cli';
}

export const signInFix = (config: AzureConfig): string => FIXES[wayIn(config)];

/** AWS vouches for the function's role. Entra takes only RS256. */
async function tokenFromAws(audience: string, deadline: Deadline): Promise<string> {
  const { GetWebIdentityTokenCommand, STSClient } = await import('@aws-sdk/client-sts');
  const command = new GetWebIdentityTokenCommand({ Audience: [audience], SigningAlgorithm: 'RS256' });
  const reply = await awsSendOnce('sts:GetWebIdentityToken', deadline, new STSClient({}), command);
  return z.string().parse(reply.WebIdentityToken);
}

/** The library's own requests have no time limit. */
const endingWith = (abortSignal: AbortSignal): TokenCredentialOptions => ({
  retryOptions: { maxRetries: 1 },
  additionalPolicies: [
    {
      position: 'perCall',
      policy: { name: 'deadline', sendRequest: (request, next) => next(Object.assign(request, { abortSignal })) },
    },
  ],
});

export function createSignIn(config: AzureConfig, subscription: string, secrets: Secrets) {
  const { tenantId = '', clientId = '', clientSecret = '' } = config;
  const { resource, authority, audience } = cloudOf(config);

  async function credential(signal: AbortSignal, deadline: Deadline): Promise<TokenCredential> {
    const library = await import('@azure/identity');
    const options = { ...endingWith(signal), authorityHost: authority, disableInstanceDiscovery: true };
    switch (wayIn(config)) {
      case 'secret': {
        const secret = (await secrets.reveal(clientSecret, deadline)).trim();
        return new library.ClientSecretCredential(tenantId, clientId, secret, options);
      }
      case 'federation': {
        const assertion = await tokenFromAws(audience, deadline);
        return new library.ClientAssertionCredential(tenantId, clientId, () => Promise.resolve(assertion), options);
      }
      case 'environment':
        return process.env['AZURE_FEDERATED_TOKEN_FILE']
          ? new library.WorkloadIdentityCredential(options)
          : new library.EnvironmentCredential(options);
      case 'identity':
        return new library.ManagedIdentityCredential({ ...options, clientId: process.env['AZURE_CLIENT_ID'] });
      case 'cli':
        return new library.AzureCliCredential({ subscription, processTimeoutInMs: Math.ceil(deadline.remaining) });
    }
  }

  async function signIn(deadline: Deadline) {
    const call = new AbortController();
    const ask = async () => (await credential(call.signal, deadline)).getToken(`${resource}/.default`);
    try {
      const granted = await deadline.run('the request for a token', ask);
      if (!granted) throw new Error('no token was given');
      return granted;
    } catch (error) {
      throw new SignInError(`Signing in to Azure failed: ${printable(messageOf(error)).slice(0, LONGEST_QUOTE)}`);
    } finally {
      call.abort();
    }
  }

  const granted = keepingAnswer(
    (deadline) => signIn(deadline.atMost(LONGEST_SIGN_IN)),
    ({ expiresOnTimestamp }, now) => expiresOnTimestamp - RENEWED_BEFORE - now,
    REFUSAL_KEPT_FOR,
  );
  return async (deadline: Deadline) => (await granted(deadline)).token;
}

const claimsSchema = z.object({ upn: z.string().optional(), appid: z.string().optional(), tid: z.string() });

/** Microsoft does not promise that a token can be read. */
export function holderOf(token: string): string {
  const claims = claimsSchema.safeParse(parseJson(Buffer.from(token.split('.')[1] ?? '', 'base64url').toString())).data;
  if (!claims) return 'signed in';
  return printable(`${claims.upn ?? `the application ${claims.appid ?? ''}`} in tenant ${claims.tid}`);
}
