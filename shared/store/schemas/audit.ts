import { z } from 'zod';
import type { AuditEntry, AuditEvent } from '../../model/audit.ts';
import type { Cause } from '../../model/heartbeat.ts';
import type { Verdict } from '../../model/observation.ts';
import type { Action, BlockCode } from '../../model/target.ts';
import { exactly, number, text, word } from './exact.ts';

export const auditSchema = exactly<AuditEntry>()(
  z.object({
    id: text,
    at: number,
    event: word<AuditEvent>(),
    scope: text.optional(),
    target: text.optional(),
    name: text.optional(),
    group: text.optional(),
    otherGroups: z.array(text).optional(),
    owner: text.optional(),
    cause: word<Cause>().optional(),
    action: word<Action>().optional(),
    blockedBy: z.array(word<BlockCode>()).optional(),
    verdict: word<Verdict>().optional(),
    reasons: z.array(text),
    by: text.optional(),
  }),
);
