import { Connection, isGrpcServiceError } from '@temporalio/client';
import { messageOf } from '../rules/text.ts';
import { formatDuration } from '../rules/time.ts';
import { UserError } from '../runtime/errors.ts';
import type { TimedClient } from './calls.ts';

const GRPC_DEADLINE_EXCEEDED = 4;
const GRPC_NOT_FOUND = 5;

/** Fails at once if Temporal is down. The shared client would retry until its deadline. */
export async function reachTemporal({ temporal, timeoutMs }: Required<TimedClient>): Promise<void> {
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
