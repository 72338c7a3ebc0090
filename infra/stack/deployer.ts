import type { Config } from '../../shared/config/load.ts';
import { definitionOf } from '../../shared/providers/registry.ts';
import { storeActions } from '../../shared/store/table.ts';
import { clustersOf, parametersOf } from './preflight.ts';
import { policyOf, rolePath, type StackFacts } from './template.ts';

/** Of the stack's name, CloudFormation keeps at least this much in the names that it makes up. */
const KEPT_IN_NAMES = 20;

const ON_ROLES =
  'CreateRole DeleteRole GetRole UpdateRole UpdateAssumeRolePolicy TagRole UntagRole PutRolePolicy GetRolePolicy DeleteRolePolicy ListRolePolicies AttachRolePolicy DetachRolePolicy ListAttachedRolePolicies';
const ON_POLICIES =
  'CreatePolicy DeletePolicy GetPolicy ListEntitiesForPolicy CreatePolicyVersion GetPolicyVersion DeletePolicyVersion ListPolicyVersions';
const ON_TABLE =
  'CreateTable UpdateTable UpdateTimeToLive UpdateContinuousBackups Describe* GetResourcePolicy ListTagsOfResource TagResource UntagResource';

/** What `deploy` and `undeploy` need. CloudFormation makes its own calls with the same credentials. */
export function deployerPolicy({ name, table }: StackFacts, config: Config, region: string) {
  const start = name.length < KEPT_IN_NAMES ? `${name}-` : name.slice(0, KEPT_IN_NAMES);
  const allow = (service: string, actions: string, Resource: string[], Condition?: object) => ({
    Effect: 'Allow',
    Action: actions.split(' ').map((action) => `${service}:${action}`),
    Resource,
    Condition,
  });
  const local = (service: string, actions: string, ...resources: string[]) =>
    allow(
      service,
      actions,
      resources.map((resource) => `arn:*:${service}:${region}:*:${resource}`),
    );
  const roles = [`arn:*:iam::*:role${rolePath(name)}*`, `arn:*:iam::*:role/${start}*LinkRole-*`];
  const parameters = parametersOf(config).map((each) =>
    each.startsWith('arn:') ? each : `arn:*:ssm:${region}:*:parameter/${each.replace(/^\//, '')}`,
  );
  const clusters = clustersOf(config).flatMap((each) => [
    `arn:*:eks:${each.region}:*:cluster/${each.name}`,
    `arn:*:eks:${each.region}:*:access-entry/${each.name}/*`,
  ]);
  const network =
    'DescribeSubnets DescribeSecurityGroups DescribeRouteTables DescribeVpcEndpoints DescribeVpcs DescribeNetworkInterfaces GetSecurityGroupsForVpc';
  const Statement = [
    local('cloudformation', 'CreateStack UpdateStack DeleteStack DescribeStack*', `stack/${name}/*`),
    allow('s3', '*', [`arn:*:s3:::${start.toLowerCase()}*serverlessdeployment*`]),
    allow('iam', ON_ROLES, roles),
    // A role that does not exist yet is asked about without its path.
    allow('iam', 'GetRole', [`arn:*:iam::*:role/${start}*`]),
    allow('iam', 'PassRole', roles, { StringEquals: { 'iam:PassedToService': 'lambda.amazonaws.com' } }),
    allow('iam', ON_POLICIES, [`arn:*:iam::*:policy/${start}*`]),
    local('lambda', '*', `function:${name}-*`),
    local('lambda', 'ListTags TagResource UntagResource', 'event-source-mapping:*'),
    allow('lambda', 'GetEventSourceMapping', ['*']),
    allow('lambda', 'CreateEventSourceMapping UpdateEventSourceMapping DeleteEventSourceMapping', ['*'], {
      StringLike: { 'lambda:FunctionArn': `arn:*:lambda:${region}:*:function:${name}-*` },
    }),
    local('dynamodb', ON_TABLE, `table/${table}`),
    {
      Effect: 'Allow',
      Action: [...storeActions, 'dynamodb:Scan'],
      Resource: [`arn:*:dynamodb:${region}:*:table/${table}`],
    },
    local('sqs', '*', `${name}-checks`, `${name}-dead-letters`),
    local('sns', '*', `${name}-alarms`),
    local('events', '*', `rule/${start}*`, `rule/*/${start}*`),
    local('events', 'DescribeEventBus', 'event-bus/*'),
    local('logs', '*', `log-group:/aws/lambda/${name}-*`),
    allow('logs', 'DescribeLogGroups', ['*']),
    allow('cloudwatch', '*', [
      `arn:*:cloudwatch:${region}:*:alarm:${name}-*`,
      `arn:*:cloudwatch::*:dashboard/${name}-*`,
    ]),
    allow('ssm', 'GetParameter', parameters),
    allow('ec2', network, config.deploy.vpc ? ['*'] : []),
    allow('eks', 'DescribeCluster DescribeAccessEntry', clusters),
    ...config.scopes.flatMap(({ provider, block }) => definitionOf(provider).deployerPermissions?.(block) ?? []),
  ];
  return policyOf(Statement.filter(({ Resource }) => Resource.length > 0));
}
