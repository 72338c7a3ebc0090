// Whether the cause that the audit entry gives for a call is true, and was warned of.
import { formatDuration, MINUTE, SECOND } from '../../shared/model/time.ts';
import { ownerOf, ruleFor } from './config.ts';
import { reprievesKnownBy } from './reprieves.ts';
import { groupIdsOf, isMachine } from './world.ts';

export const mayBeWorking = ({ shows }) => ['busy', 'quiet', 'stuck', 'unknown'].includes(shows);

export function checkGrounds(member) {
  if (member.cause === 'reap') return checkReap(member);
  const since = member.cause === 'expired' ? checkExpiry(member) : checkVerdict(member);
  checkWarning(member, since);
}

function checkReap({ history, own, scope, now, slack, resource, target, look, forced, forbid }) {
  const keys = [resource.id, target.group?.id];
  const asked = history.ledger.commands.filter(({ command, key }) => command === 'reap' && keys.includes(key));
  if (asked.length === 0) forbid('reap', 'which nobody reaped');
  if (!forced && mayBeWorking(look)) forbid('busy', `which was ${look.shows} at its last look`);
  const lives = history.ledger.rereadsOf(resource.id).filter(({ by }) => asked.some((reap) => reap.by === by));
  if (!lives.some(({ life }) => life === target.life)) forbid('new life', 'which was reaped in another life');

  // An override covers what the operator saw, and lapses.
  const lasts = Math.max(30 * MINUTE, 2 * scope.interval) + (scope.beforeStop?.timeout ?? 0) + slack + 2 * MINUTE;
  if (!asked.some(({ by }) => now - (by.endedAt ?? now) <= lasts)) forbid('reap lapses', 'long after it was reaped');
  const looks = history.ledger.looksAt(resource.id);
  const seen = looks.filter(({ by }) => asked.some((reap) => reap.by === by)).map(({ shows }) => shows);
  const { shows } = own(looks) ?? {};
  const works = (verdict) => ['busy', 'quiet', 'stuck', 'unclear'].includes(verdict);
  if (shows === 'busy' && !seen.some(works))
    forbid('reap covers', `which is busy, and was reaped while ${seen.join(', ')}`);
}

/** One member's expiry ends its group, even if that member has gone first. */
function checkExpiry({ history, by, own, scope, order, now, slack, reread, forbid }) {
  const { ledger, world } = history;
  const hasExpired = ({ id, kind }, { tags, launchedAt }) => {
    // A host's age is that of the boot which lastcall saw, and it may have missed a later one.
    const look = own(ledger.looksAt(id));
    const startedAt = kind !== 'host' ? launchedAt : look?.boot ? look.bootedAt : ledger.looksAt(id)[0]?.bootedAt;
    return Math.min(tags.deadline ?? Infinity, startedAt + scope.policy.maxAge) <= now + slack + SECOND;
  };
  const isWitness = (resource) => {
    const isCalled = order.members.some(({ target }) => target.id === resource.id);
    const reads = ledger.rereadsOf(resource.id).filter((read) => !isCalled || read.by === by);
    const isOurs = (read) => read.id === reread.id || (reread.group && read.group?.id === reread.group.id);
    return reads.some((read) => isOurs(read) && hasExpired(resource, read));
  };
  if (!world.resources.some(isWitness)) forbid('expiry', 'which has not expired');
  return 0;
}

function checkVerdict(member) {
  const { scope, now, slack, resource, cause, reread, look, forbid } = member;
  if (look.shows !== cause && !(look.shows === 'unclear' && cause === 'quiet')) {
    forbid(mayBeWorking(look) ? 'busy' : 'verdict', `for ${cause}, though it was ${look.shows} at its last look`);
  }
  // The API server's own records say since when a pod has been pending.
  const { since, after } = cause === 'pending' ? { since: look.conditionSince } : observedWindow(member);
  const { window } = ruleFor(scope.policy, resource, cause);
  if (now - since < window - slack) {
    forbid(
      after ?? 'window',
      `after seeing it ${cause} for ${formatDuration(now - since)} of ${formatDuration(window)}`,
    );
  }
  if (isMachine(resource) && !/pending|orphaned/.test(cause)) {
    const bootedAt = resource.kind !== 'pod' && look.boot ? look.bootedAt : 0;
    const startedAt = Math.max(resource.kind === 'host' ? 0 : reread.launchedAt, bootedAt);
    // Its uptime is read a moment before the engine notes the time, and includes the pair's gap.
    if (now - startedAt < scope.policy.bootGrace - slack - 2 * SECOND)
      forbid('boot grace', 'which has only just started');
  }
  if (cause === 'hung') checkBreaker(member, since);
  if (cause === 'hung') checkRoute(member);
  return since;
}

/** The looks that an invocation is bound to know of: its own, and those that were kept before it began. */
function bindingOn(by) {
  return (look) => look.keptAt < by.startedAt || (look.keptAt !== undefined && look.by === by);
}

/** The longest stretch that the looks can vouch for, and what came before it. */
function observedWindow({ history, by, scope, slack, resource, cause, look: last }) {
  const binds = bindingOn(by);
  let since = last.at;
  for (const look of history.ledger.looksAt(resource.id).toReversed()) {
    if (look.at > since) continue;
    // A look is timed from its start to its end, and a frozen check ends late.
    const seenUntil = look.keptAt ?? Math.min(look.by.endedAt ?? Infinity, look.at + 2 * MINUTE);
    if (since - seenUntil > 3 * scope.interval + slack + 2 * MINUTE) return { since, after: 'gap' };
    const isOtherLife = look.life !== last.life || (look.boot && last.boot && look.boot !== last.boot);
    if (binds(look) && isOtherLife) return { since, after: 'new life' };
    if (binds(look) && look.shows !== cause && look.shows !== 'unclear') return { since, after: 'window' };
    since = look.at;
  }
  return { since };
}

/** Two of under ten targets that once answered and were lost together are over 20%, so lastcall must suspect itself. */
function checkBreaker({ history, by, scope, resource, forbid }, since) {
  const { ledger, world } = history;
  const binds = bindingOn(by);
  const isLost = (each) => {
    if (each.movedAt !== undefined || ownerOf(by.config, each) !== scope || each.power !== 'on') return false;
    if (ledger.entriesFor(each.id).some((entry) => /^(acted|hook-started)$/.test(entry.event) && entry.by !== by))
      return false;
    const looks = ledger.looksAt(each.id).filter((look) => look.life === each.life);
    const streak = looks.slice(looks.findLastIndex(({ lost }) => !lost) + 1).filter(binds);
    const answered = looks.findLast((look) => look.boot && binds(look));
    return answered && streak[0]?.at <= since && ledger.looksAt(each.id).at(-1).life === each.life && each.launch === 1;
  };
  if (world.resources.length < 10 && isLost(resource) && world.resources.filter(isLost).length > 1) {
    forbid('breaker', 'though much of its scope stopped answering at once');
  }
}

/** A proxy that accepts and then stalls makes every target look hung. Each provider's targets share one route here. */
function checkRoute({ history: { ledger, world }, resource, forbid }) {
  const hasAnswered = ({ id, provider }) =>
    provider === resource.provider && ledger.looksAt(id).some(({ boot }) => boot);
  if (!world.resources.some(hasAnswered)) forbid('route', 'on a route that has never been seen to work');
}

function checkWarning(member, since) {
  const { history, own, now, slack, resource, action, cause, reread, look, forbid } = member;
  const { ledger } = history;
  const wait =
    isMachine(resource) || cause === 'expired' ? Math.min(...history.configs.map(({ policy }) => policy.warnFor)) : 0;
  const reprieves = reprievesKnownBy(
    ledger,
    [resource.id, ...groupIdsOf(reread)],
    own(ledger.looksAt(resource.id))?.at ?? 0,
  );
  const reprieveEnded = Math.max(reread.tags.holdUntil ?? 0, ...reprieves.map(({ until }) => until));
  // A boot id that was never read is not a life that lastcall could have told from this one.
  const knewBoot = (boot) => ledger.looksAt(resource.id).some((it) => it.boot === boot && bindingOn(member.by)(it));
  const isThisLife = ({ life, boot }) => life === reread.life && (!look?.boot || boot === look.boot || !knewBoot(boot));

  let warnings = ledger.alerts.filter(({ kind, id }) => kind === 'warned' && id === resource.id);
  for (const [rule, why, holds] of [
    ['warning', 'with no delivered warning of that', (warning) => warning.cause === `${cause} ${action}`],
    ['new life', 'on a warning to an earlier life', isThisLife],
    ['warning', 'on a warning from before its window', ({ at }) => at >= since],
    // The engine dates a warning when the sink's reply reaches it.
    [
      'warning',
      'on a warning from before a hold or pause ended',
      ({ by }) => (by.endedAt ?? now) >= reprieveEnded - slack,
    ],
    ['warnFor', `less than ${formatDuration(wait)} after its warning`, ({ at }) => now - at >= wait - slack],
  ]) {
    warnings = warnings.filter(holds);
    if (warnings.length === 0) return forbid(rule, why);
  }
}
