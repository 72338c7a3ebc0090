import type { AssessContext, Assessment } from '../model/observation.ts';
import { counted } from '../model/text.ts';
import { DAY, formatDuration, MINUTE } from '../model/time.ts';
import type { ClusterLoad, WorkerObservation, WorkerView } from '../model/worker.ts';
import { assessScheduler } from './assess-scheduler.ts';

type Marks = Record<string, number>;

/** Workers report every few seconds; the scheduler's own pages flag one after a minute. */
const LONGEST_SILENCE = MINUTE;

/** A window is stored as JSON, which has no Infinity. */
export const NEVER = 36_500 * DAY;

export function assessWorker({ scheduler, subject }: WorkerObservation, context: AssessContext): Assessment {
  if (subject.role === 'scheduler') return assessScheduler(scheduler, subject, context);
  switch (scheduler.state) {
    case 'deleted':
      return { verdict: 'orphaned', reasons: ['its scheduler was deleted: no Deployment or pod of it is left'] };
    case 'unread':
      return { verdict: 'unknown', cause: scheduler.cause, reasons: [scheduler.message] };
    case 'answered': {
      const { absence, surplus } = subject;
      const assessment = absence ? assessAbsent(absence, !!surplus) : assessJoined(subject, scheduler, context);
      return withSurplus(assessment, subject, context);
    }
  }
}

function assessAbsent({ kind, message }: NonNullable<WorkerView['absence']>, inSurplus: boolean): Assessment {
  // The operator scales down only through the scheduler, so it never removes a worker that has not started.
  if (kind === 'not-started' && inSurplus) return { verdict: 'pending', reasons: [message], evidence: {} };
  const cause = kind === 'shared-address' ? 'worker pods share an address' : 'worker has not joined';
  return { verdict: 'unknown', cause, reasons: [message] };
}

function assessJoined(
  { processes, replicas = 0 }: WorkerView,
  cluster: ClusterLoad,
  { previous }: AssessContext,
): Assessment {
  const total = (key: 'tasks' | 'results' | 'refusals') => processes.reduce((sum, process) => sum + process[key], 0);
  const [tasks, results, refusals] = [total('tasks'), total('results'), total('refusals')];
  const addresses = processes.map(({ address }) => address);
  const life = addresses.toSorted().join(' ');
  const before: Partial<Marks> = (previous?.life === life ? previous.marks : undefined) ?? {};

  const marks: Marks = { results, refusals, replicas };
  if (cluster.idleSince !== undefined) marks.idleSince = cluster.idleSince;
  // A refusal stands until the worker lets go of something, which may be the actor.
  const heldWhenRefused = refusals > (before.refusals ?? 0) ? results : before.heldWhenRefused;
  if (heldWhenRefused && results >= heldWhenRefused) marks.heldWhenRefused = heldWhenRefused;

  const work = [
    tasks > 0 && `it has ${counted(tasks, 'task')}`,
    tasks === 0 && processes.find(({ need }) => need)?.need,
    cluster.queued && 'the scheduler has queued work, or asks for more workers',
    marks.heldWhenRefused && 'the scheduler refused to retire it: it holds an actor or the only copy of a result',
    results > (before.results ?? results) && 'it has gained results since the last look',
    // With tasks in sight at either look, the work is put down to the workers that had them.
    (cluster.idleSince ?? 0) > (before.idleSince ?? Infinity) && 'the cluster did work between the last two looks',
  ].filter((reason) => typeof reason === 'string');

  const evidence = { life, marks };
  if (work.length > 0) return { verdict: 'busy', reasons: work, evidence };

  const silentFor = Math.max(...processes.map((process) => process.silentFor));
  if (silentFor > LONGEST_SILENCE) {
    const reasons = [`the scheduler has not heard from it for ${formatDuration(silentFor)}`];
    return { verdict: 'unknown', cause: 'worker is silent', reasons, evidence };
  }
  if (cluster.needsUnread) {
    const reasons = ['its cluster is working, and may need it for a shuffle or a resource', cluster.needsUnread];
    return { verdict: 'unknown', cause: "workers' pages cannot be read", reasons, evidence };
  }
  const reasons = ['it has no task, and the scheduler has no queued work'];
  if (results > 0) reasons.push(`it holds ${counted(results, 'result')}, which retiring moves`);
  // Whoever scales a group up is about to use it.
  if (replicas <= (before.replicas ?? replicas)) return { verdict: 'idle', reasons, evidence };
  return { verdict: 'idle', reasons: [...reasons, 'its group has just been scaled up'], evidence, restart: true };
}

/** The operator gets `pendingAfter` to remove a surplus itself. */
function withSurplus(assessment: Assessment, { surplus, autoscaled }: WorkerView, context: AssessContext): Assessment {
  if (!surplus || !assessment.evidence) return assessment;
  const { now, policy, previous } = context;
  const surplusSince = previous?.marks?.surplusSince ?? now;
  const evidence = { ...assessment.evidence, marks: { ...assessment.evidence.marks, surplusSince } };
  const isPending = assessment.verdict === 'pending';
  if (assessment.verdict !== 'idle' && !isPending) return { ...assessment, evidence };

  if (surplus.chosen && now - surplusSince >= policy.pendingAfter) {
    const reason = `${surplus.group} has had more Deployments than replicas for ${formatDuration(now - surplusSince)}`;
    return { ...assessment, reasons: [...assessment.reasons, reason], evidence, window: policy.pendingAfter };
  }
  return { ...assessment, evidence, ...((autoscaled || isPending) && { window: NEVER }) };
}
