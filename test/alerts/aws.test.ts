import {
  CreateEventBusCommand,
  EventBridgeClient,
  PutRuleCommand,
  PutTargetsCommand,
} from '@aws-sdk/client-eventbridge';
import { CreateTopicCommand, SNSClient, SubscribeCommand } from '@aws-sdk/client-sns';
import { CreateQueueCommand, ReceiveMessageCommand, SQSClient } from '@aws-sdk/client-sqs';
import { PutParameterCommand, SSMClient } from '@aws-sdk/client-ssm';
import { afterAll, beforeAll, beforeEach, describe, expect, test } from '@jest/globals';
import { createAlerts } from '../../shared/alerts/alerts.ts';
import { alertPermissions } from '../../shared/alerts/aws-sinks.ts';
import { alertEventSchema } from '../../shared/alerts/event.ts';
import { MINUTE } from '../../shared/model/time.ts';
import { createSecrets } from '../../shared/transport/secrets.ts';
import { awsError, MOTO_ACCOUNT, noAnswer, rewrite, startMoto } from '../rig/moto.ts';
import { describeWith } from '../rig/suite.ts';
import { until } from '../rig/wait.ts';
import { fleet, hastyClock, plenty, recordingLog, warning } from './examples.ts';

const DELIVERED = { delivered: true, undelivered: [], errors: [] };
const undelivered = (cause) => ({
  delivered: false,
  undelivered: ['ec2:us-east-1:i-0abc'],
  errors: [expect.stringContaining(cause)],
});

describeWith('moto')('against moto', () => {
  let moto;
  beforeAll(async () => {
    moto = await startMoto();
    Object.assign(process.env, moto.env);
  });
  afterAll(() => moto?.stop());
  beforeEach(() => moto.clear());

  const call = (Client, command, region) => new Client({ endpoint: moto.directEndpoint, region }).send(command);
  const alertsTo = (settings) => createAlerts(settings, { log: recordingLog(), secrets: createSecrets() });
  const send = (settings, alert = warning()) => alertsTo(settings).send(alert, plenty());
  const putSecret = (Name, Value) =>
    call(SSMClient, new PutParameterCommand({ Name, Value, Type: 'SecureString', Overwrite: true }));

  async function queue(QueueName, region = 'us-east-1') {
    const { QueueUrl } = await call(SQSClient, new CreateQueueCommand({ QueueName }), region);
    const receive = () => call(SQSClient, new ReceiveMessageCommand({ QueueUrl }), region);
    return {
      arn: `arn:aws:sqs:${region}:${MOTO_ACCOUNT}:${QueueName}`,
      next: async () => JSON.parse((await until('a message', async () => (await receive()).Messages?.[0])).Body),
    };
  }

  function expectCallsAllowedBy(settings) {
    // SNS calls KMS in our name, so the proxy never sees that.
    const allowed = alertPermissions(settings)
      .flatMap(({ Action }) => Action)
      .filter((action) => !action.startsWith('kms:'));
    expect(new Set(moto.calls.map(({ service, action }) => `${service}:${action}`))).toEqual(new Set(allowed));
  }

  describe('SNS', () => {
    const region = 'eu-west-1';
    let topic, inbox;
    beforeAll(async () => {
      topic = (await call(SNSClient, new CreateTopicCommand({ Name: 'heard' }), region)).TopicArn;
      inbox = await queue('inbox', region);
      await call(SNSClient, new SubscribeCommand({ TopicArn: topic, Protocol: 'sqs', Endpoint: inbox.arn }), region);
    });

    test("a subscriber in the topic's own region gets the message, under a subject that SNS allows", async () => {
      expect(await send({ topic }, warning({ summary: `Idle\n😀 ${'long '.repeat(40)}` }))).toEqual(DELIVERED);
      expect(await inbox.next()).toMatchObject({
        Subject: expect.stringMatching(/^lastcall warning [ -~]{82}$/),
        Message: expect.stringContaining('lastcall hold i-0abc --for 8h'),
        MessageAttributes: { kind: { Value: 'warned' }, scope: { Value: 'gpu-dev' } },
      });
      expectCallsAllowedBy({ topic });
    });

    test('a topic with no subscriber has not delivered', async () => {
      const { TopicArn } = await call(SNSClient, new CreateTopicCommand({ Name: 'unheard' }));
      expect(await send({ topic: TopicArn })).toEqual(undelivered('no confirmed subscriber'));
    });

    // moto confirms every subscription at once.
    test('nor has one whose subscriber has not confirmed', async () => {
      const pending = (body) => body.replace(/(?<=<SubscriptionArn>)[^<]+/, 'PendingConfirmation');
      moto.intercept('ListSubscriptionsByTopic', rewrite(pending));
      expect(await send({ topic })).toEqual(undelivered('no confirmed subscriber'));
    });

    test('a subscriber on a later page counts, and a diagnosis publishes nothing', async () => {
      const result =
        '<ListSubscriptionsByTopicResult><Subscriptions/><NextToken>0</NextToken></ListSubscriptionsByTopicResult>';
      moto.intercept('ListSubscriptionsByTopic', () => ({ body: `<Response>${result}</Response>` }), { times: 1 });
      expect(await alertsTo({ topic }).diagnose(plenty())).toMatchObject([{ check: 'alerts.topic', state: 'ok' }]);
      expect(moto.calls.map(({ action }) => action)).toEqual(['ListSubscriptionsByTopic', 'ListSubscriptionsByTopic']);
    });

    test('a refused publish has not delivered', async () => {
      moto.intercept('Publish', awsError('AuthorizationError', 'not authorized', 403));
      expect(await send({ topic })).toEqual(undelivered('not authorized'));
    });
  });

  describe('EventBridge', () => {
    let inbox;
    beforeAll(async () => {
      inbox = await queue('events');
      const EventPattern = JSON.stringify({ source: ['lastcall'], 'detail-type': ['warned'] });
      await call(EventBridgeClient, new CreateEventBusCommand({ Name: 'ops' }));
      await call(EventBridgeClient, new PutRuleCommand({ EventBusName: 'ops', Name: 'warnings', EventPattern }));
      const Targets = [{ Id: 'inbox', Arn: inbox.arn }];
      await call(EventBridgeClient, new PutTargetsCommand({ EventBusName: 'ops', Rule: 'warnings', Targets }));
    });

    test('a rule gets an event that fits the schema', async () => {
      expect(await send({ bus: 'ops' })).toEqual(DELIVERED);
      expect(alertEventSchema.parse((await inbox.next()).detail).targets).toMatchObject([{ name: 'i-0abc' }]);
      expectCallsAllowedBy({ bus: 'ops' });
    });

    test('a large alert arrives whole, in several events', async () => {
      expect(await send({ bus: 'ops' }, warning({ kind: 'blind', targets: fleet(4000) }))).toEqual(DELIVERED);
      const sizes = moto.callsTo('PutEvents').map(({ params }) => JSON.parse(params.Entries[0].Detail).targets.length);
      expect(sizes.length).toBeGreaterThan(3);
      expect(sizes.reduce((sum, size) => sum + size)).toBe(4000);
    });

    test('a bus that does not exist has not delivered', async () => {
      expect(await send({ bus: 'absent' })).toEqual(undelivered('does not exist'));
      expect(await alertsTo({ bus: 'absent' }).diagnose(plenty())).toMatchObject([
        { state: 'failed', fix: 'Create it, or correct the name.' },
      ]);
    });

    test.each([
      [1, DELIVERED],
      [Infinity, undelivered('InternalFailure')],
    ])('an entry that fails within a 200, %d times, is retried', async (times, delivery) => {
      const body = JSON.stringify({ FailedEntryCount: 1, Entries: [{ ErrorCode: 'InternalFailure' }] });
      moto.intercept('PutEvents', () => ({ body }), { times });
      expect(await send({ bus: 'ops' })).toEqual(delivery);
    });
  });

  describe('secrets', () => {
    test('other text is its own value', async () => {
      expect(await createSecrets().reveal('plain', plenty())).toBe('plain');
      expect(moto.calls).toEqual([]);
    });

    test('a SecureString is decrypted once for many callers, and read again a minute later', async () => {
      const [secrets, clock] = [createSecrets(), hastyClock()];
      const reveal = () => secrets.reveal('ssm:/lc/key', plenty(clock));
      await putSecret('/lc/key', 'old');
      expect(await Promise.all([reveal(), reveal()])).toEqual(['old', 'old']);
      await putSecret('/lc/key', 'new');
      expect(await reveal()).toBe('old');
      expect(moto.calls).toHaveLength(1);
      clock.skip(MINUTE);
      expect(await reveal()).toBe('new');
    });

    test('a missing parameter is named, and not asked for again at once', async () => {
      const [secrets, deadline] = [createSecrets(), plenty()];
      await expect(secrets.reveal('ssm:/lc/absent', deadline)).rejects.toThrow(/\/lc\/absent .* does not exist/);
      await expect(secrets.reveal('ssm:/lc/absent', deadline)).rejects.toThrow('does not exist');
      expect(moto.calls).toHaveLength(1);
    });

    test('a lookup that hangs ends at its deadline, and is not remembered', async () => {
      const [secrets, clock] = [createSecrets(), hastyClock()];
      await putSecret('/lc/slow', 'value');
      moto.intercept('GetParameter', noAnswer, { times: 1 });
      const revealing = secrets.reveal('ssm:/lc/slow', plenty(clock));
      await until('the call', () => moto.calls.length === 1);
      clock.skip(MINUTE);
      await expect(revealing).rejects.toThrow('/lc/slow cannot be read');
      expect(await secrets.reveal('ssm:/lc/slow', plenty(clock))).toBe('value');
    });

    test('a webhook is taken from its parameter, and a bad value is not echoed', async () => {
      await putSecret('/lc/hook', `${moto.endpoint}/hook\n`);
      await putSecret('/lc/garbled', 's3cret');
      moto.intercept('POST /hook', () => ({ body: 'ok' }));
      expect(await send({ webhook: 'ssm:/lc/hook' })).toEqual(DELIVERED);
      expect((await send({ webhook: 'ssm:/lc/garbled' })).errors).toEqual([
        'alerts.webhook: its value is not a URL. Store one that starts with https://.',
      ]);
    });
  });
});
