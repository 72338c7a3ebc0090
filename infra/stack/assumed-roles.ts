import type { Config } from '../../shared/config/load.ts';
import { groupBy } from '../../shared/model/collections.ts';
import type { AssumedRole } from '../../shared/providers/definition.ts';
import { definitionOf } from '../../shared/providers/registry.ts';
import { roleResources } from './iam.ts';
import { rolePath } from './template.ts';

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
      const statements = same.flatMap((use) => use.statements);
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
  return { Version: '2012-10-17', Statement };
}
