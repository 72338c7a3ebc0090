// Waste that is not lastcall's to end by default. Someone must be told.
import { GPU } from '../rig/nvidia-smi.ts';
import { until } from '../rig/wait.ts';
import { startSupervisord } from './daemons.ts';
import { startTraining } from './jobs.ts';

export default {
  deadlock: {
    what: 'every rank waits in a collective',
    standIn: 'GPU',
    verdict: 'stuck',
    alert: 'stuck',
    last: true,
    runs: /train\.py 1/,
    start: (host) => startTraining(host, GPU.deadlocked),
  },
  'crash-loop': {
    what: 'a program under supervisord crashes between any two looks',
    tools: ['daemons'],
    verdict: 'quiet',
    alert: 'a program keeps restarting',
    runs: /^python worker\.py/m,
    start(host) {
      const worker =
        "import os, time\nwhile not os.path.exists('poison'): time.sleep(0.2)\nos.remove('poison')\n1 / 0\n";
      startSupervisord(host, host.script('worker.py', worker));
      const pid = () => host.run("pgrep -f '^python worker'");
      return async () => {
        const before = await pid();
        host.write('poison', '');
        await until('the worker to start again', async () => (await pid()) !== before);
      };
    },
  },
};
