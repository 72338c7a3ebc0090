import type { TargetKind } from '../model/target.ts';

interface Traits {
  /** It boots and ages: `bootGrace`, `maxAge`, `deadline` and `reviewAfter` apply, and an action waits for `warnFor`. */
  machine?: true;
  /** No API stands behind it: it is still listed once it has been stopped, and cannot be stopped while it hangs. */
  static?: true;
  /** Its host key outlives a life. */
  keepsHostKey?: true;
  /** Nothing makes it due. */
  onlyReported?: true;
  /** Its disks and addresses bill on after a stop. */
  billsWhileStopped?: true;
  /** A stop pauses it, which frees its GPUs but saves money only as its nodes go. */
  pauses?: true;
  /** It can be judged and told through its API, with no answer from inside. */
  reachedByApi?: true;
  /** Who prices it. Absent, its scope's `hourlyCost` alone. With `nobody`, it is not the machine that `hourlyCost` speaks of. */
  pricedBy?: 'provider' | 'nobody';
  /** What those logged in to it call it, if not a machine. */
  noun?: string;
}

export const TRAITS: Record<TargetKind, Traits> = {
  instance: { machine: true, keepsHostKey: true, billsWhileStopped: true, pricedBy: 'provider' },
  host: { machine: true, static: true, keepsHostKey: true },
  pod: { machine: true },
  jump: { pricedBy: 'nobody' },
  workload: { machine: true, pauses: true, reachedByApi: true, pricedBy: 'provider', noun: 'workload' },
  worker: {},
  scheduler: { onlyReported: true, pricedBy: 'nobody' },
  node: { onlyReported: true, pricedBy: 'provider' },
};
