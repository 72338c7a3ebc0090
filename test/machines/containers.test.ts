import { expect, test } from '@jest/globals';
import { assessWithContainers } from '../../shared/machines/containers.ts';
import { HOUR } from '../../shared/model/time.ts';
import { processOf } from '../rig/processes.ts';

const busyAbove = { cpuCores: 0.5, gpuPercent: 5, networkKBps: 100, diskKBps: 500 };
const assess = (observation, after) =>
  assessWithContainers(observation, {
    target: { kind: 'pod', settings: {} },
    policy: { sessionGrace: HOUR, background: [], busyAbove },
    now: HOUR,
    previous: after && { ...after.evidence, at: 0 },
  });

/** A pair of samples that ends at this uptime, of a container whose cgroup is at rest. */
function container(processes = [], uptimeSeconds = 1000) {
  const still = { bootId: 'boot', cpuSeconds: 1, networkBytes: { eth0: 0 }, diskBytes: {}, sessionIdleSeconds: [] };
  return {
    kind: 'machine',
    samples: [uptimeSeconds - 1, uptimeSeconds].map((each) => ({ ...still, uptimeSeconds: each })),
    gpu: { gpus: [] },
    running: { processes, uptimeSeconds, earlierUptimeSeconds: uptimeSeconds - 1, ports: [] },
  };
}

/** Docker with one job, which has used these CPU seconds by the start and the end of the pair. */
const docker = (earlier, own) => [
  processOf('dockerd', { pid: 7 }),
  processOf('containerd-shim-runc-v2 -namespace moby', { pid: 8 }),
  processOf('python train.py', { pid: 9, parent: 8, cpu: { own, reaped: 0 }, earlierCpu: { own: earlier, reaped: 0 } }),
];

test("a job in Docker is work, and its CPU counts though the pod's cgroup does not show it", () => {
  expect(assess(container(docker(0, 0).slice(0, 1))).verdict).toBe('idle');
  expect(assess(container(docker(50, 52))).verdict).toBe('busy');

  const asleep = assess(container(docker(50, 50)));
  expect(asleep).toMatchObject({ verdict: 'quiet', work: [{ program: 'train.py' }] });
  expect(assess(container(docker(350, 350), 1300), asleep).verdict).toBe('busy');
  expect(assess(container(docker(51, 51), 1300), asleep).verdict).toBe('quiet');
});

test("a sidecar's work is the pod's, and a sidecar that is unread outweighs all but a busy container", () => {
  const pod = (containers) => assess({ ...container(), containers });
  const unread = { kind: 'machine', samples: [], failure: { kind: 'unseen', cause: 'no shell', message: 'no sh' } };
  const dind = container(docker(50, 50));
  expect(pod({ empty: container() }).verdict).toBe('idle');
  expect(pod({ dind })).toMatchObject({ verdict: 'quiet', work: [{ program: 'train.py' }] });
  expect(pod({ dind, unread })).toMatchObject({ verdict: 'unknown', cause: 'other containers unread' });
  expect(pod({ dind: container(docker(50, 52)), unread }).verdict).toBe('busy');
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
