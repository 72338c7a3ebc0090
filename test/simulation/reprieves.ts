import { groupIdsOf } from './world.ts';

const ENDED_BY = { hold: 'release', pause: 'resume' };

/** The holds on these keys and the pauses that an operator had been told of by then, each with the earliest it can end. */
export function reprievesKnownBy({ commands }, keys, instant) {
  return commands
    .filter(({ command, key }) => command === 'pause' || (command === 'hold' && keys.includes(key)))
    .filter(({ acknowledgedAt }) => acknowledgedAt < instant)
    .map(({ command, key, until, by }) => {
      const ends = commands
        .filter((other) => other.command === ENDED_BY[command] && other.key === key)
        .filter((other) => (other.by.endedAt ?? Infinity) >= by.startedAt);
      return { command, until: Math.min(until, ...ends.map((other) => other.by.startedAt)) };
    });
}

/** The latest that a hold on these keys can end, counting those whose command failed, as they may have landed. */
export function latestHoldEnd({ commands }, keys, { stormEnds }) {
  const holds = commands.filter(({ command, key }) => command === 'hold' && keys.includes(key));
  return Math.max(
    0,
    ...holds.map(({ until, by }) => until + Math.min(by.endedAt ?? Infinity, stormEnds) - by.startedAt),
  );
}

/** Tags bind as of the reread. Holds and pauses are read last of all, so they bind as of the end of the second look. */
export function checkReprieves({ history, own, now, slack, forbid }, reread, whom) {
  const { ledger } = history;
  const { protect, unreadable, holdUntil = 0 } = reread.isListed ? reread.tags : {};
  if (protect) forbid('protect', `though ${whom} is protected`);
  if (unreadable) forbid('protect', `though ${whom} has an unreadable setting`);
  if (holdUntil > now + slack) forbid('hold', `though ${whom} has a hold-until tag`);
  const lastRead = Math.max(reread.at, own(ledger.looksAt(reread.id))?.at ?? 0);
  const keys = reread.isListed ? [reread.id, ...groupIdsOf(reread)] : [reread.id];
  for (const { command, until } of reprievesKnownBy(ledger, keys, lastRead)) {
    if (until > now + slack) forbid(command, `though ${whom} is under a ${command}`);
  }
}
