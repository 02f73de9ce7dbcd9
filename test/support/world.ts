import { Client, Connection } from '@temporalio/client';
import { hasStatus, KubeClient } from '../../kube/client.ts';
import { loadKubeConfig } from '../../kube/config.ts';
import { Discovery } from '../../kube/discovery.ts';
import {
  apiGroupOf,
  BUDGETS,
  EVENTS,
  NAMESPACES,
  NODES,
  pathOf,
  PODS,
  WORKLOAD_RESOURCES,
} from '../../kube/resources.ts';
import type { CommandResult } from '../../sandbox/command.ts';
import { runKubectl } from '../../sandbox/kubectl.ts';
import { Kubelet, type KubeletOptions } from '../../sandbox/kubelet/kubelet.ts';
import { KUBELET_LABEL } from '../../sandbox/kubelet/nodes.ts';
import type { PollOptions } from '../../sandbox/poll.ts';
import { checkSettled } from '../../sandbox/settled.ts';
import { runTemporal } from '../../sandbox/temporal.ts';
import type { Manifest } from './manifests.ts';
import { Cleanup, servers } from './servers.ts';
import { ADMISSION, eventually } from './waiting.ts';

export type KubeletSettings = Omit<KubeletOptions, 'name' | 'namespaces'>;

export interface RecordedEvent {
  kind: string;
  name: string;
  type: string;
  reason: string;
  message: string;
  count: number;
  source: string;
}

const AUTOSCALERS = {
  apiVersion: 'autoscaling/v2',
  kind: 'HorizontalPodAutoscaler',
  plural: 'horizontalpodautoscalers',
};

export function connectKube(kubeconfig = servers().kubeconfig): KubeClient {
  return new KubeClient(loadKubeConfig({ kubeconfig }));
}

/** One test's namespace, with its own nodes and kubelet. */
export class World {
  readonly kube: KubeClient;
  /** What is added here is undone when the test ends, last first. */
  readonly cleanup = new Cleanup();
  kubelet!: Kubelet;
  private readonly discovery: Discovery;
  private readonly ended = new AbortController();
  private temporalClient?: Client;

  constructor(
    readonly namespace: string,
    readonly kubeconfig: string,
    readonly temporalAddress: string,
  ) {
    this.kube = connectKube(kubeconfig);
    this.discovery = new Discovery(this.kube);
  }

  /** Connects a `zonegate` command to this namespace. */
  get connectionFlags(): string[] {
    return [
      `--kubeconfig=${this.kubeconfig}`,
      `--temporal-address=${this.temporalAddress}`,
      `--namespace=${this.namespace}`,
    ];
  }

  async open(settings: KubeletSettings = {}): Promise<void> {
    const { kube, namespace: name } = this;
    this.cleanup.add(() => kube.close());
    await kube.create(pathOf(NAMESPACES), { metadata: { name } });
    this.cleanup.add(() => this.empty());
    this.kubelet = await Kubelet.start(kube, { ...settings, name, namespaces: [name] });
    this.cleanup.add(() => this.kubelet.stop());
    this.cleanup.add(() => this.ended.abort());
  }

  /** A Temporal client. It connects on first use. */
  get client(): Client {
    if (!this.temporalClient) {
      const connection = Connection.lazy({ address: this.temporalAddress });
      this.cleanup.add(() => connection.close());
      this.temporalClient = new Client({ connection });
    }
    return this.temporalClient;
  }

  /** The real kubectl, in this namespace. */
  kubectl(...args: string[]): Promise<CommandResult> {
    return this.kubectlWithInput('', ...args);
  }

  kubectlWithInput(input: string, ...args: string[]): Promise<CommandResult> {
    const options = { input, signal: this.ended.signal };
    return runKubectl(this.kubeconfig, [`--namespace=${this.namespace}`, ...args], options);
  }

  /** `kubectl scale`. A bare name is a StatefulSet; otherwise give `deployment/NAME`. */
  scale(target: string, replicas: number, ...flags: string[]): Promise<CommandResult> {
    return this.kubectl('scale', withKind(target), `--replicas=${replicas}`, ...flags);
  }

  /** The real `temporal` command. */
  temporal(...args: string[]): Promise<CommandResult> {
    return runTemporal(this.temporalAddress, args);
  }

  /** Creates each object, or merges it into the one that exists. */
  async apply(...objects: (Manifest | Manifest[])[]): Promise<void> {
    for (const object of objects.flat()) {
      const resource = await this.discovery.resolve(apiGroupOf(object.apiVersion), object.kind);
      const served = { ...resource, apiVersion: object.apiVersion };
      const { name, namespace = this.namespace } = object.metadata;
      const scope = resource.namespaced ? namespace : undefined;
      try {
        await this.kube.create(pathOf(served, scope), object);
        const remove = () => this.kube.remove(pathOf(served, scope, name)).catch(ignoreMissing);
        if (!resource.namespaced) this.cleanup.add(remove);
      } catch (error) {
        if (!hasStatus(error, 409)) throw error;
        await this.kube.patch(pathOf(served, scope, name), object);
      }
    }
  }

  /** `apply`, then `settled`. */
  async deploy(...objects: (Manifest | Manifest[])[]): Promise<void> {
    await this.apply(...objects);
    await this.settled();
  }

  /** Waits until every workload has just the pods that its spec asks for, and all are ready. */
  settled(options?: PollOptions): Promise<void> {
    return eventually(() => checkSettled(this.kube, this.namespace), options);
  }

  /** An object, as in `get('ingester-zone-a')` or `get('pod/ingester-zone-a-0')`. */
  async get(target: string): Promise<any> {
    return this.kube.get(await this.pathTo(target));
  }

  async list(kind: string): Promise<any[]> {
    return this.kube.list(await this.pathTo(`${kind}/`));
  }

  /** A merge patch. It rejects with an ApiError where the API server refuses it. */
  async patch(target: string, patch: object): Promise<any> {
    const path = await this.pathTo(target);
    return this.againIfLate(() => this.kube.patch(path, patch, ADMISSION));
  }

  /** Sends a write that may need a verdict. A ZonegateWorld repeats one that got none in time. */
  againIfLate<T>(write: () => Promise<T>): Promise<T> {
    return write();
  }

  async remove(target: string): Promise<void> {
    await this.kube.remove(await this.pathTo(target));
  }

  async replicas(target: string): Promise<number> {
    return (await this.get(target)).spec.replicas;
  }

  /** Changes the image of a workload's first container. */
  async setImage(target: string, image: string): Promise<void> {
    const [first, ...others] = (await this.get(target)).spec.template.spec.containers;
    const containers = [{ ...first, image }, ...others];
    await this.patch(target, { spec: { template: { spec: { containers } } } });
  }

  /** One verdict of the eviction API. 201 means evicted. */
  async evict(pod: string, deleteOptions?: object): Promise<{ status: number; message: string }> {
    const metadata = { name: pod };
    const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata, deleteOptions };
    try {
      const path = pathOf(PODS, this.namespace, pod, 'eviction');
      await this.againIfLate(() => this.kube.create(path, eviction));
      return { status: 201, message: '' };
    } catch (error: any) {
      if (error.name !== 'ApiError') throw error;
      return { status: error.status, message: error.message };
    }
  }

  /** The namespace's Events, or those about the objects of one name. */
  async events(name?: string): Promise<RecordedEvent[]> {
    const query = { fieldSelector: name && `involvedObject.name=${name}` };
    const events: any[] = await this.kube.list(pathOf(EVENTS, this.namespace), { query });
    return events.map(({ involvedObject, type, reason, message, count = 1, source }) => ({
      kind: involvedObject.kind,
      name: involvedObject.name,
      type,
      reason,
      message,
      count,
      source: source?.component ?? '',
    }));
  }

  private async pathTo(target: string): Promise<string> {
    const [kind, name] = withKind(target).split('/');
    const resource =
      KNOWN_KINDS[kind.toLowerCase()] ?? (await this.discovery.resolveTyped(kind.toLowerCase()));
    const scope = resource.namespaced === false ? undefined : this.namespace;
    return pathOf(resource, scope, name || undefined);
  }

  /** Deleting the namespace itself would have its controller sweep every kind that there is. */
  private async empty(): Promise<void> {
    const { kube, namespace } = this;
    for (const resource of [AUTOSCALERS, BUDGETS, ...Object.values(WORKLOAD_RESOURCES)]) {
      await kube.remove(pathOf(resource, namespace)).catch(ignoreMissing);
    }
    await kube.remove(pathOf(PODS, namespace), { gracePeriodSeconds: 0 }, { timeoutMs: 120_000 });
    const query = { labelSelector: `${KUBELET_LABEL}=${namespace}` };
    await kube.remove(pathOf(NODES), undefined, { query });
  }
}

const KNOWN_KINDS: Record<string, any> = {
  statefulset: WORKLOAD_RESOURCES.StatefulSet,
  deployment: WORKLOAD_RESOURCES.Deployment,
  replicaset: WORKLOAD_RESOURCES.ReplicaSet,
  pod: PODS,
};

function withKind(target: string): string {
  return target.includes('/') ? target : `statefulset/${target}`;
}

function ignoreMissing(error: unknown): void {
  if (!hasStatus(error, 404)) throw error;
}
