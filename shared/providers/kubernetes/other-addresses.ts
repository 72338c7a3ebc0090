// A target's id holds its cluster's address. Were one cluster watched at two, each object would be two targets, and
// neither the earlier scope's policy nor a hold on its target would keep the other from being ended.
import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { entryIn } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import type { Provider } from '../../model/provider.ts';
import type { Target } from '../../model/target.ts';
import { MINUTE, SECOND } from '../../model/time.ts';
import type { KubernetesClient } from '../../transport/kubernetes/client.ts';
import { NAMESPACES, NODES, pathOf } from '../../transport/kubernetes/resources.ts';
import type { Opening, Peer } from '../definition.ts';
import { type ClusterAccess, openCluster } from './access.ts';
import { watchesNamespace } from './common.ts';
import { objectSchema } from './objects.ts';

/** A scope, at whichever address it reaches its cluster. */
export interface Neighbour<Config> extends Peer<Config> {
  client: KubernetesClient;
}

const LONGEST_LOOKUP = 3 * SECOND;
/** For all scopes, so that each cluster is asked once however many there are. */
const uids = new LRUCache<string, Promise<string | undefined>>({ max: 10_000, ttl: MINUTE });

/** A node has none. */
const namespaceOf = ({ detail }: Target) => z.object({ namespace: z.string().optional() }).parse(detail).namespace;

/** Of its namespace, or of the node that it is. A cluster that cannot be asked must not hold up the others. */
function uidAt(client: KubernetesClient, target: Target, deadline: Deadline): Promise<string | undefined> {
  const namespace = namespaceOf(target);
  const ref = namespace ? { resource: NAMESPACES, name: namespace } : { resource: NODES, name: target.name };
  const lookup = deadline.atMost(Math.min(LONGEST_LOOKUP, deadline.remaining / 4));
  const read = async () => (await client.get(ref, objectSchema, lookup).catch(() => undefined))?.metadata.uid;
  return entryIn(uids, client.cluster + pathOf(ref), read);
}

/**
 * Opens the provider of a scope in a cluster, and makes no call. `open` is given the scopes at the same address, in the
 * config's order. What an earlier scope may watch at another address of that cluster is left out, with an error.
 */
export async function openAtOneAddress<Config extends ClusterAccess>(
  [config, { scope, secrets }, peers = [{ block: config, settings: scope }]]: Opening<Config>,
  open: (client: KubernetesClient, alongside: Neighbour<Config>[]) => Provider,
  watchesNodes?: (block: Config) => boolean,
): Promise<Provider> {
  const all = await Promise.all(
    peers.map(async (peer) => ({ ...peer, client: await openCluster(peer.block, secrets) })),
  );
  const index = all.findIndex(({ settings }) => settings.name === scope.name);
  const own = all[index]?.client;
  if (!own) throw new Error(`the scope ${scope.name} is not among its peers`);
  const provider = open(
    own,
    all.filter(({ client }) => client.cluster === own.cluster),
  );
  const elsewhere = all.slice(0, index).filter(({ client }) => client.cluster !== own.cluster);

  /** Why, by target id. */
  const refusals = async (targets: Target[], deadline: Deadline): Promise<Map<string, string>> => {
    const found = elsewhere.map(async ({ settings: { name }, block, client }) => {
      const shared = targets.filter((target) => {
        const namespace = namespaceOf(target);
        return namespace ? watchesNamespace(client, namespace) : watchesNodes?.(block);
      });
      const [sample] = shared;
      const [here, there] = sample ? await Promise.all([own, client].map((at) => uidAt(at, sample, deadline))) : [];
      const message = `${own.cluster} is the cluster that the scope ${name} reaches at ${client.cluster}, so what both cover is left to ${name}. Give both the same context, eks or server.`;
      return here !== undefined && here === there ? shared.map(({ id }) => [id, message] as const) : [];
    });
    return new Map((await Promise.all(found)).flat());
  };

  return {
    ...provider,
    async list(cursor, deadline) {
      const page = await provider.list(cursor, deadline);
      const refused = await refusals(page.targets, deadline);
      if (refused.size === 0) return page;
      const errors = [...(page.errors ?? []), ...new Set(refused.values())];
      return { ...page, targets: page.targets.filter(({ id }) => !refused.has(id)), errors };
    },
    // Every action waits for this, also one on a target that an event or an earlier listing brought.
    async reread(targets, deadline) {
      const refused = await refusals(targets, deadline);
      const answers = await provider.reread(targets, deadline);
      for (const [id, message] of refused) {
        if (answers.get(id)?.state === 'present') answers.set(id, { state: 'cannot-tell', message });
      }
      return answers;
    },
    close() {
      for (const { client } of all) client.close();
      return Promise.resolve();
    },
  };
}
