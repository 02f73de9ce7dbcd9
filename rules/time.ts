export const SECOND_MS = 1000;
export const MINUTE_MS = 60 * SECOND_MS;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;

const UNIT_MS: Record<string, number> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3,
  ms: 1,
  s: SECOND_MS,
  m: MINUTE_MS,
  h: HOUR_MS,
  d: DAY_MS,
  w: 7 * DAY_MS,
  y: 365 * DAY_MS,
};

/** Keeps every sum of a time and a duration within what Date and Temporal's timers accept. */
export const LONGEST_DURATION_MS = 100 * 365 * DAY_MS;

/** Reads both Go's durations (`1.5h`) and Prometheus's (`1d`). Undefined if it is neither. */
export function parseDuration(text: string): number | undefined {
  const typed = text.trim().toLowerCase();
  if (typed === '0') return 0;
  const term = /(\d+(?:\.\d*)?|\.\d+) *(ns|us|µs|ms|s|m|h|d|w|y) */y;
  let totalMs = 0;
  do {
    const [, amount, unit = ''] = term.exec(typed) ?? [];
    if (amount === undefined) return undefined;
    totalMs += Number(amount) * (UNIT_MS[unit] ?? 0);
  } while (term.lastIndex < typed.length);
  return totalMs <= LONGEST_DURATION_MS ? Math.ceil(totalMs) : undefined;
}

export function formatDuration(durationMs: number): string {
  if (durationMs < SECOND_MS) return durationMs > 0 ? `${Math.round(durationMs)}ms` : '0s';
  const seconds = Math.round(durationMs / SECOND_MS);
  const terms: [number, string][] = [
    [Math.floor(seconds / 3600), 'h'],
    [Math.floor(seconds / 60) % 60, 'm'],
    [seconds % 60, 's'],
  ];
  return terms.map(([amount, unit]) => (amount > 0 ? `${amount}${unit}` : '')).join('');
}

const RFC_3339 = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d(?::\d\d(?:\.\d+)?)?) ?(Z|UTC|[+-]\d\d:?\d\d)$/;

/** Reads an RFC 3339 time, also as `formatTime` prints it. A time without a zone is refused. */
export function parseTime(text: string): number | undefined {
  const [, day, clock, zone] = RFC_3339.exec(text.trim().toUpperCase()) ?? [];
  if (day === undefined || clock === undefined || zone === undefined) return undefined;
  const timeMs = Date.parse(`${day}T${clock}${zone === 'UTC' ? 'Z' : zone}`);
  if (Number.isNaN(timeMs)) return undefined;
  // Date.parse rolls 30 February over into March.
  return new Date(day).toISOString().startsWith(day) ? timeMs : undefined;
}

export function formatTime(timeMs: number): string {
  return `${new Date(timeMs).toISOString().slice(0, 19).replace('T', ' ')} UTC`;
}
