// EC2 as a `VmCloud`.
import type { MachineObservation } from '../../machines/observation.ts';
import type { Deadline } from '../../model/deadline.ts';
import type { Outcome, Provider } from '../../model/provider.ts';
import type { Target } from '../../model/target.ts';
import { MINUTE, SECOND } from '../../model/time.ts';
import { awsErrorCode, unless } from '../../transport/aws.ts';
import type { Opening, ProviderContext, ScopeSettings } from '../definition.ts';
import type { Trial, VmCloud } from '../vm/cloud.ts';
import { openVms } from '../vm/provider.ts';
import { refOf } from '../vm/vm.ts';
import { createInspections } from './abilities.ts';
import { Account, type Call, callerIdentity, fault, type Input } from './account.ts';
import { createReads } from './describe.ts';
import { type Ec2Vm, KEY, unsticking } from './instance.ts';
import { askPriceList, createStoppedPrice, priceKeyOf, priceOf } from './price.ts';
import { type Ec2Config, roleAccountOf } from './schema.ts';

/** Throws what is not a refusal. */
function refusal(error: unknown): Outcome {
  const said = fault(error).message;
  switch (awsErrorCode(error)) {
    case 'OperationNotPermitted': {
      const message = `${said} lastcall never lifts protection: lift it, or end the instance yourself.`;
      return { state: 'blocked', block: { code: 'termination-protection', message } };
    }
    // Not `cannot-stop`: a stop that failed must never turn into terminate.
    case 'UnsupportedOperation':
      return { state: 'blocked', block: { code: 'unsupported', message: `${said} End it yourself.` } };
    case 'InvalidInstanceID.NotFound':
      return { state: 'called', note: 'EC2 no longer knows it' };
    default:
      throw error;
  }
}

const outcomeOf = (call: Promise<unknown>) => call.then((): Outcome => ({ state: 'called' }), refusal);

/** Instance Connect and Run Command have no dry run, so only a probe tries them. */
function trialsOn(account: Account): Trial[] {
  const dryRun = <Name extends Call>(
    call: Name,
    on: Trial['on'],
    input: (id: string) => Input<Name>,
    neededFor?: Trial['neededFor'],
  ): Trial => ({
    name: `ec2:${call}`,
    on,
    neededFor,
    run: ({ region, id }, deadline) =>
      account.call(region, call, { ...input(id), DryRun: true }, deadline).catch(unless('DryRunOperation')),
  });
  const all = () => ({});
  const oneType = () => ({ InstanceTypes: ['t3.micro' as const] });
  const askPrices = (_where: unknown, deadline: Deadline) => askPriceList({ instanceType: 't3.micro' }, deadline);
  return [
    dryRun('DescribeInstanceTypes', 'region', oneType),
    dryRun('DescribeInstanceStatus', 'region', all),
    dryRun('DescribeSpotInstanceRequests', 'region', all),
    dryRun('DescribeFleets', 'region', all),
    dryRun('DescribeSpotFleetRequests', 'region', all),
    dryRun('DescribeSpotPriceHistory', 'region', oneType, 'prices'),
    dryRun('DescribeVolumes', 'region', all, 'prices'),
    dryRun('DescribeInstanceAttribute', 'instance', (id) => ({ InstanceId: id, Attribute: 'disableApiStop' as const })),
    dryRun('StopInstances', 'instance', (id) => ({ InstanceIds: [id] }), 'stop'),
    dryRun('StartInstances', 'instance', (id) => ({ InstanceIds: [id] }), 'stop'),
    dryRun('TerminateInstances', 'instance', (id) => ({ InstanceIds: [id] }), 'terminate'),
    { name: 'pricing:GetProducts', on: 'scope', neededFor: 'prices', run: askPrices },
  ];
}

async function ec2Cloud(config: Ec2Config, scope: ScopeSettings): Promise<VmCloud<Ec2Vm, Ec2Config>> {
  const account = new Account(config);
  const ssm =
    config.probe === 'ssm' ? new (await import('./ssm/run-command.ts')).RunCommand(config, scope, account) : undefined;
  const instanceConnect = config.instanceConnect
    ? (await import('./instance-connect.ts')).createInstanceConnect(config)
    : undefined;
  return {
    key: KEY,
    selectionOf: (block) => ({ ...block, account: roleAccountOf(block) }),
    words: { vendor: 'AWS', service: 'EC2', listing: 'ec2:DescribeInstances', filters: 'tags and instanceTypes' },
    spelling: { prefix: 'lastcall:' },
    // EC2's reads lag its writes by up to a few minutes.
    readsLag: 15 * MINUTE,
    // EC2 allows a burst of 50 writes and then 5 a second, which the account's other tools share.
    pace: { burst: 25, pause: SECOND / 4 },
    forceStopAfter: config.forceStopAfter,
    account,
    ...createReads(account, config),
    ...createInspections(account),
    wayIn: ssm && ((vm, user) => ssm.wayIn(vm, user)),
    pushKey: instanceConnect?.push,
    // One id a call: in a batch, one bad id fails the rest, and a protected one fails only some of them.
    stop: ({ region, id }, deadline, force) =>
      outcomeOf(account.call(region, 'StopInstances', { InstanceIds: [id], Force: force || undefined }, deadline)),
    start: ({ region, id }, deadline) =>
      account.call(region, 'StartInstances', { InstanceIds: [id] }, deadline).then(() => ({})),
    terminate: ({ region, id }, deadline) =>
      outcomeOf(account.call(region, 'TerminateInstances', { InstanceIds: [id] }, deadline)),
    unsticking,
    priceKey: priceKeyOf,
    price: (detail, deadline) => priceOf(account, detail, deadline),
    stoppedPrice: createStoppedPrice(account),
    identify: async (deadline) => (await callerIdentity(config, config.regions[0] ?? '', deadline)).Arn,
    trials: trialsOn(account),
    fault,
    close() {
      account.close();
      instanceConnect?.close();
      ssm?.close();
    },
  };
}

/** It runs no command in a scope that has not asked for Run Command. */
async function trySsm(config: Ec2Config, target: Target, deadline: Deadline) {
  const { region, id } = refOf(target);
  const { countOnline } = await import('./ssm/service.ts');
  return (await countOnline(config, region, [id], deadline))
    ? 'Its SSM agent is online: set ec2.probe: ssm.'
    : undefined;
}

async function trySsh(config: Ec2Config, context: ProviderContext, target: Target, deadline: Deadline) {
  const overSsh = await openEc2({ ...config, probe: 'ssh' }, context);
  const seen = await overSsh.observe([{ target, pair: false, patience: 1 }], deadline).finally(() => overSsh.close?.());
  const answer = seen.get(target.id);
  return answer?.kind === 'machine' && answer.samples.length > 0
    ? 'It answers over ssh: set ec2.probe: ssh.'
    : 'Mend that. It does not answer over ssh either.';
}

export async function openEc2(...[config, context, peers]: Opening<Ec2Config>): Promise<Provider<MachineObservation>> {
  return {
    ...openVms(await ec2Cloud(config, context.scope), config, context, peers),
    otherWayIn: (target, deadline) =>
      config.probe === 'ssh' ? trySsm(config, target, deadline) : trySsh(config, context, target, deadline),
  };
}
