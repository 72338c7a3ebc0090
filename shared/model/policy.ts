import { z } from 'zod';
import { duration, durationOrOff, durationOrZeroOrOff } from './duration.ts';
import type { Duration } from './time.ts';
import type { WorkingHours } from './working-hours.ts';

export const Mode = z.enum(['dry-run', 'enforce']);
export type Mode = z.infer<typeof Mode>;

export const Hook = z.strictObject({
  command: z
    .string()
    .trim()
    .min(1)
    .describe(
      'Run by `sh` on the machine, as the ssh user, with no terminal and no input. It gets `LASTCALL_TARGET`, `LASTCALL_ACTION` and `LASTCALL_CAUSE`.',
    ),
  timeout: duration.prefault('10m').describe('After this long the command is ended, and counts as failed.'),
  ifFails: z
    .enum(['keep', 'proceed'])
    .default('keep')
    .describe(
      '`keep` leaves the machine and its group running, and tells the owner. A machine that does not answer counts as a failure.',
    ),
});
export type Hook = z.output<typeof Hook>;

/** What the pure policy needs to know of a scope. */
export interface ScopeRules {
  name: string;
  mode: Mode;
  interval: Duration;
  policy: Policy;
  beforeStop?: Hook;
  workingHours?: WorkingHours;
}

const response = z.enum(['alert', 'stop', 'terminate']);
export type Response = z.infer<typeof response>;

const threshold = z.number().min(0);
/** To turn a wait off is not to wait for ever. */
const wait = durationOrZeroOrOff.transform((duration) => (duration === Infinity ? 0 : duration));

/** The default is only shown: applied here, it would let an absent key of a scope override the top level. */
const key = <Schema extends z.ZodType>(schema: Schema, shown: z.input<Schema>, description: string) =>
  schema.meta({ default: shown, description });

const busyAbove = z.strictObject({
  cpuCores: key(threshold, 0.5, 'CPU use, in cores. Waiting for a disk does not count.'),
  gpuPercent: key(
    threshold.max(100),
    5,
    'Utilisation of any one GPU. With 100 the GPUs are ignored, which also suits an image whose `nvidia-smi` fails for want of one.',
  ),
  networkKBps: key(
    threshold,
    100,
    'Network traffic, in kilobytes a second. Both directions of the physical interfaces count, or with none, of all but `lo`.',
  ),
  diskKBps: key(
    threshold,
    500,
    'Disk traffic, in kilobytes a second. Reads and writes of whole physical disks count, or with none, of the virtual ones.',
  ),
});

export type BusyThresholds = z.output<typeof busyAbove>;

const rules = z.strictObject({
  idleAfter: key(durationOrOff, '1h', 'How long a target must be `idle` before `onIdle` applies.'),
  quietAfter: key(durationOrOff, '4h', 'How long a target must be `quiet` before `onQuiet` applies.'),
  stuckAfter: key(durationOrOff, '1h', 'How long busy GPUs must show no sign of progress for a target to be `stuck`.'),
  hungAfter: key(
    durationOrOff,
    '20m',
    'How long a target must be `hung` before `onHung` applies. Alerts about what cannot be seen wait this long too, or with `off`, 20 minutes.',
  ),
  pendingAfter: key(
    durationOrOff,
    '10m',
    "How long a target must be `pending` or `orphaned` before `onPending` applies. It counts from the scheduler's first refusal, from when the pod got a node, or from when it was first seen crashing or orphaned. A pod with a node on its way gets three times as long. One behind a scheduling gate is only alerted on.",
  ),
  maxAge: key(
    durationOrOff,
    'off',
    'The age at which `onExpired` applies, whatever the verdict. It counts from the latest start.',
  ),
  reviewAfter: key(
    durationOrOff,
    '3d',
    'The age at which a target raises a `review` alert. It never leads to an action. A protected machine raises none. A pod behind a scheduling gate, and a Dask cluster with no work, wait this long too.',
  ),
  stoppedReviewAfter: key(
    durationOrOff,
    '14d',
    'How long after lastcall stopped an instance its owner is told that its disks still bill, and how often after that. Nothing is deleted.',
  ),
  keepFor: key(
    wait,
    '12h',
    'How long a file `/tmp/lastcall-keep*` keeps a machine and its groups after it was touched. With `off`, no such file counts.',
  ),
  maxKeep: key(duration, '7d', 'The longest that such a file can ask for, by a duration written in it.'),
  warnFor: key(wait, '15m', 'The wait between a delivered warning and the action. `off` is `0s`.'),
  bootGrace: key(
    wait,
    '15m',
    'How long a newly started machine is left alone, unless it expires or is reaped. `off` is `0s`.',
  ),
  sessionGrace: key(
    durationOrZeroOrOff,
    '4h',
    'How long a session with no input counts as work. With `off` it counts for as long as it is open. A terminal that nobody logged in on or typed in does not count, and nor does output such as that of `top`.',
  ),
  onIdle: key(response, 'stop', 'What happens to an idle target. `stop` and `terminate` both delete a pod or worker.'),
  onQuiet: key(
    response,
    'alert',
    'What happens to a quiet target. `stop` and `terminate` end the work that is alive on it.',
  ),
  onStuck: key(response, 'alert', 'What happens to a stuck target.'),
  background: key(
    z.array(z.string().min(1)),
    [],
    "More programs that are part of the machine, and so no work. `*` matches anything. A scope's list adds to the top-level one.",
  ),
  onHung: key(response, 'stop', 'What happens to a hung target. A static host that hangs is only alerted on.'),
  onExpired: key(response, 'stop', 'What happens at `maxAge` or at a `deadline` tag.'),
  onPending: key(
    response,
    'terminate',
    'What happens to jump pods, their Services and orphaned workers. An instance pod that cannot start only alerts, unless its own scope sets this key.',
  ),
  ifCannotStop: key(
    z.enum(['alert', 'terminate']),
    'alert',
    'What happens in place of a stop that is impossible, as for one-time spot.',
  ),
  localDisks: key(
    z.enum(['keep', 'discard']),
    'keep',
    'Stopping wipes instance storage, so `keep` blocks the stop of an instance that has any.',
  ),
  maxActionsPerHour: key(
    z.int().min(0),
    20,
    'The budget of each scope. Each member of a group counts, and a Dask scale-down counts once. A group that is larger than the budget passes when nothing else was spent that hour.',
  ),
});

export interface Policy extends z.output<typeof rules> {
  busyAbove: BusyThresholds;
  /** For instance pods that cannot start: `alert`, unless the scope itself sets `onPending`. */
  onPendingInstance: Response;
}

export const policySchema = rules
  .extend({
    busyAbove: busyAbove
      .partial()
      .describe(
        "A target is `busy` above any one of these. lastcall's own visits between two checks are taken off: twice the CPU time that one was measured to use, and 0.3 CPU-seconds, 64 KB of network and 512 KB of disk traffic. Two samples within one login are judged too: at first sight, after a gap, where that allowance could hide a job, and before an action.",
      ),
  })
  .partial();

type PolicyBlock = z.output<typeof policySchema>;

function defaultsOf<Keys extends Record<string, z.ZodType>>(schema: z.ZodObject<Keys>) {
  return schema.parse(
    Object.fromEntries(Object.entries(schema.shape).map(([name, one]) => [name, one.meta()?.['default']])),
  );
}

/** A scope's block over the top-level one over the defaults, key by key. */
export function resolvePolicy(top: PolicyBlock = {}, own: PolicyBlock = {}): Policy {
  return {
    ...defaultsOf(rules),
    ...top,
    ...own,
    busyAbove: { ...defaultsOf(busyAbove), ...top.busyAbove, ...own.busyAbove },
    background: [...(top.background ?? []), ...(own.background ?? [])],
    onPendingInstance: own.onPending ?? 'alert',
  };
}
