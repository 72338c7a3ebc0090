// A made-up cloud, as small as a real one could be. This file is all that the rest of lastcall knows of it.
import { z } from 'zod';
import { oneOrMany, text } from '../../../shared/model/values.ts';
import type { ProviderDefinition } from '../../../shared/providers/definition.ts';
import { openVms } from '../../../shared/providers/vm/provider.ts';

const schema = z.strictObject({
  endpoint: z.url().describe("The address of the cloud's API."),
  regions: oneOrMany(text).describe('The regions to list.'),
  tags: z.record(z.string(), oneOrMany(text)).default({}).describe('Labels that a machine must all have.'),
  address: z.literal('public').default('public').describe('Which address ssh connects to.'),
});

export const toy: ProviderDefinition<z.output<typeof schema>> = {
  key: 'toy',
  schema,

  async open(config, context, peers) {
    const { toyCloud } = await import('./cloud.ts');
    return openVms(toyCloud(config.endpoint), config, context, peers);
  },

  // What the Lambda stack must allow. A cloud outside AWS asks only for what it signs in with.
  permissions: () => [{ Effect: 'Allow', Action: ['sts:GetWebIdentityToken'], Resource: '*' }],
};
