// What bars an action on an instance and is not in its description: local disks, spot requests, fleets and protection.
import { z } from 'zod';
import type { Deadline } from '../../model/deadline.ts';
import type { Block } from '../../model/target.ts';
import { DAY, MINUTE } from '../../model/time.ts';
import { cannotStop, lookupFailed } from '../vm/abilities.ts';
import type { Answer, VmCloud, VmRef } from '../vm/cloud.ts';
import { type Account, explain } from './account.ts';
import type { Ec2Vm } from './instance.ts';
import { cachedLookup, type Fetch } from './lookup.ts';

/** A request or fleet can only be cancelled, so a stale answer errs toward blocking. */
const REQUESTS_KEPT_FOR = 5 * MINUTE;

interface SpotRequest {
  id: string;
  persistent: boolean;
}

interface Facts {
  hasInstanceStorage: Answer<boolean> | undefined;
  /** Absent unless it is spot. */
  spotRequest: Answer<SpotRequest> | undefined;
  /** Absent unless a fleet launched it. */
  fleetReplaces: Answer<boolean> | undefined;
}

const fleetIdOf = ({ tags }: Ec2Vm) => tags['aws:ec2spot:fleet-request-id'] ?? tags['aws:ec2:fleet-id'];
const isSpotFleet = (id: string) => id.startsWith('sfr-');
const isCancelled = (state: string) => /^(cancelled|deleted|closed|failed)/.test(state);

const typesSchema = z.array(z.object({ InstanceType: z.string(), InstanceStorageSupported: z.boolean() }));
const requestsSchema = z.array(
  z.object({
    SpotInstanceRequestId: z.string(),
    InstanceId: z.string().default(''),
    Type: z.string(),
    State: z.string(),
  }),
);
// `maintain` is the default type of both kinds of fleet.
const fleetType = z.string().default('maintain');
const fleetsSchema = z.array(z.object({ FleetId: z.string(), FleetState: z.string(), Type: fleetType }));
const spotFleetsSchema = z.array(
  z.object({
    SpotFleetRequestId: z.string(),
    SpotFleetRequestState: z.string(),
    SpotFleetRequestConfig: z.object({ Type: fleetType }),
  }),
);
const flagSchema = z.object({ Value: z.boolean() });

function fetchers(account: Account, region: string, vms: Ec2Vm[], deadline: Deadline) {
  const types: Fetch<boolean> = async (names) => {
    // The SDK's list of types is only as new as the SDK.
    const reply = await account.call(region, 'DescribeInstanceTypes', { InstanceTypes: names as never[] }, deadline);
    return typesSchema.parse(reply['InstanceTypes']).map((type) => [type.InstanceType, type.InstanceStorageSupported]);
  };

  const spotRequests: Fetch<SpotRequest> = async (instanceIds) => {
    const named = vms.flatMap(({ id, instance }) => (instanceIds.includes(id) && instance.SpotInstanceRequestId) || []);
    // The request of an instance that names none can only be looked for among all of them.
    const Filters = named.length < instanceIds.length ? [] : [{ Name: 'spot-instance-request-id', Values: named }];
    const reply = await account.call(region, 'DescribeSpotInstanceRequests', { Filters }, deadline);
    return requestsSchema
      .parse(reply['SpotInstanceRequests'])
      .map(({ InstanceId, SpotInstanceRequestId: id, Type, State }) => [
        InstanceId,
        { id, persistent: Type === 'persistent' && !isCancelled(State) },
      ]);
  };

  const fleets: Fetch<boolean> = async (FleetIds) => {
    const reply = await account.call(region, 'DescribeFleets', { FleetIds }, deadline);
    return fleetsSchema
      .parse(reply['Fleets'])
      .map((fleet) => [fleet.FleetId, fleet.Type === 'maintain' && !isCancelled(fleet.FleetState)]);
  };

  const spotFleets: Fetch<boolean> = async (SpotFleetRequestIds) => {
    const reply = await account.call(region, 'DescribeSpotFleetRequests', { SpotFleetRequestIds }, deadline);
    return spotFleetsSchema
      .parse(reply['SpotFleetRequestConfigs'])
      .map((fleet) => [
        fleet.SpotFleetRequestId,
        fleet.SpotFleetRequestConfig.Type === 'maintain' && !isCancelled(fleet.SpotFleetRequestState),
      ]);
  };

  return { types, spotRequests, fleets, spotFleets };
}

const valueOf = <Value>(answer: Answer<Value> | undefined) => (answer && 'value' in answer ? answer.value : undefined);
const failureOf = (answer: Answer<unknown> | undefined) => (answer && 'failure' in answer ? answer.failure : undefined);

/** EC2 forgets a fleet some time after it ends, so one that it does not know replaces nothing. */
function doubtAboutReplacement({ instance }: Ec2Vm, fleet: string, { fleetReplaces, spotRequest }: Facts) {
  const ofFleet = failureOf(fleetReplaces);
  if (ofFleet) return lookupFailed(`whether ${fleet} would replace it`, ofFleet);
  const unlisted = spotRequest && !valueOf(spotRequest) && instance.SpotInstanceRequestId;
  const why = failureOf(spotRequest) ?? (unlisted && `EC2 does not list ${unlisted}.`);
  return why ? lookupFailed('whether its spot request is persistent', why) : undefined;
}

function stopBlock(vm: Ec2Vm, { spotRequest, hasInstanceStorage }: Facts): Block | undefined {
  if (vm.instance.RootDeviceType === 'instance-store') return cannotStop('An instance-store root cannot be stopped.');
  if (spotRequest && fleetIdOf(vm)) return cannotStop('A spot instance in a fleet cannot be stopped.');
  if (spotRequest && !valueOf(spotRequest)?.persistent)
    return cannotStop('A one-time spot instance cannot be stopped.');
  if (valueOf(hasInstanceStorage) !== undefined) return undefined;
  const why = failureOf(hasInstanceStorage) ?? 'EC2 does not describe that type.';
  return lookupFailed(`whether a stop would wipe local disks on a ${vm.type}`, why);
}

function terminateBlock({ region }: Ec2Vm, request: SpotRequest | undefined): Block | undefined {
  if (!request?.persistent) return undefined;
  const cancel = `aws ec2 cancel-spot-instance-requests --region ${region} --spot-instance-request-ids ${request.id}`;
  const message = `Its persistent spot request would launch a replacement. Cancel that first: ${cancel}`;
  return { code: 'controller', message };
}

function withFacts(vm: Ec2Vm, facts: Facts): Ec2Vm {
  const fleet = `the fleet ${fleetIdOf(vm) ?? ''}`;
  return {
    ...vm,
    manager: vm.manager ?? (valueOf(facts.fleetReplaces) ? fleet : undefined),
    localDisks: valueOf(facts.hasInstanceStorage),
    blocks: {
      both: doubtAboutReplacement(vm, fleet, facts) ?? vm.blocks?.both,
      stop: stopBlock(vm, facts),
      terminate: terminateBlock(vm, valueOf(facts.spotRequest)),
    },
  };
}

export function createInspections(account: Account): Pick<VmCloud<Ec2Vm>, 'inspect' | 'protection'> {
  const types = cachedLookup<boolean>(DAY);
  const spotRequests = cachedLookup<SpotRequest>(REQUESTS_KEPT_FOR);
  const fleets = cachedLookup<boolean>(REQUESTS_KEPT_FOR);

  async function protectedFrom(
    kind: 'Stop' | 'Termination',
    vm: VmRef,
    deadline: Deadline,
  ): Promise<Block | undefined> {
    const word = kind.toLowerCase();
    const input = { InstanceId: vm.id, Attribute: `disableApi${kind}` as const };
    const lift = `aws ec2 modify-instance-attribute --region ${vm.region} --instance-id ${vm.id} --no-disable-api-${word}`;
    try {
      const reply = await account.call(vm.region, 'DescribeInstanceAttribute', input, deadline);
      if (!flagSchema.parse(reply[`DisableApi${kind}`]).Value) return undefined;
      const message = `It has ${word} protection, which lastcall never lifts. To lift it: ${lift}`;
      return { code: 'termination-protection', message };
    } catch (error) {
      return lookupFailed(`whether it has ${word} protection`, explain(error));
    }
  }

  return {
    async inspect(region, vms, deadline) {
      const unmanaged = vms.filter(({ manager }) => !manager);
      const fetch = fetchers(account, region, unmanaged, deadline);
      const typeNames = unmanaged.map(({ type }) => type);
      const spotIds = unmanaged.flatMap(({ id, instance }) => (instance.InstanceLifecycle === 'spot' ? id : []));
      const fleetIds = unmanaged.flatMap((vm) => fleetIdOf(vm) ?? []);
      const ec2FleetIds = fleetIds.filter((id) => !isSpotFleet(id));

      const [storage, requests, ec2Fleets, spotFleets] = await Promise.all([
        types(typeNames, deadline, fetch.types),
        spotRequests(spotIds, deadline, fetch.spotRequests),
        fleets(ec2FleetIds, deadline, fetch.fleets),
        fleets(fleetIds.filter(isSpotFleet), deadline, fetch.spotFleets),
      ]);
      const replaces = new Map([...ec2Fleets, ...spotFleets]);
      return vms.map((vm) =>
        withFacts(vm, {
          hasInstanceStorage: storage.get(vm.type),
          spotRequest: requests.get(vm.id),
          fleetReplaces: replaces.get(fleetIdOf(vm) ?? ''),
        }),
      );
    },

    async protection(vm, deadline) {
      const [stop, terminate] = await Promise.all([
        protectedFrom('Stop', vm, deadline),
        protectedFrom('Termination', vm, deadline),
      ]);
      return { stop, terminate };
    },
  };
}
