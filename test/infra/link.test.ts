import { createRequire } from 'node:module';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { stackTemplate } from '../../infra/stack/stack.ts';
import { startFrontDoor } from '../rig/lambda-front-door.ts';
import { allows, statementsOf } from '../rig/lambda-iam.ts';
import { planOf } from '../rig/lambda-package.ts';

const ARN = 'arn:aws:lambda:us-east-1:123456789012:function:watch-runbook';
const configWith = (links) => ({
  stack: 'watch',
  links,
  scopes: [{ name: 'gpu', mode: 'enforce', ec2: { regions: 'us-east-1', instanceConnect: true } }],
});
const resourcesOf = async (links) => stackTemplate(await planOf(configWith(links))).Resources;

let Resources, door, answer;
const received = [];
beforeAll(async () => {
  Resources = await resourcesOf({ secret: 'ssm:/lastcall/link-secret' });
  door = await startFrontDoor({ 'watch-runbook': (payload) => (received.push(payload), answer) });
});
afterAll(() => door.stop());

test('without links nothing is public, and a secret that is written out is not deployed', async () => {
  expect(Object.keys(await resourcesOf()).filter((id) => id.startsWith('Link'))).toEqual([]);
  await expect(resourcesOf({ secret: 'thirty-two characters or more of it' })).rejects.toThrow(
    'links.secret is written out',
  );
});

test('the public function may write its log and ask for a page, and those that sign may read the secret', () => {
  const may = (role, action, resource) => allows(statementsOf({ Resources }, `${role}Role`), { action, resource });
  const actions = statementsOf({ Resources }, 'LinkRole').flatMap(({ Action }) => Action);
  expect(actions).toEqual(['logs:CreateLogStream', 'logs:PutLogEvents', 'lambda:InvokeFunction']);
  expect([`${ARN}:link`, ARN, `${ARN}:$LATEST`].map((arn) => may('Link', 'lambda:InvokeFunction', arn))).toEqual([
    true,
    false,
    false,
  ]);
  const secret = 'arn:aws:ssm:us-east-1:123456789012:parameter/lastcall/link-secret';
  const readers = ['Sweep', 'Check', 'Events', 'Runbook', 'Link'].filter((role) =>
    may(role, 'ssm:GetParameter', secret),
  );
  expect(readers).toEqual(['Sweep', 'Check', 'Runbook']);
});

test("the template's code passes a request on under the alias, and keeps a failure to itself", async () => {
  const { Code, Environment } = Resources.LinkFunction.Properties;
  const sdk = createRequire(import.meta.url)('@aws-sdk/client-lambda');
  const credentials = { accessKeyId: 'link', secretAccessKey: 'testing' };
  class Local extends sdk.LambdaClient {
    constructor(options) {
      super({ ...options, endpoint: door.endpoint, region: 'us-east-1', credentials });
    }
  }
  const exports = {};
  const require = () => ({ InvokeCommand: sdk.InvokeCommand, LambdaClient: Local });
  new Function('require', 'exports', 'process', Code.ZipFile)(require, exports, { env: Environment.Variables });
  const post = (body) =>
    exports.handler({
      rawPath: '/a.b',
      body: btoa(body),
      isBase64Encoded: true,
      requestContext: { http: { method: 'POST' } },
    });

  answer = { statusCode: 200, headers: { 'referrer-policy': 'no-referrer' }, body: 'the page' };
  expect(await post('do=keep')).toEqual(answer);
  expect(await post('x'.repeat(1000))).toMatchObject({ statusCode: 413 });
  expect([received, door.qualifiers]).toEqual([[{ method: 'POST', path: '/a.b', body: 'do=keep' }], ['link']]);
  answer = { errorType: 'Error', errorMessage: 'a private matter' };
  expect(await post('')).toMatchObject({ statusCode: 503, body: expect.not.stringContaining('private') });
});
