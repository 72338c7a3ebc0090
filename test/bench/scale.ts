// LASTCALL_BENCH_TARGETS=1000,10000 leaves out the longest step.
import { join } from 'node:path';
import { DEPLOY_DEFAULTS } from '../../shared/config/deploy.ts';
import { scratchFolder } from '../rig/scratch.ts';
import { probeJob } from './client-cpu.ts';
import { ASSUMED, printEstimate } from './estimate.ts';
import { amount, atMost, note } from './figures.ts';
import { withFleet } from './fleet.ts';
import { measureListing } from './listing.ts';
import { nodeWorker, runWorker } from './processes.ts';
import { startCountingTable } from './servers.ts';

const SIZES = (process.env.LASTCALL_BENCH_TARGETS ?? '1000,10000,100000').split(',').map(Number);
/** What still counts as linear, and as flat, from one size to the next. */
const TOLERANCE = 1.25;
/** As in a function of the default size. Under a much tighter cap, Node 24 spends most of its time collecting. */
const HEAP = [
  '--expose-gc',
  `--max-old-space-size=${Math.floor(DEPLOY_DEFAULTS.memoryMB * 0.9)}`,
  `--max-semi-space-size=${Math.floor(DEPLOY_DEFAULTS.memoryMB * 0.05)}`,
];

const total = (requests) => Object.values(requests).reduce((sum, count) => sum + count, 0);

async function measureProbe() {
  const worker = await nodeWorker('probes');
  return withFleet(100, async (fleet) => (await runWorker(worker, probeJob(fleet, 4))).at(-1));
}

async function measureFleet(count, model) {
  const { endpoint, table, tally, stop } = await startCountingTable();
  const job = { count, model, endpoint, table, queueFile: join(scratchFolder(), 'queue') };
  const step = async (name) => ({ ...(await runWorker(await nodeWorker(name, HEAP), job)), ...tally() });
  try {
    await step('seed');
    const [sweep, check] = [await step('sweep'), await step('check')];
    if (sweep.listed !== count || !(check.requests.PutItem >= count)) {
      throw new Error(`of ${count} targets, ${sweep.listed} were listed and ${check.requests.PutItem} written`);
    }
    return { count, sweep, check };
  } finally {
    await stop();
  }
}

function printUsage(name, { seconds, cpuSeconds, heldMiB, peakMiB, requests }) {
  const memory = `heap ${amount(heldMiB, 'MiB')}, peak ${amount(peakMiB, 'MiB')}`;
  const asked = Object.entries(requests).map(([action, count]) => `${count} ${action}`);
  note(`  ${name}: ${amount(seconds, 's')}, ${amount(cpuSeconds, 's')} of CPU, ${memory}; ${asked.join(', ')}`);
}

function printGrowth(smaller, larger) {
  const step = `${amount(smaller.count, '')} → ${amount(larger.count, '')}`;
  const each = (field, { count, sweep, check }) => (sweep[field] + check[field]) / count;
  const growth = (field) => each(field, larger) / each(field, smaller);
  atMost(`${step}: growth of time per target`, growth('seconds'), TOLERANCE, { of: 'linear' });
  atMost(`${step}: growth of CPU per target`, growth('cpuSeconds'), TOLERANCE, { of: 'linear' });
  for (const name of ['sweep', 'check']) {
    atMost(`${step}: growth of ${name}'s heap`, larger[name].heldMiB / smaller[name].heldMiB, TOLERANCE, {
      of: 'flat',
    });
  }
}

export default async function scale() {
  note(
    'A stand-in provider of EC2 instances, the real engine and store, dynalite as the table and a file as the queue.',
  );
  const listing = await measureListing({ pages: 12, pageSeconds: ASSUMED.page });
  const fleets = [];
  for (const count of SIZES) {
    const fleet = await measureFleet(count, listing.model);
    note(`${amount(count, 'targets')}:`);
    printUsage('sweep', fleet.sweep);
    printUsage(`check, ${fleet.check.invocations} invocations`, fleet.check);
    if (fleets.length > 0) printGrowth(fleets.at(-1), fleet);
    fleets.push(fleet);
  }
  const largest = fleets.at(-1);
  atMost('store requests per quiet check', total(largest.check.requests) / largest.count, 2);
  atMost(
    'peak memory of an invocation',
    Math.max(largest.sweep.peakMiB, largest.check.peakMiB),
    DEPLOY_DEFAULTS.memoryMB,
    {
      unit: 'MiB',
      of: "a function's default",
    },
  );
  printEstimate({ ...largest, listing, probeCpuMs: await measureProbe() });
}
