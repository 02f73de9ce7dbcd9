import { performance } from 'node:perf_hooks';

const WINDOW_MS = 1000;

let windowStart = performance.eventLoopUtilization();
let wasBusy = false;

/** Whether the event loop has lately worked for over half the time. What can wait should then wait. */
export function isBusy(): boolean {
  const { idle, active } = performance.eventLoopUtilization(windowStart);
  if (idle + active >= WINDOW_MS) {
    wasBusy = active > idle;
    windowStart = performance.eventLoopUtilization();
  }
  return wasBusy;
}
