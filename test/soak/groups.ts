import {
  budget,
  deployment,
  type Keys,
  type Manifest,
  POD_PORT,
  replicaTemplate,
  threeZones,
} from '../support/manifests.ts';

/** What the judge must know of a group. */
export interface Terms {
  name: string;
  cooldownMs: number;
  /** Zone a mirrors a ReplicaTemplate, and its pods retire for this long before they leave. */
  delayMs?: number;
  /** Its budget is partition-aware, and each write goes to one ordinal. */
  byPartition?: boolean;
  /** As Cortex does, so that only a restart undoes a preparation. */
  flushesInPost?: boolean;
}

export interface Group extends Terms {
  /** Zone b follows a, and c follows b. */
  chained?: boolean;
  hasRing?: boolean;
  ofDeployments?: boolean;
  /** Deeds for before the faults, so that even the shortest soak leans on every safeguard. */
  openings: string[];
  deeds: string[];
}

export const RETIRE_PATH = '/ingester/prepare-partition-downscale';
export const MIRRORED = 'replicatemplates.rollout-operator.grafana.com';

const SHRINKS = [
  'shrink every zone at once',
  'shrink zone after zone',
  'shrink and grow back',
  'shrink into a veto',
  'shrink past the write timeout',
  'pause and resume',
];
const REPLACEMENTS = [
  'drain every zone at once',
  'roll out',
  'mark a pod in each zone',
  'grow, then release',
];
const STATEFUL = [
  ...SHRINKS,
  ...REPLACEMENTS,
  'evict slowly, and shrink meanwhile',
  'recreate a zone',
];
const UNCHAINED = [...STATEFUL, 'shrink while storage fails', 'break the glass'];

export const GROUPS: Group[] = [
  // With no cooldown, only the permit keeps two shrinks apart.
  {
    name: 'eager',
    cooldownMs: 0,
    openings: ['shrink while storage fails', 'shrink every zone at once'],
    deeds: UNCHAINED,
  },
  {
    name: 'cooled',
    cooldownMs: 6000,
    openings: ['shrink zone after zone', 'recreate a zone', 'break the glass'],
    deeds: UNCHAINED,
  },
  {
    name: 'chained',
    cooldownMs: 3000,
    chained: true,
    hasRing: true,
    openings: ['grow, then release', 'shrink past the write timeout'],
    deeds: STATEFUL,
  },
  {
    name: 'deployed',
    cooldownMs: 2000,
    ofDeployments: true,
    openings: ['shrink zone after zone'],
    deeds: SHRINKS,
  },
  {
    name: 'flushing',
    cooldownMs: 0,
    flushesInPost: true,
    hasRing: true,
    openings: ['shrink while storage fails'],
    deeds: UNCHAINED,
  },
  {
    name: 'mirrored',
    cooldownMs: 0,
    chained: true,
    delayMs: 3000,
    byPartition: true,
    openings: ['write past the delay', 'lower the template'],
    deeds: [
      ...REPLACEMENTS,
      'lower the template',
      'write past the delay',
      'shrink and grow back',
      'pause and resume',
    ],
  },
];

/** Only these get faults in a pod's state, which would sway which pod a ReplicaSet removes. */
export const STATEFUL_GROUPS = GROUPS.filter((group) => !group.ofDeployments);

export const groupNamed = (name: string): Group => GROUPS.find((group) => group.name === name)!;

export const zonesOf = ({ name }: Group): string[] =>
  ['a', 'b', 'c'].map((letter) => `${name}-zone-${letter}`);

export const podsOf = ({ name }: Group): RegExp => new RegExp(`^${name}-`);

const FLUSHING: Keys = {
  'grafana.com/prepare-downscale-http-path': 'ingester/shutdown',
  'zonegate.io/prepare-failure-metrics': 'cortex_ingester_shipper_upload_failures_total',
  'zonegate.io/prepare-undo': 'restart',
};

function mirroring(name: string, delayMs: number): Keys {
  const mirror = 'grafana.com/rollout-mirror-replicas-from-resource';
  return {
    [`${mirror}-name`]: name,
    [`${mirror}-kind`]: 'ReplicaTemplate',
    [`${mirror}-api-version`]: 'rollout-operator.grafana.com/v1',
    'grafana.com/rollout-delayed-downscale': `${delayMs / 1000}s`,
    'grafana.com/rollout-prepare-delayed-downscale-url': `http://pod:${POD_PORT}${RETIRE_PATH}`,
  };
}

export function manifestsOf(group: Group, ringUrl: string): Manifest[] {
  const { name, chained, delayMs } = group;
  const cooldown = `${group.cooldownMs / 1000}s`;
  if (group.ofDeployments) {
    return zonesOf(group).map((zone) => deployment(zone, { group: name, cooldown }));
  }

  const annotations = {
    ...(group.flushesInPost && FLUSHING),
    ...(group.hasRing && { 'zonegate.io/ring-url': ringUrl }),
  };
  const a = { annotations: delayMs === undefined ? {} : mirroring(name, delayMs) };
  const podSpec = { terminationGracePeriodSeconds: 2 };
  const zones = threeZones({ name, chained, cooldown, annotations, a, podSpec, claims: true });
  for (const { spec } of zones) {
    spec.template.spec.containers.push({ name: 'sidecar', image: 'sidecar' });
  }
  const partitions = group.byPartition && { podNamePartitionRegex: '.*-([0-9]+)' };
  const template = delayMs === undefined ? [] : [replicaTemplate(name, 3)];
  return [...template, ...zones, budget(name, { maxUnavailable: 1, ...partitions })];
}
