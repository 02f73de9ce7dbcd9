import type { LimitFunction } from 'p-limit';
import { hasStatus, type KubeClient } from '../../kube/client.ts';
import { pathOf, PODS } from '../../kube/resources.ts';
import { messageOf } from '../../runtime/errors.ts';
import type { Log } from '../../runtime/log.ts';
import type { ExitCode, Faults } from './faults.ts';
import type { PodNetwork } from './network.ts';
import { applicationOf } from './objects.ts';
import { statusOf } from './pod-status.ts';
import { type Circumstances, CRASH_CODE, isClean, KILLED_CODE, type SimulatedPod } from './pod.ts';
import type { Ring } from './ring.ts';
import { bind } from './scheduler.ts';
import { Serial } from './serial.ts';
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
  noteExit: (pod: SimulatedPod, exitCode: number) => void;
}

export interface Runner {
  readonly pod: SimulatedPod;
  /** Acts on the pod as it is now. */
  sync(): Promise<void>;
  /** The pod is gone, or the kubelet is stopping. */
  end(): Promise<void>;
}

const RETRY_MS = 500;

/** Takes one pod through scheduling, running and termination. */
export class PodRunner implements Runner {
  private readonly serial = new Serial(() => this.stepOrRetry());
  private bound = false;
  private mounted = false;
  private ended = false;
  private reported = '';
  private restartsSeen = 0;
  private restartsAtJoin: number | undefined;

  constructor(
    readonly pod: SimulatedPod,
    private readonly host: RunnerHost,
  ) {}

  sync(): Promise<void> {
    return this.serial.request();
  }

  end(): Promise<void> {
    this.ended = true;
    return this.sync();
  }

  private async stepOrRetry(): Promise<number | undefined> {
    try {
      return await this.step();
    } catch (error) {
      // These mean that the pod is gone or replaced, which the watch is about to say.
      if (!hasStatus(error, 404, 409, 422)) {
        this.host.log.debug(`Cannot run pod ${this.pod.name}: ${messageOf(error)}`);
      }
      return RETRY_MS;
    }
  }

  private async step(): Promise<number | undefined> {
    const { pod, host } = this;
    if (this.ended) {
      host.network.disconnect(pod);
      return undefined;
    }
    if (pod.leavingSinceMs !== undefined) return this.terminate(pod.leavingSinceMs);
    const nextMs = (await this.schedule()) ? await this.run() : undefined;
    await this.report();
    return nextMs;
  }

  private async schedule(): Promise<boolean> {
    const { pod, host } = this;
    if (pod.object.nodeName !== undefined) pod.nodeName = pod.object.nodeName;
    if (this.bound || pod.object.nodeName !== undefined) return true;
    if (host.faults.isHeld('pending', pod.object)) return false;
    // Noted before the binding is stored, so that pods created together spread out.
    const nodeName = (pod.nodeName = host.nodeFor(pod));
    if (nodeName === undefined) return false;
    await host.limit(() => bind(host.kube, pod.object, nodeName));
    return (this.bound = true);
  }

  private async run(): Promise<number | undefined> {
    const { pod, host } = this;
    pod.ip ??= await host.network.nextAddress();
    if (!this.mounted) {
      pod.application.volume = await host.limit(() => host.volumes.mount(pod.object));
      this.mounted = true;
    }
    // A deletion may have come during those waits.
    if (pod.leavingSinceMs !== undefined) return 0;
    pod.applicationName = applicationOf(pod.object, host.preparePortsOf(pod));
    const nextMs = pod.advance(this.circumstances());
    if (pod.started && pod.restartCount !== this.restartsAtJoin) {
      this.restartsAtJoin = pod.restartCount;
      host.ring.join(pod);
    }
    // A restart breaks the connections that the old container had.
    if (!pod.listening || pod.restartCount !== this.restartsSeen) host.network.disconnect(pod);
    this.restartsSeen = pod.restartCount;
    if (pod.listening) await host.network.connect(pod, host.portsOf(pod));
    return nextMs;
  }

  private circumstances(): Circumstances {
    const { object } = this.pod;
    const { faults, delays } = this.host;
    const crashing = faults
      .holdsOn('crashing', object)
      .flatMap(({ container }) => container ?? object.containers.map(({ name }) => name));
    return {
      crashing: new Set(crashing),
      pulling: faults.isHeld('pulling', object),
      heldUnready: faults.isHeld('unready', object),
      servingUnready: faults.isHeld('serving-unready', object),
      replaying: faults.isHeld('replaying', object),
      startDelayMs: delays().startDelayMs,
    };
  }

  private async report(): Promise<void> {
    const { namespace, name, uid } = this.pod.object;
    const status = statusOf(this.pod);
    const text = JSON.stringify(status);
    if (text === this.reported) return;
    const path = pathOf(PODS, namespace, name, 'status');
    await this.host.limit(() => this.host.kube.patch(path, { metadata: { uid }, status }));
    this.reported = text;
  }

  /** Until its time is up, a terminating pod stays as ready and as reachable as it was. */
  private async terminate(sinceMs: number): Promise<number | undefined> {
    const { pod, host } = this;
    if (!pod.listening) host.network.disconnect(pod);
    if (host.faults.isHeld('terminating', pod.object)) return undefined;
    const remainingMs = sinceMs + host.delays().terminationDelayMs - Date.now();
    if (remainingMs > 0) return remainingMs;
    if (pod.container && pod.object.graceSeconds !== 0) {
      const graceLeftMs = sinceMs + (pod.object.graceSeconds ?? 0) * 1000 - Date.now();
      const code = pod.exit?.code ?? this.stopApplication(graceLeftMs);
      if (code === undefined) return graceLeftMs;
      host.noteExit(pod, code === 'unknown' ? KILLED_CODE : code);
      host.network.disconnect(pod);
      await this.report();
    }
    host.network.disconnect(pod);
    const { namespace, name, uid } = pod.object;
    const options = { gracePeriodSeconds: 0, preconditions: { uid } };
    await host.limit(() => host.kube.remove(pathOf(PODS, namespace, name), options));
    this.ended = true;
    return undefined;
  }

  /** Returns the exit code, or undefined while the application is still trying to flush. */
  private stopApplication(graceLeftMs: number): ExitCode | undefined {
    const { pod, host } = this;
    const codes = new Map<string, ExitCode>();
    for (const { container, code = 0 } of host.faults.holdsOn('exit', pod.object)) {
      codes.set(container ?? pod.applicationName, code);
    }
    let code = codes.get(pod.applicationName) ?? (pod.crashing ? CRASH_CODE : 0);
    if (isClean(code) && !pod.application.stop()) {
      if (graceLeftMs > 0) return undefined;
      code = KILLED_CODE;
    }
    pod.end(code, codes);
    return code;
  }
}
