// `beforeStop` as a machine runs it, and the rules for it.
import { checkReprieves } from './reprieves.ts';
import { ANSWERING, isMachine } from './world.ts';

const MOST_RUNS_IN_CALM = 4;

/** When its present action began, as far as the history and operators can tell. */
function lastClosing({ ledger }, { id }) {
  const closings = ledger.entriesFor(id).filter(({ event }) => event === 'withdrawn' || event === 'confirmed');
  return closings.at(-1)?.at ?? 0;
}

export function runHook(history, by, scope, { id, member, mayStart, timeout }) {
  const { world, timeline, scenario } = history;
  const resource = world.byId.get(member.target.id);
  if (!ANSWERING.includes(resource.verdictIn(world.appearanceOf(resource))))
    return { state: 'cannot-tell', message: 'no answer' };
  if (member.life && member.life !== `boot-${resource.boot}`) return { state: 'rebooted' };
  if (mayStart && !resource.hooks.some((run) => run.id === id)) {
    checkStart(history, by, scope, resource, member.target.group);
    const takes = scenario.hook.takes * scenario.interval;
    const fails = takes > timeout || scenario.hook.failsFor === resource.owner;
    resource.hooks.push({
      id,
      group: member.target.group?.id,
      boot: resource.boot,
      from: timeline.now,
      to: timeline.now + Math.min(takes, timeout),
      fails,
    });
    history.count(`hook: ${fails ? 'fails' : 'works'}`);
    history.trace?.(by, `STARTS the hook on ${resource.id}`);
  }
  const run = resource.hooks.find((each) => each.id === id);
  if (run && timeline.now < run.to) return { state: 'running' };
  return run && !run.fails ? { state: 'finished' } : { state: 'failed', message: 'beforeStop exited with status 1' };
}

function checkStart(history, by, scope, resource, group) {
  const { ledger, timeline, scenario, stormEnds, world } = history;
  const forbid = (rule, why) => history.violated(rule, `${by.name} started the hook on ${resource.id}, ${why}`);
  const own = (records) => records.findLast((record) => record.by === by);
  if (scope.mode !== 'enforce') forbid('dry-run', 'in dry-run');
  if (own(ledger.entriesFor(resource.id))?.event !== 'hook-started') forbid('audit', 'with no audit entry');
  checkReprieves(
    { history, own, now: timeline.now, slack: 2 * scenario.skew, forbid },
    own(ledger.rereadsOf(resource.id)),
    'it',
  );

  const last = resource.hooks.at(-1);
  const isNewReap = ({ command, by: reap }) => command === 'reap' && (reap.endedAt ?? Infinity) >= last.from;
  // One that changes its group begins another action, perhaps before its former group has withdrawn the first.
  const isSameAction = last && last.group === group?.id && last.from > lastClosing(history, resource);
  if (isSameAction && !ledger.commands.some(isNewReap)) {
    forbid('hook twice', 'a second time in one action');
  }
  const allWork = world.resources.every(
    ({ hooks, condition }) => condition !== 'hung' && !hooks.some(({ fails }) => fails),
  );
  if (allWork && resource.hooks.filter(({ from }) => from > stormEnds).length >= MOST_RUNS_IN_CALM) {
    forbid('hook load', 'again and again, though it works');
  }
}

export function checkHook({ history, own, scope, now, resource, forced, forbid }) {
  const { beforeStop } = scope;
  if (!beforeStop || !isMachine(resource) || own(history.ledger.looksAt(resource.id))?.shows === 'pending') return;
  const run = resource.hooks.at(-1);
  if (beforeStop.ifFails === 'proceed') return;
  if (!run) return forbid('hook', 'without its hook');
  if (run.fails) forbid('hook', 'though its hook failed');
  else if (run.to > now) forbid('hook', 'while its hook runs');
  // A forced reap goes ahead even if that look could not be made.
  else if (!forced && own(history.ledger.looksAt(resource.id)).at < run.to) {
    forbid('hook', 'with no look since its hook ended');
  }
}
