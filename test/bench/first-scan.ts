// The difference between two sizes leaves out what a process costs to start.
import { peerWorker, probeJob } from './client-cpu.ts';
import { amount, atMost, note } from './figures.ts';
import { timeScan, withFleet } from './fleet.ts';
import { runWorker } from './processes.ts';

const [FEW, FURTHER] = [20, 200];

export default async function firstScan() {
  await withFleet(FEW + FURTHER, async (fleet) => {
    // The hosts share this machine's cores, and a slow answer costs the client no more.
    const patient = { ...fleet, timeout: '1m' };
    const scan = async (count) =>
      (await timeScan(patient, fleet.addresses.slice(0, count), { idle: count })).cpuSeconds;
    const passes = [fleet.hosts.slice(0, FEW), fleet.hosts.slice(FEW)];
    const small = await scan(FEW);
    // At once, so that both meet the same load.
    const [large, [, peer]] = await Promise.all([
      scan(FEW + FURTHER),
      runWorker(peerWorker('asyncssh'), { ...probeJob(fleet, 0), passes }),
    ]);
    note(`lastcall scan: ${amount(small, 's')} of CPU for ${FEW} hosts, ${amount(large, 's')} for ${FEW + FURTHER}`);
    note('It takes two samples and judges them; asyncssh takes one and reads nothing.');
    atMost('CPU for each further host', ((large - small) * 1000) / FURTHER, peer, { unit: 'ms', of: 'asyncssh' });
  });
}
