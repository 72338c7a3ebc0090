import { stringify } from 'yaml';
import { address, configOf, hostsFile, lines, times } from '../limits/oversized.ts';
import { configFolder } from '../rig/cli.ts';
import { scratchFolder } from '../rig/scratch.ts';
import { amount, note, verdict } from './figures.ts';
import { measureListing } from './listing.ts';
import { measureCli, nodeWorker, runWorker } from './processes.ts';
import { startCountingTable } from './servers.ts';

const FACTOR = 10;

const configFile = (config) => ({ 'lastcall.yml': stringify(config) });
const scopeOf = (n) => ({ name: `s${n}`, hosts: { list: [address(n)] } });

/** For each kind of input: the sizes, and the files that name that many hosts. */
const INPUTS = {
  scopes: [[50, 500], (count) => configFile(configOf({}, { scopes: times(count, scopeOf) }))],
  'hosts in the config': [[1000, 10_000], (count) => configFile(configOf({ hosts: { list: times(count, address) } }))],
  'hosts in a plain list': [[1000, 10_000, 100_000], (count) => hostsFile(lines(count, address))],
  'hosts in an Ansible inventory': [
    [1000, 10_000, 100_000],
    (count) => hostsFile(lines(count, (n) => `${n % 100 ? '' : `[rack${n}]\n`}gpu${n} ansible_host=${address(n)}`)),
  ],
  'hosts in an OpenSSH config': [
    [1000, 10_000, 100_000],
    (count) => hostsFile(`${lines(count, (n) => `Host gpu${n}\n  HostName ${address(n)}`)}Host *\n  Port 1\n`),
  ],
};

function compare(what, runs) {
  for (const [index, larger] of runs.slice(1).entries()) {
    const smaller = runs[index];
    const fields = [
      ['seconds', 's'],
      ['cpuSeconds', 's of CPU'],
      ['peakMiB', 'MiB'],
    ];
    const factors = fields.map(([field]) => larger[field] / smaller[field]);
    const shown = fields.map(([field, unit], n) => `${amount(larger[field], unit)} (×${factors[n].toFixed(1)})`);
    const step = `${amount(smaller.count, '')} → ${amount(larger.count, what)}`;
    verdict(step, Math.max(...factors) <= FACTOR, shown.join(', '));
  }
}

/** `hold` reads every scope and lists every target to find the one that is named, and dials none. */
async function load(count, files) {
  const args = ['hold', `${address(count - 1)}:1`, '--for', '1h'];
  const named = files.machines?.includes('gpu0') ? args.with(1, `gpu${count - 1}`) : args;
  const result = await measureCli(named, { cwd: scratchFolder(files) });
  // That is said once the hold is written, since nothing sweeps this store.
  if (!result.stderr.includes('has no effect yet')) throw new Error(`${count} hosts did not load: ${result.stderr}`);
  return { count, ...result };
}

async function showStatus(count, model) {
  const { endpoint, table, stop } = await startCountingTable();
  try {
    await runWorker(await nodeWorker('seed'), { count, model, endpoint, table });
    const cwd = configFolder(configOf({ name: 'gpu-dev', ec2: { regions: ['us-east-1'] } }, { store: { table } }));
    const result = await measureCli(['status', '--json'], { cwd, env: { AWS_ENDPOINT_URL: endpoint } });
    if (result.json?.targets.length !== count) throw new Error(`status did not show ${count}: ${result.stderr}`);
    return { count, ...result };
  } finally {
    await stop();
  }
}

export async function growth() {
  note(
    `At ${FACTOR} times the input, the whole command may take ×${FACTOR} at most. Its start-up is part of both figures.`,
  );
  for (const [what, [sizes, files]] of Object.entries(INPUTS)) {
    const runs = [];
    for (const count of sizes) runs.push(await load(count, files(count)));
    compare(what, runs);
  }
  const { model } = await measureListing({ pages: 1 });
  compare('stored targets, in status', [await showStatus(1000, model), await showStatus(10_000, model)]);
}
