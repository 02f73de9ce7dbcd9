const common = {
  extensionsToTreatAsEsm: ['.ts'],
  transform: { '\\.ts$': ['@swc/jest', { jsc: { target: 'es2022' } }] },
  setupFiles: ['<rootDir>/test/support/one-error-class.mjs'],
  // The built file loads in a fraction of the time.
  moduleNameMapper: { '/kube-config\\.ts$': '<rootDir>/dist/kube/kube-config.js' },
  modulePathIgnorePatterns: ['<rootDir>/dist'],
};

// Jest starts the servers only if it runs a file of a project that names them.
const withServers = {
  ...common,
  globalSetup: '<rootDir>/test/support/start-servers.mjs',
  globalTeardown: '<rootDir>/test/support/stop-servers.mjs',
};

// These need no server either, but take too long for `npm run test:unit`.
const SLOW = [
  '<rootDir>/test/rules/model.test.ts',
  '<rootDir>/test/replay/replay.test.ts',
  '<rootDir>/test/monitoring/alerts.unit.test.ts',
];

export default {
  // Longer than a test's steps and one `eventually` that runs out, whose error says more.
  testTimeout: 360_000,
  // Tests mostly wait, so more of them run at once than there are cores.
  maxWorkers: 3,
  maxConcurrency: 4,
  projects: [
    {
      ...common,
      displayName: 'pure',
      testMatch: ['<rootDir>/test/{rules,replay}/**/*.test.ts', '<rootDir>/test/**/*.unit.test.ts'],
      testPathIgnorePatterns: SLOW,
    },
    { ...common, displayName: 'slow', testMatch: SLOW },
    {
      ...withServers,
      displayName: 'workflows',
      testMatch: ['<rootDir>/test/workflows/**/*.test.ts'],
      globalSetup: '<rootDir>/test/support/start-temporal.mjs',
    },
    {
      ...withServers,
      displayName: 'cluster',
      testMatch: ['<rootDir>/test/**/*.test.ts'],
      testPathIgnorePatterns: [
        '<rootDir>/test/(image|rules|replay|upgrade|workflows)/',
        '\\.(unit|alone)\\.test\\.ts$',
      ],
    },
    {
      ...withServers,
      displayName: 'alone',
      testMatch: ['<rootDir>/test/**/*.alone.test.ts'],
      runner: '<rootDir>/test/support/serial-runner.mjs',
    },
  ],
};
