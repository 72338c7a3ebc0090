import type { Ability, BlockCode, Target } from '../../model/target.ts';
import { printable } from '../../model/text.ts';
import { type Facts, fleetIdOf } from './facts.ts';
import type { Instance } from './instance.ts';
import { recognise } from './orchestrators.ts';

const CONTROLLER_TAGS = {
  // Each of these may run on an Auto Scaling group or a fleet, and is the one to ask.
  'eks:nodegroup-name': 'EKS node group',
  'karpenter.sh/nodepool': 'Karpenter node pool',
  'karpenter.sh/provisioner-name': 'Karpenter provisioner',
  'aws:elasticmapreduce:job-flow-id': 'EMR cluster',
  'aws:pcs:cluster-id': 'AWS PCS cluster',
  AWSBatchServiceTag: 'AWS Batch service',
  'aws:autoscaling:groupName': 'Auto Scaling group',
};

export const blocked = (code: BlockCode, message: string): Ability => ({ block: { code, message } });

export const lookupFailed = (question: string, why: string): Ability =>
  blocked('unsupported', `lastcall could not find out ${question}. ${why}`);

const cannotStop = (why: string) =>
  blocked('cannot-stop', `${why} Terminate it yourself, or set ifCannotStop: terminate.`);

const ownedBy = (controller: string) =>
  blocked('controller', `It belongs to ${controller}, which would replace it. Scale that down instead.`);

export function controllerOf({ Tags, Operator }: Instance): string | undefined {
  if (Operator?.Managed) return Operator.Principal ?? 'an AWS service';
  const [tag, kind] = Object.entries(CONTROLLER_TAGS).find(([key]) => key in Tags) ?? [];
  return tag && kind && `the ${kind} ${printable(Tags[tag] ?? '')}`;
}

/** What bars both actions. EC2 forgets a fleet some time after it ends, so one that it does not know replaces nothing. */
function replacement(instance: Instance, { fleetReplaces, spotRequest }: Facts): Ability | undefined {
  const controller = controllerOf(instance);
  if (controller) return ownedBy(controller);
  const fleet = `the fleet ${fleetIdOf(instance) ?? ''}`;
  if (fleetReplaces && 'failure' in fleetReplaces) {
    return lookupFailed(`whether ${fleet} would replace it`, fleetReplaces.failure);
  }
  if (fleetReplaces?.value) return ownedBy(fleet);

  const question = 'whether its spot request is persistent';
  if (spotRequest && 'failure' in spotRequest) return lookupFailed(question, spotRequest.failure);
  if (spotRequest && !spotRequest.value && instance.SpotInstanceRequestId) {
    return lookupFailed(question, `EC2 does not list ${instance.SpotInstanceRequestId}.`);
  }
  return undefined;
}

/** A NAT instance or a VPN gateway is quiet for hours, and cannot forward a packet with the check on. */
function forwarding({ SourceDestCheck, NetworkInterfaces }: Instance): Ability | undefined {
  if (SourceDestCheck !== false && NetworkInterfaces.every((card) => card.SourceDestCheck !== false)) return undefined;
  return blocked(
    'in-use',
    'Its source/destination check is off, so other machines may be routed through it, as through a NAT instance. ' +
      'If none is, turn the check on; otherwise tag it lastcall:idle-after=off.',
  );
}

const persistentRequest = ({ spotRequest }: Facts) =>
  spotRequest && 'value' in spotRequest && spotRequest.value?.persistent ? spotRequest.value.id : undefined;

function stopAbility(instance: Instance, facts: Facts): Ability {
  if (recognise(instance)?.orchestrator === 'dstack') {
    return cannotStop('A stopped instance looks unreachable to dstack, which terminates it after 20 minutes.');
  }
  if (instance.RootDeviceType === 'instance-store') return cannotStop('An instance-store root cannot be stopped.');
  if (facts.spotRequest) {
    if (fleetIdOf(instance)) return cannotStop('A spot instance in a fleet cannot be stopped.');
    if (!persistentRequest(facts)) return cannotStop('A one-time spot instance cannot be stopped.');
  }
  const storage = facts.hasInstanceStorage ?? { value: undefined };
  const question = `whether a stop would wipe local disks on a ${instance.InstanceType}`;
  if ('failure' in storage) return lookupFailed(question, storage.failure);
  if (storage.value === undefined) return lookupFailed(question, 'EC2 does not describe that type.');
  return { action: 'stop', ...(storage.value && { wipesLocalDisks: true }) };
}

function terminateAbility(instance: Instance, facts: Facts): Ability {
  const request = persistentRequest(facts);
  if (request === undefined) return { action: 'terminate' };
  const cancel = `aws ec2 cancel-spot-instance-requests --region ${instance.region} --spot-instance-request-ids ${request}`;
  return blocked('controller', `Its persistent spot request would launch a replacement. Cancel that first: ${cancel}`);
}

export function abilitiesOf(instance: Instance, facts: Facts): Target['abilities'] {
  const both = replacement(instance, facts) ?? forwarding(instance);
  return { stop: both ?? stopAbility(instance, facts), terminate: both ?? terminateAbility(instance, facts) };
}
