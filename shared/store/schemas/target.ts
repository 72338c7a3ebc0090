import { z } from 'zod';
import type { Action, Block, BlockCode, GroupRef, Target, TargetSettings } from '../../model/target.ts';
import { exactly, flag, json, number, text, word } from './exact.ts';

export const action = exactly<Action>()(z.enum(['stop', 'terminate', 'delete']));

/** Any block blocks, whatever its code. */
export const block = exactly<Block>()(z.object({ code: word<BlockCode>(), message: text }));

export const groupRef = exactly<GroupRef>()(
  z.object({ id: text, name: text, pool: z.object({ keep: number }).optional() }),
);

const ability = z.union([
  z.object({ action, wipesLocalDisks: flag.optional(), note: text.optional() }),
  z.object({ block }),
]);

const settings = exactly<TargetSettings>()(
  z
    .object({
      protect: flag,
      holdUntil: number,
      deadline: number,
      idleAfter: z.union([number, z.literal('off')]),
      progressFile: text,
      owner: text,
      sshUser: text,
      sshPort: number,
      unreadable: z.array(text),
    })
    .partial(),
);

export const target = exactly<Target>()(
  z.object({
    id: text,
    name: text,
    aliases: z.array(text).optional(),
    kind: z.enum(['instance', 'host', 'pod', 'jump', 'worker', 'scheduler']),
    life: text,
    startedAt: number.optional(),
    owner: text.optional(),
    orchestrator: text.optional(),
    place: text.optional(),
    group: groupRef.optional(),
    otherGroups: z.array(groupRef).optional(),
    heldWith: z.array(text).optional(),
    route: text.optional(),
    fleet: z.object({ id: text, command: text }).optional(),
    settings,
    abilities: z.object({ stop: ability, terminate: ability }),
    stillBills: z.array(text).optional(),
    paidAnyway: flag.optional(),
    holdCommand: text.optional(),
    // An undefined detail leaves no key in JSON.
    detail: json.optional() as z.ZodType as typeof json,
  }),
);
