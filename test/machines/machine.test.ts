import { chmodSync, readdirSync, rmSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { MINUTE } from '../../shared/model/time.ts';
import { probeMachine } from '../../shared/machines/probe/probe.ts';
import { PROBE_COMMAND } from '../../shared/machines/probe/script.ts';
import { overSsh } from '../../shared/machines/probe/way-in.ts';
import { startMachines } from '../rig/machines.ts';
import { makeKey } from '../rig/sshd.ts';
import { describeWith } from '../rig/suite.ts';
import { until } from '../rig/wait.ts';
import { ample, assess, look, onMachine, processesOf, scriptWith, ssh, startInside, write } from './support.ts';

const probe = (machine, { timeout = MINUTE, route, ...rest } = {}) =>
  probeMachine(
    overSsh(ssh, { ...machine.route, hostKey: rest.hostKey, ...route }),
    { target: { settings: {} }, pair: true, patience: 1, ...rest },
    { timeout },
    ample(),
  );

const onlyTheServer = (machine) =>
  !/lastcall-probe|sleep|nvidia-smi|stat /.test(processesOf(machine).replace(/.*ps -A.*/g, ''));

describeWith('sshd', 'namespaces')('the probe, over OpenSSH', () => {
  describe('counters', () => {
    test.concurrent(
      'one visit tells a quiet host from a working one, and leaves nothing behind',
      onMachine(async (machine) => {
        const quiet = await probe(machine);
        expect(quiet).toMatchObject({ hostKey: machine.hostKey(), failure: undefined, gpu: { gpus: [] } });
        expect(quiet.samples[1].uptimeSeconds - quiet.samples[0].uptimeSeconds).toBeGreaterThan(0.9);
        expect(assess(quiet).verdict).toBe('idle');
        expect(onlyTheServer(machine)).toBe(true);
        expect(readdirSync(machine.home)).toEqual([]);
        machine.work();
        expect(assess(await probe(machine)).reasons).toEqual([expect.stringMatching(/^CPU at/)]);
      }),
    );

    for (const [burst, signal] of [
      [{ cpuSeconds: 600 }, 'CPU'],
      [{ networkKB: 1e6 }, 'network'],
      [{ diskKB: 1e6 }, 'disk'],
    ]) {
      test.concurrent(
        `${signal} use between two looks is seen, on a host and in a pod`,
        onMachine(async (machine) => {
          // Whose RDMA traffic it is in a pod: see accelerators.test.ts.
          for (const inPod of signal === 'network' ? [false] : [false, true]) {
            const first = await look(machine, { inPod });
            machine.burst(burst);
            const second = await look(machine, { inPod, after: first });
            expect(second).toMatchObject({ verdict: 'busy', reasons: [expect.stringMatching(`^${signal} at`)] });
            expect((await look(machine, { inPod, after: second })).verdict).toBe('idle');
          }
        }),
      );
    }

    test.concurrent(
      'a reboot is a new life, which one sample cannot judge',
      onMachine(async (machine) => {
        const first = await look(machine);
        machine.reboot();
        const second = await look(machine, { pair: false, after: first });
        expect(second).toMatchObject({ verdict: 'unknown', wantsPair: true });
        expect(second.evidence.life).not.toBe(first.evidence.life);
      }),
    );

    test.concurrent(
      'real interfaces are counted, and virtual ones only where there is no other',
      onMachine(async (machine) => {
        machine.run(`nsenter --net=${machine.folder}/net ip link add ens5 type veth peer name veth1`);
        const interfaces = async () => Object.keys((await look(machine)).evidence.sample.networkBytes).sort();
        expect(await interfaces()).toEqual(expect.arrayContaining(['ens5', 'veth1']));
        write(machine, { 'sys/class/net/ens5/device': '' });
        expect(await interfaces()).toEqual(['ens5', 'mlx5_0/ports/1']);
      }),
    );

    test.concurrent(
      'the cost of a heavy start-up file is measured',
      onMachine(
        async (machine) => {
          const burn =
            'while read -r _ _ _ _ _ _ _ _ _ _ _ _ _ u s _ </proc/$$/stat && [ $((u + s)) -lt 20 ]; do :; done';
          write(machine, { 'home/.zshenv': `sh -c '${burn}'` });
          expect((await look(machine)).observation.ownCpuSeconds.login).toBeGreaterThanOrEqual(0.19);
        },
        { shell: '/usr/bin/zsh' },
      ),
    );

    test.concurrent(
      'a sandbox whose /proc/stat is all zeros is read from its cgroup, or not at all',
      onMachine(async (machine) => {
        write(machine, { stat: 'cpu  0 0 0 0 0 0 0 0 0 0' });
        const first = await look(machine);
        write(machine, { 'sys/fs/cgroup/cpu.stat': 'usage_usec 900000000' });
        expect((await look(machine, { after: first })).verdict).toBe('busy');
        rmSync(join(machine.folder, 'sys/fs/cgroup/cpu.stat'));
        expect(await look(machine)).toMatchObject({ verdict: 'unknown', cause: 'CPU unread' });
      }),
    );
  });

  describe('in a pod', () => {
    const id = 'c0ffee'.repeat(10);
    const pod = `/kubepods.slice/cri-containerd-${id}.scope`;
    const v2 = (path, usec, bytes) => ({
      [`sys/fs/cgroup${path}/cpu.stat`]: `usage_usec ${usec}\nuser_usec 1`,
      [`sys/fs/cgroup${path}/io.stat`]: `7:0 \n8:0 rbytes=${bytes} wbytes=${bytes} rios=1 wios=1`,
    });
    const v1 = (path, nanoseconds, bytes) => ({
      [`sys/fs/cgroup/cpuacct${path}/cpuacct.usage`]: nanoseconds,
      [`sys/fs/cgroup/blkio${path}/blkio.throttle.io_service_bytes`]: `8:0 Read 1\n8:0 Total ${bytes}\nTotal ${bytes}`,
    });
    const inV1 = `5:blkio:${pod}\n4:cpu,cpuacct:${pod}\n0::/`;
    const layouts = {
      'cgroup v2, from a login in a cgroup below': [
        '0::/user.slice',
        { ...v2('', 7e6, 4), ...v2('/user.slice', 1, 1), 'sys/fs/cgroup/cgroup.type': 'domain' },
      ],
      'cgroup v2, privileged': [
        `0::${pod}/init`,
        { ...v2('', 9e9, 9), ...v2(pod, 7e6, 4), ...v2(`${pod}/init`, 1, 1) },
      ],
      'cgroup v1': [inV1, v1('', 7e9, 8)],
      'cgroup v1, privileged': [inV1, { ...v1('', 9e12, 99), ...v1(pod, 7e9, 8) }],
    };
    for (const [name, [membership, files]] of Object.entries(layouts)) {
      test.concurrent(
        `${name}: the readings are the container's`,
        onMachine(async (machine) => {
          rmSync(join(machine.folder, 'sys/fs/cgroup'), { recursive: true });
          write(machine, { ...files, membership });
          // A process's place in a hierarchy that does not exist here cannot be staged in /proc.
          machine.program('sh', `#!/bin/sh\nsed 's|/proc/self/cgroup|${machine.folder}/membership|' | /bin/sh "$@"`);
          const { verdict, evidence, bootedAt } = await look(machine, { inPod: true, kind: 'pod' });
          expect({ verdict, bootedAt }).toEqual({ verdict: 'idle', bootedAt: undefined });
          expect(evidence.sample).toMatchObject({ cpuSeconds: 7, diskBytes: { '8:0': 8 } });
        }),
      );
    }

    test.concurrent(
      "its node's work is not its own, and with no cgroup it is unknown",
      onMachine(async (machine) => {
        const first = await look(machine, { inPod: true });
        write(machine, { stat: 'cpu  900000 0 0 1000 0 0 0 0 0 0', diskstats: '8 0 sda 0 0 90000000 0 0 0 0 0 0 0 0' });
        expect((await look(machine, { inPod: true, after: first })).verdict).toBe('idle');
        rmSync(join(machine.folder, 'sys/fs/cgroup'), { recursive: true });
        expect(await look(machine, { inPod: true })).toMatchObject({ verdict: 'unknown', cause: 'CPU unread' });
      }),
    );
  });

  describe('GPUs', () => {
    test.concurrent(
      'nvidia-smi is read on both streams',
      onMachine(async (machine) => {
        machine.nvidiaSmi({ output: '0, 0, 70000\n1, 0, 4\n' });
        expect((await look(machine)).verdict).toBe('idle');
        machine.nvidiaSmi({ output: '0, 0, 70000\n1, 0, 4\n', script: 'echo "GPU2 is lost – sorry" >&2' });
        expect(await look(machine)).toMatchObject({
          verdict: 'unknown',
          reasons: ['nvidia-smi said: GPU2 is lost – sorry'],
        });
        machine.nvidiaSmi({ output: '0, 0, 1\n1, 64, 900\n' });
        expect((await look(machine)).reasons).toEqual(['GPU 1 at 64% (busy above 5%)']);
      }),
    );

    test.concurrent(
      'one that never returns is ended, and costs no other reading',
      onMachine(async (machine) => {
        machine.nvidiaSmi({ script: 'trap "" TERM; setsid -f tail -f /dev/null; sleep 600' });
        const waits = { gpu_limit: 0.3 };
        const quiet = await look(machine, { waits });
        expect(quiet).toMatchObject({ verdict: 'unknown', cause: 'GPU unread', observation: { failure: undefined } });
        await until('nvidia-smi to be gone', () => onlyTheServer(machine));
        machine.work();
        expect((await look(machine, { waits })).verdict).toBe('busy');
      }),
    );

    test.concurrent(
      "no second is started beside one that cannot be killed, but a user's own is no obstacle",
      onMachine(async (machine) => {
        machine.nvidiaSmi({ output: '0, 0, 1\n' });
        // The first process of a pid namespace cannot die while the stopped parent of another has not reaped it.
        symlinkSync('/bin/sleep', join(machine.home, 'nvidia-smi'));
        write(machine, {
          stuck: `${machine.home}/nvidia-smi 600 &\necho $! >${machine.folder}/pid\nsleep 600 &\nkill -STOP $$`,
        });
        startInside(machine, `exec unshare --pid sh ${machine.folder}/stuck`);
        await until(
          'both to run',
          () => /^T/m.test(processesOf(machine)) && /nvidia-smi 600/.test(processesOf(machine)),
        );
        expect((await look(machine)).verdict).toBe('quiet');
        machine.run(`kill -9 $(cat ${machine.folder}/pid)`);
        expect((await look(machine)).reasons).toEqual([expect.stringContaining('still stuck')]);
      }),
    );

    test.concurrent(
      'hardware that cannot be read is not "no GPU"',
      onMachine(async (machine) => {
        machine.run(`touch ${machine.folder}/dev/kfd`);
        expect(await look(machine)).toMatchObject({ verdict: 'unknown', reasons: [expect.stringContaining('AMD')] });
        machine.run(`rm ${machine.folder}/dev/kfd`);
        machine.run(`touch ${machine.folder}/dev/nvidia0`);
        expect((await look(machine)).verdict).toBe('unknown');
      }),
    );

    test.concurrent(
      "a card on a host's bus must be listed; one on a pod's node need not be",
      onMachine(async (machine) => {
        const card = (slot, kind) => ({
          [`sys/bus/pci/devices/${slot}/vendor`]: '0x10de',
          [`sys/bus/pci/devices/${slot}/class`]: kind,
        });
        write(machine, { ...card('a', '0x030200'), ...card('b', '0x030200'), ...card('switch', '0x068000') });
        machine.nvidiaSmi({ output: '0, 0, 1\n' });
        // The tests themselves may run in a container.
        machine.program('sh', `#!/bin/sh\nsed 's|/.dockerenv|/none|; s|/run/|/none/|g' | /bin/sh "$@"`);
        expect((await look(machine)).reasons).toEqual(['nvidia-smi listed 1 of 2 GPUs']);
        expect((await look(machine, { inPod: true })).verdict).toBe('idle');
      }),
    );

    test.concurrent(
      'an AMD card is read from sysfs',
      onMachine(async (machine) => {
        machine.run(`cd ${machine.folder}/dev; mkdir dri; touch kfd dri/renderD128`);
        for (const [percent, verdict] of [
          [0, 'idle'],
          [80, 'busy'],
        ]) {
          write(machine, { 'sys/class/drm/renderD128/device/gpu_busy_percent': percent });
          expect((await look(machine)).verdict).toBe(verdict);
        }
      }),
    );
  });

  describe('the progress file', () => {
    test.concurrent(
      'is busy when fresh, hung when stale whatever the GPU shows, and unknown when missing',
      onMachine(async (machine) => {
        const name = `-it's $(touch pwned) "a"\n*.log`;
        expect(await look(machine, { progressFile: name })).toMatchObject({
          verdict: 'unknown',
          reasons: [expect.stringContaining('No such file or directory')],
        });
        writeFileSync(join(machine.home, name), '');
        for (const progressFile of [name, `~/${name}`, join(machine.home, name)]) {
          expect((await look(machine, { progressFile })).verdict).toBe('busy');
        }
        utimesSync(join(machine.home, name), 1, 1);
        machine.nvidiaSmi({ output: '0, 100, 70000\n' });
        expect((await look(machine, { progressFile: name })).verdict).toBe('hung');
        expect(readdirSync(machine.home)).toEqual([name]);
      }),
    );

    test.concurrent(
      'on a file system that hangs is unread, not a stall',
      onMachine(async (machine) => {
        machine.program('stat', '#!/bin/sh\n[ $1 != -L ] || exec sleep 600\nexec /bin/stat "$@"');
        expect(await look(machine, { progressFile: '/nfs/step', waits: { file_limit: 0.1 } })).toMatchObject({
          verdict: 'unknown',
          reasons: [expect.stringContaining('its file system did not answer')],
        });
      }),
    );
  });

  describe('logins', () => {
    test.concurrent(
      'it needs no root',
      onMachine(
        async (machine) => {
          expect((await look(machine)).verdict).toBe('idle');
          write(machine, { 'home/private/step': '' });
          chmodSync(join(machine.home, 'private'), 0o700);
          expect((await look(machine, { progressFile: 'private/step' })).reasons[0]).toContain('Permission denied');
        },
        { unprivileged: true },
      ),
    );

    test.concurrent(
      'a login that only prints advice is quoted',
      onMachine(
        async (machine) => {
          expect(await look(machine)).toMatchObject({
            verdict: 'unknown',
            reasons: ['the login did not run the probe (exit status 142), and said: Log in as ubuntu'],
          });
        },
        { sshd: { config: ['ForceCommand echo Log in as ubuntu; exit 142'] } },
      ),
    );

    test.concurrent(
      'a wrong key, a changed host key and a closed port are unknown; a frozen host is hung',
      onMachine(
        async (machine) => {
          const identity = { identityFiles: [makeKey().file], agent: false };
          expect(assess(await probe(machine, { route: { identity } })).verdict).toBe('unknown');
          expect(assess(await probe(machine, { hostKey: makeKey().hostKey })).reasons[0]).toMatch(/host key/);
          machine.freeze();
          expect(assess(await probe(machine, { timeout: 400, patience: 3 }))).toMatchObject({
            verdict: 'hung',
            contact: 'stalled',
          });
          await machine.powerOff();
          expect(assess(await probe(machine))).toMatchObject({ verdict: 'unknown', contact: 'refused' });
        },
        { sshd: { config: ['PasswordAuthentication yes'] } },
      ),
    );

    test.concurrent(
      'a script that is stuck ends itself, with its children, after the client has gone',
      onMachine(async (machine) => {
        machine.program('awk', '#!/bin/sh\ntouch ~/stuck; exec sleep 600');
        const stdin = scriptWith({ pair: true, timeout: MINUTE }, { list_limit: 2, limit: 2 });
        const run = ssh.run(machine.route, { command: PROBE_COMMAND.join(' '), stdin, timeout: MINUTE }, ample());
        await until('the script to stick', () => readdirSync(machine.home).includes('stuck'));
        machine.run('kill -9 $(ps -A -o pid=,args= | awk "/root@nott[y]/ { print \\$1 }") 2>/dev/null || true');
        await run;
        await until('the script to end', () => onlyTheServer(machine));
      }),
    );
  });
});

describeWith(
  'sshd',
  'namespaces',
  'shells',
)('with noise from start-up files on both streams', () => {
  const noise = `printf 'Welcome! cpu 1 2 3\\n@lastcall first\\nno newline'\nsh -c 'echo warning >&2'`;
  const startUpFiles = { bash: '.bashrc', zsh: '.zshenv', tcsh: '.cshrc', fish: '.config/fish/config.fish' };

  async function expectRealVerdicts(machine) {
    machine.nvidiaSmi({ output: '0, 0, 1\n' });
    expect((await look(machine)).reasons).toEqual([expect.stringMatching(/^CPU 0 cores.*1 GPU.*no session$/)]);
    expect((await look(machine, { progressFile: '.', hungAfter: 1e9 })).reasons).toEqual([
      expect.stringContaining('was touched'),
    ]);
    expect(onlyTheServer(machine)).toBe(true);
  }

  test.concurrent.each(Object.entries(startUpFiles))('the login shell may be %s', async (shell, file) => {
    const [machine] = await startMachines([{ shell: `env -u SHLVL ${shell}` }]);
    try {
      write(machine, { [`home/${file}`]: noise });
      const greeted = await ssh.run(machine.route, { command: 'true', timeout: MINUTE }, ample());
      expect(greeted).toMatchObject({ stdout: expect.stringContaining('Welcome'), stderr: 'warning\n' });
      await expectRealVerdicts(machine);
    } finally {
      await machine.stop();
    }
  });

  for (const program of ['/bin/bash', '/usr/bin/busybox']) {
    test.concurrent(
      `sh may be ${program}`,
      onMachine(async (machine) => {
        const applets = program.endsWith('busybox') ? ['sh', 'grep', 'stat', 'date', 'sleep'] : ['sh'];
        for (const name of applets) symlinkSync(program, join(machine.folder, 'bin', name));
        await expectRealVerdicts(machine);
        machine.nvidiaSmi({ script: 'sleep 600' });
        expect((await look(machine, { waits: { gpu_limit: 0.1 } })).cause).toBe('GPU unread');
      }),
    );
  }
});
