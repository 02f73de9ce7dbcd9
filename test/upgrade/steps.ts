import { expect } from '@jest/globals';
import { scaleOnce, scaleTo } from '../support/gate.ts';
import { eventually, type ZonegateWorld } from '../support/index.ts';

// Each change of worker has every workflow replayed, on a machine that may be busy.
const PATIENCE = { timeoutMs: 150_000 };

export function until<T>(check: () => T | Promise<T>): Promise<T> {
  return eventually(check, PATIENCE);
}

export function expectAnswer(world: ZonegateWorld, name: string, replicas: number, text: RegExp) {
  return until(async () => {
    expect((await scaleOnce(world, name, replicas)).message).toMatch(text);
  });
}

export function expectAdmitted(world: ZonegateWorld, name: string, replicas: number) {
  return until(async () => expect((await scaleTo(world, name, replicas)).status).toBe(200));
}
