import { loopbackHosts } from '../rig/sshd.ts';
import { STALL_PHASES, startStalling } from '../rig/stalling.ts';
import { amount, atMost, inRounds, median, note } from './figures.ts';
import { PROBE_DEADLINE, timeScan, withFleet } from './fleet.ts';

const HOSTS = 200;
const STALLED = HOSTS / 10;
const ROUNDS = 3;

export default async function scanWithStalls() {
  const faults = Object.keys(STALL_PHASES);
  const stalling = await Promise.all(
    loopbackHosts(STALLED, 3).map((host, n) =>
      startStalling(faults[n % faults.length], { host, output: '@lastcall began\n' }),
    ),
  );
  // A start-up file could explain a stall before the probe has begun.
  const unknown = stalling.filter(({ fault }) => fault === 'exec').length;
  try {
    await withFleet(HOSTS, async (fleet) => {
      // Last in the list is the worst place: the healthy hosts are done, and nothing overlaps with the wait.
      const mixed = [...fleet.addresses.slice(STALLED), ...stalling];
      const results = await inRounds(ROUNDS, {
        healthy: () => timeScan(fleet, fleet.addresses, { idle: HOSTS }),
        stalled: () => timeScan(fleet, mixed, { idle: HOSTS - STALLED, hung: STALLED - unknown, unknown }),
      });
      const [healthy, stalled] = Object.values(results).map((scans) => median(scans.map(({ seconds }) => seconds)));
      note(
        `all healthy: ${amount(healthy, 's')}; the last ${STALLED} stalled, in every phase: ${amount(stalled, 's')}`,
      );
      atMost('time that the stalled hosts add', stalled - healthy, PROBE_DEADLINE / 1000, {
        unit: 's',
        of: 'one probe deadline',
      });
    });
  } finally {
    await Promise.all(stalling.map((server) => server.stop()));
  }
}
