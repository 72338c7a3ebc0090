import type { AssessContext, Assessment } from '../../model/observation.ts';
import { DAY, formatDuration, MINUTE, NEVER } from '../../model/time.ts';
import type { Diagnosis } from './detail.ts';

/** A pod or Service, judged by what the API server says of it. A running instance pod is observed as a machine. */
export type PodObservation = Diagnosis & { kind: 'pod' };

/** A pod whose node is on its way gets this many times `pendingAfter` on top. */
const AUTOSCALER_WAITS = 2;
const STUCK_TERMINATING_AFTER = 5 * MINUTE;

export function assessPod(observation: PodObservation, context: AssessContext): Assessment {
  const { reasons, since } = observation;
  switch (observation.state) {
    case 'in-use':
      return { verdict: 'busy', reasons };
    case 'unused': {
      // Being unused is what idleness is to a jump pod or a Service.
      const { idleAfter } = context.target.settings;
      return { verdict: 'orphaned', reasons, window: idleAfter === 'off' ? NEVER : idleAfter };
    }
    case 'gated':
      return assessGated(observation, context);
    case 'unscheduled':
      return assessUnscheduled(observation, context);
    case 'starting':
      // Getting a node is progress, so the wait for it does not count against the image pull.
      return { verdict: 'pending', reasons, since: afterGate(since ?? context.now, context) };
    case 'crashing':
      // It may have run between two crashes, so only the time that was observed counts.
      return { verdict: 'pending', reasons, evidence: { marks: { crashing: 1 } }, restart: !wasCrashing(context) };
    case 'initializing':
      return { verdict: 'unknown', cause: 'an init container is running', reasons };
    case 'partly-running':
      return { verdict: 'unknown', cause: 'a container does not run', reasons };
    case 'terminating':
      return assessTerminating(observation, context);
  }
}

const wasCrashing = ({ previous }: AssessContext) => previous?.marks?.['crashing'] !== undefined;

const afterGate = (since: number, { previous }: AssessContext) => Math.max(since, previous?.marks?.['gatedAt'] ?? 0);

/** The window starts anew at each look, and the extra wait keeps even the shortest one from running out within it. */
function assessGated({ reasons, since }: PodObservation, { now, policy }: AssessContext): Assessment {
  const overdue = since !== undefined && now - since > policy.reviewAfter;
  const message = [`It has waited for over ${formatDuration(policy.reviewAfter)}.`, ...reasons].join(' ');
  return {
    verdict: 'pending',
    reasons,
    since: now,
    extraWait: DAY,
    evidence: { marks: { gatedAt: now } },
    notice: overdue ? { cause: 'behind a scheduling gate', message } : undefined,
  };
}

/** The start is kept in the evidence, since the events that show it last only an hour. */
function assessUnscheduled({ reasons, nodeComing, ...recorded }: PodObservation, context: AssessContext): Assessment {
  const { now, policy, previous } = context;
  const since = previous?.marks?.['unscheduledSince'] ?? afterGate(Math.min(now, recorded.since ?? now), context);
  const assessment: Assessment = {
    verdict: 'pending',
    reasons,
    since,
    evidence: { marks: { unscheduledSince: since } },
  };
  if (!nodeComing || policy.pendingAfter === Infinity) return assessment;
  const extraWait = AUTOSCALER_WAITS * policy.pendingAfter;
  return { ...assessment, extraWait, reasons: [...reasons, `It gets ${formatDuration(extraWait)} longer to start.`] };
}

function assessTerminating({ reasons, since }: PodObservation, { now, policy }: AssessContext): Assessment {
  const stuck = since !== undefined && now - since >= Math.min(policy.pendingAfter, STUCK_TERMINATING_AFTER);
  const notice = stuck ? { cause: 'stuck Terminating', message: reasons.join(' ') } : undefined;
  return { verdict: 'unknown', cause: 'terminating', reasons, notice };
}
