import { getProfileName, parseKnownFiles } from '@smithy/core/config';
import type { Discovery } from '../definition.ts';
import { ec2Schema } from './schema.ts';

export async function discover(): Promise<Discovery> {
  const { env } = process;
  const name = getProfileName({});
  const profile = (await parseKnownFiles({}))[name];
  const written = env['AWS_REGION'] || env['AWS_DEFAULT_REGION'] || profile?.['region'];
  if (!profile && !written && !env['AWS_ACCESS_KEY_ID']) {
    return { scopes: [], remarks: [`AWS: no profile ${name}, and no credentials or region in the environment.`] };
  }
  const region = ec2Schema.safeParse({ regions: written }).data?.regions[0];
  const source = profile ? `the AWS profile ${name}` : 'the AWS settings in the environment';
  const block = [
    region ? `regions: [${region}]` : 'regions: [us-east-1] # a guess: no region is set',
    'instanceTypes: ["g*", "p*"]',
    'address: private # or public, from outside the VPC',
  ];
  return {
    scopes: [{ name: 'gpu', about: `from ${source}`, block }],
    remarks: [`AWS: ${source}, ${region ? `region ${region}` : 'with no usable region'}.`],
    advice:
      'Choose localDisks in it: with keep, an instance that has instance storage (most GPU types) is never stopped; with discard it is, and those disks are wiped.',
  };
}
