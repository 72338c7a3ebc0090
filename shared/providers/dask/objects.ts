import { z } from 'zod';
import { objectMeta, type Resource } from '../../transport/kubernetes/resources.ts';
import { type ApiObject, isLive, podSchema } from '../kubernetes/objects.ts';

const apps = (plural: string): Resource => ({ group: 'apps', version: 'v1', plural });
const operator = (plural: string): Resource => ({ group: 'kubernetes.dask.org', version: 'v1', plural });

export const DEPLOYMENTS = apps('deployments');
export const REPLICA_SETS = apps('replicasets');
export const DASK_CLUSTERS = operator('daskclusters');
export const WORKER_GROUPS = operator('daskworkergroups');
export const AUTOSCALERS = operator('daskautoscalers');

export const CLUSTER_LABEL = 'dask.org/cluster-name';
export const GROUP_LABEL = 'dask.org/workergroup-name';
export const COMPONENT_LABEL = 'dask.org/component';

/** One of the operator's objects. Its spec is a user's text, and a bad one must not hide the others. */
export const custom = z.object({
  metadata: objectMeta,
  spec: z
    .object({
      cluster: z.string().optional().catch(undefined),
      worker: z.object({ replicas: z.int() }).optional().catch(undefined),
    })
    .catch({}),
});

const words = z.array(z.string()).default([]);

export const pod = podSchema.extend({
  spec: z.object({
    containers: z.array(
      z.object({
        command: words,
        args: words,
        ports: z.array(z.object({ name: z.string().optional(), containerPort: z.int() })).default([]),
      }),
    ),
  }),
});

export const service = z.object({
  metadata: objectMeta,
  spec: z.object({
    ports: z
      .array(z.object({ name: z.string().optional(), targetPort: z.union([z.int(), z.string()]).optional() }))
      .default([]),
  }),
});

export type Custom = z.infer<typeof custom>;
export type Pod = z.infer<typeof pod>;
export type Service = z.infer<typeof service>;

export const isInRunningPhase = (each: Pod): boolean => isLive(each) && each.status.phase === 'Running';

export const ownerUids = ({ metadata }: ApiObject): string[] => metadata.ownerReferences.map(({ uid }) => uid);

export const replicasOf = (object: Custom | undefined): number | undefined => object?.spec.worker?.replicas;

export function startedAt({ status }: Pod): number | undefined {
  const starts = status.containerStatuses.flatMap(({ state }) => state.running?.startedAt ?? []);
  return starts.length > 0 ? Math.max(...starts) : undefined;
}
