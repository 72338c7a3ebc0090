// `npm run mutate`. It repeats only what a change could affect; `npm run mutate -- --force` repeats everything.
export default {
  mutate: ['shared/policy/**/*.ts', 'shared/engine/effects/gate.ts'],
  ignorePatterns: ['/*', '!/package.json', '!/shared', '!/test'],
  disableTypeChecks: false,
  plugins: ['./test/mutation/runner.js'],
  testRunner: 'in-process',
  coverageAnalysis: 'perTest',
  incremental: true,
  concurrency: 1,
  // A timeout counts as a kill, so a busy machine must not cause one.
  timeoutMS: 20_000,
  reporters: ['progress', 'clear-text', 'html', 'json'],
  clearTextReporter: { reportTests: false, reportMutants: false },
  thresholds: { high: 95, low: 90, break: 90 },
};
