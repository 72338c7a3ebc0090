import { z } from 'zod';

const time = z.iso.datetime();
const verdict = z.enum(['busy', 'stuck', 'quiet', 'idle', 'hung', 'pending', 'orphaned', 'unknown']);

/** Estimates in US dollars. An amount that is not known is absent, never 0. */
const targetMoneySchema = z.object({
  hourly: z.number().optional(),
  source: z.string().optional(),
  pricedAt: time.optional(),
  /** Present when `hourly` is not. */
  whyUnknown: z.string().optional(),
  /** What it burns, while it is idle or hung. */
  perDay: z.number().optional(),
  /** What it costs while it has that verdict. Work is alive on it, so neither counts as waste. */
  quietPerDay: z.number().optional(),
  stuckPerDay: z.number().optional(),
  /** All the idle and hung time that was observed, and its cost at today's price. */
  wastedSeconds: z.number(),
  wasted: z.number().optional(),
  /** By the action in `intent`. */
  savesHourly: z.number().optional(),
  /** What goes on billing after an action. None of it counts as saved. */
  stillBills: z.array(z.string()).optional(),
});

/** Of `targets`, `dollars` leaves out the `unpriced`. It is absent if that is all of them. */
const sumSchema = z.object({ dollars: z.number().optional(), targets: z.number(), unpriced: z.number() });

const moneyTotalsSchema = z.object({
  perDay: sumSchema,
  quietPerDay: sumSchema,
  stuckPerDay: sumSchema,
  wasted: sumSchema,
  /** By the actions of the next 24 hours that nothing blocks. */
  savesHourly: sumSchema,
  /** By those that only dry-run blocks. */
  wouldSaveHourly: sumSchema,
});

const targetViewSchema = z.object({
  id: z.string(),
  name: z.string(),
  /** An instance's Name tag. */
  alias: z.string().optional(),
  scope: z.string(),
  kind: z.string(),
  verdict,
  reasons: z.array(z.string()),
  /** Why it is `unknown`, in words that it shares with others. */
  cause: z.string().optional(),
  step: z.enum(['watching', 'warned', 'acting', 'confirmed']),
  blockedBy: z.array(z.string()),
  blocks: z.array(z.object({ code: z.string(), message: z.string() })),
  since: time.optional(),
  observedAt: time.optional(),
  owner: z.string().optional(),
  group: z.string().optional(),
  place: z.string().optional(),
  orchestrator: z.string().optional(),
  heldUntil: time.optional(),
  /** What will happen if nothing changes and nothing blocks it, or what has happened. A hold or pause moves all but `dueAt`. */
  intent: z
    .object({
      cause: z.string(),
      action: z.string().optional(),
      dueAt: time.optional(),
      warnAt: time.optional(),
      actAt: time.optional(),
    })
    .optional(),
  /** Why an open action is not confirmed yet. */
  trouble: z.string().optional(),
  /** When an open reap stops being tried again. */
  lapsesAt: time.optional(),
  /** When it was found to have ended or left its scope. */
  goneAt: time.optional(),
  readings: z
    .array(z.object({ signal: z.string(), value: z.number(), busyAbove: z.number(), unit: z.string() }))
    .optional(),
  /** What would be interrupted. Absent when the processes were not read. */
  work: z.array(z.object({ program: z.string(), user: z.string(), since: time })).optional(),
  /** How many more programs `work` leaves out. */
  moreWork: z.number().optional(),
  /** What is no job, and yet closes with the machine. */
  closes: z.array(z.string()).optional(),
  timeline: z.array(z.object({ at: time, verdict })).optional(),
  money: targetMoneySchema.optional(),
});

const historyEntrySchema = z.object({
  at: time,
  event: z.string(),
  scope: z.string().optional(),
  target: z.string().optional(),
  name: z.string().optional(),
  group: z.string().optional(),
  owner: z.string().optional(),
  cause: z.string().optional(),
  action: z.string().optional(),
  /** For `would-be-blocked`. */
  blockedBy: z.array(z.string()).optional(),
  /** For `no-longer-due`, unless the target had gone. */
  verdict: verdict.optional(),
  reasons: z.array(z.string()),
  by: z.string().optional(),
  /** For `acted` and `would-act`: estimated US dollars at today's price. Absent when unknown. */
  savesHourly: z.number().optional(),
  stillBills: z.array(z.string()).optional(),
});

const scopeMessage = z.object({ scope: z.string(), message: z.string() });

const coverageSchema = z.object({
  listed: z.number(),
  seen: z.number(),
  /** The `unknown` targets by cause, the commonest first. */
  unseen: z.array(z.object({ cause: z.string(), count: z.number(), examples: z.array(z.string()) })),
  /** Scopes that may hold more than was listed. */
  failedScopes: z.array(z.string()),
});

const commonWorkSchema = z.object({
  programs: z.array(z.object({ program: z.string(), count: z.number(), examples: z.array(z.string()) })),
  /** What every scope's `background` holds already. */
  listed: z.array(z.string()),
  /** YAML with both, to go under `policy`. */
  line: z.string(),
});

const findingSchema = z.object({
  scope: z.string().optional(),
  check: z.string(),
  state: z.enum(['ok', 'failed', 'warning']),
  message: z.string(),
  fix: z.string().optional(),
});

const dryRunSchema = z.object({
  /** The oldest entry that was counted. */
  from: time,
  /** False if older entries were left out. */
  complete: z.boolean(),
  wouldWarn: z.number(),
  wouldAct: z.number(),
  wouldHaveInterrupted: z.number(),
  /** The first few names of those that went back to work. */
  interrupted: z.array(z.string()),
  /** The targets that were due, and that `enforce` would have left running too, by cause and block. */
  blocked: z.array(z.object({ cause: z.string(), code: z.string(), count: z.number(), examples: z.array(z.string()) })),
  /** What `onQuiet: stop` would have done. Absent until a quiet target has been due. */
  onQuietStop: z
    .object({
      stops: z.number(),
      /** From each stop until the target was no longer quiet, at today's price. */
      savedSeconds: z.number(),
      saved: sumSchema,
      /** How many of the stops would have hit work that later woke up, and the first few names. */
      wokeUp: z.number(),
      woke: z.array(z.string()),
      /** Quiet targets that a stop is not open to. */
      unstoppable: z.number(),
    })
    .optional(),
});

/** What every command answers, in the CLI with `--json` and from a manual invoke. */
export const replySchema = z.object({
  command: z.string(),
  targets: z.array(targetViewSchema),
  errors: z.array(scopeMessage),
  /** Entries that are well formed but unsupported. */
  refused: z.array(scopeMessage).optional(),
  /** The store that was read or written. */
  store: z.string().optional(),
  /** What a command that writes has done. */
  message: z.string().optional(),
  /** Further sentences after the message. */
  details: z.array(z.string()).optional(),
  paused: z
    .object({ since: time, until: time.optional(), by: z.string().optional(), reason: z.string().optional() })
    .optional(),
  scopes: z
    .array(
      z.object({
        name: z.string(),
        mode: z.string(),
        sweptAt: time.optional(),
        /** No sweep has ended for three intervals. */
        overdue: z.boolean().optional(),
        breaker: z.string().optional(),
      }),
    )
    .optional(),
  history: z.array(historyEntrySchema).optional(),
  dryRun: dryRunSchema.optional(),
  coverage: coverageSchema.optional(),
  commonWork: commonWorkSchema.optional(),
  findings: z.array(findingSchema).optional(),
  /** Over this page's `targets`. `totalsOf` gives it for pages that were joined. */
  money: moneyTotalsSchema.optional(),
  /** Give it as `cursor` to get the next page. */
  next: z.string().optional(),
});

export type TargetView = z.infer<typeof targetViewSchema>;
export type HistoryEntry = z.infer<typeof historyEntrySchema>;
export type Coverage = z.infer<typeof coverageSchema>;
export type CommonWork = z.infer<typeof commonWorkSchema>;
export type ScopedFinding = z.infer<typeof findingSchema>;
export type DryRunSummary = z.infer<typeof dryRunSchema>;
export type TargetMoney = z.infer<typeof targetMoneySchema>;
export type Sum = z.infer<typeof sumSchema>;
export type MoneyTotals = z.infer<typeof moneyTotalsSchema>;
export type Reply = z.infer<typeof replySchema>;
