import { expect, test } from '@jest/globals';
import { assessWithContainers } from '../../shared/machines/containers.ts';
import { HOUR } from '../../shared/model/time.ts';
import { processOf } from '../rig/processes.ts';

const busyAbove = { cpuCores: 0.5, gpuPercent: 5, networkKBps: 100, diskKBps: 500 };
const assess = (observation) =>
  assessWithContainers(observation, {
    target: { kind: 'pod', settings: {} },
    policy: { sessionGrace: HOUR, background: [], busyAbove },
    now: HOUR,
  });

/** A pair of samples of a container whose cgroup is at rest. */
function container(processes = []) {
  const uptimeSeconds = 1000;
  const still = { bootId: 'boot', cpuSeconds: 1, networkBytes: { eth0: 0 }, diskBytes: {}, sessionIdleSeconds: [] };
  return {
    kind: 'machine',
    samples: [uptimeSeconds - 1, uptimeSeconds].map((each) => ({ ...still, uptimeSeconds: each })),
    gpu: { gpus: [] },
    running: { processes, uptimeSeconds, earlierUptimeSeconds: uptimeSeconds - 1, ports: [] },
  };
}

const docker = [
  processOf('dockerd', { pid: 7 }),
  processOf('containerd-shim-runc-v2 -namespace moby', { pid: 8 }),
  processOf('python train.py', { pid: 9, parent: 8 }),
];

test('a job in Docker is work', () => {
  expect(assess(container(docker.slice(0, 1))).verdict).toBe('idle');
  expect(assess(container(docker))).toMatchObject({ verdict: 'quiet', work: [{ program: 'train.py' }] });
});

test("a sidecar's work is the pod's, and a sidecar that is unread outweighs all but a busy container", () => {
  const pod = (containers) => assess({ ...container(), containers });
  const unread = { kind: 'machine', samples: [], failure: { kind: 'unseen', cause: 'no shell', message: 'no sh' } };
  const dind = container(docker);
  expect(pod({ empty: container() }).verdict).toBe('idle');
  expect(pod({ dind })).toMatchObject({ verdict: 'quiet', work: [{ program: 'train.py' }] });
  expect(pod({ dind, unread })).toMatchObject({ verdict: 'unknown', cause: 'other containers unread' });
  dind.samples[1].cpuSeconds += 2;
  expect(pod({ dind, unread }).verdict).toBe('busy');
});

test("a node's traffic does not make a pod on its network busy, nor leave it idle", () => {
  const observation = container();
  observation.samples[1].networkBytes = { eth0: 1e9 };
  expect(assess(observation).verdict).toBe('busy');
  expect(assess({ ...observation, networkIsShared: true })).toMatchObject({
    verdict: 'unknown',
    cause: 'network unread',
  });
  expect(assess({ ...container(), networkIsShared: true }).verdict).toBe('idle');
});
