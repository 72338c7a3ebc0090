// One stack in its account: what is there, and the calls that change it.
import { CloudFormation, paginateDescribeStackEvents } from '@aws-sdk/client-cloudformation';
import { DynamoDB } from '@aws-sdk/client-dynamodb';
import { S3 } from '@aws-sdk/client-s3';
import type { Deadline } from '../../shared/model/deadline.ts';
import { messageOf, UsageError } from '../../shared/model/errors.ts';
import { MINUTE, SECOND } from '../../shared/model/time.ts';
import { awsCall, unless, withReplyLimit } from '../../shared/transport/aws.ts';
import type { Artifact } from './bundle.ts';
import { BUCKET, FUNCTIONS, logicalName, rolePath } from './template.ts';

const BETWEEN_LOOKS = 3 * SECOND;
const LONGEST_UPLOAD = 10 * MINUTE;

/** As the CLI's other commands settle it, so that both mean the same stack. */
export const settleRegion = (region: string | undefined): Promise<string> =>
  new CloudFormation({ region }).config.region().catch(() => {
    throw new UsageError('Neither the config nor the AWS profile names a region. Set deploy.region.');
  });

interface DeployedStack {
  id: string;
  status: string;
  outputs: Map<string | undefined, string | undefined>;
  /** Physical ids by logical id. */
  resources: Map<string | undefined, string | undefined>;
}

/** The ARNs of the functions' roles. */
export function rolesOf({ id, resources }: DeployedStack): string[] {
  const [, partition = '', , , account = '', path = ''] = id.split(':');
  const prefix = `arn:${partition}:iam::${account}:role${rolePath(path.split('/')[1] ?? '')}`;
  return FUNCTIONS.flatMap((kind) => resources.get(`${logicalName(kind)}Role`) ?? []).map((name) => prefix + name);
}

export class StackAccount {
  readonly #name: string;
  readonly #region: string;
  readonly #deadline: Deadline;
  readonly #cloudFormation: CloudFormation;
  readonly #s3: S3;

  constructor(name: string, region: string, deadline: Deadline) {
    this.#name = name;
    this.#region = region;
    this.#deadline = deadline;
    this.#cloudFormation = withReplyLimit(new CloudFormation({ region }));
    this.#s3 = withReplyLimit(new S3({ region, forcePathStyle: true }));
  }

  async #summary(StackName: string) {
    const reply = await awsCall('cloudformation:DescribeStacks', this.#deadline, (how) =>
      this.#cloudFormation.describeStacks({ StackName }, how),
    ).catch(unless('ValidationError'));
    return reply?.Stacks?.[0];
  }

  /** Nothing if there is none. Refuses a stack that is not lastcall's. */
  async stack(): Promise<DeployedStack | undefined> {
    const StackName = this.#name;
    const { StackId, StackStatus = '', Outputs = [] } = (await this.#summary(StackName)) ?? {};
    if (StackId === undefined) return undefined;
    const { StackResources = [] } = await awsCall('cloudformation:DescribeStackResources', this.#deadline, (how) =>
      this.#cloudFormation.describeStackResources({ StackName }, how),
    );
    const resources = new Map(StackResources.map((each) => [each.LogicalResourceId, each.PhysicalResourceId]));
    const isFoundation = [...resources.keys()].every((id) => !id || id === 'Table' || id.startsWith(BUCKET));
    if (!resources.has('Checks') && !(isFoundation && resources.has(BUCKET))) {
      throw new UsageError(`There is a stack called ${StackName} that is not lastcall's. Give "stack" another name.`);
    }
    const outputs = new Map(Outputs.map(({ OutputKey, OutputValue }) => [OutputKey, OutputValue]));
    return { id: StackId, status: StackStatus, outputs, resources };
  }

  async hasTable(TableName: string): Promise<boolean> {
    const dynamoDb = withReplyLimit(new DynamoDB({ region: this.#region }));
    const described = await awsCall('dynamodb:DescribeTable', this.#deadline, (how) =>
      dynamoDb.describeTable({ TableName }, how),
    ).catch(unless('ResourceNotFoundException'));
    return described !== undefined;
  }

  /** Creates or updates the stack, and waits for the outcome. */
  async apply(template: { TemplateBody: string } | { TemplateURL: string }, exists: boolean): Promise<DeployedStack> {
    const input = { StackName: this.#name, Capabilities: ['CAPABILITY_NAMED_IAM' as const], ...template };
    const started = await awsCall(`cloudformation:${exists ? 'Update' : 'Create'}Stack`, this.#deadline, (how) =>
      exists
        ? this.#cloudFormation.updateStack(input, how)
        : this.#cloudFormation.createStack({ ...input, OnFailure: 'DELETE' }, how),
    ).catch((error: unknown) => {
      if (!messageOf(error).includes('No updates are to be performed')) throw error;
    });
    if (started?.StackId) await this.#settle(started.StackId, exists ? 'UPDATE_COMPLETE' : 'CREATE_COMPLETE');
    const stack = await this.stack();
    if (!stack) throw new Error(`Stack ${this.#name} was removed during its deployment.`);
    return stack;
  }

  /** Gives its URL. */
  async upload(stack: DeployedStack, { key: Key, content: Body }: Artifact): Promise<string> {
    const Bucket = stack.resources.get(BUCKET) ?? '';
    await this.#deadline.atMost(LONGEST_UPLOAD).run('s3:PutObject', () => this.#s3.putObject({ Bucket, Key, Body }));
    const { url } = this.#s3.config.endpointProvider({
      Bucket,
      Region: this.#region,
      UseFIPS: false,
      UseDualStack: false,
    });
    return `${url.href.replace(/\/$/, '')}/${Key}`;
  }

  async emptyBucket(stack: DeployedStack, kept: Artifact[] = []): Promise<void> {
    const Bucket = stack.resources.get(BUCKET);
    const listed = await awsCall('s3:ListBucket', this.#deadline, (how) =>
      this.#s3.listObjectsV2({ Bucket }, how),
    ).catch(unless('NoSuchBucket'));
    const Objects = (listed?.Contents ?? []).flatMap(({ Key }) => (kept.some(({ key }) => key === Key) ? [] : { Key }));
    if (Objects.length === 0) return;
    await awsCall('s3:DeleteObject', this.#deadline, (how) =>
      this.#s3.deleteObjects({ Bucket, Delete: { Objects } }, how),
    );
  }

  async remove(stack: DeployedStack): Promise<void> {
    await this.emptyBucket(stack);
    await awsCall('cloudformation:DeleteStack', this.#deadline, (how) =>
      this.#cloudFormation.deleteStack({ StackName: this.#name }, how),
    );
    await this.#settle(stack.id, 'DELETE_COMPLETE');
  }

  /** By id, which still names a stack that has been deleted. */
  async #settle(StackName: string, wanted: string): Promise<void> {
    let status: string;
    while ((status = (await this.#summary(StackName))?.StackStatus ?? 'DELETE_COMPLETE').endsWith('_IN_PROGRESS')) {
      await this.#deadline.sleep(BETWEEN_LOOKS);
    }
    if (status === wanted) return;
    const causes = await awsCall('cloudformation:DescribeStackEvents', this.#deadline, async (how) => {
      const found: string[] = [];
      // Newest first, back to the start of this operation.
      for await (const page of paginateDescribeStackEvents({ client: this.#cloudFormation }, { StackName }, how)) {
        for (const { LogicalResourceId = '', ResourceStatus, ResourceStatusReason = '' } of page.StackEvents ?? []) {
          if (ResourceStatusReason === 'User Initiated') return found;
          const isCause = ResourceStatus?.endsWith('_FAILED') && !ResourceStatusReason.includes('cancelled');
          if (isCause) found.unshift(`${LogicalResourceId}: ${ResourceStatusReason}`);
        }
      }
      return found;
    });
    throw new Error([`Stack ${this.#name} ended in ${status}.`, ...causes].join('\n'));
  }
}
