import { Connection, isGrpcServiceError } from '@temporalio/client';
import { closeContext, type Context, createContext } from '../context/context.ts';
import { messageOf } from '../rules/text.ts';
import { formatDuration } from '../rules/time.ts';
import { UserError } from '../runtime/errors.ts';
import { createLog } from '../runtime/log.ts';
import { connect } from './connect.ts';
import type { ConnectionOptions } from './options.ts';

export interface OperateOptions extends ConnectionOptions {
  requestTimeout: number;
}

export interface Session extends Context {
  /** How long one call to Temporal may take. */
  timeoutMs: number;
}

const GRPC_DEADLINE_EXCEEDED = 4;
const GRPC_NOT_FOUND = 5;

export async function inSession(
  options: OperateOptions,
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

export function inTime<T>({ temporal, timeoutMs }: Session, call: () => Promise<T>): Promise<T> {
  return temporal.before(Date.now() + timeoutMs, call);
}

export function describeScope({ settings: { namespaces } }: Context): string {
  if (namespaces === 'all') return 'any namespace';
  return `namespace ${namespaces.join(' or ')}`;
}

/** Fails at once where Temporal is down. The shared client would retry until its deadline. */
export async function reachTemporal({ temporal, timeoutMs }: Session): Promise<void> {
  const { namespace, ...target } = temporal.target;
  const connection = Connection.lazy({ ...target, interceptors: [] });
  try {
    await connection.withDeadline(Date.now() + timeoutMs, () =>
      connection.workflowService.describeNamespace({ namespace }),
    );
  } catch (error) {
    const status: number | undefined = isGrpcServiceError(error) ? error.code : undefined;
    if (status === GRPC_NOT_FOUND) {
      const remedy = 'Set TEMPORAL_NAMESPACE to that of the installation.';
      throw new UserError(`Temporal at ${target.address} has no namespace ${namespace}. ${remedy}`);
    }
    const cause =
      status === GRPC_DEADLINE_EXCEEDED
        ? `no answer in ${formatDuration(timeoutMs)}`
        : (/\bE[A-Z_]{4,}\b/.exec(messageOf(error))?.[0] ?? messageOf(error));
    const remedy = 'Check that it runs, and --temporal-address or TEMPORAL_ADDRESS.';
    throw new UserError(`Cannot reach Temporal at ${target.address} (${cause}). ${remedy}`);
  } finally {
    await connection.close();
  }
}
