import type { SimulatedPod } from './pod.ts';
import { hashOf, type Member, type Ring } from './ring.ts';
import type { Volume, Volumes } from './volumes.ts';

/** The member that a write was sent to in one zone. */
export interface Replica {
  pod: string;
  /** Undefined for a member that never had a pod. */
  uid: string | undefined;
  accepted: boolean;
}

export interface Write {
  id: number;
  namespace: string;
  group: string;
  atMs: number;
  replicas: Replica[];
  quorum: number;
  acknowledged: boolean;
}

export interface WriteOptions {
  /** To the same ordinal in every zone, as a partition-aware budget assumes. */
  byPartition?: boolean;
}

export interface Audit {
  acknowledged: Write[];
  failed: Write[];
  /** Acknowledged, and neither in storage nor on a volume that a pod has or will have. */
  lost: Write[];
  /** Not lost, but in so few zones that a read from a quorum of zones can miss them. */
  unreadable: Write[];
}

/** Replicates writes as a distributor does, and knows where each of them is. */
export class Writes {
  /** Oldest first. */
  private readonly all: Write[] = [];
  private readonly stored = new Set<number>();
  /** A group's replication factor is the most zones that a write has found in it. */
  private readonly factors = new Map<string, number>();

  constructor(
    private readonly ring: Ring,
    private readonly volumes: Volumes,
    private readonly pods: () => SimulatedPod[],
  ) {}

  write(namespace: string, group: string, { byPartition }: WriteOptions): Write {
    const id = this.all.length;
    const members = this.ring.members(namespace, group).filter(({ pod }) => !pod?.retiring);
    const zones = [...new Set(members.map(({ zone }) => zone))];
    const byZone = zones.map((zone) => members.filter((member) => member.zone === zone));
    // Only a partition that every zone has takes writes.
    const partitions = Math.min(...byZone.map(({ length }) => length));
    const replicas = byZone.flatMap((inZone, index) => {
      const at = byPartition
        ? hashOf(`${id}`) % partitions
        : hashOf(`${id} ${index}`) % inZone.length;
      return inZone[at] ? [replicate(id, inZone[at])] : [];
    });
    const factor = Math.max(zones.length, this.factorOf({ namespace, group }));
    this.factors.set(`${namespace}/${group}`, factor);
    const quorum = Math.floor(factor / 2) + 1;
    const acknowledged = replicas.filter(({ accepted }) => accepted).length >= quorum;
    const write = { id, namespace, group, atMs: Date.now(), replicas, quorum, acknowledged };
    this.all.push(write);
    return write;
  }

  /** Moves writes from a volume to object storage. */
  store(ids: Set<number>): void {
    for (const id of ids) this.stored.add(id);
    ids.clear();
  }

  /** How the writes of all groups stand now. */
  async audit(): Promise<Audit> {
    const writes = [...this.all];
    const namespaces = new Set(writes.map(({ namespace }) => namespace));
    const wanted = await Promise.all([...namespaces].map((name) => this.volumes.wanted(name)));
    const mounted = this.pods().flatMap((pod) => (pod.exit ? [] : [pod.application.volume]));
    const copies = new Map<number, number>();
    const copiesOf = ({ id }: Write): number => copies.get(id) ?? 0;
    for (const volume of new Set<Volume>([...wanted.flat(), ...mounted])) {
      for (const id of volume.writes) copies.set(id, (copies.get(id) ?? 0) + 1);
    }

    const acknowledged = writes.filter((write) => write.acknowledged);
    const scarce = acknowledged.filter(
      (write) =>
        !this.stored.has(write.id) && copiesOf(write) + write.quorum <= this.factorOf(write),
    );
    return {
      acknowledged,
      failed: writes.filter((write) => !write.acknowledged),
      lost: scarce.filter((write) => copiesOf(write) === 0),
      unreadable: scarce.filter((write) => copiesOf(write) > 0),
    };
  }

  private factorOf({ namespace, group }: Pick<Write, 'namespace' | 'group'>): number {
    return this.factors.get(`${namespace}/${group}`) ?? 0;
  }
}

function replicate(writeId: number, { id, state, pod }: Member): Replica {
  const accepted = state === 'ACTIVE' && pod?.serving === true;
  if (accepted) pod.application.volume.writes.add(writeId);
  return { pod: id, uid: pod?.uid, accepted };
}
