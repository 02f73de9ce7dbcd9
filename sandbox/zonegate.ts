import type { KubeClient } from '../kube/client.ts';
import { type Certificate, writeCertificate } from './certificate.ts';
import type { Folders } from './control-plane.ts';
import { ZONEGATE_MAIN } from './paths.ts';
import { LOOPBACK, reservePort } from './ports.ts';
import { answersOk, Service, type ServiceOptions } from './service.ts';
import { TcpProxy } from './tcp-proxy.ts';
import { registerWebhooks, unregisterWebhooks } from './webhook-registration.ts';

export type Role = 'worker' | 'webhook' | 'run';

export interface ZonegateOptions extends Folders {
  /** Names the logs and the webhook configurations. */
  name: string;
  kubeconfig: string;
  temporalAddress: string;
  namespaces: readonly string[] | 'all';
  /** One process for each entry. */
  roles: readonly Role[];
  flags?: readonly string[];
  workerFlags?: readonly string[];
  webhookFlags?: readonly string[];
  env?: NodeJS.ProcessEnv;
  /** False leaves the API server unaware of the webhooks until `register`. */
  register?: boolean;
  matchConditions?: boolean;
}

/** One `zonegate worker`, `webhook` or `run`. */
export class ZonegateProcess extends Service {
  constructor(
    options: ServiceOptions,
    readonly role: Role,
    readonly httpUrl: string,
    /** Unused by a worker. */
    readonly httpsPort: number,
  ) {
    super(options);
  }

  get httpsUrl(): string {
    return `https://${LOOPBACK}:${this.httpsPort}`;
  }
}

/** An installation of Zonegate: its processes, its certificate and its webhook configurations. */
export class Zonegate {
  readonly processes: ZonegateProcess[] = [];
  private balancer?: TcpProxy;

  private constructor(
    private readonly kube: KubeClient,
    private readonly options: ZonegateOptions,
    readonly certificate: Certificate,
  ) {}

  /** Nothing runs until `start`. */
  static async create(kube: KubeClient, options: ZonegateOptions): Promise<Zonegate> {
    const certificate = await writeCertificate(options.dataFolder, options.name);
    const zonegate = new Zonegate(kube, options, certificate);
    for (const role of options.roles) await zonegate.add(role);
    return zonegate;
  }

  get workers(): ZonegateProcess[] {
    return this.processes.filter(({ role }) => role !== 'webhook');
  }

  get webhooks(): ZonegateProcess[] {
    return this.processes.filter(({ role }) => role !== 'worker');
  }

  /** What any `zonegate` command needs to reach this installation. */
  get connectionFlags(): string[] {
    const { kubeconfig, temporalAddress, namespaces } = this.options;
    const scope =
      namespaces === 'all' ? ['--all-namespaces'] : namespaces.map((name) => `--namespace=${name}`);
    return [`--kubeconfig=${kubeconfig}`, `--temporal-address=${temporalAddress}`, ...scope];
  }

  async start(): Promise<void> {
    await Promise.all(this.processes.map((process) => process.start()));
    if (this.options.register ?? true) await this.register();
  }

  async register(): Promise<void> {
    const ports = this.webhooks.map(({ httpsPort }) => httpsPort);
    if (ports.length > 1) this.balancer ??= await TcpProxy.start(ports);
    const port = this.balancer?.port ?? ports[0];
    if (port === undefined) return;
    const { name, namespaces, matchConditions } = this.options;
    const target = { url: `https://${LOOPBACK}:${port}`, caPem: this.certificate.pem };
    await registerWebhooks(this.kube, { name, namespaces, matchConditions, ...target });
  }

  /** The API server may go on calling the webhooks for a moment. */
  unregister(): Promise<void> {
    return unregisterWebhooks(this.kube, this.options.name);
  }

  async stop(): Promise<void> {
    await Promise.all(this.processes.map((process) => process.kill()));
    await this.balancer?.stop();
    this.balancer = undefined;
  }

  /** Adds a process that has not been started. */
  async add(role: Role): Promise<ZonegateProcess> {
    const { name, logFolder, env, flags = [], workerFlags = [], webhookFlags = [] } = this.options;
    const [httpPort, httpsPort] = [await reservePort(), await reservePort()];
    const servingFlags = [
      `--https-port=${httpsPort}`,
      `--tls-cert-file=${this.certificate.certFile}`,
      `--tls-key-file=${this.certificate.keyFile}`,
    ];
    const args = [
      ZONEGATE_MAIN,
      role,
      ...this.connectionFlags,
      `--bind-address=${LOOPBACK}`,
      `--http-port=${httpPort}`,
      ...flags,
      ...(role === 'webhook' ? [] : workerFlags),
      ...(role === 'worker' ? [] : [...servingFlags, ...webhookFlags]),
    ];
    const httpUrl = `http://${LOOPBACK}:${httpPort}`;
    const number = this.processes.filter((other) => other.role === role).length + 1;
    const service = {
      name: `${name}-${role}-${number}`,
      program: process.execPath,
      args,
      env,
      logFolder,
      probe: answersOk(`${httpUrl}/ready`),
    };
    const added = new ZonegateProcess(service, role, httpUrl, httpsPort);
    this.processes.push(added);
    return added;
  }
}
