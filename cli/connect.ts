import { KubeClient } from '../kube/client.ts';
import { currentNamespace, loadKubeConfig } from '../kube/config.ts';
import { ReadOnlyKubeClient } from '../kube/read-only.ts';
import { quoted } from '../rules/text.ts';
import { UserError } from '../runtime/errors.ts';
import { type ConnectionSettings, defaultTaskQueue, observersQueue } from '../runtime/settings.ts';
import type { ConnectionOptions } from './options.ts';

export interface Connected {
  kube: KubeClient;
  settings: ConnectionSettings;
}

/** Turns the connection flags into settings and a Kubernetes client. It sends nothing yet. */
export function connect(options: ConnectionOptions): Connected {
  const config = loadKubeConfig(options);
  const named = options.namespace?.flatMap((list) => list.split(',')).map(checkedNamespace);
  const namespaces = options.allNamespaces
    ? 'all'
    : [...new Set(named ?? [currentNamespace(config)])];
  const { kubeconfig, context, temporalAddress, zoneTracker, observeOnly } = options;
  const queue = options.taskQueue ?? defaultTaskQueue(namespaces);
  const taskQueue = observeOnly ? observersQueue(queue) : queue;
  return {
    kube: observeOnly ? new ReadOnlyKubeClient(config) : new KubeClient(config),
    settings: {
      namespaces,
      kubeconfig,
      context,
      temporalAddress,
      taskQueue,
      zoneTracker,
      observeOnly,
    },
  };
}

function checkedNamespace(typed: string): string {
  const name = typed.trim();
  if (/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/.test(name)) return name;
  throw new UserError(`${quoted(typed)} is not a valid namespace name.`);
}
