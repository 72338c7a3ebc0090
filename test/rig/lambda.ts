// A stack deployed to moto, whose functions run from their zips. This file plays the parts that moto does not: the
// schedule, the SQS poller and Lambda's front door. The table is on dynalite, since moto's conditions are not atomic.
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CreateTableCommand, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { EventBridge } from '@aws-sdk/client-eventbridge';
import { Lambda } from '@aws-sdk/client-lambda';
import { SQS } from '@aws-sdk/client-sqs';
import { SSM } from '@aws-sdk/client-ssm';
import dynalite from 'dynalite';
import { functionRoles } from '../../infra/stack/iam.ts';
import { logicalName } from '../../infra/stack/template.ts';
import { BUNDLED_CONFIG, encodeConfig } from '../../shared/lambda/contract.ts';
import { startAwsProxy } from './aws-proxy.ts';
import { startFrontDoor } from './lambda-front-door.ts';
import { LAMBDA_TOOLS, startFunction } from './lambda-function.ts';
import { statementsOf } from './lambda-iam.ts';
import { planOf, projectWith, runWithHandlers, templateOf, unpack } from './lambda-package.ts';
import { startMoto } from './moto.ts';

export const STACK_TOOLS = ['moto', ...LAMBDA_TOOLS];

const SCHEDULED = { source: 'aws.events', 'detail-type': 'Scheduled Event', detail: {} };

/** Emulators for an account with nothing in it. Its clients go behind the proxies' backs, so they are not recorded. */
export async function startAccount() {
  const moto = await startMoto();
  const server = dynalite({ createTableMs: 0 });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const tables = await startAwsProxy(server.address().port);
  const direct = (endpoint) => ({
    endpoint,
    region: 'us-east-1',
    credentials: { accessKeyId: 'testing', secretAccessKey: 'testing' },
  });
  const at = direct(moto.directEndpoint);
  const clients = {
    sqs: new SQS({ ...at, useQueueUrlAsEndpoint: false }),
    ssm: new SSM(at),
    events: new EventBridge(at),
    lambda: new Lambda(at),
    dynamoDb: new DynamoDBClient(direct(`http://127.0.0.1:${server.address().port}`)),
  };
  const { sqs, ssm, events } = clients;
  const started = [];

  async function receive(QueueUrl) {
    const messages = [];
    for (;;) {
      const { Messages = [] } = await sqs.receiveMessage({
        QueueUrl,
        MaxNumberOfMessages: 10,
        VisibilityTimeout: 3600,
      });
      if (Messages.length === 0) return messages;
      messages.push(...Messages);
    }
  }

  return {
    moto,
    /** The proxy in front of dynalite. */
    tables,
    ...clients,
    receive,
    /** What a stack has started, which `stop` ends too. */
    started,
    putSecret: (Name, Value) => ssm.putParameter({ Name, Value, Type: 'SecureString' }),
    /** Gives a function that reads every event so far that fitted the pattern. */
    async listen(Name, pattern) {
      const { QueueUrl } = await sqs.createQueue({ QueueName: Name });
      await events.putRule({ Name, EventPattern: JSON.stringify(pattern) });
      await events.putTargets({
        Rule: Name,
        Targets: [{ Id: Name, Arn: `arn:aws:sqs:us-east-1:123456789012:${Name}` }],
      });
      const heard = [];
      return async () => {
        heard.push(...(await receive(QueueUrl)).map(({ Body }) => JSON.parse(Body)));
        return [...heard];
      };
    },
    async stop() {
      for (const client of Object.values(clients)) client.destroy();
      await Promise.all([...started, moto, tables].map((running) => running.stop()));
      server.closeAllConnections();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}

/**
 * Runs `lastcall deploy`. Each function signs its calls with its own name as the access key, and the deployment with
 * `deployer`. `cli` runs a command line in a folder, and `before` is given it ahead of the deployment.
 */
export async function deployStack(
  account,
  config,
  { project = projectWith(config), cli = runWithHandlers, before } = {},
) {
  const { moto, tables, sqs, events, lambda, dynamoDb, started } = account;
  const name = config.stack;
  const current = new Map();
  const roles = new Map();
  const settingsOf = (kind) => templateOf(project).Resources[`${logicalName(kind)}LambdaFunction`].Properties;

  moto.intercept('CreateStack', (_call, pass) => createTable().then(pass), { times: 1 });
  function createTable() {
    const { TableName, BillingMode, AttributeDefinitions, KeySchema } = templateOf(project).Resources.Table.Properties;
    return dynamoDb.send(new CreateTableCommand({ TableName, BillingMode, AttributeDefinitions, KeySchema }));
  }

  /** One more environment of a function. It can be given another config, and other properties such as `Timeout`. */
  async function start(kind, { config: other, files, ...settings } = {}) {
    const folder = unpack(project);
    const accessKey = other ? `${kind}-${roles.size}` : kind;
    roles.set(accessKey, statementsOf(templateOf(project), `${logicalName(kind)}Role`));
    if (other) {
      const plan = await planOf({ stack: name, ...other }, files);
      const Resources = { ...templateOf(project).Resources, ...functionRoles(plan.config, plan) };
      roles.set(accessKey, statementsOf({ Resources }, `${logicalName(kind)}Role`));
      const bundled = { ...plan.files, [BUNDLED_CONFIG]: encodeConfig(plan.config) };
      for (const [path, text] of Object.entries(bundled)) writeFileSync(join(folder, path), text);
    }
    const { Configuration } = await lambda.getFunction({ FunctionName: `${name}-${kind}` });
    const env = {
      ...Configuration.Environment.Variables,
      ...operatorEnv,
      AWS_ACCESS_KEY_ID: accessKey,
    };
    const running = await startFunction(folder, { ...settingsOf(kind), ...settings }, env);
    started.push(running);
    return running;
  }

  function functionOf(kind) {
    if (!current.has(kind)) current.set(kind, start(kind));
    return current.get(kind);
  }
  const invoke = async (kind, payload) => (await functionOf(kind)).invoke(payload);

  /** The payloads of asynchronous invokes of `sweep`, for a test to deliver. */
  const queuedSweeps = [];
  const door = await startFrontDoor({
    [`${name}-sweep`]: (payload) => void queuedSweeps.push(payload),
    [`${name}-runbook`]: (payload) => invoke('runbook', payload),
  });
  const operatorEnv = {
    ...moto.env,
    AWS_ENDPOINT_URL_LAMBDA: door.endpoint,
    AWS_ENDPOINT_URL_DYNAMODB: tables.endpoint,
  };

  started.push(door);
  const output = () => started.map((running) => running.output?.()).join('\n');

  const run = (args, env) => cli(args, project, { env: { ...operatorEnv, ...env } });
  await before?.(run);
  const deployment = await run(['deploy'], { AWS_ACCESS_KEY_ID: 'deployer' });
  if (deployment.status !== 0) {
    throw new Error(`lastcall deploy failed:\n${deployment.stdout}${deployment.stderr}${output()}`);
  }

  // moto fails every PutEvents while a scheduled rule exists.
  const schedule = (await events.listRules({})).Rules.find((rule) => rule.ScheduleExpression);
  const { Targets } = await events.listTargetsByRule({ Rule: schedule.Name });
  await events.removeTargets({ Rule: schedule.Name, Ids: Targets.map(({ Id }) => Id) });
  await events.deleteRule({ Name: schedule.Name });
  const [{ BatchSize }] = (await lambda.listEventSourceMappings({})).EventSourceMappings;

  const urlOf = async (queue) => (await sqs.getQueueUrl({ QueueName: `${name}-${queue}` })).QueueUrl;
  const [QueueUrl, deadLettersUrl] = await Promise.all([urlOf('checks'), urlOf('dead-letters')]);
  // moto's own poller would run the function in Docker, and lets go of a queue only when that is made anew.
  const { Attributes } = await sqs.getQueueAttributes({
    QueueUrl,
    AttributeNames: ['RedrivePolicy', 'VisibilityTimeout'],
  });
  await sqs.deleteQueue({ QueueUrl });
  await sqs.createQueue({ QueueName: `${name}-checks`, Attributes });

  const stack = {
    project,
    deployment,
    run,
    schedule,
    queueUrl: QueueUrl,
    deadLettersUrl,
    queuedSweeps,
    operatorEnv,
    /** The statements of each function's role, by its access key. */
    roles,
    /** Every AWS call so far, of the functions and of the operator. */
    calls: () => [...moto.calls, ...tables.calls, ...door.calls],
    start,
    functionOf,
    invoke,
    /** The next invocation is a cold start. */
    async kill(kind) {
      await (await current.get(kind)).stop();
      current.delete(kind);
    },
    runbook: (command, args) => invoke('runbook', { command, ...args }),
    receive: () => account.receive(QueueUrl),
    /** One invocation of `check`. As Lambda does, it deletes what succeeded; it gives the rest, visible again. */
    async deliver(messages, running) {
      const Records = messages.map(({ MessageId, Body }) => ({
        messageId: MessageId,
        body: Body,
        eventSource: 'aws:sqs',
      }));
      const answer = await (running ?? (await functionOf('check'))).invoke({ Records }).catch(() => ({}));
      const failed = ({ MessageId }) =>
        answer.batchItemFailures?.some(({ itemIdentifier }) => itemIdentifier === MessageId) ?? true;
      for (const { ReceiptHandle, ...message } of messages.filter((each) => each.ReceiptHandle)) {
        if (failed(message)) await sqs.changeMessageVisibility({ QueueUrl, ReceiptHandle, VisibilityTimeout: 0 });
        else await sqs.deleteMessage({ QueueUrl, ReceiptHandle });
      }
      return messages.filter(failed);
    },
    /** Until the queue has nothing visible. */
    async drain() {
      for (let messages = await stack.receive(); messages.length > 0; messages = await stack.receive()) {
        while (messages.length > 0) await stack.deliver(messages.splice(0, BatchSize));
      }
    },
    tick: () => invoke('sweep', SCHEDULED),
    async sweep() {
      const answer = await stack.tick();
      await stack.drain();
      return answer;
    },
    /** Everything that any function has printed. */
    output,
  };
  return stack;
}
