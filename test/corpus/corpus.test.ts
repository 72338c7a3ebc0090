// The quick part of `npm run bench -- judgement`.
import { beforeAll, expect, test } from '@jest/globals';
import { describeWith } from '../rig/suite.ts';
import { BASELINES } from './baselines.ts';
import { faultsOf, tryWorkloads } from './trial.ts';
import { WORKLOADS } from './workloads.ts';

const quick = WORKLOADS.filter((workload) => workload.quick);

describeWith(
  'sshd',
  'namespaces',
  'terminal',
  'jupyter',
  'compiler',
)('real workloads under the default policy', () => {
  let results;
  beforeAll(async () => void (results = await tryWorkloads(quick)));
  const resultOf = (name) => results.find(({ workload }) => workload.name === name);

  test.each(quick)('$kind: $what', ({ name }) => expect(faultsOf(resultOf(name))).toEqual([]));

  test('thresholds alone would stop the sleeping pipeline, and keep the machine with the hot agent', () => {
    const stops = (name) => BASELINES['thresholds alone'](resultOf(name).looks);
    expect([stops('pipeline'), stops('hot-agent')]).toEqual([true, false]);
  });
});
