import { groupOf, type PodObject } from './objects.ts';
import { type Marks, Volume } from './volumes.ts';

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
  /** Keeps the shutdown and read-only marks as files on the pod's claim. */
  marksVolumes: boolean;
  /** Moves a volume's writes to object storage. False if the pod cannot write there. */
  upload: (pod: PodObject, writes: Set<number>) => boolean;
}

const NOT_ALLOWED: Reply = { status: 405 };
const UPLOAD_FAILURES = 'cortex_ingester_shipper_upload_failures_total';
const SYNC_FAILURES = 'cortex_ingester_shipper_dir_sync_failures_total';

/** The same ordinal in every zone owns one partition. */
export function partitionOf({ namespace, name, labels }: PodObject): string {
  return `${namespace}/${groupOf(name, labels)}/${/\d+$/.exec(name)?.[0] ?? name}`;
}

/** The downscale endpoints of one Cortex, Mimir or Loki ingester. */
export class Application {
  /** The volume of the pod's claim once that is mounted, else an ephemeral one. */
  volume = new Volume();
  /** Whether it has answered Cortex's shutdown POST since its container started. */
  shutDown = false;
  uploadFailures = 0;
  /** Whether it is still replaying the write-ahead log on its volume. */
  replaying = false;
  private readonly ownMarks: Marks = { prepared: false };
  private readonly partition: string;
  private readonly hasIngestStorageFlag: boolean;

  constructor(
    private readonly pod: PodObject,
    /** A function, so that a failed assertion that prints a pod does not print its kubelet. */
    private readonly settings: () => ApplicationSettings,
    private readonly onShutDown: () => void,
  ) {
    this.partition = partitionOf(pod);
    this.hasIngestStorageFlag = pod.containers.some(({ args }) =>
      args.some((arg) => /^--?ingest-storage\.enabled(=true)?$/.test(arg)),
    );
  }

  /** Whether it has left the ring, or would flush its data and do so when it is stopped. */
  get prepared(): boolean {
    return this.marks.prepared || this.shutDown;
  }

  get readOnly(): boolean {
    return this.marks.readOnlySince !== undefined;
  }

  /** Since when it has taken no writes ahead of a delayed downscale, in Unix seconds. */
  get retiringSince(): number | undefined {
    return this.marks.readOnlySince ?? this.settings().inactivePartitions.get(this.partition);
  }

  /** As in Mimir, the shutdown mark survives a crash but not a graceful restart. */
  restart(crash: boolean): void {
    if (!crash) this.ownMarks.prepared = false;
    this.shutDown = false;
    this.uploadFailures = 0;
  }

  /** What it does on SIGTERM. False while a flush keeps it from exiting. */
  stop(): boolean {
    return this.shutDown || !this.marks.prepared || this.flush();
  }

  handle(method: string, path: string): Reply {
    if (!['GET', 'POST', 'DELETE'].includes(method)) return NOT_ALLOWED;
    if (method === 'GET' && path === '/metrics') return this.metrics();
    if (path === '/ingester/shutdown') return method === 'POST' ? this.shutDownNow() : NOT_ALLOWED;
    const ingestStorage = this.settings().ingestStorage || this.hasIngestStorageFlag;
    const endpoint = /^\/[a-z-]+\/([a-z_-]+)$/.exec(path)?.[1]?.replaceAll('_', '-');
    switch (endpoint) {
      case 'prepare-shutdown':
        return ingestStorage && method === 'DELETE' ? NOT_ALLOWED : this.prepareShutdown(method);
      case 'prepare-partition-downscale':
        return this.partitionDownscale(method);
      case 'prepare-instance-ring-downscale':
        return ingestStorage ? NOT_ALLOWED : this.ringDownscale(method);
      default:
        if (!this.settings().anyPath) return { status: 404, body: '404 page not found\n' };
        this.prepareShutdown(method);
        return this.ringDownscale(method);
    }
  }

  private get marks(): Marks {
    const isOnClaim = this.settings().marksVolumes && this.volume.claimUid !== undefined;
    return isOnClaim ? this.volume.marks : this.ownMarks;
  }

  private flush(): boolean {
    return this.settings().upload(this.pod, this.replaying ? new Set() : this.volume.writes);
  }

  /** A failed flush shows nowhere but in the counter. */
  private shutDownNow(): Reply {
    if (this.shutDown) return { status: 204 };
    if (!this.flush()) this.uploadFailures++;
    this.shutDown = true;
    this.onShutDown();
    return { status: 204 };
  }

  private metrics(): Reply {
    const counters = { [UPLOAD_FAILURES]: this.uploadFailures, [SYNC_FAILURES]: 0 };
    const body = Object.entries(counters)
      .map(([name, value]) => `# TYPE ${name} counter\n${name} ${value}\n`)
      .join('');
    return { status: 200, body };
  }

  private prepareShutdown(method: string): Reply {
    if (method === 'GET') return { status: 200, body: this.prepared ? 'set\n' : 'unset\n' };
    this.marks.prepared = method === 'POST';
    return { status: 204 };
  }

  private ringDownscale(method: string): Reply {
    const { marks } = this;
    marks.readOnlySince = timestampAfter(method, marks.readOnlySince);
    return timestampReply(marks.readOnlySince);
  }

  private partitionDownscale(method: string): Reply {
    const { inactivePartitions } = this.settings();
    const since = timestampAfter(method, inactivePartitions.get(this.partition));
    if (since === undefined) inactivePartitions.delete(this.partition);
    else inactivePartitions.set(this.partition, since);
    return timestampReply(since);
  }
}

/** A repeated POST keeps the first one's time. */
function timestampAfter(method: string, since: number | undefined): number | undefined {
  if (method === 'POST') return since ?? Math.floor(Date.now() / 1000);
  return method === 'DELETE' ? undefined : since;
}

function timestampReply(timestamp = 0): Reply {
  return { status: 200, body: JSON.stringify({ timestamp }) };
}
