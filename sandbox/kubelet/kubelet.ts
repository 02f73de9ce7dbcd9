import pLimit from 'p-limit';
import type { KubeClient } from '../../kube/client.ts';
import { Informer, type InformerOptions } from '../../kube/informer.ts';
import { NODES, pathOf, PODS, WORKLOAD_RESOURCES } from '../../kube/resources.ts';
import { createLog } from '../../runtime/log.ts';
import type { KeyPair } from '../../runtime/self-signed.ts';
import { eventually } from '../poll.ts';
import { answer, callOf, type Exchange, type PodCall } from './answering.ts';
import { type ApplicationSettings, partitionOf } from './application.ts';
import { Faults, matches, type PodMatcher } from './faults.ts';
import { PodNetwork } from './network.ts';
import { KUBELET_LABEL, Nodes } from './nodes.ts';
import {
  owns,
  parseNode,
  parsePod,
  parseWorkloadPorts,
  type PodObject,
  type WorkloadPorts,
} from './objects.ts';
import { PodRunner } from './pod-runner.ts';
import { type Removal, SimulatedPod } from './pod.ts';
import { byName, Ring, ringPath } from './ring.ts';
import type { Runner, RunnerHost } from './runner.ts';
import { chooseNode } from './scheduler.ts';
import { Volumes } from './volumes.ts';
import { type Write, type WriteOptions, Writes } from './writes.ts';

export type { Removal };

export interface KubeletOptions {
  /** Its nodes are `<name>-zone-a-1` and so on. */
  name: string;
  namespaces: readonly string[] | 'all';
  /** Whether each pod listens on its own address. If not, it is reached through `proxyUrl`. */
  direct?: boolean;
  /** Makes the pods' own ports serve only HTTPS. */
  tls?: KeyPair;
  /** Adds a node for a `nodeSelector` that no node meets, and answers on any path. */
  permissive?: boolean;
  startDelayMs?: number;
  terminationDelayMs?: number;
  /** Runs a pod in place of the simulated application, where it returns a runner. */
  runnerFor?: (pod: SimulatedPod, host: RunnerHost) => Runner | undefined;
  onCall?: (call: PodCall) => void;
  onRemoval?: (removal: Removal) => void;
}

const REQUESTS_AT_ONCE = 16;
const ZONES = ['zone-a', 'zone-b', 'zone-c'];

/** Plays scheduler, kubelet and application for the pods of some namespaces, on its own nodes. */
export class Kubelet extends Faults implements ApplicationSettings {
  ingestStorage = false;
  marksVolumes = false;
  readonly ring = new Ring();
  readonly writes: Writes;
  readonly anyPath: boolean;
  readonly inactivePartitions = new Map<string, number>();
  /** Oldest first, as are the removals. */
  readonly calls: PodCall[] = [];
  readonly removals: Removal[] = [];
  /** For the worker's `--pod-proxy`. */
  proxyUrl = '';

  private readonly runners = new Map<string, Runner>();
  private readonly informers: Informer<unknown>[] = [];
  private readonly workloads = new Set<WorkloadPorts>();
  private readonly nodes: Nodes;
  private readonly host: RunnerHost;

  private constructor(
    private readonly kube: KubeClient,
    private readonly options: KubeletOptions,
  ) {
    super(() => this.syncWhere(() => true));
    this.startDelayMs = options.startDelayMs ?? 0;
    this.terminationDelayMs = options.terminationDelayMs ?? 0;
    this.anyPath = options.permissive ?? false;
    this.nodes = new Nodes(kube, options.name);
    const volumes = new Volumes(kube);
    this.writes = new Writes(this.ring, volumes, () => this.pods());
    this.host = {
      kube,
      faults: this,
      network: new PodNetwork({
        direct: options.direct ?? true,
        tls: options.tls,
        serve: (exchange) => void this.serve(exchange),
        pageAt: (path) => this.ring.pageAt(path),
      }),
      ring: this.ring,
      volumes,
      limit: pLimit(REQUESTS_AT_ONCE),
      nodeFor: (pod) => this.nodeFor(pod),
      preparePortsOf: (pod) => [...this.workloads].flatMap((it) => (owns(it, pod) ? it.ports : [])),
    };
  }

  static async start(kube: KubeClient, options: KubeletOptions): Promise<Kubelet> {
    const kubelet = new Kubelet(kube, options);
    try {
      await kubelet.begin();
    } catch (error) {
      await kubelet.stop();
      throw error;
    }
    return kubelet;
  }

  /** Leaves the Node and Pod objects as they are. */
  async stop(): Promise<void> {
    for (const informer of this.informers) informer.stop();
    await Promise.all([...this.runners.values()].map((runner) => runner.end()));
    this.host.network.stop();
  }

  /** The pods that exist, terminating ones included, in the natural order of their names. */
  pods(matcher: PodMatcher = () => true): SimulatedPod[] {
    return [...this.runners.values()]
      .map(({ pod }) => pod)
      .filter((pod) => matches(matcher, pod.object))
      .sort((a, b) => byName.compare(a.name, b.name));
  }

  pod(matcher: PodMatcher): SimulatedPod {
    const [pod] = this.pods(matcher);
    if (pod) return pod;
    throw new Error(`There is no pod ${typeof matcher === 'string' ? matcher : 'that matches'}.`);
  }

  /** The names of the pods that exist and are prepared for shutdown. */
  prepared(): string[] {
    return this.pods().flatMap((pod) => (pod.prepared ? [pod.name] : []));
  }

  /** The names of the pods that got a call with this method, each once. */
  called(method: string): string[] {
    const names = this.calls.filter((call) => call.method === method).map((call) => call.pod);
    return [...new Set(names)].sort((a, b) => byName.compare(a, b));
  }

  nodeNames(zone?: string): string[] {
    const names = this.nodes.inZone(zone).map(({ name }) => name);
    return names.sort();
  }

  /** The group's ring page, as JSON. */
  ringUrl(group = 'ingester'): string {
    return this.proxyUrl + ringPath(this.namespace, group);
  }

  /** Replicates one write across the group's zones. `writes` keeps the record. */
  write(group = 'ingester', options: WriteOptions = {}): Write {
    return this.writes.write(this.namespace, group, options);
  }

  upload(pod: PodObject, writes: Set<number>): boolean {
    if (this.has('broken-storage', pod)) return false;
    this.writes.store(writes);
    return true;
  }

  private get namespace(): string {
    const { namespaces } = this.options;
    return (namespaces === 'all' ? undefined : namespaces[0]) ?? 'default';
  }

  private async begin(): Promise<void> {
    const { name, namespaces } = this.options;
    this.proxyUrl = await this.host.network.startProxy();
    await Promise.all(ZONES.map((zone) => this.nodes.addZone(zone)));
    await this.watch({
      path: pathOf(NODES),
      labelSelector: `${KUBELET_LABEL}=${name}`,
      parse: parseNode,
      onChange: (before, after) => {
        this.nodes.update(before, after);
        this.syncWhere((pod) => pod.nodeName === undefined);
      },
    });
    const scopes = namespaces === 'all' ? [undefined] : namespaces;
    await Promise.all(scopes.map((namespace) => this.watchNamespace(namespace)));
  }

  private async watchNamespace(namespace: string | undefined): Promise<void> {
    const workloads = Object.values(WORKLOAD_RESOURCES).map((resource) =>
      this.watch({
        path: pathOf(resource, namespace),
        parse: parseWorkloadPorts,
        onChange: (before, after) => this.workloadChanged(before, after),
      }),
    );
    const pods = this.watch({
      path: pathOf(PODS, namespace),
      parse: parsePod,
      onChange: (before, after) => this.podChanged(before, after),
    });
    await Promise.all([...workloads, pods]);
  }

  private async watch<T>(options: InformerOptions<T>): Promise<void> {
    const informer = new Informer(this.kube, createLog('silent'), options).start();
    this.informers.push(informer as Informer<unknown>);
    await eventually(() => {
      if (informer.state !== 'watching') throw new Error(`Cannot watch ${options.path}.`);
    });
  }

  private workloadChanged(before?: WorkloadPorts, after?: WorkloadPorts): void {
    if (before) this.workloads.delete(before);
    if (!after?.ports.length) return;
    this.workloads.add(after);
    if (String(before?.ports) !== String(after.ports)) this.syncWhere((pod) => owns(after, pod));
  }

  private podChanged(before: PodObject | undefined, after: PodObject | undefined): void {
    if (before && before.uid !== after?.uid) this.podGone(before);
    if (!after) return;
    const runner = this.runners.get(after.uid) ?? this.addRunner(after);
    runner.pod.object = after;
    if (after.terminating) this.recordRemoval(runner.pod);
    void runner.sync();
  }

  private addRunner(object: PodObject): Runner {
    const pod = new SimulatedPod(object, this, () => runner.sync());
    const runner: Runner =
      this.options.runnerFor?.(pod, this.host) ?? new PodRunner(pod, this.host);
    this.runners.set(object.uid, runner);
    return runner;
  }

  private podGone(object: PodObject): void {
    const runner = this.runners.get(object.uid);
    if (!runner) return;
    this.recordRemoval(runner.pod);
    if (!runner.pod.exit) runner.pod.end('unknown');
    this.runners.delete(object.uid);
    void runner.end();
    // Mimir deletes an inactive partition that has no owner left.
    const partition = partitionOf(object);
    if (!this.inactivePartitions.has(partition)) return;
    const owners = this.pods((other) => partitionOf(other) === partition);
    if (owners.length === 0) this.inactivePartitions.delete(partition);
  }

  private recordRemoval(pod: SimulatedPod): void {
    if (pod.removal) return;
    const atMs = Date.now();
    const { name, uid, prepared, retiring, ready } = pod;
    const { namespace } = pod.object;
    const removal: Removal = { namespace, pod: name, uid, prepared, retiring, ready, atMs };
    if (typeof pod.exit?.code === 'number') removal.exitCode = pod.exit.code;
    pod.removal = removal;
    this.removals.push(removal);
    this.options.onRemoval?.(removal);
  }

  private syncWhere(concerned: (pod: PodObject) => boolean): void {
    for (const runner of this.runners.values()) {
      if (concerned(runner.pod.object)) void runner.sync();
    }
  }

  private nodeFor(pod: PodObject): string | undefined {
    if (this.options.permissive) this.nodes.provideFor(pod).catch(() => undefined);
    const counts = new Map<string | undefined, number>();
    for (const { pod: other } of this.runners.values()) {
      counts.set(other.nodeName, (counts.get(other.nodeName) ?? 0) + 1);
    }
    return chooseNode(pod, this.nodes.inZone(), (name) => counts.get(name) ?? 0);
  }

  private async serve(exchange: Exchange): Promise<void> {
    const call = callOf(exchange);
    this.calls.push(call);
    await answer(exchange, call, this);
    this.options.onCall?.(call);
  }
}
