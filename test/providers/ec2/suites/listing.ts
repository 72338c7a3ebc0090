import { describe, expect, test } from '@jest/globals';
import { HOUR, MINUTE } from '../../../../shared/model/time.ts';
import { credentialsFor } from '../../../../shared/transport/aws.ts';
import { awsError, MOTO_ACCOUNT, noAnswer, rewrite } from '../../../rig/moto.ts';
import { until } from '../../../rig/wait.ts';
import { ec2Reply, editInstance, inState } from '../replies.ts';
import { idsOf, openScope, openScopes } from '../scope.ts';

const regions = ['eu-west-1', 'us-east-1'];
const roleArn = 'arn:aws:iam::210987654321:role/lastcall';

export function listing(moto) {
  test('an instance becomes a target with its life, settings and hold command', async () => {
    const instance = await moto.launch({
      tags: { Name: 'train\nbox', Owner: 'adm', 'lastcall:idle-after': '2 hours' },
    });
    const [{ LaunchTime }] = (await moto.ec2('DescribeInstances')).Reservations[0].Instances;
    expect(await (await openScope()).targetOf(instance)).toMatchObject({
      id: `ec2:us-east-1:${instance.id}`,
      kind: 'instance',
      aliases: ['train box'],
      life: LaunchTime.toISOString(),
      startedAt: LaunchTime.getTime(),
      owner: 'adm',
      place: `${MOTO_ACCOUNT} us-east-1`,
      settings: { idleAfter: 2 * HOUR },
      holdCommand: `aws ec2 create-tags --region us-east-1 --resources ${instance.id} --tags Key=lastcall:hold-until,Value={until}`,
    });
  });

  test('every tag and the type must fit, and a scope claims exactly what it lists', async () => {
    const launch = (team, stage, type) => moto.launch({ tags: { team, stage }, type });
    const fitting = [await launch('ml-a', 'dev'), await launch('ml-', 'v'), await launch('ml-b', 'v2', 'p4d.24xlarge')];
    await launch('ML-a', 'dev');
    await launch('ml-a', 'v22');
    await launch('ml-a', 'dev', 't3.micro');
    await moto.launch({ tags: { team: 'ml-a' } });
    await moto.launch({ tags: { team: 'ml-a', stage: 'dev' }, region: 'eu-west-1' });
    const [narrow, wide] = await openScopes([
      { ec2: { tags: { team: 'ml-*', stage: ['dev', 'v?'] }, instanceTypes: ['g*', 'p*'] } },
      { ec2: { regions } },
    ]);

    const { targets } = await wide.list();
    expect(targets).toHaveLength(8);
    expect(await narrow.names()).toEqual(idsOf(...fitting));
    const claimed = targets.filter((target) => narrow.provider.matches(target));
    expect(claimed.map(({ name }) => name).sort()).toEqual(idsOf(...fitting));
    expect(narrow.provider.matches({ ...claimed[0], id: 'hosts:gpu1:22', detail: null })).toBe(false);
  });

  test('a target carries only the tags that some scope needs, or all when it cannot know', async () => {
    const instance = await moto.launch({ tags: { team: 'ml', project: 'a', password: 'hunter2' } });
    const scopes = [{ ec2: { tags: { team: 'ml' } } }, { ssh: { identityFile: 'ssm:/keys/{project}' } }];
    const [, knowing] = await openScopes(scopes);
    const target = await knowing.targetOf(instance);
    expect(target.detail.tags).toEqual({ team: 'ml', project: 'a' });
    expect(JSON.stringify(target)).not.toContain('hunter2');

    const [earlier, unknowing] = await openScopes(scopes, { withPeers: false });
    expect(earlier.provider.matches(await unknowing.targetOf(instance))).toBe(true);
  });

  test('an empty page with a token does not end a listing, which another process can take up', async () => {
    const [first, second] = [await moto.launch(), await moto.launch()];
    const elsewhere = await moto.launch({ region: 'eu-west-1' });
    const [{ ReservationId }] = (await moto.ec2('DescribeInstances', { InstanceIds: [first.id] })).Reservations;
    moto.intercept(
      ({ action, region, params }) => action === 'DescribeInstances' && region === 'us-east-1' && !params.NextToken,
      ec2Reply(`<reservationSet/><nextToken>${ReservationId}</nextToken>`),
    );
    const [one, another] = await openScopes([{ ec2: { regions } }, { ec2: { regions } }]);

    const page = await one.provider.list(undefined, one.within());
    expect(page.targets).toMatchObject([{ name: elsewhere.id }]);
    const rest = await another.provider.list(page.cursor, one.within());
    expect(rest).toMatchObject({ targets: [{ name: second.id }], errors: [], cursor: undefined });
  });

  describe('the page that is asked for ahead', () => {
    const asked = () => moto.callsTo('DescribeInstances').map(({ params }) => params.NextToken ?? 'first');
    const next = { first: 'b', b: 'c' };

    /** Three pages, of which only the last has an instance. Resolves once the first is listed, and the second asked for. */
    async function afterFirstPage() {
      const instance = await moto.launch();
      let body;
      moto.intercept(
        'DescribeInstances',
        rewrite((xml) => (body = xml)),
      );
      await (await openScope()).list();
      moto.clear();
      moto.intercept('DescribeInstances', (call) => {
        const token = next[call.params.NextToken ?? 'first'];
        return token ? ec2Reply(`<reservationSet/><nextToken>${token}</nextToken>`)(call) : { body };
      });
      const scope = await openScope();
      const list = (cursor) => scope.provider.list(cursor, scope.within());
      const { cursor } = await list();
      await until('the second page to be asked for', () => asked().includes('b'));
      return { instance, scope, list, cursor };
    }

    test('is only ever one, and is not asked for again', async () => {
      const { instance, list, cursor } = await afterFirstPage();
      expect(asked()).toEqual(['first', 'b']);
      const last = await list((await list(cursor)).cursor);
      expect(last).toMatchObject({ targets: [{ name: instance.id }], errors: [], cursor: undefined });
      expect(asked()).toEqual(['first', 'b', 'c']);
    });

    test.each([
      ['once it is old', 'b', ({ scope, list, cursor }) => (scope.advance(MINUTE), list(cursor))],
      ['for another page', 'first', ({ list }) => list()],
    ])('is not used %s', async (_case, token, goOn) => {
      await goOn(await afterFirstPage());
      expect(asked()[2]).toBe(token);
    });

    test.each([
      [1, []],
      [2, [expect.stringContaining('could not be listed')]],
    ])('is asked for in its turn if it failed, and %d failures give %j', async (times, errors) => {
      const { list, cursor } = await afterFirstPage();
      moto.intercept(({ params }) => params.NextToken === 'c', awsError('UnauthorizedOperation'), { times });
      expect((await list((await list(cursor)).cursor)).errors).toEqual(errors);
    });
  });

  test.each([
    ['expired credentials', awsError('RequestExpired', 'Request has expired.'), /credentials have expired/],
    ['a missing permission', awsError('UnauthorizedOperation', 'No.', 403), /UnauthorizedOperation.*IAM policy/],
    ['a sign-in page', () => ({ body: '<html><body>Sign in</body></html>' }), /not a list of instances/],
  ])('%s in one region is an error, and the other is listed', async (_fault, answer, message) => {
    const instance = await moto.launch();
    moto.intercept(({ region }) => region === 'eu-west-1', answer);
    const { targets, errors } = await (await openScope({ ec2: { regions } })).list();
    expect(targets).toMatchObject([{ name: instance.id }]);
    expect(errors).toEqual([expect.stringMatching(/^eu-west-1 could not be listed/)]);
    expect(errors[0]).toMatch(message);
  });

  test('a region with no instances is no error', async () => {
    expect(await (await openScope()).list()).toEqual({ targets: [], errors: [] });
  });

  test('a silent region neither delays the calls to the others nor uses up the deadline', async () => {
    const instance = await moto.launch();
    moto.intercept(({ region }) => region === 'eu-west-1', noAnswer);
    const scope = await openScope({ ec2: { regions } });
    const timers = [];
    scope.clock.after = (delay, callback) => (timers.push({ delay, callback }), () => {});
    let settled = false;
    const page = scope.provider.list(undefined, scope.within(30_000)).finally(() => (settled = true));

    await until('the healthy region to be listed', () => moto.callsTo('DescribeInstanceTypes').length > 0);
    expect(settled).toBe(false);
    const [silent] = timers;
    expect(silent.delay).toBeLessThanOrEqual(15_000);
    silent.callback();
    expect(await page).toMatchObject({
      targets: [{ name: instance.id }],
      errors: [expect.stringMatching(/^eu-west-1 .*did not finish/)],
    });
    await scope.provider.close();
  });

  test('one unreadable description is reported, and the others are listed', async () => {
    const [broken, sound] = [await moto.launch(), await moto.launch()];
    moto.intercept(
      'DescribeInstances',
      editInstance(broken, (text) => text.replace(/<launchTime>.*?<\/launchTime>/, '')),
    );
    expect(await (await openScope()).list()).toMatchObject({
      targets: [{ name: sound.id }],
      errors: [`In us-east-1, EC2 described ${broken.id} with no readable LaunchTime.`],
    });
  });

  test.each(['stopping', 'shutting-down'])(
    'an instance is listed once it is stuck in %s, and not probed',
    async (state) => {
      const instance = await moto.launch();
      moto.intercept('DescribeInstances', inState(instance, state, Date.now()));
      const scope = await openScope();
      expect(await scope.names()).toEqual([]);

      scope.advance(31 * MINUTE);
      const target = await scope.targetOf(instance);
      const seen = await scope.provider.observe([{ target, pair: true, patience: 1 }], scope.within());
      expect(seen.get(target.id)).toMatchObject({ kind: 'none', cause: `stuck in ${state}` });
    },
  );

  test('a hibernating instance bills, so it is listed even with no time on it', async () => {
    const instance = await moto.launch();
    moto.intercept('DescribeInstances', inState(instance, 'stopping'));
    const scope = await openScope();
    expect(await scope.names()).toEqual([]);
    const code = '<stateReason><code>Client.UserInitiatedHibernate</code>';
    moto.intercept(
      'DescribeInstances',
      rewrite((xml) => xml.replace('<stateReason><code/>', code)),
    );
    expect(await scope.names()).toEqual([instance.id]);
  });

  test('a scope with a role sees that account, and no scope claims across accounts', async () => {
    const foreign = await moto.launch({ as: await credentialsFor({ roleArn })() });
    const own = await moto.launch();
    moto.clear();
    const scopes = await openScopes([
      { ec2: { roleArn, externalId: 'agreed-id' } },
      {},
      { ec2: { roleArn: `arn:aws:iam::${MOTO_ACCOUNT}:role/lastcall` } },
    ]);
    const listed = [];
    for (const scope of scopes) listed.push(...(await scope.list()).targets);

    expect(listed.map(({ name }) => name)).toEqual([foreign.id, own.id, own.id]);
    expect(moto.callsTo('AssumeRole').map(({ params }) => params.ExternalId)).toEqual(['agreed-id', undefined]);
    expect(scopes.map(({ provider }) => listed.map((target) => provider.matches(target)))).toEqual([
      [true, false, false],
      [false, true, true],
      [false, true, true],
    ]);
  });

  test('a role that cannot be assumed is an error, not a listing of the wrong account', async () => {
    await moto.launch();
    moto.intercept('AssumeRole', awsError('AccessDenied', 'Not allowed to assume it.', 403));
    const listed = await (await openScope({ ec2: { roleArn } })).list();
    expect(listed).toEqual({ targets: [], errors: [expect.stringMatching(/AccessDenied.*trust policy/)] });
  });

  test('an event finds its instance only if the scope selects it', async () => {
    const [ours, other] = [await moto.launch({ tags: { team: 'ml' } }), await moto.launch()];
    const { provider, within } = await openScope({ ec2: { tags: { team: 'ml' } } });
    const locate = (instanceId, region = 'us-east-1') =>
      provider.locate({ kind: 'instance', region, instanceId }, within());
    expect(await locate(ours.id)).toMatchObject([{ name: ours.id }]);
    expect(await locate(other.id)).toEqual([]);
    expect(await locate(ours.id, 'eu-west-1')).toEqual([]);
    expect(await provider.locate({ kind: 'pod', namespace: 'a', name: ours.id }, within())).toEqual([]);
  });
}
