import { z } from 'zod';
import { secret } from '../../config/shape.ts';
import { oneOrMany, text } from '../../model/values.ts';
import type { Selection } from '../vm/cloud.ts';
import { address, endpoint, tagFilters } from '../vm/schema.ts';

export const KEY = 'azure';

const PUBLIC_CLOUD = {
  resource: 'https://management.azure.com',
  /** The auth library's own, which heeds AZURE_AUTHORITY_HOST. */
  authority: undefined,
  audience: 'api://AzureADTokenExchange',
};

const CLOUDS = {
  AzureCloud: PUBLIC_CLOUD,
  AzureUSGovernment: {
    resource: 'https://management.usgovcloudapi.net',
    authority: 'https://login.microsoftonline.us',
    audience: 'api://AzureADTokenExchangeUSGov',
  },
  AzureChinaCloud: {
    resource: 'https://management.chinacloudapi.cn',
    authority: 'https://login.chinacloudapi.cn',
    audience: 'api://AzureADTokenExchangeChina',
  },
};

/** By the name that `az` gives a cloud. Absent for the public one. */
export const sovereignEndpoint = (cloud: string): string | undefined =>
  Object.entries(CLOUDS).find(([name, one]) => name === cloud && one !== PUBLIC_CLOUD)?.[1].resource;

/** Any other endpoint is a proxy for the public cloud, and for its price list. */
export function cloudOf({ endpoint }: AzureConfig) {
  const known = Object.values(CLOUDS).find(({ resource }) => resource === endpoint);
  return { ...(known ?? PUBLIC_CLOUD), prices: known ? 'https://prices.azure.com' : endpoint };
}

const guid = (what: string, fix: string) =>
  text.toLowerCase().regex(/^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/, `is not the id of ${what}. ${fix}`);

export const subscriptionId = guid('a subscription', '"az account list --output table" shows each beside its name.');

const size = text.toLowerCase().transform((name) => (/^(standard_|basic_|\*)/.test(name) ? name : `standard_${name}`));

export const azureSchema = z
  .strictObject({
    subscriptions: oneOrMany(subscriptionId)
      .transform((ids) => [...new Set(ids)])
      .describe('The ids of the subscriptions to list.'),
    tags: tagFilters()
      .default({})
      .describe(
        'Tags that a machine must all have, each with one value or a list of them. `*` and `?` are wildcards. As in Azure, case matters in a value but not in a name.',
      ),
    resourceGroups: oneOrMany(text.toLowerCase())
      .optional()
      .describe('Resource groups to select, with wildcards and in any case. Absent, all are.'),
    instanceTypes: oneOrMany(size)
      .optional()
      .describe('Sizes to select, such as `Standard_N*`, in any case. Absent, every size is selected.'),
    // SkyPilot, Ray and dstack make networks whose private addresses are all the same.
    address: address('public'),
    tenantId: guid('a tenant', 'It is the Directory ID of the app registration.')
      .optional()
      .describe('The Entra tenant of `clientId`.'),
    clientId: guid('an application', 'It is the Client ID of the app registration or managed identity.')
      .optional()
      .describe(
        "The application or user-assigned identity that the stack signs in as, by a federated credential for each function's role, with no secret. The CLI uses the `AZURE_*` or `IDENTITY_*` variables, or else `az login`.",
      ),
    clientSecret: secret
      .optional()
      .describe("The application's secret, or `ssm:/name`. With it, the stack and the CLI both sign in that way."),
    endpoint: endpoint
      .prefault(PUBLIC_CLOUD.resource)
      .describe('The Resource Manager of a sovereign cloud, or a proxy, which is then asked for prices too.'),
  })
  .superRefine((block, context) => {
    const given = (['clientSecret', 'clientId', 'tenantId'] as const).find((key) => block[key] !== undefined);
    const missing = (['tenantId', 'clientId'] as const).filter((key) => block[key] === undefined).join(' and ');
    if (given && missing) {
      context.addIssue({ code: 'custom', path: [given], message: `has no effect without ${missing}. Add that too.` });
    }
  });

export type AzureConfig = z.output<typeof azureSchema>;

/** It is filtered on like a tag. No real tag's name has a slash. */
export const RESOURCE_GROUP = '/resource-group';

export function selectionOf({ subscriptions, tags, resourceGroups, instanceTypes, address }: AzureConfig): Selection {
  const named = Object.fromEntries(Object.entries(tags).map(([key, patterns]) => [key.toLowerCase(), patterns]));
  const filters = { ...named, ...(resourceGroups && { [RESOURCE_GROUP]: resourceGroups }) };
  return { regions: subscriptions, tags: filters, instanceTypes, address };
}
