// A real Slurm controller and compute node on one host. Needs the tool `slurm`.
import { hostname } from 'node:os';
import { shellWord } from '../../../shared/model/text.ts';
import { until } from '../wait.ts';
import { applicationOn } from './host.ts';

export async function startSlurm(machine) {
  const conf = `${machine.folder}/slurm/slurm.conf`;
  const app = applicationOn(machine, 'slurm', { env: { SLURM_CONF: conf } });
  const [node] = hostname().split('.');
  app.write(
    'slurm.conf',
    `ClusterName=test
SlurmctldHost=${node}(127.0.0.1)
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
MpiDefault=none
StateSaveLocation=${app.path('state')}
SlurmdSpoolDir=${app.path('spool')}
SlurmctldPidFile=${app.path('slurmctld.pid')}
SlurmdPidFile=${app.path('slurmd.pid')}
SlurmdParameters=config_overrides
NodeName=${node} NodeAddr=127.0.0.1 CPUs=1
PartitionName=main Nodes=ALL Default=YES
`,
  );
  // Named, so that Slurm does not look for the cgroups that a test host lacks.
  app.write('cgroup.conf', 'CgroupPlugin=cgroup/v1\n');
  for (const program of ['squeue', 'scontrol']) {
    machine.program(program, `#!/bin/sh\nSLURM_CONF=${shellWord(conf)} exec /usr/bin/${program} "$@"\n`);
  }
  // With only a loopback address, the C library resolves no address for Slurm.
  await app.run('ip address add 192.0.2.1/32 dev lo; mkdir state spool');
  app.start('slurmctld -D');
  app.start('slurmd -D');
  await until('the node to be idle', async () => (await app.run('sinfo -h -o %t')).trim() === 'idle');

  return {
    ...app,
    async startJob() {
      await app.run(`sbatch --wrap 'sleep 86400'`);
      await app.shows(/^sleep 86400/m);
    },
    queueJob: (flags = '--begin=now+1hour') => app.run(`sbatch ${flags} --wrap true`),
    async cancelJobs() {
      await app.run('scancel --user=root');
      await until('the queue to empty', async () => (await app.run('squeue -h')) === '');
    },
  };
}
