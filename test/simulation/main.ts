// Runs the real engine, policy and runbook through seeded histories. In each, a storm of faults and events lasts four to
// nine intervals of virtual time, and sweeps then go on until nothing is owed. Most run as on Lambda, the rest as the CLI.
// A run stops at the first failing seed, and fails if some kind of action, fault or event never occurred.
//
//   --histories 5000 --dynalite 0 --from 100001   other seeds, or fewer
//   --seed 42 [--whole] [--on-dynalite]           one history step by step; a failing one is shrunk, unless --whole
//
// The oracle (safety.ts, liveness.ts, hooks.ts, wakes.ts) trusts no heartbeat: it knows the world, what each call was shown and what was sent.
// It allows what is not promised: work or a tag after the second look, a hold acknowledged after it, a config change
// within an invocation, a look whose heartbeat was never written, the skew between two clocks, and a stopped static host
// that passes for off until it accepts a connection.
//
// Left out: the real providers, probe, ssh and sinks; work other than CPU or GPU; sweeps that outgrow an invocation; host
// keys, prices and the store's own retries. On dynalite, requests run one at a time.
import { parseArgs } from 'node:util';
import { bundledSimulation } from './bundle.ts';
import { describeCounts, missingFrom } from './coverage.ts';

const PROGRESS_EVERY = 5000;

const { values } = parseArgs({
  options: {
    histories: { type: 'string', default: '100000' },
    dynalite: { type: 'string', default: '200' },
    from: { type: 'string', default: '1' },
    seed: { type: 'string' },
    'on-dynalite': { type: 'boolean', default: false },
    whole: { type: 'boolean', default: false },
  },
});

function wholeNumber(flag) {
  if (/^\d{1,9}$/.test(values[flag])) return Number(values[flag]);
  console.error(`--${flag} is "${values[flag]}". Give a whole number of up to nine digits.`);
  process.exit(2);
}

async function show(seed, dynalite) {
  const { trace, violation } = await replay(seed, { dynalite, shrink: !values.whole });
  console.log(trace.join('\n'));
  if (!violation) console.log(`Seed ${seed} breaks no rule.`);
  return !violation;
}

async function run(histories, dynalite) {
  if (histories === 0) return true;
  const startedAt = performance.now();
  const cpuBefore = process.cpuUsage();
  const onProgress = (done) => done % PROGRESS_EVERY === 0 && console.error(`${done} of ${histories}`);
  const { counts, failure } = await simulate({ from: wholeNumber('from'), histories, dynalite, onProgress });
  if (failure) {
    console.log(describeFailure(failure));
    await show(failure.seed, dynalite);
    console.log(describeFailure(failure));
    return false;
  }
  const { user, system } = process.cpuUsage(cpuBefore);
  const seconds = Math.round((performance.now() - startedAt) / 1000);
  const cost = `${seconds} s, ${((user + system) / 1000 / histories).toFixed(1)} ms of CPU each`;
  console.log(`${histories} histories ${dynalite ? 'on dynalite' : 'in memory'} broke no rule (${cost}):`);
  console.log(describeCounts(counts));
  const missing = missingFrom(counts);
  if (missing.length > 0) console.log(`The run proves too little. It never came to: ${missing.join('; ')}.`);
  return missing.length === 0;
}

const [inMemory, onDynalite] = [wholeNumber('histories'), wholeNumber('dynalite')];
const { describeFailure, replay, simulate } = await bundledSimulation();
const passed =
  values.seed === undefined
    ? (await run(inMemory, false)) && (await run(onDynalite, true))
    : await show(wholeNumber('seed'), values['on-dynalite']);
process.exitCode = passed ? 0 : 1;
