import { expect, test } from '@jest/globals';
import { MINUTE } from '../../../../shared/model/time.ts';
import { awsError, rewrite } from '../../../rig/moto.ts';
import { ec2Reply, launchPersistentSpot, ONE_TIME_SPOT, withFields } from '../replies.ts';
import { openScope } from '../scope.ts';

const summary = ({ abilities: { stop, terminate } }) =>
  [stop, terminate].map((can) => can.block?.code ?? can.action + (can.wipesLocalDisks ? ', wiping disks' : ''));

const denied = awsError('UnauthorizedOperation', 'No.', 403);

const FLEETS = {
  'aws:ec2:fleet-id': {
    id: 'fleet-1',
    call: 'DescribeFleets',
    cancelled: 'deleted_running',
    reply: (type, state) =>
      `<fleetSet><item><fleetId>fleet-1</fleetId><type>${type}</type><fleetState>${state}</fleetState></item></fleetSet>`,
  },
  'aws:ec2spot:fleet-request-id': {
    id: 'sfr-1',
    call: 'DescribeSpotFleetRequests',
    cancelled: 'cancelled_running',
    reply: (type, state) =>
      `<spotFleetRequestConfigSet><item><spotFleetRequestId>sfr-1</spotFleetRequestId><spotFleetRequestState>${state}` +
      `</spotFleetRequestState><spotFleetRequestConfig><type>${type}</type></spotFleetRequestConfig></item></spotFleetRequestConfigSet>`,
  },
};

export function abilities(moto) {
  const listed = async (instance) => summary(await (await openScope()).targetOf(instance));

  test.each([
    ['a plain instance', {}, ['stop', 'terminate']],
    ['instance storage', { type: 'g5.xlarge' }, ['stop, wiping disks', 'terminate']],
    ['one-time spot', { input: ONE_TIME_SPOT }, ['cannot-stop', 'terminate']],
    ['dstack', { tags: { owner: 'dstack', dstack_user: 'qa' } }, ['cannot-stop', 'terminate']],
  ])('%s', async (_what, spec, expected) => {
    expect(await listed(await moto.launch(spec))).toEqual(expected);
  });

  test('an instance-store root cannot stop', async () => {
    const instance = await moto.launch();
    moto.intercept(
      'DescribeInstances',
      rewrite((xml) => xml.replace('>ebs<', '>instance-store<')),
    );
    expect(await listed(instance)).toEqual(['cannot-stop', 'terminate']);
  });

  test('what a controller owns is blocked either way', async () => {
    const tags = [
      'aws:autoscaling:groupName',
      'eks:nodegroup-name',
      'karpenter.sh/nodepool',
      'aws:elasticmapreduce:job-flow-id',
      'AWSBatchServiceTag',
    ];
    for (const tag of tags) await moto.launch({ tags: { [tag]: 'gpus' }, input: ONE_TIME_SPOT });
    const managed = withFields(await moto.launch(), '<operator><managed>true</managed></operator>');
    moto.intercept('DescribeInstances', managed);
    const { targets } = await (await openScope()).list();
    expect(targets.map(summary)).toEqual(Array(6).fill(['controller', 'controller']));
    expect(targets[0].abilities.stop.block.message).toContain('the Auto Scaling group gpus');
  });

  test('persistent spot can stop, and can be terminated only once its request is cancelled', async () => {
    const spot = await launchPersistentSpot(moto);
    const scope = await openScope();
    const target = await scope.targetOf(spot);
    expect(summary(target)).toEqual(['stop', 'controller']);
    expect(target.abilities.terminate.block.message).toContain(`--spot-instance-request-ids ${spot.requestId}`);

    moto.intercept(
      'DescribeSpotInstanceRequests',
      rewrite((xml) => xml.replace(/<state>\w+/, '<state>cancelled')),
    );
    scope.advance(6 * MINUTE);
    expect(summary(await scope.targetOf(spot))).toEqual(['cannot-stop', 'terminate']);
  });

  test('a spot request is asked for by its id, and one that is not listed yet blocks', async () => {
    const spot = await launchPersistentSpot(moto);
    const naming = (id) => withFields(spot, `<spotInstanceRequestId>${id}</spotInstanceRequestId>`);
    const lift = moto.intercept('DescribeInstances', naming(spot.requestId));
    expect(await listed(spot)).toEqual(['stop', 'controller']);
    expect(moto.callsTo('DescribeSpotInstanceRequests')[0].params['Filter.1.Value.1']).toBe(spot.requestId);
    lift();
    moto.intercept('DescribeInstances', naming('sir-unlisted'));
    expect(await listed(spot)).toEqual(['unsupported', 'unsupported']);
  });

  test.each(Object.entries(FLEETS))('only a live maintain fleet replaces what has the tag %s', async (tag, fleet) => {
    const instance = await moto.launch({ tags: { [tag]: fleet.id }, input: ONE_TIME_SPOT });
    const when = (answer) => (moto.intercept(fleet.call, answer), listed(instance));
    const free = ['cannot-stop', 'terminate'];
    expect(await when(ec2Reply(fleet.reply('maintain', 'active')))).toEqual(['controller', 'controller']);
    expect(await when(ec2Reply(fleet.reply('request', 'active')))).toEqual(free);
    expect(await when(ec2Reply(fleet.reply('maintain', fleet.cancelled)))).toEqual(free);
    expect(await when(awsError('InvalidFleetId.NotFound'))).toEqual(free);
    expect(await when(denied)).toEqual(['unsupported', 'unsupported']);
  });

  test.each([
    ['DescribeInstanceTypes', {}, ['unsupported', 'terminate'], ['stop', 'terminate']],
    [
      'DescribeSpotInstanceRequests',
      { input: ONE_TIME_SPOT },
      ['unsupported', 'unsupported'],
      ['cannot-stop', 'terminate'],
    ],
  ])('a failed %s blocks and says why, until it works again', async (call, spec, failing, working) => {
    const instance = await moto.launch(spec);
    moto.intercept(call, denied, { times: 1 });
    const scope = await openScope();
    const target = await scope.targetOf(instance);
    expect(summary(target)).toEqual(failing);
    expect(target.abilities.stop.block.message).toMatch(/could not find out.*UnauthorizedOperation/);
    expect(summary(await scope.targetOf(instance))).toEqual(working);
  });

  test('types are asked for together and once, and an unknown one costs the others nothing', async () => {
    for (const type of ['g5.xlarge', 'g5.xlarge', 't3.micro']) await moto.launch({ type });
    const scope = await openScope();
    await scope.list();
    await scope.list();
    expect(moto.callsTo('DescribeInstanceTypes')).toHaveLength(1);

    await moto.launch({ type: 'z9.imaginary' });
    const { targets } = await (await openScope()).list();
    expect(targets.map((target) => summary(target)[0])).toEqual([
      'stop, wiping disks',
      'stop, wiping disks',
      'stop',
      'unsupported',
    ]);
  });

  test.each([
    ['no protection', {}, ['stop', 'terminate']],
    ['termination protection', { protection: 'termination' }, ['stop', 'termination-protection']],
    ['stop protection', { protection: 'stop' }, ['termination-protection', 'termination-protection']],
    [
      'stop protection on what cannot stop',
      { protection: 'stop', tags: { owner: 'dstack', dstack_user: 'qa' } },
      ['termination-protection', 'termination-protection'],
    ],
  ])('vetting finds %s', async (_what, spec, expected) => {
    const instance = await moto.launch(spec);
    const { provider, targetOf, within } = await openScope();
    expect(summary(await provider.readProtection(await targetOf(instance), within()))).toEqual(expected);
  });

  test('protection that cannot be read blocks', async () => {
    const instance = await moto.launch();
    moto.intercept('DescribeInstanceAttribute', denied);
    const { provider, targetOf, within } = await openScope();
    expect(summary(await provider.readProtection(await targetOf(instance), within()))).toEqual([
      'unsupported',
      'unsupported',
    ]);
  });
}
