// Test hosts behind real OpenSSH that are quiet however loaded this machine is. Each has its own mount and pid namespace,
// terminals, /sys and counter files, and its logins run in an empty network namespace. Needs `describeWith('sshd', 'namespaces')`.
// Mounting over /dev can take this machine down, so a host's device files are plain files in its folder's `dev`.
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { chmodSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { shellWord } from '../../shared/model/text.ts';
import { nvidiaSmiScript } from './nvidia-smi.ts';
import { scratchFolder } from './scratch.ts';
import { makeKey, startFleet, startSshd } from './sshd.ts';

const RDMA = 'sys/class/infiniband/mlx5_0/ports/1/counters';
const NOBODY = 65534;

// Ending sshd ends the namespace's first process, and so everything in it. That process has no other child, which would be work.
const BOOT = `set -e
cd "\${0%/*}"
mount -n -t devpts -o newinstance,ptmxmode=666 pts /dev/pts
unshare --net=net true
mount -n -a -T fstab
"$@" &
sshd=$!
trap 'kill -0 $sshd || exit' CHLD
exec 3<>power-button
until read -r _ <&3; do :; done
/bin/sleep 0.3
kill $sshd
`;

// While it works, a host's counters move at each login and in each pause, so no timer has to keep up.
const WORK = `
add_cpu() {
  read -r _ ticks _ <"$machine/stat"
  ticks=$((ticks + $1))
  echo "cpu  $ticks 0 0 1000 0 0 0 0 0 0" 1<>"$machine/stat"
  echo "usage_usec $((ticks * 10000))" 1<>"$machine/sys/fs/cgroup/cpu.stat"
}
`;

const login = (folder, { shell, unprivileged }) => `#!/bin/sh
machine=${shellWord(folder)}${WORK}
if { read -r since <"$machine/working"; } 2>/dev/null; then
  read -r now _ </proc/uptime
  add_cpu $(((\${now%.*} - \${since:-\${now%.*}} + 1) * 400))
  echo "\${now%.*}" 1<>"$machine/working"
fi
PATH=$machine/bin:$PATH
export LASTCALL_ROOT="$machine"
exec nsenter --net="$machine/net" ${unprivileged ? `-S ${NOBODY} -G ${NOBODY}` : ''} ${shell} "$@"
`;

const sleepAtWork = (folder) => `#!/bin/sh
machine=${shellWord(folder)}${WORK}
case $1 in 1 | 0.*) add_cpu 400 ;; esac
exec /bin/sleep "$@"
`;

const uptime = () => Math.floor(parseFloat(readFileSync('/proc/uptime', 'utf8')));

/** The files that a host sees in place of this machine's. */
function hardware({ shell = '/bin/sh', unprivileged = false }) {
  const folder = scratchFolder({
    boot: BOOT,
    net: '',
    stat: 'cpu  100 0 0 1000 0 0 0 0 0 0\n',
    diskstats: '8 0 sda 0 0 0 0 0 0 0 0 0 0 0\n',
    'boot-id': `${randomUUID()}\n`,
    'sys/block/sda/device': '',
    [`${RDMA}/port_rcv_data`]: '0\n',
    [`${RDMA}/port_xmit_data`]: '0\n',
    'sys/fs/cgroup/cgroup.type': 'domain\n',
    'sys/fs/cgroup/cpu.stat': 'usage_usec 1000000\n',
    'sys/fs/cgroup/io.stat': '8:0 rbytes=0 wbytes=0 rios=0 wios=0\n',
  });
  const path = (name) => join(folder, name);
  for (const name of ['bin', 'dev', 'home', 'tmp']) mkdirSync(path(name));
  const root = `root:x:0:0::${path('home')}:${path('login')}`;
  writeFileSync(path('passwd'), readFileSync('/etc/passwd', 'utf8').replace(/^root:.*/m, root));
  writeFileSync(path('login'), login(folder, { shell, unprivileged }), { mode: 0o755 });
  const mounts = {
    stat: '/proc/stat',
    diskstats: '/proc/diskstats',
    'boot-id': '/proc/sys/kernel/random/boot_id',
    passwd: '/etc/passwd',
    sys: '/sys',
  };
  const fstab = Object.entries(mounts).map(([name, place]) => `${path(name)} ${place} none rbind\n`);
  writeFileSync(path('fstab'), fstab.join(''));
  execFileSync('mkfifo', [path('power-button')]);
  if (unprivileged) execFileSync('chmod', ['-R', 'a+rX', folder]);
  const wrapper = ['unshare', '--mount', '--pid', '--fork', '--kill-child', '--mount-proc', 'sh', path('boot')];
  return { folder, path, sshdOptions: { wrapper, env: { HOME: path('home') } } };
}

async function startMachine({ host = '127.0.0.1', port, working = false, sshd: extra, ...spec }, key) {
  const { folder, path, sshdOptions } = hardware(spec);
  let hostKeys = [makeKey()];
  const boot = () => startSshd({ ...sshdOptions, ...extra, listen: [{ host, port }], key, hostKeys });
  let sshd = await boot();
  port = sshd.port;

  function firstProcess() {
    if (!sshd.running()) throw new Error('the host is off');
    return readFileSync(`/proc/${sshd.pid}/task/${sshd.pid}/children`, 'utf8').trim();
  }

  // In place and never shorter, so that a probe cannot meet an empty file.
  const overwrite = (name, text) => writeFileSync(path(name), text, { flag: 'r+' });
  const add = (name, number, amount) =>
    overwrite(
      name,
      readFileSync(path(name), 'utf8').replace(number, (value) => String(Number(value) + Math.round(amount))),
    );

  const machine = {
    host,
    port,
    user: sshd.user,
    /** As a host list writes it. */
    address: `${sshd.user}@${host.includes(':') ? `[${host}]` : host}:${port}`,
    identityFile: key.file,
    identity: sshd.identity,
    route: sshd.route,
    key,
    folder,
    home: path('home'),
    /** Ends this host's own sshd, and nothing else wherever it is run. */
    stopCommand: `echo 1<>${shellWord(path('power-button'))}`,
    hostKey: () => hostKeys[0].hostKey,
    hostKeys: () => hostKeys,
    log: () => sshd.log(),
    pids: () => sshd.pids(),
    isOn: () => sshd.running(),

    /** About four cores, as a host and as a pod. */
    work(on = true) {
      if (on) {
        writeFileSync(path('working'), `${uptime()}\n`);
        machine.program('sleep', sleepAtWork(folder));
      } else {
        for (const name of ['working', 'bin/sleep']) rmSync(path(name), { force: true });
      }
    },
    /** Work that is over by the time of the next look. */
    burst({ cpuSeconds = 0, networkKB = 0, diskKB = 0 } = { cpuSeconds: 600 }) {
      add('stat', /\d+/, cpuSeconds * 100);
      add('sys/fs/cgroup/cpu.stat', /\d+/, cpuSeconds * 1e6);
      add(`${RDMA}/port_rcv_data`, /\d+/, (networkKB * 1000) / 4);
      add('diskstats', /(?<=sda 0 0 )\d+/, (diskKB * 1000) / 512);
      add('sys/fs/cgroup/io.stat', /(?<=rbytes=)\d+/, diskKB * 1000);
    },
    /** Puts a program first on the logins' PATH. */
    program(name, text) {
      writeFileSync(path(`bin/${name}`), text);
      chmodSync(path(`bin/${name}`), 0o755);
    },
    /** `output` goes to standard output; `script` is shell that runs first. */
    nvidiaSmi({ output = '', exitStatus = 0, script = '' }) {
      machine.program('nvidia-smi', `#!/bin/sh\n${script}\nprintf %s ${shellWord(output)}\nexit ${exitStatus}\n`);
    },
    /** A stand-in `nvidia-smi` that answers what it is asked. See nvidia-smi.ts. */
    gpus: (gpus, options) => machine.program('nvidia-smi', nvidiaSmiScript(gpus, options)),
    /** A command line that runs a script as root among the host's processes and mounts, with no login. */
    inside: (script) => ['nsenter', '--target', firstProcess(), '--mount', '--pid', 'sh', '-c', script],
    run(script) {
      const [program, ...args] = machine.inside(script);
      return execFileSync(program, args, { encoding: 'utf8' });
    },

    /** A new boot id, with no downtime. */
    reboot: () => overwrite('boot-id', `${randomUUID()}\n`),
    /** Its port then refuses. */
    powerOff: () => sshd.stop(),
    async powerOn() {
      await sshd.stop();
      machine.reboot();
      sshd = await boot();
    },
    /** It accepts connections and says nothing. */
    freeze: () => sshd.signal('SIGSTOP'),
    thaw: () => sshd.signal('SIGCONT'),
    async changeHostKey() {
      await sshd.stop();
      hostKeys = [makeKey()];
      sshd = await boot();
    },
    stop: () => sshd.stop(),
  };
  if (working) machine.work(true);
  return machine;
}

/**
 * An array of hosts, in the order of `specs`, that also has `identityFile`, `key` and `stop()`. `specs` is a count, or
 * a list of `{ host, port, working, shell, unprivileged, sshd }`, all optional; `sshd` holds options of `startSshd`.
 */
export async function startMachines(specs, { key = makeKey() } = {}) {
  const list = typeof specs === 'number' ? Array.from({ length: specs }, () => ({})) : specs;
  const started = await Promise.allSettled(list.map((spec) => startMachine(spec, key)));
  const machines = started.flatMap(({ value }) => value ?? []);
  const stop = () => Promise.all(machines.map((machine) => machine.stop()));
  const failed = started.find(({ status }) => status === 'rejected');
  if (failed) {
    await stop();
    throw failed.reason;
  }
  return Object.assign(machines, { key, identityFile: key.file, stop });
}

// One sshd answers for a whole fleet, so each login gets a process table of its own, as a host would have.
const ALONE = `exec unshare --pid --fork --mount-proc sh -c '
mount -n --bind "$0/stat" /proc/stat
mount -n --bind "$0/diskstats" /proc/diskstats
mount -n --bind "$0/boot-id" /proc/sys/kernel/random/boot_id
exec sh "$@"' "$LASTCALL_ROOT" "$@"
`;

/** Hundreds of hosts that are only ever quiet. Takes and gives what `startFleet` does, with `identityFile`. */
export async function startQuietFleet(options) {
  const { path, sshdOptions } = hardware({ shell: '/bin/sh "$machine/alone"' });
  writeFileSync(path('alone'), ALONE);
  const fleet = await startFleet({ ...sshdOptions, ...options });
  return { ...fleet, identityFile: fleet.key.file };
}
