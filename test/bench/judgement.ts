// `WORKLOADS=vim,ray-idle npm run bench -- judgement` runs only those, and prints what each look found.
import { BASELINES, coresUsed } from '../corpus/baselines.ts';
import { faultsOf, tryWorkloads } from '../corpus/trial.ts';
import { WORKLOADS } from '../corpus/workloads.ts';
import { ensureTool } from '../rig/tools.js';
import { median, note, verdict } from './figures.ts';

/** Well within the default budget of actions, and few enough that the hosts do not starve each other. */
const MOST_AT_ONCE = 12;

const RULES = {
  lastcall: ({ stopped }) => stopped,
  ...Object.fromEntries(Object.entries(BASELINES).map(([name, stops]) => [name, ({ looks }) => stops(looks)])),
};

function chosen(names) {
  const unknown = names?.find((name) => !WORKLOADS.some((workload) => workload.name === name));
  if (unknown)
    throw new Error(
      `There is no workload named ${unknown}. There are: ${WORKLOADS.map(({ name }) => name).join(', ')}.`,
    );
  return WORKLOADS.filter(({ name }) => names?.includes(name) ?? true);
}

function printTable(results) {
  const rows = results.map((result) => {
    const { workload, looks, views } = result;
    const outcome = (stopped) =>
      (stopped === (workload.kind === 'abandoned') ? String : (text) => text.toUpperCase())(
        stopped ? 'stopped' : 'kept',
      );
    const cores = median(looks.map((look, index) => coresUsed(look, looks[index - 1])));
    const outcomes = Object.values(RULES).map((stops) => outcome(stops(result)));
    return [
      workload.name,
      workload.kind,
      cores.toFixed(2),
      views.at(-1).verdict,
      ...outcomes,
      workload.what,
      workload.standIn ?? '',
    ];
  });
  const table = [['workload', 'kind', 'cores', 'verdict', ...Object.keys(RULES), 'what runs', 'stand-ins'], ...rows];
  const widths = table[0].map((_, column) => Math.max(...table.map((row) => row[column].length)));
  for (const row of table)
    console.log(
      row
        .map((cell, column) => cell.padEnd(widths[column]))
        .join('  ')
        .trimEnd(),
    );
  console.log('A wrong outcome is in capitals.\n');
}

export default async function judgement() {
  const names = process.env.WORKLOADS?.split(',');
  const workloads = chosen(names);
  for (const tool of new Set(workloads.flatMap(({ tools = [] }) => tools))) ensureTool(tool);

  // Dealt out like cards, so that the heavy ones, which are neighbours, fall into different rounds.
  const rounds = Math.ceil(workloads.length / MOST_AT_ONCE);
  const results = [];
  for (let round = 0; round < rounds; round++) {
    for (const result of await tryWorkloads(workloads.filter((_, index) => index % rounds === round))) {
      results[workloads.indexOf(result.workload)] = result;
      for (const fault of faultsOf(result)) note(`${result.workload.name}: ${fault}`);
      if (!names) continue;
      for (const view of result.views)
        note(`${result.workload.name} ${view.verdict}, ${view.step}: ${view.reasons.join('; ')}`);
    }
  }
  printTable(results.filter(({ failure }) => !failure));
  if (results.some(({ failure }) => failure)) throw new Error('not every workload ran');

  const ofKind = (kind) => results.filter(({ workload }) => workload.kind === kind);
  const tally = (kind) =>
    Object.entries(RULES)
      .map(([name, stops]) => `${name} ${ofKind(kind).filter(stops).length} of ${ofKind(kind).length}`)
      .join(', ');
  verdict('no live workload is stopped', !ofKind('live').some(RULES.lastcall), tally('live'));
  verdict('every abandoned one is stopped', ofKind('abandoned').every(RULES.lastcall), tally('abandoned'));
  const right = results.filter((result) => faultsOf(result).length === 0).length;
  verdict('each has the right verdict and alert', right === results.length, `${right} of ${results.length}`);
}
