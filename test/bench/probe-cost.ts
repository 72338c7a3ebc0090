// What one probe costs its target, with no GPU and apart from the login.
import { execFileSync } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { inAnyLogin, probeScript, textOf } from '../../shared/machines/probe/script.ts';
import { scratchFolder } from '../rig/scratch.ts';
import { ensureTool } from '../rig/tools.js';
import { amount, atMost, median, note } from './figures.ts';

const SIZES = [
  { bystanders: 300, runs: 31, mostMs: 40 },
  { bystanders: 5000, runs: 5, mostMs: 400 },
];

const APPLETS = ['sh', 'grep', 'awk', 'tr', 'stat', 'sed', 'date', 'sleep', 'timeout', 'env', 'dd'];

// The sockets of an sshd that listens for IPv4 and IPv6, and one connection to it.
const SERVER = `
const net = require('net');
net.createServer().listen({ port: 22, host: '::', ipv6Only: true });
net.createServer(() => console.log(process.pid)).listen(22, '0.0.0.0', () => net.connect(22, '127.0.0.1'));
`;

// The bystanders are init's, since bash slows down with every child that it has. `time` counts the probe's children too.
// The systems take turns, so that a change in this machine's speed falls on all.
// The bystanders start and end twenty at a time, as thousands at once would stall the machine.
const MEASURE = `
script=$1 bystanders=$2 runs=$3
shift 3
ip link set lo up
read -r server < <(exec '${process.execPath}' $script.server.cjs)
batches=($server)
trap 'for pids in "\${batches[@]}"; do kill $pids; while [ -e /proc/\${pids##* } ]; do sleep 0.01; done; done' EXIT
for ((n = 0; n < bystanders; n += 20)); do
  batches+=("$(dash -c 'for n in $(seq $0 $(($0 + 19))); do sleep 3600.$n >/dev/null 2>&1 & printf " $!"; done' $n)")
done
TIMEFORMAT='%3U %3S'
for samples in 1 2; do
  text=$(<$script$samples)
  for ((n = 0; n < runs; n++)); do
    for tools; do
      echo -n "$samples $tools "
      { time PATH=$tools:/usr/bin sh -s lastcall-probe >&3; } <<<"$text" 3>$script.out 2>&1
      [ "$(grep -c '^p ' $script.out)" -ge $bystanders ] && grep -q '^port 22 ' $script.out || exit
    done
  done
done
`;

function toolsOf(programs) {
  const folder = scratchFolder({});
  for (const [name, program] of Object.entries(programs)) symlinkSync(program, join(folder, name));
  return folder;
}

export default async function probeCosts() {
  const timeout = 120_000;
  const scriptOf = (pair) =>
    inAnyLogin(textOf(probeScript({ pair, timeout })).replace(/^pause='?\d.*/m, 'pause=0.01'), timeout).stdin;
  // The probe reads its ancestors' command lines, so the measuring script is kept off them.
  const folder = scratchFolder({
    script1: scriptOf(false),
    script2: scriptOf(true),
    'script.server.cjs': SERVER,
    measure: MEASURE,
  });
  const script = join(folder, 'script');
  const gawk = join(ensureTool('gawk'), 'bin/gawk');
  const systems = {
    'dash and mawk': toolsOf({ sh: '/bin/dash', awk: '/usr/bin/mawk' }),
    'dash and gawk': toolsOf({ sh: '/bin/dash', awk: gawk }),
    'bash and gawk': toolsOf({ sh: '/bin/bash', awk: gawk }),
    'BusyBox alone': toolsOf(Object.fromEntries(APPLETS.map((name) => [name, '/usr/bin/busybox']))),
  };
  for (const { bystanders, runs, mostMs } of SIZES) {
    const command = ['bash', join(folder, 'measure'), script, bystanders, runs, ...Object.values(systems)];
    // A first process that waits for nothing in particular, so that the measuring shell has no children to keep.
    const init = ['sh', '-c', '"$@"; exit', 'init'];
    const output = execFileSync('unshare', ['--net', '--pid', '--fork', '--mount-proc', ...init, ...command], {
      encoding: 'utf8',
      // A login's, and not the hundred variables that npm adds.
      env: { PATH: '/usr/sbin:/usr/bin', LANG: 'C.UTF-8', HOME: folder },
    });
    const rows = output.split('\n').map((line) => line.split(' '));
    for (const [name, tools] of Object.entries(systems)) {
      const cost = (samples) =>
        median(
          rows.flatMap(([n, used, user, system]) => (+n === samples && used === tools ? (+user + +system) * 1000 : [])),
        );
      atMost(`CPU for one sample with ${name}, beside ${amount(bystanders, 'processes')}`, cost(1), mostMs, {
        unit: 'ms',
      });
      note(`a pair: ${amount(cost(2), 'ms')}`);
    }
  }
}
