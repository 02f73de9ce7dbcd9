import { expect, test } from '@jest/globals';
import { Batcher } from '../../runtime/batcher.ts';

test('gives those who arrive during a call one later call, also after a failure', async () => {
  const calls = new Batcher<string, string>();
  const made: string[][] = [];
  const fetch = async (wishes: string[]) => {
    made.push(wishes);
    if (made.length === 1) throw new Error('cut');
    return wishes.join('+');
  };
  const results = await Promise.allSettled(
    ['a', 'b', 'c'].map((wish) => calls.call('namespace', fetch, [wish])),
  );

  expect(made).toEqual([['a'], ['b', 'c']]);
  expect(results).toMatchObject([{ status: 'rejected' }, { value: 'b+c' }, { value: 'b+c' }]);
  expect(await calls.call('namespace', fetch, ['d'])).toBe('d');
});
