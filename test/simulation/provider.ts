// One stand-in for all four providers. It keeps the Provider port's contract, and each real provider's preconditions.
import { SECOND } from '../../shared/model/time.ts';
import { assess } from '../rig/assess.ts';
import { runHook } from './hooks.ts';
import { bootIdOf, evidentFrom, observationOf, PAIR_GAP } from './observations.ts';
import { checkCall } from './safety.ts';
import { start } from './wakes.ts';
import { ANSWERING } from './world.ts';

export const TIMING = { observe: 10 * SECOND, act: 10 * SECOND };
const PAGE_SIZE = 4;

const blocked = (code) => ({ block: { code, message: `it is blocked by ${code}` } });

function abilitiesOf({ kind, quirk }) {
  const both = (action) => ({ stop: { action }, terminate: { action } });
  if (kind !== 'instance') return both(kind === 'host' ? 'stop' : 'delete');
  const stop = quirk === 'cannot-stop' ? blocked(quirk) : { action: 'stop', wipesLocalDisks: quirk === 'local-disks' };
  return { stop, terminate: { action: 'terminate' } };
}

function targetOf(resource) {
  const { id, name, kind, life, group, otherGroups, owner, fleet, tags, team, launchedAt } = resource;
  const startedAt = kind === 'host' ? undefined : launchedAt;
  const abilities = abilitiesOf(resource);
  return { id, name, kind, life, startedAt, group, otherGroups, owner, fleet, settings: tags, abilities, detail: team };
}

export function standInProvider(history, key, team) {
  const { world, ledger, dice, timeline, scenario } = history;
  const selects = (id, itsTeam) => id.startsWith(`${key}:`) && (team === undefined || itsTeam === team);
  const call = (what, deadline, effect, takes = history.latency()) =>
    deadline.clock.call(what, deadline, effect, { takes });
  /** One bad target shows in its own entry of the result. */
  const each = (items, failed, answer) =>
    new Map(
      items.map((item) => {
        const { id } = item.target ?? item;
        return [id, history.strikes('one entry failed', 3) ? failed : answer(world.byId.get(id), item)];
      }),
    );
  const cannotTell = { state: 'cannot-tell', message: 'throttled' };

  const self = {
    key,
    timing: TIMING,
    assess,
    matches: ({ id, detail }) => selects(id, detail),

    list: (cursor, deadline) =>
      call('the listing', deadline, () => {
        const from = Number(cursor ?? 0);
        const all = world.resources.filter(({ id }) => id.startsWith(`${key}:`));
        const page = all.slice(from, from + PAGE_SIZE).filter((it) => it.isListed && selects(it.id, it.team));
        const next = from + PAGE_SIZE < all.length ? String(from + PAGE_SIZE) : undefined;
        if (!history.strikes('partial listing')) return { targets: page.map(targetOf), cursor: next };
        // An eventually consistent listing leaves targets out without saying so.
        const errors = dice.chance(0.5) ? ['one region could not be listed'] : [];
        return { targets: page.filter(() => dice.chance(0.5)).map(targetOf), errors, cursor: next };
      }),

    members: (group, deadline) =>
      call('listing a group', deadline, () => {
        const members = world.membersOf(group);
        ledger.listed(deadline.clock, group, members);
        return members.map(targetOf);
      }),

    reread: (targets, deadline) =>
      call('a reread', deadline, () => {
        history.reach('reread', targets[0].id);
        return each(targets, cannotTell, (resource) => {
          ledger.reread(deadline.clock, resource);
          const gone = { state: 'gone', stopped: resource.endedBy === 'stop' || undefined };
          return resource.isListed ? { state: 'present', target: targetOf(resource) } : gone;
        });
      }),

    readProtection:
      key !== 'ec2'
        ? undefined
        : (target, deadline) =>
            call('vetting', deadline, () => {
              const { quirk } = world.byId.get(target.id);
              if (quirk !== 'termination-protection') return target;
              return { ...target, abilities: { ...target.abilities, terminate: blocked(quirk) } };
            }),

    locate: ({ instanceId }, deadline) =>
      call('locating', deadline, () =>
        world.resources.filter((it) => it.id === instanceId && it.isListed && selects(it.id, it.team)).map(targetOf),
      ),

    observe(looks, deadline) {
      const startedAt = timeline.now;
      const stalls = looks.some(({ target }) => /hung|slow/.test(world.appearanceOf(world.byId.get(target.id))));
      const patience = Math.max(...looks.map((look) => look.patience));
      const takes = stalls && key !== 'dask' ? patience * TIMING.observe - SECOND : PAIR_GAP + history.latency();
      if (ledger.hasReread(deadline.clock, looks[0].target.id)) history.reach('second look', looks[0].target.id);
      const look = (resource, { target, pair, patience: own }) => {
        const appearance = world.appearanceOf(resource);
        const condition = appearance === 'slow' ? (own > 1 ? 'busy' : 'hung') : appearance;
        const isGone = resource.power !== 'on' && resource.provider !== 'ec2' && resource.kind !== 'host';
        if (isGone || history.strikes('failed look')) {
          ledger.looked(deadline.clock, resource, target, { pair, shows: 'unknown' });
          return { kind: 'none', cause: 'the look failed', message: 'it could not be looked at' };
        }
        const evident = evidentFrom(resource, condition, pair, { now: timeline.now, interval: scenario.interval });
        ledger.looked(deadline.clock, resource, target, { pair, isPatient: own > 1, ...evident });
        return observationOf(resource, condition, pair, timeline.now);
      };
      const all = () => new Map(looks.map((it) => [it.target.id, look(world.byId.get(it.target.id), it)]));
      return call('a look', deadline, all, takes).catch((error) => {
        for (const { target } of looks) ledger.lostLook(deadline.clock, target.id, startedAt);
        throw error;
      });
    },

    runHook: (hook, deadline) =>
      call('the hook', deadline, () => {
        const scope = deadline.clock.config.scopes.find(({ provider }) => provider === self);
        history.reach('hook', hook.member.target.id);
        return runHook(history, deadline.clock, scope, hook);
      }),

    async act(order, deadline, saveProgress) {
      checkCall(history, deadline.clock, this, order);
      const reached = { ...order.progress };
      const outcomes = await call('the call', deadline, () => {
        history.reach('call', order.members[0].target.id);
        return each(order.members, { state: 'failed', message: 'throttled' }, (resource, member) => {
          const outcome = carryOut(history, resource, member, order);
          reached[resource.id] ||= outcome.state === 'called';
          ledger.callsOn(resource.id).at(-1)?.outcomes.push(outcome.state);
          return outcome;
        });
      });
      for (const { target } of order.members) reached[target.id] ??= false;
      if (key === 'hosts' || key === 'dask') await saveProgress(reached);
      return outcomes;
    },

    start:
      key !== 'ec2'
        ? undefined
        : (targets, deadline) =>
            call('the start', deadline, () => {
              const scope = deadline.clock.config.scopes.find(({ provider }) => provider === self);
              const throttled = { state: 'failed', message: 'throttled' };
              return each(targets, throttled, (_resource, target) => start(history, deadline.clock, scope, target));
            }),

    confirm: (order, deadline) =>
      call('confirming', deadline, () =>
        each(order.members, cannotTell, (resource, member) =>
          ledger.confirmed(deadline.clock, resource, confirmationOf(world, resource, member)),
        ),
      ),
  };
  return self;
}

const isSameLaunch = (resource, { life }) => resource.kind === 'host' || parseInt(life) === resource.launch;
const hasRebooted = (resource, { life }) => life !== undefined && life !== bootIdOf(resource);

function carryOut(history, resource, member, order) {
  const { world, timeline, dice, scenario } = history;
  const { kind, quirk, launch } = resource;
  if (kind === 'host') {
    if (resource.verdictIn(world.appearanceOf(resource)).match(/hung|unknown/)) {
      return { state: 'failed', message: 'stopCommand could not be started' };
    }
    if (hasRebooted(resource, member)) return { state: 'withdrawn', message: 'it has rebooted' };
  }
  // Kubernetes deletes on condition of the uid. EC2 has no precondition.
  if (resource.power === 'off' || (kind !== 'instance' && !isSameLaunch(resource, member.target))) {
    return { state: 'called' };
  }
  if (resource.power === 'ending') {
    if (quirk === 'needs resuming') resource.end();
    return { state: 'called' };
  }
  const isAtWork = resource.condition === 'busy' && !order.whateverTheVerdict;
  if (kind === 'worker' && isAtWork) return { state: 'withdrawn', message: 'it has a task' };
  if (quirk === 'ignores calls') return { state: 'called' };

  history.count('targets ended');
  if (isAtWork) history.count('work that began after the last look, and was ended');
  resource.endingBy = member.action;
  if (quirk === 'slow' || quirk === 'needs resuming') resource.power = 'ending';
  else resource.end();
  if (quirk === 'slow') {
    const finish = () => resource.launch === launch && resource.power === 'ending' && resource.end();
    timeline.at(timeline.now + dice.upTo(1.5 * scenario.interval), finish);
  }
  return { state: 'called' };
}

function confirmationOf(world, resource, member) {
  const underway = { state: 'underway', message: 'it is on its way out', resume: resource.quirk === 'needs resuming' };
  const endedIf = (isOurs) =>
    isOurs ? { state: 'ended' } : { state: 'overtaken', message: 'something else ended it' };
  const isInstance = resource.kind === 'instance';
  if (resource.kind !== 'host') {
    if (resource.power === 'off') return endedIf(!isInstance || resource.endedBy === member.action);
    if (!isSameLaunch(resource, member.target))
      return endedIf(!isInstance || (member.action === 'stop' && member.called));
    return resource.power === 'ending' ? underway : { state: 'running' };
  }
  const verdict = resource.verdictIn(world.appearanceOf(resource));
  if (ANSWERING.includes(verdict)) return hasRebooted(resource, member) ? endedIf(member.called) : { state: 'running' };
  if (!member.called) return { state: 'running' };
  return verdict === 'hung' ? underway : { state: 'ended' };
}
