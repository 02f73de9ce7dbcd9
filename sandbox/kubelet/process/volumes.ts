import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { KubeClient } from '../../../kube/client.ts';
import { metadataOf } from '../../../kube/metadata.ts';
import { pathOf, VOLUME_CLAIMS } from '../../../kube/resources.ts';
import { type ProcessSpec, UnsupportedError, type Volume } from './spec.ts';

export interface Storage {
  kube: KubeClient;
  namespace: string;
  /** Holds a folder for each claim. */
  claimsFolder: string;
  /** Goes away with the pod. */
  podFolder: string;
}

/** Makes the folder for each of the container's mount paths. */
export async function mountsOf(spec: ProcessSpec, storage: Storage): Promise<Map<string, string>> {
  const mounts = new Map<string, string>();
  for (const { name, mountPath, subPath } of spec.containers[0].volumeMounts) {
    const volume = spec.volumes.find((candidate) => candidate.name === name) ?? { name };
    const folder = join(await folderOf(volume, storage), subPath);
    await mkdir(folder, { recursive: true });
    mounts.set(mountPath, folder);
  }
  return mounts;
}

async function folderOf(volume: Volume, storage: Storage): Promise<string> {
  if (volume.emptyDir) return join(storage.podFolder, volume.name);
  if (!volume.persistentVolumeClaim) {
    throw new UnsupportedError(`Volume ${volume.name} must be a claim or an emptyDir.`);
  }
  const path = pathOf(VOLUME_CLAIMS, storage.namespace, volume.persistentVolumeClaim.claimName);
  // By UID, so that a claim that was deleted and made again starts empty.
  return join(storage.claimsFolder, metadataOf(await storage.kube.get(path)).uid);
}
