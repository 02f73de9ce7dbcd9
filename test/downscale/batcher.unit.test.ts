import { expect, test } from '@jest/globals';
import { Batcher } from '../../runtime/batcher.ts';

test('gives those who arrive during a call one later call, also after a failure', async () => {
  const calls = new Batcher<string, string>();
  const made: string[][] = [];
  const fetch = async (items: string[]) => {
    made.push(items);
    if (made.length === 1) throw new Error('cut');
    return items.join('+');
  };
  const results = await Promise.allSettled(
    ['a', 'b', 'c'].map((item) => calls.call('namespace', fetch, [item])),
  );

  expect(made).toEqual([['a'], ['b', 'c']]);
  expect(results).toMatchObject([{ status: 'rejected' }, { value: 'b+c' }, { value: 'b+c' }]);
  expect(await calls.call('namespace', fetch, ['d'])).toBe('d');
});
