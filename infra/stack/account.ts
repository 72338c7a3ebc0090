import {
  CloudFormationClient,
  DescribeStackResourcesCommand,
  DescribeStacksCommand,
} from '@aws-sdk/client-cloudformation';
import { DescribeTableCommand, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import type { Config } from '../../shared/config/load.ts';
import { Deadline } from '../../shared/model/deadline.ts';
import { messageOf, UsageError } from '../../shared/model/errors.ts';
import { MINUTE, systemClock } from '../../shared/model/time.ts';
import { awsCall, awsErrorCode } from '../../shared/transport/aws.ts';
import type { StackFacts } from './template.ts';

/** The config with its region settled the way the CLI settles it, so that both mean the same stack. */
export async function deployable(config: Config): Promise<Config> {
  if (config.stack === undefined) {
    throw new UsageError(
      `${config.file} names no stack. Add a line such as "stack: lastcall", so that the CLI's commands go to the stack too.`,
    );
  }
  const region = await new CloudFormationClient({ region: config.deploy.region }).config.region().catch(() => {
    throw new UsageError(`${config.file} names no region, nor does the AWS profile. Set deploy.region.`);
  });
  return { ...config, deploy: { ...config.deploy, region } };
}

/** What is in the account already: the stack, the tables that it made and uses, and a table of the name that is now wanted. */
export async function survey({ name, table }: StackFacts, region: string | undefined) {
  const deadline = Deadline.after(systemClock, MINUTE);
  const cloudFormation = new CloudFormationClient({ region });
  const dynamoDb = new DynamoDBClient({ region });
  const unless = (missing: string) => (error: unknown) => {
    if (awsErrorCode(error) === missing) return undefined;
    const fix = 'Check AWS_PROFILE and its permissions, or sign in with aws sso login.';
    throw new Error(`The account could not be read, so nothing was changed: ${messageOf(error)}. ${fix}`, {
      cause: error,
    });
  };
  try {
    const stack = await awsCall('cloudformation:DescribeStackResources', deadline, (options) =>
      cloudFormation.send(new DescribeStackResourcesCommand({ StackName: name }), options),
    ).catch(unless('ValidationError'));
    const described = await awsCall('dynamodb:DescribeTable', deadline, (options) =>
      dynamoDb.send(new DescribeTableCommand({ TableName: table }), options),
    ).catch(unless('ResourceNotFoundException'));
    const resources = new Map(stack?.StackResources?.map((each) => [each.LogicalResourceId, each.PhysicalResourceId]));
    // The first step of a deployment makes only the bucket.
    const isOurs = resources.has('Checks') || [...resources.keys()].every((id) => !id || id.startsWith('Serverless'));
    if (!isOurs) {
      throw new UsageError(`There is a stack called ${name} that is not lastcall's. Give "stack" another name.`);
    }
    const summary = await awsCall('cloudformation:DescribeStacks', deadline, (options) =>
      cloudFormation.send(new DescribeStacksCommand({ StackName: name }), options),
    ).catch(unless('ValidationError'));
    const usedTable = summary?.Stacks?.[0]?.Outputs?.find(({ OutputKey }) => OutputKey === 'TableName')?.OutputValue;
    return { exists: Boolean(stack), ownTable: resources.get('Table'), usedTable, tableExists: Boolean(described) };
  } finally {
    cloudFormation.destroy();
    dynamoDb.destroy();
  }
}
