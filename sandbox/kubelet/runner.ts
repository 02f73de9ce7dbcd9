import type { LimitFunction } from 'p-limit';
import { hasStatus, type KubeClient } from '../../kube/client.ts';
import { pathOf, PODS } from '../../kube/resources.ts';
import { messageOf } from '../../runtime/errors.ts';
import type { Log } from '../../runtime/log.ts';
import type { Faults } from './faults.ts';
import type { PodNetwork } from './network.ts';
import type { SimulatedPod } from './pod.ts';
import type { Ring } from './ring.ts';
import { bind } from './scheduler.ts';
import type { Volumes } from './volumes.ts';

/** What a runner needs of its kubelet. */
export interface RunnerHost {
  kube: KubeClient;
  log: Log;
  faults: Faults;
  network: PodNetwork;
  ring: Ring;
  volumes: Volumes;
  /** Bounds the requests to the API server. */
  limit: LimitFunction;
  delays: () => { startDelayMs: number; terminationDelayMs: number };
  nodeFor: (pod: SimulatedPod) => string | undefined;
  portsOf: (pod: SimulatedPod) => number[];
  /** Those of its ports that its workload's keys name. */
  preparePortsOf: (pod: SimulatedPod) => number[];
  /** Call it once the application of a deleted pod has exited. */
  recordExit: (pod: SimulatedPod, exitCode: number) => void;
}

const RETRY_MS = 500;

/** Takes one pod through scheduling, running and termination, one step at a time. */
export abstract class Runner {
  protected ended = false;
  private bound = false;
  private reported = '';
  private lastStep: Promise<void> = Promise.resolve();
  private isQueued = false;
  private timer?: NodeJS.Timeout;

  constructor(
    readonly pod: SimulatedPod,
    protected readonly host: RunnerHost,
  ) {}

  /** Settles after a step that began after this call. Calls during a step share the next one. */
  sync(): Promise<void> {
    if (this.isQueued) return this.lastStep;
    this.isQueued = true;
    this.lastStep = this.lastStep.then(async () => {
      this.isQueued = false;
      clearTimeout(this.timer);
      const delayMs = await this.stepOrRetry();
      if (delayMs === undefined) return;
      this.timer = setTimeout(() => void this.sync(), delayMs).unref();
    });
    return this.lastStep;
  }

  /** The pod is gone, or the kubelet is stopping. */
  end(): Promise<void> {
    this.ended = true;
    return this.sync();
  }

  /** Acts on the pod as it is now. Returns the milliseconds until the next step, if one is due. */
  protected abstract step(): Promise<number | undefined>;

  protected get path(): string {
    return pathOf(PODS, this.pod.object.namespace, this.pod.name);
  }

  /** Returns whether the pod has a node. */
  protected async schedule(staysPending?: () => boolean): Promise<boolean> {
    const { pod, host } = this;
    if (pod.object.nodeName !== undefined) pod.nodeName = pod.object.nodeName;
    if (this.bound || pod.object.nodeName !== undefined) return true;
    if (staysPending?.()) return false;
    // Noted before the binding is stored, so that pods created together spread out.
    const nodeName = (pod.nodeName = host.nodeFor(pod));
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

  private async stepOrRetry(): Promise<number | undefined> {
    try {
      return await this.step();
    } catch (error) {
      // These mean that the pod is gone or replaced, which the watch is about to say.
      if (!hasStatus(error, 404, 409, 422)) {
        this.host.log.warn(`Cannot run pod ${this.pod.name}: ${messageOf(error)}`);
      }
      return RETRY_MS;
    }
  }
}
