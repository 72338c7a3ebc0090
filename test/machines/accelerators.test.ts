// The real probe on real hosts. nvidia-smi is a stand-in, and devices and sysfs are plain files.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { assessMachine } from '../../shared/machines/assess.ts';
import { HOUR, MINUTE } from '../../shared/model/time.ts';
import { GPU } from '../rig/nvidia-smi.ts';
import { describeWith } from '../rig/suite.ts';
import { until } from '../rig/wait.ts';
import { assess, look, NOW, onMachine, processesOf, startInside, write } from './support.ts';

const holders = '^sleep 7200';
const said = ({ verdict, reasons }) => `${verdict}: ${reasons.join('; ')}`;
const hostTest = (name, body) => test.concurrent(name, onMachine(body));

async function startJob(machine, device = '/dev/null') {
  startInside(machine, `exec sleep 7200 3<${device}`);
  await until('the job to run', () => /^S\S* +sleep 7200/m.test(processesOf(machine)));
}

describeWith('sshd', 'namespaces')('accelerators', () => {
  hostTest('video is work, also under an old driver; waking up is not, unless there is a process', async (machine) => {
    for (const oldDriver of [false, true]) {
      machine.gpus([{}, GPU.encoding], { oldDriver });
      expect(said(await look(machine))).toMatch(/^busy: the video engine of GPU 1 at 80%/);
    }
    machine.gpus([GPU.waking], { holders });
    expect(said(await look(machine))).toMatch(/^idle: .*waking up/);
    await startJob(machine);
    expect(said(await look(machine))).toMatch(/^busy: GPU 0 at 97%/);
    machine.gpus([GPU.waking, GPU.loaded], { holders });
    expect(said(await look(machine))).toMatch(/^quiet: .*a GPU is held by sleep \(root\)/);
  });

  hostTest('a failing nvidia-smi is no GPU only with no sign of one', async (machine) => {
    machine.nvidiaSmi({ output: 'NVIDIA-SMI has failed', exitStatus: 9 });
    expect((await look(machine)).verdict).toBe('idle');
    write(machine, { 'sys/bus/pci/devices/a/vendor': '0x10de', 'sys/bus/pci/devices/a/class': '0x030200' });
    expect((await look(machine)).verdict).toBe('unknown');
  });

  for (const device of ['nvidia0', 'neuron0', 'accel/accel0', 'vfio/3']) {
    hostTest(`${device} tells no utilisation, and is judged by who holds it`, async (machine) => {
      const group = (number, id) => ({
        [`dev/vfio/${number}`]: '',
        [`sys/kernel/iommu_groups/${number}/devices/a/vendor`]: '0x1ae0',
        [`sys/kernel/iommu_groups/${number}/devices/a/device`]: id,
      });
      write(machine, { [`dev/${device}`]: '', ...group(1, '0x0042'), ...(device === 'vfio/3' && group(3, '0x0063')) });
      if (device === 'nvidia0') machine.gpus([GPU.mig]);
      const name = device === 'nvidia0' ? 'GPU 0' : `/dev/${device}`;
      const free = await look(machine);
      expect(said(free)).toMatch(new RegExp(`^idle: .*no job holds ${name}`));
      const gpu = { ...free.observation.gpu, holdersUnread: true };
      expect(assess({ ...free.observation, gpu })).toMatchObject({ verdict: 'unknown', cause: 'GPU unread' });
      await startJob(machine, `${machine.folder}/dev/${device}`);
      expect(said(await look(machine))).toMatch(new RegExp(`^quiet: .*${name} is held by sleep`));
    });
  }

  hostTest('a Radeon that gives no load is at rest only while it is suspended', async (machine) => {
    const card = 'sys/class/drm/renderD128/device';
    write(machine, { 'dev/dri/renderD128': '', [`${card}/gpu_busy_percent`]: '' });
    expect((await look(machine)).verdict).toBe('unknown');
    write(machine, { [`${card}/power/runtime_status`]: 'suspended' });
    expect((await look(machine)).verdict).toBe('idle');
  });

  hostTest("EFA counts beside an odd port, and in a pod only if it is the pod's own", async (machine) => {
    const efa = (bytes) => ({
      'sys/class/infiniband/efa_0/ports/1/hw_counters/rx_bytes': bytes,
      'sys/class/infiniband/efa_0/ports/1/hw_counters/tx_bytes': 0,
    });
    write(machine, {
      'sys/class/infiniband/mlx5_0/ports/1/counters/port_rcv_data': 'N/A (no PMA)',
      'dev/infiniband/uverbs0': '',
    });
    async function afterTraffic(inPod) {
      write(machine, efa(0));
      const after = await look(machine, { inPod });
      write(machine, efa(1e12));
      return said(await look(machine, { inPod, after }));
    }
    expect(await afterTraffic(false)).toMatch(/^busy: network/);
    expect(await afterTraffic(true)).toMatch(/^idle/);
    await startJob(machine, `${machine.folder}/dev/infiniband/uverbs0`);
    expect(await afterTraffic(true)).toMatch(/^busy: network/);
  });

  hostTest('CPU time that was stolen or throttled counts, but only for what used some', async (machine) => {
    write(machine, { stat: 'cpu  100 0 0 1000 0 0 0 700 0 0' });
    write(machine, { 'sys/fs/cgroup/cpu.stat': 'usage_usec 1000000\nthrottled_usec 7000000' });
    for (const inPod of [false, true]) {
      const { observation } = await look(machine, { inPod });
      const [first] = observation.samples;
      expect(first.deniedCpuSeconds).toBe(7);
      const after = (used, denied) => {
        const second = { ...first, uptimeSeconds: first.uptimeSeconds + 100, sessionIdleSeconds: [] };
        return assess({
          ...observation,
          samples: [first, { ...second, cpuSeconds: 1 + used, deniedCpuSeconds: 7 + denied }],
        });
      };
      expect(said(after(25, 75))).toMatch(/^busy: CPU .*stolen or throttled/);
      expect([after(25, 0).verdict, after(0.5, 900).verdict]).toEqual(['idle', 'idle']);
    }
  });

  hostTest("Docker's containers count for a privileged pod in which it runs", async (machine) => {
    const pod = `/kubepods.slice/cri-containerd-${'c0ffee'.repeat(10)}.scope`;
    rmSync(join(machine.folder, 'sys/fs/cgroup/cgroup.type'));
    write(machine, {
      membership: `0::${pod}`,
      [`sys/fs/cgroup${pod}/cpu.stat`]: 'usage_usec 7000000',
      'sys/fs/cgroup/docker/cpu.stat': 'usage_usec 30000000',
      'sys/fs/cgroup/libpod_parent/cpu.stat': 'usage_usec 100000000',
    });
    machine.program('sh', `#!/bin/sh\nsed 's|/proc/self/cgroup|${machine.folder}/membership|' | /bin/sh "$@"`);
    const cpuSeconds = async () => (await look(machine, { inPod: true })).evidence.sample.cpuSeconds;
    expect(await cpuSeconds()).toBe(7);
    startInside(machine, `ln -s /bin/sleep ${machine.home}/dockerd; exec ${machine.home}/dockerd 600`);
    await until('dockerd to run', () => /^S\S* +\S+dockerd 600/m.test(processesOf(machine)));
    expect(await cpuSeconds()).toBe(37);
    startInside(machine, `ln -s /bin/sleep ${machine.home}/conmon; exec ${machine.home}/conmon 600`);
    await until('conmon to run', () => /^S\S* +\S+conmon 600/m.test(processesOf(machine)));
    expect(await cpuSeconds()).toBe(137);
  });

  hostTest(
    'a job is stuck only once every sign of progress has been read, and flat for stuckAfter',
    async (machine) => {
      await startJob(machine);
      machine.gpus([GPU.deadlocked, GPU.loaded], { holders });
      const { observation } = await look(machine);
      const [pid] = observation.gpu.holders;
      const policy = {
        ...{ stuckAfter: HOUR, hungAfter: HOUR, sessionGrace: HOUR, background: [] },
        busyAbove: { cpuCores: 0.5, gpuPercent: 5, networkKBps: 100, diskKBps: 500 },
      };

      /** Four looks, half an hour apart, while the job spins a core. `change` alters each. */
      function watch(change = () => {}) {
        let previous;
        return [0, 1, 2, 3].map((step) => {
          const seen = structuredClone(observation);
          const job = seen.running.processes.find((process) => process.pid === pid);
          for (const clock of [...seen.samples, seen.running]) clock.uptimeSeconds += step * 1800;
          for (const sample of seen.samples) sample.cpuSeconds += step * 1800;
          job.cpu.own += step * 1800;
          const now = NOW + step * 30 * MINUTE;
          const context = { target: { kind: 'host', settings: {} }, policy, now, previous };
          change({ ...seen, card: seen.gpu.gpus[0], last: seen.samples[1], job, context }, step);
          const assessment = assessMachine(seen, context);
          previous = { ...assessment.evidence, at: now };
          return assessment;
        });
      }

      const looks = watch();
      expect(looks.map(({ verdict }) => verdict)).toEqual(['busy', 'busy', 'stuck', 'stuck']);
      expect(looks[3].since).toBe(NOW);
      expect(said(looks[3])).toMatch(/1 GPU at 100%.* for 1h ?30m; power steady at 125 of 700 W.*sleep read and wrote/);

      const signs = {
        'memory traffic': ({ card }) => (card.memoryPercent = 1),
        'compute-bound power': ({ card }) => (card.watts = 600),
        'changing power': ({ card }, step) => (card.watts += (step % 2) * 60),
        'changing memory': ({ card }, step) => (card.memoryMiB += step),
        'a light load': ({ card }) => (card.percent = 60),
        'a log line': ({ gpu }, step) => (gpu.io[pid].written += step),
        'a rank that computes': ({ job }, step) => (job.cpu.own += step * 9000),
        'another job': ({ running, job }, step) =>
          running.processes.push({ ...job, pid: 99_999, cpu: { own: step * 1800, reaped: 0 } }),
        network: ({ last }) => Object.keys(last.networkBytes).forEach((name) => (last.networkBytes[name] += 1e9)),
        disk: ({ last }) => (last.diskBytes.sda += 1e9),
        typing: ({ last }) => (last.inputAgeSeconds = 0),
        'a fresh progress file': ({ last }) => (last.progressFile = { ageSeconds: 1 }),
        'a gap': ({ context }, step) => (context.afterGap = step === 2),
        'unread power': ({ card }) => delete card.watts,
        'unread memory traffic': ({ card }) => delete card.memoryPercent,
        'unread bytes': ({ gpu }) => delete gpu.io[pid],
        'unread holders': ({ gpu }) => (gpu.holders = []),
        'unread disks': ({ last }) => delete last.diskBytes,
      };
      const fooled = Object.keys(signs).filter((sign) => watch(signs[sign]).some(({ verdict }) => verdict !== 'busy'));
      expect(fooled).toEqual([]);
    },
  );

  hostTest(
    'a cloud that bills after a poweroff objects to any stopCommand that would not end the bill',
    async (machine) => {
      const objections = ({ observation }, stop) => assess({ ...observation, stop }).objections.map(({ code }) => code);
      const poweroff = { command: 'sudo poweroff' };
      expect(objections(await look(machine), poweroff)).toEqual([]);
      write(machine, { 'etc/systemd/system/lambda-jupyter.service': '' });
      expect(objections(await look(machine), poweroff)).toEqual(['bills-when-off']);
      write(machine, { 'sys/class/dmi/id/chassis_asset_tag': '7783-7084-3265-9085-8269-3286-77' });
      const azure = await look(machine);
      for (const command of ['sudo poweroff', 'az vm stop --ids "$ID"', '~/end.sh']) {
        expect(objections(azure, { command })).toEqual(['bills-when-off']);
      }
      for (const stop of [
        { command: 'az vm deallocate --ids "$ID"' },
        { command: '~/end.sh', endsBill: true },
        undefined,
      ]) {
        expect(objections(azure, stop)).toEqual([]);
      }
    },
  );
});
