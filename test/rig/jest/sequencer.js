import Sequencer from '@jest/test-sequencer';

const SLOWEST = [/kubernetes\/cluster/, /dask\/cluster/, /e2e\/lambda/, /e2e\//, /store\/store/, /infra\/|cli\//];

const rank = ({ path }) => [...SLOWEST, /./].findIndex((pattern) => pattern.test(path));

/** On a fresh checkout jest knows no timings, and would leave the slowest suites to run alone at the end. */
export default class extends Sequencer {
  sort(tests) {
    return tests.toSorted((one, other) => rank(one) - rank(other));
  }
}
