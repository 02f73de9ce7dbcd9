/** A value that a user wrote, or the reason that it cannot be used. */
export type Parsed<T> = { ok: true; value: T } | { ok: false; error: string };

export function valid<T>(value: T): Parsed<T> {
  return { ok: true, value };
}

export function invalid(error: string): Parsed<never> {
  return { ok: false, error };
}

/** For the uses where a bad value is reported elsewhere and must not hold this operation. */
export function valueOr<T>(parsed: Parsed<T>, fallback: T): T {
  return parsed.ok ? parsed.value : fallback;
}

/** A value that cannot be parsed counts as set: it was meant to be, and unknown means no. */
export function isSet(parsed: Parsed<unknown>): boolean {
  return !parsed.ok || Boolean(parsed.value);
}
