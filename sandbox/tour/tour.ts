import type { Removal } from '../kubelet/kubelet.ts';
import type { Say } from '../progress.ts';
import { eventually } from '../poll.ts';
import type { Sandbox } from '../sandbox.ts';
import { check, Guide, zonesOf } from './guide.ts';

interface Step {
  title: string;
  /** Returns what it has checked. */
  run: (guide: Guide) => Promise<string>;
}

const INGESTERS = zonesOf('ingester');
const GATEWAYS = zonesOf('store-gateway');
const PAUSE_REASON = 'compactor backlog';

const COOLDOWN_SECONDS = 3;

const STEPS: Step[] = [
  { title: 'One number shrinks a group: zone after zone, each pod prepared.', run: groupShrink },
  { title: 'A new image stops at its canary. Approved, it goes zone by zone.', run: rollout },
  { title: 'A marked pod is replaced, and no other.', run: markedPod },
  { title: 'A pause holds shrinks. Growth goes on, and followers follow.', run: pausedGroup },
  { title: "A zone's own shrink is admitted once the leaving pod is prepared.", run: gatedShrink },
  { title: 'A second zone has to wait for the cooldown.', run: refusedShrink },
];

/** Shows Zonegate at work on the sample. Rejects at the first step that does not go as told. */
export async function giveTour(sandbox: Sandbox, say: Say): Promise<void> {
  const guide = new Guide(sandbox, say);
  say('The sample has two groups of three zones. ingester has a ZoneGroup. store-gateway has');
  say("rollout-operator's keys instead, and its zones b and c follow.");
  for (const [index, { title, run }] of STEPS.entries()) {
    say('');
    say(`${index + 1}. ${title}`);
    const finding = await run(guide).catch((cause: unknown) => {
      throw new Error(`Step ${index + 1} of the tour went wrong`, { cause });
    });
    say(`   OK: ${finding}`);
  }
  say('');
  say(`All ${STEPS.length} steps went as told.`);
}

function zoneOf(pod: string): string {
  return pod.replace(/-\d+$/, '');
}

/** The pods that begin to stop while `action` runs. */
async function removalsDuring(guide: Guide, action: () => Promise<void>): Promise<Removal[]> {
  const before = guide.kubelet.removals.length;
  await action();
  return guide.kubelet.removals.slice(before);
}

async function gatedShrink(guide: Guide): Promise<string> {
  const [left, ...others] = await removalsDuring(guide, async () => {
    await guide.scale('store-gateway-zone-a', 2);
    await guide.untilAt(['store-gateway-zone-a'], 2);
  });
  check(left?.prepared === true && others.length === 0, 'one pod would leave, prepared');
  await eventually(async () => {
    const { annotations } = (await guide.zone('store-gateway-zone-a')).metadata;
    check('grafana.com/last-downscale' in annotations, 'the time of the shrink would be recorded');
  });
  return `${left.pod} was prepared before it stopped, and the cooldown has begun.`;
}

async function refusedShrink(guide: Guide): Promise<string> {
  await guide.refusedScale('store-gateway-zone-b', 2, 'cooldown');
  return 'none of its pods was called. It will follow by itself in 12 hours.';
}

async function pausedGroup(guide: Guide): Promise<string> {
  await guide.signal('store-gateway', 'pause', PAUSE_REASON);
  await guide.refusedScale('store-gateway-zone-a', 1, PAUSE_REASON);
  await guide.scale('store-gateway-zone-a', 3);
  await guide.untilAt(GATEWAYS, 3);
  await guide.signal('store-gateway', 'resume');
  return 'the refusal quoted the reason, and all three zones grew to 3 during the pause.';
}

async function groupShrink(guide: Guide): Promise<string> {
  const left = await removalsDuring(guide, async () => {
    await guide.kubectl('scale', 'zonegroup/ingester', '--replicas=2');
    await guide.kubectl('wait', 'zonegroup/ingester', '--for=condition=Settled', '--timeout=2m');
    await guide.kubectl('get', 'zonegroups');
  });
  const order = left.map(({ pod }) => zoneOf(pod));
  check(String(order) === String(INGESTERS), 'one pod would leave zone a, then b, then c');
  const allPrepared = left.every(({ prepared }) => prepared);
  check(allPrepared, 'each of them would be prepared');
  const [a = 0, b = 0, c = 0] = left.map(
    ({ uid }) => guide.kubelet.calls.find((call) => call.uid === uid)?.atMs,
  );
  const gapsSeconds = [(b - a) / 1000, (c - b) / 1000];
  check(Math.min(...gapsSeconds) >= COOLDOWN_SECONDS, 'no zone would be early');
  const gaps = gapsSeconds.map((gap) => `${gap.toFixed(1)} s`).join(' and ');
  return `zones b and c followed after ${gaps}, with a cooldown of ${COOLDOWN_SECONDS} s.`;
}

async function rollout(guide: Guide): Promise<string> {
  const image = 'grafana/mimir:2.17.1';
  const old = guide.kubelet.pods(/^ingester-/);
  const left = await removalsDuring(guide, async () => {
    await guide.kubectl('set', 'image', 'sts', '-l', 'rollout-group=ingester', `ingester=${image}`);
    const { revision } = await eventually(async () => {
      const status = await guide.statusOf('ingester');
      const isWaiting = status.waits.some(({ cause }) => cause === 'approval');
      check(isWaiting, 'it would wait for approval');
      return status;
    });
    check(guide.kubelet.pods({ image }).length === 1, 'only the canary would have the new image');
    await guide.kubectl('get', 'zonegroups');
    await guide.kubectl('annotate', 'zonegroup/ingester', `zonegate.io/approve=${revision}`);
    await eventually(() => {
      const updated = guide.kubelet.pods({ image }).length;
      check(updated === old.length, `all ${old.length} ingesters would get the new image`);
    });
    await guide.sandbox.settled();
  });
  check(left.length === old.length, 'each pod would be replaced once');
  const outages = INGESTERS.map((zone) => outageOf(guide, zone, left));
  outages.sort((a, b) => a.fromMs - b.fromMs);
  const apart = outages.every(({ fromMs }, index) => fromMs >= (outages[index - 1]?.untilMs ?? 0));
  check(apart, 'no two zones would have a pod down at once');
  return `${left.length} pods were replaced, and each zone was ready before the next began.`;
}

/** From a zone's first deletion until its last replacement was ready. */
function outageOf(
  guide: Guide,
  zone: string,
  removals: readonly Removal[],
): { fromMs: number; untilMs: number } {
  const own = removals.filter(({ pod }) => zoneOf(pod) === zone);
  const replacements = guide.kubelet.pods(({ name }) => zoneOf(name) === zone);
  return {
    fromMs: Math.min(...own.map(({ atMs }) => atMs)),
    untilMs: Math.max(...replacements.map(({ readyChangedAtMs }) => readyChangedAtMs)),
  };
}

async function markedPod(guide: Guide): Promise<string> {
  const { name, uid } = guide.kubelet.pod('ingester-zone-b-1');
  const left = await removalsDuring(guide, async () => {
    await guide.kubectl('annotate', `pod/${name}`, 'zonegate.io/rotate=true');
    await eventually(() => check(guide.kubelet.pod(name).uid !== uid, `${name} would be replaced`));
    await guide.sandbox.settled();
  });
  check(left.length === 1, 'no other pod would be replaced');
  return `only ${name} was replaced.`;
}
