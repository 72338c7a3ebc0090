import { z } from 'zod';
import { readTargetSettings } from '../../config/target-settings.ts';
import type { TargetSettings } from '../../model/target.ts';
import { shellWord } from '../../model/text.ts';
import { objectMeta, type ObjectMeta, stringMap, timestamp } from '../../transport/kubernetes/resources.ts';

const explained = { reason: z.string().optional(), message: z.string().optional() };
const ended = z.object({ ...explained, exitCode: z.number() });

const containerStatus = z.object({
  name: z.string(),
  containerID: z.string().optional(),
  restartCount: z.number().default(0),
  state: z
    .object({ running: z.object({}).optional(), waiting: z.object(explained).optional(), terminated: ended.optional() })
    .default({}),
  lastState: z.object({ terminated: ended.optional() }).default({}),
});

const conditions = z
  .array(z.object({ ...explained, type: z.string(), status: z.string(), lastTransitionTime: timestamp }))
  .default([]);

const containers = z
  .array(z.object({ name: z.string(), image: z.string().optional(), restartPolicy: z.string().optional() }))
  .default([]);

export const podSchema = z.object({
  metadata: objectMeta.extend({ generation: z.number().optional() }),
  spec: z.object({
    nodeName: z.string().optional(),
    hostNetwork: z.boolean().optional(),
    restartPolicy: z.string().optional(),
    containers,
    initContainers: containers,
    ephemeralContainers: containers,
    schedulingGates: z.array(z.object({ name: z.string() })).default([]),
    volumes: z.array(z.object({ persistentVolumeClaim: z.object({ claimName: z.string() }).optional() })).default([]),
  }),
  status: z.object({
    ...explained,
    phase: z.string().default('Pending'),
    podIP: z.string().optional(),
    startTime: timestamp,
    nominatedNodeName: z.string().optional(),
    conditions,
    containerStatuses: z.array(containerStatus).default([]),
    initContainerStatuses: z.array(containerStatus).default([]),
    ephemeralContainerStatuses: z.array(containerStatus).default([]),
  }),
});

export const serviceSchema = z.object({
  metadata: objectMeta,
  spec: z.object({
    type: z.string().optional(),
    selector: stringMap,
    clusterIPs: z.array(z.string()).default([]),
    externalIPs: z.array(z.string()).default([]),
  }),
  status: z
    .object({
      loadBalancer: z.object({
        ingress: z.array(z.object({ ip: z.string().optional(), hostname: z.string().optional() })).default([]),
      }),
    })
    .optional(),
});

export const nodeSchema = z.object({ status: z.object({ conditions }) });

export const eventSchema = z
  .object({
    ...explained,
    metadata: z.object({ creationTimestamp: timestamp }),
    involvedObject: z.object({ uid: z.string().optional() }),
    firstTimestamp: timestamp,
    lastTimestamp: timestamp,
    eventTime: timestamp,
    series: z.object({ lastObservedTime: timestamp }).nullish(),
  })
  .transform(({ reason = '', message = '', involvedObject, ...times }) => {
    const firstAt = times.firstTimestamp ?? times.eventTime ?? times.metadata.creationTimestamp ?? 0;
    const lastAt = times.series?.lastObservedTime ?? times.lastTimestamp ?? firstAt;
    return { uid: involvedObject.uid, reason, message, firstAt, lastAt };
  });

export type Pod = z.infer<typeof podSchema>;
export type ContainerStatus = z.infer<typeof containerStatus>;
export type Service = z.infer<typeof serviceSchema>;
export type PodEvent = z.infer<typeof eventSchema>;

export const isPod = (object: Pod | Service): object is Pod => 'containers' in object.spec;

export const hasFinished = ({ status }: Pod): boolean => status.phase === 'Failed' || status.phase === 'Succeeded';

export const isTerminating = ({ metadata }: Pod | Service): boolean => metadata.deletionTimestamp !== undefined;

/** It runs, or still may. */
export const isLive = (pod: Pod): boolean => !hasFinished(pod) && !isTerminating(pod);

/** A pod with a crashing sidecar still runs. One in a crash loop is in phase Running, and does not. */
export function isRunning({ status }: Pod): boolean {
  const { phase, containerStatuses } = status;
  return containerStatuses.length > 0 ? containerStatuses.some(({ state }) => state.running) : phase === 'Running';
}

/** Each one runs, or has done its work. */
export function allContainersStarted({ status }: Pod): boolean {
  const statuses = [...status.initContainerStatuses, ...status.containerStatuses];
  return statuses.every(({ state }) => state.running ?? state.terminated?.exitCode === 0);
}

export const controllerOf = ({ metadata }: Pod | Service) => metadata.ownerReferences.find((owner) => owner.controller);

/**
 * The one reader of `lastcall/` labels and annotations, for every kind of object. `objects` are those whose settings
 * count for a target, its owners first. The nearest setting wins, and an annotation beats a label. But operators copy
 * both down once and never again, so a stale copy must not undo a reprieve: that counts wherever it is written.
 */
export function settingsOf(...objects: ({ metadata: ObjectMeta } | undefined)[]): TargetSettings {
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

/** A command to paste, aimed at the object's own cluster and namespace. */
export type Kubectl = (...words: string[]) => string;

export function kubectlFor(context: string | undefined, namespace: string): Kubectl {
  const place = [...(context === undefined ? [] : ['--context', context]), '-n', namespace];
  return (...words) => ['kubectl', ...place, ...words].map(shellWord).join(' ');
}
