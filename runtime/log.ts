import { destination, type Logger, pino, stdTimeFunctions } from 'pino';
import type { LogLevel } from './log-levels.ts';

export type Log = Logger;

/** JSON lines on stderr. Written synchronously, so that a crash loses none. */
export function createLog(level: LogLevel): Log {
  return pino(
    {
      level,
      base: null,
      timestamp: stdTimeFunctions.isoTime,
      formatters: { level: (label) => ({ level: label }) },
    },
    destination({ dest: 2, sync: true }),
  );
}
