// The CloudFormation template. Deployed stacks know each resource by its logical id, so none may be renamed.
import { MESSAGES_AT_ONCE } from '../../shared/lambda/contract.ts';
import { DAY, SECOND } from '../../shared/model/time.ts';
import { tableDefinition, timeToLive } from '../../shared/store/table.ts';
import { type FunctionKind, functionName, HOLD_ALIAS } from '../../shared/transport/lambda.ts';
import { functionRoles, holdPolicy } from './iam.ts';
import { LINK_URL, linkResources } from './link.ts';
import { alarmResources, dashboard } from './monitoring.ts';
import type { StackPlan } from './plan.ts';
import { eventRules } from './rules.ts';
import {
  attribute,
  BUCKET,
  FUNCTIONS,
  logGroupOf,
  logicalName,
  ref,
  type Resources,
  runbookAlias,
  RUNTIME,
  type StackFacts,
} from './template.ts';

/** A scan holds a whole page of targets at once. */
const LEAST_RUNBOOK_MEMORY_MB = 1024;
/** AWS's advice, which leaves Lambda room to retry a throttled batch. */
const VISIBLE_AFTER_TIMEOUTS = 6;

interface FunctionSettings {
  properties: Record<string, unknown>;
  /** For an asynchronous invoke. */
  retries?: { MaximumRetryAttempts: number; MaximumEventAgeInSeconds: number };
}

const settingsOf = (checkSeconds: number, memoryMB: number): Record<FunctionKind, FunctionSettings> => ({
  sweep: {
    properties: { Description: 'Lists every scope and queues its checks', Timeout: 600 },
    // The next sweep makes up for a lost one.
    retries: { MaximumRetryAttempts: 1, MaximumEventAgeInSeconds: 600 },
  },
  check: {
    properties: {
      Description: 'Observes a batch of targets, and warns or acts where that is due',
      Timeout: checkSeconds,
      // It follows a pending pod with delayed messages to itself, until the pod's window runs out.
      RecursiveLoop: 'Allow',
    },
  },
  events: {
    properties: { Description: 'Queues a check for the target that an event names', Timeout: 60 },
    // The sweep makes up for a lost event.
    retries: { MaximumRetryAttempts: 1, MaximumEventAgeInSeconds: 300 },
  },
  runbook: {
    properties: {
      Description: 'Runbook commands, such as {"command": "status"}',
      Timeout: 900,
      MemorySize: Math.max(LEAST_RUNBOOK_MEMORY_MB, memoryMB),
    },
    // An operator's command must not happen hours after it was given.
    retries: { MaximumRetryAttempts: 0, MaximumEventAgeInSeconds: 60 },
  },
});

function functionResources({ name, config }: StackPlan, checkSeconds: number, S3Key: string): Resources {
  const { vpc, memoryMB, logRetentionDays } = config.deploy;
  const common = {
    Code: { S3Bucket: ref(BUCKET), S3Key },
    ...RUNTIME,
    MemorySize: memoryMB,
    Environment: {
      Variables: {
        LASTCALL_STACK: name,
        LASTCALL_QUEUE_URL: ref('Checks'),
        LASTCALL_LINK_URL: config.links && LINK_URL,
        POWERTOOLS_SERVICE_NAME: name,
      },
    },
    VpcConfig: vpc && {
      SecurityGroupIds: vpc.securityGroupIds,
      SubnetIds: vpc.subnetIds,
      Ipv6AllowedForDualStack: vpc.ipv6,
    },
  };
  const resources: Resources = {};
  for (const kind of FUNCTIONS) {
    const id = logicalName(kind);
    const FunctionName = functionName(name, kind);
    const { properties, retries } = settingsOf(checkSeconds, memoryMB)[kind];
    const Role = { 'Fn::Sub': `\${${id}Role.Arn}` };
    resources[`${id}LogGroup`] = logGroupOf(FunctionName, logRetentionDays);
    resources[`${id}LambdaFunction`] = {
      Type: 'AWS::Lambda::Function',
      DependsOn: [`${id}LogGroup`],
      Properties: { ...common, FunctionName, Handler: `${kind}/index.handler`, Role, ...properties },
    };
    if (!retries) continue;
    resources[`${id}LambdaEvConf`] = {
      Type: 'AWS::Lambda::EventInvokeConfig',
      Properties: { FunctionName: ref(`${id}LambdaFunction`), Qualifier: '$LATEST', ...retries },
    };
  }
  return resources;
}

function queueResources({ name, config }: StackPlan, VisibilityTimeout: number): Resources {
  const queue = (suffix: string, days: number, properties = {}) => ({
    Type: 'AWS::SQS::Queue',
    Properties: {
      QueueName: `${name}-${suffix}`,
      MessageRetentionPeriod: (days * DAY) / SECOND,
      SqsManagedSseEnabled: true,
      ...properties,
    },
  });
  const RedrivePolicy = { deadLetterTargetArn: attribute('DeadLetters', 'Arn'), maxReceiveCount: 3 };
  return {
    Checks: queue('checks', 1, { VisibilityTimeout, RedrivePolicy }),
    DeadLetters: queue('dead-letters', 14),
    CheckEventSourceMappingSQSChecks: {
      Type: 'AWS::Lambda::EventSourceMapping',
      Properties: {
        BatchSize: MESSAGES_AT_ONCE,
        EventSourceArn: attribute('Checks', 'Arn'),
        FunctionName: attribute('CheckLambdaFunction', 'Arn'),
        Enabled: true,
        FunctionResponseTypes: ['ReportBatchItemFailures'],
        ScalingConfig: { MaximumConcurrency: config.deploy.checkConcurrency },
      },
    },
  };
}

/** What must be there before the functions: a bucket for their code, and the table with the holds that bind them. */
export function foundation({ table }: StackFacts, createTable: boolean) {
  const inBucket = (suffix: string) => ({ 'Fn::Sub': `arn:\${AWS::Partition}:s3:::\${${BUCKET}}${suffix}` });
  const onlyOverTls = {
    Action: 's3:*',
    Effect: 'Deny',
    Principal: '*',
    Resource: [inBucket('/*'), inBucket('')],
    Condition: { Bool: { 'aws:SecureTransport': false } },
  };
  const encryption = [{ ServerSideEncryptionByDefault: { SSEAlgorithm: 'AES256' } }];
  const Resources: Resources = {
    [BUCKET]: {
      Type: 'AWS::S3::Bucket',
      Properties: { BucketEncryption: { ServerSideEncryptionConfiguration: encryption } },
    },
    [`${BUCKET}Policy`]: {
      Type: 'AWS::S3::BucketPolicy',
      Properties: { Bucket: ref(BUCKET), PolicyDocument: { Statement: [onlyOverTls] } },
    },
    Table: {
      Type: 'AWS::DynamoDB::Table',
      Condition: 'OwnsTable',
      DeletionPolicy: 'Retain',
      UpdateReplacePolicy: 'Retain',
      Properties: {
        TableName: table,
        ...tableDefinition,
        TimeToLiveSpecification: timeToLive,
        PointInTimeRecoverySpecification: { PointInTimeRecoveryEnabled: true },
      },
    },
  };
  return {
    AWSTemplateFormatVersion: '2010-09-09',
    Description: 'lastcall, a watchdog for idle and hung machines',
    Parameters: {
      CreateTable: {
        Description: 'False when the table exists outside the stack',
        Type: 'String',
        AllowedValues: ['true', 'false'],
        Default: String(createTable),
      },
    },
    Conditions: { OwnsTable: { 'Fn::Equals': [ref('CreateTable'), 'true'] } },
    Resources,
    Outputs: { [`${BUCKET}Name`]: { Value: ref(BUCKET) }, TableName: { Value: table } },
  };
}

/** `code` is the key of the functions' zip in the bucket. */
export function stackTemplate(plan: StackPlan, { createTable = true, code = 'functions.zip' } = {}) {
  const { name, config } = plan;
  const base = foundation(plan, createTable);
  const checkSeconds = Math.ceil(plan.checkTimeout / SECOND);
  const visibilityTimeout = VISIBLE_AFTER_TIMEOUTS * checkSeconds;
  const alarms = alarmResources(config, name, visibilityTimeout * SECOND);
  const alarmNames = Object.values(alarms).flatMap(({ Properties: { AlarmName } }) =>
    typeof AlarmName === 'string' ? [AlarmName] : [],
  );
  return {
    ...base,
    Resources: {
      ...base.Resources,
      ...functionRoles(config, plan),
      ...functionResources(plan, checkSeconds, code),
      ...queueResources(plan, visibilityTimeout),
      HoldAlias: runbookAlias(HOLD_ALIAS),
      HoldPolicy: holdPolicy(name),
      ...eventRules(config),
      ...linkResources(config, name),
      ...alarms,
      Dashboard: dashboard(name, config.interval, alarmNames),
    },
    Outputs: {
      ...base.Outputs,
      QueueUrl: { Value: ref('Checks') },
      DeadLetterQueueUrl: { Value: ref('DeadLetters') },
      AlarmTopicArn: { Value: ref('AlarmTopic') },
      HoldPolicyArn: { Value: ref('HoldPolicy') },
      ...(config.links && { LinkUrl: { Value: LINK_URL } }),
    },
  };
}
