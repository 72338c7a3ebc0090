// What one probe costs its target, with no GPU and apart from the login.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { probeScript } from '../../shared/machines/probe/script.ts';
import { scratchFolder } from '../rig/scratch.ts';
import { amount, atMost, note } from './figures.ts';

const RUNS = 50;
const MOST_CPU_MS = 20;
const A_HANDFUL = 8;

// In a pid namespace of its own, pids count the processes that were started.
const MEASURE = `
for ((n = 0; n < $3; n++)); do sleep 600 & done
until [ "$(grep -lx sleep /proc/[0-9]*/comm | wc -l)" -ge "$3" ]; do :; done
TIMEFORMAT='%3U %3S'
time for ((n = 0; n < ${RUNS}; n++)); do cat "$1" >/dev/null; done
before=$(echo $BASHPID)
time for ((n = 0; n < ${RUNS}; n++)); do cat "$1" | $2 -s lastcall-probe >/dev/null; done
echo $(($(echo $BASHPID) - before - 1 - ${RUNS}))
`;

/** `bystanders` are other processes on the target. The cost of the `cat` that stands in for sshd is taken off. */
function probeCost({ shell = 'dash', bystanders = 200, pair = true } = {}) {
  const script = probeScript({ pair, timeout: 10_000 }).replace(/^pause=\d.*/m, 'pause=0.01');
  const file = join(scratchFolder({ script }), 'script');
  const command = ['bash', '-c', `exec 2>&1${MEASURE}`, 'measure', file, shell, String(bystanders)];
  const output = execFileSync('unshare', ['--pid', '--fork', '--mount-proc', ...command], { encoding: 'utf8' });
  const [catUser, catSystem, user, system, processes] = output.trim().split(/\s+/).map(Number);
  const cpuMs = ((user + system - catUser - catSystem) * 1000) / RUNS;
  return { shell, bystanders, cpuMs: Number(cpuMs.toFixed(1)), processes: processes / RUNS };
}

export default async function probeCosts() {
  const { cpuMs, processes } = probeCost();
  atMost('CPU for two samples, under dash, beside 200 other processes', cpuMs, MOST_CPU_MS, { unit: 'ms' });
  atMost('processes started', processes, A_HANDFUL, { of: 'what counts here as a handful' });
  for (const shell of ['bash', 'busybox sh']) {
    atMost(`the same where sh is ${shell}`, probeCost({ shell }).cpuMs, MOST_CPU_MS, { unit: 'ms' });
  }
  note(`under dash, one sample, as most checks take: ${amount(probeCost({ pair: false }).cpuMs, 'ms')}`);
  note(`under dash, beside 2,000 other processes: ${amount(probeCost({ bystanders: 2000 }).cpuMs, 'ms')}`);
}
