// Every runbook command. The command line, the payload of a manual invoke and the reference all follow from its entry.
// `--help` reads this file and must load no package, so schemas and handlers are functions that run.ts calls.
import type { z } from 'zod';
import type { moment } from '../config/period.ts';
import type { duration } from '../model/duration.ts';
import type { Answer, CommandContext } from './installation.ts';

export interface Argument<Value = unknown> {
  schema: (parts: {
    z: typeof z;
    text: z.ZodString;
    duration: typeof duration;
    moment: typeof moment;
  }) => z.ZodType<Value>;
  /** On the command line: `<target>` or `--for <duration>`. Without one, only a payload has it. */
  usage?: string;
  help?: string;
  required?: true;
  default?: string;
}

/** What `--help` and the reference say of a command. */
export interface Description {
  summary: string;
  /** Where the summary is not enough. */
  help?: string;
  examples: string[];
}

export type Handler<Args> = (context: CommandContext, args: Args) => Promise<Answer>;

interface Command<Args> extends Description {
  group: 'Set up' | 'Look' | 'Act' | 'Hold back' | 'Kubernetes';
  args: { [Key in keyof Args]: Argument<Args[Key]> };
  /** It writes nothing, and creates no store. */
  readOnly?: true;
  handler: () => Promise<Handler<NoInfer<Args>>>;
}

const command = <Args>(entry: Command<Args>) => entry;
const arg = <Value>(schema: Argument<Value>['schema'], usage?: string, help?: string) => ({ schema, usage, help });

const target = arg(({ text }) => text, '<target>');
const scope = arg(({ text }) => text.optional(), '--scope <name>', 'only this scope');
/** The command line fills it in with the user's name. */
const by = arg(({ text }) => text.optional());
const reason = arg(({ text }) => text.optional(), '--reason <text>', 'why, for the history and any alert');
const filters = {
  since: arg(({ moment }) => moment.optional(), '--since <when>', 'from this long ago, or from this date or month'),
  until: arg(({ moment }) => moment.optional(), '--until <when>', 'to this long ago, or through this date or month'),
  scope,
  team: arg(({ text }) => text.optional(), '--team <name>', 'only this team'),
  owner: arg(({ text }) => text.optional(), '--owner <name>', 'only this owner'),
};
const page = {
  limit: arg(
    ({ z }) => z.coerce.number().int().min(1).optional(),
    '--limit <count>',
    'about how many; scan and status round it up to a whole page',
  ),
  cursor: arg(({ z }) => z.string().optional(), '--cursor <next>', 'go on after an earlier answer'),
};
const WAIT = '5m';
const WAKE_WAIT = '10m';

export const RUNBOOK = {
  sweep: command<Record<string, never>>({
    group: 'Act',
    summary: 'check every target, and warn or act where due',
    help: `Checks every target once, and warns or acts where that is due. A stack sweeps a large fleet through its queue, and status then shows the verdicts.

With --watch, sweeps never overlap, and after the first only changed rows are printed; with --json, each is one whole line. A failed sweep does not stop the next. The config and host files are read again each time. While they do not load, no sweep runs, since the broken edit may have been meant to protect something. With links in the config, it also serves their page.`,
    examples: ['', '--watch'],
    args: {},
    handler: async () => (await import('./sweep.ts')).sweepCommand,
  }),

  scan: command({
    group: 'Look',
    summary: 'look at every target now; record and end nothing',
    help: `Looks at every target now, and ends with its coverage: the unknown ones, by cause. It records and ends nothing, and creates no store.`,
    examples: ['', '--scope lab --json'],
    args: { scope, ...page },
    readOnly: true,
    handler: async () => (await import('./scan.ts')).scanCommand,
  }),

  status: command({
    group: 'Look',
    summary: 'show what the last checks recorded',
    help: `Shows what the last checks recorded, any pause, and each scope's breaker and last sweep. A sweep is overdue after three intervals.`,
    examples: ['', '--scope lab'],
    args: { scope, timelines: arg(({ z }) => z.boolean().optional()), ...page },
    readOnly: true,
    handler: async () => (await import('./status.ts')).statusCommand,
  }),

  explain: command({
    group: 'Look',
    summary: 'show why a target has its verdict, and what happens next',
    help: `Shows the work that is alive, each reading beside its threshold, the timeline, money, blocks, and what happens next and when.`,
    examples: ['i-0abc', 'gpu2:2222'],
    args: { target },
    readOnly: true,
    handler: async () => (await import('./status.ts')).explainCommand,
  }),

  history: command({
    group: 'Look',
    summary: 'show what was done, or in dry-run would have been',
    help: `Shows the audit trail, newest first. Dry-run keeps the times of enforce, and a summary shows what it would have ended, how soon each went back to work, what other values of idleAfter would have done, what was due and blocked, and what onQuiet: stop would have saved and interrupted.`,
    examples: ['--since 7d', 'i-0abc', '--team vision --since 2030-01-01 --until 2030-01-07'],
    args: {
      target: arg(({ text }) => text.optional(), '[target]'),
      ...filters,
      summary: arg(({ z }) => z.boolean().default(true)),
      ...page,
    },
    readOnly: true,
    handler: async () => (await import('./history.ts')).historyCommand,
  }),

  report: command({
    group: 'Look',
    summary: 'show what was saved, wasted and blocked; write a page or a spreadsheet',
    help: `Shows what was saved, wasted and blocked, by team, owner and scope, and what other values of idleAfter would have done. It counts whole days in UTC, by default the last 30, and 400 are kept. A duration or a time counts as the start of its day. A day is final a few hours after it ends.`,
    examples: ['', '--since 7d --team vision'],
    args: filters,
    readOnly: true,
    handler: async () => (await import('./report.ts')).reportCommand,
  }),

  hold: command({
    group: 'Hold back',
    summary: 'keep a target or group from being ended',
    help: `Keeps a target or group from being ended. Like release, pause, resume and repin, it must reach the store that the sweeps use. It is written but exits with 1 if no sweep has used that store for an hour or three intervals, whichever is longer; if --local went past a stack to an embedded store; or if the target has already ended.`,
    examples: ['i-0abc --for 8h --reason "long download"'],
    args: {
      target,
      for: { ...arg(({ duration }) => duration, '--for <duration>', 'how long'), required: true },
      by,
      reason,
    },
    handler: async () => (await import('./holds.ts')).holdCommand,
  }),

  release: command({
    group: 'Hold back',
    summary: 'end a hold',
    examples: ['i-0abc'],
    args: { target, by, reason },
    handler: async () => (await import('./holds.ts')).releaseCommand,
  }),

  pause: command({
    group: 'Hold back',
    summary: 'stop every action, or those of one scope',
    help: `Stops every action, or those of one scope, and tells the general sinks. Like hold, it works while the config is broken, as long as store, stack and deploy.region can be read.`,
    examples: ['', '--scope lab --for 2h --reason "network work"'],
    args: {
      scope,
      for: arg(({ duration }) => duration.optional(), '--for <duration>', 'resume by itself after this'),
      by,
      reason,
    },
    handler: async () => (await import('./holds.ts')).pauseCommand,
  }),

  resume: command({
    group: 'Hold back',
    summary: 'end a pause',
    help: `Ends the general pause, and names the scopes that still have their own. With --scope, that scope runs again, even while the rest stay paused.`,
    examples: ['', '--scope lab'],
    args: { scope, by, reason },
    handler: async () => (await import('./holds.ts')).resumeCommand,
  }),

  reap: command({
    group: 'Act',
    summary: 'end a target or group now',
    help: `Looks at a target or group, and ends it now. It skips the windows, warning, breaker and budget, but never dry-run, a pause, protect, a hold or the audit entry. It needs --force if the target, or another in its groups, is busy, quiet, stuck or unknown. A member's name ends that member alone. A group's name ends only the members that end with that group; the reply names the rest.

A reap that is not confirmed stays open for half an hour, or two intervals if that is longer. A new verdict, a new program, a reboot, a hold or a pause cancels it. Afterwards the policy applies as before.`,
    examples: ['i-0abc', 'i-0abc --force --action terminate --reason "wrong branch"'],
    args: {
      target,
      force: arg(({ z }) => z.boolean().default(false), '--force', 'even if it is busy, quiet, stuck or unknown'),
      skipHook: arg(({ z }) => z.boolean().default(false), '--skip-hook', 'without running beforeStop first'),
      action: arg(
        ({ z }) => z.enum(['stop', 'terminate']).optional(),
        '--action <action>',
        "stop or terminate, instead of the policy's",
      ),
      by,
      reason,
    },
    handler: async () => (await import('./reap.ts')).reapCommand,
  }),

  wake: command({
    group: 'Act',
    summary: 'start a target or group that lastcall stopped',
    help: `Starts what lastcall stopped, and nothing else. A member brings its whole group, the head first. Each gets a fresh bootGrace. It works during a pause, but not in dry-run.

A warning is withdrawn, and so is an action that has had no effect yet, unless the cause is an expiry. A stop that is under way is waited out. What cannot be started, as when the cloud has no capacity, stays as it is and can be woken later.`,
    examples: ['gpu1', 'gpu1 --wait'],
    args: {
      target,
      wait: arg(({ z }) => z.boolean().optional(), '--wait', 'return when ssh answers'),
      timeout: {
        ...arg(({ duration }) => duration.prefault(WAKE_WAIT), '--timeout <duration>', 'how long to wait in all'),
        default: WAKE_WAIT,
      },
      by,
      reason,
    },
    handler: async () => (await import('./wake.ts')).wakeCommand,
  }),

  repin: command({
    group: 'Act',
    summary: 'trust the key that a target or jump host presents now',
    examples: ['gpu1', 'bastion:2222'],
    args: { target, by },
    handler: async () => (await import('./repin.ts')).repinCommand,
  }),

  doctor: command({
    group: 'Set up',
    summary: 'check the config, permissions, store, ssh and sinks',
    help: `Checks all that a sweep depends on, and gives a fix for each failure. It writes and ends nothing. Against a stack it runs in Lambda, with that role and network.

- Store: it is read, and writes are tried under a condition that fails. A pause or an overdue sweep is a warning.
- Sinks: each is checked without a message, and fails if it refused its last alert within a day.
- Links: the page must accept a link that is signed for no target.
- Permissions: EC2's by dry-run calls, except Instance Connect, and Kubernetes' by access reviews.
- ssh: one machine is probed for each owner in each account and region, namespace or jump host.
- stopCommand: its programs are looked for and sudo is asked, on up to 100 hosts. It is never run.
- It warns of a groupBy tag that nothing has, of machines that could not be ended, and of a program that keeps many quiet.`,
    examples: ['', '--scope lab'],
    args: {
      scope,
      sendTest: arg(({ z }) => z.boolean().optional(), '--send-test', 'send each alert sink a test message'),
    },
    readOnly: true,
    handler: async () => (await import('./doctor.ts')).doctorCommand,
  }),

  'wait-ready': command({
    group: 'Kubernetes',
    summary: 'wait until a pod and its jump pod run, or say why not',
    help: `Waits until [NAMESPACE/]POD and its jump pod both run, or fails with the diagnosis of the one that does not. It gives up at once on a pod that has failed or is being deleted.

The diagnosis is the same in scan, explain and alerts. It covers too little CPU, memory or GPU, selectors and affinity, taints, unbound volumes, scheduling gates, image pulls, missing secrets and config maps, failed mounts and crash loops.`,
    examples: ['sky-head --timeout 2m'],
    args: {
      target: { ...target, usage: '<pod>' },
      timeout: { ...arg(({ duration }) => duration.prefault(WAIT), '--timeout <duration>', 'how long'), default: WAIT },
    },
    readOnly: true,
    handler: async () => (await import('./wait-ready.ts')).waitReadyCommand,
  }),
};

/** By their spelling alone, these would be taken for their opposites. */
export const MEANT = new Map([
  ['unhold', 'release'],
  ['unpause', 'resume'],
]);

export type CommandName = keyof typeof RUNBOOK;
export type Arguments = { [Name in CommandName]: (typeof RUNBOOK)[Name] extends Command<infer Args> ? Args : never };
