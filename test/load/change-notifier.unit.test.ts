import { afterEach, beforeEach, expect, jest, test } from '@jest/globals';
import { ChangeNotifier } from '../../worker/change-notifier.ts';
import { NOW_MS, shrink, situation, UNREADY } from '../rules/builders.ts';

const { snapshot: well } = situation();
const { snapshot: unwell } = situation({ a: { pods: { 0: UNREADY } } });
const { snapshot: grown } = situation({ a: { replicas: 4 } });

let signals: number;
let notifier: ChangeNotifier;

function reconcile({ requests = [] as unknown[], downscales = [] as unknown[] } = {}): void {
  const result = { atMs: Date.now(), ledger: { downscales } };
  notifier.recordReconcile({ group: well.group, requests } as any, result as any);
}

async function signalsWithin(ms: number): Promise<number> {
  signals = 0;
  await jest.advanceTimersByTimeAsync(ms);
  return signals;
}

beforeEach(async () => {
  jest.useFakeTimers({ now: NOW_MS });
  const groups = { signal: async () => void signals++, ledger: () => new Promise(() => {}) };
  notifier = new ChangeNotifier({ groups } as any, new AbortController().signal);
  notifier.notifyIfChanged(well);
  await signalsWithin(1000);
  // This waits out the gap that follows a signal.
  await notifier.notify(well.group);
});

afterEach(() => void jest.useRealTimers());

test('sends no signal for a change that a later reconcile has seen', async () => {
  notifier.notifyIfChanged(unwell);
  await signalsWithin(1);
  reconcile();
  expect(await signalsWithin(60_000)).toBe(0);
});

test('signals a change that came as the reconcile began', async () => {
  notifier.notifyIfChanged(unwell);
  reconcile();
  expect(await signalsWithin(1000)).toBe(1);
});

test('does not rely on the reconcile of an update', async () => {
  notifier.notifyIfChanged(unwell);
  await signalsWithin(1);
  reconcile({ requests: [shrink('a')] });
  expect(await signalsWithin(1000)).toBe(1);
});

test('holds a change back for 5 s during a downscale', async () => {
  reconcile({ downscales: [{}] });
  notifier.notifyIfChanged(unwell);
  expect(await signalsWithin(4999)).toBe(0);
  expect(await signalsWithin(1)).toBe(1);
});

test('tells at once that a pod has run, even during a downscale', async () => {
  reconcile({ downscales: [{}] });
  notifier.notifyIfChanged(grown);
  expect(await signalsWithin(1)).toBe(1);
});

test('signals no ninth group until one of eight has reconciled', async () => {
  const others = Array.from({ length: 20 }, (_, index) => ({ ...well.group, name: `g${index}` }));
  for (const group of others) notifier.notifyIfChanged({ ...well, group });
  expect(await signalsWithin(1000)).toBe(7);

  const result = { atMs: Date.now(), ledger: { downscales: [] } };
  notifier.recordReconcile({ group: others[0], requests: [] } as any, result as any);
  expect(await signalsWithin(1000)).toBe(1);
});
