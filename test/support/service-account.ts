import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import { servers } from './servers.ts';
import type { World } from './world.ts';

/** A kubeconfig file with a token of one of the namespace's ServiceAccounts. */
export async function kubeconfigOf(world: World, account: string): Promise<string> {
  const path = `/api/v1/namespaces/${world.namespace}/serviceaccounts/${account}/token`;
  const { status }: any = await world.kube.create(path, { spec: {} });
  const config = parse(await readFile(world.kubeconfig, 'utf8'));
  config.users[0].user = { token: status.token };
  const file = join(servers().dataFolder, `${world.namespace}-${account}.kubeconfig`);
  await writeFile(file, stringify(config));
  return file;
}
