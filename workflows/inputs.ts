// Anyone who can reach Temporal can send any input, and a signal cannot be rejected. So a handler
// checks its input first, and ignores one of the wrong shape.

function fieldOf(input: unknown, name: string): unknown {
  return typeof input === 'object' && input !== null ? Reflect.get(input, name) : undefined;
}

function hasStrings(input: unknown, ...names: string[]): boolean {
  return names.every((name) => typeof fieldOf(input, name) === 'string');
}

/** For a refusal or a wait. */
export function hasReason(input: unknown): boolean {
  const untilMs = fieldOf(input, 'untilMs') ?? 0;
  const isTime = typeof untilMs === 'number' && !Number.isNaN(new Date(untilMs).getTime());
  return isTime && hasStrings(input, 'cause', 'reason');
}

export function isRelease(input: unknown): boolean {
  const outcome = fieldOf(input, 'outcome');
  return (
    hasStrings(input, 'holder') && (outcome === undefined || hasStrings(outcome, 'kind', 'reason'))
  );
}

export function isWaitReport(input: unknown): boolean {
  const wait = fieldOf(input, 'wait');
  const isWait = hasReason(wait) && hasStrings(wait, 'operation', 'zone');
  return hasStrings(input, 'workflowId') && (wait === undefined || isWait);
}

/** By operation and kind: the objects that a next step must have. */
const STEP_FIELDS = new Map([
  ['follow shrink', ['workload', 'from']],
  ['follow unknown', ['heldBy']],
  ['follow settled', []],
  ['rotation batch', ['workload', 'pacing']],
  ['rotation held', ['workload', 'by']],
  ['rotation done', []],
]);

export function isNextStep(operation: string, input: unknown): boolean {
  const kind = fieldOf(input, 'kind');
  const fields = typeof kind === 'string' ? STEP_FIELDS.get(`${operation} ${kind}`) : undefined;
  return fields?.every((name) => fieldOf(input, name)) ?? false;
}
