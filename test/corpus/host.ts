// A test host whose CPU, disk and network counters follow what its own processes really do, and what workloads are made from.
import { execFileSync, spawn } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { shellWord } from '../../shared/model/text.ts';
import { applicationOn, python } from '../rig/applications/host.ts';
import { startMachines } from '../rig/machines.ts';
import { scratchFolder } from '../rig/scratch.ts';
import { toolHome } from '../rig/tools.js';

/** Only logins see the meter, since it can serve one reader at a time. */
const METERED_SHELL = `unshare --mount sh -c 'mount -n --bind "$LASTCALL_ROOT/meter" /proc/stat && exec /bin/sh "$@"' sh`;

/** Each host's own power button. */
export const STOP_COMMAND = 'echo 1<>"${LASTCALL_ROOT:?}/power-button"';

/** The two ends of a cable that joins a host's network namespace to one other. */
export const [FAR, NEAR] = ['198.51.100.1', '198.51.100.2'];

const program = (name) => fileURLToPath(new URL(`programs/${name}`, import.meta.url));

let standInFile;
function builtStandIn() {
  if (!standInFile)
    execFileSync('g++', ['-o', (standInFile = join(scratchFolder(), 'stand-in')), program('stand-in.cpp')]);
  return standInFile;
}

export async function startHosts(count) {
  const machines = await startMachines(Array.from({ length: count }, () => ({ shell: METERED_SHELL })));
  return machines.map(furnish);
}

function furnish(machine) {
  const { folder } = machine;
  const daemons = toolHome('daemons');
  const PATH = `${folder}/bin:${dirname(python)}:/usr/bin:/usr/sbin:/bin:${daemons}/usr/bin:${daemons}/usr/sbin`;
  const desk = applicationOn(machine, 'desk', { env: { PATH, SHELL: '/bin/bash', TERM: 'xterm' } });
  const root = `/proc/${machine.pids()[1]}/root`;
  const outsiders = [];
  const outside = (...command) =>
    outsiders.push(spawn('setpriv', ['--pdeathsig', 'KILL', ...command], { stdio: 'ignore', cwd: desk.folder }));
  const hardware = (file, text = '') => {
    mkdirSync(dirname(join(folder, file)), { recursive: true });
    writeFileSync(join(folder, file), text);
    return join(folder, file);
  };

  // Programs such as htop need more than the first line.
  hardware('stat', readFileSync('/proc/stat'));
  execFileSync('mkfifo', [join(folder, 'meter')]);
  outside('nice', '-n', '-15', 'perl', program('meter.pl'), `${root}/proc`, folder);
  // A host's clock cannot be stepped, so its `date` runs ahead: whatever was typed was typed before `sessionGrace`.
  machine.program('date', `#!/bin/sh\nexec /bin/date -d '+5 hours' "$@"\n`);
  desk.write('log', '');
  let windows = 0;
  let standIns = 0;

  const host = {
    ...desk,
    machine,
    daemons,
    hardware,
    /** What is typed from now on is recent. */
    attend: () => machine.program('date', '#!/bin/sh\nexec /bin/date "$@"\n'),

    /** Writes a Python script, and gives the command that runs it. */
    script: (name, code) => (desk.write(name, code), `python ${name}`),

    /** The command for a stand-in that has this command line. */
    standIn(line, { child = '', cores = 0 } = {}) {
      const file = desk.path(`stand-ins/${standIns++}/${basename(line.split(' ')[0])}`);
      mkdirSync(dirname(file), { recursive: true });
      symlinkSync(builtStandIn(), file);
      return `env CHILD=${shellWord(child)} CORES=${cores} bash -c 'exec -a "$0" ${file} "$@"' ${line}`;
    },

    /** A new tmux window with bash in it, into which this line is typed. Gives a function that presses more keys. */
    async type(line = '') {
      const tmux = (words) => desk.run(`tmux -S tmux.socket -f /dev/null ${words}`);
      const name = `window${windows++}`;
      await tmux(`new-session -d -s ${name} bash --norc`);
      const press = (...keys) => tmux(`send-keys -t ${name} ${keys.map(shellWord).join(' ')}`);
      await press(line, 'Enter');
      return press;
    },

    /** Runs Python on another machine, at `FAR`. A host can have one. */
    farAway(code) {
      const near = `ip link add name eth0 type veth peer name far netns $$; ip address add ${NEAR}/24 dev eth0; ip link set eth0 up`;
      const far = `ip address add ${FAR}/24 dev far; ip link set far up; exec ${python} ${desk.write('far.py', code)}`;
      outside('unshare', '--net', 'sh', '-ec', `nsenter --net=${root}${folder}/net sh -ec "${near}"; ${far}`);
    },

    /** Fits one GPU, as `machine.gpus` takes it. `holders` is a pattern for the command lines of those that hold it. */
    gpu(readings = {}, holders) {
      hardware('sys/bus/pci/devices/0000:53:00.0/vendor', '0x10de\n');
      hardware('sys/bus/pci/devices/0000:53:00.0/class', '0x030200\n');
      machine.gpus([readings], { holders });
    },

    stop() {
      for (const outsider of outsiders) outsider.kill('SIGKILL');
      return machine.stop();
    },
  };
  return host;
}
