import fc from 'fast-check';
import { NOW_MS } from './builders.ts';
import { runKubelet } from './model-application.ts';
import { emptyCluster, runController, type Setup } from './model-cluster.ts';
import { Gate } from './model-gate.ts';
import { converge, STEPS } from './model-steps.ts';

const oneInFour = fc.constantFrom(false, false, false, true);

const setups = fc
  .record<Setup>({
    kind: oneInFour.map((rare) => (rare ? 'Deployment' : 'StatefulSet')),
    minTimesMs: fc.array(fc.constantFrom(0, 0, 30_000, 120_000), { minLength: 3, maxLength: 3 }),
    maxUnavailable: fc.integer({ min: 1, max: 2 }),
    source: fc.constantFrom('none', 'none', 'leader', 'mirror'),
    volumes: oneInFour.map((rare) => !rare),
    partitioned: oneInFour,
    flushes: fc.constantFrom('on exit', 'on exit', 'in the POST'),
    ring: fc.boolean(),
    query: fc.boolean(),
    replacesUnready: oneInFour,
  })
  .map((setup): Setup =>
    setup.kind === 'Deployment'
      ? { ...setup, source: 'none', volumes: false, partitioned: false }
      : setup,
  );

// Evenly mixed steps seldom come in the order that a loss needs, so most sequences lean on a few.
const FAVOURITES = [
  [],
  [
    'break or repair storage',
    'shrink to the end',
    'shrink, and have it stored',
    'stop pods',
    'force deletions',
    'finish the downscales',
    'forget members',
    'acknowledge',
    'grow',
    'let every zone recover',
  ],
  [
    'shrink, and have it prepared',
    'call the downscales off',
    'restart a container',
    'crash a pod',
    'break or repair storage',
    'take the next steps, and have them stored',
    'let every zone recover',
    'undo in the background',
    'lose a pod',
  ],
  [
    'shrink to the end',
    'grow, and leave the pods pending',
    'let every zone recover',
    'lose a pod, and leave the next pending',
    'orphan a zone and apply it again',
    'wait',
  ],
  [
    'release',
    'take the next steps, and have them stored',
    'let every zone recover',
    'grow every zone, and start the pods',
    'crash a pod',
    'fail a probe',
    'roll back',
    'wait',
    'evict',
  ],
  [
    'release, and replace the first pods',
    'take the next steps, and have them stored',
    'crash a pod',
    'crash a pod in every zone',
    'roll back',
    'let every zone recover',
  ],
  [
    'shrink, and grow back while the pods stop',
    'shrink',
    'advance a downscale',
    'stop pods',
    'run a controller',
    'break or repair storage',
    'let every zone recover',
  ],
  [
    'shrink to the end',
    'shrink to the end, and orphan the zone',
    'shrink, and orphan the zone while the pods stop',
    'wait',
    'apply it again',
    'orphan a zone and apply it again',
    'break the glass',
    "lose Temporal's data",
    'pass through version 1',
    'crash a pod',
    'evict',
    'let every zone recover',
  ],
];

const names = Object.entries(STEPS).flatMap(([name, [weight]]) => Array(weight).fill(name));
const steps = fc.oneof(
  ...FAVOURITES.map((favourites) => {
    const name = fc.constantFrom<string>(
      ...names,
      ...favourites.flatMap((one) => Array(20).fill(one)),
    );
    return fc.array(fc.tuple(name, fc.nat(2), fc.nat(23)), { maxLength: 60, size: 'max' });
  }),
);

// Running to the end costs several times as much as the sequence itself.
export const sequences = fc.record({ setup: setups, steps, converges: oneInFour });

export interface Sequence {
  setup: Setup;
  /** Each is a step's name, the index of a zone, and a choice. */
  steps: [string, number, number][];
  converges: boolean;
}

/** Throws at the first violation. */
export function run(sequence: Sequence, count: (outcome: string) => void): void {
  const cluster = emptyCluster(sequence.setup, NOW_MS);
  for (const zone of cluster.zones) {
    runController(cluster, zone);
    runKubelet(cluster, zone);
  }
  const gate = new Gate(cluster, count);
  gate.look();
  for (const [name, zoneIndex, choice] of sequence.steps) {
    gate.afterStep();
    STEPS[name][1]({ gate, cluster, zone: cluster.zones[zoneIndex], choice });
  }
  gate.afterStep();
  if (sequence.converges) converge(gate);
}
