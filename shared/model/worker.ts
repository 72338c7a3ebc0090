import type { Duration, Instant } from './time.ts';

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

export interface ClusterView {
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
