import { groupBy } from '../../shared/model/collections.ts';
import { EVENTS } from './events.ts';

const named = (heading, names) => names.map((name) => `${heading}: ${name}`);

const ESSENTIALS = ['targets ended', 'audit: confirmed', 'fault: crash', 'fault: freeze', 'fault: lost reply'];

export const EVERYTHING = [
  ...ESSENTIALS,
  ...named('action for', ['idle', 'quiet', 'stuck', 'hung', 'pending', 'orphaned', 'expired', 'reap']),
  ...named('action on', ['instance', 'host', 'pod', 'jump', 'worker', 'instance in a group', 'host in a group']),
  ...named('action', ['stop', 'terminate', 'delete']),
  ...named('alerts', ['warned', 'blocked', 'blind', 'breaker', 'review']),
  ...named('audit', ['retried', 'withdrawn', 'failed', 'would-act', 'woken', 'wake-failed']),
  ...named('left running, with an alert', ['cannot be seen', 'unconfirmed', 'budget', 'group', 'quiet', 'stuck']),
  ...named('fault', [
    'throttled',
    'stalled call',
    'retried write',
    'skewed clock',
    'sink down',
    "an owner's sink down",
    'failed look',
  ]),
  ...named('fault', ['partial listing', 'one entry failed', 'duplicate message', 'late message', 'lost message']),
  ...named('event', Object.keys(EVENTS)),
  ...named('hook', ['works', 'fails']),
  'targets woken',
  'events in mid-flight',
  'writes refused for a lost lease',
];

/** From this many histories on, each kind of action, fault and event must have occurred. */
const ENOUGH_FOR_EVERYTHING = 1000;

/** A run in which nothing was ended, or nothing went wrong, keeps every rule and shows nothing. */
export function missingFrom(counts) {
  const expected = counts.get('histories') >= ENOUGH_FOR_EVERYTHING ? EVERYTHING : ESSENTIALS;
  return expected.filter((what) => !counts.has(what));
}

export function describeCounts(counts) {
  const byHeading = groupBy([...counts].sort(), ([what]) => what.split(': ')[0]);
  const lines = [...byHeading].map(([heading, rows]) => {
    const total = rows.reduce((sum, [, count]) => sum + count, 0);
    const parts = rows.map(([what, count]) => `${what.split(': ')[1]} ${count}`);
    return `  ${heading}: ${total}${rows[0][0] === heading ? '' : ` (${parts.join(', ')})`}`;
  });
  return lines.join('\n');
}
