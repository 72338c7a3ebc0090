// The public side of links. It has no secret, no config and no access to the table: it can only hand a request to the
// runbook function, through an alias under which that function does nothing but answer links.
import type { Config } from '../../shared/config/load.ts';
import { LINK_ALIAS } from '../../shared/lambda/contract.ts';
import { LONGEST_FORM } from '../../shared/runbook/link.ts';
import { allow } from '../../shared/transport/aws.ts';
import { functionName } from '../../shared/transport/lambda.ts';
import {
  attribute,
  localArn,
  logGroupOf,
  mayLog,
  policyOf,
  ref,
  type Resources,
  runbookAlias,
  RUNTIME,
  TRUSTS_LAMBDA,
} from './template.ts';

const TIMEOUT_SECONDS = 60;

/** All the code that strangers reach. It stands in the template, and uses the SDK that Lambda provides. */
const RELAY = `
const { InvokeCommand, LambdaClient } = require('@aws-sdk/client-lambda');
const lambda = new LambdaClient({ maxAttempts: 1 });
const plain = (statusCode, body) => ({ statusCode, body, headers: { 'content-type': 'text/plain', 'cache-control': 'no-store' } });

exports.handler = async ({ rawPath: path, body: sent = '', isBase64Encoded, requestContext }) => {
  const body = Buffer.from(sent, isBase64Encoded ? 'base64' : 'utf8').toString();
  if (body.length > ${LONGEST_FORM} || path.length > 8192) return plain(413, 'The request is too large.');
  try {
    const Payload = JSON.stringify({ method: requestContext.http.method, path, body });
    const command = new InvokeCommand({ FunctionName: process.env.RUNBOOK, Qualifier: '${LINK_ALIAS}', Payload });
    const reply = await lambda.send(command, { abortSignal: AbortSignal.timeout(${(TIMEOUT_SECONDS - 5) * 1000}) });
    if (!reply.FunctionError) return JSON.parse(reply.Payload.transformToString());
  } catch (error) {
    console.error('the runbook function did not answer:', error.name);
  }
  return plain(503, 'lastcall has not answered yet. Open the link again in a minute, to see what has happened.');
};
`;

export const LINK_URL = attribute('LinkUrl', 'FunctionUrl');

export function linkResources({ links, deploy }: Config, stack: string): Resources {
  if (!links) return {};
  const { linkConcurrency, logRetentionDays } = deploy;
  const name = `${stack}-link`;
  const runbook = functionName(stack, 'runbook');
  const forEveryone = (Action: string, condition: object) => ({
    Type: 'AWS::Lambda::Permission',
    Properties: { FunctionName: ref('LinkFunction'), Principal: '*', Action, ...condition },
  });
  const mayRelay = allow(['lambda:InvokeFunction'], localArn('lambda', `function:${runbook}:${LINK_ALIAS}`));
  const PolicyDocument = policyOf([mayLog(name), mayRelay]);
  return {
    // Not under the path of the other roles, which other accounts trust.
    LinkRole: {
      Type: 'AWS::IAM::Role',
      Properties: { AssumeRolePolicyDocument: TRUSTS_LAMBDA, Policies: [{ PolicyName: 'lastcall', PolicyDocument }] },
    },
    LinkLogGroup: logGroupOf(name, logRetentionDays),
    LinkFunction: {
      Type: 'AWS::Lambda::Function',
      Properties: {
        FunctionName: name,
        Description: 'Passes visits to a link on to the runbook function',
        ...RUNTIME,
        Handler: 'index.handler',
        Code: { ZipFile: RELAY },
        Role: attribute('LinkRole', 'Arn'),
        MemorySize: 256,
        Timeout: TIMEOUT_SECONDS,
        Environment: { Variables: { RUNBOOK: runbook } },
        ...(linkConcurrency > 0 && { ReservedConcurrentExecutions: linkConcurrency }),
      },
    },
    LinkUrl: {
      Type: 'AWS::Lambda::Url',
      Properties: { TargetFunctionArn: attribute('LinkFunction', 'Arn'), AuthType: 'NONE' },
    },
    LinkUrlPermission: forEveryone('lambda:InvokeFunctionUrl', { FunctionUrlAuthType: 'NONE' }),
    LinkInvokePermission: forEveryone('lambda:InvokeFunction', { InvokedViaFunctionUrl: true }),
    LinkAlias: runbookAlias(LINK_ALIAS),
  };
}
