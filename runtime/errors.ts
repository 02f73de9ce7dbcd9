// For the sandbox, which may not import the rules.
export { messageOf } from '../rules/text.ts';

/** A mistake that the user can fix. The command prints its message and no stack trace. */
export class UserError extends Error {
  override readonly name = 'UserError';
}

/** A server was too slow or was away, so the same call may succeed next time. */
export class TransientError extends Error {}

export function undefinedIfThrows<T>(attempt: () => T): T | undefined {
  try {
    return attempt();
  } catch {
    return undefined;
  }
}

/** The `code` that Node and undici put on system errors, such as ECONNREFUSED. */
export function errorCode(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error ? String(error.code) : undefined;
}

/** Work was not begun, because too much other work was ahead of it. */
export class OverloadError extends TransientError {}
