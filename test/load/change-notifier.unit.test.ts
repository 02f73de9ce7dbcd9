import { performance } from 'node:perf_hooks';
import { afterEach, beforeEach, expect, jest, test } from '@jest/globals';
import { ChangeNotifier } from '../../worker/change-notifier.ts';
import { NOW_MS, shrink, situation, UNREADY } from '../rules/builders.ts';

const { snapshot: well } = situation();
const { snapshot: unwell } = situation({ a: { pods: { 0: UNREADY } } });
const { snapshot: grown } = situation({ a: { replicas: 4 } });

let signals: number;
let notifier: ChangeNotifier;
let utilization: number;
/** The groups whose ledger is being queried, each with the way to answer. */
let queries: Map<string, () => void>;

/** Jest's fake timers leave these two alone, and a slow machine would move them. */
function fakeOtherClocks(): void {
  jest.spyOn(performance, 'eventLoopUtilization').mockImplementation(() => {
    return { active: 1000 * utilization, idle: 1000 * (1 - utilization), utilization };
  });
  jest.spyOn(AbortSignal, 'timeout').mockImplementation((delayMs) => {
    const timeout = new AbortController();
    setTimeout(() => timeout.abort(), delayMs);
    return timeout.signal;
  });
}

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
  fakeOtherClocks();
  utilization = 0;
  queries = new Map();
  const groups = {
    signal: async () => void signals++,
    ledger: ({ name }: any) => new Promise<void>((answer) => queries.set(name, answer)),
  };
  notifier = new ChangeNotifier({ groups } as any, new AbortController().signal);
  notifier.notifyIfChanged(well);
  await signalsWithin(1000);
  // This waits out the gap that follows a signal.
  await notifier.notify(well.group);
});

afterEach(() => {
  jest.useRealTimers();
  jest.restoreAllMocks();
});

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

test.each([
  { utilization: 0.4, seconds: 5 },
  { utilization: 0.6, seconds: 20 },
])('holds a change back $seconds s in a downscale, at utilization $utilization', async (row) => {
  utilization = row.utilization;
  reconcile({ downscales: [{}] });
  notifier.notifyIfChanged(unwell);
  expect(await signalsWithin(row.seconds * 1000 - 1)).toBe(0);
  expect(await signalsWithin(1)).toBe(1);
});

test('tells at once that a pod has run, even during a downscale', async () => {
  reconcile({ downscales: [{}] });
  notifier.notifyIfChanged(grown);
  expect(await signalsWithin(1)).toBe(1);
});

/** The group of the other tests has the eighth turn. */
async function fillEveryTurn() {
  const others = Array.from({ length: 20 }, (_, index) => ({ ...well.group, name: `g${index}` }));
  for (const group of others) notifier.notifyIfChanged({ ...well, group });
  expect(await signalsWithin(100)).toBe(7);
  return others;
}

test('signals no ninth group until one of eight has reconciled', async () => {
  const [group] = await fillEveryTurn();
  const result = { atMs: Date.now(), ledger: { downscales: [] } };
  notifier.recordReconcile({ group, requests: [] } as any, result as any);
  expect(await signalsWithin(1000)).toBe(1);
});

test('learns by a query that a group has reconciled on another worker', async () => {
  const [group] = await fillEveryTurn();
  expect(queries.has(group.name)).toBe(false);
  expect(await signalsWithin(1000)).toBe(0);
  queries.get(group.name)!();
  expect(await signalsWithin(1000)).toBe(1);
});
