import pLimit from 'p-limit';
import { checkHinted } from '../engine/events.ts';
import { hintsOf } from '../providers/events.ts';
import { count, type Invocation, log, requireFinished } from './invocation.ts';

const HINTS_AT_ONCE = 10;

/** Queues a check for each target that the event names. */
export async function followEvent({ installation, queue, deadline }: Invocation, event: unknown) {
  const hints = hintsOf(event, (reason) => log.warn(`an event was ignored: ${reason}`));
  count(hints.length > 0 ? 'EventsFollowed' : 'EventsIgnored');
  const errors = await pLimit(HINTS_AT_ONCE).map(hints, async (hint) =>
    checkHinted(await installation.engine(), hint, queue, deadline),
  );
  requireFinished(errors.flat());
  return { followed: hints.length };
}
