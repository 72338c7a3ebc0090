import { describe, expect, test } from '@jest/globals';
import { HOUR, MINUTE } from '../../shared/model/time.ts';
import {
  cautionBlocks,
  NO_CONTROLS,
  ownerBlocks,
  reprievedUntil,
  scopeBlocks,
  uncountedHangBlocks,
} from '../../shared/policy/rules/objections.ts';
import { ago, codesOf, heartbeatOf, NOW, situationOf, targetOf } from './support.ts';

const said = (blocks) => blocks.map(({ code, message }) => `${code}: ${message}`);
const group = { id: 'group:g', name: 'g' };
const forAnHour = { since: 0, until: NOW + HOUR };

describe('mode and pause', () => {
  const paused = 'pause: lastcall is paused; run: lastcall resume';
  const dryRun = 'dry-run: scope lab is in dry-run; set mode: enforce to arm it';

  test.each([
    [{}, []],
    [{ mode: 'dry-run' }, [dryRun]],
    [{ pause: { since: 0 } }, [paused]],
    [{ pause: { until: NOW + 1 } }, [paused]],
    [{ pause: { until: NOW } }, []],
    [{ pause: { by: 'ops', reason: 'demo' } }, ['pause: lastcall is paused by ops (demo); run: lastcall resume']],
    [{ mode: 'dry-run', pause: { since: 0 } }, [dryRun, paused]],
  ])('%j', (situation, blocks) => {
    expect(said(scopeBlocks(situationOf(situation)))).toEqual(blocks);
  });
});

describe('protect and hold', () => {
  const held = 'hold: it is held until 2030-01-10T13:00:00Z';

  test.each([
    ['protect', { protect: true }, {}, ['protect: it is marked protect']],
    ['a hold-until tag', { holdUntil: NOW + HOUR }, {}, [held]],
    ['a tag that has just run out', { holdUntil: NOW }, {}, []],
    ['a hold', {}, { 'id:a': { ...forAnHour, by: 'ops' } }, [`${held} by ops`]],
    ['a hold with no end', {}, { 'id:a': { since: 0 } }, ['hold: it is held']],
    ['a hold on its group', {}, { 'group:g': forAnHour }, [held]],
    ['a hold on another', {}, { 'id:b': forAnHour }, []],
    ['a released hold beside a tag', { holdUntil: NOW + HOUR }, { 'id:a': { until: NOW } }, [held]],
    ['a setting that cannot be read', { unreadable: ['bad tag'] }, {}, ['unreadable-setting: bad tag']],
  ])('%s', (_name, settings, holds, blocks) => {
    expect(said(ownerBlocks(targetOf({ settings, group }), situationOf({ holds })))).toEqual(blocks);
  });

  test.each([
    ['nothing', {}, {}, 0],
    ['a tag', { holdUntil: 5 }, {}, 5],
    ['the latest of several', { holdUntil: 5 }, { pause: { until: 6 }, holds: { 'group:g': { until: 7 } } }, 7],
    ['a pause that lasts', {}, { pause: { since: 0 } }, Infinity],
  ])('the last reprieve, with %s', (_name, settings, situation, until) => {
    expect(reprievedUntil(targetOf({ settings, group }), situationOf(situation).controls)).toBe(until);
  });
});

describe('doubts about our own judgement', () => {
  const CAUSES = ['idle', 'hung', 'pending', 'orphaned', 'expired', 'reap'];
  const blocks = (heartbeat, cause, situation) => cautionBlocks(heartbeatOf(heartbeat), cause, situationOf(situation));
  const blockedCauses = (heartbeat, situation) => CAUSES.filter((cause) => blocks(heartbeat, cause, situation).length);
  const started = (age, kind = 'instance') => ({ target: { kind, startedAt: ago(age) } });

  test('an open breaker blocks hung only', () => {
    const breaker = { open: { since: 0, reason: 'many are lost' } };
    expect(blockedCauses({}, { breaker })).toEqual(['hung']);
    expect(blockedCauses({}, { breaker: { closedAt: 1 } })).toEqual([]);
    expect(said(blocks({}, 'hung', { breaker }))).toEqual(['breaker: the breaker is open: many are lost']);
  });

  test('bootGrace blocks idle and hung only', () => {
    expect(blockedCauses(started(MINUTE))).toEqual(['idle', 'hung']);
    expect(said(blocks(started(MINUTE), 'idle'))).toEqual(['boot-grace: it started less than 15m ago']);
  });

  test.each([
    ['started just under bootGrace ago', started(15 * MINUTE - 1), {}, ['boot-grace']],
    ['started exactly bootGrace ago', started(15 * MINUTE), {}, []],
    ['was rebooted', { bootedAt: ago(MINUTE) }, {}, ['boot-grace']],
    ['has no known start', { target: { startedAt: undefined } }, {}, []],
    ['started in the future', started(-MINUTE), {}, ['boot-grace']],
    ['started in the future, with a bootGrace of 0s', started(-MINUTE), { bootGrace: 0 }, []],
    ['is a new worker', started(MINUTE, 'worker'), {}, []],
  ])('a target that %s', (_name, heartbeat, policy, codes) => {
    expect(codesOf(blocks(heartbeat, 'idle', { policy }))).toEqual(codes);
  });

  test('a relaunch blocks all but a reap, in that fleet only', () => {
    const fleets = { f: { ends: [HOUR, MINUTE].map((age) => ({ at: ago(age), regained: true })) } };
    const inFleet = (id) => ({ target: { fleet: { id, command: 'sky down' } } });
    expect(blockedCauses(inFleet('f'), { fleets })).toEqual(['idle', 'hung', 'pending', 'orphaned', 'expired']);
    expect(codesOf(blocks(inFleet('f'), 'idle', { fleets }))).toEqual(['relaunch']);
    expect(blockedCauses(inFleet('other'), { fleets })).toEqual([]);
    expect(cautionBlocks(heartbeatOf(inFleet('f')), 'idle', { ...situationOf(), controls: NO_CONTROLS })).toEqual([]);
  });

  const uncounted = ['breaker: no whole sweep has been counted since the hang began'];
  test.each([
    ['hung', undefined, uncounted],
    ['hung', { countCovers: ago(HOUR) }, uncounted],
    ['hung', { countCovers: ago(HOUR - 1) }, []],
    ['idle', undefined, []],
  ])('%s for an hour, with the count %j', (cause, breaker, expected) => {
    expect(said(uncountedHangBlocks(heartbeatOf(), cause, situationOf({ breaker })))).toEqual(expected);
  });
});
