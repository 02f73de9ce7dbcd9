import type { PodObject } from './objects.ts';

export interface Reply {
  status: number;
  body?: string;
}

/** What the applications of one kubelet share. */
export interface ApplicationSettings {
  /** As if every pod ran with `-ingest-storage.enabled=true`. */
  ingestStorage: boolean;
  /** Answers paths that neither Mimir nor Loki has as a prepare endpoint, instead of with 404. */
  anyPath: boolean;
  /** When each inactive partition became so, in Unix seconds. */
  inactivePartitions: Map<string, number>;
}

const NOT_ALLOWED: Reply = { status: 405 };

/** The same ordinal in every zone owns one partition. */
export function partitionOf({ namespace, name, labels }: PodObject): string {
  const group = labels['rollout-group'] ?? name.replace(/(-zone-[a-z0-9]+)?-\d+$/, '');
  return `${namespace}/${group}/${/\d+$/.exec(name)?.[0] ?? name}`;
}

/** The downscale endpoints of one Mimir or Loki ingester. */
export class Application {
  /** Whether it would flush its data and leave the ring when it is stopped. */
  prepared = false;
  private readOnlySince: number | undefined;
  private readonly partition: string;
  private readonly hasIngestStorageFlag: boolean;

  constructor(
    pod: PodObject,
    private readonly settings: ApplicationSettings,
  ) {
    this.partition = partitionOf(pod);
    this.hasIngestStorageFlag = pod.containers.some(({ args }) =>
      args.some((arg) => /^--?ingest-storage\.enabled(=true)?$/.test(arg)),
    );
  }

  /** Since when it has taken no writes ahead of a delayed downscale, in Unix seconds. */
  get retiringSince(): number | undefined {
    return this.readOnlySince ?? this.settings.inactivePartitions.get(this.partition);
  }

  handle(method: string, path: string): Reply {
    if (!['GET', 'POST', 'DELETE'].includes(method)) return NOT_ALLOWED;
    const ingestStorage = this.settings.ingestStorage || this.hasIngestStorageFlag;
    const endpoint = /^\/[a-z-]+\/([a-z_-]+)$/.exec(path)?.[1]?.replaceAll('_', '-');
    switch (endpoint) {
      case 'prepare-shutdown':
        return ingestStorage && method === 'DELETE' ? NOT_ALLOWED : this.shutdown(method);
      case 'prepare-partition-downscale':
        return this.partitionDownscale(method);
      case 'prepare-instance-ring-downscale':
        return ingestStorage ? NOT_ALLOWED : this.ringDownscale(method);
      default:
        if (!this.settings.anyPath) return { status: 404, body: '404 page not found\n' };
        this.shutdown(method);
        return this.ringDownscale(method);
    }
  }

  private shutdown(method: string): Reply {
    if (method === 'GET') return { status: 200, body: this.prepared ? 'set\n' : 'unset\n' };
    this.prepared = method === 'POST';
    return { status: 204 };
  }

  private ringDownscale(method: string): Reply {
    this.readOnlySince = after(method, this.readOnlySince);
    return timestampReply(this.readOnlySince);
  }

  private partitionDownscale(method: string): Reply {
    const { inactivePartitions } = this.settings;
    const since = after(method, inactivePartitions.get(this.partition));
    if (since === undefined) inactivePartitions.delete(this.partition);
    else inactivePartitions.set(this.partition, since);
    return timestampReply(since);
  }
}

/** A repeated POST keeps the first one's time. */
function after(method: string, since: number | undefined): number | undefined {
  if (method === 'POST') return since ?? Math.floor(Date.now() / 1000);
  return method === 'DELETE' ? undefined : since;
}

function timestampReply(timestamp = 0): Reply {
  return { status: 200, body: JSON.stringify({ timestamp }) };
}
