import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import type { Observation } from '../../model/observation.ts';
import type { ByTarget, Look } from '../../model/provider.ts';
import { MINUTE, SECOND } from '../../model/time.ts';
import { probeMachine } from '../../machines/probe/probe.ts';
import { statusOf, summaryOf } from '../../transport/kubernetes/errors.ts';
import { NODES } from '../../transport/kubernetes/resources.ts';
import type { Tunnel } from '../../transport/ssh/port.ts';
import type { ProviderContext } from '../definition.ts';
import { detailOf } from './detail.ts';
import { reread } from './listing.ts';
import { nodeSchema } from './objects.ts';
import { wayInto } from './routes.ts';
import { remembered } from './surroundings.ts';
import type { ClusterScope } from './targets.ts';

/** A job that lay in the queue for longer than this does not speak for the pod any more. */
const LISTING_STAYS_FRESH = 2 * MINUTE;
export const WITNESS_TIME = 5 * SECOND;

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
): Promise<ByTarget<Observation>> {
  const witnessOf = remembered((node) =>
    nodeWitness(scope, node, deadline).catch((error: unknown) => {
      context.log.warn('A node could not be read, so it is no witness', { node, error: messageOf(error) });
      return undefined;
    }),
  );

  async function probe(look: Look): Promise<Observation> {
    const way = wayInto(scope, context, look.target);
    if (way.kind === 'none') return way;
    const direct = way.route.tunnel && !way.route.jump ? tracked(way.route.tunnel) : undefined;
    const route = direct ? { ...way.route, tunnel: direct.tunnel } : way.route;
    const settings = { timeout: context.scope.ssh.timeout, inPod: true };
    const { node, containers } = detailOf(look.target).machine ?? {};
    const observation = { ...(await probeMachine(way.runner, route, look, settings, deadline)), containers };
    const { failure } = observation;
    const isSilent = failure?.kind === 'silent' || (failure?.kind === 'unseen' && direct?.seen.kubeletSilent);
    const witness = isSilent && node ? await witnessOf(node) : undefined;
    if (!witness || !isSilent) return observation;
    return { ...observation, witness, failure: { kind: 'silent', message: failure.message } };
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

  async function observeOne(look: Look): Promise<Observation> {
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

  const unseen = (error: unknown): Observation => ({
    kind: 'none',
    cause: summaryOf(error),
    message: messageOf(error),
  });
  return new Map(
    await Promise.all(looks.map(async (look) => [look.target.id, await observeOne(look).catch(unseen)] as const)),
  );
}
