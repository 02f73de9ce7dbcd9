import { cp, mkdir, mkdtemp, symlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { KubeClient } from '../kube/client.ts';
import { ControlPlane, type Folders } from './control-plane.ts';
import { Kubelet } from './kubelet/kubelet.ts';
import { scratchFolder } from './leftovers.ts';
import { ZONEGATE_MAIN } from './paths.ts';
import { eventually } from './poll.ts';
import { findProgram } from './programs.ts';
import { describeCall, describeRemoval, printEvents, type Say } from './progress.ts';
import type { Service } from './service.ts';
import { checkSettled } from './settled.ts';
import { TEMPORAL_NAMESPACE, TemporalServer } from './temporal.ts';
import { Zonegate } from './zonegate.ts';

/** Everything that `zonegate sandbox` runs, in one temporary folder. */
export class Sandbox {
  controlPlane!: ControlPlane;
  temporal!: TemporalServer;
  kubelet!: Kubelet;
  private readonly folder = scratchFolder('zonegate-sandbox-');
  private readonly services: Service[] = [];
  private readonly stops: (() => unknown)[] = [];
  readonly logFolder = join(this.folder.path, 'logs');
  /** Holds kubectl, temporal and zonegate, for the user's PATH. */
  readonly binFolder = join(this.folder.path, 'bin');

  constructor(private readonly say: Say) {}

  get kube(): KubeClient {
    return this.controlPlane.kube;
  }

  get workflowsUrl(): string {
    return `${this.temporal.uiUrl}/namespaces/${TEMPORAL_NAMESPACE}/workflows`;
  }

  /** Call `stop` afterwards, even if this fails. */
  async start(): Promise<void> {
    const folders = { dataFolder: this.folder.path, logFolder: this.logFolder };
    await mkdir(this.logFolder);
    await this.linkCommands();
    this.controlPlane = await ControlPlane.create(folders);
    this.temporal = await TemporalServer.create(folders);
    this.services.push(...this.controlPlane.services, this.temporal);
    this.stops.push(() => this.kube.close());

    this.say('Starting etcd, kube-apiserver, kube-controller-manager and Temporal...');
    // Both must have ended before a failure is reported, or one would start more after `stop`.
    const starts = [this.controlPlane.start(), this.temporal.start()];
    await Promise.allSettled(starts);
    await Promise.all(starts);

    this.say("Starting a simulated kubelet, and Zonegate's worker and webhook...");
    await this.startKubelet();
    await this.startZonegate(folders);
  }

  settled(): Promise<void> {
    return eventually(() => checkSettled(this.kube), { timeoutMs: 120_000 });
  }

  /** Settles with the name of the first program that ends. */
  firstExit(): Promise<string> {
    return Promise.race(this.services.map(({ name, exited }) => exited.then(() => name)));
  }

  /** Copies the logs to a folder that stays. Undefined if no program has run. */
  async keepLogs(): Promise<string | undefined> {
    if (this.services.length === 0) return undefined;
    const kept = await mkdtemp(join(tmpdir(), 'zonegate-logs-'));
    await cp(this.logFolder, kept, { recursive: true });
    return kept;
  }

  async stop(): Promise<void> {
    for (const stop of this.stops.splice(0).reverse()) await stop();
    await Promise.all(this.services.map((service) => service.kill()));
    await this.folder.remove();
  }

  private async linkCommands(): Promise<void> {
    await mkdir(this.binFolder);
    await symlink(ZONEGATE_MAIN, join(this.binFolder, 'zonegate'));
    for (const name of ['kubectl', 'temporal'] as const) {
      await symlink(await findProgram(name), join(this.binFolder, name));
    }
  }

  private async startKubelet(): Promise<void> {
    const events = printEvents(this.kube, this.say);
    this.stops.push(() => events.stop());
    this.kubelet = await Kubelet.start(this.kube, {
      name: 'node',
      namespaces: 'all',
      direct: false,
      permissive: true,
      onCall: (call) => this.say(describeCall(call)),
      onRemoval: (removal) => this.say(describeRemoval(removal)),
    });
    this.stops.push(() => this.kubelet.stop());
  }

  private async startZonegate(folders: Folders): Promise<void> {
    const zonegate = await Zonegate.create(this.kube, {
      ...folders,
      name: 'zonegate',
      kubeconfig: this.controlPlane.kubeconfig,
      temporalAddress: this.temporal.address,
      namespaces: 'all',
      roles: ['worker', 'webhook'],
      workerFlags: [`--pod-proxy=${this.kubelet.proxyUrl}`],
    });
    this.services.push(...zonegate.processes);
    await zonegate.start();
  }
}
