import type { Alert, AlertTarget } from '../model/alert.ts';
import { sumBy, uniqueBy } from '../model/collections.ts';
import type { Deadline } from '../model/deadline.ts';
import { messageOf } from '../model/errors.ts';
import { counted, printable } from '../model/text.ts';
import { type Route, shareOf } from './routes.ts';

const MOST_MESSAGES_FOR_PEOPLE = 3;

/** One alert on its way. It fills in as sinks answer, so one that hangs hides nothing that the others did. */
export interface Dispatch {
  /** Ids of the targets in accepted messages. */
  reached: Set<string>;
  /** Routes that accepted all that they were sent. */
  accepted: Set<Route>;
  errors: Map<Route, string>;
  /** Never rejects. */
  settled: Promise<unknown>;
}

export function dispatch(alert: Alert, routes: Route[], deadline: Deadline): Dispatch {
  const reached = new Set<string>();
  const accepted = new Set<Route>();
  const errors = new Map<Route, string>();

  async function deliver(route: Route): Promise<void> {
    const share = shareOf(alert, route);
    if (!share) return;
    const outlet = await route.sink.open(deadline);
    // A warning counts only for the targets that it names, so it is never cut short.
    const mostParts = alert.kind === 'warned' || outlet.readBy === 'programs' ? Infinity : MOST_MESSAGES_FOR_PEOPLE;
    for (const { message, covers } of split(share, outlet.fits, mostParts)) {
      await outlet.post(message);
      for (const { id } of covers) reached.add(id);
    }
    accepted.add(route);
  }

  const settled = Promise.all(
    routes.map((route) => deliver(route).catch((error: unknown) => errors.set(route, printable(messageOf(error))))),
  );
  return { reached, accepted, errors, settled };
}

/** How long an alert waits for others with its cause, as from batches that run side by side. */
const GATHER_FOR = 500;

/**
 * Merges alerts of one kind, scope and cause that come at about the same time, and gives each caller the result of the
 * one `start`. That gets the latest of their deadlines, so a caller in a hurry does not cut the others short.
 */
export function gathering<T>(start: (merged: Alert, deadline: Deadline) => T) {
  const open = new Map<string, { alerts: Alert[]; latest: Deadline; started: Promise<T> }>();

  return (alert: Alert, deadline: Deadline): Promise<T> => {
    const key = JSON.stringify([alert.kind, alert.scope, alert.cause]);
    const joined = open.get(key);
    if (joined) {
      joined.alerts.push(alert);
      if (deadline.at > joined.latest.at) joined.latest = deadline;
      return joined.started;
    }
    const alerts = [alert];
    const started = deadline.sleep(Math.min(GATHER_FOR, deadline.remaining / 10)).then(() => {
      const latest = open.get(key)?.latest ?? deadline;
      open.delete(key);
      return start(merge(alert, alerts), latest);
    });
    open.set(key, { alerts, latest: deadline, started });
    return started;
  };
}

function merge(first: Alert, alerts: Alert[]): Alert {
  return {
    ...first,
    targets: uniqueBy(
      alerts.flatMap(({ targets }) => targets),
      (target) => JSON.stringify(target),
    ),
    omitted: sumBy(alerts, ({ omitted = 0 }) => omitted),
    details: uniqueBy(alerts, ({ details }) => JSON.stringify(details)).flatMap(({ details = [] }) => details),
  };
}

export interface Part {
  message: Alert;
  /** Those that it names, and in a part that is cut short also those that it only counts. */
  covers: AlertTarget[];
}

/**
 * The alert as messages that each fit: its details, then its targets. Part number `mostParts` counts whatever is left.
 * A part holds at least one entry, whether that fits or not.
 */
export function* split(alert: Alert, fits: (alert: Alert) => boolean, mostParts: number): Generator<Part> {
  const { targets, details = [], omitted = 0 } = alert;
  const total = details.length + targets.length;
  const targetsBetween = (from: number, to: number) =>
    targets.slice(Math.max(0, from - details.length), Math.max(0, to - details.length));

  let start = 0;
  for (let number = 1; number <= mostParts; number++) {
    const isCut = number === mostParts;
    const partWith = (count: number): Alert => {
      const end = start + count;
      const linesLeft = isCut && end < details.length ? [`… and ${counted(details.length - end, 'more line')}.`] : [];
      return {
        ...alert,
        details: [...details.slice(start, end), ...linesLeft],
        targets: targetsBetween(start, end),
        omitted: isCut || end >= total ? omitted + targetsBetween(end, total).length : 0,
      };
    };
    const count = largest(total - start, (candidate) => fits(partWith(candidate)));
    yield { message: partWith(count), covers: targetsBetween(start, isCut ? total : start + count) };
    start += count;
    if (start >= total) return;
  }
}

/** The largest count from 1 to `most` that passes. It doubles before it halves, so a small part costs little. */
function largest(most: number, passes: (count: number) => boolean): number {
  let good = 1;
  while (good * 2 <= most && passes(good * 2)) good *= 2;
  let bad = Math.min(good * 2, most + 1);
  while (bad - good > 1) {
    const middle = (good + bad) >> 1;
    if (passes(middle)) good = middle;
    else bad = middle;
  }
  return good;
}
