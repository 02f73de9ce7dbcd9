import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { historyToJSON } from '@temporalio/common/proto-utils';
import { messageOf } from '../../rules/text.ts';
import { sleep } from '../../runtime/wait.ts';
import { eventually } from '../../sandbox/poll.ts';
import { REGISTRATION_LOCK } from '../../temporal/register-attributes.ts';
import { replayAll } from '../replay/failures.ts';
import { Cleanup } from '../support/servers.ts';
import { checkConverged } from './convergence.ts';
import { Dice } from './dice.ts';
import { judgeDeployments } from './deployment-judge.ts';
import {
  DATA_FAULTS,
  type Fault,
  POD_FAULTS,
  PROCESS_FAULTS,
  type Turn,
  WORKFLOW_FAULTS,
} from './faults.ts';
import { type Group, GROUPS } from './groups.ts';
import { judge, type Violation } from './judge.ts';
import { recover } from './runbook.ts';
import { buildStage, type Stage } from './stage.ts';
import { DEEDS, PATIENCE_MS, signalGroup, vetoedShrink } from './users.ts';

export interface SoakOptions {
  seed: number;
  minutes: number;
  /** The `dist/cli/main.js` of another build, to run in place of this one. */
  main?: string;
  onLine?: (line: string) => void;
}

export interface SoakReport {
  /** The name of each fault that was injected. */
  faults: string[];
  /** What the observer saw and judged, one entry each time. */
  judged: string[];
  /** How many writes had each outcome, whoever was to blame. */
  writes: Record<string, number>;
  violations: Violation[];
  /** Kept after a violation, with every process's log, the evidence and what did not replay. */
  logFolder?: string;
}

const CONVERGENCE_MS = 180_000;
// So that the openings take place on a slow machine too.
const CALM_PATIENCE_MS = 40_000;
// One user for each group would ask more of two cores than they have.
const USERS = 3;
const CHARGES = Array.from({ length: USERS }, (_, user) =>
  GROUPS.filter((_, index) => index % USERS === user),
);

export async function soak(options: SoakOptions): Promise<SoakReport> {
  const logFolder = mkdtempSync(join(tmpdir(), 'zonegate-soak-logs-'));
  const say = (text: string): void => {
    const line = `${new Date().toISOString().slice(11, 23)} ${text}`;
    appendFileSync(join(logFolder, 'soak.log'), `${line}\n`);
    options.onLine?.(line);
  };
  const cleanup = new Cleanup();
  let report: SoakReport;
  try {
    const stage = await buildStage(logFolder, cleanup, options.main);
    report = await new Soak(stage, options, logFolder, say).run();
    writeFileSync(join(logFolder, 'evidence.json'), JSON.stringify(stage.evidence));
  } finally {
    await cleanup.run().catch((error) => say(`Cannot clean up: ${messageOf(error)}`));
  }
  if (report.violations.length > 0 || process.env.KEEP_LOGS) return { ...report, logFolder };
  rmSync(logFolder, { recursive: true });
  return report;
}

class Soak {
  private readonly faults: string[] = [];
  private timeIsUp = new AbortController().signal;

  constructor(
    private readonly stage: Stage,
    private readonly options: SoakOptions,
    private readonly logFolder: string,
    private readonly say: (text: string) => void,
  ) {}

  async run(): Promise<SoakReport> {
    this.stage.writer.start();
    await Promise.all(CHARGES.map((groups) => this.open(groups)));
    const converged = new AbortController();
    const onCall = Promise.all(GROUPS.map((group) => this.attend(group, converged.signal)));
    this.timeIsUp = AbortSignal.timeout(Math.ceil(this.options.minutes * 60_000));
    await Promise.all([
      this.inject('processes', PROCESS_FAULTS, [3, 8]),
      this.inject('workflows', WORKFLOW_FAULTS, [5, 12]),
      this.inject('pods', POD_FAULTS, [0.5, 2]),
      this.inject('data', DATA_FAULTS, [0.5, 2]),
      ...CHARGES.map((groups) => this.use(groups)),
    ]);
    this.say('The faults have stopped');
    const unsettled = await this.converge();
    converged.abort();
    await onCall;
    const { world, watch, writer, evidence } = this.stage;
    const writes = await writer.finish();
    await watch.catchUp();

    const replayed = await replayAll(world.client, `WorkflowType != "${REGISTRATION_LOCK}"`);
    for (const { name, history } of replayed.failed) {
      writeFileSync(join(this.logFolder, `${name}.json`), historyToJSON(history!));
    }
    const judgements = GROUPS.map((group) =>
      (group.ofDeployments ? judgeDeployments : judge)(group, evidence),
    );
    const judged = [
      ...judgements.flatMap(({ landed }) => landed),
      ...evidence.admissions.map(({ allowed }) => (allowed ? 'yes' : 'refusal')),
      ...[...evidence.calls, ...evidence.retirements].map(({ method }) => method),
      ...replayed.workflowIds.map(() => 'history'),
    ];
    const violations = [
      ...judgements.flatMap((judgement) => judgement.violations),
      ...unsettled,
      ...replayed.failures.map((what): Violation => ({ promise: 'replay', what })),
    ];
    return { faults: this.faults, judged, writes, violations };
  }

  private turnOf(lane: string): Turn {
    const dice = new Dice(`${this.options.seed} ${lane}`);
    const linger = (least: number, most: number) =>
      sleep(dice.between(least * 1000, most * 1000), this.timeIsUp);
    return { ...this.stage, dice, linger, patienceMs: PATIENCE_MS };
  }

  /** The faults of one lane come one after another, and overlap with those of the other lanes. */
  private async inject(lane: string, faults: Record<string, Fault>, gap: [number, number]) {
    const turn = this.turnOf(lane);
    for (const [name, fault] of this.turnOf(`${lane} deck`).dice.deal(Object.entries(faults))) {
      await turn.linger(...gap);
      if (this.timeIsUp.aborted) return;
      const startedAtMs = Date.now();
      const hit = await fault(turn);
      if (hit === undefined) continue;
      this.faults.push(name);
      this.say(`Fault: ${name} (${hit}), for ${Date.now() - startedAtMs} ms`);
    }
  }

  private async open(groups: Group[]): Promise<void> {
    const turn = { ...this.turnOf(`${groups[0].name} first`), patienceMs: CALM_PATIENCE_MS };
    // Every pod must hold some writes before there is any to lose.
    await turn.linger(2, 2);
    for (const group of groups) {
      for (const deed of group.openings) await this.act(turn, group, deed);
    }
  }

  /** Someone is on call, and looks at the group now and then. */
  private async attend(group: Group, until: AbortSignal): Promise<void> {
    const turn = this.turnOf(`${group.name} on call`);
    for (;;) {
      await sleep(this.timeIsUp.aborted ? 2000 : turn.dice.between(5000, 12_000), until);
      if (until.aborted) return;
      const done = await recover(turn, group).catch((error) => [messageOf(error)]);
      for (const what of done) this.say(`${group.name}: on call: ${what}`);
    }
  }

  private async use(groups: Group[]): Promise<void> {
    const turn = this.turnOf(groups[0].name);
    const cards = groups.flatMap((group) => group.deeds.map((name) => ({ group, name })));
    for (const { group, name } of this.turnOf(`${groups[0].name} deck`).dice.deal(cards)) {
      if (this.timeIsUp.aborted) return;
      await this.act(turn, group, name);
      await turn.linger(0.3, 1.5);
    }
  }

  private async act(turn: Turn, group: Group, deed: string): Promise<void> {
    const outcome = await DEEDS[deed](turn, group).then(
      () => 'done',
      (error) => messageOf(error.errors?.[0] ?? error).replace(/.*denied the request: /, ''),
    );
    this.say(`${group.name}: ${deed}: ${outcome}`);
  }

  private async converge(): Promise<Violation[]> {
    const { world } = this.stage;
    const patience = { timeoutMs: CONVERGENCE_MS, intervalMs: 1000 };
    const violations: Violation[] = [];
    try {
      // A fault may have swallowed the last `resume`.
      for (const group of GROUPS) await eventually(() => signalGroup(world, group, 'resume'));
      await eventually(() => checkConverged(world), patience);
      // The gate must open again. No later deed can remove this pod, and so hide a missing undo.
      await eventually(() => vetoedShrink(this.turnOf('last'), GROUPS[0]), patience);
      await eventually(() => checkConverged(world), patience);
      this.say('Everything has converged');
    } catch (error) {
      violations.push({ promise: 'convergence', what: messageOf(error) });
    }
    for (const pod of world.kubelet.prepared()) {
      violations.push({ promise: 'undone', what: `${pod} is still prepared at the end` });
    }
    return violations;
  }
}
