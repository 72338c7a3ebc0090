import { z } from 'zod';
import { accessKeys, checkAccess } from '../kubernetes/access.ts';

const NOT_A_COUNT = 'Write a whole number of workers, 0 or more.';

export const daskSchema = z
  .strictObject({
    ...accessKeys,
    clusters: z
      .array(
        z.string().regex(/^[a-z0-9]([-.a-z0-9]{0,61}[a-z0-9])?$/, "Write a DaskCluster's whole name, in lower case."),
      )
      .min(1)
      .optional()
      .describe('The names of the DaskClusters to watch. By default all of them.'),
    minWorkers: z
      .int(NOT_A_COUNT)
      .min(0, NOT_A_COUNT)
      .default(1)
      .describe(
        "How many worker pods each cluster keeps, however idle they are. They are counted over all its groups. More stay if the rest would lack the memory for the cluster's results.",
      ),
  })
  .superRefine(checkAccess)
  .describe('Workers of clusters that the Dask Kubernetes operator runs.');

export type DaskConfig = z.infer<typeof daskSchema>;
