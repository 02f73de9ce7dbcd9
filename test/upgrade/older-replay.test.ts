import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { failuresOf } from '../replay/failures.ts';
import { loadHistories } from '../replay/history-files.ts';
import { Run } from '../replay/run.ts';
import { buildRelease } from './release.ts';

// Temporal lets no worker replay a patch that it does not know. Such a run waits for a new worker.
test('lets the release replay every newer history that has not taken a patch', async () => {
  const codePath = join(await buildRelease(), '../../workflow-bundle.js');
  const newer = loadHistories().filter(({ version }) => version !== 'v1');
  const patched = newer.filter(({ history }) => new Run(history).patches.length > 0);
  expect(patched.length).toBeLessThan(newer.length);
  const failures = await failuresOf(newer, { codePath });
  // The release can write such a history too, and cannot replay its own.
  const known = ['next/group-update-at-takeover.json', ...patched.map(({ name }) => name)];
  expect(Object.keys(failures).sort()).toEqual(known.sort());
});
