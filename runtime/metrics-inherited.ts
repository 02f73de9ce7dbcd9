import type { Budget, GroupId } from '../rules/snapshot.ts';
import { counter, gauge, histogram } from './metrics.ts';

// rollout-operator's names and labels, so that its dashboards and alerts go on working.

const GROUP = ['namespace', 'rollout_group'] as const;

export const reconciles = {
  total: counter('rollout_operator_group_reconciles_total', 'Reconciles of a group.', GROUP),
  failed: counter(
    'rollout_operator_group_reconciles_failed_total',
    'Reconciles that failed.',
    GROUP,
  ),
  duration: histogram(
    'rollout_operator_group_reconcile_duration_seconds',
    'Length of a reconcile.',
    GROUP,
  ),
  lastSuccess: gauge(
    'rollout_operator_last_successful_group_reconcile_timestamp_seconds',
    "When a group's workflow last answered that it can read its group.",
    GROUP,
  ),
};

export const requests = {
  duration: histogram('rollout_operator_request_duration_seconds', 'Time to answer a request.', [
    'method',
    'route',
    'status_code',
    'ws',
  ]),
  inFlight: gauge('rollout_operator_inflight_requests', 'Requests being answered.', [
    'method',
    'route',
  ]),
};

export const evictions = {
  total: counter('rollout_operator_zpdb_eviction_requests_total', 'Evictions answered.', [
    'reason',
    'status',
  ]),
  inFlight: gauge('rollout_operator_zpdb_inflight_eviction_requests', 'Evictions being answered.'),
};

const CALL = ['path', 'method', 'status_code'] as const;

const apiCalls = histogram(
  'rollout_operator_kubernetes_api_client_request_duration_seconds',
  'Time until the Kubernetes API server answered.',
  CALL,
);

const podCalls = histogram(
  'rollout_operator_pod_http_client_request_duration_seconds',
  'Time until a pod answered.',
  CALL,
);

const budgetsObserved = counter(
  'rollout_operator_zpdb_configurations_observed_total',
  'Changes of zone-aware budgets.',
  ['result'],
);
for (const result of ['updated', 'invalid', 'deleted']) budgetsObserved.inc({ result }, 0);

export function countBudget(budget: Budget | undefined): void {
  const result = budget?.rule.ok ? 'updated' : 'invalid';
  budgetsObserved.inc({ result: budget ? result : 'deleted' });
}

export function reconcileLabels(group: GroupId): Record<(typeof GROUP)[number], string> {
  return { namespace: group.namespace, rollout_group: group.name };
}

/** Such as `core/v1/pods collection`. It holds no name, so there are few series. */
function kindOfPath(path: string): string {
  const [root, ...segments] = path.replace(/\?.*/, '').split('/').slice(1);
  const [group, version, ...rest] = root === 'api' ? ['core', ...segments] : segments;
  const [plural, name, subresource] =
    rest[0] === 'namespaces' && rest.length > 2 ? rest.slice(2) : rest;
  if (plural === undefined) return 'discovery';
  const resource = [group, version, plural, subresource].filter(Boolean).join('/');
  return `${resource} ${name === undefined ? 'collection' : 'object'}`;
}

/** Ends a measurement. No status means no answer. */
type Stopwatch = (status?: number) => void;

function timeCall(calls: typeof apiCalls, method: string, path: string): Stopwatch {
  const stop = calls.startTimer({ method, path });
  return (status) => void stop({ status_code: status ?? 'error' });
}

export function timeApiCall({ method, path }: { method: string; path: string }): Stopwatch {
  return timeCall(apiCalls, method, kindOfPath(path));
}

export function timePodCall(method: string, path: string): Stopwatch {
  return timeCall(podCalls, method, path.replace(/\?.*/, ''));
}
