import type { AssessContext, Assessment } from '../../model/observation.ts';
import { counted } from '../../model/text.ts';
import { type Duration, formatDuration, type Instant, MINUTE, NEVER } from '../../model/time.ts';

/** What a scheduler says of its whole cluster. */
export interface ClusterLoad {
  state: 'answered';
  /** Tasks that are assigned to a worker. */
  tasks: number;
  /** Tasks are ready and have no worker, or the scheduler asks for more workers than it has. */
  queued: boolean;
  /** By the scheduler's clock. Absent while the cluster works. Any work moves it, however short. */
  idleSince?: Instant;
  /** Why it could not be told which workers the running work needs. */
  needsUnread?: string;
}

export type SchedulerView =
  | ClusterLoad
  /** Neither a Deployment nor a pod of it is left. */
  | { state: 'deleted' }
  | { state: 'unread'; cause: string; message: string };

/** One of the Dask workers in a pod. */
export interface WorkerProcess {
  address: string;
  tasks: number;
  results: number;
  silentFor: Duration;
  /** How often the scheduler has refused to retire it, which is the only sign of an actor that it gives over HTTP. */
  refusals: number;
  /** Why its working cluster needs it, even with no task. */
  need?: string;
}

/** A worker group with more Deployments than replicas. */
export interface Surplus {
  group: string;
  count: number;
  /** How many of them have no work and could go. */
  removable: number;
}

export interface WorkerView {
  role: 'worker';
  processes: WorkerProcess[];
  /** Why no process can be put down to it. */
  absence?: { kind: 'not-started' | 'not-joined' | 'shared-address'; message: string };
  /** `chosen` holds for no more workers of a group than its surplus. */
  surplus?: Surplus & { chosen: boolean };
  autoscaled: boolean;
  /** Of its group. */
  replicas?: number;
}

interface ClusterView {
  role: 'scheduler';
  workers: number;
  surpluses: Surplus[];
  /** The command that ends the whole cluster. */
  endCommand: string;
}

/** A Dask worker, or the scheduler that stands for its cluster, as the scheduler describes it. */
export interface WorkerObservation {
  kind: 'worker';
  scheduler: SchedulerView;
  subject: WorkerView | ClusterView;
}

export const sum = <Key extends string>(processes: Record<Key, number>[], key: Key): number =>
  processes.reduce((total, process) => total + process[key], 0);

type Marks = Record<string, number>;

/** Workers report every few seconds; the scheduler's own pages flag one after a minute. */
const LONGEST_SILENCE = MINUTE;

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
  const [tasks, results, refusals] = [sum(processes, 'tasks'), sum(processes, 'results'), sum(processes, 'refusals')];
  const addresses = processes.map(({ address }) => address);
  // A worker that restarts comes back at another address.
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

/**
 * The operator gets `pendingAfter` to remove a surplus itself. It can fail to for good, as when it takes a worker's
 * address for the name of its Deployment.
 */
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

type Notice = Assessment['notice'];

/** A scheduler is never ended, so what matters here is the notice. */
function assessScheduler(scheduler: SchedulerView, cluster: ClusterView, context: AssessContext): Assessment {
  switch (scheduler.state) {
    case 'deleted': {
      const cause = 'scheduler was deleted';
      const message = `The scheduler was deleted, and the operator will not replace it. End the cluster with: ${cluster.endCommand}`;
      return { verdict: 'unknown', cause, reasons: ['no Deployment or pod of it is left'], notice: { cause, message } };
    }
    case 'unread': {
      const { cause, message } = scheduler;
      return { verdict: 'unknown', cause, reasons: [message], notice: { cause, message } };
    }
    case 'answered': {
      const marks = Object.fromEntries(
        cluster.surpluses.map(({ group }) => [group, context.previous?.marks?.[group] ?? context.now]),
      );
      // No group can have this name, since it holds a capital.
      if (scheduler.queued && scheduler.tasks === 0)
        marks['stuckSince'] = context.previous?.marks?.['stuckSince'] ?? context.now;
      const notice =
        surplusNotice(cluster, marks, context) ??
        unusedNotice(scheduler, cluster, context) ??
        stuckNotice(marks['stuckSince'], cluster, context);
      return { ...verdictOf(scheduler, context), evidence: { marks }, ...(notice && { notice }) };
    }
  }
}

function verdictOf({ tasks, queued, idleSince }: ClusterLoad, { now }: AssessContext): Assessment {
  if (idleSince !== undefined) {
    return { verdict: 'idle', reasons: [`the cluster has had no work for ${formatDuration(now - idleSince)}`] };
  }
  const reason = tasks > 0 ? `its workers have ${counted(tasks, 'task')}` : 'the cluster has just done work';
  return { verdict: 'busy', reasons: queued ? [reason, 'it has queued work'] : [reason] };
}

function surplusNotice(cluster: ClusterView, since: Record<string, number>, { now, policy }: AssessContext): Notice {
  const stuck = cluster.surpluses.flatMap(({ group, count, removable }) => {
    const lasted = now - (since[group] ?? now);
    // Removable workers are left to the repair, unless that has evidently not happened.
    if (lasted < (removable < count ? 1 : 3) * policy.pendingAfter) return [];
    const excess = `${group} has had ${counted(count, 'Deployment')} more than its replicas for ${formatDuration(lasted)}`;
    return [`${excess}; ${removable < count ? `${count - removable} cannot go` : 'none has gone'} yet.`];
  });
  if (stuck.length === 0) return undefined;
  const advice = "Only workers with no work are removed. The operator's log says why it did not scale down.";
  return { cause: 'surplus workers remain', message: `${stuck.join(' ')} ${advice}` };
}

function unusedNotice({ idleSince }: ClusterLoad, cluster: ClusterView, { now, policy }: AssessContext): Notice {
  if (idleSince === undefined || now - idleSince < policy.reviewAfter) return undefined;
  const state = `The cluster has had no work for ${formatDuration(now - idleSince)}`;
  return {
    cause: 'cluster has no work',
    message: `${state}, and its scheduler and ${counted(cluster.workers, 'worker')} still bill. End it with: ${cluster.endCommand}`,
  };
}

/** Queued work keeps every worker, even when none of them can ever run it. */
function stuckNotice(since: number | undefined, cluster: ClusterView, { now, policy }: AssessContext): Notice {
  if (since === undefined || now - since < policy.reviewAfter) return undefined;
  const state = `The cluster has had queued work and no running task for ${formatDuration(now - since)}`;
  return {
    cause: 'queued work never runs',
    message: `${state}, which keeps ${counted(cluster.workers, 'worker')} billing. Cancel the tasks, or end it with: ${cluster.endCommand}`,
  };
}
