import { expect, test } from '@jest/globals';
import { soak } from './soak.ts';

test('keeps every promise through a minute of faults, and then converges', async () => {
  const { violations, logFolder, faults, judged } = await soak({ seed: 1, minutes: 1 });
  expect({ violations, logFolder }).toMatchObject({ violations: [] });
  expect(faults).not.toEqual([]);
  expect(judged).toEqual(expect.arrayContaining(['yes', 'refusal', 'POST', 'DELETE']));
}, 600_000);
