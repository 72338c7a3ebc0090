import { z } from 'zod';
import { sweep, SweepCursor } from '../engine/sweep/sweep.ts';
import { hourlyPrices } from '../runbook/prices.ts';
import { afterSweep } from '../runbook/sweep.ts';
import { functionName, invokeLater } from '../transport/lambda.ts';
import { MOST_SWEEP_PARTS } from './contract.ts';
import { count, type Invocation, requireFinished } from './invocation.ts';

/** The schedule's event has neither key. */
export const sweepEventSchema = z.object({ from: SweepCursor.optional(), part: z.int().min(1).default(1) });

/** As much of a sweep as fits into this invocation. It starts the next one for the rest. */
export async function sweepPart(invocation: Invocation, { from, part }: z.output<typeof sweepEventSchema>) {
  const { installation, queue, deadline, stack } = invocation;
  const engine = await installation.engine();
  const { errors, listed, blindScopes, next } = await sweep(engine, queue, deadline, from, hourlyPrices(invocation));
  if (next) {
    if (part >= MOST_SWEEP_PARTS) {
      throw new Error(`the listing has not ended after ${part} invocations. Split the scopes over several stacks.`);
    }
    await invokeLater({ name: functionName(stack, 'sweep') }, { from: next, part: part + 1 }, deadline);
  } else {
    count(
      'TargetsListed',
      Object.values(listed).reduce((sum, each) => sum + each, 0),
    );
    count('BlindScopes', blindScopes.length);
  }
  requireFinished(errors);
  if (!next) {
    count('SweepsFinished');
    await afterSweep(invocation, errors);
  }
  return { finished: !next, listed, errors };
}
