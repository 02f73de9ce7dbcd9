import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { ControlPlane } from '../../sandbox/control-plane.ts';
import { scratchFolder } from '../../sandbox/leftovers.ts';
import { TcpProxy } from '../../sandbox/tcp-proxy.ts';
import { TemporalServer } from '../../sandbox/temporal.ts';
import { registerWebhooks } from '../../sandbox/webhook-registration.ts';
import { Zonegate } from '../../sandbox/zonegate.ts';
import { budget, threeZones } from '../support/manifests.ts';
import type { Cleanup } from '../support/servers.ts';
import { World } from '../support/world.ts';
import { type Evidence, noEvidence } from './evidence.ts';
import { LaterWebhook } from './later-webhook.ts';
import { serveHttps, Tap } from './tap.ts';
import { Watch } from './watch.ts';

export interface Group {
  name: string;
  cooldownMs: number;
  /** Zone b follows a, and c follows b. */
  chained: boolean;
  /** A deed for before the faults, so that even the shortest soak leans on every safeguard. */
  opening: string;
}

export const GROUPS: Group[] = [
  // With no cooldown, only the permit keeps two shrinks apart.
  { name: 'eager', cooldownMs: 0, chained: false, opening: 'shrink every zone at once' },
  { name: 'cooled', cooldownMs: 6000, chained: false, opening: 'shrink zone after zone' },
  { name: 'chained', cooldownMs: 3000, chained: true, opening: 'shrink past the write timeout' },
];

export const zonesOf = ({ name }: Group): string[] =>
  ['a', 'b', 'c'].map((letter) => `${name}-zone-${letter}`);

const NAMESPACE = 'soak';
const WORKER_FLAGS = [
  '--write-timeout=3s',
  '--prepare-attempt-timeout=4s',
  '--prepare-timeout=15s',
  '--resync-interval=5s',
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
  evidence: Evidence;
}

/** A sandbox of its own, with two workers, two webhooks, the observer and three groups. */
export async function buildStage(logFolder: string, cleanup: Cleanup): Promise<Stage> {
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
  await openWithLogs(world, evidence);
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
  await Promise.all([zonegate.start(), world.deploy(...GROUPS.map(manifestsOf))]);

  const later = new LaterWebhook(evidence.passages);
  cleanup.add(await later.start(world.kube, NAMESPACE, zonegate.certificate));
  const stage = { world, controlPlane, temporal, zonegate, apiProxy, later, watch, evidence };
  await registerThroughTap(stage, cleanup);
  return stage;
}

function manifestsOf({ name, cooldownMs, chained }: Group) {
  return [...threeZones({ name, chained, cooldown: `${cooldownMs / 1000}s` }), budget(name)];
}

function openWithLogs(world: World, { calls, removals }: Evidence): Promise<void> {
  const restartsOf = (uid: string): number =>
    world.kubelet.pods((pod) => pod.uid === uid)[0]?.restartCount ?? 0;
  return world.open({
    startDelayMs: 300,
    terminationDelayMs: 700,
    onCall: (call) => calls.push({ ...call, restarts: restartsOf(call.uid) }),
    onRemoval: (removal) => removals.push({ ...removal, restarts: restartsOf(removal.uid) }),
  });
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
