import pLimit from 'p-limit';
import { remembered, uniqueBy } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import type { ByTarget, Confirmation, Order, Outcome } from '../../model/provider.ts';
import type { Json, Target } from '../../model/target.ts';
import { PODS, SERVICES } from '../../transport/kubernetes/resources.ts';
import { failed, kubectlIn, PARALLEL_REQUESTS, readEach, withdrawn } from './common.ts';
import { detailOf } from './detail.ts';
import { groupPods, readAgain, readObject, refOf } from './listing.ts';
import { hasFinished, isLive, isPod, isTerminating, type Pod, type Service } from './objects.ts';
import { isKept, podsBehind } from './services.ts';
import { diagnoseTerminating } from './states.ts';
import { freshSurroundings } from './surroundings.ts';
import type { ClusterScope } from './targets.ts';

/** What is left of the objects that were decided on. One of the same name and another uid is not. */
function remainsReader(scope: ClusterScope, deadline: Deadline) {
  const around = freshSurroundings(scope.client, deadline);
  const groupLives = remembered(async (id) => (await groupPods(scope, id, around)).some(isLive));

  async function object(target: Target): Promise<Pod | Service | undefined> {
    const found = await readObject(scope, target, around);
    return found?.metadata.uid === detailOf(target).uid ? found : undefined;
  }

  /** Not one that is kept, nor one that a pod has come to use: a relaunch takes over the Service that it finds. */
  async function services(target: Target): Promise<Service[]> {
    const detail = detailOf(target);
    const left: Service[] = [];
    for (const { name, uid } of detail.services) {
      const service = await around.serviceNamed({ namespace: detail.namespace, name });
      if (service?.metadata.uid !== uid) continue;
      const isWanted = async () =>
        isKept(service, scope.clock.now()) ||
        (target.group !== undefined && (await groupLives(target.group.id))) ||
        (await podsBehind(service, around)).some(isLive);
      if (isTerminating(service) || !(await isWanted())) left.push(service);
    }
    return left;
  }

  return { object, services };
}

/** No precondition covers the pods that use an object, so they are counted again at the last moment. */
async function hasComeIntoUse(scope: ClusterScope, target: Target, deadline: Deadline): Promise<boolean> {
  if (detailOf(target).seen?.state !== 'unused') return false;
  const fresh = await readAgain(scope, target, freshSurroundings(scope.client, deadline));
  return (
    fresh !== undefined && detailOf(fresh).uid === detailOf(target).uid && detailOf(fresh).seen?.state === 'in-use'
  );
}

async function deleteObject(scope: ClusterScope, target: Target, order: Order, deadline: Deadline): Promise<Outcome> {
  const { type, uid, ...detail } = detailOf(target);
  const ref = { ...refOf(scope, target), resource: type === 'pod' ? PODS : SERVICES };
  if (!order.whateverTheVerdict && (await hasComeIntoUse(scope, target, deadline))) {
    return withdrawn(`a pod has come to use ${target.name} since the last look`);
  }
  const resourceVersion = order.whateverTheVerdict ? undefined : detail.resourceVersion;
  if ((await scope.client.delete(ref, { uid, resourceVersion }, deadline)) !== 'conflict') return { state: 'called' };
  // An earlier attempt of ours changes the version too.
  const left = await remainsReader(scope, deadline).object(target);
  if (left && isTerminating(left)) return { state: 'called' };
  return withdrawn(`${target.name} ${left ? 'changed' : 'was created anew'} between the last look and the delete`);
}

/** Pods first: while a pod may yet survive its precondition, it keeps its Services. */
export async function act(
  scope: ClusterScope,
  order: Order,
  deadline: Deadline,
  saveProgress: (progress: Json) => Promise<void>,
): Promise<ByTarget<Outcome>> {
  const targets = order.members.map(({ target }) => target);
  const outcomes: ByTarget<Outcome> = new Map();
  let withdrawal: Outcome | undefined;

  // Members that may have just started go one by one, so that the first to survive saves the rest of its group.
  const mayStart = (target: Target) => detailOf(target).resourceVersion !== undefined;
  const deleteOne = async (target: Target) => {
    const outcome = withdrawal ?? (await deleteObject(scope, target, order, deadline).catch(failed));
    if (outcome.state === 'withdrawn') withdrawal = outcome;
    outcomes.set(target.id, outcome);
  };
  const rest = targets.filter((target) => !mayStart(target));
  await pLimit(1).map(targets.filter(mayStart), deleteOne);
  await pLimit(PARALLEL_REQUESTS).map(rest, deleteOne);

  const withServices = targets.filter(
    (target) => outcomes.get(target.id)?.state === 'called' && detailOf(target).services.length > 0,
  );
  if (withServices.length === 0) return outcomes;
  await saveProgress({ step: 'services' });
  try {
    const remains = remainsReader(scope, deadline);
    const sharers = uniqueBy(withServices, (target) => JSON.stringify(detailOf(target).services));
    const left = (await pLimit(PARALLEL_REQUESTS).map(sharers, remains.services)).flat();
    for (const service of uniqueBy(left, ({ metadata }) => metadata.uid).filter((each) => !isTerminating(each))) {
      const { namespace, name, uid } = service.metadata;
      await scope.client.delete({ resource: SERVICES, namespace, name }, { uid }, deadline);
    }
  } catch (error) {
    for (const { id } of withServices) outcomes.set(id, failed(error));
  }
  return outcomes;
}

/** A deletion that was accepted has only begun, and a load balancer bills until its Service is gone. */
export function confirm(scope: ClusterScope, order: Order, deadline: Deadline): Promise<ByTarget<Confirmation>> {
  const remains = remainsReader(scope, deadline);
  const targets = order.members.map(({ target }) => target);
  return readEach(targets, async (target): Promise<Confirmation> => {
    const { type, namespace } = detailOf(target);
    const object = await remains.object(target);
    if (object && !isTerminating(object)) {
      // A finished instance pod is left for its logs, so nothing is left to retry.
      const isOver = target.kind === 'pod' && isPod(object) && hasFinished(object);
      return isOver
        ? { state: 'overtaken', message: 'it finished by itself, and was not deleted' }
        : { state: 'running' };
    }
    const services = await remains.services(target);
    const untouched = services.find((service) => !isTerminating(service));
    if (untouched)
      return { state: 'underway', message: `its Service ${untouched.metadata.name} remains`, resume: true };
    const going = object ?? services[0];
    if (!going) return { state: 'ended' };
    const { reasons } = diagnoseTerminating(going, object ? type : 'service', kubectlIn(scope.client, namespace));
    return { state: 'underway', message: reasons.join(' ') };
  });
}
