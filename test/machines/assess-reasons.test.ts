// Pods, Dask workers and schedulers: each state's verdict, its boundaries, and the words that an owner reads.
import { describe, expect, test } from '@jest/globals';
import { DAY, HOUR, MINUTE } from '../../shared/model/time.ts';
import { assess } from '../rig/assess.ts';
import { ago, NOW, policyOf, targetOf } from '../policy/support.ts';

const look = (observation, { previous, policy } = {}) =>
  assess(observation, { target: targetOf(), policy: policyOf(policy), now: NOW, previous });
const said = ({ verdict, cause, reasons }) => `${verdict}${cause ? ` (${cause})` : ''}: ${reasons.join('; ')}`;

describe('a pod', () => {
  const pod = (state, rest, context) => look({ kind: 'pod', state, reasons: ['One.', 'Two.'], ...rest }, context);

  test.each([
    ['in-use', 'busy'],
    ['unused', 'orphaned'],
    ['gated', 'pending'],
    ['unscheduled', 'pending'],
    ['starting', 'pending'],
    ['crashing', 'pending'],
    ['initializing', 'unknown (an init container is running)'],
    ['partly-running', 'unknown (a container does not run)'],
    ['terminating', 'unknown (terminating)'],
  ])('that is %s is %s', (state, verdict) => {
    const assessment = pod(state);
    expect([said(assessment), assessment.notice]).toEqual([`${verdict}: One.; Two.`, undefined]);
  });

  test.each(['unscheduled', 'starting'])('that is %s is not charged for its time behind a gate', (state) => {
    const gated = pod('gated', { since: ago(HOUR) });
    expect(gated).toMatchObject({ since: NOW, extraWait: DAY });
    expect(pod(state, { since: ago(HOUR) }, { previous: gated.evidence }).since).toBe(NOW);
    expect(pod(state, { since: ago(HOUR) }, { previous: {} }).since).toBe(ago(HOUR));
  });

  test('that ran at the last look starts a crash window of its own', () => {
    expect(pod('crashing', {}, { previous: { life: 'boot-1' } }).restart).toBe(true);
  });

  test('is told of the longer wait for a node that is on its way', () => {
    expect(said(pod('unscheduled', { nodeComing: true }))).toBe('pending: One.; Two.; It gets 20m longer to start.');
  });

  const gated = { cause: 'behind a scheduling gate', message: 'It has waited for over 3d. One. Two.' };
  const stuck = { cause: 'stuck Terminating', message: 'One. Two.' };

  test.each([
    ['gated', 3 * DAY + 1, {}, gated],
    ['terminating', 5 * MINUTE, {}, stuck],
    ['terminating', MINUTE, { pendingAfter: MINUTE }, stuck],
  ])('that is %s is noticed after %d ms, and no sooner', (state, age, policy, notice) => {
    expect([age, age - 1].map((each) => pod(state, { since: ago(each) }, { policy }).notice)).toEqual([
      notice,
      undefined,
    ]);
  });
});

const ANSWERED = { state: 'answered', tasks: 0, queued: false };
const UNREAD = { state: 'unread', cause: 'API off', message: 'why' };

describe('a worker', () => {
  const IDLE = 'idle: it has no task, and the scheduler has no queued work';
  const process = (rest, n) => ({ address: `tcp://w:${n}`, tasks: 0, results: 0, silentFor: 0, refusals: 0, ...rest });
  function worker({ processes = [{}], scheduler, ...view } = {}, previous = undefined) {
    const subject = { role: 'worker', autoscaled: false, processes: processes.map(process), ...view };
    return look({ kind: 'worker', scheduler: { ...ANSWERED, ...scheduler }, subject }, { previous });
  }
  const absent = (kind) => ({ processes: [], absence: { kind, message: 'why' } });
  const surplus = { group: 'g', count: 1, removable: 1, chosen: true };

  test.each([
    [{}, IDLE],
    [{ processes: [{ tasks: 1 }, { tasks: 2 }] }, 'busy: it has 3 tasks'],
    [{ scheduler: { queued: true } }, 'busy: the scheduler has queued work, or asks for more workers'],
    [
      { processes: [{ results: 1, refusals: 1 }] },
      'busy: the scheduler refused to retire it: it holds an actor or the only copy of a result',
    ],
    [{ processes: [{ results: 2 }] }, `${IDLE}; it holds 2 results, which retiring moves`],
    [{ processes: [{ silentFor: MINUTE }] }, IDLE],
    [
      { processes: [{}, { silentFor: MINUTE + 1 }] },
      'unknown (worker is silent): the scheduler has not heard from it for 1m',
    ],
    [{ scheduler: { state: 'deleted' } }, 'orphaned: its scheduler was deleted: no Deployment or pod of it is left'],
    [{ scheduler: UNREAD }, 'unknown (API off): why'],
    [absent('not-started'), 'unknown (worker has not joined): why'],
    [{ ...absent('not-started'), surplus }, 'pending: why'],
    [{ ...absent('not-joined'), surplus }, 'unknown (worker has not joined): why'],
    [absent('shared-address'), 'unknown (worker pods share an address): why'],
  ])('at first sight of %j', (view, words) => {
    expect(said(worker(view))).toBe(words);
  });

  test.each([
    [{ processes: [{ results: 1 }] }, 'busy: it has gained results since the last look'],
    [{ scheduler: { idleSince: 2 } }, 'busy: the cluster did work between the last two looks'],
    [{ replicas: 1 }, `${IDLE}; its group has just been scaled up`],
  ])('that was idle, and now shows %j', (view, words) => {
    expect(said(worker(view, worker({ scheduler: { idleSince: 1 } }).evidence))).toBe(words);
  });

  test('has one life, in whatever order its processes are listed', () => {
    const lifeOf = (...addresses) => worker({ processes: addresses.map((address) => ({ address })) }).evidence.life;
    expect([lifeOf('x', 'y'), lifeOf('y', 'x')]).toEqual(['x y', 'x y']);
  });

  const surplusFor = (age) => ({ marks: { surplusSince: ago(age) } });

  test('goes after a surplus of exactly pendingAfter, unless it works', () => {
    const due = worker({ surplus }, surplusFor(10 * MINUTE));
    expect([said(due), due.window]).toEqual([`${IDLE}; g has had more Deployments than replicas for 10m`, 10 * MINUTE]);
    const working = worker({ surplus, processes: [{ tasks: 1 }] }, surplusFor(HOUR));
    expect([said(working), working.window]).toEqual(['busy: it has 1 task', undefined]);
    expect(working.evidence).toMatchObject({ life: 'tcp://w:0', ...surplusFor(HOUR) });
  });

  test('that had not started at the last look starts its surplus now', () => {
    expect(worker({ surplus }, {}).evidence.marks.surplusSince).toBe(NOW);
  });

  test.each([
    ['an idle one keeps its window', {}, undefined],
    ['an autoscaled one is left to the operator', { autoscaled: true }, 36_500 * DAY],
    ['so is one that has not started', absent('not-started'), 36_500 * DAY],
  ])('until then, %s', (_name, view, window) => {
    expect(worker({ surplus, ...view }, surplusFor(10 * MINUTE - 1)).window).toBe(window);
  });
});

describe('a scheduler', () => {
  function scheduler(view, surpluses = [], previous = undefined) {
    const subject = { role: 'scheduler', workers: 3, endCommand: 'END', surpluses };
    return look({ kind: 'worker', scheduler: { ...ANSWERED, ...view }, subject }, { previous });
  }
  const unused = {
    cause: 'cluster has no work',
    message: 'The cluster has had no work for 3d, and its scheduler and 3 workers still bill. End it with: END',
  };
  const deleted = {
    cause: 'scheduler was deleted',
    message: 'The scheduler was deleted, and the operator will not replace it. End the cluster with: END',
  };

  test.each([
    [{ tasks: 2, queued: true }, 'busy: its workers have 2 tasks; it has queued work', undefined],
    [{}, 'busy: the cluster has just done work', undefined],
    [{ idleSince: ago(3 * DAY - 1) }, 'idle: the cluster has had no work for 2d23h', undefined],
    [{ idleSince: ago(3 * DAY) }, 'idle: the cluster has had no work for 3d', unused],
    [{ state: 'deleted' }, 'unknown (scheduler was deleted): no Deployment or pod of it is left', deleted],
    [UNREAD, 'unknown (API off): why', { cause: 'API off', message: 'why' }],
  ])('that shows %j', (view, words, notice) => {
    const assessment = scheduler(view);
    expect([said(assessment), assessment.notice]).toEqual([words, notice]);
  });

  test('names each group whose surplus stays', () => {
    const surpluses = [1, 3].map((removable) => ({ group: `g${removable}`, count: 3, removable }));
    expect(scheduler({}, surpluses, {}).notice).toBeUndefined();
    expect(scheduler({}, surpluses, { marks: { g1: ago(10 * MINUTE), g3: ago(30 * MINUTE) } }).notice).toEqual({
      cause: 'surplus workers remain',
      message: [
        'g1 has had 3 Deployments more than its replicas for 10m; 2 cannot go yet.',
        'g3 has had 3 Deployments more than its replicas for 30m; none has gone yet.',
        "Only workers with no work are removed. The operator's log says why it did not scale down.",
      ].join(' '),
    });
  });
});
