// What every provider of things in a Kubernetes cluster does the same way.
import pLimit from 'p-limit';
import { readTargetSettings, teamIn } from '../../config/target-settings.ts';
import { messageOf } from '../../model/errors.ts';
import type { NoObservation } from '../../model/observation.ts';
import type { ListingPage } from '../../model/provider.ts';
import type { Ability, BlockCode, Target, TargetSettings } from '../../model/target.ts';
import { shellWord } from '../../model/text.ts';
import type { KubernetesClient } from '../../transport/kubernetes/client.ts';
import { statusOf, summaryOf } from '../../transport/kubernetes/errors.ts';
import { ALL_NAMESPACES } from '../../transport/kubernetes/resources.ts';
import type { ApiObject } from './objects.ts';

export const PARALLEL_REQUESTS = 10;

export const watchesNamespace = ({ namespaces }: { namespaces: string[] }, namespace: string): boolean =>
  namespaces.includes(namespace) || namespaces.includes(ALL_NAMESPACES);

/** Refuses a target of another cluster, as after a change of the current context: its absence here proves nothing. */
export function requireCluster(client: KubernetesClient, cluster: string, name: string): void {
  if (cluster !== client.cluster)
    throw new Error(`${name} is in the cluster ${cluster}, which this scope no longer reaches`);
}

/** A command to paste, aimed at the object's own cluster and namespace. */
export type Kubectl = (...words: string[]) => string;

export function kubectlIn({ connection }: KubernetesClient, namespace: string): Kubectl {
  const { context } = connection.login;
  const place = [...(context === undefined ? [] : ['--context', context]), '-n', namespace];
  return (...words) => ['kubectl', ...place, ...words].map(shellWord).join(' ');
}

export const holdCommand = (kubectl: Kubectl, ...object: string[]): string =>
  `${kubectl('annotate', '--overwrite', ...object)} lastcall/hold-until={until}`;

export const placeOf = (client: KubernetesClient, namespace: string): string =>
  `${client.connection.login.context ?? client.cluster}/${namespace}`;

export const blocked = (code: BlockCode, message: string): Ability => ({ block: { code, message } });

export const bothActions = (ability: Ability): Target['abilities'] => ({ stop: ability, terminate: ability });

export const failed = (error: unknown) => ({ state: 'failed', message: messageOf(error) }) as const;

export const withdrawn = (message: string) => ({ state: 'withdrawn', message }) as const;

export const cannotTell = (error: unknown) => ({ state: 'cannot-tell', message: messageOf(error) }) as const;

export const unobserved = (error: unknown): NoObservation => ({
  kind: 'none',
  cause: summaryOf(error),
  message: messageOf(error),
});

/** A page for each namespace. */
export async function listByNamespace(
  { namespaces }: KubernetesClient,
  cursor: string | undefined,
  list: (namespace: string) => Promise<ListingPage>,
): Promise<ListingPage> {
  const index = Number(cursor ?? 0);
  const namespace = namespaces[index];
  if (namespace === undefined)
    throw new Error(`the listing cannot go on at ${String(cursor)}: the namespaces have changed`);
  const next = index + 1 < namespaces.length ? String(index + 1) : undefined;
  try {
    return { ...(await list(namespace)), cursor: next };
  } catch (error) {
    // Any other failure would only be met again, and waited for again, in each namespace.
    if (statusOf(error) !== 403 && statusOf(error) !== 404) throw error;
    return { targets: [], errors: [messageOf(error)], cursor: next };
  }
}

/** A target that cannot be read shows only in its own entry. */
export const readEach = <T>(targets: Target[], read: (target: Target) => Promise<T>) =>
  forEach(targets, (target) => read(target).catch(cannotTell));

export async function forEach<T>(targets: Target[], work: (target: Target) => Promise<T>) {
  const entry = async (target: Target) => [target.id, await work(target)] as const;
  return new Map(await pLimit(PARALLEL_REQUESTS).map(targets, entry));
}

/**
 * The one reader of `lastcall/` labels and annotations, for every kind of object. `objects` are those whose settings
 * count for a target, its owners first. The nearest setting wins, and an annotation beats a label. But operators copy
 * both down once and never again, so a stale copy must not undo a reprieve: that counts wherever it is written.
 */
export function settingsOf(...objects: (ApiObject | undefined)[]): TargetSettings {
  const levels = objects
    .flatMap((object) => (object ? [object.metadata.labels, object.metadata.annotations] : []))
    .map((written) => readTargetSettings(written, 'lastcall/'));
  const holds = levels.flatMap(({ holdUntil }) => holdUntil ?? []);
  const deadlines = levels.flatMap((level) => ('deadline' in level ? (level.deadline ?? Infinity) : []));
  const deadline = Math.max(...deadlines);
  const unreadable = [...new Set(levels.flatMap((level) => level.unreadable ?? []))];
  return {
    ...levels.reduce((merged, level) => ({ ...merged, ...level }), {}),
    ...(levels.some(({ protect }) => protect) && { protect: true }),
    ...(levels.some(({ idleAfter }) => idleAfter === 'off') && { idleAfter: 'off' }),
    ...(holds.length > 0 && { holdUntil: Math.max(...holds) }),
    ...(deadlines.length > 0 && { deadline: deadline === Infinity ? undefined : deadline }),
    ...(unreadable.length > 0 && { unreadable }),
  };
}

/** By the nearest label or annotation among `objects`, which are as for `settingsOf`. `namespace` needs neither. */
export function teamOf(teamBy: string | undefined, ...objects: (ApiObject | undefined)[]): string | undefined {
  return objects
    .flatMap((object) => object?.metadata ?? [])
    .map(({ namespace, labels, annotations }) => teamIn({ namespace, ...labels, ...annotations }, teamBy))
    .findLast(Boolean);
}
