import { getProfileName, parseKnownFiles } from '@smithy/core/config';
import { Deadline } from '../../model/deadline.ts';
import { counted } from '../../model/text.ts';
import { SECOND, systemClock } from '../../model/time.ts';
import type { Discovery } from '../definition.ts';
import { ec2Schema } from './schema.ts';

const LONGEST_SEARCH = 20 * SECOND;
const UNASKED = { probe: 'ssh', found: 'init --log-in finds out whether Systems Manager reaches the instances.' };

/** Run Command needs no key or route, so it is chosen if it reaches every instance of a sample. */
async function findWayIn(region: string) {
  const { Account, explain } = await import('./account.ts');
  const { createReads } = await import('./describe.ts');
  const { countOnline, IDS_A_CALL } = await import('./ssm/service.ts');
  const deadline = Deadline.after(systemClock, LONGEST_SEARCH);
  const config = ec2Schema.parse({ regions: region });
  const account = new Account(config);
  try {
    const { vms } = await createReads(account, config).list(region, undefined, deadline);
    const ids = vms
      .flatMap(({ id, type, state }) => (/^[gp]/.test(type) && state === 'running' ? id : []))
      .slice(0, IDS_A_CALL);
    const online = ids.length > 0 ? await countOnline({}, region, ids, deadline) : 0;
    const found = `Systems Manager reaches ${online} of ${counted(ids.length, 'running GPU instance')}.`;
    return { probe: online > 0 && online === ids.length ? 'ssm' : 'ssh', found };
  } catch (error) {
    return { probe: 'ssh', found: `Whether Systems Manager reaches the instances is not known: ${explain(error)}` };
  } finally {
    account.close();
  }
}

export async function discover(mayLogIn: boolean): Promise<Discovery> {
  const { env } = process;
  const name = getProfileName({});
  const profile = (await parseKnownFiles({}))[name];
  const written = env['AWS_REGION'] || env['AWS_DEFAULT_REGION'] || profile?.['region'];
  if (!profile && !written && !env['AWS_ACCESS_KEY_ID']) {
    return { scopes: [], remarks: [`AWS: no profile ${name}, and no credentials or region in the environment.`] };
  }
  const region = ec2Schema.safeParse({ regions: written }).data?.regions[0];
  const source = profile ? `the AWS profile ${name}` : 'the AWS settings in the environment';
  const { probe, found } = mayLogIn && region ? await findWayIn(region) : UNASKED;
  const block = [
    region ? `regions: [${region}]` : 'regions: [us-east-1] # a guess: no region is set',
    'instanceTypes: ["g*", "p*"]',
    `probe: ${probe} # ssh, or ssm, which needs no key or port`,
    'address: private # or public, from outside the VPC',
  ];
  return {
    scopes: [{ name: 'gpu', about: `from ${source}`, block }],
    remarks: [`AWS: ${source}, ${region ? `region ${region}` : 'with no usable region'}.`, found],
    advice:
      'Choose localDisks in it: with keep, an instance that has instance storage (most GPU types) is never stopped; with discard it is, and those disks are wiped.',
  };
}
