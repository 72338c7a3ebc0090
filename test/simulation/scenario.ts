import fc from 'fast-check';
import { HOUR, MINUTE, SECOND } from '../../shared/model/time.ts';

/** The first choice is the plainest, and what a failing scenario shrinks toward. */
const weighted = (weights) =>
  fc.constantFrom(...Object.entries(weights).flatMap(([choice, weight]) => Array(weight).fill(choice)));

const CONDITIONS = { idle: 12, busy: 3, quiet: 3, stuck: 1, hung: 2, slow: 1, silent: 1, refused: 1, stranded: 2 };

const SHAPES = { instance: 5, cluster: 4, host: 2, rack: 1, pod: 1, 'pod cluster': 1, jump: 1, pool: 3, jobs: 2 };
const OBSTACLES = { 'termination-protection': 1, 'cannot-stop': 1, 'local-disks': 1 };
const QUIRKS = { none: 16, slow: 3, 'needs resuming': 3, 'ignores calls': 2, ...OBSTACLES };
const WORK = { work: 5, condition: 3, event: 1, 'extra sweep': 2 };
const LIVES = { reboot: 3, relaunch: 3, replace: 1, vanish: 1 };
const MEMBERSHIP = { join: 2, regroup: 1, 'change team': 2 };
const TAGS = { protect: 2, 'hold tag': 2, 'deadline tag': 2, 'unreadable tag': 1, 'clear tags': 1 };
const OPERATORS = { hold: 3, release: 1, pause: 2, reap: 3, wake: 2, 'change mode': 1, 'change policy': 2 };
const OUTAGES = { 'missed sweeps': 2, partition: 2, 'mass hang': 2, 'sink outage': 2 };
const ALL_EVENTS = { ...WORK, ...LIVES, ...MEMBERSHIP, ...TAGS, ...OPERATORS, ...OUTAGES };

/** Longer than a lease, so one check can take what another still believes it holds. */
const LONG_SKEW = 90 * SECOND;

/** An even mix seldom brings several events of a kind together on one target, so most histories have a theme. */
const THEMES = [
  {},
  {},
  { events: { ...LIVES, work: 2, 'deadline tag': 1 } },
  { events: OUTAGES, shapes: { instance: 3, cluster: 2 } },
  { events: { ...TAGS, ...OPERATORS } },
  {
    events: { ...MEMBERSHIP, work: 2, relaunch: 1, reap: 2 },
    shapes: { cluster: 3, jobs: 2, rack: 1, pool: 1, instance: 1 },
  },
  { events: { 'extra sweep': 3, event: 2, work: 1, reap: 1 }, skews: [SECOND, LONG_SKEW] },
  {
    events: { wake: 6, reap: 1, 'extra sweep': 1, 'change mode': 1 },
    shapes: { instance: 3, cluster: 2, jobs: 1 },
    conditions: { idle: 1 },
    // Long enough for a stop and a start within it.
    storm: 9,
    quirks: { none: 6, 'ignores calls': 1, 'needs resuming': 2, slow: 2 },
  },
  { quirks: { none: 3, 'ignores calls': 3, 'needs resuming': 2, slow: 1 } },
  { events: { reap: 3, work: 2, condition: 2, vanish: 1 }, quirks: { 'ignores calls': 3, none: 1 } },
  {
    events: { condition: 3, work: 1, 'missed sweeps': 1 },
    conditions: { idle: 2, quiet: 3, stuck: 2, slow: 1, hung: 1 },
  },
];

function unit({ shapes = SHAPES, quirks = QUIRKS, conditions = CONDITIONS }) {
  const member = fc.record({
    condition: weighted(conditions),
    quirk: weighted(quirks),
    signal: fc.constantFrom('cpu', 'gpu'),
    owner: fc.constantFrom('ann', 'ann', 'bo'),
  });
  return fc.record({
    shape: weighted(shapes),
    members: fc.tuple(member, member, member),
    size: fc.constantFrom(2, 2, 3),
    keep: fc.constantFrom(0, 1),
  });
}

/** Durations are in intervals. */
const policy = fc.record({
  idleAfter: fc.constantFrom(1, 1.5, 2, 3),
  quietAfter: fc.constantFrom(2, 3, 4),
  stuckAfter: fc.constantFrom(2, 3),
  hungAfter: fc.constantFrom(1, 2),
  pendingAfter: fc.constantFrom(1, 2),
  warnFor: fc.constantFrom(1, 0, 0.5, 1.5),
  bootGrace: fc.constantFrom(0, 0, 0, 4),
  maxAge: fc.constantFrom(Infinity, Infinity, Infinity, Infinity, 9),
  onIdle: weighted({ stop: 6, terminate: 3, alert: 1 }),
  onQuiet: weighted({ alert: 3, stop: 2, terminate: 1 }),
  onStuck: weighted({ alert: 3, stop: 2, terminate: 1 }),
  onHung: weighted({ stop: 6, terminate: 3, alert: 1 }),
  ifCannotStop: fc.constantFrom('alert', 'terminate'),
  localDisks: fc.constantFrom('keep', 'discard'),
  maxActionsPerHour: fc.constantFrom(20, 20, 1, 2),
});

const event = ({ events = ALL_EVENTS, conditions = CONDITIONS }) =>
  fc.record({
    type: weighted(events),
    /** In thousandths of the storm, and more often early, while most targets still run. */
    at: fc.tuple(fc.nat(999), fc.nat(999)).map((draws) => Math.min(...draws)),
    /** Any but `time` lies in wait from then on, and strikes the target of the next such step. */
    on: weighted({ time: 8, warning: 1, reread: 1, 'second look': 1, audit: 1, hook: 1, call: 2 }),
    target: fc.nat(11),
    /** In intervals. */
    lasts: fc.constantFrom(0.02, 0.3, 1, 2.5, 4, 6),
    condition: weighted(conditions),
    flag: fc.boolean(),
  });

const scenario = (theme) =>
  fc.record({
    driver: weighted({ lambda: 9, cli: 1 }),
    // The long one lets days pass, for what is repeated daily.
    interval: fc.constantFrom(5 * MINUTE, 5 * MINUTE, 5 * MINUTE, 3 * HOUR),
    /** How many intervals the faults and events go on for. */
    storm: fc.integer({ min: theme.storm ?? 4, max: 9 }),
    faultRate: fc.constantFrom(0, 0.01, 0.03, 0.08),
    skew: fc.constantFrom(...(theme.skews ?? [0, 0, 0, SECOND, LONG_SKEW])),
    dice: fc.noShrink(fc.integer()),
    policies: fc.tuple(policy, policy),
    /** Whether a later scope in dry-run, one in enforce, or none takes the instances of the other team. */
    otherTeam: fc.constantFrom('none', 'enforce', 'dry-run'),
    /** An owner whose own sink never accepts anything. */
    unreachable: fc.constantFrom(...Array(7).fill('nobody'), 'bo'),
    /** `takes` is in intervals, of which it is allowed two. */
    hook: fc.option(
      fc.record({
        takes: fc.constantFrom(0, 0.3, 1.5, 3),
        failsFor: fc.constantFrom('nobody', 'nobody', 'bo'),
        ifFails: fc.constantFrom('keep', 'keep', 'proceed'),
      }),
      { nil: undefined, freq: 2 },
    ),
    units: fc.array(unit(theme), { minLength: 1, maxLength: 3 }),
    events: fc.array(event(theme), { maxLength: 8, size: 'max' }),
  });

export const scenarios = fc.oneof(...THEMES.map(scenario));

/** Neighbouring seeds would start fast-check's generator in nearly the same state. */
export const drawing = (seed) => ({ seed: Math.imul(seed, 0x9e3779b1), numRuns: 1, unbiased: true });

export const scenarioOf = (seed) => fc.sample(scenarios, drawing(seed))[0];
