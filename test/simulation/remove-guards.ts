// Shows that the simulation can fail: bundles it with one guard patched out at a time, and looks for a seed that notices.
// `npm run simulate:guards -- budget gap` tries only those that are named.
import { bundledSimulation } from './bundle.ts';
import { GUARDS, patchedSources } from './guards.ts';

const MOST_HISTORIES = 10_000;

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(GUARDS);
const unknown = names.find((name) => !Object.hasOwn(GUARDS, name));
if (unknown !== undefined) {
  console.error(`No guard is called "${unknown}". There are: ${Object.keys(GUARDS).join('; ')}.`);
  process.exit(2);
}
const patches = names.map((name) => [name, patchedSources(name)]);

/** A seed counts only if it breaks the guard's own rule, and breaks none while the guard is there. */
async function findingFor(name, sources, intact) {
  const { simulate } = await bundledSimulation(sources);
  for (let from = 1; from <= MOST_HISTORIES;) {
    const { failure } = await simulate({ from, histories: MOST_HISTORIES + 1 - from });
    if (!failure) return undefined;
    const isItsFault = GUARDS[name].rules.includes(failure.rule);
    if (isItsFault && !(await intact({ from: failure.seed, histories: 1 })).failure) return failure;
    from = failure.seed + 1;
  }
  return undefined;
}

const { simulate: intact } = await bundledSimulation();
let found = 0;
for (const [name, sources] of patches) {
  const failure = await findingFor(name, sources, intact);
  const finding = failure ? `seed ${failure.seed}: ${failure.message}` : `NOT FOUND in ${MOST_HISTORIES} histories`;
  console.log(`${name.padEnd(44)} ${finding}`);
  if (failure) found++;
}
console.log(`The simulation noticed ${found} of ${patches.length} removed guards.`);
process.exitCode = found === patches.length ? 0 : 1;
