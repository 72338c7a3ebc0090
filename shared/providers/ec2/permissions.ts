import { digest } from '../../model/text.ts';
import { allow } from '../../transport/aws.ts';
import { type Access, type IamStatement, OWN_ACCOUNT, type ScopeSettings } from '../definition.ts';
import { reachableActions } from '../vm/abilities.ts';
import { type Ec2Config, roleAccountOf } from './schema.ts';
import { iamPatterns } from './wildcards.ts';

const LISTING = [
  'ec2:DescribeInstances',
  'ec2:DescribeInstanceTypes',
  'ec2:DescribeSpotInstanceRequests',
  'ec2:DescribeFleets',
  'ec2:DescribeSpotFleetRequests',
  'ec2:DescribeSpotPriceHistory',
  'ec2:DescribeVolumes',
];

const PARTITIONS = { 'cn-': 'aws-cn', 'us-gov-': 'aws-us-gov', 'eusc-': 'aws-eusc' };

const partitionOf = (region: string) =>
  Object.entries(PARTITIONS).find(([prefix]) => region.startsWith(prefix))?.[1] ?? 'aws';

const CALLS = { stop: ['StopInstances', 'StartInstances'], terminate: ['TerminateInstances'] };

function onSelectedInstances(config: Ec2Config, actions: string[], instanceTypes?: string[]): IamStatement {
  const conditions = Object.entries(config.tags).map(([key, patterns]): [string, string[]] => [
    `aws:ResourceTag/${key}`,
    patterns.flatMap(iamPatterns),
  ]);
  if (instanceTypes) conditions.push(['ec2:InstanceType', instanceTypes.flatMap(iamPatterns)]);
  const account = roleAccountOf(config) ?? '*';
  const instances = config.regions.map((region) => `arn:${partitionOf(region)}:ec2:${region}:${account}:instance/*`);
  return allow(actions, instances, conditions.length > 0 ? { StringLike: Object.fromEntries(conditions) } : undefined);
}

const inRegions = ({ regions }: Ec2Config, actions: string[]) =>
  allow(actions, '*', { StringEquals: { 'aws:RequestedRegion': regions } });

/** To start an instance, its caller must let EC2 use the keys of its disks. Which keys those are is not known beforehand. */
function diskKeyGrants({ regions }: Ec2Config): IamStatement {
  const keys = regions.map((region) => `arn:${partitionOf(region)}:kms:${region}:*:key/*`);
  return allow(['kms:CreateGrant'], keys, {
    Bool: { 'kms:GrantIsForAWSResource': 'true' },
    StringEquals: { 'kms:ViaService': regions.map((region) => `ec2.${region}.amazonaws.com`) },
  });
}

/** What the names of a scope's documents start with, in any release. It stands for all that the config puts into them. */
export const documentPrefix = ({ beforeStop, ssh }: ScopeSettings): string =>
  `lastcall-${digest(beforeStop?.command ?? '', String(ssh.user === 'root'))}-`;

export const documentArn = (region: string, account: string, name: string): string =>
  `arn:${partitionOf(region)}:ssm:${region}:${account}:document/${name}`;

/** Anyone can share a document of any name, so its account is never a wildcard. */
function runCommandStatements(config: Ec2Config, scope: ScopeSettings): IamStatement[] {
  const documents = config.regions.map((region) => documentArn(region, OWN_ACCOUNT, `${documentPrefix(scope)}*`));
  return [
    onSelectedInstances(config, ['ssm:SendCommand']),
    allow(['ssm:SendCommand'], documents),
    inRegions(config, ['ssm:DescribeInstanceInformation', 'ssm:GetCommandInvocation']),
  ];
}

export function deployerPermissions({ probe, regions, roleArn }: Ec2Config): IamStatement[] {
  const Action = ['ssm:CreateDocument', ...(roleArn ? ['ssm:ModifyDocumentPermission'] : [])];
  const Resource = regions.map((region) => documentArn(region, '*', 'lastcall-*'));
  return probe === 'ssm' ? [allow(Action, Resource)] : [];
}

/** What must be allowed in the account that holds the instances. With `roleArn`, this is that role's policy. */
export function accountStatements(config: Ec2Config, scope: ScopeSettings, access: Access = 'act'): IamStatement[] {
  if (access === 'list') return [inRegions(config, LISTING)];

  const destructive = access === 'act' && scope.mode === 'enforce' ? reachableActions(scope.policy) : [];
  // An instance's attributes include its user data, so reading them is held to the selection too.
  const actions = ['DescribeInstanceAttribute', ...destructive.flatMap((action) => CALLS[action])].map(
    (call) => `ec2:${call}`,
  );
  return [
    inRegions(config, [...LISTING, 'ec2:DescribeInstanceStatus']),
    onSelectedInstances(config, actions, config.instanceTypes),
    // These two have no condition key for the instance type.
    ...(config.probe === 'ssm' ? runCommandStatements(config, scope) : []),
    ...(config.instanceConnect ? [onSelectedInstances(config, ['ec2-instance-connect:SendSSHPublicKey'])] : []),
    ...(destructive.includes('stop') ? [diskKeyGrants(config)] : []),
  ];
}

export function permissions(config: Ec2Config, scope: ScopeSettings, access: Access): IamStatement[] {
  const own = config.roleArn ? [allow(['sts:AssumeRole'], config.roleArn)] : accountStatements(config, scope, access);
  return [...own, allow(['pricing:GetProducts'], '*')];
}
