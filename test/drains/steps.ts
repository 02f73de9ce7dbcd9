import { expect } from '@jest/globals';
import { eventually, type World } from '../support/index.ts';

/** Asks as a drain does: again after a 429, and never after anything else. */
async function evictUntil(world: World, pod: string, isFinal: (message: string) => boolean) {
  return eventually(async () => {
    const answer = await world.evict(pod);
    if (answer.status === 429 && !isFinal(answer.message)) throw new Error(answer.message);
    return answer;
  });
}

export async function expectEvicted(world: World, pod: string): Promise<void> {
  expect(await evictUntil(world, pod, () => false)).toEqual({ status: 201, message: '' });
}

/** The first answer that is no 429 fails this, so waiting for the reason hides no yes. */
export async function expectRefused(world: World, pod: string, reason: RegExp): Promise<void> {
  const answer = await evictUntil(world, pod, (message) => reason.test(message));
  expect(answer).toEqual({ status: 429, message: expect.stringMatching(reason) });
}
