import { describe, expect, test } from '@jest/globals';
import { Placement } from '../../../shared/providers/dask/inventory.ts';
import { needsOf } from '../../../shared/providers/dask/pages.ts';
import { objections, planWave, WAVE_SIZE } from '../../../shared/providers/dask/plan.ts';
import { workerSettings } from '../../../shared/providers/dask/targets.ts';

const NOW = Date.parse('2026-01-01T12:00:00Z');

const podAt = (podIP, status) => ({
  metadata: { labels: {}, annotations: {} },
  status: { phase: 'Running', podIP, podIPs: [], ...status },
});

function clusterOf(count, { replicas = count, createdAt = 0 } = {}) {
  const workers = Array.from({ length: count }, (_, n) => ({
    metadata: { uid: `${n}`, creationTimestamp: createdAt, labels: {}, annotations: {} },
    kind: 'deployment',
    groupName: 'g',
    pods: [podAt(`10.0.0.${n}`)],
  }));
  const cluster = {
    name: 'demo',
    groups: [{ metadata: { name: 'g', uid: 'g', labels: {}, annotations: {} }, spec: { worker: { replicas } } }],
    scheduler: { deployments: [{}], pods: [] },
    workers,
    workerPods: workers.flatMap(({ pods }) => pods),
  };
  const candidates = workers.map((worker) => ({
    id: worker.metadata.uid,
    worker,
    detail: { group: 'g', groupReplicas: replicas },
  }));
  const processes = workers.map((_, n) => ({ address: `tcp://10.0.0.${n}:1`, tasks: 0, results: 0, memoryLimit: 0 }));
  return { cluster, candidates, snapshot: { processes, queued: false, bytes: 0 } };
}

const going = ({ cluster, candidates, snapshot }, forced = false) =>
  planWave(cluster, candidates, snapshot, forced).going.map(({ id }) => id);

const objected = ({ cluster, candidates }, removed = []) => [
  ...objections(cluster, candidates, { removed, progress: { expected: {} }, now: NOW }).values(),
];

describe('placing workers in pods', () => {
  const placed = (pods, ...addresses) =>
    new Placement(
      { workerPods: pods },
      addresses.map((address) => ({ address })),
    )
      .processesIn([pods[0]])
      ?.map(({ address }) => address);

  test('goes by the whole address, under any scheme', () => {
    expect(placed([podAt('10.0.0.1')], 'tls://10.0.0.1:5', 'tcp://10.0.0.11:5', 'junk')).toEqual(['tls://10.0.0.1:5']);
  });

  test('compares IPv6 by value, on either address of a pod', () => {
    const pod = podAt('10.0.0.1', { podIPs: [{ ip: '10.0.0.1' }, { ip: 'fd00::7' }] });
    expect(placed([pod], 'tcp://[FD00:0::0007]:5')).toHaveLength(1);
  });

  test('gives up on a shared address, unless the other pod has finished', () => {
    expect(placed([podAt('10.0.0.1'), podAt('10.0.0.1')], 'tcp://10.0.0.1:5')).toBeUndefined();
    expect(placed([podAt('10.0.0.1'), podAt('10.0.0.1', { phase: 'Failed' })], 'tcp://10.0.0.1:5')).toHaveLength(1);
  });
});

describe('a wave', () => {
  test('is bounded, and takes the empty workers first', () => {
    const setup = clusterOf(WAVE_SIZE + 1);
    setup.snapshot.processes[0].results = 1;
    expect(going(setup)).toHaveLength(WAVE_SIZE);
    expect(going(setup)).not.toContain('0');
  });

  test('takes none while work is queued, unless it is forced', () => {
    const setup = clusterOf(2);
    setup.snapshot.queued = true;
    expect(going(setup)).toEqual([]);
    expect(going(setup, true)).toEqual(['0', '1']);
  });

  test('stops while the operator is still adding workers, but not for a group that has long been short', () => {
    expect(objected(clusterOf(1, { replicas: 5, createdAt: NOW - 1000 }))).toMatchObject([{ state: 'withdrawn' }]);
    expect(objected(clusterOf(1, { replicas: 5, createdAt: NOW - 600_000 }))).toEqual([]);
  });

  test('does not take its own deletions for that', () => {
    expect(objected(clusterOf(1, { replicas: 2, createdAt: NOW - 1000 }), [{ group: 'g' }])).toEqual([]);
  });

  test('stops once someone has scaled the group', () => {
    const setup = clusterOf(2);
    setup.cluster.groups[0].spec.worker.replicas = 1;
    expect(objected(setup)).toMatchObject(Array(2).fill({ message: 'someone has scaled g meanwhile' }));
  });

  test('takes no more than the surplus under an autoscaler', () => {
    const setup = clusterOf(3, { replicas: 2 });
    expect(objected(setup)).toEqual([]);
    setup.cluster.autoscaler = { metadata: { name: 'adapt' } };
    expect(objected(setup)).toMatchObject(Array(2).fill({ block: { code: 'controller' } }));
  });

  test('spares an orphan that has a scheduler again', () => {
    const setup = clusterOf(1);
    setup.candidates[0].detail.orphaned = true;
    expect(objected(setup)).toMatchObject([{ state: 'withdrawn' }]);
    setup.cluster.scheduler.deployments = [];
    expect(objected(setup)).toEqual([]);
  });
});

test("a worker's stale copy of an annotation does not undo its cluster's reprieve", () => {
  const { cluster } = clusterOf(1);
  const [worker] = cluster.workers;
  const annotate = (values) =>
    Object.fromEntries(Object.entries(values).map(([key, value]) => [`lastcall/${key}`, value]));
  cluster.object = {
    metadata: {
      labels: {},
      annotations: annotate({ protect: 'true', 'hold-until': '2026-01-01T12:00:00Z', owner: 'team' }),
    },
  };
  worker.metadata.annotations = annotate({ protect: 'false', 'hold-until': '2025-01-01T00:00:00Z', owner: 'gpu-team' });

  expect(workerSettings(cluster, worker)).toEqual({ protect: true, holdUntil: NOW, owner: 'gpu-team' });
});

test.each([
  ['a later deadline', '20260101T120000Z', NOW],
  ['a deadline that is off', 'off', undefined],
])("%s in a cluster's label outweighs the copy on its worker", (_, written, deadline) => {
  const { cluster } = clusterOf(1);
  const [worker] = cluster.workers;
  worker.metadata.annotations = { 'lastcall/deadline': '2025-01-01T00:00:00Z' };
  expect(workerSettings(cluster, worker).deadline).toBe(Date.parse('2025-01-01T00:00:00Z'));
  cluster.object = { metadata: { labels: { 'lastcall/deadline': written }, annotations: {} } };
  expect(workerSettings(cluster, worker).deadline).toBe(deadline);
});

describe('the workers that a working cluster keeps for their resources', () => {
  const kept = (supplies, { working, leaving = [] } = {}) => {
    const workers = Object.entries(supplies).map(([address, resources]) => ({
      address,
      tasks: address === working ? 1 : 0,
      resources: new Map(Object.entries(resources)),
    }));
    return [...needsOf(workers, leaving).keys()].sort();
  };

  test('are one of each kind that no larger one can stand in for', () => {
    expect(kept({ a: {}, b: { GPU: 1 }, c: { GPU: 2 }, d: { GPU: 2 }, e: { GPU: 1, DISK: 1 } })).toEqual(['c', 'e']);
  });

  test('are those that work anyway, and never one that is leaving', () => {
    const pair = { a: { GPU: 1 }, b: { GPU: 1 } };
    expect([kept(pair), kept(pair, { working: 'b' }), kept(pair, { leaving: ['a'] })]).toEqual([['a'], ['b'], ['b']]);
  });
});
