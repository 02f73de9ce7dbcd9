import { readFileSync } from 'node:fs';
import { sleep } from '../../runtime/wait.ts';
import { writeCertificate } from '../../sandbox/certificate.ts';
import type { Folders } from '../../sandbox/control-plane.ts';
import { ZONEGATE_MAIN } from '../../sandbox/paths.ts';
import { LOOPBACK, reservePort } from '../../sandbox/ports.ts';
import { answersOk, Service } from '../../sandbox/service.ts';
import { registerWebhooks, unregisterWebhooks } from '../../sandbox/webhook-registration.ts';
import { type Role, Zonegate } from '../../sandbox/zonegate.ts';
import type { World } from '../support/world.ts';

/** An operator under measurement, in one world's namespace. */
export interface Subject {
  name: string;
  /** Starts it, with webhooks that get every update of a workload. Returns its processes. */
  install(world: World, folders: Folders, alsoWatching?: string): Promise<Service[]>;
}

export function zonegate(name: string, roles: Role[], main = ZONEGATE_MAIN): Subject {
  return {
    name,
    async install(world, folders, alsoWatching) {
      const { namespace, kubeconfig, temporalAddress } = world;
      const installation = await Zonegate.create(world.kube, {
        ...folders,
        name: namespace,
        kubeconfig,
        temporalAddress,
        namespaces: alsoWatching ? [namespace, alsoWatching] : [namespace],
        roles,
        flags: ['--log-level=warn'],
        workerFlags: [`--pod-proxy=${world.kubelet.proxyUrl}`],
        matchConditions: false,
      });
      world.cleanup.add(() => installation.stop());
      world.cleanup.add(() => installation.unregister());
      for (const { args } of installation.processes) args[0] = main;
      await installation.start();
      return installation.processes;
    },
  };
}

export const TUNED = ['-reconcile.interval=100ms', '-kubernetes.client-qps=0', '-use-zone-tracker'];

/** rollout-operator calls pods by DNS name, so both operators reach them through the same proxy. */
export function peer(name: string, program: string, flags: string[]): Subject {
  return {
    name,
    async install(world, { dataFolder, logFolder }) {
      const { namespace, kube, kubeconfig } = world;
      const [httpPort, httpsPort] = [await reservePort(), await reservePort()];
      const { certFile, keyFile, pem } = await writeCertificate(dataFolder, namespace);
      const args = [
        `-kubernetes.namespace=${namespace}`,
        `-kubernetes.api-url=${kube.config.getCurrentCluster()!.server}`,
        `-kubernetes.config-file=${kubeconfig}`,
        `-server.port=${httpPort}`,
        '-server-tls.enabled=true',
        `-server-tls.port=${httpsPort}`,
        `-server-tls.cert-file=${certFile}`,
        `-server-tls.key-file=${keyFile}`,
        '-server-tls.self-signed-cert.enabled=false',
        '-webhooks.update-ca-bundle=false',
        '-log.level=warn',
        ...flags,
      ];
      const env = { HTTP_PROXY: world.kubelet.proxyUrl, NO_PROXY: '', no_proxy: '' };
      const probe = answersOk(`http://${LOOPBACK}:${httpPort}/ready`);
      const service = new Service({
        name: `${namespace}-peer`,
        program,
        args,
        env,
        logFolder,
        probe,
      });
      world.cleanup.add(() => service.kill());
      await service.start();
      world.cleanup.add(() => unregisterWebhooks(kube, namespace));
      const target = { url: `https://${LOOPBACK}:${httpsPort}`, caPem: pem };
      await registerWebhooks(kube, {
        name: namespace,
        namespaces: [namespace],
        matchConditions: false,
        ...target,
      });
      return [service];
    },
  };
}

function total(services: Service[], file: string, read: (text: string) => number): number {
  const values = services.map(({ pid }) => read(readFileSync(`/proc/${pid}/${file}`, 'utf8')));
  return values.reduce((sum, value) => sum + value, 0);
}

export function residentMiB(services: Service[]): number {
  return total(services, 'status', (text) => Number(/VmRSS:\s*(\d+)/.exec(text)![1]) / 1024);
}

/** User and system time are the 14th and 15th fields, in hundredths of a second. */
export function cpuSeconds(services: Service[]): number {
  return total(services, 'stat', (text) => {
    const fields = text.slice(text.lastIndexOf(')') + 2).split(' ');
    return (Number(fields[11]) + Number(fields[12])) / 100;
  });
}

export async function cpuPercent(services: Service[], forMs: number): Promise<number> {
  const before = cpuSeconds(services);
  await sleep(forMs);
  return ((cpuSeconds(services) - before) / forMs) * 100_000;
}
