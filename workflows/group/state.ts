import { patched, setHandler } from '@temporalio/workflow';
import { describePause } from '../../rules/disruption.ts';
import { rotationWorkflowId } from '../../rules/ids.ts';
import { emptyLedger, type Ledger, type Pause } from '../../rules/ledger.ts';
import { pauseFrom } from '../../rules/pause.ts';
import { type Release, released } from '../../rules/permits.ts';
import type { Reconciliation } from '../../rules/reconcile.ts';
import { type GroupStatus, statusOf } from '../../rules/status.ts';
import { refuse, type Request, type Verdict } from '../../rules/verdict.ts';
import { trySignal } from '../calls.ts';
import { Children } from './children.ts';
import {
  acknowledgeSignal,
  type Ask,
  askUpdate,
  changedSignal,
  groupStatusQuery,
  haltSignal,
  hurrySignal,
  ledgerQuery,
  pauseSignal,
  releasedSignal,
  resumeSignal,
  waitingSignal,
} from '../contract/messages.ts';
import type { GroupMemory, GroupRef, GroupStart } from '../contract/starts.ts';

export interface Question {
  requests: Request[];
  answer: (verdicts: Verdict[]) => void;
}

/** What a group remembers, and the messages that change it. */
export class GroupState {
  readonly group: GroupRef;
  readonly memory: GroupMemory;
  readonly children: Children;
  readonly questions: Question[] = [];
  /** Something may have changed since the last review began. */
  isStale = true;
  review?: Reconciliation;
  unreadable?: string;
  private unannouncedPause?: Pause;

  constructor({ group, carried }: GroupStart) {
    this.group = group;
    this.memory = carried ?? {
      ledger: emptyLedger(),
      backup: 'current',
      restored: false,
      advised: {},
      reported: {},
    };
    this.unannouncedPause = this.memory.ledger.pause;
    this.children = new Children(group, this.memory, (holder) => this.release({ holder }));
  }

  status(): GroupStatus {
    const { group, review, unreadable, memory } = this;
    const children = this.children.unfinished();
    const reported = Object.values(memory.reported);
    return statusOf({ group, review, unreadable, ledger: memory.ledger, children, reported });
  }

  setPause(pause: Pause | undefined): void {
    this.amend({ ...this.memory.ledger, pause });
    this.unannouncedPause = pause;
  }

  /** Not done in the signal's handler, where a downscale might still be starting. */
  async haltDownscalesIfPaused(): Promise<void> {
    const pause = this.unannouncedPause;
    if (!pause) return;
    this.unannouncedPause = undefined;
    const refusal = refuse('pause', describePause(this.group, pause), pause.untilMs);
    const { downscales } = this.memory.ledger;
    await Promise.all(downscales.map(({ holder }) => trySignal(holder, haltSignal, refusal)));
  }

  /** `onNews` is for messages that change what the UI shows but need no review. */
  listen(onNews: () => void): void {
    const { memory } = this;
    setHandler(pauseSignal, (input) => this.setPause(pauseFrom(input, Date.now())), {
      description: 'Stops shrinks and pod deletions. Input: none, "reason", or {"reason", "for"}',
    });
    setHandler(resumeSignal, () => this.resume(), {
      description: 'Ends a pause, and any back-off after failed downscales',
    });
    setHandler(
      hurrySignal,
      async (input) => {
        await trySignal(rotationWorkflowId(this.group), hurrySignal, input);
      },
      { description: 'Skips the pacing of the running rotation. Input: "reason"' },
    );
    setHandler(acknowledgeSignal, () => this.acknowledge(), {
      description: "Accepts unclean exits, and the ring's members whose pods are gone",
    });
    setHandler(groupStatusQuery, () => this.status(), {
      description: 'Zones, permits, and what each wait is for',
    });
    setHandler(changedSignal, () => void (this.isStale = true));
    setHandler(releasedSignal, (release) => this.release(release));
    setHandler(waitingSignal, ({ workflowId, wait }) => {
      this.children.noteWait(workflowId, wait);
      onNews();
    });
    setHandler(ledgerQuery, () => ({
      ledger: memory.ledger,
      restored: memory.restored,
      children: this.children.unfinished(),
      application: this.review?.application,
    }));
    setHandler(
      askUpdate,
      ({ requests }) =>
        new Promise<Verdict[]>((answer) => this.questions.push({ requests, answer })),
      { validator: ({ cluster }: Ask) => this.checkCluster(cluster) },
    );
  }

  private checkCluster(cluster: string | undefined): void {
    const own = this.group.cluster;
    if (own === undefined || cluster === undefined || own === cluster) return;
    throw new Error('this Temporal namespace already serves another Kubernetes cluster');
  }

  private resume(): void {
    this.setPause(undefined);
    this.amend({ ...this.memory.ledger, setbacks: {} });
  }

  private acknowledge(): void {
    this.memory.acknowledgedAtMs = Date.now();
    // A worker of version 1 takes this signal without a review. The next one then acts on it.
    if (patched('acknowledge')) this.isStale = true;
  }

  private release(release: Release): void {
    this.children.forget(release.holder);
    const ledger = released(this.memory.ledger, release, Date.now());
    if (ledger === this.memory.ledger) this.isStale = true;
    else this.amend(ledger);
  }

  private amend(ledger: Ledger): void {
    this.memory.ledger = ledger;
    this.memory.backup = 'stale';
    this.isStale = true;
  }
}
