import {
  ApplicationFailure,
  CancellationScope,
  condition,
  patched,
  proxyLocalActivities,
  setHandler,
} from '@temporalio/workflow';
import { type Refusal, refuse } from '../../rules/verdict.ts';
import { rootCauseOf } from '../calls.ts';
import type { DownscaleActivities } from '../contract/activities.ts';
import {
  type Admission,
  type AdmitRequest,
  admitUpdate,
  haltSignal,
  STILL_PREPARING,
} from '../contract/messages.ts';
import type { DownscaleStart } from '../contract/starts.ts';
import { summary } from '../timing.ts';

const { confirmDownscale } = proxyLocalActivities<DownscaleActivities>({
  startToCloseTimeout: '10s',
  retry: { maximumAttempts: 1 },
});

// client-go comes back one second after a 429.
const RETRY_GAP_MS = 4000;
// A run takes only 2,000 updates, and a preparation may last for days. A rejected one does not count.
const MOST_WAITS = 100;

/** Answers the webhook on behalf of one downscale. Once closed it never says yes again. */
export class AdmissionGate {
  isPrepared = false;
  /** Set by a pause, or by a recovery that has taken over. */
  halted?: Refusal;
  private closed?: Refusal;
  /** Until when a caller that was told to try again is expected back. */
  private expectedUntilMs = 0;
  private waits = 0;

  constructor(private readonly start: DownscaleStart) {
    setHandler(haltSignal, (refusal) => void (this.halted ??= refusal));
    setHandler<Admission, [AdmitRequest], typeof admitUpdate>(
      admitUpdate,
      (request) => CancellationScope.nonCancellable(() => this.admit(request)),
      { validator: () => this.checkRoomToWait() },
    );
  }

  close(refusal: Refusal): void {
    this.closed = refusal;
    // Callers that are turned away leave no trace, so one is expected.
    if (this.waits >= MOST_WAITS && patched('expects-a-rejected-caller')) {
      this.expectedUntilMs = Date.now() + RETRY_GAP_MS;
    }
  }

  /** A caller that is between two tries would start all over, and never learn why this one failed. */
  async untilCallerIsTold(): Promise<void> {
    const leftMs = this.expectedUntilMs - Date.now();
    if (leftMs <= 0 || this.closed?.cause !== 'preparation-failed') return;
    await condition(() => this.expectedUntilMs === 0, leftMs, summary('Wait to tell the caller'));
  }

  private refusal(): Refusal | undefined {
    return this.closed ?? this.halted;
  }

  private canAnswer(): boolean {
    return this.isPrepared || this.refusal() !== undefined;
  }

  private stillPreparing(): Refusal {
    return refuse('preparing', `${this.start.order.leaving} must be prepared first`);
  }

  private checkRoomToWait(): void {
    if (this.canAnswer() || this.waits < MOST_WAITS) return;
    throw ApplicationFailure.nonRetryable(this.stillPreparing().reason, STILL_PREPARING);
  }

  private async admit({ askedBy, waitMs }: AdmitRequest): Promise<Admission> {
    const wasExpected = this.expectedUntilMs > Date.now();
    this.expectedUntilMs = 0;
    const ended = this.refusal();
    if (ended && wasExpected) return ended;
    // Anyone else who comes after the end should try again: the next downscale may fare better.
    if (ended) {
      return {
        ...refuse('busy', `the last such request is being wound up: ${ended.reason}`),
        isFinal: true,
      };
    }

    const deadlineMs = Date.now() + waitMs;
    const canAnswer = (): boolean => this.canAnswer();
    if (!canAnswer()) this.waits++;
    for (;;) {
      const leftMs = Math.max(1, deadlineMs - Date.now());
      const purpose = summary(`${askedBy} waits for the preparation`);
      if (!canAnswer() && !(await condition(canAnswer, leftMs, purpose))) {
        this.expectedUntilMs = Date.now() + RETRY_GAP_MS;
        return this.stillPreparing();
      }
      const admission = this.refusal() ?? (await this.confirm());
      if (admission) return this.refusal() ?? admission;
      this.isPrepared = false;
    }
  }

  /** Undefined where a pod must be prepared again. */
  private async confirm(): Promise<Admission | undefined> {
    try {
      const purpose = summary(
        'Check that the pods are still prepared and the other zones are well',
      );
      const found = await confirmDownscale.executeWithOptions(purpose, [this.start]);
      if (found.kind === 'unprepared') return undefined;
      return found.kind === 'confirmed' ? { kind: 'admitted' } : found;
    } catch (error) {
      return refuse('unreadable', `its group cannot be read: ${rootCauseOf(error).message}`);
    }
  }
}
