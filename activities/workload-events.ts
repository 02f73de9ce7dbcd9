import type { Context } from '../context/context.ts';
import type { EventText } from '../kube/events.ts';
import { subjectOf } from '../kube/workload.ts';
import type { WorkloadRef } from '../rules/workload.ts';

type Recorder = (on: Context, about: WorkloadRef, reason: string, message: string) => Promise<void>;

function recorderOf(type: EventText['type']): Recorder {
  return ({ events }, workload, reason, message) =>
    events.record(subjectOf(workload), { type, reason, message });
}

export const recordNormal = recorderOf('Normal');
export const recordWarning = recorderOf('Warning');
