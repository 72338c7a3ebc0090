import { alertPermissions } from '../../shared/alerts/aws-sinks.ts';
import type { Config, ScopeConfig } from '../../shared/config/load.ts';
import { groupBy, uniqueBy } from '../../shared/model/collections.ts';
import { UsageError } from '../../shared/model/errors.ts';
import { type Access, type AssumedRole, type IamStatement, OWN_ACCOUNT } from '../../shared/providers/definition.ts';
import { definitionOf } from '../../shared/providers/registry.ts';
import { storeActions } from '../../shared/store/table.ts';
import { allow } from '../../shared/transport/aws.ts';
import { type FunctionKind, functionName, HOLD_ALIAS } from '../../shared/transport/lambda.ts';
import { secretPermissions } from '../../shared/transport/secrets.ts';
import { keyFilesOf } from '../../shared/transport/ssh/port.ts';
import {
  attribute,
  FUNCTIONS,
  localArn,
  logicalName,
  mayLog,
  policyOf,
  ref,
  type Resource,
  type Resources,
  rolePath,
  type StackFacts,
  TRUSTS_LAMBDA,
} from './template.ts';

/** IAM allows 10,240 and 6,144 characters; the rest is for ARNs that grow when CloudFormation fills them in. */
const INLINE_CHARACTERS = 9800;
const MANAGED_CHARACTERS = 5900;
/** IAM's default quota for one role. */
const MOST_MANAGED_POLICIES = 10;

interface Statement {
  Effect: 'Allow' | 'Deny';
  Action: readonly string[];
  Resource: unknown;
  Condition?: Record<string, Record<string, unknown>>;
}

const ACCESS: Record<FunctionKind, Access> = { sweep: 'list', events: 'list', check: 'act', runbook: 'act' };

const NETWORK_CHANGES = [
  'ec2:CreateNetworkInterface',
  'ec2:DeleteNetworkInterface',
  'ec2:AssignPrivateIpAddresses',
  'ec2:UnassignPrivateIpAddresses',
];

/** Lambda uses the role to attach the function to the VPC. Only the function's own calls carry its ARN. */
const VPC_STATEMENTS: Statement[] = [
  allow([...NETWORK_CHANGES, 'ec2:DescribeNetworkInterfaces', 'ec2:DescribeSubnets'], '*'),
  {
    Effect: 'Deny',
    Action: NETWORK_CHANGES,
    Resource: '*',
    Condition: { Null: { 'lambda:SourceFunctionArn': 'false' } },
  },
];

/** `account` is what the template calls the stack's account. */
function namingAccount(statement: IamStatement, account = OWN_ACCOUNT): Statement {
  const arns = [statement.Resource].flat();
  if (!arns.some((arn) => arn.includes(OWN_ACCOUNT))) return statement;
  return { ...statement, Resource: arns.map((arn) => ({ 'Fn::Sub': arn.replace(OWN_ACCOUNT, account) })) };
}

function scopeStatements(config: Config, kind: FunctionKind): Statement[] {
  const readsPrices = kind === 'sweep' || kind === 'runbook';
  return config.scopes.flatMap(({ provider, block, settings }) => {
    const definition = definitionOf(provider);
    const isNeeded = (action: string) => readsPrices || !definition.priceActions?.includes(action);
    return (definition.permissions?.(block, settings, ACCESS[kind]) ?? [])
      .map((each) => namingAccount({ ...each, Action: each.Action.filter(isNeeded) }))
      .filter(({ Action }) => Action.length > 0);
  });
}

/** What a function reads to log in to this scope's targets. */
function sshSecretsOf({ settings: { ssh }, provider, block }: ScopeConfig): string[] {
  const listed = definitionOf(provider).keyFiles?.(block) ?? [];
  return [...keyFilesOf(ssh), ...listed, ...(ssh.passphrase === undefined ? [] : [ssh.passphrase])];
}

/** All that one function may do. */
export function statementsFor(kind: FunctionKind, config: Config, { name, table }: StackFacts): Statement[] {
  const queue = attribute('Checks', 'Arn');
  const queueChecks = allow(['sqs:SendMessage'], queue);
  const startSweep = allow(['lambda:InvokeFunction'], localArn('lambda', `function:${functionName(name, 'sweep')}`));
  const alerts = [...alertPermissions(config.alerts), ...secretPermissions(config.links ? [config.links.secret] : [])];
  const logins = secretPermissions(config.scopes.flatMap(sshSecretsOf));
  const deadMan = secretPermissions(config.deadManUrl === undefined ? [] : [config.deadManUrl]);
  const takeChecks = allow(['sqs:ReceiveMessage', 'sqs:DeleteMessage', 'sqs:GetQueueAttributes'], queue);
  const own = {
    sweep: [queueChecks, startSweep, ...alerts, ...deadMan],
    check: [queueChecks, takeChecks, ...alerts, ...logins],
    events: [queueChecks],
    runbook: [startSweep, ...alerts, ...deadMan, ...logins],
  };
  return [
    mayLog(functionName(name, kind)),
    allow([...storeActions], localArn('dynamodb', `table/${table}`)),
    ...own[kind],
    ...(config.deploy.vpc ? VPC_STATEMENTS : []),
    ...scopeStatements(config, kind),
  ];
}

const lengthOf = (statements: Statement[]) => JSON.stringify(policyOf(statements)).length;

/** Statements that differ only in their resources become one, unless that would be too long for any policy. */
function merged(statements: Statement[]): Statement[] {
  const alike = groupBy(statements, (each) => JSON.stringify({ ...each, Resource: each.Resource === '*' }));
  return [...alike.values()].flatMap((same) => {
    const resources = uniqueBy(same.map(({ Resource }) => Resource).flat(), (each) => JSON.stringify(each));
    const one = (Resource: unknown) => ({ ...same[0], Resource });
    const all = one(resources.length === 1 ? resources[0] : resources);
    return lengthOf([all]) <= MANAGED_CHARACTERS ? [all] : resources.map(one);
  });
}

/** A role with its statements inline, and in managed policies as far as they do not fit. */
function roleResources(id: string, properties: Record<string, unknown>, statements: Statement[]): Resources {
  const inline: Statement[] = [];
  const managed: Statement[][] = [];
  for (const statement of merged(statements)) {
    const fits = (policy: Statement[], room: number) => lengthOf([...policy, statement]) <= room;
    const policy = fits(inline, INLINE_CHARACTERS) ? inline : managed.find((each) => fits(each, MANAGED_CHARACTERS));
    if (policy) policy.push(statement);
    else if (managed.length < MOST_MANAGED_POLICIES && fits([], MANAGED_CHARACTERS)) managed.push([statement]);
    else {
      throw new UsageError(
        `The permissions of ${id} are longer than IAM allows. Use wildcards in tags and {tag} in key names, or split the scopes over several stacks.`,
      );
    }
  }
  const policies = managed.map((policy, index) => {
    const resource = { Type: 'AWS::IAM::ManagedPolicy', Properties: { PolicyDocument: policyOf(policy) } };
    return [`${id}Policy${index + 1}`, resource] as const;
  });
  const Properties = {
    ...properties,
    Policies: [{ PolicyName: 'lastcall', PolicyDocument: policyOf(inline) }],
    ...(policies.length > 0 && { ManagedPolicyArns: policies.map(([name]) => ref(name)) }),
  };
  return { [id]: { Type: 'AWS::IAM::Role', Properties }, ...Object.fromEntries(policies) };
}

export function functionRoles(config: Config, stack: StackFacts): Resources {
  const properties = { Path: rolePath(stack.name), AssumeRolePolicyDocument: TRUSTS_LAMBDA };
  return Object.fromEntries(
    FUNCTIONS.flatMap((kind) =>
      Object.entries(roleResources(`${logicalName(kind)}Role`, properties, statementsFor(kind, config, stack))),
    ),
  );
}

/** For people who may hold and wake, and not reap. IAM cannot see a payload, but it can tell an alias from its function. */
export function holdPolicy(stack: string): Resource {
  const alias = localArn('lambda', `function:${functionName(stack, 'runbook')}:${HOLD_ALIAS}`);
  return {
    Type: 'AWS::IAM::ManagedPolicy',
    Properties: { PolicyDocument: policyOf([allow(['lambda:InvokeFunction'], alias)]) },
  };
}

/** A CloudFormation template for each role that a scope assumes, by file name. Each goes into that role's account. */
export function assumedRoleTemplates(config: Config, stack: string): Record<string, object> {
  const uses = config.scopes.flatMap(
    ({ provider, block, settings }) => definitionOf(provider).assumedRole?.(block, settings) ?? [],
  );
  return Object.fromEntries(
    [...groupBy(uses, ({ roleArn }) => roleArn)].flatMap(([arn, same]) => {
      const [, account, Path, RoleName] = /::(\d+):role(\/(?:.*\/)?)(.+)$/.exec(arn ?? '') ?? [];
      if (account === undefined || RoleName === undefined) return [];
      const properties = { RoleName, Path, AssumeRolePolicyDocument: trustPolicy(stack, same) };
      const statements = same.flatMap((use) => use.statements).map((each) => namingAccount(each, '${LastcallAccount}'));
      const template = {
        AWSTemplateFormatVersion: '2010-09-09',
        Description: `The role that the lastcall stack ${stack} assumes in account ${account}`,
        Parameters: {
          LastcallAccount: { Type: 'String', AllowedPattern: '\\d{12}', Description: 'The account of the stack' },
        },
        Resources: roleResources('Role', properties, statements),
      };
      return [[`role-${account}-${RoleName}.json`, template]];
    }),
  );
}

function trustPolicy(stack: string, uses: AssumedRole[]) {
  const inAccount = (resource: string) => ({
    'Fn::Sub': `arn:\${AWS::Partition}:iam::\${LastcallAccount}:${resource}`,
  });
  const Statement = [...new Set(uses.map(({ externalId }) => externalId))].map((externalId) => ({
    Effect: 'Allow',
    Principal: { AWS: inAccount('root') },
    Action: 'sts:AssumeRole',
    Condition: {
      ArnLike: { 'aws:PrincipalArn': inAccount(`role${rolePath(stack)}*`) },
      ...(externalId !== undefined && { StringEquals: { 'sts:ExternalId': externalId } }),
    },
  }));
  return policyOf(Statement);
}
