import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { providerContract } from '../../contracts/provider.ts';
import { startMachines } from '../../rig/machines.ts';
import { scratchFolder } from '../../rig/scratch.ts';
import { loopbackHosts } from '../../rig/sshd.ts';

export const contract = () =>
  providerContract(async () => {
    const machines = await startMachines(2);
    const [idle, kept] = machines.map(({ host, port }) => `${host}:${port}`);
    // They fill the first page, and are never dialled.
    const more = loopbackHosts(1000, 9).map((host) => `${host}:22`);
    const file = join(scratchFolder({ more: more.join('\n') }), 'more');
    const list = [
      { host: idle, tags: { job: 'a' } },
      { host: kept, tags: { job: 'a' }, protect: true },
    ];
    return {
      config: {
        ssh: { user: machines[0].user, identityFile: machines.identityFile, timeout: '40s' },
        scopes: [
          { name: 'lab', groupBy: 'job', hosts: { list, file, stopCommand: 'true' } },
          { name: 'rest', hosts: { list: ['127.8.0.1'] } },
        ],
      },
      idle,
      kept,
      listed: [idle, kept, ...more],
      group: [idle, kept],
      refuse: () => (renameSync(file, `${file}.away`), () => renameSync(`${file}.away`, file)),
      silence: () => (machines[0].freeze(), machines[0].thaw),
      finish: () => machines[0].powerOff(),
      // A host that is off cannot be told from one that cannot be reached.
      actOnEnded: 'failed',
      stop: () => machines.stop(),
    };
  });
