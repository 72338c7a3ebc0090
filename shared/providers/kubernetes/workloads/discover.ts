// What `init` asks a cluster: where GPU workloads run, and whether it has a Prometheus.
import { z } from 'zod';
import { yamlValue } from '../../../config/starter.ts';
import { Deadline } from '../../../model/deadline.ts';
import { messageOf } from '../../../model/errors.ts';
import { counted } from '../../../model/text.ts';
import { SECOND, systemClock } from '../../../model/time.ts';
import { KubernetesClient } from '../../../transport/kubernetes/client.ts';
import { statusOf } from '../../../transport/kubernetes/errors.ts';
import type { Login } from '../../../transport/kubernetes/login.ts';
import { ALL_NAMESPACES, objectMeta, PODS, type Resource, SERVICES } from '../../../transport/kubernetes/resources.ts';
import type { Discovery } from '../../definition.ts';
import { isLive, podSchema } from '../objects.ts';
import { ownerOf } from './owners.ts';
import { selectsPod } from './scope.ts';

const PATIENCE = 15 * SECOND;

const serviceSchema = z.object({
  metadata: objectMeta,
  spec: z.object({ ports: z.array(z.object({ port: z.number(), targetPort: z.unknown().optional() })).default([]) }),
});

/** The operator's and the charts' Services are named so, and their exporters' and Alertmanager's are not. */
function prometheusAmong(services: z.infer<typeof serviceSchema>[]) {
  return services.flatMap(({ metadata: { name, namespace }, spec: { ports } }) => {
    const web = ports.find(({ port, targetPort }) => port === 9090 || targetPort === 9090);
    return web && /prometheus(-(server|operated|k8s))?$/.test(name) ? { name, namespace, port: web.port } : [];
  })[0];
}

/** `access` has the lines that name the cluster. A cluster that cannot be asked is only remarked on. */
export async function discoverWorkloads(login: Login, access: string[]): Promise<Discovery> {
  const client = new KubernetesClient(login);
  const deadline = Deadline.after(systemClock, PATIENCE);
  const listVisible = <T>(resource: Resource, schema: z.ZodType<T>) =>
    client.list({ resource, namespace: ALL_NAMESPACES }, schema, deadline).catch((error: unknown) => {
      if (statusOf(error) !== 403) throw error;
      return client.list({ resource, namespace: client.namespaces[0] }, schema, deadline);
    });
  try {
    const pods = (await listVisible(PODS, podSchema)).filter(
      (pod) => isLive(pod) && ownerOf(pod) && selectsPod({}, pod),
    );
    const namespaces = [...new Set(pods.map(({ metadata }) => metadata.namespace))];
    if (pods.length === 0) return { scopes: [], remarks: ['Workloads: none has a GPU at present.'] };
    const found = prometheusAmong(await listVisible(SERVICES, serviceSchema).catch(() => []));
    const url = found && `http://${found.name}.${found.namespace}.svc:${found.port}`;
    // A Service's name resolves only inside its cluster, where no context is needed.
    const isReachable = login.context === undefined;
    const workloads =
      url && isReachable
        ? [`workloads: { prometheus: "${url}" }`]
        : ['workloads: true # probed through pods/exec', ...(url ? [`# workloads: { prometheus: "${url}" }`] : [])];
    const block = [...access, `namespaces: [${namespaces.map(yamlValue).join(', ')}]`, ...workloads];
    const elsewhere = isReachable
      ? ''
      : ' To read that instead of probing, give the scope an address for it that works from here.';
    return {
      scopes: [{ name: 'workloads', about: 'the owners of GPU pods', block }],
      remarks: [
        `Workloads: ${counted(pods.length, 'GPU pod')} with an owner, in ${namespaces.join(', ')}.`,
        `Prometheus: ${url ? `${url}.${elsewhere}` : 'these credentials see no Service of one.'}`,
      ],
    };
  } catch (error) {
    return { scopes: [], remarks: [`Workloads were not looked for: ${messageOf(error)}`] };
  } finally {
    client.close();
  }
}
