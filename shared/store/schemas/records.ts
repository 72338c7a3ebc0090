import { z } from 'zod';
import type { RecordKind, Records, Reprieve } from '../../model/records.ts';
import { exactly, flag, number, text } from './exact.ts';

const reprieve = exactly<Reprieve>()(
  z.object({ since: number, until: number.optional(), by: text.optional(), reason: text.optional() }),
);

export const recordSchemas: { [K in RecordKind]: z.ZodType<Records[K]> } = {
  pause: reprieve,
  hold: reprieve,
  budget: exactly<Records['budget']>()(z.object({ spent: z.array(z.object({ id: text, at: number, cost: number })) })),
  scope: exactly<Records['scope']>()(
    z.object({
      sweptAt: number,
      listed: number,
      breaker: z.object({
        open: z.object({ since: number, reason: text }).optional(),
        closedAt: number.optional(),
        routes: z.array(text).optional(),
        countCovers: number,
      }),
      matched: z.object({ at: number, selection: text.optional() }).optional(),
      emptySince: number.optional(),
      alerted: z.record(
        text,
        z.object({ at: number, newest: number, named: z.array(text).optional(), namedAt: z.array(number).optional() }),
      ),
    }),
  ),
  fleet: exactly<Records['fleet']>()(z.object({ ends: z.array(z.object({ at: number, regained: flag.optional() })) })),
  hostKey: exactly<Records['hostKey']>()(z.object({ key: text.optional() })),
  price: exactly<Records['price']>()(
    z.object({
      at: number,
      price: z.object({ hourly: number, source: text, fluctuates: flag.optional() }).optional(),
      failure: z.object({ at: number, message: text }).optional(),
    }),
  ),
  sinks: exactly<Records['sinks']>()(
    z.object({ failing: z.record(text, z.object({ name: text, since: number, at: number, message: text })) }),
  ),
  stamp: exactly<Records['stamp']>()(z.object({ at: number })),
};
