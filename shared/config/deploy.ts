import { z } from 'zod';
import { topic } from '../model/alert-settings.ts';
import { oneOrMany, textLike } from '../model/values.ts';

/** The only values that CloudWatch Logs takes. */
const RETENTIONS = [
  1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653,
];

const vpcSchema = z.strictObject({
  subnetIds: oneOrMany(
    textLike(/^subnet-[0-9a-f]+$/, 'is not a subnet id. Write one such as subnet-0a1b2c3d.'),
  ).describe(
    "Subnets with a route to the targets, and to AWS and any webhook. Without NAT, DynamoDB takes a gateway endpoint, the other services an interface endpoint, and EKS private access to its API too. Logs, metrics and the queue's deliveries need no route.",
  ),
  securityGroupIds: oneOrMany(
    textLike(/^sg-[0-9a-f]+$/, 'is not a security group id. Write one such as sg-0a1b2c3d.'),
  ).describe('Security groups of the functions.'),
  ipv6: z.boolean().optional().describe('Let the functions use IPv6. Every subnet must be dual-stack.'),
});

export const deploySchema = z.strictObject({
  region: textLike(/^[a-z]{2,4}(-[a-z]+)+-\d+$/, 'is not an AWS region. Write one such as us-east-1.')
    .optional()
    .describe("The stack's region. By default, that of the AWS profile."),
  vpc: vpcSchema.optional().describe('Run the functions inside a VPC, so that they reach private addresses.'),
  alarmEmail: textLike(/^[^\s@]+@[^\s@]+\.[^\s@]+$/, 'is not an email address. Write one such as ops@example.com.')
    .optional()
    .describe('Who is told when lastcall itself fails. AWS first sends this address a link to confirm.'),
  alarmTopic: topic
    .optional()
    .describe(
      "An SNS topic in the stack's region that the alarms notify. By default, `alerts.topic`. If it is encrypted, CloudWatch must be able to use its key, which rules out `alias/aws/sns`.",
    ),
  eventBus: textLike(/^[\w.-]{1,256}$/, "is not the name of an EventBridge bus in the stack's region.")
    .prefault('default')
    .describe(
      "The bus on which Kubernetes events arrive. EC2's come on the default bus: an instance's change of state, and any alarm with an `InstanceId` dimension. An event only makes a check come sooner.",
    ),
  checkConcurrency: z
    .int()
    .min(2)
    .max(1000)
    .default(10)
    .describe(
      "How many invocations of `check` may run at once, each for up to 100 targets. Each connects to a jump host by itself, and OpenSSH drops handshakes beyond ten at once. Keep it below the account's Lambda concurrency, which can be 10, or a sweep or pause has to wait.",
    ),
  linkConcurrency: z
    .int()
    .min(0)
    .max(1000)
    .default(5)
    .describe(
      'With `links`, how many visits the public function serves at once, so that a flood cannot crowd out the sweeps. Lambda reserves them only if 100 stay unreserved; in a smaller account, 0 does without the limit.',
    ),
  memoryMB: z
    .int()
    .min(256)
    .max(10_240)
    .default(512)
    .describe("Each function's memory, and with it its share of a CPU. `runbook` gets at least 1,024."),
  logRetentionDays: z
    .int()
    .refine(
      (days) => RETENTIONS.includes(days),
      `is not a retention that CloudWatch Logs offers. Write one of ${RETENTIONS.join(', ')}.`,
    )
    .default(30)
    .describe("How long the functions' logs are kept."),
});

export type DeploySettings = z.output<typeof deploySchema>;

export const DEPLOY_DEFAULTS: DeploySettings = deploySchema.parse({});
