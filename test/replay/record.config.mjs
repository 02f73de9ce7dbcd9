// For `npm run record-histories`: the servers of `npm test`, with the scenarios as the only files.
import { fileURLToPath } from 'node:url';
import config from '../../jest.config.mjs';

export default {
  ...config.projects.find(({ displayName }) => displayName === 'cluster'),
  rootDir: fileURLToPath(new URL('../..', import.meta.url)),
  testMatch: ['<rootDir>/test/replay/scenarios/*.ts'],
  testPathIgnorePatterns: ['steps\\.ts$'],
  testTimeout: config.testTimeout,
  maxWorkers: 1,
};
