import type { LimitFunction } from 'p-limit';
import type { KubeClient } from '../../kube/client.ts';
import { pathOf, PODS } from '../../kube/resources.ts';
import { Batcher } from '../../runtime/batcher.ts';
import type { Faults } from './faults.ts';
import type { PodNetwork } from './network.ts';
import type { PodObject } from './objects.ts';
import { unscheduledStatus } from './pod-status.ts';
import type { SimulatedPod } from './pod.ts';
import type { Ring } from './ring.ts';
import { bind } from './scheduler.ts';
import type { Volumes } from './volumes.ts';

/** What a runner needs of its kubelet. */
export interface RunnerHost {
  kube: KubeClient;
  faults: Faults;
  network: PodNetwork;
  ring: Ring;
  volumes: Volumes;
  /** Bounds the requests to the API server. */
  limit: LimitFunction;
  nodeFor: (pod: PodObject) => string | undefined;
  /** The ports that its workload's keys name. */
  preparePortsOf: (pod: PodObject) => number[];
}

const RETRY_MS = 500;

/** Takes one pod through scheduling, running and termination, one step at a time. */
export abstract class Runner {
  private ended = false;
  /** Whether we have bound the pod, which the watch may not show yet. */
  private bound = false;
  private reported = '';
  private readonly steps = new Batcher<void>();
  private timer?: NodeJS.Timeout;

  constructor(
    readonly pod: SimulatedPod,
    protected readonly host: RunnerHost,
  ) {}

  /** Settles after a step that began after this call. Calls during a step share the next one. */
  sync(): Promise<void> {
    return this.steps.call(this.pod.uid, async () => {
      clearTimeout(this.timer);
      // Most failures mean that the pod is gone or replaced, which the watch is about to say.
      const delayMs = await this.step().catch(() => RETRY_MS);
      if (delayMs !== undefined) this.timer = setTimeout(() => void this.sync(), delayMs).unref();
    });
  }

  /** The pod is gone, or the kubelet is stopping. */
  end(): Promise<void> {
    this.ended = true;
    return this.sync();
  }

  // Each of these two returns the milliseconds until the next step, if one is due.
  protected abstract run(): Promise<number | undefined>;
  protected abstract terminate(sinceMs: number): Promise<number | undefined>;
  protected abstract cleanUp(): Promise<void> | void;
  protected abstract status(): object;

  /** A second deletion may shorten the grace period. */
  protected graceLeftMs(sinceMs: number): number {
    return sinceMs + (this.pod.object.graceSeconds ?? 0) * 1000 - Date.now();
  }

  private async step(): Promise<number | undefined> {
    const { pod } = this;
    if (this.ended) {
      await this.cleanUp();
      return undefined;
    }
    if (pod.leavingSinceMs !== undefined) return this.terminate(pod.leavingSinceMs);
    const hasNode = await this.schedule();
    const nextMs = hasNode ? await this.run() : undefined;
    await this.report(hasNode || pod.exit ? this.status() : unscheduledStatus(pod));
    return nextMs;
  }

  private get path(): string {
    return pathOf(PODS, this.pod.object.namespace, this.pod.name);
  }

  /** Returns whether the pod has a node. */
  private async schedule(): Promise<boolean> {
    const { pod, host } = this;
    if (pod.object.nodeName !== undefined) pod.nodeName = pod.object.nodeName;
    if (this.bound || pod.object.nodeName !== undefined) return true;
    if (host.faults.has('pending', pod.object)) return false;
    // Noted before the binding is stored, so that pods created together spread out.
    const nodeName = (pod.nodeName = host.nodeFor(pod.object));
    if (nodeName === undefined) return false;
    await host.limit(() => bind(host.kube, pod.object, nodeName));
    return (this.bound = true);
  }

  protected async report(status: object): Promise<void> {
    const text = JSON.stringify(status);
    if (text === this.reported) return;
    const patch = { metadata: { uid: this.pod.uid }, status };
    await this.host.limit(() => this.host.kube.patch(`${this.path}/status`, patch));
    this.reported = text;
  }

  protected async remove(): Promise<void> {
    const options = { gracePeriodSeconds: 0, preconditions: { uid: this.pod.uid } };
    await this.host.limit(() => this.host.kube.remove(this.path, options));
    this.ended = true;
  }
}
