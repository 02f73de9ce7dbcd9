import type { History } from './history-files.ts';

function decoded(payload: any): any {
  return payload?.data && JSON.parse(Buffer.from(payload.data, 'base64').toString());
}

function attributesOf(event: any): any {
  return Object.entries(event).find(([key]) => key.endsWith('EventAttributes'))?.[1];
}

/** What the history of one workflow run shows, whether or not the run has ended. */
export class Run {
  readonly type: string;
  readonly input: any;
  readonly isContinuation: boolean;
  private readonly events: any[];

  constructor({ events }: History) {
    this.events = events.map((event) => ({
      ...attributesOf(event),
      id: event.eventId,
      kind: event.eventType.replace('EVENT_TYPE_', ''),
      summary: decoded(event.userMetadata?.summary) ?? '',
    }));
    const [started] = this.events;
    this.type = started.workflowType.name;
    this.input = decoded(started.input.payloads[0]);
    this.isContinuation = Boolean(started.continuedExecutionRunId);
  }

  /** Such as `COMPLETED` or `CONTINUED_AS_NEW`. Undefined while it runs. */
  get ending(): string | undefined {
    const closing = /^WORKFLOW_EXECUTION_(COMPLETED|FAILED|CANCELED|TERMINATED|CONTINUED_AS_NEW)$/;
    return closing.exec(this.events.at(-1).kind)?.[1];
  }

  get result(): any {
    return decoded(this.of('WORKFLOW_EXECUTION_COMPLETED')[0]?.result?.payloads[0]);
  }

  /** It still runs, and has acted on everything that has happened to it. */
  get isWaiting(): boolean {
    const lastTask = this.events.findLast(({ kind }) => kind.startsWith('WORKFLOW_TASK_'));
    return this.ending === undefined && lastTask.kind === 'WORKFLOW_TASK_COMPLETED';
  }

  get hasCommands(): boolean {
    return this.events.some(({ workflowTaskCompletedEventId }) => workflowTaskCompletedEventId);
  }

  get hasOpenUpdate(): boolean {
    const accepted = this.of('WORKFLOW_EXECUTION_UPDATE_ACCEPTED');
    return accepted.length > this.of('WORKFLOW_EXECUTION_UPDATE_COMPLETED').length;
  }

  /** The latest step that a follow or a rotation has had from its group, as the signal `advice`. */
  get nextStep(): any {
    return this.signals('advice').at(-1)?.input ?? this.input.advice;
  }

  signals(...names: string[]): { name: string; input: any }[] {
    return this.of('WORKFLOW_EXECUTION_SIGNALED')
      .filter(({ signalName }) => names.includes(signalName))
      .map(({ signalName, input }) => ({ name: signalName, input: decoded(input?.payloads?.[0]) }));
  }

  /** The causes of the waits that it has told its group of, in order. */
  get reportedWaits(): (string | undefined)[] {
    return this.of('SIGNAL_EXTERNAL_WORKFLOW_EXECUTION_INITIATED')
      .filter(({ signalName }) => signalName === 'waiting')
      .map(({ input }) => decoded(input.payloads[0]).wait?.cause);
  }

  /** The IDs of the branches behind `patched()` that it took. */
  get patches(): string[] {
    return this.of('MARKER_RECORDED')
      .filter(({ markerName }) => markerName === 'core_patch')
      .map(({ details }) => decoded(details['patch-data'].payloads[0]).id);
  }

  get failedLocalActivities(): number {
    return this.of('MARKER_RECORDED').filter(({ failure }) => failure).length;
  }

  startedTimer(summary: RegExp): boolean {
    return this.timers(summary).length > 0;
  }

  firedTimer(summary: RegExp): boolean {
    const fired = this.of('TIMER_FIRED').map(({ startedEventId }) => startedEventId);
    return this.timers(summary).some(({ id }) => fired.includes(id));
  }

  waitsOnTimer(summary: RegExp): boolean {
    const ended = this.of('TIMER_FIRED', 'TIMER_CANCELED').map((event) => event.startedEventId);
    return this.isWaiting && this.timers(summary).some(({ id }) => !ended.includes(id));
  }

  scheduledActivity(type: string, summary = /^/): boolean {
    return this.activities(type, summary).length > 0;
  }

  scheduledTwice(type: string): boolean {
    return this.activities(type, /^/).length > 1;
  }

  waitsOnActivity(type: string, summary = /^/): boolean {
    const ended = this.events
      .filter(({ kind }) => /^ACTIVITY_TASK_(?!SCHEDULED|STARTED)/.test(kind))
      .map(({ scheduledEventId }) => scheduledEventId);
    return this.isWaiting && this.activities(type, summary).some(({ id }) => !ended.includes(id));
  }

  private timers(summary: RegExp): any[] {
    return this.of('TIMER_STARTED').filter((timer) => summary.test(timer.summary));
  }

  private activities(type: string, summary: RegExp): any[] {
    return this.of('ACTIVITY_TASK_SCHEDULED').filter(
      (activity) => activity.activityType.name === type && summary.test(activity.summary),
    );
  }

  private of(...kinds: string[]): any[] {
    return this.events.filter(({ kind }) => kinds.includes(kind));
  }
}
