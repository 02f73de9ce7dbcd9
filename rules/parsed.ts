/** A value that a user wrote, or the reason that it cannot be used. */
export type Parsed<T> = { ok: true; value: T } | { ok: false; error: string };

export function valid<T>(value: T): Parsed<T> {
  return { ok: true, value };
}

export function invalid(error: string): Parsed<never> {
  return { ok: false, error };
}

/** For callers that a bad or absent value must not block. A bad one is reported elsewhere. */
export function valueOr<T>(parsed: Parsed<T> | undefined, fallback: T): T {
  return parsed?.ok ? parsed.value : fallback;
}

/** A value that cannot be parsed counts as set, so that a typo never turns a guard off. */
export function isSet(parsed: Parsed<unknown>): boolean {
  return !parsed.ok || Boolean(parsed.value);
}
