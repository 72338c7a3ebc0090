import { z } from 'zod';
import { secret } from '../../config/shape.ts';
import { digest } from '../../model/text.ts';
import { oneOrMany, text } from '../../model/values.ts';
import type { Selection } from '../vm/cloud.ts';
import { endpoint, tagFilters } from '../vm/schema.ts';

export const KEY = 'lambdaCloud';

/** One listing covers every region. */
export const EVERYWHERE = 'lambda-cloud';

const patterns = (what: string) => `${what} to select, with \`*\` and \`?\` as wildcards. Absent, all are.`;

export const lambdaCloudSchema = z.strictObject({
  apiKey: secret
    .optional()
    .describe('The API key, or `ssm:/name`. Absent, `LAMBDA_API_KEY`, or else `~/.lambda_cloud/lambda_keys`.'),
  names: oneOrMany(text).optional().describe(patterns('Names of instances')),
  regions: oneOrMany(text.toLowerCase()).optional().describe(patterns('Regions')),
  instanceTypes: oneOrMany(text.toLowerCase()).optional().describe(patterns('Instance types')),
  tags: tagFilters()
    .default({})
    .describe('Tags that an instance must all have, each with one value or a list of them, with wildcards.'),
  address: z.enum(['public', 'private']).default('public').describe('Which address of an instance ssh connects to.'),
  endpoint: endpoint
    .transform((url) => (new URL(url).pathname === '/' ? `${url}/api/v1` : url))
    .prefault('https://cloud.lambda.com')
    .describe('The address of the API, or of a proxy. With no path, `/api/v1` is added.'),
});

export type LambdaCloudConfig = z.output<typeof lambdaCloudSchema>;

/** The API names no account, so scopes are taken to share one if they give their key in the same way. */
export const accountOf = ({ apiKey = '' }: LambdaCloudConfig): string => digest(apiKey).slice(0, 8);

/** These are filtered on like tags. A real tag's key has no capital. */
export const NAME = 'Name';
export const REGION = 'Region';

export function selectionOf(config: LambdaCloudConfig): Selection {
  const { names, regions, instanceTypes, tags, address } = config;
  const filters = { ...tags, ...(names && { [NAME]: names }), ...(regions && { [REGION]: regions }) };
  return { regions: [EVERYWHERE], account: accountOf(config), tags: filters, instanceTypes, address };
}
