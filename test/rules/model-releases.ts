import assert from 'node:assert/strict';
import type { Cluster, ModelPod, ModelZone } from './model-cluster.ts';

interface History {
  template: number;
  /** The number of the reconcile that first saw that template. */
  since: number;
  /** How often it has changed since the group last ran whole. */
  changes: number;
  ranWhole: number;
}

/** The oracle's part in releases. It knows which templates are the same, as Zonegate cannot. */
export class Releases {
  private reconciles = 0;
  private readonly zones = new Map<string, History>();

  private of({ name }: ModelZone): History {
    if (!this.zones.has(name)) {
      this.zones.set(name, { template: 0, since: 0, changes: 0, ranWhole: 0 });
    }
    return this.zones.get(name)!;
  }

  ranWhole(zone: ModelZone): number {
    return this.of(zone).ranWhole;
  }

  onReconcile(zones: ModelZone[], isWell: boolean): void {
    const since = ++this.reconciles;
    const isCurrent = ({ observed, generation, template, pods }: ModelZone) =>
      observed.generation === generation && pods.every((pod) => pod.template === template);
    const isWhole = isWell && zones.every(isCurrent);
    for (const zone of zones) {
      const known = this.of(zone);
      const { template = known.template } = zone.observed;
      if (template !== known.template) {
        Object.assign(known, { template, since, changes: known.changes + 1 });
      }
      if (isWhole) Object.assign(known, { changes: 0, ranWhole: template });
    }
  }

  isReturning(zone: ModelZone): boolean {
    const { template } = zone.observed;
    return template === this.ranWhole(zone) && zone.pods.some((pod) => pod.template !== template);
  }

  /** All that is left to rotate is a return to what the group last ran whole. */
  isRollback({ zones }: Cluster): boolean {
    const isDone = ({ pods, observed }: ModelZone) =>
      pods.every((pod) => pod.template === observed.template && !pod.mark);
    return zones.every((zone) => isDone(zone) || this.isReturning(zone));
  }

  checkRotation(seen: Cluster, zone: ModelZone, pod: ModelPod): void {
    const own = this.of(zone);
    if (pod.template === own.template || own.template === own.ranWhole) return;
    const isFirstRelease = [...this.zones.values()].every(({ changes }) => changes <= 1);
    for (const other of seen.zones.filter((each) => each !== zone)) {
      const { template, since, ranWhole } = this.of(other);
      // A change that comes later than the other zone's may be the second, and so a new release.
      const isSameRelease = template === own.template && (isFirstRelease || own.since <= since);
      const crashes = other.pods.some(
        (one) => one.template === template && one.crashed && !one.terminating,
      );
      assert(
        !(isSameRelease && crashes && template !== ranWhole),
        `${zone.name}-${pod.ordinal} is rotated onto a release that crashes in ${other.name}`,
      );
    }
  }
}
