// The Observations that real providers would bring back, for the real `assess` to judge.
import { MINUTE, SECOND } from '../../shared/model/time.ts';
import { processOf } from '../rig/processes.ts';
import { ANSWERING } from './world.ts';

const BUSY_CORES = 8;
const JOB = processOf('train.py');
const HOOK = processOf(['sh', '-c', ': lastcall-hook']);
const RESTING = { percent: 0, memoryPercent: 0, memoryMiB: 0, watts: 70 };
const TRAINING = { percent: 100, memoryPercent: 40, memoryMiB: 60_000, watts: 600 };
const SPINNING = { percent: 100, memoryPercent: 0, memoryMiB: 60_000, watts: 120 };
export const PAIR_GAP = SECOND;

const FAILURES = {
  hung: { kind: 'stalled', phase: 'banner' },
  silent: { kind: 'silent', message: 'no answer' },
  refused: { kind: 'refused', message: 'the connection was refused' },
};

export const bootIdOf = (resource) => `boot-${resource.boot}`;

export function observationOf(resource, condition, pair, now) {
  if (resource.kind === 'worker') return workerObservation(resource, condition);
  const verdict = resource.verdictIn(condition);
  if (verdict === 'pending') {
    return { kind: 'pod', state: 'starting', reasons: ['its image cannot be pulled'], since: resource.conditionSince };
  }
  if (resource.kind !== 'jump') return machineObservation(resource, condition, pair, now);
  if (verdict === 'unknown') return { kind: 'none', cause: 'API server', message: 'it could not be read' };
  return { kind: 'pod', state: verdict === 'busy' ? 'in-use' : 'unused', reasons: [`it is ${verdict}`] };
}

function machineObservation(resource, condition, pair, now) {
  const failure = FAILURES[condition];
  if (failure) return { kind: 'machine', samples: [], failure };
  const hooks = resource.hooks.filter(({ boot }) => boot === resource.boot);
  const hook = hooks.at(-1);
  const uptimeAt = (instant) => (instant - resource.bootedAt + PAIR_GAP) / SECOND;
  const sampleAt = (instant) => ({
    bootId: bootIdOf(resource),
    uptimeSeconds: uptimeAt(instant),
    cpuSeconds: resource.signal === 'cpu' ? BUSY_CORES * resource.busySecondsAt(instant) : 0,
    networkBytes: {
      eth0: hooks.reduce((sum, { from, to }) => sum + 10_000 * Math.max(0, Math.min(instant, to) - from), 0),
    },
    diskBytes: { sda: 0 },
    sessionIdleSeconds: [],
  });
  const samples = pair ? [sampleAt(now - PAIR_GAP), sampleAt(now)] : [sampleAt(now)];
  const hasJob = condition === 'busy' || condition === 'quiet' || condition === 'stuck';
  const startSeconds = (resource.conditionSince - resource.bootedAt) / SECOND;
  const running = {
    processes: hasJob ? [{ ...JOB, startSeconds }] : [],
    ports: [],
    uptimeSeconds: samples.at(-1).uptimeSeconds,
  };
  if (hook?.to > now) running.processes.push({ ...HOOK, startSeconds: uptimeAt(hook.from) });
  else if (hook)
    running.endedHook = { startSeconds: uptimeAt(hook.from), endSeconds: uptimeAt(hook.to), cpuSeconds: 0 };
  const load =
    condition === 'stuck' ? SPINNING : condition === 'busy' && resource.signal === 'gpu' ? TRAINING : RESTING;
  const io = { [JOB.pid]: { read: 0, written: Math.round(1e6 * resource.busySecondsAt(now)) } };
  const gpu = { gpus: [{ index: 0, limitWatts: 700, ...load }], holders: load === RESTING ? [] : [JOB.pid], io };
  return { kind: 'machine', samples, gpu, running };
}

function workerObservation(resource, condition) {
  const tasks = condition === 'busy' ? 1 : 0;
  const silentFor = condition === 'hung' ? 5 * MINUTE : 0;
  const process = { address: bootIdOf(resource), tasks, results: 0, silentFor, refusals: 0 };
  const subject = { role: 'worker', processes: [process], autoscaled: false };
  if (condition === 'stranded') return { kind: 'worker', scheduler: { state: 'deleted' }, subject };
  const isUnread = condition === 'silent' || condition === 'refused';
  const unread = { state: 'unread', cause: 'scheduler unreachable', message: 'the scheduler did not answer' };
  return { kind: 'worker', scheduler: isUnread ? unread : { state: 'answered', tasks, queued: false }, subject };
}

/**
 * What such a look is bound to show, from the truth alone. CPU work that has only just begun may vanish in an average,
 * which is why there is a second look, so it is `unclear`. Its process still shows.
 */
export function evidentFrom(resource, condition, pair, { now, interval }) {
  const verdict = resource.verdictIn(condition);
  const isProbed = resource.kind !== 'jump' && resource.kind !== 'worker';
  const isAveraged = verdict === 'busy' && isProbed && resource.signal === 'cpu';
  const isTooFresh = isAveraged && now - resource.conditionSince < (pair ? PAIR_GAP : interval / 3);
  const showsBoot = resource.kind !== 'jump' && ANSWERING.includes(verdict);
  return {
    shows: isTooFresh ? 'unclear' : verdict,
    boot: showsBoot ? resource.boot : undefined,
    lost: isProbed && (condition === 'hung' || condition === 'silent'),
  };
}
