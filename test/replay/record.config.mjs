// For `npm run record-histories`: the servers of `npm test`, with the recorder as the only file.
import { fileURLToPath } from 'node:url';
import config from '../../jest.config.mjs';

export default {
  ...config.projects.find(({ displayName }) => displayName === 'cluster'),
  rootDir: fileURLToPath(new URL('../..', import.meta.url)),
  testMatch: ['<rootDir>/test/replay/record.ts'],
  testPathIgnorePatterns: [],
  testTimeout: config.testTimeout,
};
