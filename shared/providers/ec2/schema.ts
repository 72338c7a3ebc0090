import { z } from 'zod';
import { durationOrOff } from '../../model/duration.ts';
import { oneOrMany, parsedText, text } from '../../model/values.ts';
import { address, tagFilters } from '../vm/schema.ts';

// EC2 takes 50 filters, 200 values and 255 characters a value. The filter on state takes one filter and four values.
export const MOST_TAG_FILTERS = 49;
export const MOST_TAG_VALUES = 196;
export const LONGEST_PATTERN = 255;

const region = parsedText<string>((written) => {
  const [, name, zone] = /^([a-z]{2,4}(?:-[a-z]+)+-\d+)([a-z])?$/.exec(written.trim().toLowerCase()) ?? [];
  if (name === undefined)
    return { problem: 'is not an AWS region. Write one such as us-east-1, and several as a list.' };
  return zone ? { problem: `is an availability zone. Write its region, ${name}.` } : { value: name };
});

const pattern = z.string().max(LONGEST_PATTERN, `is over ${LONGEST_PATTERN} characters long, the most that EC2 takes.`);

const tags = tagFilters(pattern).refine(
  (filters) =>
    Object.keys(filters).length <= MOST_TAG_FILTERS && Object.values(filters).flat().length <= MOST_TAG_VALUES,
  `has more than ${MOST_TAG_FILTERS} tags or ${MOST_TAG_VALUES} values. Use wildcards, or split the scope.`,
);

const instanceType = text
  .toLowerCase()
  .max(LONGEST_PATTERN)
  .regex(/^(?=.*[.*])[a-z\d.*?-]+$/, 'is not an instance type. Write one such as g5.xlarge, or g5.* for a family.');

export const ec2Schema = z
  .strictObject({
    regions: oneOrMany(region)
      .transform((regions) => [...new Set(regions)])
      .describe(
        'The regions to list. One that fails is an error of the scope, never an empty fleet, and the others go on.',
      ),
    tags: tags
      .default({})
      .describe(
        "Tags that an instance must all have, each with one value or a list of them. `*` and `?` are wildcards. As in EC2's filters, case matters, `?` is one character or none, and a backslash escapes. A SkyPilot controller or dstack gateway is selected only by its name in `Name`, `skypilot-cluster-name`, `ray-cluster-name` or `dstack_name`.",
      ),
    instanceTypes: oneOrMany(instanceType)
      .optional()
      .describe('Instance types to select, such as `g*`. Absent, every type is selected.'),
    address: address('private'),
    probe: z
      .enum(['ssh', 'ssm'])
      .default('ssh')
      .describe(
        "The way in for the probe, terminal warnings and `beforeStop`. `ssm` is Systems Manager's Run Command, with no key, port or route. Sending a command has one `ssh.timeout`, and its answer another. The probe runs as root. `beforeStop` runs as the ssh user, who can be root only by `ssh.user`. AWS keeps that command and the warnings readable, and all output encrypted for a key that lastcall never stores. Documents of earlier releases stay until you delete them.",
      ),
    instanceConnect: z
      .boolean()
      .default(false)
      .describe('Push a short-lived key with EC2 Instance Connect before each probe, so that none is stored.'),
    roleArn: text
      .regex(
        /^arn:aws[a-z-]*:iam::\d{12}:role\/[\w+=,.@/-]+$/,
        'is not the ARN of a role. Write one such as arn:aws:iam::123456789012:role/lastcall.',
      )
      .optional()
      .describe('A role to assume, for instances in another account. Its session is named `lastcall` in CloudTrail.'),
    externalId: text
      .regex(/^[\w+=,.@:/-]{2,1224}$/, 'is not an external id. Use 2 to 1,224 letters, digits and _+=,.@:/-.')
      .optional()
      .describe("The external id that the role's trust policy asks for."),
    forceStopAfter: durationOrOff
      .prefault('off')
      .describe(
        'How long a stop may stay in `stopping` before it is forced, which can lose unwritten data. Off, a slow stop alerts.',
      ),
  })
  .refine(({ roleArn, externalId }) => externalId === undefined || roleArn !== undefined, {
    path: ['externalId'],
    error: 'has no effect without a role. Add roleArn, or remove it.',
  });

export type Ec2Config = z.output<typeof ec2Schema>;

/** Absent for a scope that uses lastcall's own credentials. */
export const roleAccountOf = ({ roleArn }: Ec2Config): string | undefined => roleArn?.split(':')[4];
