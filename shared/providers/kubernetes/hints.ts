import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import type { Log } from '../../model/log.ts';
import type { Hint } from '../../model/provider.ts';
import type { Target } from '../../model/target.ts';
import { PODS } from '../../transport/kubernetes/resources.ts';
import { watchResource } from '../../transport/kubernetes/watch.ts';
import { watchesNamespace } from './common.ts';
import { isListed, orphanedServices } from './listing.ts';
import { isTerminating, isUp, type Pod, podSchema, schedulingOf, statusesOf } from './objects.ts';
import { SKYPILOT_JUMP_LABEL } from './orchestrators.ts';
import { wantsPod } from './selection.ts';
import { freshSurroundings } from './surroundings.ts';
import { type ClusterScope, podTarget } from './targets.ts';

/**
 * Nothing in the hint is believed but the name. Its cluster is ignored too: senders each have their own name for one,
 * and a look at a namesake does no harm.
 */
export async function locate(scope: ClusterScope, hint: Hint, deadline: Deadline): Promise<Target[]> {
  const { kind, namespace, name } = hint;
  if (kind !== 'pod' || !namespace || !name || !watchesNamespace(scope.client, namespace)) return [];
  const around = freshSurroundings(scope.client, deadline);
  const pod = await around.podNamed({ namespace, name });
  if (pod) return isListed(scope, pod) ? [await podTarget(scope, pod, around)] : [];
  return orphanedServices(scope, namespace, around, [name, `${name}-service`]);
}

/** What could change a verdict. Most updates of a pod, such as a readiness probe's, change none of it. */
function fingerprint(pod: Pod): string {
  const { metadata, spec, status } = pod;
  return JSON.stringify([
    metadata.uid,
    isTerminating(pod),
    spec.nodeName,
    spec.schedulingGates.length,
    status.phase,
    status.nominatedNodeName,
    schedulingOf(pod)?.reason,
    statusesOf(pod).map(({ state, restartCount }) => [state.waiting?.reason ?? Object.keys(state), restartCount]),
  ]);
}

export async function watch(scope: ClusterScope, log: Log, onHint: (hint: Hint) => void, signal: AbortSignal) {
  const { client, config, clock } = scope;

  /** The pod itself, and the jump pod that it may have been the last to use. */
  function hintsFor({ metadata }: Pod): Hint[] {
    const names = [wantsPod(scope, metadata) && metadata.name, config.jumpPods && metadata.labels[SKYPILOT_JUMP_LABEL]];
    const place = { kind: 'pod', cluster: client.cluster, namespace: metadata.namespace } as const;
    return names.flatMap((name) => (name ? { ...place, name } : []));
  }

  function watchNamespace(namespace: string): Promise<void> {
    const known = new Map<string, { hints: Hint[]; fingerprint: string }>();
    let hasListed = false;

    function forget(uid: string) {
      known.get(uid)?.hints.forEach((hint) => onHint(hint));
      known.delete(uid);
    }
    function note(pod: Pod, quietly = false) {
      const now = { hints: hintsFor(pod), fingerprint: fingerprint(pod) };
      if (now.hints.length === 0 || known.get(pod.metadata.uid)?.fingerprint === now.fingerprint) return;
      known.set(pod.metadata.uid, now);
      if (!quietly) now.hints.forEach((hint) => onHint(hint));
    }

    return watchResource(
      client,
      { query: { resource: PODS, namespace }, item: podSchema, clock, signal },
      {
        listed(pods) {
          const present = new Set(pods.map(({ metadata }) => metadata.uid));
          for (const uid of known.keys()) if (!present.has(uid)) forget(uid);
          // A pod that already ran when we started is the sweep's business.
          for (const pod of pods) note(pod, !hasListed && isUp(pod));
          if (!hasListed) log.info('Watching pods', { cluster: client.cluster, namespace });
          hasListed = true;
        },
        changed: (pod, deleted) => (deleted ? forget(pod.metadata.uid) : note(pod)),
        failed: (error) => log.warn('The watch on pods broke off, and will be resumed', { error: messageOf(error) }),
      },
    );
  }

  await Promise.all(client.namespaces.map(watchNamespace));
}
