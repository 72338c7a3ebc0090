import { allow } from '../../shared/transport/aws.ts';
import type { FunctionKind } from '../../shared/transport/lambda.ts';

export interface Resource {
  Type: string;
  Properties: Record<string, unknown>;
  DependsOn?: string[];
  Condition?: string;
  DeletionPolicy?: 'Retain';
  UpdateReplacePolicy?: 'Retain';
}

export type Resources = Record<string, Resource>;

/** What a template's parts need to know of the stack. */
export interface StackFacts {
  name: string;
  table: string;
}

export const FUNCTIONS = ['sweep', 'check', 'events', 'runbook'] as const satisfies FunctionKind[];

/** The start of a function's logical ids: `Sweep` in `SweepLambdaFunction`. */
export const logicalName = (kind: FunctionKind) => kind.charAt(0).toUpperCase() + kind.slice(1);

/** The logical id of the bucket that holds the code. */
export const BUCKET = 'ServerlessDeploymentBucket';

export const ref = (id: string) => ({ Ref: id });
export const attribute = (id: string, name: string) => ({ 'Fn::GetAtt': [id, name] });

/** Of a resource in the stack's own account and region. */
export function localArn(service: string, resource: string) {
  return { 'Fn::Sub': `arn:\${AWS::Partition}:${service}:\${AWS::Region}:\${AWS::AccountId}:${resource}` };
}

/** Other accounts trust the functions' roles by this path, which outlives any one role. */
export const rolePath = (stack: string) => `/lastcall/${stack}/`;

export const policyOf = (Statement: object[]) => ({ Version: '2012-10-17', Statement });

export const TRUSTS_LAMBDA = policyOf([
  { Effect: 'Allow', Principal: { Service: 'lambda.amazonaws.com' }, Action: 'sts:AssumeRole' },
]);

export const mayLog = (functionName: string) =>
  allow(['logs:CreateLogStream', 'logs:PutLogEvents'], localArn('logs', `log-group:/aws/lambda/${functionName}:*`));

export const logGroupOf = (functionName: string, RetentionInDays: number): Resource => ({
  Type: 'AWS::Logs::LogGroup',
  Properties: { LogGroupName: `/aws/lambda/${functionName}`, RetentionInDays },
});

export const runbookAlias = (Name: string): Resource => ({
  Type: 'AWS::Lambda::Alias',
  Properties: { Name, FunctionName: ref('RunbookLambdaFunction'), FunctionVersion: '$LATEST' },
});

export const RUNTIME = { Runtime: 'nodejs24.x', Architectures: ['arm64'] };
