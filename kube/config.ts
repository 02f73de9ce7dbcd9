import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { messageOf } from '../rules/text.ts';
import { KubeConfig } from './kube-config.ts';
import { UserError } from '../runtime/errors.ts';
import type { ConnectionSettings } from '../runtime/settings.ts';

const NO_CLUSTER = 'No Kubernetes cluster is configured. Set KUBECONFIG or --kubeconfig.';

type KubeConfigChoice = Pick<ConnectionSettings, 'kubeconfig' | 'context'>;

/** Looks where kubectl looks: the flag, `KUBECONFIG`, the home folder, then the pod's own token. */
export function loadKubeConfig({ kubeconfig, context }: KubeConfigChoice): KubeConfig {
  const config = new KubeConfig();
  const homeFile = join(homedir(), '.kube', 'config');
  const source = kubeconfig ?? (process.env.KUBECONFIG || undefined);
  try {
    if (kubeconfig !== undefined) config.loadFromFile(kubeconfig);
    else if (source !== undefined || existsSync(homeFile)) config.loadFromDefault();
    else if (process.env.KUBERNETES_SERVICE_HOST) config.loadFromCluster();
  } catch (error) {
    // client-node throws a TypeError for an empty file.
    if (error instanceof TypeError) throw new UserError(NO_CLUSTER);
    // A YAML error goes on to quote the file, and the file holds credentials.
    const [cause = ''] = messageOf(error).split('\n');
    throw new UserError(`Cannot read the kubeconfig ${source ?? homeFile}: ${cause}`);
  }
  if (context !== undefined) {
    if (!config.getContextObject(context)) {
      throw new UserError(`The kubeconfig has no context named "${context}".`);
    }
    config.setCurrentContext(context);
  }
  if (!config.getCurrentCluster()) throw new UserError(NO_CLUSTER);
  return config;
}

export function currentNamespace(config: KubeConfig): string {
  return config.getContextObject(config.getCurrentContext())?.namespace?.trim() || 'default';
}
