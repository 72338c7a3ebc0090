import { z } from 'zod';
import type { Target } from '../../model/target.ts';

const labels = z.record(z.string(), z.string());

const diagnosis = z.object({
  state: z.enum([
    // A jump pod or Service that something depends on, or may.
    'in-use',
    // Nothing uses it, or it has ended for good.
    'unused',
    'gated',
    'unscheduled',
    // It has a node, and no container has started.
    'starting',
    // An instance pod's init container is at work, where no probe can see it.
    'initializing',
    // A jump pod runs one container and not another, and either could be its sshd.
    'partly-running',
    'crashing',
    'terminating',
  ]),
  /** A plain sentence, Kubernetes' own words, and the next command to run. */
  reasons: z.array(z.string()),
  /** When the state began, where the API server's records show it. For `terminating`, when the grace period ends. */
  since: z.number().optional(),
  /** An autoscaler is bringing a node for it, or that cannot be ruled out. */
  nodeComing: z.boolean().optional(),
});

/** All that a check needs of the listing, so that it makes no API request for a pod that is not probed. */
const detailSchema = z.object({
  cluster: z.string(),
  namespace: z.string(),
  type: z.enum(['pod', 'service']),
  uid: z.string(),
  labels,
  readAt: z.number(),
  /** Only for a pod that does not run: it may start at any moment, and must then survive a delete. */
  resourceVersion: z.string().optional(),
  /** A Service's. */
  selector: labels.optional(),
  /** The instance pod that a Service was made for, as far as it is known once that has finished. */
  madeFor: z.object({ name: z.string(), labels }).optional(),
  /** The Services that go with a pod. */
  services: z.array(z.object({ name: z.string(), uid: z.string() })).default([]),
  /** Absent for a running instance pod, which has a `machine` instead. */
  seen: diagnosis.optional(),
  machine: z
    .object({
      container: z.string(),
      /** The containers that may hold work which the probe does not see. */
      others: z.array(z.object({ name: z.string(), runs: z.boolean() })).default([]),
      node: z.string().optional(),
      hostNetwork: z.boolean().optional(),
      address: z.string().optional(),
      jumpPod: z.object({ name: z.string(), runs: z.boolean() }).optional(),
    })
    .optional(),
});

export type Diagnosis = z.infer<typeof diagnosis>;
export type Detail = z.infer<typeof detailSchema>;

export const KEY = 'kubernetes';

export const detailOf = (target: Target): Detail => detailSchema.parse(target.detail);

export const placeId = (cluster: string, namespace: string): string => `${KEY}:${cluster}:${namespace}`;
