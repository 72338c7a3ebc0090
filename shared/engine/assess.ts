import type { AssessContext, Assessment, Observation } from '../model/observation.ts';
import { assessWithContainers } from '../machines/containers.ts';
import { assessPod } from '../policy/assess-pod.ts';
import { assessWorker } from '../policy/assess-worker.ts';

export function assess(observation: Observation, context: AssessContext): Assessment {
  switch (observation.kind) {
    case 'machine':
      return assessWithContainers(observation, context);
    case 'pod':
      return assessPod(observation, context);
    case 'worker':
      return assessWorker(observation, context);
    case 'none':
      return { verdict: 'unknown', cause: observation.cause, reasons: [observation.message] };
  }
}
