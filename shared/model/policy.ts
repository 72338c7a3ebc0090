import type { Duration } from './time.ts';

export type Mode = 'dry-run' | 'enforce';

export type Response = 'alert' | 'stop' | 'terminate';

export interface BusyThresholds {
  cpuCores: number;
  gpuPercent: number;
  networkKBps: number;
  diskKBps: number;
}

export interface Policy {
  idleAfter: Duration;
  quietAfter: Duration;
  stuckAfter: Duration;
  hungAfter: Duration;
  pendingAfter: Duration;
  maxAge: Duration;
  reviewAfter: Duration;
  warnFor: Duration;
  bootGrace: Duration;
  sessionGrace: Duration;
  busyAbove: BusyThresholds;
  /** More names of programs that are no work. `*` matches anything. */
  background: string[];
  onIdle: Response;
  onQuiet: Response;
  onStuck: Response;
  onHung: Response;
  onExpired: Response;
  /** For jump pods, their Services and orphaned workers. */
  onPending: Response;
  /** For instance pods that cannot start: `alert`, unless the scope itself sets `onPending`. */
  onPendingInstance: Response;
  ifCannotStop: 'alert' | 'terminate';
  localDisks: 'keep' | 'discard';
  maxActionsPerHour: number;
}

/** What the pure policy needs to know of a scope. */
export interface ScopeRules {
  name: string;
  mode: Mode;
  interval: Duration;
  policy: Policy;
}
