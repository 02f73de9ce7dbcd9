import { randomBytes } from 'node:crypto';
import { Application, type ApplicationSettings } from './application.ts';
import type { ExitCode, Faults } from './faults.ts';
import type { PodObject } from './objects.ts';

/** A pod as it was when its deletion began, which is when a real one gets SIGTERM. */
export interface Removal {
  namespace: string;
  pod: string;
  uid: string;
  prepared: boolean;
  retiring: boolean;
  ready: boolean;
  atMs: number;
  /** The application's, once it has exited. Never set after a forced deletion. */
  exitCode?: number;
}

/** One start of the application's container. */
export interface Container {
  id: string;
  startedAtMs: number;
  /** Whether the application has finished starting. Until then it answers 503. */
  started: boolean;
  /** How the start before this one ended. */
  lastExitCode?: number;
}

export interface Exit {
  /** The application's. Other containers exit with 0. */
  code: ExitCode;
  atMs: number;
  prepared: boolean;
}

export const CRASH_CODE = 1;
export const KILLED_CODE = 137;

/** 143 is what a shell reports of a process that SIGTERM has ended. */
export function isClean(code: ExitCode): boolean {
  return code === 0 || code === 143;
}

function newContainer(lastExitCode?: number): Container {
  const id = randomBytes(32).toString('hex');
  return { id, startedAtMs: Date.now(), started: false, lastExitCode };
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
  /** Set when its deletion is first seen. */
  removal: Removal | undefined;
  /** The name of the application's container. */
  applicationName = '';
  /** Whether that container passes its probe. A sidecar may still keep the pod unready. */
  applicationReady = false;
  /** Undefined until the application's container has been created. */
  container: Container | undefined;
  crashingContainers: ReadonlySet<string> = new Set();
  /** How often each container has come out of a crash loop. */
  readonly recoveries = new Map<string, number>();
  pulling = false;
  exit: Exit | undefined;
  private probePasses = true;
  private reachable = true;

  constructor(
    public object: PodObject,
    settings: ApplicationSettings,
    /** Settles once the network and the API server show the change. */
    private readonly publish: () => Promise<void>,
  ) {
    this.application = new Application(
      object,
      () => settings,
      () => void publish(),
    );
  }

  get name(): string {
    return this.object.name;
  }

  get uid(): string {
    return this.object.uid;
  }

  get leavingSinceMs(): number | undefined {
    return this.removal?.atMs;
  }

  get prepared(): boolean {
    return this.application.prepared;
  }

  get retiring(): boolean {
    return this.application.retiringSince !== undefined;
  }

  /** Whether the application's own container crashes. */
  get crashing(): boolean {
    return this.crashingContainers.has(this.applicationName);
  }

  /** Whether an init container that crashes keeps the application from starting. */
  get initializing(): boolean {
    return this.object.initContainers.some(
      ({ name, restartPolicy }) => restartPolicy !== 'Always' && this.crashingContainers.has(name),
    );
  }

  get listening(): boolean {
    return this.container !== undefined && !this.crashing && !this.exit && this.reachable;
  }

  /** Whether the application accepts writes and reads, ready or not. */
  get serving(): boolean {
    const { replaying, shutDown } = this.application;
    const isStopping = shutDown || this.leavingSinceMs !== undefined;
    return this.listening && this.started && !replaying && !isStopping;
  }

  get started(): boolean {
    return this.container?.started ?? false;
  }

  /** Fails or passes the readiness probe. The application goes on answering. */
  setReady(ready: boolean): Promise<void> {
    this.probePasses = ready;
    return this.publish();
  }

  /** An unreachable pod refuses connections, while its status stays as it is. */
  setReachable(reachable: boolean): Promise<void> {
    this.reachable = reachable;
    return this.publish();
  }

  /** Restarts the application's container. */
  restartContainer({ crash = false } = {}): Promise<void> {
    this.replaceContainer(crash);
    return this.publish();
  }

  /** Ends the pod in phase Failed, as when its node runs out of memory. */
  fail(): Promise<void> {
    this.end(KILLED_CODE);
    return this.publish();
  }

  /** Every container has exited, for good. */
  end(code: ExitCode): void {
    this.exit = { code, atMs: Date.now(), prepared: this.prepared };
    this.becomeReady(false);
  }

  /** Applies the faults and the start delay. Returns how long that delay still lasts, if it does. */
  advance(faults: Faults): number | undefined {
    if (this.exit) return undefined;
    const keptUnready = faults.has('unready', this.object);
    const crashing = this.crashingOf(faults);
    const hasRecovered = this.crashing && !crashing.has(this.applicationName);
    for (const name of this.crashingContainers) {
      if (!crashing.has(name)) this.recoveries.set(name, (this.recoveries.get(name) ?? 0) + 1);
    }
    this.crashingContainers = crashing;
    this.pulling = faults.has('pulling', this.object) && !this.container;
    if (this.pulling || this.initializing) return undefined;

    const container = hasRecovered
      ? this.replaceContainer(true)
      : (this.container ??= newContainer());
    const remainingMs = container.startedAtMs + faults.startDelayMs - Date.now();
    if (remainingMs <= 0 && !this.crashing && !keptUnready) container.started = true;
    const replaying = faults.has('replaying', this.object);
    this.application.replaying = replaying;
    const servingUnready = faults.has('serving-unready', this.object);
    const hasFault = this.crashing || keptUnready || servingUnready || replaying;
    this.applicationReady =
      container.started && this.probePasses && !hasFault && !this.application.shutDown;
    this.becomeReady(this.applicationReady && crashing.size === 0);
    return remainingMs > 0 && !container.started ? remainingMs : undefined;
  }

  /** An init container that has completed does not run again. */
  private crashingOf(faults: Faults): Set<string> {
    const { containers, initContainers } = this.object;
    const due = initContainers.filter((one) => one.restartPolicy === 'Always' || !this.container);
    const names = [...due, ...containers].map(({ name }) => name);
    const injected = faults
      .activeOn('crashing', this.object)
      .flatMap(({ container }) => container ?? containers.map(({ name }) => name));
    return new Set(names.filter((name) => injected.includes(name)));
  }

  private replaceContainer(crash: boolean): Container {
    this.restartCount++;
    this.application.restart(crash);
    this.applicationReady = false;
    this.becomeReady(false);
    return (this.container = newContainer(crash ? CRASH_CODE : 0));
  }

  becomeReady(ready: boolean): void {
    if (ready !== this.ready) this.readyChangedAtMs = Date.now();
    this.ready = ready;
  }
}
