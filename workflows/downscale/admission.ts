import { ApplicationFailure, condition, patched, proxyLocalActivities } from '@temporalio/workflow';
import { type Refusal, refuse } from '../../rules/verdict.ts';
import { refuseUnreadable } from '../calls.ts';
import type { DownscaleActivities } from '../contract/activities.ts';
import {
  type Admission,
  type AdmitRequest,
  STILL_PREPARING,
  WINDING_UP,
} from '../contract/messages.ts';
import type { DownscaleStart } from '../contract/starts.ts';
import { summary } from '../timing.ts';

const { confirmDownscale } = proxyLocalActivities<DownscaleActivities>({
  startToCloseTimeout: '10s',
  retry: { maximumAttempts: 1 },
});

// client-go comes back one second after a 429.
const RETRY_GAP_MS = 4000;
// A run takes only 2,000 updates, and a preparation may last for days. Rejected updates do not count.
const MOST_WAITS = 100;

/** Answers the webhook's `admit` updates for one downscale. Once closed, it never says yes again. */
export class AdmissionGate {
  isPrepared = false;
  /** Whether any caller got a yes. */
  hasAdmitted = false;
  /** Set by a pause, or by a recovery that has taken over. */
  halted?: Refusal;
  private closed?: Refusal;
  /** Until when a caller that was told to try again is expected back. */
  private expectedUntilMs = 0;
  private waits = 0;

  constructor(private readonly start: DownscaleStart) {}

  /** Rejects the updates that would only repeat an answer, which keeps them out of the history. */
  validate({ waitMs }: AdmitRequest): void {
    if (!Number.isFinite(waitMs)) throw new Error('the input has no waitMs');
    const ended = this.refusal();
    if (ended && this.expectedUntilMs <= Date.now()) {
      throw ApplicationFailure.nonRetryable(windingUp(ended).reason, WINDING_UP);
    }
    if (this.canAnswer() || this.waits < MOST_WAITS) return;
    throw ApplicationFailure.nonRetryable(this.stillPreparing().reason, STILL_PREPARING);
  }

  async admit({ askedBy, waitMs }: AdmitRequest): Promise<Admission> {
    const wasExpected = this.expectedUntilMs > Date.now();
    this.expectedUntilMs = 0;
    const ended = this.refusal();
    if (ended) return wasExpected ? ended : windingUp(ended);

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
      const confirmed = this.refusal() ?? (await this.confirm());
      if (confirmed) {
        const admission = this.refusal() ?? confirmed;
        // A yes that comes after the caller's time is up reaches nobody.
        this.hasAdmitted ||= admission.kind === 'admitted' && Date.now() <= deadlineMs;
        return admission;
      }
      this.isPrepared = false;
    }
  }

  close(refusal: Refusal): void {
    this.closed = refusal;
    // A rejected update leaves no trace, so after many waits a caller is assumed to be retrying.
    if (this.waits >= MOST_WAITS && patched('expects-a-rejected-caller')) {
      this.expectedUntilMs = Date.now() + RETRY_GAP_MS;
    }
  }

  /** Without this wait, a caller between two tries would start a new downscale and never see the failure. */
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

  /** Returns undefined if a pod must be prepared again. */
  private async confirm(): Promise<Admission | undefined> {
    try {
      const found = await confirmDownscale.executeWithOptions(
        summary('Check that the pods are still prepared and the other zones are well'),
        [this.start],
      );
      if (found.kind === 'unprepared') return undefined;
      return found.kind === 'confirmed' ? { kind: 'admitted' } : found;
    } catch (error) {
      return refuseUnreadable('its group', error);
    }
  }
}

/** A caller that comes after the end should try again, since the next downscale may succeed. */
function windingUp({ reason }: Refusal): Refusal {
  return refuse('busy', `the last such request is being wound up: ${reason}`);
}
