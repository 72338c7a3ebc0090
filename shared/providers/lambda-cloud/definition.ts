import { SSM_PREFIX } from '../../model/secrets.ts';
import { secretPermissions } from '../../transport/secrets.ts';
import type { ProviderDefinition } from '../definition.ts';
import { networkChecks } from '../vm/schema.ts';
import { KEY, type LambdaCloudConfig, lambdaCloudSchema } from './schema.ts';

const KEY_IN_SSM = `the stack takes ${KEY}.apiKey only from SSM. Store it as a SecureString, and write ssm:/lastcall/lambda-cloud.`;

export const lambdaCloud: ProviderDefinition<LambdaCloudConfig> = {
  key: KEY,
  schema: lambdaCloudSchema,
  discover: async () => (await import('./api-key.ts')).discover(),
  permissions: ({ apiKey = '' }) => secretPermissions([apiKey]),
  cloudPermissions: {
    vendor: 'Lambda Cloud',
    rows: [
      ['GET /instances', 'always'],
      ['POST /instance-operations/terminate', '`enforce`, and the policy terminates; `doctor` cannot try it'],
    ],
  },
  deployChecks: (config, ...where) => ({
    ...networkChecks(KEY, config, ...where),
    refusals: config.apiKey?.startsWith(SSM_PREFIX) ? [] : [KEY_IN_SSM],
  }),
  open: async (...given) => (await import('./provider.ts')).openLambdaCloud(...given),
};
