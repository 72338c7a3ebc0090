import { expect, test } from '@jest/globals';
import { HOUR, MINUTE } from '../../../../shared/model/time.ts';
import { awsError, rewrite } from '../../../rig/moto.ts';
import { ec2Reply, inState, launchedAt, noInstances } from '../replies.ts';
import { openScope } from '../scope.ts';

export function acting(moto) {
  const writes = () => moto.calls.filter(({ action }) => /^(Stop|Terminate)Instances$/.test(action));

  /** An order on everything that the scope lists. Results come in the order of launch. */
  async function ordered(action, written) {
    const scope = await openScope(written);
    const { provider, within } = scope;
    const { targets } = await scope.list();
    const members = targets.map((target) => ({ target, action }));
    const order = { id: 'order', members, startedAt: scope.clock.now(), whateverTheVerdict: false };
    const inOrder = (results) => targets.map(({ id }) => results.get(id));
    const keep = async (progress) => void (order.progress = progress);
    return {
      ...scope,
      members,
      act: async (saveProgress = keep) => inOrder(await provider.act(order, within(), saveProgress)),
      confirm: async () => inOrder(await provider.confirm(order, within())),
      reread: async () => inOrder(await provider.reread(targets, within())),
    };
  }

  test.each([
    ['stop', 'stopped'],
    ['terminate', 'terminated'],
  ])('%s goes out one id a call, is confirmed, and is not repeated', async (action, state) => {
    const instances = [await moto.launch(), await moto.launch({ region: 'eu-west-1' }), await moto.launch()];
    const order = await ordered(action, { ec2: { regions: ['us-east-1', 'eu-west-1'] } });
    expect(await order.confirm()).toEqual(Array(3).fill({ state: 'running' }));
    expect(await order.act()).toEqual(Array(3).fill({ state: 'called' }));
    for (const instance of instances) expect(await moto.stateOf(instance)).toBe(state);
    expect(await order.confirm()).toEqual(Array(3).fill({ state: 'ended' }));
    expect(await order.reread()).toEqual(Array(3).fill({ state: 'gone', stopped: action === 'stop' || undefined }));
    expect(await order.act()).toMatchObject(Array(3).fill({ state: 'called' }));
    expect(writes().map(({ params }) => Object.keys(params).sort())).toEqual(
      Array(3).fill(['Action', 'InstanceId.1', 'Version']),
    );
  });

  test.each([
    ['stop', 'TerminateInstances', 'terminated'],
    ['terminate', 'StopInstances', 'stopped'],
  ])(
    'a %s is overtaken, not confirmed, by the other action, and goes on for the rest',
    async (action, theirs, state) => {
      const instance = await moto.launch();
      await moto.launch();
      const order = await ordered(action);
      await moto.ec2(theirs, { InstanceIds: [instance.id] });
      const message = expect.stringContaining(`it was ${state}`);
      expect(await order.act()).toEqual([{ state: 'withdrawn', message }, { state: 'called' }]);
      expect(await order.confirm()).toEqual([{ state: 'overtaken', message }, { state: 'ended' }]);
      expect(await moto.stateOf(instance)).toBe(state);
    },
  );

  test.each([
    ['stop', 'stop'],
    ['terminate', 'termination'],
  ])('protection set after vetting blocks the %s of that one alone', async (action, protection) => {
    await moto.launch({ protection });
    await moto.launch();
    expect(await (await ordered(action)).act()).toMatchObject([
      { state: 'blocked', block: { code: 'termination-protection' } },
      { state: 'called' },
    ]);
  });

  test.each([
    ['UnsupportedOperation', { state: 'blocked', block: { code: 'unsupported' } }],
    ['UnauthorizedOperation', { state: 'failed', message: expect.stringContaining('IAM policy') }],
  ])('a stop refused with %s does not become terminate', async (code, outcome) => {
    const instance = await moto.launch();
    moto.intercept('StopInstances', awsError(code));
    expect(await (await ordered('stop', { policy: { ifCannotStop: 'terminate' } })).act()).toMatchObject([outcome]);
    expect(await moto.stateOf(instance)).toBe('running');
  });

  test('an action that an earlier release stored goes on', async () => {
    const { id } = await moto.launch({ tags: { 'ci:job': 'a b' } });
    const { provider, within, targetOf } = await openScope({ groupBy: 'ci:job' });
    const [{ LaunchTime }] = (await moto.ec2('DescribeInstances')).Reservations[0].Instances;
    const billing = { market: 'on-demand', platform: 'Linux/UNIX', tenancy: 'default', zone: 'us-east-1a' };
    const place = { region: 'us-east-1', account: '123456789012', home: true };
    const stored = {
      id: `ec2:us-east-1:${id}`,
      name: id,
      life: LaunchTime.toISOString(),
      group: { id: 'ec2:group:123456789012:us-east-1:ci%3Ajob:a%20b', name: 'a b' },
      detail: { ...place, type: 'g5g.xlarge', state: 'running', seenAt: 1, tags: {}, billing },
    };
    expect(await targetOf({ id })).toMatchObject({ ...stored, detail: { ...place, billing: { market: 'on-demand' } } });

    const members = [{ target: stored, action: 'stop' }];
    const order = { id: 'order', members, startedAt: 1, progress: { calledAt: { [id]: 1, 'i-0abc': 1 } } };
    await provider.act(order, within(), async (progress) => void (order.progress = progress));
    expect(order.progress).toEqual({ calledAt: { [id]: expect.any(Number), 'i-0abc': 1 } });
    expect((await provider.confirm(order, within())).get(stored.id)).toEqual({ state: 'ended' });
  });

  test('a throttled call is sent again', async () => {
    const instance = await moto.launch();
    moto.intercept('StopInstances', awsError('RequestLimitExceeded', 'Slow down.', 503), { times: 1 });
    expect(await (await ordered('stop')).act()).toEqual([{ state: 'called' }]);
    expect(await moto.stateOf(instance)).toBe('stopped');
  });

  test('a large group goes head first, a few at a time, and slowly after a burst', async () => {
    await moto.launch({ tags: { 'ray-cluster-name': 'a' }, input: { MinCount: 27, MaxCount: 27 } });
    const head = await moto.launch({ tags: { 'ray-cluster-name': 'a', 'ray-node-type': 'head' } });
    const order = await ordered('stop');
    const inFlight = { now: 0, most: 0 };
    moto.intercept('StopInstances', async (_call, pass) => {
      inFlight.most = Math.max(inFlight.most, ++inFlight.now);
      return pass().finally(() => inFlight.now--);
    });
    let pauses = 0;
    const { after } = order.clock;
    order.clock.after = (delay, ...rest) => (delay === 1000 ? (pauses++, after(0, ...rest)) : after(delay, ...rest));

    expect(await order.act()).toEqual(Array(28).fill({ state: 'called' }));
    expect(writes()[0].params['InstanceId.1']).toBe(head.id);
    expect(inFlight.most).toBeLessThanOrEqual(4);
    expect(pauses).toBe(3);
  });

  test('nothing is called once the lease is lost, or when the state cannot be read', async () => {
    await moto.launch();
    const order = await ordered('stop');
    await expect(order.act(() => Promise.reject(new Error('lease lost')))).rejects.toThrow('lease lost');
    moto.intercept('DescribeInstances', awsError('RequestExpired'));
    expect(await order.act()).toMatchObject([{ state: 'failed' }]);
    order.advance(HOUR);
    expect([...(await order.confirm()), ...(await order.reread())]).toMatchObject(
      Array(2).fill({ state: 'cannot-tell' }),
    );
    expect(writes()).toEqual([]);
  });

  test.each([
    ['stop', true, 'ended'],
    ['stop', undefined, 'overtaken'],
    ['terminate', true, 'overtaken'],
    ['terminate', undefined, 'overtaken'],
  ])('a %s with called %s is %s by a new launch time, which spares its group', async (action, called, state) => {
    const restarted = await moto.launch();
    await moto.launch();
    const order = await ordered(action);
    order.members[0].called = called;
    moto.intercept('DescribeInstances', launchedAt(restarted, Date.now() + HOUR));
    expect(await order.confirm()).toMatchObject([{ state }, { state: 'running' }]);
    expect(await order.act()).toMatchObject([{ state: 'withdrawn' }, { state: 'withdrawn' }]);
    expect(writes()).toEqual([]);
  });

  test('a stale read of an earlier life confirms nothing', async () => {
    const instance = await moto.launch();
    const order = await ordered('stop');
    moto.intercept('DescribeInstances', launchedAt(instance, Date.now() - HOUR));
    expect(await order.confirm()).toEqual([{ state: 'running' }]);
    await moto.ec2('StopInstances', { InstanceIds: [instance.id] });
    expect(await order.confirm()).toMatchObject([{ state: 'cannot-tell' }]);
  });

  test('absence counts only when it is long and two reads agree', async () => {
    await moto.launch();
    const order = await ordered('terminate');
    const states = async () => [...(await order.confirm()), ...(await order.reread())].map(({ state }) => state);
    moto.intercept(({ params }) => params['Filter.1.Name'] === 'instance-id', noInstances);
    const lift = moto.intercept(({ params }) => params['InstanceId.1'], awsError('InvalidInstanceID.NotFound'));
    expect(await states()).toEqual(['cannot-tell', 'cannot-tell']);
    order.advance(16 * MINUTE);
    expect(await states()).toEqual(['ended', 'gone']);
    order.members[0].action = 'stop';
    expect(await states()).toEqual(['overtaken', 'gone']);
    lift();
    expect(await states()).toEqual(['running', 'present']);
  });

  test("absence from another account's listing never counts", async () => {
    await moto.launch();
    const order = await ordered('stop');
    await moto.reset();
    moto.intercept(
      'GetCallerIdentity',
      rewrite((xml) => xml.replaceAll('123456789012', '210987654321')),
    );
    order.advance(HOUR);
    expect(await order.confirm()).toEqual([{ state: 'cannot-tell', message: expect.stringContaining('210987654321') }]);
  });

  test('rereading gives fresh tags, whatever the filters', async () => {
    const instance = await moto.launch({ tags: { team: 'ml' } });
    const order = await ordered('stop', { ec2: { tags: { team: 'ml' } } });
    await moto.tag(instance, { team: 'web', 'lastcall:protect': 'true' });
    const [{ target }] = await order.reread();
    expect(target.settings).toEqual({ protect: true });
    expect(order.provider.matches(target)).toBe(false);
  });

  test.each([
    ['stop', 'stopping', '30m', ['true']],
    ['stop', 'stopping', undefined, []],
    ['terminate', 'shutting-down', '30m', []],
  ])('a %s stuck in %s with forceStopAfter %s is forced: %j', async (action, state, forceStopAfter, forced) => {
    const instance = await moto.launch();
    const order = await ordered(action, { ec2: { forceStopAfter } });
    moto.intercept(({ action }) => /^(Stop|Terminate)/.test(action), ec2Reply(''));
    // The wait counts from the call, however long the order was open before it.
    order.advance(HOUR);
    await order.act();
    moto.intercept('DescribeInstances', inState(instance, state));

    order.advance(25 * MINUTE);
    expect(await order.confirm()).toEqual([{ state: 'underway', message: expect.stringContaining(state) }]);
    await order.act();
    expect(writes()).toHaveLength(1);

    order.advance(6 * MINUTE);
    expect((await order.confirm())[0].resume).toBe(forced.length > 0 || undefined);
    await order.act();
    await order.act();
    expect(writes().map(({ params }) => params.Force)).toEqual([undefined, ...forced]);
  });
}
