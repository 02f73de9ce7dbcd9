import {
  type Client,
  isGrpcServiceError,
  WorkflowExecutionAlreadyStartedError,
  type WorkflowHandle,
} from '@temporalio/client';
import proto from '@temporalio/proto';
import { sleep } from '../runtime/wait.ts';
import { SEARCH_ATTRIBUTES } from '../workflows/contract/visibility.ts';

export const ATTRIBUTE_NAMES = Object.values(SEARCH_ATTRIBUTES).map(({ name }) => name);
/** A registration gives up after this long, and its lock ends by itself. */
export const REGISTER_TIMEOUT_MS = 5000;
/** The ID, the type and the task queue of the workflow that serves as the lock. */
export const REGISTRATION_LOCK = 'zonegate-search-attributes';

const KEYWORD = proto.temporal.api.enums.v1.IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD;
const LOCK_RETRY_MS = 200;
const GRPC_INVALID_ARGUMENT = 3;
const GRPC_PERMISSION_DENIED = 7;
const GRPC_UNIMPLEMENTED = 12;

/** Temporal lacks some of the attributes and will not add them, as when no column is free. */
export class AttributesRefused extends Error {}

/** Whether the server, or a proxy before it, keeps the operator service from us. */
export function isForbidden(error: unknown): boolean {
  const codes: number[] = [GRPC_PERMISSION_DENIED, GRPC_UNIMPLEMENTED];
  return isGrpcServiceError(error) && codes.includes(error.code);
}

export async function missingAttributes(client: Client): Promise<string[]> {
  const { customAttributes } = await client.connection.operatorService.listSearchAttributes({
    namespace: client.options.namespace,
  });
  return ATTRIBUTE_NAMES.filter((name) => !(name in customAttributes));
}

/**
 * Processes take turns. A SQL store before Temporal 1.31.1 gives a name one column for each
 * simultaneous request, and then reads and writes any one of them.
 */
export async function registerAttributes(client: Client): Promise<void> {
  do {
    const lock = await tryLock(client);
    if (lock) return addMissing(client).finally(() => unlock(lock));
    await sleep(LOCK_RETRY_MS);
  } while ((await missingAttributes(client)).length > 0);
}

/** One request adds all of them or none. */
async function addMissing(client: Client): Promise<void> {
  const missing = await missingAttributes(client);
  if (missing.length === 0) return;
  const searchAttributes = Object.fromEntries(missing.map((name) => [name, KEYWORD]));
  await client.connection.operatorService
    .addSearchAttributes({ namespace: client.options.namespace, searchAttributes })
    .catch((error: unknown) => {
      const refusals: number[] = [GRPC_INVALID_ARGUMENT, GRPC_PERMISSION_DENIED];
      if (!isGrpcServiceError(error) || !refusals.includes(error.code)) throw error;
      throw new AttributesRefused(`Temporal does not add ${missing.join(', ')}: ${error.details}`);
    });
}

/** Temporal lets only one workflow of an ID be open. No worker runs this one. */
function tryLock(client: Client): Promise<WorkflowHandle | undefined> {
  return client.workflow
    .start(REGISTRATION_LOCK, {
      workflowId: REGISTRATION_LOCK,
      taskQueue: REGISTRATION_LOCK,
      workflowExecutionTimeout: REGISTER_TIMEOUT_MS,
    })
    .catch((error: unknown) => {
      if (error instanceof WorkflowExecutionAlreadyStartedError) return undefined;
      throw error;
    });
}

/** A lock that cannot be ended times out. */
async function unlock(lock: WorkflowHandle): Promise<void> {
  await lock.terminate('The registration has ended').catch(() => undefined);
}
