import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from '@jest/globals';
import { parse, stringify } from 'yaml';
import { TcpProxy } from '../../sandbox/tcp-proxy.ts';
import { deployment, eventually, servers, uniqueName, type World } from '../support/index.ts';

export const DWD = 'dependency-watchdog.gardener.cloud';

/** A configuration file in which each test keeps a document for its own namespace. */
export class ConfigFile {
  readonly path = join(servers().dataFolder, `${uniqueName('watchdog')}.yaml`);
  readonly flag = `--watchdog-config=${this.path}`;
  private readonly documents = new Map<string, object>();

  constructor() {
    this.save();
  }

  set({ namespace }: World, document: object): void {
    this.documents.set(namespace, { namespace, ...document });
    this.save();
  }

  private save(): void {
    const documents = [{ probes: [] }, ...this.documents.values()];
    writeFileSync(this.path, documents.map((document) => stringify(document)).join('---\n'));
  }
}

export function controller(name: string, replicas: number, options = {}) {
  return deployment(name, { replicas, prepare: false, ...options });
}

export function ref(name: string, kind = 'Deployment') {
  return { apiVersion: 'apps/v1', kind, name };
}

/** A file in the v0.7 format with one quick probe, named `api`. */
export function probes(dependantScales: object[], settings = {}) {
  const probe = {
    internal: { kubeconfigSecretName: 'internal' },
    external: { kubeconfigSecretName: 'external' },
    ...{ periodSeconds: 1, initialDelaySeconds: 1, failureThreshold: 2, ...settings },
  };
  return { probes: [{ name: 'api', probe, dependantScales }] };
}

/** A Secret that leads to the test's API server through a proxy, which the test can cut. */
export async function openPath(world: World, name: string) {
  const kubeconfig = parse(readFileSync(world.kubeconfig, 'utf8'));
  const [{ cluster }] = kubeconfig.clusters;
  const [{ user }] = kubeconfig.users;
  const proxy = await TcpProxy.start([Number(new URL(cluster.server).port)]);
  world.cleanup.add(() => proxy.stop());
  cluster.server = `https://${proxy.address}`;
  const setUser = (credentials: object) => {
    const text = stringify({
      ...kubeconfig,
      users: [{ ...kubeconfig.users[0], user: credentials }],
    });
    const stringData = { kubeconfig: text };
    return world.apply({ apiVersion: 'v1', kind: 'Secret', metadata: { name }, stringData });
  };
  await setUser(user);
  return Object.assign(proxy, { user, setUser });
}

export async function openPaths(world: World) {
  return { outside: await openPath(world, 'external'), inside: await openPath(world, 'internal') };
}

export function workflowOf(world: World, name = 'api') {
  return world.client.workflow.getHandle(`watchdog:${world.namespace}:${name}`);
}

export function expectStatus(world: World, expected: Record<string, unknown>, name = 'api') {
  return eventually(async () => {
    expect(await workflowOf(world, name).query('status')).toMatchObject(expected);
  });
}

export function expectVerdict(world: World, kind: string, doubt?: string) {
  return expectStatus(world, { verdict: doubt ? { kind, doubt } : { kind } });
}

export async function expectCountsNow(world: World, expected: Record<string, number>) {
  const deployments = await world.list('deployment');
  const counts = deployments.map(({ metadata, spec }) => [metadata.name, spec.replicas]);
  expect(Object.fromEntries(counts)).toMatchObject(expected);
}

export function expectCounts(world: World, expected: Record<string, number>) {
  return eventually(() => expectCountsNow(world, expected));
}

export function expectUnmarked(world: World, name: string) {
  return eventually(async () => {
    const { labels = {}, annotations = {} } = (await world.get(`deployment/${name}`)).metadata;
    const keys = Object.keys({ ...labels, ...annotations });
    expect(keys.filter((key) => /watchdog|lowered/.test(key))).toEqual([]);
  });
}
