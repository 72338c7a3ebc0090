import { assessMachine } from '../../machines/assess.ts';
import type { MachineObservation } from '../../machines/observation.ts';
import type { Deadline } from '../../model/deadline.ts';
import type { ByTarget, Provider, Reread } from '../../model/provider.ts';
import type { Target } from '../../model/target.ts';
import type { Peer, ProviderContext } from '../definition.ts';
import { Account } from './account.ts';
import { createActions, LONGEST_ACT } from './actions.ts';
import { describeAll } from './describe.ts';
import { detailOf, isEc2Target, KEY } from './detail.ts';
import { diagnose } from './diagnose.ts';
import { describeGroup } from './groups.ts';
import { isDown } from './instance.ts';
import { namesOf } from './jump-hosts.ts';
import { type Inventory, listPage, selected } from './listing.ts';
import { createObserver } from './observe.ts';
import { priceKeyOf, priceOf } from './price.ts';
import { withProtection } from './protection.ts';
import type { Ec2Config } from './schema.ts';
import { selects } from './selection.ts';
import { sight } from './sightings.ts';
import { createTargetMaker } from './targets.ts';

async function reread({ account, toTargets }: Inventory, targets: Target[], deadline: Deadline) {
  const results: ByTarget<Reread> = new Map();
  const live = [];
  const asked = targets.map((target) => ({ target }));
  for (const { target, sighting } of await sight(account, asked, deadline.atMost(deadline.remaining / 2))) {
    if (sighting.state === 'cannot-tell') results.set(target.id, sighting);
    else if (sighting.state === 'forgotten' || isDown(sighting.instance)) results.set(target.id, { state: 'gone' });
    else live.push(sighting.instance);
  }
  for (const target of await toTargets(live, deadline)) results.set(target.id, { state: 'present', target });
  return results;
}

async function addressesOf(account: Account, target: Target, deadline: Deadline): Promise<string[]> {
  return (await sight(account, [{ target }], deadline)).flatMap(({ sighting }) => {
    if (sighting.state === 'cannot-tell') throw new Error(sighting.message);
    return sighting.state === 'seen' ? namesOf(sighting.instance) : [];
  });
}

export function openEc2(
  config: Ec2Config,
  context: ProviderContext,
  peers: Peer<Ec2Config>[] | undefined,
): Provider<MachineObservation> {
  const { scope } = context;
  const account = new Account(config);
  const toTargets = createTargetMaker(account, config, scope, peers);
  const inventory = { account, config, toTargets };
  const observer = createObserver(account, config, context);

  return {
    key: KEY,
    timing: { observe: observer.longestLook, act: LONGEST_ACT },

    list: (cursor, deadline) => listPage(inventory, cursor, deadline),
    matches: (target) => isEc2Target(target) && selects(config, detailOf(target)),
    members: async (group, deadline) => toTargets(await describeGroup(account, group, deadline), deadline),
    reread: (targets, deadline) => reread(inventory, targets, deadline),
    async readProtection(target, deadline, hostKey) {
      const route = observer.routeTo({ target, hostKey });
      const machine = { route, timeout: scope.ssh.timeout, addresses: () => addressesOf(account, target, deadline) };
      return context.jumpHosts.protect(await withProtection(account, target, deadline), machine, deadline);
    },
    observe: (looks, deadline) => observer.observe(looks, deadline),
    assess: assessMachine,
    tell: (look, text, deadline) => observer.tell(look, text, deadline),
    ...createActions(account, config.forceStopAfter),

    async locate({ kind, region = '', instanceId = '' }, deadline) {
      if (kind !== 'instance' || !config.regions.includes(region)) return [];
      const filter = { Name: 'instance-id', Values: [instanceId] };
      const { instances } = await describeAll(account, region, [filter], deadline);
      // A filter would take an id of `*` for every instance.
      return selected(
        inventory,
        instances.filter(({ InstanceId }) => InstanceId === instanceId),
        deadline,
      );
    },

    priceKey: (target) => priceKeyOf(detailOf(target)),
    price: (target, deadline) => priceOf(account, detailOf(target), deadline),
    diagnose: (deadline) => diagnose(inventory, scope, deadline),

    close() {
      account.close();
      observer.close();
      return Promise.resolve();
    },
  };
}
