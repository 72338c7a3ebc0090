export default {
  roots: ['<rootDir>/test'],
  testMatch: ['**/*.test.ts'],
  testPathIgnorePatterns: process.env.LASTCALL_TESTS === 'long' ? [] : ['\\.long\\.test\\.ts$'],
  transform: {},
  injectGlobals: false,
  testEnvironmentOptions: { globalsCleanup: 'off' },
  testRunner: '<rootDir>/test/rig/jest/run-file.js',
  globalSetup: '<rootDir>/test/rig/jest/global-setup.js',
  globalTeardown: '<rootDir>/test/rig/jest/global-teardown.js',
  // A ceiling for a stuck test, not a speed target.
  testTimeout: 240_000,
  // The suites with real servers spend much of their time waiting.
  maxWorkers: 4,
  testSequencer: '<rootDir>/test/rig/jest/sequencer.js',
  // A worker that leaves writes its compile cache.
  workerGracefulExitTimeout: 5000,
  workerIdleMemoryLimit: '1500MB',
};
