import { createHash, createHmac } from 'node:crypto';
import { afterAll, afterEach, beforeAll, describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { Deadline } from '../../shared/model/deadline.ts';
import { systemClock } from '../../shared/model/time.ts';
import { hintsOf, MOST_HINTS } from '../../shared/providers/events.ts';
import { FORWARDER_SOURCE, putHints } from '../../shared/transport/events.ts';
import { rewrite, startMoto } from '../rig/moto.ts';
import { describeWith } from '../rig/suite.ts';

const region = 'eu-west-1';
const instanceId = 'i-0123456789abcdef0';
const podHints = (count) => Array.from({ length: count }, (_, n) => ({ kind: 'pod', namespace: 'lab', name: `p${n}` }));
const exported = (involvedObject) => ({ source: 'anything', detail: { clusterName: 'prod', involvedObject } });
const alarm = (...dimensions) => {
  const metrics = [
    { expression: 'm1 * 2' },
    ...dimensions.map((each) => ({ metricStat: { metric: { dimensions: each } } })),
  ];
  return { source: 'aws.cloudwatch', region, detail: { configuration: { metrics } } };
};

describe('hintsOf', () => {
  test.each([
    [
      exported({ kind: 'Pod', namespace: 'lab', name: 'a.b' }),
      { kind: 'pod', namespace: 'lab', name: 'a.b', cluster: 'prod' },
    ],
    [{ source: FORWARDER_SOURCE, detail: { hints: podHints(1) } }, podHints(1)[0]],
    [
      { source: 'aws.ec2', region, detail: { 'instance-id': instanceId } },
      { kind: 'instance', region, instanceId },
    ],
    [alarm({ InstanceId: instanceId }, { InstanceId: instanceId }), { kind: 'instance', region, instanceId }],
  ])('reads %j', (event, hint) => expect(hintsOf(event)).toEqual([hint]));

  test.each([
    [null, 'not an EventBridge event'],
    [exported({ kind: 'Node', name: 'a' }), 'about a Node, not a Pod'],
    [exported({ kind: 'Pod', namespace: 'lab', name: '../secrets' }), 'detail.involvedObject.name'],
    [{ source: 'mine', detail: { message: 'templated' } }, 'details template'],
    [{ source: 'aws.ec2', region: 'example.com/', detail: { 'instance-id': instanceId } }, 'region'],
    [alarm({ QueueName: 'jobs' }), 'names no pod or instance'],
    [{ source: FORWARDER_SOURCE, detail: { hints: podHints(MOST_HINTS + 1) } }, `the limit is ${MOST_HINTS}`],
  ])('gives a reason, and no hint, for bad event %#', (event, reason) => {
    const reasons = [];
    expect(hintsOf(event, (why) => reasons.push(why))).toEqual([]);
    expect(reasons).toEqual([expect.stringContaining(reason)]);
  });

  test('any event gives either hints with plain names or one printable reason', () => {
    const junk = fc.oneof(fc.jsonValue(), fc.string({ unit: 'binary' }));
    const or = (value) => fc.oneof({ arbitrary: fc.constant(value), weight: 3 }, junk);
    const pod = fc.record({ kind: or('Pod'), namespace: or('lab'), name: or('a') });
    const detail = fc.record({ involvedObject: pod, 'instance-id': or(instanceId), hints: junk, configuration: junk });
    const source = fc.oneof(fc.constantFrom('aws.ec2', 'aws.cloudwatch', FORWARDER_SOURCE, 'constructor'), junk);
    const property = fc.property(fc.oneof(junk, fc.record({ source, region: or(region), detail })), (event) => {
      const reasons = [];
      const hints = hintsOf(event, (why) => reasons.push(why));
      expect(reasons).toEqual(hints.length > 0 ? [] : [expect.stringMatching(/^\P{Cc}{1,500}$/u)]);
      for (const hint of hints) expect(hint.name ?? hint.instanceId).toMatch(/^[a-z0-9][a-z0-9.-]*$/);
    });
    fc.assert(property, { seed: 3, numRuns: 500 });
  });
});

// EKS tokens are tested here too, so that the emulator starts once.
describeWith('moto')('against the AWS emulator', () => {
  const ample = () => Deadline.after(systemClock, 90_000);
  let moto;
  beforeAll(async () => {
    moto = await startMoto();
    Object.assign(process.env, moto.env);
  });
  afterEach(() => moto.clear());
  afterAll(() => moto.stop());

  const sent = () =>
    moto
      .callsTo('PutEvents')
      .flatMap(({ params }) => params.Entries)
      .flatMap(({ Source, Detail }) => hintsOf({ source: Source, detail: JSON.parse(Detail) }));
  const refuseFirst = rewrite((text) => {
    const [, ...rest] = JSON.parse(text).Entries;
    return JSON.stringify({ FailedEntryCount: 1, Entries: [{ ErrorCode: 'ThrottlingException' }, ...rest] });
  });

  test('what the forwarder puts reads back as the same hints, ten events a call', async () => {
    await putHints('default', podHints(250), ample());
    expect(sent()).toEqual(podHints(250));
    expect(moto.callsTo('PutEvents').map(({ params }) => params.Entries.length)).toEqual([10, 3]);
  });

  test('an entry that is refused with a 200 is put again, and is an error in the end', async () => {
    moto.intercept('PutEvents', refuseFirst, { times: 1 });
    await putHints('default', podHints(30), ample());
    expect(sent()).toEqual([...podHints(30), ...podHints(20)]);
    moto.intercept('PutEvents', refuseFirst);
    await expect(putHints('default', podHints(1), ample())).rejects.toThrow('refused 1 event (ThrottlingException)');
  });

  test('a bus that does not exist is an error', async () => {
    await expect(putHints('typo', podHints(1), ample())).rejects.toThrow('the event bus typo does not exist');
    expect(sent()).toEqual([]);
  });

  /** Signature Version 4 from its specification, as STS checks it when the cluster sends the header. */
  function signatureOf(url, cluster, secret) {
    const hmac = (key, text) => createHmac('sha256', key).update(text).digest();
    const hash = (text) => createHash('sha256').update(text).digest('hex');
    const query = new URLSearchParams([...url.searchParams].filter(([name]) => name !== 'X-Amz-Signature'));
    query.sort();
    const headers = `host:${url.host}\nx-k8s-aws-id:${cluster}\n`;
    const canonical = ['GET', '/', query, headers, 'host;x-k8s-aws-id', hash('')].join('\n');
    const date = query.get('X-Amz-Date');
    const scope = [date.slice(0, 8), region, 'sts', 'aws4_request'];
    const signed = ['AWS4-HMAC-SHA256', date, scope.join('/'), hash(canonical)].join('\n');
    return hmac(scope.reduce(hmac, `AWS4${secret}`), signed).toString('hex');
  }

  test('an EKS token is a presigned STS request that holds for one cluster, under the role if there is one', async () => {
    const { eksLogin } = await import('../../shared/transport/kubernetes/eks.ts');
    const described = { endpoint: 'https://127.0.0.1:1', certificateAuthority: { data: 'Q0E=' } };
    moto.intercept('GET /clusters/prod', () => ({ body: JSON.stringify({ cluster: described }) }));
    async function logIn(role) {
      const { cluster, user } = await eksLogin({ name: 'prod', region, ...role }).credentials(ample());
      const [, encoded] = /^k8s-aws-v1\.([\w-]+)$/.exec(user.token);
      return { cluster, url: new URL(Buffer.from(encoded, 'base64url').toString()) };
    }

    const { cluster, url } = await logIn();
    expect(cluster).toMatchObject({ server: described.endpoint, caData: 'Q0E=', skipTLSVerify: false });
    expect(url.origin).toBe(`https://sts.${region}.amazonaws.com`);
    expect(Object.fromEntries(url.searchParams)).toMatchObject({
      Action: 'GetCallerIdentity',
      'X-Amz-Expires': '60',
      'X-Amz-SignedHeaders': 'host;x-k8s-aws-id',
      'X-Amz-Signature': signatureOf(url, 'prod', 'testing'),
    });

    const assumed = await logIn({ roleArn: 'arn:aws:iam::210987654321:role/lastcall' });
    expect(assumed.url.searchParams.get('X-Amz-Credential')).toMatch(/^ASIA/);
    expect(assumed.url.searchParams.has('X-Amz-Security-Token')).toBe(true);
  });
});
