import { z } from 'zod';
import { uniqueBy } from '../model/collections.ts';
import { Step } from '../model/heartbeat.ts';
import { Reading, Verdict } from '../model/observation.ts';
import { Endpoint } from '../model/provider.ts';

const time = z.iso.datetime();

/** Estimates in US dollars. An amount that is not known is absent, never 0. */
const targetMoneySchema = z.object({
  hourly: z.number().optional().describe('Its price.'),
  source: z.string().optional().describe('Where the price comes from.'),
  pricedAt: time
    .optional()
    .describe('When it was looked up. While lookups fail, the last price stands in for up to 30 days.'),
  whyUnknown: z.string().optional().describe('Why `hourly` is absent.'),
  perDay: z.number().optional().describe('24 times the price, while it is idle or hung.'),
  quietPerDay: z.number().optional().describe('The same while it is quiet. Work is alive on it, so this is not waste.'),
  stuckPerDay: z.number().optional().describe('The same while it is stuck.'),
  stopped: z
    .object({
      since: time,
      hourly: z.number().optional(),
      perDay: z.number().optional(),
      whyUnknown: z.string().optional(),
    })
    .optional()
    .describe('What its disks and addresses cost, while it is an instance that lastcall has stopped.'),
  wastedSeconds: z.number().describe('All the idle and hung time that sweeps observed.'),
  wasted: z.number().optional().describe("That time at today's price."),
  savesHourly: z
    .number()
    .optional()
    .describe(
      'What stops billing with the action in `intent`. It is 0 on reserved capacity and for a workload, whose nodes bill on, and unknown for a pod that never started.',
    ),
  freesGpus: z.number().optional().describe('The GPUs that pausing a workload frees.'),
  stillBills: z
    .array(z.string())
    .optional()
    .describe(
      'What goes on billing after an action, such as volumes, addresses and load balancers. It never counts as saved.',
    ),
});

/** Of `targets`, `dollars` leaves out the `unpriced`. It is absent if that is all of them. */
const sumSchema = z.object({ dollars: z.number().optional(), targets: z.number(), unpriced: z.number() });

const moneyTotalsSchema = z.object({
  perDay: sumSchema.describe('Over the idle and hung targets. Of its `targets`, each total leaves out the `unpriced`.'),
  quietPerDay: sumSchema,
  stuckPerDay: sumSchema,
  stoppedPerDay: sumSchema.optional().describe('Over the instances that lastcall has stopped, if there are any.'),
  wasted: sumSchema.describe(
    'Over the targets in the answer. One that lastcall ended leaves `status` after a day, a static host after 30, and a stopped instance once it is deleted.',
  ),
  savesHourly: sumSchema.describe('By the actions of the next 24 hours that nothing blocks.'),
  wouldSaveHourly: sumSchema.describe('By those that only dry-run blocks.'),
  freesGpus: z.number().optional().describe('By the pauses of workloads among both.'),
});

const targetViewSchema = z.object({
  id: z.string().describe('Unique across providers.'),
  name: z.string(),
  label: z
    .string()
    .optional()
    .describe(
      'The name that people know it by, or else `name`. Two targets may share one. An earlier stack gives none.',
    ),
  alias: z.string().optional().describe("An instance's Name tag."),
  scope: z.string(),
  kind: z.string(),
  verdict: Verdict,
  reasons: z.array(z.string()),
  cause: z.string().optional().describe('Why it is `unknown`, in words that it shares with others.'),
  step: Step,
  blockedBy: z.array(z.string()).describe('The codes of `blocks`.'),
  blocks: z.array(z.object({ code: z.string(), message: z.string() })),
  since: time.optional().describe('When the verdict began.'),
  observedAt: time.optional().describe('The last look.'),
  owner: z.string().optional(),
  team: z.string().optional().describe("By the scope's `teamBy`."),
  group: z.string().optional(),
  place: z.string().optional(),
  orchestrator: z.string().optional(),
  heldUntil: time.optional().describe('The end of a hold.'),
  keptUntil: time.optional().describe('The end of what a keep file on the machine asks for.'),
  keptBy: z.string().optional().describe("That file's owner."),
  intent: z
    .object({
      cause: z.string(),
      action: z.string().optional(),
      dueAt: time.optional(),
      warnAt: time.optional(),
      actAt: time.optional(),
    })
    .optional()
    .describe(
      'What will happen if nothing changes and nothing blocks it, or what has happened. `warnAt` and `actAt` lie after any hold, pause, keep or working hours, and are absent while a pause has no end.',
    ),
  trouble: z.string().optional().describe('Why an open action is not confirmed yet.'),
  lapsesAt: time.optional().describe('When an open reap stops being tried again.'),
  goneAt: time.optional().describe('When it was found to have ended or left its scope.'),
  readings: z.array(Reading).optional(),
  work: z
    .array(z.object({ program: z.string(), user: z.string(), since: time }))
    .optional()
    .describe('What would be interrupted. Absent when the processes were not read.'),
  moreWork: z.number().optional().describe('How many more programs `work` leaves out.'),
  closes: z
    .array(z.string())
    .optional()
    .describe("What is no job and yet closes with the machine, such as a notebook's variables."),
  timeline: z
    .array(z.object({ at: time, verdict: Verdict }))
    .optional()
    .describe(
      'From `explain`, and from `status` with `timelines`: the latest 24 changes of verdict, oldest first. A stretch with no sweep is `unknown`.',
    ),
  money: targetMoneySchema.optional().describe('Estimates in US dollars. An unknown amount is absent, never 0.'),
});

const historyEntrySchema = z.object({
  at: time,
  event: z
    .string()
    .describe(
      'Besides what was done, dry-run enters `would-warn`, `would-act`, `would-have-interrupted` (seen busy since), `would-be-blocked` (due, but `enforce` would have left it running too) and `no-longer-due`.',
    ),
  scope: z.string().optional(),
  target: z.string().optional(),
  name: z.string().optional(),
  label: z.string().optional(),
  group: z.string().optional(),
  owner: z.string().optional(),
  team: z.string().optional(),
  cause: z.string().optional(),
  action: z.string().optional(),
  blockedBy: z.array(z.string()).optional().describe('For `would-be-blocked`.'),
  verdict: Verdict.optional().describe('For `no-longer-due`, unless the target had gone.'),
  gapSeconds: z.number().optional().describe('For `would-have-interrupted`: from `would-act` until work was seen.'),
  reasons: z.array(z.string()),
  by: z.string().optional(),
  savesHourly: z
    .number()
    .optional()
    .describe("For `confirmed` and `would-act`, at today's price, while the target's heartbeat is kept."),
  freesGpus: z.number().optional().describe('Likewise, for a workload.'),
  stillBills: z.array(z.string()).optional(),
});

const pauseSchema = z.object({
  since: time,
  until: time.optional(),
  by: z.string().optional(),
  reason: z.string().optional(),
});

const scopeMessage = z.object({ scope: z.string(), message: z.string() });

const coverageSchema = z.object({
  listed: z.number(),
  seen: z.number(),
  unseen: z
    .array(z.object({ cause: z.string(), count: z.number(), examples: z.array(z.string()) }))
    .describe('The `unknown` targets by cause, the commonest first.'),
  failedScopes: z.array(z.string()).describe('Scopes that may hold more than was listed.'),
});

const commonWorkSchema = z.object({
  programs: z.array(z.object({ program: z.string(), count: z.number(), examples: z.array(z.string()) })),
  listed: z.array(z.string()).describe("What every scope's `background` holds already."),
  line: z.string().describe('YAML with both, to go under `policy`.'),
});

const findingSchema = z.object({
  scope: z.string().optional(),
  check: z.string(),
  state: z.enum(['ok', 'failed', 'warning']),
  message: z.string(),
  fix: z.string().optional(),
});

const dryRunSchema = z.object({
  from: time.describe('The oldest entry that was counted.'),
  complete: z.boolean().describe('False if older entries were left out.'),
  wouldWarn: z.number(),
  wouldAct: z.number(),
  wouldHaveInterrupted: z.number(),
  interrupted: z.array(z.string()).describe('The first few names of those that went back to work.'),
  regrets: z.number().describe('How many of them did so within an hour.'),
  returns: z
    .array(
      z.object({
        name: z.string(),
        label: z.string().optional(),
        at: time,
        gapSeconds: z.number().optional(),
        regret: z.boolean(),
      }),
    )
    .describe('The 50 quickest, each with its gap. One whose gap is not known counts as a regret.'),
  blocked: z
    .array(z.object({ cause: z.string(), code: z.string(), count: z.number(), examples: z.array(z.string()) }))
    .describe('The targets that were due, and that `enforce` would have left running too, by cause and block.'),
  onQuietStop: z
    .object({
      stops: z.number(),
      savedSeconds: z.number().describe("From each stop until the target was no longer quiet, at today's price."),
      saved: sumSchema,
      wokeUp: z
        .number()
        .describe('How many of the stops would have hit work that later woke up, and the first few names.'),
      woke: z.array(z.string()),
      unstoppable: z.number().describe('Quiet targets that a stop is not open to.'),
    })
    .optional()
    .describe('What `onQuiet: stop` would have done. Absent until a quiet target has been due.'),
});

const periodAmountSchema = z.object({ dollars: z.number().optional(), hours: z.number(), unpricedHours: z.number() });

const periodRowSchema = z.object({
  name: z.string().optional(),
  stops: z.number(),
  gpuHoursFreed: z
    .number()
    .optional()
    .describe('By paused workloads. They count as `saved` only once their nodes have gone.'),
  saved: periodAmountSchema,
  stillBilled: periodAmountSchema,
  wasted: periodAmountSchema,
  blocked: periodAmountSchema,
});

const savingsSchema = z.object({
  since: time,
  until: time.describe('The midnight that ends it.'),
  recordedSince: time.optional().describe('Present if the records start later than `since`.'),
  final: z.boolean().describe('No figure will change.'),
  total: periodRowSchema.describe(
    '`stops` counts confirmed actions. `saved` is after `stillBilled`, and `blocked` can overlap `wasted`. Of its `hours`, an amount leaves out the `unpricedHours`, and has no `dollars` if that is all of them.',
  ),
  days: z.array(periodRowSchema).describe('Oldest first. `name` is the date.'),
  teams: z
    .array(periodRowSchema)
    .describe('The row with no `name` is for no team. Past 1,000, the rest are `(others)`.'),
  owners: z.array(periodRowSchema),
  scopes: z.array(periodRowSchema),
});

const armingSchema = z.object({
  scope: z.string(),
  mode: z.string(),
  idleAfter: z.string().describe('As it is set.'),
  options: z
    .array(z.object({ idleAfter: z.string(), stops: z.number(), regrets: z.number(), saved: periodAmountSchema }))
    .describe('What each value would have done. A regret is work within an hour of the stop.'),
  recommended: z
    .string()
    .optional()
    .describe(
      'Of the values with five stops or more and at most one regret in 20, there and at the next value, the longest that saves 90% of what the shortest does. It takes three days of records, and an `interval` of 30 minutes at most.',
    ),
  advice: z.string().describe('The recommendation in words, or why there is none.'),
});

/** What every command answers, in the CLI with `--json` and from a manual invoke. */
export const replySchema = z.object({
  command: z.string(),
  targets: z.array(targetViewSchema),
  errors: z.array(scopeMessage).describe('What failed. `scope` is empty if the error belongs to none.'),
  refused: z.array(scopeMessage).optional().describe('Entries that are well formed but unsupported.'),
  store: z.string().optional().describe('The store that was read or written.'),
  message: z.string().optional().describe('What a command that writes has done.'),
  details: z.array(z.string()).optional().describe('Further sentences after the message.'),
  booting: z.boolean().optional().describe('From `wake`: it has been started, and may not answer yet.'),
  endpoint: Endpoint.optional().describe('From `wake` of one machine, while it is up: where it can be dialled.'),
  paused: pauseSchema
    .extend({ except: z.array(z.string()).optional().describe('The scopes that it leaves running.') })
    .optional()
    .describe('From `status` and `pause`.'),
  pausedScopes: z
    .array(pauseSchema.extend({ scope: z.string().optional() }))
    .optional()
    .describe('The same, for each scope that has a pause of its own.'),
  scopes: z
    .array(
      z.object({
        name: z.string(),
        mode: z.string(),
        sweptAt: time.optional(),
        overdue: z.boolean().optional().describe('No sweep has ended for three intervals.'),
        breaker: z.string().optional(),
      }),
    )
    .optional()
    .describe('From `status` and `init`. `breaker` is the reason, while it is open.'),
  history: z.array(historyEntrySchema).optional().describe('From `history`, `explain` and `demo`, newest first.'),
  dryRun: dryRunSchema.optional().describe('From `history`: what `enforce` would have done over the whole of `since`.'),
  savings: savingsSchema.optional().describe('From `report`.'),
  arming: z
    .array(armingSchema)
    .optional()
    .describe('From `report`, and for dry-run scopes from `history`, over whole days. Not by team, owner or target.'),
  coverage: coverageSchema.optional().describe('From `scan`.'),
  commonWork: commonWorkSchema
    .optional()
    .describe(
      'From `scan`: programs that alone keep three or more machines quiet. A group counts once, and a shell, interpreter or editor is never named.',
    ),
  findings: z.array(findingSchema).optional().describe('From `doctor`.'),
  money: moneyTotalsSchema.optional().describe("Totals over this page's `targets`."),
  next: z.string().optional().describe('Give it as `cursor` to get the next page.'),
});

export type TargetView = z.infer<typeof targetViewSchema>;
export type HistoryEntry = z.infer<typeof historyEntrySchema>;
export type Coverage = z.infer<typeof coverageSchema>;
export type CommonWork = z.infer<typeof commonWorkSchema>;
export type ScopedFinding = z.infer<typeof findingSchema>;
export type DryRunSummary = z.infer<typeof dryRunSchema>;
export type PeriodAmount = z.infer<typeof periodAmountSchema>;
export type PeriodRow = z.infer<typeof periodRowSchema>;
export type Savings = z.infer<typeof savingsSchema>;
export type Arming = z.infer<typeof armingSchema>;
export type TargetMoney = z.infer<typeof targetMoneySchema>;
export type Sum = z.infer<typeof sumSchema>;
export type MoneyTotals = z.infer<typeof moneyTotalsSchema>;
export type Reply = z.infer<typeof replySchema>;
export type Pauses = Pick<Reply, 'paused' | 'pausedScopes'>;

export function distinct(problems: Reply['errors']): Reply['errors'] {
  const plain = problems.map(({ scope, message }) => ({ scope, message }));
  return uniqueBy(plain, JSON.stringify);
}

/** The sums stay those of the later page. */
export function joinPages(earlier: Reply, later: Reply): Reply {
  return {
    ...earlier,
    ...later,
    targets: uniqueBy([...earlier.targets, ...later.targets], ({ id }) => id),
    errors: distinct([...earlier.errors, ...later.errors]),
    refused: (earlier.refused ?? later.refused) && distinct([...(earlier.refused ?? []), ...(later.refused ?? [])]),
    history: earlier.history && [...earlier.history, ...(later.history ?? [])],
    next: later.next,
  };
}
