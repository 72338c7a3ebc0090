// A program that crashes and is started again keeps its machine from ever being idle, so someone has to be told.
import type { AssessContext, Assessment } from '../../model/observation.ts';
import { formatDuration, HOUR, MINUTE } from '../../model/time.ts';
import type { Running } from '../observation.ts';
import type { Marks } from '../signals.ts';
import { SUPERVISORS } from './background.ts';
import { shortened } from './command.ts';
import { knownList } from './match.ts';
import { isBackgroundUnit, type Named, type Sorted } from './sort.ts';

interface Restarts {
  /** The units that have no process just now, but are about to. */
  waiting: string[];
  notice?: Assessment['notice'];
  marks: Marks;
}

const supervisors = knownList(SUPERVISORS);

/** A program that stays up for this long has recovered. */
const RECOVERY = 30 * MINUTE;
const NOTICE_AFTER = HOUR;
const FEWEST_RESTARTS = 3;
const MOST_FOLLOWED = 2;

const SINCE = 'restarts:';

/** The name that it is followed by from one start to the next, if something would start it again. */
function supervisedName({ program, unit, parent, above }: Named): string | undefined {
  if (above && supervisors.hasName(above.program)) return program;
  return unit && !unit.packaged && parent === 1 ? shortened(unit.name) : undefined;
}

export function restartsOf(
  running: Running,
  { work }: Sorted,
  listedAt: number | undefined,
  marks: Marks,
  { now, policy }: AssessContext,
): Restarts {
  const waiting = (running.restartingUnits ?? [])
    .filter((unit) => !isBackgroundUnit(unit, policy.background))
    .map(shortened);
  const fresh = work.filter(({ startSeconds }) => startSeconds > (listedAt ?? Infinity));
  const started = new Set([...waiting, ...fresh.flatMap((process) => supervisedName(process) ?? [])]);
  const followed = Object.keys(marks).flatMap((key) => (key.startsWith(SINCE) ? [key.slice(SINCE.length)] : []));

  const runs = [...new Set([...followed, ...started])]
    .map((name) => {
      const [since = now, last = now, count = 0] = [SINCE, 'restarted:', 'restart-count:'].map(
        (key) => marks[key + name],
      );
      return started.has(name) ? { name, since, last: now, count: count + 1 } : { name, since, last, count };
    })
    .filter(({ last }) => now - last < RECOVERY)
    .sort((a, b) => a.since - b.since)
    .slice(0, MOST_FOLLOWED);
  const loop = runs.find(({ since, last, count }) => last - since >= NOTICE_AFTER && count >= FEWEST_RESTARTS);
  return {
    waiting,
    notice: loop && {
      cause: 'a program keeps restarting',
      message: `${loop.name} has been started again at least ${loop.count} times in ${formatDuration(Math.round((now - loop.since) / MINUTE) * MINUTE)}, so it is probably crashing. Read its log, and fix or stop it.`,
    },
    marks: Object.fromEntries(
      runs.flatMap(({ name, since, last, count }) => [
        [SINCE + name, since],
        [`restarted:${name}`, last],
        [`restart-count:${name}`, count],
      ]),
    ),
  };
}
