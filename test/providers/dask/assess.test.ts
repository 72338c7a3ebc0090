import { describe, expect, test } from '@jest/globals';
import { DAY, HOUR, MINUTE } from '../../../shared/model/time.ts';
import { assessWorker } from '../../../shared/providers/dask/assess.ts';

const policy = { idleAfter: HOUR, pendingAfter: 10 * MINUTE, reviewAfter: 3 * DAY };
const QUIET = { state: 'answered', tasks: 0, queued: false, idleSince: 0 };

/** Assesses one look after another, `gap` apart, each with the evidence of the one before. */
function assessInTurn(observations, gap = 5 * MINUTE) {
  let previous;
  return observations.map((observation, n) => {
    const assessment = assessWorker(observation, { target: { settings: {} }, policy, now: n * gap, previous });
    previous = assessment.evidence ?? previous;
    return assessment;
  });
}

const look = (process, { scheduler, ...view } = {}) => ({
  kind: 'worker',
  scheduler: { ...QUIET, ...scheduler },
  subject: {
    role: 'worker',
    autoscaled: false,
    processes: [{ address: 'tcp://10.0.0.1:1', tasks: 0, results: 0, silentFor: 0, refusals: 0, ...process }],
    ...view,
  },
});
const verdicts = (...observations) => assessInTurn(observations).map(({ verdict }) => verdict);

describe('a worker', () => {
  test('is idle while it only holds results, and busy when it gains some', () => {
    expect(verdicts(...[2, 2, 3, 1].map((results) => look({ results })))).toEqual(['idle', 'idle', 'busy', 'idle']);
  });

  test('is not compared with the life before it', () => {
    const [first, second] = assessInTurn([look({}), look({ address: 'tcp://10.0.0.1:2', results: 5 })]);
    expect(second.verdict).toBe('idle');
    expect(second.evidence.life).not.toBe(first.evidence.life);
  });

  test('is busy for work that nobody was seen doing, but not for the work of another', () => {
    const later = look({}, { scheduler: { idleSince: MINUTE } });
    const anotherWorks = look({}, { scheduler: { tasks: 1, idleSince: undefined } });
    expect(verdicts(look({}), later, later)).toEqual(['idle', 'busy', 'idle']);
    expect(verdicts(look({}), anotherWorks, later)).toEqual(['idle', 'idle', 'idle']);
  });

  test('stays busy after a refusal until it lets go of something, and again after the next', () => {
    const looks = [
      [2, 1],
      [2, 1],
      [1, 1],
      [1, 1],
      [1, 2],
    ].map(([results, refusals]) => look({ results, refusals }));
    expect(verdicts(...looks)).toEqual(['busy', 'busy', 'idle', 'idle', 'busy']);
  });

  test('that the scheduler has not heard from is unknown, unless it has a task', () => {
    expect(verdicts(look({ silentFor: 2 * MINUTE }), look({ silentFor: 2 * MINUTE, tasks: 1 }))).toEqual([
      'unknown',
      'busy',
    ]);
  });

  test.each(['not-started', 'not-joined', 'shared-address'])('is unknown when it is %s', (kind) => {
    expect(verdicts(look({}, { processes: [], absence: { kind, message: 'why' } }))).toEqual(['unknown']);
  });

  test('starts its window anew when its group is scaled up, and not when it is scaled down', () => {
    const assessments = assessInTurn([3, 5, 2].map((replicas) => look({}, { replicas })));
    expect(assessments.map(({ restart }) => restart)).toEqual([undefined, true, undefined]);
  });

  test('gets the short window only when chosen from a surplus that has lasted without a break', () => {
    const inSurplus = (chosen) => look({}, { surplus: { group: 'g', count: 1, removable: 1, chosen } });
    const looks = [inSurplus(true), inSurplus(true), inSurplus(false), inSurplus(true), look({}), inSurplus(true)];
    const windows = assessInTurn(looks).map(({ window }) => window);
    expect(windows).toEqual([undefined, undefined, undefined, policy.pendingAfter, undefined, undefined]);
  });
});

describe('a scheduler', () => {
  const withSurplus = (removable) => ({
    kind: 'worker',
    scheduler: QUIET,
    subject: { role: 'scheduler', workers: 3, endCommand: 'end', surpluses: [{ group: 'g', count: 2, removable }] },
  });
  const noticed = (observation) => assessInTurn(Array(4).fill(observation), 10 * MINUTE).map(({ notice }) => !!notice);

  test('reports a surplus that cannot go after pendingAfter', () => {
    expect(noticed(withSurplus(1))).toEqual([false, true, true, true]);
  });

  test('reports one that could go only when it evidently has not', () => {
    expect(noticed(withSurplus(2))).toEqual([false, false, false, true]);
  });
});

test('queued work that never runs is reported past reviewAfter, and not if a task ran meanwhile', () => {
  const subject = { role: 'scheduler', workers: 3, endCommand: 'END', surpluses: [] };
  const queuedBeside = (tasks) => ({ kind: 'worker', scheduler: { state: 'answered', tasks, queued: true }, subject });
  const causes = (...tasks) => assessInTurn(tasks.map(queuedBeside), DAY).map(({ notice }) => notice?.cause);
  expect(causes(0, 0, 0, 0)).toEqual([undefined, undefined, undefined, 'queued work never runs']);
  expect(causes(0, 1, 0, 0)).toEqual([undefined, undefined, undefined, undefined]);
});
