import type { Outcome } from '../../model/provider.ts';
import { type Instant, MINUTE } from '../../model/time.ts';
import { type Cluster, deploymentsOf, groupNamed, isSchedulerDeleted, surplusOf, type Worker } from './inventory.ts';
import { replicasOf } from './objects.ts';
import type { ListedProcess } from './pages.ts';
import { Placement } from './placement.ts';
import { type Progress, scaledByOthers } from './replicas.ts';
import type { Snapshot } from './snapshot.ts';
import { autoscalerMessage, type WorkerDetail } from './targets.ts';

/** Few enough that the last of them is deleted before the first could restart. */
export const WAVE_SIZE = 25;
/** Above this share of their memory, workers spill and the scheduler asks for more of them. */
const FULLEST = 0.6;
/** The operator can be set to add workers in batches, with a pause between them. */
const STILL_GROWING_FOR = 2 * MINUTE;

/** An ordered worker whose Deployment still stands. */
export interface Candidate {
  id: string;
  detail: WorkerDetail;
  worker: Worker;
}

export interface Wave {
  /** Each with the processes to retire now; none if it has left the scheduler already. */
  going: (Candidate & { addresses: string[] })[];
  /** Those that are in neither wait for a later wave. */
  spared: Map<string, Outcome>;
}

export const withdrawn = (message: string): Outcome => ({ state: 'withdrawn', message });

/** What Kubernetes alone says against removing these. `removed` holds those of the order that are gone already. */
export function objections(
  cluster: Cluster,
  candidates: Candidate[],
  { removed, progress, now }: { removed: WorkerDetail[]; progress: Progress; now: Instant },
): Map<string, Outcome> {
  const taken = new Map<string, number>();
  function objection({ detail, worker }: Candidate): Outcome | undefined {
    const { group } = detail;
    if (detail.orphaned && !isSchedulerDeleted(cluster)) return withdrawn('it has a scheduler again');
    if (worker.kind !== 'deployment') return undefined;
    if (scaledByOthers(cluster, detail, progress)) return withdrawn(`someone has scaled ${group} meanwhile`);
    const ages = deploymentsOf(cluster, group).map(({ metadata }) => now - (metadata.creationTimestamp ?? 0));
    const made = ages.length + removed.filter((gone) => gone.group === group).length;
    if (made < (replicasOf(groupNamed(cluster, group)) ?? 0) && ages.some((age) => age < STILL_GROWING_FOR)) {
      return withdrawn(`the operator is still scaling ${group} up`);
    }
    const earlier = taken.get(group) ?? 0;
    taken.set(group, earlier + 1);
    if (!cluster.autoscaler || earlier < surplusOf(cluster, group)) return undefined;
    return { state: 'blocked', block: { code: 'controller', message: autoscalerMessage(cluster.autoscaler) } };
  }
  return new Map(
    candidates.flatMap((candidate) => {
      const outcome = objection(candidate);
      return outcome ? [[candidate.id, outcome]] : [];
    }),
  );
}

const sum = (processes: ListedProcess[], key: 'tasks' | 'results' | 'memoryLimit') =>
  processes.reduce((total, process) => total + process[key], 0);

/** The last check before a retirement, which itself ignores running tasks. */
export function planWave(cluster: Cluster, candidates: Candidate[], snapshot: Snapshot, forced: boolean): Wave {
  const placement = new Placement(cluster, snapshot.processes);
  const wave: Wave = { going: [], spared: new Map() };
  const placed = candidates
    .flatMap((candidate) => {
      const processes = placement.processesIn(candidate.worker.pods);
      const work = processes && !forced && workOf(processes, snapshot);
      if (processes && !work) return { ...candidate, processes };
      wave.spared.set(candidate.id, withdrawn(work || 'another worker pod now has the same address'));
      return [];
    })
    // Empty ones go first, so that no result is moved onto them.
    .sort((one, other) => sum(one.processes, 'results') - sum(other.processes, 'results'));

  let staying = snapshot.processes;
  for (const { processes, ...candidate } of placed) {
    const others = staying.filter((process) => !processes.includes(process));
    // Workers that retire together cannot take each other's results.
    if (wave.going.length === WAVE_SIZE || (others.length === 0 && wave.going.length > 0 && snapshot.bytes > 0)) break;
    if (!forced && processes.length > 0 && lacksRoom(others, snapshot.bytes)) {
      wave.spared.set(candidate.id, withdrawn("the other workers lack the memory to hold the cluster's results"));
      continue;
    }
    // Only a holder can be refused, and the rest of its pod must then stay too.
    const holders = processes.filter(({ results }) => results > 0);
    wave.going.push({
      ...candidate,
      addresses: (holders.length > 0 ? holders : processes).map(({ address }) => address),
    });
    staying = others;
  }
  return wave;
}

function workOf(processes: ListedProcess[], { queued }: Snapshot): string | undefined {
  if (sum(processes, 'tasks') > 0) return 'it has taken a task';
  return queued ? 'the scheduler has queued work' : processes.find(({ need }) => need)?.need;
}

function lacksRoom(others: ListedProcess[], bytes: number): boolean {
  const limited = others.length > 0 && others.every(({ memoryLimit }) => memoryLimit > 0);
  return limited && bytes > FULLEST * sum(others, 'memoryLimit');
}
