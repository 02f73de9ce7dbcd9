import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ControlPlane } from '../../sandbox/control-plane.ts';
import type { SimulatedPod } from '../../sandbox/kubelet/pod.ts';
import { scratchFolder } from '../../sandbox/leftovers.ts';
import { TcpProxy } from '../../sandbox/tcp-proxy.ts';
import { TemporalServer } from '../../sandbox/temporal.ts';
import { registerWebhooks } from '../../sandbox/webhook-registration.ts';
import { Zonegate } from '../../sandbox/zonegate.ts';
import type { Cleanup } from '../support/servers.ts';
import { World } from '../support/world.ts';
import { type Evidence, noEvidence } from './evidence.ts';
import { GROUPS, manifestsOf, RETIRE_PATH } from './groups.ts';
import { LaterWebhook } from './later-webhook.ts';
import { serveHttps, Tap } from './tap.ts';
import { Watch } from './watch.ts';
import { Writer } from './writer.ts';

const NAMESPACE = 'soak';
const WORKER_FLAGS = [
  '--write-timeout=5s',
  '--prepare-attempt-timeout=4s',
  '--prepare-timeout=15s',
  '--resync-interval=5s',
  '--sweep-interval=20s',
];

export interface Stage {
  world: World;
  controlPlane: ControlPlane;
  temporal: TemporalServer;
  zonegate: Zonegate;
  /** Only Zonegate reaches the API server through it. */
  apiProxy: TcpProxy;
  later: LaterWebhook;
  watch: Watch;
  writer: Writer;
  evidence: Evidence;
  /** By name: the last pod that ran and was deleted. */
  leftPods: Map<string, SimulatedPod>;
}

/** A sandbox of its own, with two workers, two webhooks, the observer and the groups. */
export async function buildStage(
  logFolder: string,
  cleanup: Cleanup,
  main?: string,
): Promise<Stage> {
  const data = scratchFolder('zonegate-soak-data-');
  cleanup.add(data.remove);
  const folders = { dataFolder: data.path, logFolder };
  const controlPlane = await ControlPlane.create(folders);
  cleanup.add(() => controlPlane.stop());
  // So that the observer can resume its watch from before a restart of the API server.
  controlPlane.apiServer.args.push('--watch-cache=false', '--etcd-compaction-interval=0');
  const temporal = await TemporalServer.create(folders);
  cleanup.add(() => temporal.kill());
  await Promise.all([controlPlane.start(), temporal.start()]);

  const evidence = noEvidence();
  const world = new World(NAMESPACE, controlPlane.kubeconfig, temporal.address);
  cleanup.add(() => world.cleanup.run());
  const leftPods: Stage['leftPods'] = new Map();
  await openWithLogs(world, evidence, leftPods);
  const watch = new Watch(world.kube, NAMESPACE, evidence);
  cleanup.add(() => watch.stop());
  await watch.start();

  const kubeconfig = join(data.path, 'proxied-kubeconfig');
  const apiProxy = await proxyApiServer(controlPlane, kubeconfig);
  cleanup.add(() => apiProxy.stop());
  const zonegate = await Zonegate.create(world.kube, {
    ...folders,
    name: NAMESPACE,
    kubeconfig,
    temporalAddress: temporal.address,
    namespaces: [NAMESPACE],
    roles: ['worker', 'worker', 'webhook', 'webhook'],
    workerFlags: WORKER_FLAGS,
    register: false,
  });
  cleanup.add(() => zonegate.stop());
  if (main !== undefined) for (const { args } of zonegate.processes) args[0] = main;
  const manifests = GROUPS.map((group) => manifestsOf(group, world.kubelet.ringUrl(group.name)));
  await Promise.all([zonegate.start(), world.deploy(...manifests)]);
  const writer = new Writer(world.kubelet, evidence, leftPods);
  cleanup.add(() => writer.stop());

  const later = new LaterWebhook(evidence.passages);
  cleanup.add(await later.start(world.kube, NAMESPACE, zonegate.certificate));
  const stage = {
    world,
    controlPlane,
    temporal,
    zonegate,
    apiProxy,
    later,
    watch,
    writer,
    evidence,
    leftPods,
  };
  await registerThroughTap(stage, cleanup);
  return stage;
}

async function openWithLogs(world: World, evidence: Evidence, pods: Stage['leftPods']) {
  const podOf = (uid: string) => world.kubelet.pods((pod) => pod.uid === uid).at(0);
  await world.open({
    startDelayMs: 300,
    terminationDelayMs: 700,
    onCall: (call) => {
      if (call.path === RETIRE_PATH) evidence.retirements.push(call);
      else evidence.calls.push({ ...call, restarts: podOf(call.uid)?.restartCount ?? 0 });
    },
    onRemoval: (removal) => {
      const pod = podOf(removal.uid)!;
      // One that never started has not touched its volume.
      if (pod.container) pods.set(pod.name, pod);
      evidence.removals.push({
        ...removal,
        restarts: pod.restartCount,
        get exitedAtMs() {
          return removal.exitCode === undefined ? undefined : pod.exit?.atMs;
        },
      });
    },
  });
  world.kubelet.marksVolumes = true;
}

async function proxyApiServer({ kubeconfig }: ControlPlane, copy: string): Promise<TcpProxy> {
  const config = JSON.parse(await readFile(kubeconfig, 'utf8'));
  const [{ cluster }] = config.clusters;
  const proxy = await TcpProxy.start([Number(new URL(cluster.server).port)]);
  cluster.server = `https://${proxy.address}`;
  await writeFile(copy, JSON.stringify(config), { mode: 0o600 });
  return proxy;
}

async function registerThroughTap(stage: Stage, cleanup: Cleanup): Promise<void> {
  const { certificate, webhooks } = stage.zonegate;
  const urls = webhooks.map(({ httpsUrl }) => httpsUrl);
  const tap = new Tap(urls, certificate, () => stage.watch.currentRevision(), stage.evidence);
  cleanup.add(() => tap.stop());
  const { url, stop } = await serveHttps(certificate, (...call) => tap.answer(...call));
  cleanup.add(stop);
  const scope = { name: NAMESPACE, namespaces: [NAMESPACE] };
  await registerWebhooks(stage.world.kube, { ...scope, url, caPem: certificate.pem });
}
