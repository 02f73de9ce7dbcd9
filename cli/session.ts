import { closeContext, type Context, createContext } from '../context/context.ts';
import { createLog } from '../runtime/log.ts';
import { connect } from './connect.ts';
import type { SessionOptions } from './options.ts';

/** The connections of one command to Kubernetes and Temporal. */
export interface Session extends Context {
  /** How long one call to Temporal may take. */
  timeoutMs: number;
}

export async function withSession(
  options: SessionOptions,
  work: (session: Session) => Promise<void>,
): Promise<void> {
  const { kube, settings } = connect(options);
  const context = createContext(settings, kube, createLog('silent'));
  try {
    await work({ ...context, timeoutMs: options.requestTimeout });
  } finally {
    await closeContext(context);
  }
}
