import { SSM_PREFIX } from '../../model/secrets.ts';
import { allow } from '../../transport/aws.ts';
import { secretPermissions } from '../../transport/secrets.ts';
import type { IamStatement, ProviderDefinition } from '../definition.ts';
import { networkChecks } from '../vm/schema.ts';
import { ACTIONS } from './permissions.ts';
import { type AzureConfig, azureSchema, cloudOf, KEY } from './schema.ts';

function permissions(config: AzureConfig): IamStatement[] {
  if (config.clientSecret !== undefined) return secretPermissions([config.clientSecret]);
  const audience = { 'sts:IdentityTokenAudience': cloudOf(config).audience };
  return [allow(['sts:GetWebIdentityToken'], '*', { 'ForAllValues:StringEquals': audience })];
}

function refusalsOf({ clientId, clientSecret }: AzureConfig): string[] {
  if (clientId === undefined) {
    return ['Lambda has no "az login". Set azure.tenantId and azure.clientId, to sign in by a federated credential.'];
  }
  return clientSecret === undefined || clientSecret.startsWith(SSM_PREFIX)
    ? []
    : ['azure.clientSecret is written out. Store it as a SecureString, and write ssm:/lastcall/azure.'];
}

export const azure: ProviderDefinition<AzureConfig> = {
  key: KEY,
  schema: azureSchema,
  discover: async () => (await import('./discover.ts')).discover(),
  permissions,
  cloudPermissions: { vendor: 'Azure', rows: ACTIONS.map(([name, when]) => [name, when]) },
  deployChecks: (config, ...where) => ({ ...networkChecks(KEY, config, ...where), refusals: refusalsOf(config) }),
  open: async (...given) => (await import('./provider.ts')).openAzure(...given),
};
