// `npm run bench` runs every benchmark, and `npm run bench -- stalls scale` those that are named.
import '../rig/environment.ts';
import { execFileSync } from 'node:child_process';
import { cpus, loadavg, release, totalmem, type } from 'node:os';
import { messageOf } from '../../shared/model/errors.ts';
import prepareRig from '../rig/jest/global-setup.js';
import removeScratch from '../rig/jest/global-teardown.js';
import { verdicts } from './figures.ts';
import { ROOT } from './processes.ts';

/** Each is a file here whose default export prints its figures. */
const BENCHMARKS = {
  judgement: 'real workloads under the default policy, beside two simpler rules',
  'client-cpu': 'client CPU per probe, beside asyncssh and parallel-ssh',
  'first-scan': 'client CPU for each further host of a first scan, beside asyncssh',
  scan: 'a scan of 500 hosts, beside pdsh',
  stalls: 'a scan of 200 hosts of which 10% stall',
  'probe-cost': "the probe's cost on the target",
  store: 'requests a second on the embedded store',
  scale: '1,000 to 100,000 targets through sweep, queue and check, and an estimate for Lambda',
  limits: 'refusals past each limit, and growth at ten times the usual size',
  ansible: 'random inventories, as lastcall and ansible-inventory read them',
  kubernetes: 'Kubernetes',
  workloads: 'a sweep of 5,000 pods in 1,000 workloads, from Prometheus',
  dask: 'Dask',
  lambda: 'the Lambda bundles',
  footprint: "the installed size and an EC2-only stack's load time, beside an earlier commit's",
  deploy: 'a first deployment from a packed tarball',
  report: 'the report',
  period: 'a report over 10,000 targets and 13 months',
};

const named = process.argv.slice(2);
const unknown = named.find((name) => !Object.hasOwn(BENCHMARKS, name));
if (unknown) {
  console.error(`There is no benchmark named ${unknown}. There are: ${Object.keys(BENCHMARKS).join(', ')}.`);
  process.exit(2);
}

const load = () => `load ${loadavg()[0].toFixed(1)}`;
const memory = `${Math.round(totalmem() / 2 ** 30)} GiB`;
prepareRig({ rootDir: ROOT });
// The rig has chosen the Node that everything measured runs on.
const node = execFileSync(process.execPath, ['--version'], { encoding: 'utf8' }).trim();
console.log(`${cpus().length} × ${cpus()[0].model}, ${memory}, ${type()} ${release()}, Node ${node}`);
process.once('SIGINT', () => process.exit(130)).once('exit', removeScratch);

const failed = [];
for (const name of named.length > 0 ? named : Object.keys(BENCHMARKS)) {
  console.log(`\n== ${name}: ${BENCHMARKS[name]} (${load()})`);
  const startedAt = performance.now();
  try {
    await (await import(`./${name}.ts`)).default();
  } catch (error) {
    failed.push(name);
    console.log(`FAILED: ${messageOf(error)}`);
  }
  console.log(`(${name} took ${Math.round((performance.now() - startedAt) / 1000)} s; ${load()})`);
}

const missed = verdicts.filter(({ met }) => !met);
console.log(`\n${verdicts.length - missed.length} met, ${missed.length} missed, ${failed.length} failed to run.`);
for (const { what } of missed) console.log(`MISSED: ${what}`);
for (const name of failed) console.log(`FAILED: ${name}`);
// A miss is a figure like any other. Only a benchmark that gave none fails the run.
process.exit(failed.length > 0 ? 1 : 0);
