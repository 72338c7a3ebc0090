import type { MachineObservation } from '../../machines/observation.ts';
import { probeMachine } from '../../machines/probe/probe.ts';
import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import type { Observation } from '../../model/observation.ts';
import type { ByTarget, Look } from '../../model/provider.ts';
import { MINUTE, SECOND } from '../../model/time.ts';
import { statusOf, summaryOf } from '../../transport/kubernetes/errors.ts';
import { NODES } from '../../transport/kubernetes/resources.ts';
import type { SshClient, SshRoute, Tunnel } from '../../transport/ssh/port.ts';
import type { ProviderContext } from '../definition.ts';
import type { PodObservation } from './assess.ts';
import { detailOf } from './detail.ts';
import { reread } from './listing.ts';
import { nodeSchema } from './objects.ts';
import { execRunner, type WayIn, wayInto } from './routes.ts';
import { remembered } from './surroundings.ts';
import type { ClusterScope } from './targets.ts';

/** A job that lay in the queue for longer than this does not speak for the pod any more. */
const LISTING_STAYS_FRESH = 2 * MINUTE;
export const WITNESS_TIME = 5 * SECOND;

const NOT_RUNNING: MachineObservation = {
  kind: 'machine',
  samples: [],
  failure: { kind: 'unseen', cause: 'a container does not run', message: 'it is waiting to start' },
};

async function nodeWitness({ client }: ClusterScope, name: string, deadline: Deadline): Promise<string | undefined> {
  const node = await client.get({ resource: NODES, name }, nodeSchema, deadline.atMost(WITNESS_TIME));
  const ready = node?.status.conditions.find(({ type }) => type === 'Ready');
  return ready && ready.status !== 'True' ? `its node ${name} is NotReady` : undefined;
}

/** Notes whether the port-forward got as far as the kubelet. An API server that refuses us says nothing of the node. */
function tracked(tunnel: Tunnel) {
  const seen = { kubeletSilent: false };
  const open: Tunnel['open'] = async (deadline) => {
    seen.kubeletSilent = true;
    try {
      const stream = await tunnel.open(deadline);
      seen.kubeletSilent = false;
      return stream;
    } catch (error) {
      seen.kubeletSilent = (statusOf(error) ?? 500) >= 500;
      throw error;
    }
  };
  return { seen, tunnel: { ...tunnel, open } };
}

export async function observe(
  scope: ClusterScope,
  context: ProviderContext,
  looks: Look[],
  deadline: Deadline,
): Promise<ByTarget<Observation<MachineObservation | PodObservation>>> {
  const witnessOf = remembered((node) =>
    nodeWitness(scope, node, deadline).catch((error: unknown) => {
      context.log.warn('A node could not be read, so it is no witness', { node, error: messageOf(error) });
      return undefined;
    }),
  );

  const settings = { timeout: context.scope.ssh.timeout, inPod: true };

  async function probeIn(runner: SshClient, route: SshRoute, look: Look): Promise<MachineObservation> {
    const observation = await probeMachine(runner, route, look, settings, deadline);
    return { ...observation, networkIsShared: detailOf(look.target).machine?.hostNetwork };
  }

  async function probeOwn(look: Look, way: WayIn): Promise<MachineObservation> {
    const direct = way.route.tunnel && !way.route.jump ? tracked(way.route.tunnel) : undefined;
    const route = direct ? { ...way.route, tunnel: direct.tunnel } : way.route;
    const observation = await probeIn(way.runner, route, look);
    const { failure } = observation;
    const { node } = detailOf(look.target).machine ?? {};
    const isSilent = failure?.kind === 'silent' || (failure?.kind === 'unseen' && direct?.seen.kubeletSilent);
    const witness = (isSilent || failure?.kind === 'stalled') && node ? await witnessOf(node) : undefined;
    if (!witness) return observation;
    return { ...observation, witness, failure: isSilent ? { kind: 'silent', message: failure.message } : failure };
  }

  /** Through `pods/exec`, whatever the scope's probe. The progress file is the pod's own probe's to read. */
  function probeOthers(look: Look, { route }: WayIn) {
    const { namespace, machine } = detailOf(look.target);
    const plain = { ...look, target: { ...look.target, settings: {} } };
    return Promise.all(
      (machine?.others ?? []).map(async ({ name, runs }) => {
        const runner = execRunner(scope.client, { namespace, name: look.target.name }, name);
        return [name, runs ? await probeIn(runner, route, plain) : NOT_RUNNING] as const;
      }),
    );
  }

  async function probe(look: Look): Promise<Observation<MachineObservation | PodObservation>> {
    const way = wayInto(scope, context, look.target);
    if (way.kind === 'none') return way;
    const [own, others] = await Promise.all([probeOwn(look, way), probeOthers(look, way)]);
    return others.length > 0 ? { ...own, containers: Object.fromEntries(others) } : own;
  }

  const isStale = ({ target }: Look) => {
    const { seen, readAt } = detailOf(target);
    return seen !== undefined && scope.clock.now() - readAt > LISTING_STAYS_FRESH;
  };
  const refreshed = await reread(
    scope,
    looks.filter(isStale).map(({ target }) => target),
    deadline,
  );

  async function observeOne(look: Look): Promise<Observation<MachineObservation | PodObservation>> {
    const fresh = refreshed.get(look.target.id) ?? { state: 'present', target: look.target };
    if (fresh.state === 'cannot-tell') return { kind: 'none', cause: 'it could not be read', message: fresh.message };
    if (fresh.state === 'gone' || fresh.target.life !== look.target.life) {
      return {
        kind: 'none',
        cause: 'changed since the listing',
        message: 'it has gone or started since it was listed',
      };
    }
    const { seen } = detailOf(fresh.target);
    return seen ? { kind: 'pod', ...seen } : probe({ ...look, target: fresh.target });
  }

  const unseen = (error: unknown): Observation<MachineObservation | PodObservation> => ({
    kind: 'none',
    cause: summaryOf(error),
    message: messageOf(error),
  });
  return new Map(
    await Promise.all(looks.map(async (look) => [look.target.id, await observeOne(look).catch(unseen)] as const)),
  );
}
