import { z } from 'zod';
import type { AuditEntry } from '../../model/audit.ts';
import { exactly, number, text } from './exact.ts';
import { cause, verdict } from './item.ts';
import { action, blockCode } from './target.ts';

export const auditSchema = exactly<AuditEntry>()(
  z.object({
    id: text,
    at: number,
    event: z.enum([
      'warned',
      'acted',
      'retried',
      'failed',
      'confirmed',
      'withdrawn',
      'would-warn',
      'would-act',
      'would-have-interrupted',
      'would-be-blocked',
      'no-longer-due',
      'held',
      'released',
      'paused',
      'resumed',
      'repinned',
    ]),
    scope: text.optional(),
    target: text.optional(),
    name: text.optional(),
    group: text.optional(),
    owner: text.optional(),
    cause: cause.optional(),
    action: action.optional(),
    blockedBy: z.array(blockCode).optional(),
    verdict: verdict.optional(),
    reasons: z.array(text),
    by: text.optional(),
  }),
);
