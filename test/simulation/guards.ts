import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

/**
 * For each guard: the rules that its removal must be seen to break, and the edits that remove it, each as a file of
 * shared/, a text that occurs once in it, and its replacement. A guard that is enforced twice loses both places.
 */
const guard = (rules, ...edits) => ({ rules: [rules].flat(), edits });
const off = (file, condition) => [file, condition, 'false'];

const RULES = 'policy/rules/objections.ts';
const GATE = 'engine/effects/gate.ts';
const LIFECYCLE = 'policy/lifecycle.ts';
const WINDOW = 'policy/window.ts';
const RETRY = 'policy/retry.ts';
const HEARTBEAT = 'policy/heartbeat.ts';
const UNITS = 'policy/units.ts';
const REASONS = 'policy/rules/reasons.ts';
const LOOK = 'engine/effects/look.ts';

export const GUARDS = {
  // The plan, the gate and the retry share these rules, so one edit takes each from all three.
  mode: guard('dry-run', off(RULES, "rules.mode !== 'enforce'")),
  pause: guard(['pause', 'warning'], off(RULES, 'lasts(controls.pause, now)'), [RULES, '[controls.pause, ...', '[...']),
  protect: guard('protect', off(RULES, 'settings.protect')),
  'unreadable setting': guard('protect', [RULES, 'settings.unreadable', '[]']),
  hold: guard(['hold', 'warning'], [RULES, 'controls.holds.get(key) ?? []', '[]']),
  'hold-until tag': guard(['hold', 'warning'], [RULES, 'target.settings.holdUntil ?? 0', '0']),
  'boot grace': guard('boot grace', off(RULES, 'Math.max(0, age) < bootGrace')),
  breaker: guard('breaker', ['policy/breaker.ts', ': suspicion(count, rules)', ': undefined']),
  budget: guard('budget', [GATE, 'if (overBudget)', 'if (false)']),
  'a failed hook keeps the machine': guard('hook', [LIFECYCLE, 'failed.length > 0 && state', 'false && state']),
  'waiting for the hook': guard('hook', [
    'policy/hook.ts',
    "seen.state === 'finished' ||",
    "seen.state !== 'failed' ||",
  ]),
  'one hook for each action': guard('hook twice', [
    GATE,
    'digest(acting.open.id, member.target.id)',
    'digest(run.deadline.at, member.target.id)',
  ]),
  "the hook's load is no work": guard(
    ['hook load', 'still billing'],
    ['machines/counters.ts', '? Infinity : 0', '? 0 : 0'],
  ),
  audit: guard('audit', [GATE, 'await audit(run, open.attempts', 'false && audit(run, open.attempts']),
  "the gate's own rules": guard(
    ['hold', 'pause', 'protect', 'dry-run'],
    [GATE, 'if (blocks.length > 0)', 'if (false)'],
  ),
  'lease condition': guard('lease', ['engine/leases.ts', 'throw new LeaseLost();', ';']),
  'lease outlasts the call': guard('lease', [GATE, 'remaining >= scope.provider.timing.act', 'remaining >= 0']),

  'second look': guard(
    ['second look', 'busy'],
    [
      LOOK,
      'await observe(run, quick, { pair: true, patience: 1 })',
      'quick.map(({ previous, target }) => ({ ...previous, target }))',
    ],
  ),
  "the second look's pair": guard('second look', [LOOK, 'quick, { pair: true,', 'quick, {']),
  'planning again after the second look': guard(
    ['busy', 'verdict'],
    [LIFECYCLE, 'fresh.get(member.id) ?? member', 'member'],
  ),
  'fresh tags': guard(
    ['protect', 'hold'],
    [
      LOOK,
      '{ target: answer.target, previous }',
      '{ target: { ...answer.target, settings: previous.target.settings }, previous }',
    ],
  ),
  'scope ownership': guard('scope', [LOOK, ' && owns(run, answer.target)', '']),
  'the verdict at a retry': guard(
    ['busy', 'verdict'],
    [
      RETRY,
      "if (own.verdict === 'unknown' &&",
      "if (member.cause !== 'reap') return GO;\nif (own.verdict === 'unknown' &&",
    ],
  ),
  'the verdict at a reap': guard('busy', [LIFECYCLE, 'if (atWork)', 'if (false)']),
  'tags at a resumed action': guard('second look', off(LIFECYCLE, "reread.state === 'cannot-tell'")),

  'warning delivery': guard('warning', ['engine/effects/announce.ts', 'delivery.undelivered', '[]']),
  warnFor: guard('warnFor', [LIFECYCLE, 'waits ? rules.policy.warnFor : 0', '0']),
  'a fresh warning after a hold': guard(
    ['warning', 'warnFor'],
    [LIFECYCLE, '>= reprievedUntil(intent.member.target, situation.controls)', '>= 0'],
  ),
  'a warning covers one action': guard(['warning', 'warnFor'], [LIFECYCLE, 'cause, action, dueAt);', 'cause, dueAt);']),
  'stop never turns into terminate': guard('action', [
    'policy/units.ts',
    " && policy.ifCannotStop === 'terminate'",
    '',
  ]),

  window: guard('window', [REASONS, 'rule.window(policy, member)', 'rule.window(policy, member) / 2']),
  'quiet is not idle': guard(
    ['busy', 'verdict'],
    ['machines/assess.ts', "alive.length > 0 ? 'quiet' : 'idle'", "'idle'"],
  ),
  quietAfter: guard('window', [REASONS, 'Math.max(quietAfter, ', 'Math.max(quietAfter / 2, ']),
  onQuiet: guard('action', [REASONS, '({ onQuiet }) => onQuiet', '({ onIdle }) => onIdle']),
  onStuck: guard('action', [REASONS, '({ onStuck }) => onStuck', '({ onHung }) => onHung']),
  stuckAfter: guard(
    'window',
    ['machines/stuck.ts', 'now - since < policy.stuckAfter', 'false'],
    [REASONS, '({ stuckAfter }) => stuckAfter', '() => 0'],
  ),
  'a failed look restarts the flat span': guard('window', ['engine/observe.ts', 'lastLookFailed ||', '']),
  'a patient look': guard(
    'patience',
    [REASONS, 'member.patientLookAt !== undefined', 'true'],
    [WINDOW, 'return isOwedOne ||', 'return'],
  ),
  'a route that has worked': guard('route', [
    'policy/breaker.ts',
    "verdict === 'hung' && !witnessed",
    'false && !witnessed',
  ]),
  'a reap lapses': guard('reap lapses', [LIFECYCLE, "standing.state === 'running' && hasLapsed", 'false']),
  'a reap covers what was seen': guard('reap covers', [RETRY, 'return isAsSeen ||', 'return true ||']),
  "an action's own end state": guard('confirmation', [
    GATE,
    '    member,\n    inScope',
    "    ...(answerFor(member.target.id).state === 'overtaken' && { state: 'ended' }),\n    member,\n    inScope",
  ]),
  'a stop command that ran': guard('confirmation', [
    LIFECYCLE,
    '{ ...member, called: undefined }',
    '{ ...member, called: true }',
  ]),
  'new life: boot id': guard(
    'new life',
    [WINDOW, 'one !== undefined && other !== undefined && one !== other', 'false'],
    [HEARTBEAT, ' && !assessment.restart', ''],
  ),
  'new life: launch': guard(
    'new life',
    [WINDOW, 'previous?.target.life !== target.life', '!previous'],
    [LIFECYCLE, ' member.target.life,', ''],
  ),
  gap: guard('gap', [HEARTBEAT, ' && gap <= longestGap(rules)', '']),

  'group veto': guard(
    'group',
    [UNITS, ' && spared.length === 0', ''],
    [UNITS, '...own, ...vetoes, ...unit.vetoes', '...own'],
    off(LIFECYCLE, 'joined && !isReap'),
  ),
  'a member that joins late': guard('group', off(LIFECYCLE, 'joined && !isReap')),
  'group veto at a reap': guard('group', [
    LIFECYCLE,
    'relativesExcept = force ? undefined : []',
    'relativesExcept = undefined',
  ]),
  'veto by another group': guard(
    'other group',
    [
      'engine/roster.ts',
      'const groups = new Map(own.map(',
      'const groups = new Map(own.slice(0, unit.group ? 1 : 0).map(',
    ],
    ['engine/roster.ts', 'groups.set(other.id, other)', 'void other'],
  ),
  'the second look covers other groups': guard('other group', [
    LIFECYCLE,
    'linked: linked.flatMap(({ heartbeat, owned }) => (owned ? heartbeat : [])),',
    '',
  ]),
  'a quiet member vetoes its group': guard(
    ['other group', 'group'],
    [
      UNITS,
      'const all = everyone.flatMap(',
      "const all = everyone.map((member) => (member.verdict === 'quiet' && unit.linked?.includes(member) ? { ...member, verdict: 'idle' } : member)).flatMap(",
    ],
    [UNITS, '!linked.has(member)', '![...linked].some(({ id }) => id === member.id)'],
    [UNITS, '!intended.has(member)', '![...intended].some(({ id }) => id === member.id)'],
  ),
  'a restart outlasts a look at a pending pod': guard('endless', [LIFECYCLE, 'members: current.members, ', '']),
  'an alert on a scope that matches nothing': guard('empty scope', [
    'engine/sweep/review.ts',
    'review.watchesNothing = since <= now',
    'void since',
  ]),
  "what is blocked in dry-run's history": guard('rehearsal', [
    'policy/blocked-history.ts',
    'blocks.length === 0',
    'true',
  ]),
  minWorkers: guard('min-workers', [UNITS, '.length - keep', '.length']),

  'following what is no longer listed': guard('unconfirmed', ['engine/sweep/review.ts', 'missed.length > 0', 'false']),
  retrying: guard(['still billing', 'unconfirmed'], [LIFECYCLE, "confirm(state, 'retry')", 'move(state)']),
  'lease expiry': guard(
    ['still billing', 'silence', 'unconfirmed'],
    ['engine/leases.ts', '+ LEASE_MARGIN', '+ 20 * 3_600_000'],
  ),
  'alerts on what is blocked': guard('still billing', ['policy/troubles.ts', 'blockedSince ?? Infinity', 'Infinity']),
  'alerts on what cannot be seen': guard('silence', [
    'policy/troubles.ts',
    "else if (verdict === 'unknown')",
    'else if (false)',
  ]),
  'alerts on quiet and stuck machines': guard('still billing', [
    'policy/troubles.ts',
    'if (since > observedAt ||',
    'if (true ||',
  ]),
  'delivery for each target': guard('endless', [
    'engine/effects/announce.ts',
    'failed.flatMap((delivery) => delivery.undelivered)',
    'failed.length > 0 ? alerts.flatMap(({ targets }) => targets.map(({ id }) => id)) : []',
  ]),
  'a wake ends the open action': guard('wake', [LIFECYCLE, "if (open) return confirm(state, 'wake');", '']),
  'an alert when a retry works': guard('acted alert', [LIFECYCLE, 'member.announced ? []', 'open.attempts > 1 ? []']),
  'repeating an undelivered alert': guard(
    ['still billing', 'silence', 'unconfirmed'],
    ['engine/sweep/trouble-tally.ts', 'wasDelivered(trouble) ? now : 0', 'now'],
  ),
};

/** By absolute path, the sources that differ once a guard is removed. Throws if an edit no longer fits. */
export function patchedSources(name) {
  const sources = new Map();
  for (const [file, text, replacement] of GUARDS[name].edits) {
    const path = fileURLToPath(new URL(`../../shared/${file}`, import.meta.url));
    const pieces = (sources.get(path) ?? readFileSync(path, 'utf8')).split(text);
    if (pieces.length !== 2) {
      const found = `"${text}" occurs ${pieces.length - 1} times in shared/${file}, not once`;
      throw new Error(`The guard "${name}" cannot be removed: ${found}. Update test/simulation/guards.ts.`);
    }
    sources.set(path, pieces.join(replacement));
  }
  return sources;
}
