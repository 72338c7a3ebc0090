import { assessWithContainers } from '../../shared/machines/containers.ts';
import { assessWorker } from '../../shared/providers/dask/assess.ts';
import { assessPod } from '../../shared/providers/kubernetes/assess.ts';

const ASSESSORS = { machine: assessWithContainers, pod: assessPod, worker: assessWorker };

/** For stand-ins that play several providers at once. */
export const assess = (seen, context) => ASSESSORS[seen.kind](seen, context);
