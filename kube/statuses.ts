import { hasStatus } from './client.ts';

/** For `catch`: turns these answers of the API server into undefined, and throws any other error. */
export function ignoring(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasStatus(error, ...statuses)) throw error;
  };
}
