import {
  DescribeFleetsCommand,
  DescribeInstanceAttributeCommand,
  DescribeInstanceStatusCommand,
  DescribeInstanceTypesCommand,
  DescribeSpotFleetRequestsCommand,
  DescribeSpotInstanceRequestsCommand,
  DescribeSpotPriceHistoryCommand,
  type EC2Client,
  StopInstancesCommand,
  TerminateInstancesCommand,
} from '@aws-sdk/client-ec2';
import type { Deadline } from '../../model/deadline.ts';
import type { Finding } from '../../model/provider.ts';
import type { Target } from '../../model/target.ts';
import { counted } from '../../model/text.ts';
import { awsErrorCode } from '../../transport/aws.ts';
import type { ScopeSettings } from '../definition.ts';
import { callerIdentity, fixFor, whatFailed } from './account.ts';
import { describeAll } from './describe.ts';
import { detailOf } from './detail.ts';
import { tagValue } from './instance.ts';
import { candidates, type Inventory, readPage } from './listing.ts';
import { reachableCalls } from './permissions.ts';
import { askPriceList } from './price.ts';
import { isLeftOut } from './selection.ts';
import { escapeWildcards } from './wildcards.ts';

type Trial = (ec2: EC2Client, options: { abortSignal: AbortSignal }) => Promise<unknown>;

const DRY = { DryRun: true } as const;

const READS: Record<string, Trial> = {
  DescribeInstanceTypes: (ec2, send) =>
    ec2.send(new DescribeInstanceTypesCommand({ ...DRY, InstanceTypes: ['t3.micro'] }), send),
  DescribeInstanceStatus: (ec2, send) => ec2.send(new DescribeInstanceStatusCommand(DRY), send),
  DescribeSpotInstanceRequests: (ec2, send) => ec2.send(new DescribeSpotInstanceRequestsCommand(DRY), send),
  DescribeFleets: (ec2, send) => ec2.send(new DescribeFleetsCommand(DRY), send),
  DescribeSpotFleetRequests: (ec2, send) => ec2.send(new DescribeSpotFleetRequestsCommand(DRY), send),
  DescribeSpotPriceHistory: (ec2, send) =>
    ec2.send(new DescribeSpotPriceHistoryCommand({ ...DRY, InstanceTypes: ['t3.micro'] }), send),
};

/** These are allowed by an instance's tags, so they can only be tried on one that the scope selects. */
const ON_INSTANCE = {
  DescribeInstanceAttribute: (InstanceId) => (ec2, send) =>
    ec2.send(new DescribeInstanceAttributeCommand({ ...DRY, InstanceId, Attribute: 'disableApiStop' }), send),
  StopInstances: (id) => (ec2, send) => ec2.send(new StopInstancesCommand({ ...DRY, InstanceIds: [id] }), send),
  TerminateInstances: (id) => (ec2, send) =>
    ec2.send(new TerminateInstancesCommand({ ...DRY, InstanceIds: [id] }), send),
} satisfies Record<string, (instanceId: string) => Trial>;

const FOR_PRICES_ONLY = /DescribeSpotPriceHistory|GetProducts/;

const allowed = (check: string): Finding => ({ check, state: 'ok', message: 'allowed' });

const failure = (check: string, error: unknown): Finding => ({
  check,
  state: FOR_PRICES_ONLY.test(check) ? 'warning' : 'failed',
  message: whatFailed(error),
  fix: fixFor(error) ?? 'Check that AWS can be reached from here, and try again.',
});

/** Reads on until it meets an instance that the scope selects. */
async function findSample(inventory: Inventory, region: string, deadline: Deadline) {
  const leftOut: Target[] = [];
  let sample: Target | undefined;
  let token: string | undefined;
  do {
    const page = await readPage(inventory, region, token, deadline);
    for (const target of await candidates(inventory, page.instances, deadline)) {
      if (isLeftOut(inventory.config, detailOf(target))) leftOut.push(target);
      else sample ??= target;
    }
    token = page.nextToken;
  } while (!sample && token !== undefined);
  return { sample, leftOut };
}

async function diagnoseRegion(inventory: Inventory, scope: ScopeSettings, region: string, deadline: Deadline) {
  const listing = `ec2:DescribeInstances in ${region}`;
  let found;
  try {
    found = await findSample(inventory, region, deadline);
  } catch (error) {
    return [failure(listing, error)];
  }
  const { sample, leftOut } = found;

  async function attempt([call, trial]: [string, Trial]): Promise<Finding> {
    const check = `ec2:${call} in ${region}`;
    try {
      await inventory.account.call(region, call, deadline, trial);
      return allowed(check);
    } catch (error) {
      return awsErrorCode(error) === 'DryRunOperation' ? allowed(check) : failure(check, error);
    }
  }

  const onInstance = [
    'DescribeInstanceAttribute' as const,
    ...(scope.mode === 'enforce' ? reachableCalls(scope.policy) : []),
  ];
  const trials = Object.entries(READS);
  if (sample) for (const call of onInstance) trials.push([call, ON_INSTANCE[call](sample.name)]);
  const findings = [allowed(listing), ...(await Promise.all(trials.map(attempt)))];

  if (!sample) {
    findings.push({
      check: `instances in ${region}`,
      state: 'warning',
      message: `The scope selects none, so ${onInstance.join(' and ')} could not be tried.`,
      fix: 'If some should match, check tags and instanceTypes: tags are case-sensitive.',
    });
  }
  if (leftOut.length > 0) {
    const named = leftOut.map((target) => `${target.name} (${detailOf(target).idleByDesign ?? ''})`);
    findings.push({ check: `left out in ${region}`, state: 'ok', message: `idle by design: ${named.join(', ')}` });
  }
  return findings;
}

/** Stopped instances count too, since it is only the spelling that is in doubt. Nothing is said of regions that cannot be listed. */
async function groupByFindings({ account, config }: Inventory, key: string | undefined, deadline: Deadline) {
  if (key === undefined) return [];
  const filters = [{ Name: 'tag-key', Values: [escapeWildcards(key)] }];
  const pages = await Promise.allSettled(
    config.regions.map((region) => describeAll(account, region, filters, deadline)),
  );
  const tagged = pages.flatMap((page) => (page.status === 'fulfilled' ? page.value.instances : []));
  const count = tagged.filter(({ Tags }) => tagValue(Tags, key)).length;
  if (count === 0 && pages.some(({ status }) => status === 'rejected')) return [];
  const finding: Finding =
    count > 0
      ? { check: 'groupBy', state: 'ok', message: `the tag ${key} is on ${counted(count, 'instance')}` }
      : {
          check: 'groupBy',
          state: 'warning',
          message: `No instance has the tag ${key}, so it keeps none together.`,
          fix: 'If some should have it, check its spelling: tags are case-sensitive.',
        };
  return [finding];
}

/** Never acts: every call that could is a dry run. Instance Connect has none, so only a probe tries it. */
export async function diagnose(inventory: Inventory, scope: ScopeSettings, deadline: Deadline): Promise<Finding[]> {
  const { config } = inventory;
  const check = 'AWS credentials';
  let credentials: Finding;
  try {
    const { Arn } = await callerIdentity(config, config.regions[0] ?? '', deadline.atMost(deadline.remaining / 3));
    credentials = { check, state: 'ok', message: Arn };
  } catch (error) {
    credentials = failure(check, error);
    // Refused credentials would fail every other check the same way. A silent first region would not.
    if (fixFor(error)) return [credentials];
  }
  const priceList = askPriceList({ instanceType: 't3.micro' }, deadline).then(
    () => allowed('pricing:GetProducts'),
    (error: unknown) => failure('pricing:GetProducts', error),
  );
  const grouping = groupByFindings(inventory, scope.groupBy, deadline);
  const regions = await Promise.all(config.regions.map((region) => diagnoseRegion(inventory, scope, region, deadline)));
  return [credentials, ...regions.flat(), ...(await grouping), await priceList];
}
