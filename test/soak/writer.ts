import type { Kubelet } from '../../sandbox/kubelet/kubelet.ts';
import type { SimulatedPod } from '../../sandbox/kubelet/pod.ts';
import type { Audit, Write } from '../../sandbox/kubelet/writes.ts';
import type { Evidence, Loss, ZoneVersion } from './evidence.ts';
import { GROUPS } from './groups.ts';
import { ordinalOf, zoneOf } from './timeline.ts';

const WRITE_INTERVAL_MS = 100;
const WRITES_AT_ONCE = 3;
// Users soon grow a zone back, which would hide a loss from an audit at the end alone.
const AUDIT_INTERVAL_MS = 1500;

/** Writes to every group all the time, and records each write that fails or goes missing. */
export class Writer {
  private readonly timers: NodeJS.Timeout[] = [];
  private readonly recorded = new Set<string>();

  constructor(
    private readonly kubelet: Kubelet,
    private readonly evidence: Evidence,
    private readonly leftPods: Map<string, SimulatedPod>,
  ) {}

  start(): void {
    // An audit fails while the API server is down, and the next one makes up for it.
    const audit = () => void this.audit().catch(() => undefined);
    this.timers.push(
      setInterval(() => this.write(), WRITE_INTERVAL_MS),
      setInterval(audit, AUDIT_INTERVAL_MS),
    );
  }

  stop(): void {
    for (const timer of this.timers) clearInterval(timer);
  }

  /** Stops, audits once more, and counts the writes by outcome. */
  async finish(): Promise<Record<string, number>> {
    this.stop();
    const { acknowledged, failed, lost, unreadable } = await this.audit();
    return {
      acknowledged: acknowledged.length,
      failed: failed.length,
      'lost or unreadable for a time': new Set(this.evidence.losses.map(({ id }) => id)).size,
      'lost or unreadable at the end': lost.length + unreadable.length,
    };
  }

  async audit(): Promise<Audit> {
    const audit = await this.kubelet.writes.audit();
    for (const write of audit.lost) this.recordLoss(write, 'lost');
    for (const write of audit.unreadable) this.recordLoss(write, 'unreadable');
    return audit;
  }

  private write(): void {
    for (const { name, byPartition } of GROUPS) {
      for (let count = 0; count < WRITES_AT_ONCE; count++) {
        const write = this.kubelet.write(name, { byPartition });
        if (!write.acknowledged) this.recordFailure(write);
      }
    }
  }

  private recordFailure({ group, atMs, replicas }: Write): void {
    const missed = replicas
      .filter(({ accepted }) => !accepted)
      .map(({ pod, uid = '' }) => {
        const left = this.leftPods.get(pod);
        const zone = this.evidence.changes.findLast(({ name }) => name === zoneOf(pod));
        const wanted = ordinalOf(pod) < ((zone as ZoneVersion | undefined)?.replicas ?? 0);
        return { pod, uid, stopping: left?.uid === uid && !left.exit, wanted };
      });
    this.evidence.failedWrites.push({ group, atMs, missed });
  }

  private recordLoss({ group, id, replicas }: Write, how: Loss['how']): void {
    const holders = replicas
      .filter(({ accepted }) => accepted)
      .map(({ pod }) => ({
        pod,
        uid: (this.kubelet.pods(pod).at(0) ?? this.leftPods.get(pod))!.uid,
      }));
    const gone = holders.filter(({ pod, uid }) => this.leftPods.get(pod)?.uid === uid);
    const key = `${id} ${how} ${gone.map(({ uid }) => uid)}`;
    if (this.recorded.has(key)) return;
    this.recorded.add(key);
    this.evidence.losses.push({ group, id, how, atMs: Date.now(), holders });
  }
}
