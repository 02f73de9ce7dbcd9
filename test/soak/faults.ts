import { pathOf, PODS } from '../../kube/resources.ts';
import type { Answer, ExitCode, Release } from '../../sandbox/kubelet/faults.ts';
import type { Service } from '../../sandbox/service.ts';
import type { Dice } from './dice.ts';
import { type Group, GROUPS, podsOf, STATEFUL_GROUPS, zonesOf } from './groups.ts';
import type { Stage } from './stage.ts';

export interface Turn extends Stage {
  dice: Dice;
  /** How long a user keeps asking for a shrink. */
  patienceMs: number;
  /** Lets some seconds pass, or fewer once the soak's time is up. */
  linger: (leastSeconds: number, mostSeconds: number) => Promise<void>;
}

/** Ends what it began, and returns what it hit. Undefined where it found nothing to hit. */
export type Fault = (turn: Turn) => Promise<string | undefined>;

async function restart(service: Service): Promise<string> {
  await service.restart();
  return service.name;
}

async function freeze({ linger }: Turn, service: Service): Promise<string> {
  service.freeze();
  // Around the 8 s after which Temporal gives a silent worker's activities to the other.
  await linger(3, 12);
  service.thaw();
  return service.name;
}

async function interrupt({ apiProxy, linger }: Turn, how: 'cut' | 'stall'): Promise<string> {
  apiProxy[how]();
  await linger(1, 3);
  apiProxy.restore();
  return 'every connection to the API server';
}

/** A watch that was broken is tried again after up to 5 s, and then has to list afresh. */
const RECONNECT_MS = 10_000;

/** For a fault that keeps every worker from watching, so that an exit may go unseen. */
function blinding(fault: Fault): Fault {
  return async (turn) => {
    const span = { fromMs: Date.now(), toMs: Infinity };
    turn.evidence.blindSpans.push(span);
    const hit = await fault(turn);
    span.toMs = Date.now() + RECONNECT_MS;
    return hit;
  };
}

/** Children live for moments, so this waits a little for one. */
async function terminate({ world, dice, linger }: Turn, types: string[]) {
  const { client } = world;
  const query = `ExecutionStatus="Running" AND WorkflowType IN ("${types.join('","')}")`;
  const attempt = async (): Promise<string | undefined> => {
    const running = [];
    for await (const { workflowId } of client.workflow.list({ query })) running.push(workflowId);
    if (running.length === 0) return undefined;
    const workflowId = dice.pick(running.sort());
    await client.workflow.getHandle(workflowId).terminate('soak');
    return workflowId;
  };
  for (let tries = 0; tries < 10; tries++) {
    const hit = await client.withDeadline(Date.now() + 3000, attempt).catch(() => undefined);
    if (hit) return hit;
    await linger(0.2, 0.4);
  }
  return undefined;
}

export const PROCESS_FAULTS: Record<string, Fault> = {
  'kill a worker': ({ dice, zonegate }) => restart(dice.pick(zonegate.workers)),
  'kill every worker': blinding(async ({ zonegate }) =>
    (await Promise.all(zonegate.workers.map(restart))).join(' and '),
  ),
  'kill a webhook': ({ dice, zonegate }) => restart(dice.pick(zonegate.webhooks)),
  'freeze a worker': (turn) => freeze(turn, turn.dice.pick(turn.zonegate.workers)),
  'freeze a webhook': (turn) => freeze(turn, turn.dice.pick(turn.zonegate.webhooks)),
  'restart Temporal': ({ temporal }) => restart(temporal),
  'restart the API server': blinding(({ controlPlane }) => restart(controlPlane.apiServer)),
  'cut the watches': blinding((turn) => interrupt(turn, 'cut')),
  'stall the watches': blinding((turn) => interrupt(turn, 'stall')),
};

export const WORKFLOW_FAULTS: Record<string, Fault> = {
  'terminate a group': (turn) => terminate(turn, ['group']),
  'terminate a downscale': (turn) => terminate(turn, ['downscale']),
  'terminate a follow or a rotation': (turn) => terminate(turn, ['follow', 'rotation']),
  'terminate any child': (turn) => terminate(turn, ['downscale', 'follow', 'rotation']),
};

/** One that is being prepared if there is any, or else the next that a zone would give up. */
function victim({ world: { kubelet }, dice }: Turn) {
  const zone = dice.pick(zonesOf(dice.pick(STATEFUL_GROUPS)));
  const pods = STATEFUL_GROUPS.flatMap((group) => kubelet.pods(podsOf(group)));
  const prepared = pods.find((pod) => pod.prepared && !pod.object.terminating);
  return prepared ?? kubelet.pods(new RegExp(`^${zone}`)).at(-1);
}

async function afflict(turn: Turn, begin: (pod: string) => Release) {
  const name = victim(turn)?.name;
  if (name === undefined) return undefined;
  const release = begin(name);
  await turn.linger(1, 4);
  release();
  return name;
}

/** Hits a whole group, so that some call is likely to meet it. */
async function afflictGroup(
  { dice, linger }: Turn,
  groups: Group[],
  seconds: [number, number],
  begin: (pods: RegExp) => Release,
): Promise<string> {
  const group = dice.pick(groups);
  const release = begin(podsOf(group));
  await linger(...seconds);
  release();
  return `the pods of ${group.name}`;
}

function misanswer(turn: Turn, how: Answer): Promise<string> {
  return afflictGroup(turn, GROUPS, [2, 5], (pods) => turn.world.kubelet.answer(pods, how));
}

function exitWith(turn: Turn, code: ExitCode): Promise<string> {
  return afflictGroup(turn, STATEFUL_GROUPS, [4, 8], (pods) =>
    turn.world.kubelet.exitWith(pods, code),
  );
}

export const DATA_FAULTS: Record<string, Fault> = {
  'failing storage': (turn) =>
    afflictGroup(turn, STATEFUL_GROUPS, [6, 12], (pods) => turn.world.kubelet.breakStorage(pods)),
  'kills while stopping': (turn) => exitWith(turn, 137),
  'exits that the kubelet misses': (turn) => exitWith(turn, 'unknown'),
  // For longer than the prepare timeout.
  'undos that fail': (turn) =>
    afflictGroup(turn, GROUPS, [18, 22], (pods) =>
      turn.world.kubelet.answer(pods, { method: 'DELETE', status: 500 }),
    ),
  'a pod that replays its log': (turn) =>
    afflict(turn, (name) => {
      const { kubelet } = turn.world;
      void kubelet.pod(name).restartContainer({ crash: true });
      return kubelet.keepReplaying(name);
    }),
};

export const POD_FAULTS: Record<string, Fault> = {
  'slow answers': (turn) => misanswer(turn, { delayMs: turn.dice.between(500, 5000) }),
  'no answers': (turn) => misanswer(turn, { hang: true }),
  'broken connections': (turn) => misanswer(turn, { drop: true }),
  'errors that take effect': (turn) => misanswer(turn, { status: 500, lands: true }),
  'errors that do not': (turn) => misanswer(turn, { status: 503 }),
  'an unready pod': (turn) => afflict(turn, (pod) => turn.world.kubelet.keepUnready(pod)),
  'a pod that serves while unready': (turn) =>
    afflict(turn, (pod) => turn.world.kubelet.keepServingUnready(pod)),
  'a crashing sidecar': (turn) =>
    afflict(turn, (pod) => turn.world.kubelet.keepCrashing(pod, { container: 'sidecar' })),
  'a crashing pod': (turn) => afflict(turn, (pod) => turn.world.kubelet.keepCrashing(pod)),
  'a restarted container': async (turn) => {
    const pod = victim(turn);
    await pod?.restartContainer();
    return pod?.name;
  },
  'a deleted pod': async (turn) => {
    const { world, evidence } = turn;
    const pod = victim(turn);
    if (!pod) return undefined;
    evidence.killed.push(pod.uid);
    const options = { gracePeriodSeconds: 0, preconditions: { uid: pod.uid } };
    return world.kube.remove(pathOf(PODS, world.namespace, pod.name), options).then(
      () => pod.name,
      () => undefined,
    );
  },
};
