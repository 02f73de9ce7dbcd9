import type { Evidence, PodVersion, ZoneVersion } from './evidence.ts';

/** One group as the API server held it from one revision to the next. */
export interface State {
  revision: number;
  zones: Map<string, ZoneVersion>;
  pods: Map<string, PodVersion>;
}

export const zoneOf = (pod: string): string => pod.replace(/(-zone-[a-z]).*/, '$1');
export const ordinalOf = (pod: string): number => Number(pod.split('-').at(-1));
export const groupOf = (name: string): string => name.replace(/-zone-.*/, '');

export function podNames(zone: string, from: number, upTo: number): string[] {
  return Array.from({ length: upTo - from }, (_, index) => `${zone}-${from + index}`);
}

export function isWanted({ zones }: State, pod: string): boolean {
  return ordinalOf(pod) < (zones.get(zoneOf(pod))?.replicas ?? 0);
}

export function isOutdated({ zones }: State, pod: PodVersion): boolean {
  return pod.template !== zones.get(zoneOf(pod.name))?.template;
}

export interface Trouble {
  pod: string;
  how: 'down' | 'leaving';
}

export function hasTrouble(state: State, { pod: name, how }: Trouble): boolean {
  const pod = state.pods.get(name);
  if (how === 'leaving') return pod !== undefined && !isWanted(state, name);
  return isWanted(state, name) && (!pod?.ready || pod.terminating);
}

export class Timeline {
  readonly states: State[] = [{ revision: 0, zones: new Map(), pods: new Map() }];

  constructor(group: string, { changes }: Evidence) {
    const own = changes.filter(({ name }) => groupOf(name) === group);
    for (const change of own.sort((one, other) => one.revision - other.revision)) {
      const last = this.states.at(-1)!;
      const [zones, pods] = [new Map(last.zones), new Map(last.pods)];
      if (change.kind === 'zone') zones.set(change.name, change);
      else if (change.gone) pods.delete(change.name);
      else pods.set(change.name, change);
      this.states.push({ revision: change.revision, zones, pods });
    }
  }

  /** Every state that a live read between the two revisions could have met. */
  between(first: number, last: number): State[] {
    const start = this.states.findLastIndex(({ revision }) => revision <= first);
    return this.states.slice(start).filter(({ revision }) => revision <= last);
  }

  /** Every version of one pod, each with the state that it was part of. */
  lifeOf({ name, uid }: PodVersion, upToRevision = Infinity): (PodVersion & { state: State })[] {
    return this.between(0, upToRevision).flatMap((state) => {
      const version = state.pods.get(name);
      return version?.uid === uid ? [{ ...version, state }] : [];
    });
  }

  /** What was wrong outside a zone for all that time, so that no such read can have missed it. */
  troublesElsewhere(zone: string, first: number, last: number): Trouble[] {
    const states = this.between(first, last);
    const [{ zones, pods }] = states;
    const wanted = [...zones.values()].flatMap(({ name, replicas }) => podNames(name, 0, replicas));
    const troubles: Trouble[] = [
      ...wanted.map((pod) => ({ pod, how: 'down' as const })),
      ...[...pods.keys()].map((pod) => ({ pod, how: 'leaving' as const })),
    ];
    return troubles
      .filter(({ pod }) => zoneOf(pod) !== zone)
      .filter((trouble) => states.every((state) => hasTrouble(state, trouble)));
  }
}
