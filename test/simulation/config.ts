import { standInProvider } from './provider.ts';

const DURATIONS = [
  'idleAfter',
  'quietAfter',
  'stuckAfter',
  'hungAfter',
  'pendingAfter',
  'warnFor',
  'bootGrace',
  'maxAge',
];

/** One scope for each provider in the fleet, and perhaps a later one that overlaps the first. */
export function configFor(history, { policy: index, mode }) {
  const { scenario, world } = history;
  const { interval, otherTeam, policies, hook } = scenario;
  const drawn = policies[index];
  const policy = {
    ...drawn,
    ...Object.fromEntries(DURATIONS.map((key) => [key, drawn[key] * interval])),
    reviewAfter: Infinity,
    sessionGrace: 0,
    background: [],
    busyAbove: { cpuCores: 0.5, gpuPercent: 5, networkKBps: 100, diskKBps: 500 },
    onExpired: drawn.onHung,
    onPending: 'terminate',
    onPendingInstance: drawn.onIdle,
  };
  const beforeStop = hook && { command: 'save', timeout: 2 * interval, ifFails: hook.ifFails };
  const scope = (name, key, team, itsMode) => {
    return {
      name,
      key,
      team,
      mode: itsMode,
      interval,
      policy,
      beforeStop,
      provider: standInProvider(history, key, team),
    };
  };
  const keys = [...new Set(world.resources.map(({ provider }) => provider))];
  const scopes = keys.map((key) => scope(key, key, key === 'ec2' || key === 'kubernetes' ? 'ml' : undefined, mode));
  if (keys.includes('ec2') && otherTeam !== 'none') scopes.push(scope('ec2-rest', 'ec2', undefined, otherTeam));
  return { choice: { policy: index, mode }, policy, scopes };
}

export function ownerOf({ scopes }, { id, team }) {
  return scopes.find((scope) => id.startsWith(`${scope.key}:`) && (scope.team ?? team) === team);
}

/** The oracle's own reading of the policy, for a verdict or `expired`. */
export function ruleFor(policy, { kind }, cause) {
  if (cause === 'expired') return { response: policy.onExpired };
  if (cause === 'idle') return { window: policy.idleAfter, response: policy.onIdle };
  if (cause === 'quiet') return { window: policy.quietAfter, response: policy.onQuiet };
  if (cause === 'stuck') return { window: policy.stuckAfter, response: policy.onStuck };
  if (cause === 'hung') return { window: policy.hungAfter, response: kind === 'host' ? 'alert' : policy.onHung };
  return { window: policy.pendingAfter, response: kind === 'pod' ? policy.onPendingInstance : policy.onPending };
}

/** The one action that a response allows, or what forbids any. */
export function outcomeFor(policy, { kind, quirk }, response) {
  if (response === 'alert') return { obstacle: 'alert-only' };
  if (kind !== 'instance') return { action: kind === 'host' ? 'stop' : 'delete' };
  if (response === 'terminate') return quirk === 'termination-protection' ? { obstacle: quirk } : { action: response };
  if (quirk === 'cannot-stop')
    return policy.ifCannotStop === 'terminate' ? { action: 'terminate' } : { obstacle: quirk };
  return quirk === 'local-disks' && policy.localDisks === 'keep' ? { obstacle: quirk } : { action: response };
}
