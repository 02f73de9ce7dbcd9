import { printStderr } from '../output.ts';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

/** Lets the work choose where it stops after Ctrl-C. A second one ends the process at once. */
export async function withDeferredInterrupt<T>(
  work: (interrupt: AbortSignal) => Promise<T>,
): Promise<T> {
  const interrupt = new AbortController();
  const stopListening = (): void => {
    for (const signal of SIGNALS) process.off(signal, defer);
  };
  const defer = (): void => {
    stopListening();
    interrupt.abort();
    printStderr('Stopping after the request that is in flight. Press Ctrl-C again to stop now.');
  };
  for (const signal of SIGNALS) process.on(signal, defer);
  try {
    return await work(interrupt.signal);
  } finally {
    stopListening();
  }
}
