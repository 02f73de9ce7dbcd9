import { randomBytes } from 'node:crypto';
import { Application, type ApplicationSettings } from './application.ts';
import type { PodObject } from './objects.ts';

/** What keeps a pod from being healthy just now. */
export interface Circumstances {
  crashing: boolean;
  heldUnready: boolean;
  startDelayMs: number;
}

interface Container {
  id: string;
  startedAtMs: number;
  /** Whether the application has finished starting. Until then it answers 503. */
  started: boolean;
}

function newContainer(): Container {
  return { id: randomBytes(32).toString('hex'), startedAtMs: Date.now(), started: false };
}

function timestamp(atMs: number): string {
  return new Date(atMs).toISOString().replace(/\.\d+Z$/, 'Z');
}

/** One pod, from its creation to its removal. A replacement of the same name is another. */
export class SimulatedPod {
  readonly application: Application;
  readonly createdAtMs = Date.now();
  nodeName: string | undefined;
  ip: string | undefined;
  ready = false;
  readyChangedAtMs = Date.now();
  restartCount = 0;
  /** When its deletion was first seen. */
  leavingSinceMs: number | undefined;
  private container: Container | undefined;
  private crashing = false;
  private probePasses = true;
  private reachable = true;

  constructor(
    public object: PodObject,
    settings: ApplicationSettings,
    /** Settles once the network and the API server show the change. */
    private readonly publish: (pod: SimulatedPod) => Promise<void>,
  ) {
    this.application = new Application(object, settings);
  }

  get name(): string {
    return this.object.name;
  }

  get uid(): string {
    return this.object.uid;
  }

  get prepared(): boolean {
    return this.application.prepared;
  }

  get retiring(): boolean {
    return this.application.retiringSince !== undefined;
  }

  get listening(): boolean {
    return this.container !== undefined && !this.crashing && this.reachable;
  }

  get started(): boolean {
    return this.container?.started ?? false;
  }

  /** Fails or passes the readiness probe. The application goes on answering. */
  setReady(ready: boolean): Promise<void> {
    this.probePasses = ready;
    return this.publish(this);
  }

  /** An unreachable pod refuses connections, while its status stays as it is. */
  setReachable(reachable: boolean): Promise<void> {
    this.reachable = reachable;
    return this.publish(this);
  }

  /** As in Mimir, the shutdown mark survives a crash but not a graceful restart. */
  restartContainer({ crash = false } = {}): Promise<void> {
    if (!crash) this.application.prepared = false;
    this.replaceContainer();
    return this.publish(this);
  }

  /** Moves on to the state that is due. Returns how long until the next one is, if any. */
  advance({ crashing, heldUnready, startDelayMs }: Circumstances): number | undefined {
    const container =
      this.crashing && !crashing ? this.replaceContainer() : (this.container ??= newContainer());
    this.crashing = crashing;
    const remainingMs = container.startedAtMs + startDelayMs - Date.now();
    const held = crashing || heldUnready;
    if (remainingMs <= 0 && !held) container.started = true;
    this.becomeReady(container.started && this.probePasses && !held);
    return remainingMs > 0 && !container.started ? remainingMs : undefined;
  }

  status(): object {
    const since = timestamp(this.createdAtMs);
    if (!this.container) {
      const unschedulable = { status: 'False', reason: 'Unschedulable', lastTransitionTime: since };
      return { phase: 'Pending', conditions: [{ type: 'PodScheduled', ...unschedulable }] };
    }
    const { ready, restartCount, crashing } = this;
    const readiness = {
      status: ready ? 'True' : 'False',
      lastTransitionTime: timestamp(this.readyChangedAtMs),
      ...(!ready && { reason: 'ContainersNotReady' }),
    };
    const containerID = `containerd://${this.container.id}`;
    const state = crashing
      ? { waiting: { reason: 'CrashLoopBackOff' } }
      : { running: { startedAt: timestamp(this.container.startedAtMs) } };
    return {
      phase: 'Running',
      podIP: this.ip,
      podIPs: [{ ip: this.ip }],
      startTime: since,
      conditions: [
        { type: 'PodScheduled', status: 'True', lastTransitionTime: since },
        { type: 'Initialized', status: 'True', lastTransitionTime: since },
        { type: 'ContainersReady', ...readiness },
        { type: 'Ready', ...readiness },
      ],
      containerStatuses: this.object.containers.map(({ name, image }) => ({
        name,
        image,
        imageID: image,
        containerID,
        state,
        ready,
        started: !crashing,
        restartCount: restartCount + (crashing ? 1 : 0),
      })),
    };
  }

  private replaceContainer(): Container {
    this.restartCount++;
    this.becomeReady(false);
    return (this.container = newContainer());
  }

  private becomeReady(ready: boolean): void {
    if (ready !== this.ready) this.readyChangedAtMs = Date.now();
    this.ready = ready;
  }
}
