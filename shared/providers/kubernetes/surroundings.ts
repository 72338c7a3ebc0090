import { groupBy, indexBy, remembered } from '../../model/collections.ts';
import type { Deadline } from '../../model/deadline.ts';
import type { KubernetesClient } from '../../transport/kubernetes/client.ts';
import { EVENTS, type ObjectMeta, type PodRef, PODS, SERVICES } from '../../transport/kubernetes/resources.ts';
import { eventSchema, type Pod, type PodEvent, podSchema, type Service, serviceSchema } from './objects.ts';
import { skypilotCluster } from './orchestrators.ts';
import { carriesAll, type Labels } from './selector.ts';

/** What a pod or Service is judged with, beside itself. */
export interface Surroundings {
  podNamed(ref: PodRef): Promise<Pod | undefined>;
  serviceNamed(ref: PodRef): Promise<Service | undefined>;
  podsLabelled(namespace: string, labels: Labels): Promise<Pod[]>;
  /** By uid, so never those of an earlier pod of the same name. */
  eventsOf(pod: Pod): Promise<PodEvent[]>;
  services(namespace: string): Promise<Services>;
}

export interface Services {
  all: Service[];
  /** Candidates: every one that selects the pod, is of its SkyPilot cluster or has one of these names, and maybe more. */
  near(pod: Pod, names: string[]): Service[];
}

const pairsOf = (namespace: string, labels: Labels) =>
  Object.entries(labels).map(([key, value]) => `${namespace}/${key}=${value}`);

function clusterKey({ namespace, labels }: ObjectMeta): string[] {
  const cluster = skypilotCluster(labels);
  return cluster ? [`${namespace} cluster ${cluster}`] : [];
}

async function readServices(client: KubernetesClient, namespace: string, deadline: Deadline): Promise<Services> {
  const all = await client.list({ resource: SERVICES, namespace }, serviceSchema, deadline);
  const sharing = indexBy(all, ({ metadata, spec }) => pairsOf(metadata.namespace, spec.selector));
  const lookUp = indexBy(all, ({ metadata, spec }) => [
    `${metadata.namespace}/${metadata.name}`,
    ...clusterKey(metadata),
    // One pair is enough to find it by, and the rarest keeps a label that every pod has from making this quadratic.
    ...pairsOf(metadata.namespace, spec.selector)
      .sort((one, other) => sharing(one).length - sharing(other).length)
      .slice(0, 1),
  ]);
  return {
    all,
    near({ metadata }, names) {
      const named = names.map((name) => `${metadata.namespace}/${name}`);
      const keys = [...named, ...clusterKey(metadata), ...pairsOf(metadata.namespace, metadata.labels)];
      return [...new Set(keys.flatMap(lookUp))];
    },
  };
}

/** For a few objects: asks the API server for just what each one needs. */
export function freshSurroundings(client: KubernetesClient, deadline: Deadline): Surroundings {
  // The members of a group share their Services.
  const service = remembered((path) => {
    const [namespace = '', name = ''] = path.split('/');
    return client.get({ resource: SERVICES, namespace, name }, serviceSchema, deadline);
  });
  return {
    podNamed: (ref) => client.get({ ...ref, resource: PODS }, podSchema, deadline),
    serviceNamed: ({ namespace, name }) => service(`${namespace}/${name}`),
    async podsLabelled(namespace, labels) {
      const labelSelector = Object.entries(labels)
        .map(([key, value]) => `${key}=${value}`)
        .join();
      return labelSelector ? client.list({ resource: PODS, namespace, labelSelector }, podSchema, deadline) : [];
    },
    eventsOf({ metadata: { namespace, uid } }) {
      const query = { resource: EVENTS, namespace, fieldSelector: `involvedObject.uid=${uid}` };
      return client.list(query, eventSchema, deadline);
    },
    services: remembered((namespace) => readServices(client, namespace, deadline)),
  };
}

/** For a whole namespace, or `*`: each kind is listed once, and only if needed, so requests grow with pages. */
export function listedSurroundings(
  client: KubernetesClient,
  namespace: string,
  pods: Pod[],
  deadline: Deadline,
): Surroundings {
  const lookUp = indexBy(pods, ({ metadata }) => [
    `${metadata.namespace}/${metadata.name}`,
    ...pairsOf(metadata.namespace, metadata.labels),
  ]);
  const services = remembered(() => readServices(client, namespace, deadline));
  const events = remembered(async () => {
    const query = { resource: EVENTS, namespace, fieldSelector: 'involvedObject.kind=Pod' };
    return groupBy(await client.list(query, eventSchema, deadline), ({ uid }) => uid);
  });
  return {
    ...freshSurroundings(client, deadline),
    podNamed: (ref) => Promise.resolve(lookUp(`${ref.namespace}/${ref.name}`)[0]),
    podsLabelled(inNamespace, labels) {
      const [fewest = []] = pairsOf(inNamespace, labels)
        .map(lookUp)
        .sort((one, other) => one.length - other.length);
      return Promise.resolve(fewest.filter(({ metadata }) => carriesAll(metadata.labels, labels)));
    },
    eventsOf: async (pod) => (await events(namespace)).get(pod.metadata.uid) ?? [],
    services: () => services(namespace),
  };
}
