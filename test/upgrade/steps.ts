import { expect } from '@jest/globals';
import { scaleOnce, scaleTo } from '../support/gate.ts';
import { eventually, type ZonegateWorld } from '../support/index.ts';

export function expectAnswer(world: ZonegateWorld, name: string, replicas: number, text: RegExp) {
  return eventually(async () => {
    expect((await scaleOnce(world, name, replicas)).message).toMatch(text);
  });
}

export function expectAdmitted(world: ZonegateWorld, name: string, replicas: number) {
  return eventually(async () => expect((await scaleTo(world, name, replicas)).status).toBe(200));
}
