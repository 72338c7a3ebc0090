import { z } from 'zod';
import type { Target } from '../../model/target.ts';

const labels = z.record(z.string(), z.string());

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
  seen: z
    .object({
      state: z.enum([
        'in-use',
        'unused',
        'gated',
        'unscheduled',
        'starting',
        'initializing',
        'partly-running',
        'crashing',
        'terminating',
      ]),
      reasons: z.array(z.string()),
      since: z.number().optional(),
      nodeComing: z.boolean().optional(),
    })
    .optional(),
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

export type Detail = z.infer<typeof detailSchema>;

export const KEY = 'kubernetes';

export const detailOf = (target: Target): Detail => detailSchema.parse(target.detail);

export const placeId = (cluster: string, namespace: string): string => `${KEY}:${cluster}:${namespace}`;
