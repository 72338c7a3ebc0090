import { assessMachine } from '../../machines/assess.ts';
import type { Deadline } from '../../model/deadline.ts';
import type { MachineObservation } from '../../machines/observation.ts';
import type { Provider } from '../../model/provider.ts';
import type { JumpHost } from '../../model/ssh.ts';
import { hopsOf, type SshRoute } from '../../transport/ssh/port.ts';
import type { Peer, ProviderContext } from '../definition.ts';
import { withProtection } from './abilities.ts';
import { act, confirm, LONGEST_ACT } from './actions.ts';
import type { Selection, Vm, VmCloud } from './cloud.ts';
import { diagnose } from './doctor.ts';
import { list, members, readOne, reread, selected } from './inventory.ts';
import { createObserver } from './observe.ts';
import { selects } from './selection.ts';
import { start } from './start.ts';
import { createTargetMaker } from './targets.ts';
import { detailOf, isOn, namesOf, refOf, spelt } from './vm.ts';

/** The provider of one scope on any cloud. */
export function openVms<Config>(
  cloud: VmCloud<Vm, Config>,
  block: Config,
  context: ProviderContext,
  peers?: Peer<Config>[],
): Provider<MachineObservation> {
  const { scope, jumpHosts } = context;
  function selectionOf(written: Config): Selection {
    const { tags, ...rest } = cloud.selectionOf(written);
    return {
      ...rest,
      tags: Object.fromEntries(Object.entries(tags).map(([key, values]) => [spelt(cloud, key), values])),
    };
  }
  const selection = selectionOf(block);
  const others = peers?.map((peer) => ({ ...peer, block: selectionOf(peer.block) }));
  const inventory = { cloud, selection, toTargets: createTargetMaker(cloud, selection, scope, others) };
  const observer = createObserver(cloud, selection, context);

  /** What cannot be listed is not probed either, and must not hold up the other scopes. */
  async function routes(deadline: Deadline, cursor?: string): Promise<SshRoute[]> {
    const page = await list(inventory, cursor, deadline);
    const rest = page.cursor === undefined ? [] : await routes(deadline, page.cursor);
    return [...page.targets.flatMap((target) => observer.routeTo({ target }) ?? []), ...rest];
  }
  if (scope.ssh.client === 'openssh' && !scope.ssh.jump && !cloud.wayIn) jumpHosts.include(routes);

  return {
    key: cloud.key,
    timing: { observe: observer.longestLook, act: LONGEST_ACT, price: cloud.longestPriceLookup },

    list: (cursor, deadline) => list(inventory, cursor, deadline),
    matches: (target) => target.id.startsWith(`${cloud.key}:`) && selects(selection, detailOf(target)),
    members: (group, deadline) => members(inventory, group, deadline),
    reread: (targets, deadline) => reread(inventory, targets, deadline),
    locate: async (hint, deadline) => selected(inventory, (await cloud.locate?.(hint, deadline)) ?? [], deadline),
    async readProtection(target, deadline, hostKey) {
      const route = observer.routeTo({ target, hostKey });
      async function addresses() {
        const vm = await readOne(cloud, target, deadline);
        return vm ? namesOf(vm) : [];
      }
      const machine = { route, timeout: scope.ssh.timeout, addresses };
      const protection = await cloud.protection?.(refOf(target), deadline);
      return jumpHosts.protect(withProtection(target, protection ?? {}), machine, deadline);
    },
    observe: (looks, deadline) => observer.observe(looks, deadline),
    assess: assessMachine,
    tell: observer.tell,
    runHook: observer.runHook,
    act: (order, deadline, saveProgress) => act(cloud, order, deadline, saveProgress),
    confirm: (order, deadline) => confirm(cloud, order, deadline),
    start: cloud.start && ((targets, deadline) => start(inventory, targets, deadline)),
    async endpoint(target, deadline) {
      // Read afresh, since a start changes its addresses.
      const vm = await readOne(cloud, target, deadline);
      const jumps = hopsOf<JumpHost>(scope.ssh).map(({ host, port }) => ({ host, port }));
      return vm && isOn(vm)
        ? { host: vm.addresses[selection.address], publicHost: vm.addresses.public, jumps }
        : undefined;
    },
    priceKey: (target) => cloud.priceKey?.(detailOf(target)),
    price: async (target, deadline) => cloud.price?.(detailOf(target), deadline),
    async stoppedPrice(target, deadline) {
      const { region, id } = refOf(target);
      const answer = cloud.stoppedPrice && (await cloud.describe(region, [id], deadline)).get(id);
      if (answer && 'failure' in answer) throw new Error(answer.failure);
      return answer?.value && cloud.stoppedPrice?.(answer.value, deadline);
    },
    diagnose: (deadline) => diagnose(inventory, scope, deadline),
    close: () => Promise.resolve(cloud.close?.()),
  };
}
