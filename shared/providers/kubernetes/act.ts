import pLimit from 'p-limit';
import { uniqueBy } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import { messageOf } from '../../model/errors.ts';
import type { ByTarget, Confirmation, Order, Outcome } from '../../model/provider.ts';
import type { Json, Target } from '../../model/target.ts';
import { PODS, SERVICES } from '../../transport/kubernetes/resources.ts';
import { detailOf } from './detail.ts';
import { groupPods, PARALLEL_REQUESTS, readAgain, refOf } from './listing.ts';
import { hasFinished, isLive, isPod, isTerminating, type Pod, type Service, serviceSchema } from './objects.ts';
import { isKept, podsBehind } from './services.ts';
import { diagnoseTerminating } from './states.ts';
import { freshSurroundings, remembered } from './surroundings.ts';
import { type ClusterScope, kubectlIn } from './targets.ts';

/** What is left of the objects that were decided on. One of the same name and another uid is not. */
function remainsReader(scope: ClusterScope, deadline: Deadline) {
  const around = freshSurroundings(scope.client, deadline);
  const readService = remembered((path) => {
    const [namespace = '', name = ''] = path.split('/');
    return scope.client.get({ resource: SERVICES, namespace, name }, serviceSchema, deadline);
  });
  const groupLives = remembered(async (id) => (await groupPods(scope, { id, name: id }, around)).some(isLive));

  async function object(target: Target): Promise<Pod | Service | undefined> {
    const { type, uid } = detailOf(target);
    const ref = refOf(scope, target);
    const found = await (type === 'pod' ? around.podNamed(ref) : readService(`${ref.namespace}/${ref.name}`));
    return found?.metadata.uid === uid ? found : undefined;
  }

  /** Not one that is kept, nor one that a pod has come to use: a relaunch takes over the Service that it finds. */
  async function services(target: Target): Promise<Service[]> {
    const detail = detailOf(target);
    const left: Service[] = [];
    for (const { name, uid } of detail.services) {
      const service = await readService(`${detail.namespace}/${name}`);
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

const failure = (error: unknown): Outcome => ({ state: 'failed', message: messageOf(error) });

/** No precondition covers the pods that use an object, so they are counted again at the last moment. */
async function hasComeIntoUse(scope: ClusterScope, target: Target, deadline: Deadline): Promise<boolean> {
  if (detailOf(target).seen?.state !== 'unused') return false;
  const fresh = await readAgain(scope, target, freshSurroundings(scope.client, deadline), deadline);
  return fresh?.life === target.life && detailOf(fresh).seen?.state === 'in-use';
}

async function deleteObject(scope: ClusterScope, target: Target, order: Order, deadline: Deadline): Promise<Outcome> {
  const { type, uid, ...detail } = detailOf(target);
  const ref = { ...refOf(scope, target), resource: type === 'pod' ? PODS : SERVICES };
  if (!order.whateverTheVerdict && (await hasComeIntoUse(scope, target, deadline))) {
    return { state: 'withdrawn', message: `a pod has come to use ${target.name} since the last look` };
  }
  const resourceVersion = order.whateverTheVerdict ? undefined : detail.resourceVersion;
  if ((await scope.client.delete(ref, { uid, resourceVersion }, deadline)) !== 'conflict') return { state: 'called' };
  // An earlier attempt of ours changes the version too.
  const left = await remainsReader(scope, deadline).object(target);
  if (left && isTerminating(left)) return { state: 'called' };
  const change = left ? 'changed' : 'was created anew';
  return { state: 'withdrawn', message: `${target.name} ${change} between the last look and the delete` };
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
    const outcome = withdrawal ?? (await deleteObject(scope, target, order, deadline).catch(failure));
    if (outcome.state === 'withdrawn') withdrawal = outcome;
    outcomes.set(target.id, outcome);
  };
  await pLimit(1).map(targets.filter(mayStart), deleteOne);
  await pLimit(PARALLEL_REQUESTS).map(
    targets.filter((target) => !mayStart(target)),
    deleteOne,
  );

  const withServices = targets.filter(
    (target) => outcomes.get(target.id)?.state === 'called' && detailOf(target).services.length > 0,
  );
  if (withServices.length === 0) return outcomes;
  await saveProgress({ step: 'services' });
  try {
    const remains = remainsReader(scope, deadline);
    const sharers = uniqueBy(withServices, (target) =>
      detailOf(target)
        .services.map(({ uid }) => uid)
        .join(),
    );
    const left = (await pLimit(PARALLEL_REQUESTS).map(sharers, remains.services)).flat();
    for (const service of uniqueBy(left, ({ metadata }) => metadata.uid).filter((each) => !isTerminating(each))) {
      const { namespace, name, uid } = service.metadata;
      await scope.client.delete({ resource: SERVICES, namespace, name }, { uid }, deadline);
    }
  } catch (error) {
    for (const { id } of withServices) outcomes.set(id, failure(error));
  }
  return outcomes;
}

/** A deletion that was accepted has only begun, and a load balancer bills until its Service is gone. */
export async function confirm(scope: ClusterScope, order: Order, deadline: Deadline): Promise<ByTarget<Confirmation>> {
  const remains = remainsReader(scope, deadline);

  async function confirmOne(target: Target): Promise<Confirmation> {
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
    const { reasons } = diagnoseTerminating(going, object ? type : 'service', kubectlIn(scope, namespace));
    return { state: 'underway', message: reasons.join(' ') };
  }

  const cannotTell = (error: unknown): Confirmation => ({ state: 'cannot-tell', message: messageOf(error) });
  const entries = await pLimit(PARALLEL_REQUESTS).map(
    order.members,
    async ({ target }) => [target.id, await confirmOne(target).catch(cannotTell)] as const,
  );
  return new Map(entries);
}
