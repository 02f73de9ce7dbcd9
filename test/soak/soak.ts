import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { messageOf } from '../../rules/text.ts';
import { rest } from '../../runtime/wait.ts';
import { eventually } from '../../sandbox/poll.ts';
import { Cleanup } from '../support/servers.ts';
import { checkConverged } from './convergence.ts';
import { Dice } from './dice.ts';
import { type Fault, POD_FAULTS, PROCESS_FAULTS, type Turn, WORKFLOW_FAULTS } from './faults.ts';
import { judge, type Violation } from './judge.ts';
import { buildStage, type Group, GROUPS, type Stage } from './stage.ts';
import { DEEDS, signalGroup, vetoedShrink } from './users.ts';

export interface SoakOptions {
  seed: number;
  minutes: number;
  onLine?: (line: string) => void;
}

export interface SoakReport {
  /** The name of each fault that was injected. */
  faults: string[];
  /** What the observer saw and judged, one entry each time. */
  judged: string[];
  violations: Violation[];
  /** Kept after a violation, with every process's log and the evidence. */
  logFolder?: string;
}

const CONVERGENCE_MS = 180_000;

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
    const stage = await buildStage(logFolder, cleanup);
    report = await new Soak(stage, options, say).run();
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
    private readonly say: (text: string) => void,
  ) {}

  async run(): Promise<SoakReport> {
    await Promise.all(GROUPS.map((group) => this.act(this.turnOf('first'), group, group.opening)));
    this.timeIsUp = AbortSignal.timeout(Math.ceil(this.options.minutes * 60_000));
    await Promise.all([
      this.inject('processes', PROCESS_FAULTS, [3, 8]),
      this.inject('workflows', WORKFLOW_FAULTS, [5, 12]),
      this.inject('pods', POD_FAULTS, [0.5, 2]),
      ...GROUPS.map((group) => this.use(group)),
    ]);
    this.say('The faults have stopped');
    const unsettled = await this.converge();
    const { watch, evidence } = this.stage;
    await watch.catchUp();

    const judgements = GROUPS.map(({ name, cooldownMs }) => judge(name, cooldownMs, evidence));
    const judged = [
      ...judgements.flatMap(({ landed }) => landed),
      ...evidence.admissions.map(({ allowed }) => (allowed ? 'yes' : 'refusal')),
      ...evidence.calls.map(({ method }) => method),
    ];
    const violations = [...judgements.flatMap((judgement) => judgement.violations), ...unsettled];
    return { faults: this.faults, judged, violations };
  }

  private turnOf(lane: string): Turn {
    const dice = new Dice(`${this.options.seed} ${lane}`);
    const linger = (least: number, most: number) =>
      rest(dice.between(least * 1000, most * 1000), this.timeIsUp);
    return { ...this.stage, dice, linger };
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

  private async use(group: Group): Promise<void> {
    const turn = this.turnOf(group.name);
    for (const name of this.turnOf(`${group.name} deck`).dice.deal(Object.keys(DEEDS))) {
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
