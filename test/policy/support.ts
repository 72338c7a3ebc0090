import { DAY, HOUR, MINUTE } from '../../shared/model/time.ts';

export const NOW = Date.parse('2030-01-10T12:00:00Z');

export const ago = (duration) => NOW - duration;

export const OFF = Infinity;

const DEFAULTS = {
  idleAfter: HOUR,
  quietAfter: 4 * HOUR,
  stuckAfter: HOUR,
  hungAfter: 20 * MINUTE,
  pendingAfter: 10 * MINUTE,
  maxAge: OFF,
  reviewAfter: 3 * DAY,
  stoppedReviewAfter: 14 * DAY,
  keepFor: 12 * HOUR,
  maxKeep: 7 * DAY,
  warnFor: 15 * MINUTE,
  bootGrace: 15 * MINUTE,
  sessionGrace: 4 * HOUR,
  busyAbove: { cpuCores: 0.5, gpuPercent: 5, networkKBps: 100, diskKBps: 500 },
  onIdle: 'stop',
  onQuiet: 'alert',
  onStuck: 'alert',
  background: [],
  onHung: 'stop',
  onExpired: 'stop',
  onPending: 'terminate',
  onPendingInstance: 'alert',
  ifCannotStop: 'alert',
  localDisks: 'keep',
  maxActionsPerHour: 20,
};

export const policyOf = (policy) => ({ ...DEFAULTS, ...policy });

/** An armed scope with the documented defaults, swept every five minutes. */
export const rulesOf = ({ name = 'lab', mode = 'enforce', policy } = {}) => ({
  name,
  mode,
  interval: 5 * MINUTE,
  policy: policyOf(policy),
});

export function situationOf({ now = NOW, pause, breaker, holds = {}, fleets = {}, ...rules } = {}) {
  const byId = (records) => new Map(Object.entries(records));
  return { rules: rulesOf(rules), controls: { pause, breaker, holds: byId(holds), fleets: byId(fleets) }, now };
}

/** An instance that started a day ago, and can be stopped or terminated. */
export const targetOf = ({ name = 'a', abilities, ...rest } = {}) => ({
  id: `id:${name}`,
  name,
  kind: 'instance',
  life: 'first',
  startedAt: ago(DAY),
  settings: {},
  abilities: { stop: { action: 'stop' }, terminate: { action: 'terminate' }, ...abilities },
  detail: null,
  ...rest,
});

/** Just seen, and idle for exactly `idleAfter`. */
export function heartbeatOf({ target: differences, ...rest } = {}) {
  const target = targetOf(differences);
  return {
    type: 'target',
    id: target.id,
    scope: 'lab',
    target,
    observedAt: NOW,
    verdict: 'idle',
    reasons: ['as seen'],
    since: ago(HOUR),
    quietSince: ago(HOUR),
    restarts: 0,
    firstSeenAt: ago(10 * HOUR),
    timeline: [],
    wasted: 0,
    patientLookAt: NOW,
    routeWorked: true,
    decision: { step: 'watching' },
    ...rest,
  };
}

export const blockOf = (code) => ({ code, message: `because of ${code}` });

export const cannot = (code) => ({ block: blockOf(code) });

export const codesOf = (blocks) => blocks.map(({ code }) => code);
