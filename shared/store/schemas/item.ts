import { z } from 'zod';
import type { Cause, Decision, GroupItem, Heartbeat, OpenAction } from '../../model/heartbeat.ts';
import type { Sample, Verdict } from '../../model/observation.ts';
import type { BlockCode } from '../../model/target.ts';
import { exactly, flag, json, number, text, word } from './exact.ts';
import { action, block, groupRef, target } from './target.ts';

const cause = exactly<Cause>()(z.enum(['idle', 'quiet', 'stuck', 'hung', 'pending', 'orphaned', 'expired', 'reap']));

const verdict = z.enum(['busy', 'stuck', 'quiet', 'idle', 'hung', 'pending', 'orphaned', 'unknown']);
const counters = z.record(text, number);
const warning = z.object({ at: number, covers: z.array(text) });

const sample = exactly<Sample>()(
  z
    .object({
      bootId: text,
      uptimeSeconds: number,
      cpuSeconds: number,
      deniedCpuSeconds: number,
      networkBytes: counters,
      diskBytes: counters,
      sessionIdleSeconds: z.array(number),
      inputAgeSeconds: number,
      progressFile: z.union([z.object({ ageSeconds: number }), z.object({ unread: text })]),
    })
    .partial(),
);

const evidence = z.object({ life: text.optional(), sample: sample.optional(), marks: counters.optional() });

const openAction = exactly<OpenAction>()(
  z.object({
    id: text,
    startedAt: number,
    warnedAt: number.optional(),
    attempts: number,
    attemptedAt: number,
    members: z.array(
      z.object({
        target,
        action,
        life: text.optional(),
        hostKey: text.optional(),
        called: flag.optional(),
        cause,
        reapedWhile: verdict.optional(),
        announced: flag.optional(),
        endedAt: number.optional(),
      }),
    ),
    forced: flag.optional(),
    lapsesAt: number.optional(),
    progress: json.optional(),
    trouble: text.optional(),
  }),
);

const decision = exactly<Decision>()(
  z.object({
    step: z.enum(['watching', 'warned', 'acting', 'confirmed']),
    intents: z
      .array(z.object({ id: text, cause, action: action.optional(), dueAt: number, blocks: z.array(block).optional() }))
      .optional(),
    blocks: z.array(block).optional(),
    blockedSince: number.optional(),
    warning: warning.optional(),
    partWarning: warning.optional(),
    actAt: number.optional(),
    open: openAction.optional(),
    confirmedAt: number.optional(),
    rehearsal: warning.extend({ recorded: flag.optional() }).optional(),
    blockedInDryRun: z
      .array(z.object({ id: text, name: text, owner: text.optional(), cause, blockedBy: z.array(word<BlockCode>()) }))
      .optional(),
  }),
);

const storedItem = z.object({ id: text, scope: text, observedAt: number, decision });

const heartbeat = storedItem.extend({
  type: z.literal('target'),
  target,
  verdict,
  reasons: z.array(text),
  cause: text.optional(),
  readings: z.array(z.object({ signal: text, value: number, busyAbove: number, unit: text })).optional(),
  work: z.array(z.object({ program: text, user: text, since: number })).optional(),
  moreWork: number.optional(),
  closes: z.array(text).optional(),
  objections: z.array(block).optional(),
  witnessed: flag.optional(),
  contact: z.enum(['answered', 'stalled', 'silent', 'refused']).optional(),
  bootedAt: number.optional(),
  extraWait: number.optional(),
  window: number.optional(),
  since: number,
  outdated: flag.optional(),
  quietSince: number,
  restarts: number,
  firstSeenAt: number,
  evidence: evidence.extend({ at: number, containers: z.record(text, evidence).optional() }).optional(),
  answeredAt: number.optional(),
  routeWorked: flag.optional(),
  patientLookAt: number.optional(),
  hostKey: text.optional(),
  notice: z.object({ cause: text, message: text, since: number }).optional(),
  timeline: z.array(z.tuple([number, word<Verdict>()])),
  wasted: number,
  goneAt: number.optional(),
  leftScope: flag.optional(),
});

const groupItem = storedItem.extend({ type: z.literal('group'), group: groupRef, restarts: counters.optional() });

export const itemSchema = exactly<Heartbeat | GroupItem>()(z.discriminatedUnion('type', [heartbeat, groupItem]));
